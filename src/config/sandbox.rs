//! The `sandbox:` block of an org or a workplace.

use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::Config;
use super::location::expand;
use super::yaml::{Filled, Spanned, Switch, error_at, scalar};
use crate::model::network::HostRule;
use crate::model::terms::Sandbox;

/// What sessions, `setup` and checks can reach.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "sandbox")]
pub(super) struct SandboxFile {
    /// Whether they run inside bubblewrap.
    #[schemars(extend("default" = true))]
    enabled: Option<Switch>,
    /// Each as `example.com`, `*.example.org`, an address or `localhost:PORT`; `*` is any public
    /// host. Unset: any public host.
    hosts: Option<Vec<HostEntry>>,
    /// Further files and folders that they may read.
    #[schemars(extend("default" = []))]
    read: Option<Vec<Spanned<Filled>>>,
    /// Further files and folders that they may write.
    #[schemars(extend("default" = []))]
    write: Option<Vec<Spanned<Filled>>>,
}

impl SandboxFile {
    /// Overrides `below` with each key that is set. `path` is the config file's path.
    pub fn over(self, below: Sandbox, path: &Path) -> Result<Sandbox> {
        let paths = |written: Option<Vec<Spanned<Filled>>>, below: Vec<PathBuf>| match written {
            Some(entries) => entries.iter().map(|entry| place(entry, path)).collect(),
            None => Ok(below),
        };
        let hosts = self
            .hosts
            .map(|entries| entries.into_iter().map(|entry| entry.0).collect());
        Ok(Sandbox {
            enabled: self.enabled.map_or(below.enabled, |enabled| enabled.0),
            hosts: hosts.or(below.hosts),
            read: paths(self.read, below.read)?,
            write: paths(self.write, below.write)?,
            ..Sandbox::default()
        })
    }
}

fn place(entry: &Spanned<Filled>, path: &Path) -> Result<PathBuf> {
    let full = expand(Path::new(&entry.value.0), path.parent().unwrap_or(path))?;
    let is_its_own = ["/proc", "/dev", "/sandbox"]
        .iter()
        .any(|own| Path::new(own).starts_with(&full) || full.starts_with(own));
    if is_its_own {
        let cause = format!(
            "the sandbox has its own {}; name a narrower path",
            full.display()
        );
        return Err(error_at(path, entry.referenced, cause));
    }
    Ok(full)
}

pub(super) struct HostEntry(HostRule);

impl<'de> Deserialize<'de> for HostEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| text.parse().map(Self))
    }
}

impl Config {
    /// Whether any org or workplace has the sandbox enabled.
    pub fn uses_the_sandbox(&self) -> bool {
        let mut all_rules = self.orgs.iter().flat_map(|org| org.all_rules());
        all_rules.any(|rules| rules.terms.sandbox.enabled)
    }
}
