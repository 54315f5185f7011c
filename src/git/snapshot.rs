//! A checkout as it was at one time.
//!
//! The files are stored as one tree: HEAD's tree, updated with the few files that differ. So a snapshot
//! costs one `git status`, however large the repository is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use nix::sys::statvfs::statvfs;
use serde::{Deserialize, Serialize};

use super::refs::Refs;
use super::settings::{self, GitSettings};
use super::status::{Ignored, LeftOut};
use super::trees::{TreeEdits, TreeEntry};
use super::{Git, RawPath, Repository, fields, lossy, os};
use crate::files::{create_folder, read_json, write_json};
use crate::model::change::Commit;
use crate::model::ids::ObjectId;

const FILE_NAME: &str = "checkout.json";
/// The limit on the total size of the uncommitted files that one snapshot adds.
const MAX_NEW_BYTES: u64 = 256 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    /// `None` before the first commit.
    pub head: Option<ObjectId>,
    pub head_tree: ObjectId,
    /// `None` if HEAD was detached.
    pub branch: Option<String>,
    /// Every file that git does not ignore, except those in `left_out` and those that the worker copied
    /// into a worktree.
    pub tree: ObjectId,
    pub refs: Refs,
    /// The entries of the stash, oldest first.
    pub stashes: Vec<String>,
    pub(super) settings: GitSettings,
    /// The paths that may have differed from HEAD, and were read.
    pub(super) dirty: BTreeSet<RawPath>,
    pub(super) left_out: LeftOut,
    pub(super) ignored: Ignored,
    /// The files in which others' edits during a pause conflicted with the run's, so the two cannot be separated.
    pub mixed: BTreeSet<String>,
    /// While the run is paused, the checkout as it was when the pause began.
    pub(super) pause: Option<Box<Self>>,
}

impl Snapshot {
    /// `earlier` is the snapshot that the new one will be compared with, if any.
    pub async fn take(repository: &Repository, earlier: Option<&Self>) -> Result<Self> {
        let listed_at = Some(SystemTime::now());
        let mut status = repository.status().await?;
        let copied = repository.copied_files()?;
        status.dirty.retain(|path, _| !copied.contains(path));
        status.unchecked.retain(|path, _| !copied.contains(path));
        status.left_out.retain(|(path, _)| !copied.contains(path));
        let refs = repository.git.refs().await?;
        let head_tree = match earlier {
            Some(earlier) if earlier.head == status.head => earlier.head_tree.clone(),
            _ => repository.tree_of(status.head.as_ref()).await?,
        };
        if let Some(earlier) = earlier {
            for path in earlier
                .once_ignored(repository, &status.dirty, &head_tree)
                .await?
            {
                status.dirty.remove(&path);
                status.left_out.insert((path, "once ignored".to_owned()));
            }
            for (path, _) in &earlier.left_out {
                status.leave_out(path.clone(), repository.top());
            }
        }
        let is_stored =
            |path: &RawPath| earlier.is_some_and(|earlier| earlier.dirty.contains(path));
        status.fit_into(
            snapshot_byte_budget(repository),
            repository.top(),
            is_stored,
        );
        let mut unchecked = read_files(repository, &status.unchecked).await?;
        unchecked.retain(|path, entry| status.unchecked[path] != *entry);
        for path in unchecked.into_keys() {
            status
                .dirty
                .insert(path.clone(), status.unchecked[&path].clone());
        }
        let mut to_read = status.dirty;
        // Reread the files that were dirty earlier: one that git now ignores has not been deleted.
        let mut again: TreeEdits = earlier
            .iter()
            .flat_map(|earlier| &earlier.dirty)
            .map(|path| (path.clone(), None))
            .collect();
        // Reread what a sandboxed session committed, since its git lacks the owner's filters.
        if let Some(earlier) = earlier.filter(|_| repository.is_confined()) {
            again.extend(
                repository
                    .edits_between(&earlier.head_tree, &head_tree)
                    .await?,
            );
        }
        for (path, in_head) in again {
            let is_left_out =
                copied.contains(&path) || status.left_out.iter().any(|(other, _)| *other == path);
            if !is_left_out && is_file(repository.top(), &path) {
                to_read.entry(path).or_insert(in_head);
            }
        }
        let dirty = to_read.keys().cloned().collect();
        let edits = read_files(repository, &to_read).await?;
        let mut tree = repository.edited_tree(&head_tree, &edits).await?;
        if let Some(earlier) = earlier {
            // A file that either snapshot skipped must not look changed.
            let unread = earlier.left_out.union(&status.left_out);
            let unread: Vec<RawPath> = unread.map(|(path, _)| path.clone()).chain(copied).collect();
            tree = repository
                .with_paths_from(&tree, &earlier.tree, &unread)
                .await?;
        }
        Ok(Self {
            head: status.head,
            head_tree,
            branch: status.branch,
            ignored: Ignored {
                paths: status.ignored,
                listed_at,
            },
            tree,
            refs,
            stashes: repository.stashes(),
            settings: settings::read(&repository.common_folder),
            dirty,
            left_out: status.left_out,
            mixed: BTreeSet::new(),
            pause: None,
        })
    }

    /// The files that were ignored at this snapshot, and that are now `dirty` or committed.
    async fn once_ignored(
        &self,
        repository: &Repository,
        dirty: &TreeEdits,
        head_tree: &ObjectId,
    ) -> Result<Vec<RawPath>> {
        if self.ignored.paths.is_empty() {
            return Ok(Vec::new());
        }
        let committed = repository.edits_between(&self.head_tree, head_tree).await?;
        let mut paths: Vec<RawPath> = dirty.keys().chain(committed.keys()).cloned().collect();
        paths.retain(|path| self.ignored.had(repository.top(), path));
        Ok(paths)
    }

    /// Takes a new snapshot of the worktree whose start snapshot is `self`. `last` is the most recently
    /// recorded tree, whose files are read even if git ignores them by now.
    pub async fn take_again(&self, repository: &Repository, last: &ObjectId) -> Result<Self> {
        let mut earlier = self.clone();
        earlier.dirty.extend(
            repository
                .edits_between(&self.tree, last)
                .await?
                .into_keys(),
        );
        earlier.tree = last.clone();
        let mut now = Self::take(repository, Some(&earlier)).await?;
        now.forget_ignored();
        Ok(now)
    }

    /// Clears the list of ignored files. In a task's own worktree, those are the task's work too.
    pub fn forget_ignored(&mut self) {
        self.ignored = Ignored::default();
    }

    pub fn commit(&self) -> Option<Commit> {
        let id = self.head.clone()?;
        Some(Commit {
            id,
            tree: self.head_tree.clone(),
        })
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        create_folder(folder)?;
        write_json(&folder.join(FILE_NAME), self)
    }

    /// `None` if none was saved there.
    pub fn saved_in(folder: &Path) -> Result<Option<Self>> {
        read_json(&folder.join(FILE_NAME))
    }

    /// The paths that were uncommitted when the snapshot was taken.
    pub fn inherited(&self) -> Vec<String> {
        let left_out = self.left_out.iter().map(|(path, _)| path);
        self.dirty
            .iter()
            .chain(left_out)
            .map(|path| lossy(path))
            .collect()
    }

    /// The repository's config and hook files that differ in `later`.
    pub fn changed_settings(&self, later: &Self) -> Vec<String> {
        let mut names = differing(&self.settings, &later.settings);
        // The owner's normal work on a branch also writes to the config, so ignore `[branch]` sections.
        let has_only_branches_changed = !names.contains(&settings::CONFIG_LESS_BRANCHES.to_owned());
        names.retain(|name| match name.as_str() {
            "config" => !has_only_branches_changed,
            other => other != settings::CONFIG_LESS_BRANCHES,
        });
        names
            .into_iter()
            .map(|name| format!(".git/{name}"))
            .collect()
    }

    /// The paths that have changed in `later` but were left out of the trees.
    pub fn changed_and_left_out(&self, later: &Self) -> Vec<String> {
        let changed = self.left_out.symmetric_difference(&later.left_out);
        let paths: BTreeSet<String> = changed.map(|(path, _)| lossy(path)).collect();
        paths.into_iter().collect()
    }
}

/// How many bytes a snapshot may add. It takes at most a quarter of the free space, so that it never fills the disk.
fn snapshot_byte_budget(repository: &Repository) -> u64 {
    let disk = statvfs(repository.archive.path())
        .ok()
        .filter(|disk| disk.blocks() > 0);
    let free = disk.map_or(u64::MAX, |disk| {
        disk.blocks_available().saturating_mul(disk.fragment_size())
    });
    MAX_NEW_BYTES.min(free / 4)
}

/// The keys that only one of the maps has, or that have different values in them.
pub(super) fn differing<'a, V: PartialEq>(
    one: &'a BTreeMap<String, V>,
    other: &'a BTreeMap<String, V>,
) -> BTreeSet<&'a String> {
    let keys = one.keys().chain(other.keys());
    keys.filter(|key| one.get(*key) != other.get(*key))
        .collect()
}

/// Whether git can add `path` as a file. It rejects a folder or a path through a symlink, so either
/// means that the file is gone.
fn is_file(top: &Path, path: &[u8]) -> bool {
    let path = top.join(os(path));
    let is_real = |folder: &Path| folder.canonicalize().is_ok_and(|real| real == folder);
    path.symlink_metadata().is_ok_and(|file| !file.is_dir()) && path.parent().is_some_and(is_real)
}

/// Stores the files at these paths, as `git add` would. `in_head` maps each path to its entry in HEAD.
pub(super) async fn read_files(repository: &Repository, in_head: &TreeEdits) -> Result<TreeEdits> {
    let mut known = Vec::new();
    let mut paths = Vec::new();
    for (path, entry) in in_head {
        if is_file(repository.top(), path) {
            paths.extend([path.as_slice(), b"\0"].concat());
            if let Some(TreeEntry { mode, object }) = entry {
                known.extend([format!("{mode} {object}\t").as_bytes(), path, b"\0"].concat());
            }
        }
    }
    let mut edits: TreeEdits = in_head.keys().map(|path| (path.clone(), None)).collect();
    if paths.is_empty() {
        return Ok(edits);
    }
    let index = repository.scratch_index()?;
    let git = &index.git;
    // Add HEAD's entries first to preserve their modes, which the file system may not support.
    if !known.is_empty() {
        git.call("update-index -z --index-info")
            .input(&known)
            .run()
            .await?;
    }
    git.call("update-index -z --add --remove --replace --stdin")
        .input(&paths)
        .run()
        .await?;
    edits.extend(index_entries(git).await?);
    Ok(edits)
}

pub async fn index_entries(git: &Git) -> Result<TreeEdits> {
    let listing = git.call("ls-files --stage -z").run().await?;
    let mut entries = TreeEdits::new();
    for record in fields(&listing) {
        // `MODE OBJECT STAGE<tab>PATH`
        let parts: Vec<&[u8]> = record.splitn(4, |byte| b" \t".contains(byte)).collect();
        ensure!(parts.len() == 4, "git listed `{}` as a file", lossy(record));
        entries.insert(parts[3].to_vec(), TreeEntry::parse(parts[0], parts[1]));
    }
    Ok(entries)
}
