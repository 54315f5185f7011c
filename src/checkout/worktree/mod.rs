//! A task's own detached worktree. Beside it lies a folder of notes: whose it is, and how it began.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::archive::{Archive, Holder};
use super::snapshot::Snapshot;
use super::{Git, Repository};
use crate::config::state::StateDir;
use crate::files::{read_json, remove_folder, write_json};
use crate::model::change::Commit;
use crate::model::object_id::ObjectId;
use crate::process::environment::Environment;
use crate::process::parent::Parent;

const NOTES: &str = ".notes";

#[derive(Serialize, Deserialize)]
pub struct Worktree {
    pub path: PathBuf,
    pub repository: PathBuf,
    pub task: String,
}

impl Worktree {
    /// The one for `task` among an org's `worktrees`, whether or not it exists.
    pub fn of(worktrees: &Path, repository: &Path, task: &str) -> Self {
        Self {
            path: worktrees.join(folder_name(task, repository)),
            repository: repository.to_owned(),
            task: task.to_owned(),
        }
    }

    /// Only those that the worker made.
    pub fn all(worktrees: &Path) -> Vec<Self> {
        let notes = fs::read_dir(worktrees.join(NOTES))
            .into_iter()
            .flatten()
            .flatten();
        notes
            .filter_map(|notes| {
                read_json(&notes.path().join("worktree.json"))
                    .ok()
                    .flatten()
            })
            .collect()
    }

    fn notes(&self) -> PathBuf {
        self.path
            .with_file_name(NOTES)
            .join(self.path.file_name().unwrap_or_default())
    }

    /// Until it is, no session has been in it.
    pub fn is_ready(&self) -> bool {
        self.notes().join("ready").exists() && self.path.join(".git").exists()
    }

    /// Fails if a session has worked in it, so that making it afresh would lose that work.
    pub fn ensure_unused(&self) -> Result<()> {
        let was_used = self.notes().join("ready").exists() && self.path.exists();
        ensure!(
            !was_used,
            "{} has lost its .git file; move it away",
            self.path.display()
        );
        Ok(())
    }

    /// Makes it afresh at `commit`, with the checkout's untracked `.claude` files.
    pub async fn create(
        &self,
        commit: &ObjectId,
        environment: &Environment,
        parent: &Parent,
    ) -> Result<()> {
        self.add(
            "--checkout",
            commit,
            &Git::new(&self.repository, environment, parent),
        )
        .await?;
        self.copy_claude_files()
    }

    /// `option` says whether the files are written.
    pub(super) async fn add(&self, option: &str, commit: &ObjectId, git: &Git) -> Result<()> {
        self.ensure_unused()?;
        fs::remove_dir_all(self.notes()).ok();
        fs::create_dir_all(self.notes())
            .with_context(|| format!("cannot create {}", self.notes().display()))?;
        write_json(&self.notes().join("worktree.json"), self)?;
        remove_folder(&self.path).await?;
        let call = git
            .call("worktree add --quiet --force --force --detach")
            .arg(option);
        call.arg(&self.path)
            .arg(commit.to_string())
            .run()
            .await
            .map(drop)
    }

    /// Makes one that is ready as a new one at `commit` would be, but for its ignored files.
    /// Unless its files are the `saved` tree, they are first written to a patch in `patches`.
    pub async fn reset(
        &self,
        repository: &Repository,
        commit: &Commit,
        saved: Option<&ObjectId>,
        patches: &Path,
    ) -> Result<()> {
        let start = self.start(repository).await?;
        let now = Snapshot::take(repository, Some(&start)).await?;
        if now.tree != start.tree && Some(&now.tree) != saved {
            let patch = self.save_patch(repository, &start, &now, patches).await?;
            tracing::info!(
                "what the worktree of task {} held is now {}",
                self.task,
                patch.display()
            );
        }
        repository.switch_files(&now.tree, &commit.tree).await?;
        // A session may have made a branch, which must stay where it is.
        let git = repository.git();
        git.call(&format!("update-ref --no-deref HEAD {}", commit.id))
            .run()
            .await?;
        git.call("reset --quiet").run().await?;
        self.copy_claude_files()?;
        self.mark_ready(repository).await.map(drop)
    }

    fn copy_claude_files(&self) -> Result<()> {
        let from = self.repository.join(".claude");
        // The CLI keeps worktrees of its own in there.
        let entries = WalkDir::new(&from)
            .follow_links(true)
            .into_iter()
            .filter_entry(|entry| entry.path() != from.join("worktrees"));
        for file in entries
            .flatten()
            .filter(|entry| entry.file_type().is_file())
        {
            let to = self.path.join(file.path().strip_prefix(&self.repository)?);
            if to.symlink_metadata().is_err() {
                fs::create_dir_all(to.parent().unwrap_or(&to))
                    .and_then(|()| fs::copy(file.path(), &to))
                    .with_context(|| format!("cannot write {}", to.display()))?;
            }
        }
        Ok(())
    }

    fn holder(&self) -> Holder {
        Holder::new("worktree", self.path.as_os_str().as_encoded_bytes())
    }

    /// Notes the files as they are as its start, and returns that.
    pub async fn mark_ready(&self, repository: &Repository) -> Result<Snapshot> {
        let mut start = Snapshot::take(repository, None).await?;
        start.forget_ignored();
        repository.keep(&self.holder(), &[&start.tree]).await?;
        start.save(&self.notes().join("start"))?;
        write_json(&self.notes().join("ready"), &true)?;
        repository.archive.release(&self.holder(), &[&start.tree]);
        Ok(start)
    }

    /// As it was when it became ready.
    pub async fn start(&self, repository: &Repository) -> Result<Snapshot> {
        let start = Snapshot::open(repository, &self.notes().join("start")).await?;
        start.context("its first snapshot is gone")
    }

    /// Removes it, once all that it holds is the `saved` tree or is in a patch in `patches`.
    /// Returns that patch.
    pub async fn retire(
        &self,
        state: &StateDir,
        saved: Option<&ObjectId>,
        patches: &Path,
        environment: &Environment,
        parent: &Parent,
    ) -> Result<Option<PathBuf>> {
        let mut patch = None;
        // `retiring` means that the patch is saved, and that what is left may be half removed.
        let (ready, retiring) = (self.notes().join("ready"), self.notes().join("retiring"));
        if ready.exists() && self.path.exists() && !retiring.exists() {
            let repository =
                Repository::open(Git::new(&self.path, environment, parent), state).await?;
            let start = self.start(&repository).await?;
            let now = Snapshot::take(&repository, Some(&start)).await?;
            let left_out = start.changed_and_left_out(&now);
            ensure!(
                left_out.is_empty(),
                "no patch can hold {}; remove the worktree yourself",
                left_out.join(", ")
            );
            if Some(&now.tree) != saved {
                patch = Some(self.save_patch(&repository, &start, &now, patches).await?);
            }
            fs::rename(ready, retiring)?;
        }
        let git = Git::new(&self.repository, environment, parent);
        let removal = git.call("worktree remove --force --force").arg(&self.path);
        if removal.run().await.is_err() {
            remove_folder(&self.path).await?;
        }
        for archive in Archive::all(state) {
            archive.release(&self.holder(), &[]);
        }
        fs::remove_dir_all(self.notes())?;
        Ok(patch)
    }

    async fn save_patch(
        &self,
        repository: &Repository,
        start: &Snapshot,
        now: &Snapshot,
        patches: &Path,
    ) -> Result<PathBuf> {
        let patch = unused_patch_path(patches, &folder_name(&self.task, &self.repository))?;
        repository
            .write_patch(&start.tree, &now.tree, &patch)
            .await?;
        fs::File::open(patches)?.sync_all()?;
        Ok(patch)
    }
}

/// For a task's worktree of a repository, and for its patches.
pub fn folder_name(task: &str, repository: &Path) -> String {
    let safe = task.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!(
        "{safe}-{}",
        repository.file_name().unwrap_or_default().display()
    )
}

/// A task that is reopened gets a new patch, which must not replace the first.
pub fn unused_patch_path(patches: &Path, name: &str) -> Result<PathBuf> {
    fs::create_dir_all(patches).with_context(|| format!("cannot create {}", patches.display()))?;
    let mut patch = patches.join(format!("{name}.patch"));
    let mut number = 1;
    while patch.exists() {
        number += 1;
        patch = patches.join(format!("{name}.{number}.patch"));
    }
    Ok(patch)
}
