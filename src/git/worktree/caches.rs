//! The ignored folders that pass from one worktree to the next, such as `target`.
//!
//! They stay in the worktree that had them last, until another needs them. Between two worktrees
//! they lie in a pool in the state folder. The checkout's own are never touched.

use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Worktree;
use super::written::files_below;
use crate::files::untrusted::is_free_of_links;
use crate::files::{read_json, remove_folder, write_json, write_plain};
use crate::git::{Git, Repository, fields, os};
use crate::process::helper::Cancelled;

/// One workplace's.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Caches {
    /// As a worktree notes it, it starts at the folder in which that lies.
    pub pool: PathBuf,
    /// From the repository's top.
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
    /// Those that it has, or has built while another had them.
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

    /// Whether it has got caches that its own `setup` has yet to see.
    pub fn is_setup_due(&self) -> bool {
        self.notes().join("setup-due").exists()
    }

    pub(super) fn note_setup_is_due(&self, is_due: bool) -> Result<()> {
        let note = self.notes().join("setup-due");
        if is_due {
            return write_plain(&note, "");
        }
        // Most often there is none.
        fs::remove_file(note).ok();
        Ok(())
    }

    /// Where the pool has a copy already, its own is deleted. `git` may be that of any folder.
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
            // A session may have put a link in its place, which leads to somebody else's files.
            if own.is_dir() && is_free_of_links(&self.path, &folder) {
                move_unless_there(&own, &pool.join(&folder))?;
                remove_folder(&own).await?;
            }
        }
        Ok(fs::remove_file(self.notes().join("caches.json"))?)
    }

    /// Takes what the pool has of them.
    pub async fn take_caches(&self, caches: &Caches, repository: &Repository) -> Result<()> {
        self.give_back_caches(&repository.git).await?;
        self.note_setup_is_due(true)?;
        let pooled = caches.folders.iter().map(|folder| caches.pool.join(folder));
        let pooled: Vec<PathBuf> = pooled.filter(|folder| folder.is_dir()).collect();
        // Before they are moved in, so that no crash leaves them there with older sources.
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

/// Build tools take an artefact for current if it is newer than its source, though another task's
/// source made it. So each file in `top` is made newer than all in the `caches`. Returns whether
/// any had to be.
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
