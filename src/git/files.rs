//! Changing the files of a checkout from one tree to another. Only the files that differ are read
//! or written, and neither the index nor HEAD is touched.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::snapshot::read_files;
use super::trees::{TreeEdits, TreeEntry};
use super::{Repository, lossy, os};
use crate::files::{create_folder, remove_folder, write_plain};
use crate::kill_point;
use crate::model::ids::ObjectId;
use crate::model::text::some_of;

/// New files are written to this folder first. It is inside the checkout, so that they can be renamed into place.
const STAGING: &str = ".agent-worker-staging";

impl Repository {
    /// Returns `tree` with the paths in `in_tree` replaced by the files on disk, ignored or not.
    /// `in_tree` maps each path to its entry in `tree`.
    pub async fn as_on_disk(&self, tree: &ObjectId, in_tree: &TreeEdits) -> Result<ObjectId> {
        let mut edits = read_files(self, in_tree).await?;
        edits.retain(|path, entry| in_tree.get(path) != Some(entry));
        self.edited_tree(tree, &edits).await
    }

    /// Whether this is a sparse checkout, where a file may be missing from the disk without having been deleted.
    pub async fn is_sparse(&self) -> Result<bool> {
        let value = self
            .git
            .call("config --bool core.sparseCheckout")
            .found()
            .await?;
        Ok(value.is_some_and(|value| value == "true"))
    }

    /// Changes the checkout's files from `from` to `to`. If a file to be replaced differs from `from`, nothing changes,
    /// so unsaved content is never lost. After an interruption, each file is complete and matches one of the two trees.
    pub async fn switch_files(&self, from: &ObjectId, to: &ObjectId) -> Result<()> {
        let staging = self.top().join(STAGING);
        // A killed process may have left a staging folder behind.
        remove_folder(&staging).await?;
        if from == to {
            return Ok(());
        }
        let switched = self.switch_through(&staging, from, to).await;
        remove_folder(&staging).await?;
        switched
    }

    async fn switch_through(&self, staging: &Path, from: &ObjectId, to: &ObjectId) -> Result<()> {
        let top = self.top();
        let new_files = self.changed_files(from, to).await?;
        self.stage(&new_files, staging).await.with_context(|| {
            format!(
                "cannot write to {}; if its disk is full, make room and run this again",
                top.display()
            )
        })?;

        let old = self.edits_between(to, from).await?;
        self.ensure_new_paths_are_free(&old)?;
        let on_disk = read_files(self, &old).await?;
        let mut changed = on_disk.clone();
        changed.retain(|path, entry| entry.is_some() && *entry != old[path]);
        ensure!(
            changed.is_empty(),
            "{} in {} has changed meanwhile",
            some_of(changed.keys().map(|path| lossy(path))),
            top.display()
        );

        let failure = || {
            format!(
                "cannot write to {}; fix that and run this again",
                top.display()
            )
        };
        for (path, entry) in self.edits_between(from, to).await? {
            let is_to_go = entry.as_ref().is_none_or(TreeEntry::is_submodule);
            if is_to_go && on_disk[&path].is_some() {
                remove_with_empty_folders(top, Path::new(&os(&path))).with_context(failure)?;
            }
        }
        move_into(&staging.join("files"), top).with_context(failure)
    }

    /// Writes all of `tree` to the folder `files` in `staging`, through the repository's filters.
    async fn stage(&self, tree: &ObjectId, staging: &Path) -> Result<()> {
        create_folder(&staging.join("files"))?;
        write_plain(&staging.join(".gitignore"), "*\n")?;
        let index = self.scratch_index()?;
        let git = index.git.as_owner();
        let read = format!("read-tree --no-recurse-submodules {tree}");
        git.call(&read).run().await?;
        let write = format!("checkout-index --all --prefix={STAGING}/files/");
        git.call(&write).run().await.map(drop)
    }

    /// Fails if a file that is not in `from` is in the way of a file in `to`. git would overwrite an ignored one.
    pub async fn ensure_no_obstacles(&self, from: &ObjectId, to: &ObjectId) -> Result<()> {
        self.ensure_new_paths_are_free(&self.edits_between(to, from).await?)
    }

    /// `old` maps each path that will change to its current entry, or to `None` if the path is new.
    fn ensure_new_paths_are_free(&self, old: &TreeEdits) -> Result<()> {
        for (path, _) in old.iter().filter(|(_, entry)| entry.is_none()) {
            let obstacle = obstacle_to(self.top(), Path::new(&os(path)), old);
            ensure!(
                obstacle.is_none(),
                "{} in {} is in the way, and is not in git; move it away",
                obstacle.unwrap_or_default(),
                self.top().display()
            );
        }
        Ok(())
    }
}

/// Removes a file and any parent folders that become empty. `path` is relative to `top`.
fn remove_with_empty_folders(top: &Path, path: &Path) -> io::Result<()> {
    fs::remove_file(top.join(path))?;
    kill_point::pass();
    for folder in path.ancestors().skip(1) {
        if folder.as_os_str().is_empty() || fs::remove_dir(top.join(folder)).is_err() {
            break;
        }
    }
    Ok(())
}

/// Moves the contents of `source` into `target` by renaming, without following symlinks.
fn move_into(source: &Path, target: &Path) -> io::Result<()> {
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let place = target.join(entry.file_name());
        let is_a_folder = place.symlink_metadata().is_ok_and(|file| file.is_dir());
        if is_a_folder && entry.file_type()?.is_dir() {
            move_into(&entry.path(), &place)?;
            continue;
        }
        if is_a_folder {
            // A file replaces this folder, which by now can contain only empty folders.
            for folder in WalkDir::new(&place).contents_first(true) {
                fs::remove_dir(folder?.path())?;
            }
        }
        fs::rename(entry.path(), &place)?;
        kill_point::pass();
    }
    Ok(())
}

/// Finds a file that blocks `path` and is not in `old`: at `path`, below it, or in place of one of its parent folders.
fn obstacle_to(top: &Path, path: &Path, old: &TreeEdits) -> Option<String> {
    let is_file = |path: &&Path| {
        top.join(path)
            .symlink_metadata()
            .is_ok_and(|file| !file.is_dir())
    };
    let is_held = |path: &Path| {
        old.get(path.as_os_str().as_bytes())
            .is_some_and(Option::is_some)
    };
    let name = |path: &Path| lossy(path.as_os_str().as_bytes());

    // Use the topmost file, since a path below a symlink is really somewhere else.
    let above = path
        .ancestors()
        .filter(|folder| !folder.as_os_str().is_empty());
    if let Some(file) = above.filter(is_file).last() {
        return (!is_held(file)).then(|| name(file));
    }
    let below = WalkDir::new(top.join(path)).into_iter().flatten();
    below
        .filter(|entry| !entry.file_type().is_dir())
        .filter_map(|entry| Some(entry.path().strip_prefix(top).ok()?.to_owned()))
        .find(|file| !is_held(file))
        .map(|file| name(&file))
}
