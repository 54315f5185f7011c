//! The ignored folders that pass from one worktree to the next, such as `target`.
//!
//! A cache stays in the worktree that used it last until another needs it. In between, it is in a pool
//! in the state folder. The checkout's own caches are never touched.

use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Worktree;
use crate::files::untrusted::is_free_of_links;
use crate::files::{files_below, read_json, remove_folder, write_json, write_plain};
use crate::git::{Git, Repository, fields, os};
use crate::process::helper::Cancelled;

/// The caches of one workplace.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Caches {
    /// In a worktree's notes, this path is relative to the worktree's parent folder.
    pub pool: PathBuf,
    /// Relative to the repository's top.
    pub folders: Vec<PathBuf>,
}

impl Git {
    /// Those of `folders` that git ignores as a whole, with no tracked file in them.
    pub async fn ignored_among(&self, folders: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let mut questions = Vec::new();
        for folder in folders {
            questions.extend([folder.as_os_str().as_encoded_bytes(), b"/\0"].concat());
        }
        // It exits with 1 if none is ignored.
        let answers = self
            .call("check-ignore -z --stdin")
            .input(&questions)
            .reply()
            .await?;
        let mut ignored = Vec::new();
        for folder in fields(&answers.stdout).map(|path| PathBuf::from(os(path))) {
            if self
                .call("ls-files -z --")
                .arg(&folder)
                .run()
                .await?
                .is_empty()
            {
                ignored.push(folder.components().collect());
            }
        }
        Ok(ignored)
    }
}

impl Worktree {
    /// The caches that this worktree holds, or has built itself while another worktree held the shared ones.
    pub fn caches(&self) -> Option<Caches> {
        let noted: Caches = read_json(&self.notes().join("caches.json")).ok()??;
        let mut pool = self.path.parent()?.to_owned();
        for step in noted.pool.components() {
            match step {
                Component::ParentDir => _ = pool.pop(),
                step => pool.push(step),
            }
        }
        Some(Caches { pool, ..noted })
    }

    pub fn note_caches(&self, caches: &Caches) -> Result<()> {
        let mut pool = PathBuf::new();
        for folder in self.path.ancestors().skip(1) {
            if let Ok(rest) = caches.pool.strip_prefix(folder) {
                pool.push(rest);
                break;
            }
            pool.push("..");
        }
        write_json(
            &self.notes().join("caches.json"),
            &Caches {
                pool,
                folders: caches.folders.clone(),
            },
        )
    }

    pub(super) fn cache_folders(&self) -> Vec<PathBuf> {
        let folders = self
            .caches()
            .map(|caches| caches.folders)
            .unwrap_or_default();
        folders
            .iter()
            .map(|folder| self.path.join(folder))
            .collect()
    }

    /// Keeps the caches in this worktree until the returned lock is dropped.
    pub fn hold(&self) -> Result<fs::File> {
        let lock = fs::File::create(self.notes().join("held"))?;
        lock.lock_shared()?;
        Ok(lock)
    }

    pub fn is_held(&self) -> bool {
        fs::File::open(self.notes().join("held")).is_ok_and(|lock| lock.try_lock().is_err())
    }

    /// Whether the worktree has received caches since `setup` last ran in it.
    pub fn is_setup_due(&self) -> bool {
        self.notes().join("setup-due").exists()
    }

    pub(super) fn note_setup_is_due(&self, is_due: bool) -> Result<()> {
        let note = self.notes().join("setup-due");
        if is_due {
            return write_plain(&note, "");
        }
        // Usually the file does not exist.
        fs::remove_file(note).ok();
        Ok(())
    }

    /// Moves the caches back to the pool, or deletes those that the pool already has. `git` may be for any folder.
    pub async fn give_back_caches(&self, git: &Git) -> Result<()> {
        let Some(Caches { pool, mut folders }) = self.caches() else {
            return Ok(());
        };
        if self.was_used() {
            // A folder that its task has stopped ignoring is part of that task's change.
            folders = match git.at(&self.path).ignored_among(&folders).await {
                Ok(ignored) => ignored,
                Err(error) if error.is::<Cancelled>() => return Err(error),
                // One worktree that git cannot read must not stop the tasks after it.
                Err(_) => Vec::new(),
            };
        }
        for folder in folders {
            let own = self.path.join(&folder);
            // A session may have replaced the folder with a symlink to somebody else's files.
            if own.is_dir() && is_free_of_links(&self.path, &folder) {
                move_unless_there(&own, &pool.join(&folder))?;
                remove_folder(&own).await?;
            }
        }
        Ok(fs::remove_file(self.notes().join("caches.json"))?)
    }

    /// Moves into this worktree the caches that are in the pool.
    pub async fn take_caches(&self, caches: &Caches, repository: &Repository) -> Result<()> {
        self.give_back_caches(&repository.git).await?;
        self.note_setup_is_due(true)?;
        let pooled = caches.folders.iter().map(|folder| caches.pool.join(folder));
        let pooled: Vec<PathBuf> = pooled.filter(|folder| folder.is_dir()).collect();
        // Touch the sources first, so that a crash cannot leave the caches beside older sources.
        let top = self.path.clone();
        let outdate = move || make_sources_newer(&top, &pooled);
        if tokio::task::spawn_blocking(outdate).await?? {
            // Otherwise each `git status` would read every file again.
            repository
                .git
                .call("update-index -q --refresh")
                .reply()
                .await?;
        }

        self.note_caches(caches)?;
        for folder in &caches.folders {
            if caches.pool.join(folder).is_dir() && is_free_of_links(&self.path, folder) {
                move_unless_there(&caches.pool.join(folder), &self.path.join(folder))?;
            }
        }
        Ok(())
    }
}

fn move_unless_there(from: &Path, to: &Path) -> Result<()> {
    if to.symlink_metadata().is_ok() {
        return Ok(());
    }
    fs::create_dir_all(to.parent().unwrap_or(to))
        .and_then(|()| fs::rename(from, to))
        .with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
}

/// Makes each file in `top` newer than everything in `caches`, and returns whether any file was touched. Build tools
/// treat an artefact that is newer than its source as current, even if it was built from another task's source.
fn make_sources_newer(top: &Path, caches: &[PathBuf]) -> Result<bool> {
    let now = SystemTime::now();
    let mut newest = None;
    for file in caches
        .iter()
        .flat_map(|cache| files_below(cache, |_| false))
        .flatten()
    {
        let modified = file.path().symlink_metadata()?.modified()?;
        // An artefact from a clock that was ahead would stay newer than any edit.
        if modified > now && file.file_type().is_file() {
            File::open(file.path())?.set_modified(now)?;
        }
        newest = newest.max(Some(modified.min(now)));
    }
    let Some(newest) = newest else {
        return Ok(false);
    };

    let later = now + Duration::from_millis(1);
    let mut has_touched = false;
    for file in files_below(top, |_| false)
        .flatten()
        .filter(|file| file.file_type().is_file())
    {
        if file.path().symlink_metadata()?.modified()? <= newest {
            let touched = File::open(file.path()).and_then(|file| file.set_modified(later));
            touched.with_context(|| format!("cannot set the time of {}", file.path().display()))?;
            has_touched = true;
        }
    }
    Ok(has_touched)
}
