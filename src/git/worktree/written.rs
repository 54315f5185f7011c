//! Finding the files in a worktree that a session or the user has written, whether or not git sees them.
//!
//! Ignore rules and many settings hide a file from `git status`, so this uses each file's ctime, which cannot be set
//! back. Changes between `begin_setup` and `end_setup` are attributed to `setup`. Moving a folder leaves the
//! ctime of its files alone, so `end_setup` also records the existing folders.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::{DirEntry, WalkDir};

use super::Worktree;
use crate::files::{changed_at, files_below, read_json, write_json, write_plain};
use crate::git::{RawPath, Repository, fields, os};
use crate::model::ids::ObjectId;

/// Whether a folder's name or a marker file in it shows that tools generate all of its contents.
pub fn is_build_output(folder: &Path) -> bool {
    let is_named_so = ["node_modules", "__pycache__"]
        .iter()
        .any(|name| folder.ends_with(name));
    is_named_so
        || ["CACHEDIR.TAG", "pyvenv.cfg"]
            .iter()
            .any(|tag| folder.join(tag).is_file())
}

/// The path and inode of each folder, which together reveal a move.
type Folders = BTreeSet<(RawPath, u64)>;

impl Worktree {
    /// Records the files written so far. Call it before `setup` runs in the worktree again.
    pub async fn begin_setup(&self) -> Result<()> {
        write_json(&self.notes().join("written.json"), &self.written().await?)
    }

    pub async fn end_setup(&self) -> Result<()> {
        write_json(&self.notes().join("folders.json"), &self.folders().await?)?;
        write_plain(&self.notes().join("built"), "now")?;
        self.note_setup_is_due(false)
    }

    /// The files that were written, and that `tree` does not hold.
    pub async fn written_outside_tree(
        &self,
        repository: &Repository,
        tree: &ObjectId,
    ) -> Result<Vec<RawPath>> {
        repository.not_in(tree, self.written().await?).await
    }

    /// The files that were written among installed packages, which [`Self::written_outside_tree`] leaves out.
    pub async fn written_among_packages(&self) -> Result<Vec<PathBuf>> {
        let built_at = changed_at(&self.notes().join("built").metadata()?);
        let top = self.path.clone();
        let walk = move || {
            let holds_packages = |folder: &Path| {
                folder.ends_with("node_modules") || folder.join("pyvenv.cfg").is_file()
            };
            let is_other_output =
                |folder: &Path| is_build_output(folder) && !holds_packages(folder);
            let mut written = Vec::new();
            for file in files_below(&top, is_other_output).flatten() {
                let is_new = changed_at(&file.path().symlink_metadata()?) > built_at;
                let mut folders = file.path().ancestors().take_while(|folder| *folder != top);
                if is_new && folders.any(holds_packages) {
                    written.push(file.path().strip_prefix(&top)?.to_owned());
                }
            }
            Ok(written)
        };
        tokio::task::spawn_blocking(walk).await?
    }

    /// As [`Self::written_outside_tree`], and also the written files that `tree` may hold only in part.
    pub(super) async fn written_and_not_held(
        &self,
        repository: &Repository,
        tree: &ObjectId,
    ) -> Result<BTreeSet<RawPath>> {
        let written = self.written().await?;
        let mut not_held = repository.filtered_among(&written).await?;
        not_held.extend(repository.not_in(tree, written).await?);
        Ok(not_held)
    }

    /// The files that a session or the user has written, excluding build output.
    async fn written(&self) -> Result<BTreeSet<RawPath>> {
        let earlier: BTreeSet<RawPath> =
            read_json(&self.notes().join("written.json"))?.unwrap_or_default();
        let mark = self.notes().join("built").metadata();
        let built_at = changed_at(&mark.context("it was never ready")?);
        let new_folders = self.new_folders().await?;
        let top = self.path.clone();
        let is_skipped = self.output_test();

        let walk = move || {
            let mut written = BTreeSet::new();
            for file in files_below(&top, is_skipped) {
                let file = file.context("cannot tell what it holds")?;
                let from_top = file.path().strip_prefix(&top)?;
                let path = from_top.as_os_str().as_encoded_bytes();
                if path == b".git" {
                    continue;
                }
                let is_in_a_new_folder = from_top
                    .ancestors()
                    .any(|folder| new_folders.contains(folder));
                if is_in_a_new_folder
                    || earlier.contains(path)
                    || changed_at(&file.path().symlink_metadata()?) > built_at
                {
                    written.insert(path.to_vec());
                }
            }
            Ok(written)
        };
        tokio::task::spawn_blocking(walk).await?
    }

    /// The folders created or moved since `end_setup`, relative to the worktree's top.
    async fn new_folders(&self) -> Result<BTreeSet<PathBuf>> {
        let known: Folders = read_json(&self.notes().join("folders.json"))?.unwrap_or_default();
        let now = self.folders().await?;
        let new = now.difference(&known).map(|(path, _)| os(path).into());
        Ok(new.collect())
    }

    /// The worktree's folders, excluding build output.
    async fn folders(&self) -> Result<Folders> {
        let top = self.path.clone();
        let is_skipped = self.output_test();
        let walk = move || {
            let is_wanted =
                |entry: &DirEntry| entry.file_type().is_dir() && !is_skipped(entry.path());
            let below = WalkDir::new(&top).min_depth(1).into_iter();
            let mut folders = Folders::new();
            for folder in below.filter_entry(is_wanted) {
                let folder = folder.context("cannot tell what it holds")?;
                let path = folder.path().strip_prefix(&top)?.as_os_str();
                let inode = folder.path().symlink_metadata()?.ino();
                folders.insert((path.as_encoded_bytes().to_vec(), inode));
            }
            Ok(folders)
        };
        tokio::task::spawn_blocking(walk).await?
    }

    /// A predicate for whether a folder in the worktree is a cache or other build output.
    fn output_test(&self) -> impl Fn(&Path) -> bool + use<> {
        let caches = self.cache_folders();
        move |folder| caches.iter().any(|cache| cache == folder) || is_build_output(folder)
    }
}

impl Repository {
    pub async fn not_in(
        &self,
        tree: &ObjectId,
        mut paths: BTreeSet<RawPath>,
    ) -> Result<Vec<RawPath>> {
        if !paths.is_empty() {
            let listing = self.listing(tree).await?;
            paths.retain(|path| !listing.contains_key(path));
        }
        Ok(paths.into_iter().collect())
    }

    /// The `paths` that git stores through a filter, such as one that strips a notebook's output. Git
    /// LFS is excluded, since its contents are saved separately.
    pub async fn filtered_among(&self, paths: &BTreeSet<RawPath>) -> Result<BTreeSet<RawPath>> {
        let mut questions = Vec::new();
        for path in paths {
            questions.extend(path);
            questions.push(0);
        }
        let call = self.git.call("check-attr -z --stdin filter");
        let answers = call.input(&questions).run().await?;
        let answers: Vec<&[u8]> = fields(&answers).collect();

        let mut filtered = BTreeSet::new();
        for [path, _, filter] in answers.as_chunks().0 {
            if !matches!(*filter, b"unspecified" | b"unset" | b"lfs") {
                filtered.insert(path.to_vec());
            }
        }
        Ok(filtered)
    }
}
