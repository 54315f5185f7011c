//! A task's own detached worktree. Beside it lies a folder of notes: whose it is, and how it began.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::Git;
use super::snapshot::Snapshot;
use crate::files::{read_json, remove_folder, write_json};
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
        let safe = task.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let name = format!(
            "{safe}-{}",
            repository.file_name().unwrap_or_default().display()
        );
        Self {
            path: worktrees.join(name),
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

    /// Makes it afresh at the checkout's HEAD, with the checkout's untracked `.claude` files.
    pub async fn create(&self, environment: &Environment, parent: &Parent) -> Result<()> {
        self.ensure_unused()?;
        fs::remove_dir_all(self.notes()).ok();
        fs::create_dir_all(self.notes())
            .with_context(|| format!("cannot create {}", self.notes().display()))?;
        write_json(&self.notes().join("worktree.json"), self)?;
        remove_folder(&self.path).await?;
        let more = [self.path.as_os_str(), "HEAD".as_ref()];
        Git::new(&self.repository, environment, parent)
            .run("worktree add --quiet --force --force --detach", &more, &[])
            .await?;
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

    /// Its whole patch is counted from here.
    pub async fn mark_ready(&self, environment: &Environment, parent: &Parent) -> Result<()> {
        Snapshot::take(
            &Git::new(&self.path, environment, parent),
            &self.notes().join("start"),
        )
        .await?;
        write_json(&self.notes().join("ready"), &true)
    }

    /// Removes it, once all that it holds is in a patch in `patches`. Returns that patch.
    pub async fn retire(
        &self,
        patches: &Path,
        environment: &Environment,
        parent: &Parent,
    ) -> Result<Option<PathBuf>> {
        let mut saved = None;
        // `retiring` means that the patch is saved, and that what is left may be half removed.
        if self.notes().join("ready").exists()
            && self.path.exists()
            && !self.notes().join("retiring").exists()
        {
            let start = Snapshot::open(
                &Git::new(&self.path, environment, parent),
                &self.notes().join("start"),
            )?;
            let name = self.path.file_name().unwrap_or_default().display();
            // A task that is reopened gets a new worktree, whose patch must not replace the first.
            let names = (1..).map(|number| {
                patches.join(if number == 1 {
                    format!("{name}.patch")
                } else {
                    format!("{name}.{number}.patch")
                })
            });
            let patch = names
                .into_iter()
                .find(|path| !path.exists())
                .unwrap_or_default();
            fs::create_dir_all(patches)?;
            let left_out = start
                .context("its first snapshot is gone")?
                .compare(&patch)
                .await?
                .left_out;
            if !left_out.is_empty() {
                fs::remove_file(&patch)?;
                bail!(
                    "no patch can hold {}; remove the worktree yourself",
                    left_out.join(", ")
                );
            }
            fs::File::open(patches)?.sync_all()?;
            fs::rename(self.notes().join("ready"), self.notes().join("retiring"))?;
            saved = Some(patch);
        }
        let git = Git::new(&self.repository, environment, parent);
        if git
            .run(
                "worktree remove --force --force",
                &[self.path.as_os_str()],
                &[],
            )
            .await
            .is_err()
            && self.path.exists()
        {
            remove_folder(&self.path).await?;
        }
        fs::remove_dir_all(self.notes())?;
        Ok(saved)
    }
}
