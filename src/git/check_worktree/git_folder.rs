//! The check worktree's `.git`. It is recreated for each tree, so no change that a check or hook makes
//! to it lasts. It has the checkout's history, refs and settings, but none of its credentials.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::Head;
use crate::files::{create_folder, entries, make_writable, remove_folder, write_plain};
use crate::git::Repository;
use crate::git::config::{GitConfig, Setting, line};
use crate::git::refs::BLOCKED_PUSH_URL;
use crate::git::sandbox::{git_config, git_folders};
use crate::model::change::Commit;
use crate::model::ids::ObjectId;
use crate::process::sandbox::tools::secrets::without_logins;

/// Paths in the checkout's git folder that are symlinked into this one. The last two hold the keys of filters.
const BORROWED: [&str; 6] = [
    "shallow",
    "info/attributes",
    "info/exclude",
    "lfs/objects",
    "crypt",
    "git-crypt",
];
/// Config key prefixes that are not copied, because they may hold credentials or describe the checkout's folders.
const NOT_COPIED: [&str; 14] = [
    "core.bare",
    "core.fsmonitor",
    "core.hookspath",
    "core.repositoryformatversion",
    "core.splitindex",
    "core.worktree",
    "credential.",
    "extensions.",
    "hook.",
    "http.",
    "include",
    "index.",
    "lfs.",
    "url.",
];
const OWN_SETTINGS: [(&str, &str); 4] = [
    ("core.repositoryformatversion", "1"),
    ("commit.gpgsign", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

pub struct GitFolder {
    path: PathBuf,
    checkout: Repository,
    config: String,
    /// The hooks that are defined in the config, and not by files.
    hook_config: String,
    packed_refs: String,
}

impl GitFolder {
    pub async fn like(checkout: &Repository, config: &GitConfig, path: PathBuf) -> Result<Self> {
        let mut packed_refs = String::new();
        for (name, object) in checkout.git.refs().await? {
            if name != "HEAD" && name != "refs/stash" {
                packed_refs += &format!("{object} {name}\n");
            }
        }
        let settings = config.settings().iter();
        let hooks = settings.filter(|setting| setting.key.starts_with("hook."));
        Ok(Self {
            path,
            checkout: checkout.clone(),
            config: config.settings().iter().filter_map(copy_of).collect(),
            hook_config: hooks.map(|hook| line(&hook.key, &hook.value)).collect(),
            packed_refs,
        })
    }

    /// The symlinks to create: each one's name in the git folder, and its target.
    fn links(&self) -> Vec<(&'static str, PathBuf)> {
        let common = &self.checkout.common_folder;
        let mut links = Vec::from(BORROWED.map(|name| (name, common.join(name))));
        if let Some((own, _)) = git_folders::locate(&self.checkout.top().join(".git")) {
            links.push(("info/sparse-checkout", own.join("info/sparse-checkout")));
        }
        links.retain(|(_, target)| target.exists());
        links
    }

    /// The object folders that this repository reads: the checkout's, and the checkout's alternates.
    fn object_folders(&self) -> Vec<PathBuf> {
        let objects = self.checkout.common_folder.join("objects");
        let mut object_folders = git_folders::alternates_of(&objects);
        object_folders.insert(0, objects);
        object_folders
    }

    pub fn borrowed(&self) -> Vec<PathBuf> {
        let targets = self.links().into_iter().map(|(_, target)| target);
        targets.chain(self.object_folders()).collect()
    }

    pub async fn renew(&self, tree: &ObjectId, parent: &Commit, head: Head<'_>) -> Result<()> {
        self.empty().await?;
        for name in [
            "hooks",
            "info",
            "lfs",
            "modules",
            "objects/info",
            "objects/pack",
            "refs",
        ] {
            create_folder(&self.path.join(name))?;
        }
        for (name, target) in self.links() {
            let link = self.path.join(name);
            symlink(target, &link).with_context(|| format!("cannot make {}", link.display()))?;
        }
        let objects = self.checkout.common_folder.join("objects");
        let alternates = objects.as_os_str().as_encoded_bytes();
        write_plain(&self.path.join("objects/info/alternates"), alternates)?;
        write_plain(&self.path.join("packed-refs"), &self.packed_refs)?;

        let mut config = self.config.clone();
        config.extend(OWN_SETTINGS.map(|(key, value)| line(key, value)));
        config += &line("extensions.objectformat", tree.object_format());
        let commit = self.add_commit(tree, parent).await?;
        let head = match head {
            Head::Committed => &commit,
            Head::Staged { hooks } => {
                config += &line("core.hookspath", &hooks.to_string_lossy());
                config += &self.hook_config;
                &parent.id
            }
        };
        write_plain(&self.path.join("config"), config)?;
        write_plain(&self.path.join("HEAD"), format!("{head}\n"))
    }

    /// Empties the git folder, except for submodule clones: they are slow to make, and no sandboxed
    /// child can write them.
    async fn empty(&self) -> Result<()> {
        let top = self.path.parent().unwrap_or(&self.path);
        make_writable(top)?;
        if !self
            .path
            .symlink_metadata()
            .is_ok_and(|found| found.is_dir())
        {
            return remove_folder(&self.path).await;
        }
        make_writable(&self.path)?;
        for path in entries(&self.path).filter(|path| !path.ends_with("modules")) {
            remove_folder(&path).await?;
        }
        Ok(())
    }

    /// The archive holds other repositories' work too, so only this tree's objects are copied from it.
    async fn add_commit(&self, tree: &ObjectId, parent: &Commit) -> Result<ObjectId> {
        if *tree == parent.tree {
            return Ok(parent.id.clone());
        }
        let objects = self.path.join("objects");
        let git = self.checkout.writing_objects_to(&objects);
        let commit = git
            .commit_tree(tree, &[&parent.id], "The files to check")
            .await?;
        let revisions = format!("{tree}\n^{}\n", parent.tree);
        git.call("pack-objects --revs --quiet --window=0 --missing=allow-promisor")
            .arg(objects.join("pack/pack"))
            .input(revisions.as_bytes())
            .run()
            .await?;
        Ok(commit)
    }
}

/// The config lines that reproduce one of the checkout's settings. `None` if the setting is not copied.
fn copy_of(Setting { scope, key, value }: &Setting) -> Option<String> {
    let is_copied = match scope.as_str() {
        "local" | "worktree" => true,
        // An `includeIf` in the global config may match only the checkout's path or branch.
        "global" => git_config::is_kept(key) && !key.ends_with("file"),
        _ => false,
    };
    if !is_copied
        || NOT_COPIED.iter().any(|start| key.starts_with(start))
        || key.ends_with(".pushurl")
    {
        return None;
    }
    let mut lines = line(key, &without_logins(value));
    if let Some(remote) = key
        .strip_suffix(".url")
        .filter(|_| key.starts_with("remote."))
    {
        lines += &line(&format!("{remote}.pushurl"), BLOCKED_PUSH_URL);
    }
    Some(lines)
}
