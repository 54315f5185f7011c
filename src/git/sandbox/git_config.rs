//! A copy of the operator's git config for the sandbox. It keeps the keys that decide how files are
//! read and who commits, and none that may hold a credential.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::filters::Filters;
use super::trust;
use crate::config::location::{config_home, expand};
use crate::files::{create_folder, read_json, write_atomically};
use crate::git::Git;
use crate::git::config::{GitConfig, line};
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;
use crate::process::sandbox::mount_plan::MountPlan;
use crate::process::sandbox::mounts::Content;
use crate::process::sandbox::written::{Holding, Written};

const SEEN_AT: &str = "/sandbox/git";
const FILTERS: &str = "filters.json";
const KEPT: [&str; 13] = [
    "apply.",
    "author.",
    "committer.",
    "core.",
    "diff.",
    "feature.",
    "filter.",
    "index.",
    "init.defaultbranch",
    "merge.",
    "safe.",
    "user.email",
    "user.name",
];
/// These keys name programs that are not available in the sandbox.
const DROPPED: [&str; 7] = [
    "core.askpass",
    "core.editor",
    "core.fsmonitor",
    "core.gitproxy",
    "core.hookspath",
    "core.pager",
    "core.sshcommand",
];
/// The files that are copied too: each one's config key, and its default name.
const FILES: [(&str, &str); 2] = [
    ("core.excludesfile", "ignore"),
    ("core.attributesfile", "attributes"),
];

/// The copied config, as the name and content of each file.
pub struct Copy(Vec<(&'static str, Vec<u8>)>);

impl Copy {
    /// Reads the config as the repository at `top` sees it, since an `includeIf` may depend on the repository.
    pub async fn read(
        top: &Path,
        readable: &[PathBuf],
        written: &Written,
        environment: &Environment,
        parent: &WaitContext,
    ) -> Result<Self> {
        let is_owners = trust::holding_of(written, top) == Holding::OwnersRepository;
        let folder = if is_owners && top.join(".git").exists() {
            top
        } else {
            Path::new("/")
        };
        let mut config = None;
        if environment.find(Path::new("git"), Path::new("/")).is_some() {
            config = Some(Git::new(folder, environment, parent).config().await?);
        }
        let mut all = Vec::new();
        let mut entries = Vec::new();
        for setting in config.iter().flat_map(GitConfig::settings) {
            let entry = (setting.key.as_str(), setting.value.as_str());
            all.push(entry);
            entries.extend((setting.scope == "global").then_some(entry));
        }

        // The copy replaces the system config, so that the private home can have its own global config.
        let mut text = line("include.path", "/etc/gitconfig");
        for (key, value) in entries.iter().filter(|(key, _)| is_kept(key)) {
            text += &line(key, value);
        }
        // Garbage collection would drop objects that are needed only by worktrees hidden from the sandbox.
        text += &line("gc.auto", "0");
        text += &line("maintenance.auto", "false");
        let mut files = Vec::new();
        for (key, name) in FILES {
            let path = match entries.iter().rfind(|(set, _)| *set == key) {
                Some((_, path)) => expand(Path::new(path), Path::new("/")),
                None => config_home().map(|folder| folder.join("git").join(name)),
            };
            let content = path.ok().and_then(|path| fs::read(path).ok());
            files.push((name, content.unwrap_or_default()));
            text += &line(key, &format!("{SEEN_AT}/{name}"));
        }
        files.push(("config", text.into()));
        files.push((
            FILTERS,
            serde_json::to_vec(&Filters::of(all.into_iter(), readable))?,
        ));
        Ok(Self(files))
    }

    /// Saves the copy beside the note on `folder`, where the worker's own git finds it later.
    pub fn keep_for(&self, folder: &Path, written: &Written) -> Result<()> {
        let place = place_for(folder, written);
        create_folder(&place)?;
        for (name, content) in &self.0 {
            if fs::read(place.join(name)).unwrap_or_default() != *content {
                write_atomically(&place.join(name), content)?;
            }
        }
        Ok(())
    }
}

fn place_for(folder: &Path, written: &Written) -> PathBuf {
    written.place_of(folder).join("git")
}

/// The copy that was saved for `folder` or its nearest ancestor.
fn kept_for(folder: &Path, written: &Written) -> Option<PathBuf> {
    let mut places = folder.ancestors().map(|folder| place_for(folder, written));
    places.find(|place| place.is_dir())
}

pub fn show_the_copy(mount_plan: &mut MountPlan, folder: &Path, written: &Written) {
    if let Some(place) = kept_for(folder, written) {
        mount_plan.put(SEEN_AT, Content::ReadableFrom(place));
    }
}

pub fn filters_for(folder: &Path, written: &Written) -> Result<Filters> {
    let Some(place) = kept_for(folder, written) else {
        return Ok(Filters::default());
    };
    Ok(read_json(&place.join(FILTERS))?.unwrap_or_default())
}

pub fn point_to_the_copy(environment: &mut Environment) {
    environment.set("GIT_CONFIG_SYSTEM", format!("{SEEN_AT}/config"));
}

pub fn is_kept(key: &str) -> bool {
    KEPT.iter().any(|start| key.starts_with(start)) && !DROPPED.contains(&key)
}
