//! A repository's git config, read once.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Git, lossy};

pub struct GitConfig(Vec<Setting>);

pub struct Setting {
    /// Such as `global` or `local`.
    pub scope: String,
    pub key: String,
    pub value: String,
}

impl Git {
    /// The whole config, with included files, in the order in which git reads it. It may hold passwords.
    pub async fn config(&self) -> Result<GitConfig> {
        let listing = self.call("config --list -z --show-scope").run().await?;
        let fields: Vec<String> = listing.split(|byte| *byte == 0).map(lossy).collect();
        let mut settings = Vec::new();
        for [scope, entry] in fields.as_chunks().0 {
            // A key with no value means true.
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            settings.push(Setting {
                scope: scope.clone(),
                key: key.to_owned(),
                value: value.to_owned(),
            });
        }
        Ok(GitConfig(settings))
    }
}

impl GitConfig {
    pub fn settings(&self) -> &[Setting] {
        &self.0
    }

    /// `key` must be in lower case, but for the name of a remote or a branch in it.
    pub fn get(&self, key: &str) -> Option<&str> {
        let last = self.0.iter().rfind(|setting| setting.key == key)?;
        Some(&last.value)
    }

    pub fn is_on(&self, key: &str) -> bool {
        let value = self.get(key).unwrap_or_default().to_lowercase();
        !matches!(&*value, "" | "false" | "no" | "off" | "0")
    }

    /// The value of `key` as a path. A relative path is resolved against `top`.
    pub fn path(&self, key: &str, top: &Path) -> Option<PathBuf> {
        crate::config::location::expand(Path::new(self.get(key)?), top).ok()
    }
}

/// Formats one config entry, with its section header.
pub fn line(key: &str, value: &str) -> String {
    let quoted = |text: &str| {
        format!(
            "\"{}\"",
            text.replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('\n', "\\n")
        )
    };
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    let heading = match section.split_once('.') {
        Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
        None => section.to_owned(),
    };
    format!("[{heading}]\n{name} = {}\n", quoted(value))
}
