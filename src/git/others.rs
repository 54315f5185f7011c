//! The uncommitted work that a run finds in a checkout, and what has become of it afterwards.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};

use super::merge::Difference;
use super::snapshot::Snapshot;
use super::trees::TreeEdits;
use super::worktree::is_build_output;
use super::{Repository, lossy, os};
use crate::files::files_below;
use crate::model::ids::ObjectId;
use crate::model::terms::OthersWork;

/// Deleting one of these is an everyday step of a build, and is no loss.
const USUAL_OUTPUT: [&str; 5] = ["build", "coverage", "dist", "out", "target"];
/// Limits on the ignored files that are backed up.
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_TOTAL_BYTES: u64 = 16 << 20;
const MAX_FILES: usize = 500;

/// Uncommitted edits that were there at a run's start, and are gone at its end.
pub struct Discarded {
    pub paths: Vec<String>,
    /// The tree at the end of the run, with those edits restored.
    pub restored: ObjectId,
}

impl Repository {
    /// The tree of `files` with the task's `own` earlier work reverted. A file in which that revert
    /// conflicts counts as the task's.
    pub async fn others_tree(
        &self,
        files: &Snapshot,
        own: Option<Difference<'_>>,
    ) -> Result<ObjectId> {
        let Some(own) = own else {
            return Ok(files.tree.clone());
        };
        let without = self.merge(own.reversed(), &files.tree).await?;
        self.with_paths_from(&without.tree, &files.head_tree, &without.conflicts)
            .await
    }

    /// Lists the uncommitted work that others had in the checkout at `start`. `others` is from [`Self::others_tree`].
    pub async fn others_work(&self, start: &Snapshot, others: &ObjectId) -> Result<OthersWork> {
        let mut work = OthersWork {
            top: self.top().to_owned(),
            untracked: start.left_out.iter().map(|(path, _)| lossy(path)).collect(),
            stash_log: self.stash_log(),
            stashes: start.stashes.len(),
            listed_at: start.ignored.listed_at,
            ..OthersWork::default()
        };
        let in_index = async {
            if *others == start.head_tree {
                return Ok(TreeEdits::new());
            }
            let staged = self.staged_tree(&start.head_tree).await?;
            self.edits_between(&start.head_tree, &staged).await
        };
        let (in_index, differing) =
            tokio::try_join!(in_index, self.edits_between(others, &start.head_tree))?;
        for (path, in_head) in differing {
            let is_tracked = in_head.is_some() || in_index.contains_key(&path);
            let kind = if is_tracked {
                &mut work.edited
            } else {
                &mut work.untracked
            };
            kind.push(lossy(&path));
        }
        let ignored = start
            .ignored
            .paths
            .iter()
            .filter(|path| !is_output(&self.top().join(os(path))));
        work.ignored = ignored.map(|path| lossy(path)).collect();
        Ok(work)
    }

    /// Finds others' edits that the run discarded. An edit that the run has built on or changed does not count.
    pub async fn discarded(
        &self,
        start: &Snapshot,
        others: &ObjectId,
        end: &Snapshot,
    ) -> Result<Option<Discarded>> {
        if *others == start.head_tree {
            return Ok(None);
        }
        let (theirs, mut touched) = tokio::try_join!(
            self.edits_between(&start.head_tree, others),
            self.edits_between(&start.tree, &end.tree)
        )?;
        touched.retain(|path, _| theirs.contains_key(path));
        if touched.is_empty() {
            return Ok(None);
        }
        let work = Difference {
            from: &start.head_tree,
            to: others,
        };
        let merged = self.merge(work, &end.tree).await?;
        let mut lost = self.edits_between(&end.tree, &merged.tree).await?;
        // A conflict still counts as a loss if the run deleted the file.
        lost.retain(|path, _| {
            touched
                .get(path)
                .is_some_and(|now| now.is_none() || !merged.conflicts.contains(path))
        });
        if lost.is_empty() {
            return Ok(None);
        }
        Ok(Some(Discarded {
            paths: lost.keys().map(|path| lossy(path)).collect(),
            restored: self.edited_tree(&end.tree, &lost).await?,
        }))
    }
}

fn is_output(path: &Path) -> bool {
    path.is_dir() && (is_build_output(path) || USUAL_OUTPUT.iter().any(|name| path.ends_with(name)))
}

/// Backs up small ignored files to `folder`, since no snapshot contains them.
pub fn copy_ignored(work: &OthersWork, folder: &Path) -> Result<()> {
    // Single files, such as `.env`, come before the contents of folders.
    let (folders, single): (Vec<_>, Vec<_>) =
        work.ignored.iter().partition(|path| path.ends_with('/'));
    let in_folders = folders
        .into_iter()
        .flat_map(|path| files_below(&work.top.join(path), is_output).flatten());
    let all = single
        .into_iter()
        .map(|path| work.top.join(path))
        .chain(in_folders.map(|file| file.into_path()));

    let mut room = MAX_TOTAL_BYTES;
    for path in all.take(MAX_FILES) {
        let size = path
            .symlink_metadata()
            .ok()
            .filter(|file| file.is_file())
            .map(|file| file.len());
        let Some(size) = size.filter(|size| *size <= MAX_FILE_BYTES.min(room)) else {
            continue;
        };
        room -= size;
        let copy = folder.join(path.strip_prefix(&work.top)?);
        fs::create_dir_all(copy.parent().unwrap_or(&copy))
            .with_context(|| format!("cannot write {}", copy.display()))?;
        // An unreadable file gets no backup. If it is lost, it is only reported by name.
        fs::copy(&path, &copy).ok();
    }
    Ok(())
}

/// Removes each backup in `folder` whose original is unchanged.
pub fn drop_needless_copies(work: &OthersWork, folder: &Path) {
    for copy in files_below(folder, |_| false).flatten() {
        let name = copy.path().strip_prefix(folder).unwrap_or(copy.path());
        if has_same_content(&work.top.join(name), copy.path()).unwrap_or(false) {
            // A copy that cannot be removed is pruned with the run's folder.
            fs::remove_file(copy.path()).ok();
        }
    }
}

fn has_same_content(original: &Path, copy: &Path) -> io::Result<bool> {
    // The original may since have become very large, or a pipe.
    let file = original.symlink_metadata()?;
    if !file.is_file() || file.len() != copy.metadata()?.len() {
        return Ok(false);
    }
    Ok(fs::read(original)? == fs::read(copy)?)
}

/// The ignored files and folders that have disappeared.
pub struct GoneIgnored {
    /// Missing paths that [`OthersWork`] lists directly.
    pub whole: Vec<String>,
    /// Missing files in a folder that still exists. Only files that were backed up are detected.
    pub from_folders: Vec<String>,
}

/// `folder` holds the backups from [`copy_ignored`].
pub fn ignored_that_are_gone(work: &OthersWork, start: &Snapshot, folder: &Path) -> GoneIgnored {
    let is_gone = |path: &Path| work.top.join(path).symlink_metadata().is_err();
    // Paths that disappeared while the run was paused have been dropped from `start`.
    let still_ignored = work
        .ignored
        .iter()
        .filter(|path| start.ignored.paths.contains(path.as_bytes()));
    let (whole, left): (Vec<&String>, Vec<&String>) =
        still_ignored.partition(|path| is_gone(Path::new(path)));

    let mut from_folders = Vec::new();
    for copy in files_below(folder, |_| false).flatten() {
        let path = copy.path().strip_prefix(folder).unwrap_or(copy.path());
        if left.iter().any(|top| path.starts_with(top)) && is_gone(path) {
            from_folders.push(path.to_string_lossy().into_owned());
        }
    }
    from_folders.sort();
    GoneIgnored {
        whole: whole.into_iter().cloned().collect(),
        from_folders,
    }
}
