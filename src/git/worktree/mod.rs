//! A task's own detached worktree. A notes folder beside it records its task and its starting state.

mod caches;
pub(super) mod populate;
mod retire;
mod written;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use self::caches::Caches;
pub use self::retire::{Retired, Saving};
pub use self::written::is_build_output;
use super::archive::Holder;
use super::sandbox::git_folders::locate;
use super::sandbox::trust;
use super::snapshot::Snapshot;
use super::{Git, RawPath, Repository};
use crate::files::{create_folder, entries, read_json, remove_folder, untrusted, write_json};
use crate::model::ids::{ObjectId, TaskId};
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;

const NOTES: &str = ".notes";

#[derive(Clone, Serialize, Deserialize)]
pub struct Worktree {
    /// Not stored: it is derived from the location of the notes.
    #[serde(skip)]
    pub path: PathBuf,
    pub repository: PathBuf,
    pub task: TaskId,
}

impl Worktree {
    /// The worktree for `task` in an org's `worktrees` folder, whether or not it exists.
    pub fn of(worktrees: &Path, repository: &Path, task: &TaskId) -> Self {
        Self {
            path: worktrees.join(folder_name(task, repository)),
            repository: repository.to_owned(),
            task: task.to_owned(),
        }
    }

    /// All worktrees in the folder that the worker created.
    pub fn all(worktrees: &Path) -> Vec<Self> {
        let worktrees = worktrees
            .canonicalize()
            .unwrap_or_else(|_| worktrees.to_owned());
        let read = |notes: PathBuf| {
            let noted: Self = read_json(&notes.join("worktree.json")).ok()??;
            Some(Self {
                path: worktrees.join(notes.file_name()?),
                ..noted
            })
        };
        entries(&worktrees.join(NOTES)).filter_map(read).collect()
    }

    pub fn notes(&self) -> PathBuf {
        notes_on(&self.path)
    }

    /// Whether the worktree is fully set up. No session runs in it before that.
    pub fn is_ready(&self) -> bool {
        self.was_used() && self.path.join(".git").exists()
    }

    fn was_used(&self) -> bool {
        self.notes().join("ready").exists() && self.path.exists()
    }

    /// Creates the worktree at `commit`, and adds the submodules and uncommitted files of `checkout`,
    /// except the task's `own`. Returns a message for each submodule that could not be populated.
    pub async fn create(
        &self,
        commit: &ObjectId,
        checkout: &Repository,
        own: &BTreeSet<RawPath>,
    ) -> Result<Vec<String>> {
        self.add(commit, checkout).await?;
        self.populate(checkout, own).await
    }

    async fn add(&self, commit: &ObjectId, checkout: &Repository) -> Result<()> {
        let git = &checkout.git;
        ensure!(
            !self.was_used(),
            "{} may hold a session's work; move it away",
            self.path.display()
        );
        self.give_back_caches(git).await?;
        fs::remove_dir_all(self.notes()).ok();
        create_folder(&self.notes())?;
        write_json(&self.notes().join("worktree.json"), self)?;
        remove_folder(&self.path).await?;

        create_folder(&self.path)?;
        if let Some(written) = git.written() {
            trust::note_new_worktree(written, &self.path, &self.repository)?;
        }

        // A `post-checkout` hook may need what `setup` has yet to install.
        let git = git.without_hooks().with_writable_folder(&self.path);
        let keys = checkout.common_folder.join("git-crypt");
        let mut call = git.call("worktree add --quiet --force --force --detach");
        if keys.is_dir() {
            call = call.arg("--no-checkout");
        }
        call.arg(&self.path).arg(commit.to_string()).run().await?;
        // git-crypt looks for its keys in each worktree's own git folder.
        if keys.is_dir() {
            let (own, _) = locate(&self.path.join(".git")).context("git has made no worktree")?;
            std::os::unix::fs::symlink(&keys, own.join("git-crypt"))?;
            let words = "read-tree --no-recurse-submodules --reset -u HEAD";
            git.at(&self.path).call(words).run().await?;
        }
        Ok(())
    }

    fn holder(&self) -> Holder {
        // Use only the worktree's and the org's folder names, which survive a move of the state folder.
        let name: PathBuf = self.path.iter().rev().take(2).collect();
        Holder::new("worktree", name.as_os_str().as_encoded_bytes())
    }

    /// Tells the repository the worktree's new path if the state folder has moved. Otherwise git would
    /// consider the worktree deleted, and prune it.
    pub async fn repair_after_a_move(
        &self,
        environment: &Environment,
        parent: &WaitContext,
    ) -> Result<()> {
        let pointer = |file: &Path| Some(untrusted::text(file, 1 << 16)?.trim_end().to_owned());
        let noted_place = pointer(&self.path.join(".git")).and_then(|text| {
            let git_folder = self.path.join(text.strip_prefix("gitdir: ")?);
            Some(git_folder.join(pointer(&git_folder.join("gitdir"))?))
        });
        if noted_place.is_none_or(|place| place.exists()) {
            return Ok(());
        }
        let git = Git::new(&self.repository, environment, parent);
        git.call("worktree repair")
            .arg(&self.path)
            .run()
            .await
            .map(drop)
    }

    /// Records the current files as the worktree's start snapshot, and returns it.
    pub async fn note_start(&self, repository: &Repository) -> Result<Snapshot> {
        let mut start = Snapshot::take(repository, None).await?;
        start.forget_ignored();
        self.keep_start(repository, &start).await?;
        self.end_setup().await?;
        Ok(start)
    }

    pub async fn keep_start(&self, repository: &Repository, start: &Snapshot) -> Result<()> {
        repository.keep(&self.holder(), &[&start.tree]).await?;
        start.save(&self.notes().join("start"))
    }

    /// Call once the files match a stored revision. From then on, any difference is an edit.
    pub fn mark_ready(&self) -> Result<()> {
        write_json(&self.notes().join("ready"), &true)
    }

    /// The snapshot from before any work was applied to the worktree.
    pub fn start(&self) -> Result<Snapshot> {
        Snapshot::saved_in(&self.notes().join("start"))?.context("its first snapshot is gone")
    }
}

pub(super) fn notes_on(worktree: &Path) -> PathBuf {
    worktree
        .with_file_name(NOTES)
        .join(worktree.file_name().unwrap_or_default())
}

/// The name used for a task's worktree of a repository, and for its patches.
pub fn folder_name(task: &str, repository: &Path) -> String {
    let safe = task.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!(
        "{safe}-{}",
        repository.file_name().unwrap_or_default().display()
    )
}

/// A task that is reopened gets a new patch, which must not replace the first.
pub fn unused_patch_path(patches: &Path, name: &str) -> Result<PathBuf> {
    create_folder(patches)?;
    let mut patch = patches.join(format!("{name}.patch"));
    let mut number = 1;
    while patch.exists() || patch.with_extension("files").exists() {
        number += 1;
        patch = patches.join(format!("{name}.{number}.patch"));
    }
    Ok(patch)
}
