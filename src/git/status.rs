//! How a checkout differs from its HEAD, from one `git status`.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::trees::{TreeEdits, TreeEntry};
use super::worktree::is_build_output;
use super::{Git, RawPath, Repository, fields, lossy, os};
use crate::files::{changed_at, files_below};
use crate::model::ids::ObjectId;

/// A larger file is listed by name, but not read.
const MAX_FILE_BYTES: u64 = 50 << 20;

/// Very large files and nested repositories, each with a size and timestamp for detecting changes.
pub type LeftOut = BTreeSet<(RawPath, String)>;

#[derive(Default)]
pub struct GitStatus {
    /// `None` before the first commit.
    pub head: Option<ObjectId>,
    /// `None` if HEAD is detached.
    pub branch: Option<String>,
    /// Each path that differs, with what HEAD has there.
    pub dirty: TreeEdits,
    /// Files marked `assume-unchanged` or `skip-worktree`. They may differ, but git does not check them.
    pub unchecked: TreeEdits,
    pub left_out: LeftOut,
    /// A folder that is ignored as a whole ends with a slash.
    pub ignored: BTreeSet<RawPath>,
}

/// One path in the listing.
struct StatusLine<'a> {
    path: &'a [u8],
    in_head: Option<TreeEntry>,
    is_repository: bool,
}

impl Repository {
    pub(super) async fn status(&self) -> Result<GitStatus> {
        let status = self.git.status().await;
        if status.is_ok() || self.notes.is_none() {
            return status;
        }
        // Rebuild a worktree's index if a session has damaged it, so that the work is not lost. In a sparse
        // checkout that is unsafe: only the index records which files are meant to be absent.
        let is_damaged = self
            .git
            .call("ls-files --stage")
            .reply()
            .await?
            .has_code(128);
        if !is_damaged || self.is_sparse().await? {
            return status;
        }
        self.git.call("read-tree HEAD").run().await?;
        self.git.status().await
    }
}

impl Git {
    pub(super) async fn status(&self) -> Result<GitStatus> {
        let (mut status, index) = tokio::try_join!(
            self.quick_status(),
            self.call("ls-files --stage -v -z").run()
        )?;
        self.add_paths_status_skips(&mut status, &index);
        Ok(status)
    }

    /// Only what `git status` lists, which is enough for untracked and ignored files.
    pub(super) async fn quick_status(&self) -> Result<GitStatus> {
        let words = "status --porcelain=v2 -z --branch --no-ahead-behind --untracked-files=all \
                     --ignored=matching --ignore-submodules=none --no-renames";
        let listing = self.call(words).run().await?;
        let mut status = GitStatus::default();
        for record in fields(&listing) {
            if let Some(head) = record.strip_prefix(b"# branch.oid ") {
                status.head = lossy(head).parse().ok();
            }
            if let Some(branch) = record.strip_prefix(b"# branch.head ") {
                status.branch = (branch != b"(detached)").then(|| lossy(branch));
            }
            if let Some(path) = record.strip_prefix(b"! ") {
                status.ignored.insert(path.to_vec());
            }
            let Some(line) = parse(record) else { continue };
            match self.top.join(os(line.path)).symlink_metadata() {
                Ok(file) if line.is_repository || file.len() > MAX_FILE_BYTES => {
                    status
                        .left_out
                        .insert((line.path.to_vec(), stamp(&self.top.join(os(line.path)))));
                }
                _ => {
                    // A file that was taken out of the index is listed again as untracked.
                    let known = status.dirty.entry(line.path.to_vec()).or_default();
                    *known = known.take().or(line.in_head);
                }
            }
        }
        Ok(status)
    }

    /// Adds what `git status` skips: files marked as unchanged, and the contents of an uninitialised
    /// submodule's folder.
    fn add_paths_status_skips(&self, status: &mut GitStatus, index: &[u8]) {
        for record in fields(index) {
            // `TAG MODE OBJECT STAGE<tab>PATH`
            let is_marked = record[0] == b'S' || record[0].is_ascii_lowercase();
            let is_submodule = record[1..].starts_with(b" 160000");
            if !is_marked && !is_submodule {
                continue;
            }
            let parts: Vec<&[u8]> = record.splitn(5, |byte| b" \t".contains(byte)).collect();
            let [_, mode, object, _, path] = parts[..] else {
                continue;
            };
            let on_disk = self.top.join(os(path));
            let is_left_out = if is_submodule {
                !on_disk.join(".git").exists()
                    && on_disk
                        .read_dir()
                        .is_ok_and(|mut files| files.next().is_some())
            } else {
                on_disk
                    .symlink_metadata()
                    .is_ok_and(|file| file.len() > MAX_FILE_BYTES)
            };
            if is_left_out {
                status.left_out.insert((path.to_vec(), stamp(&on_disk)));
            } else if !is_submodule
                && on_disk.symlink_metadata().is_ok()
                && !status.dirty.contains_key(path)
            {
                status
                    .unchecked
                    .insert(path.to_vec(), TreeEntry::parse(mode, object));
            }
        }
    }
}

fn parse(record: &[u8]) -> Option<StatusLine<'_>> {
    if let Some(path) = record.strip_prefix(b"? ") {
        return Some(StatusLine {
            path,
            in_head: None,
            is_repository: path.ends_with(b"/"),
        });
    }
    // The positions of HEAD's mode, HEAD's object and the path, for a changed file (`1`) or a conflict (`u`).
    let (mode, object, path) = match record.first()? {
        b'1' => (3, 6, 8),
        b'u' => (4, 8, 10),
        _ => return None,
    };
    let parts: Vec<&[u8]> = record.splitn(path + 1, |byte| *byte == b' ').collect();
    Some(StatusLine {
        path: parts.get(path)?,
        in_head: TreeEntry::parse(parts[mode], parts[object]),
        is_repository: parts[2].starts_with(b"S"),
    })
}

/// A fingerprint that changes whenever the file does, or any file in the folder.
fn stamp(path: &Path) -> String {
    let Ok(file) = path.symlink_metadata() else {
        return String::new();
    };
    if !file.is_dir() {
        return format!("{} {:?}", file.len(), file.modified().ok());
    }
    let files = files_below(path, |folder| {
        folder.ends_with(".git") || is_build_output(folder)
    });
    let times: Vec<_> = files
        .flatten()
        .filter_map(|file| Some(changed_at(&file.path().symlink_metadata().ok()?)))
        .collect();
    format!("{} {:?}", times.len(), times.iter().max())
}

impl GitStatus {
    /// Leaves out the largest files until those that are not yet stored fit in `room` bytes.
    pub(super) fn fit_into(
        &mut self,
        mut room: u64,
        top: &Path,
        is_stored: impl Fn(&RawPath) -> bool,
    ) {
        let size = |path: &RawPath| {
            top.join(os(path))
                .symlink_metadata()
                .map_or(0, |file| file.len())
        };
        let new = self.dirty.keys().filter(|path| !is_stored(path));
        let mut smallest_first: Vec<(u64, RawPath)> =
            new.map(|path| (size(path), path.clone())).collect();
        smallest_first.sort();
        for (size, path) in smallest_first {
            match room.checked_sub(size) {
                Some(rest) => room = rest,
                None => self.leave_out(path, top),
            }
        }
    }

    pub(super) fn leave_out(&mut self, path: RawPath, top: &Path) {
        if self.dirty.remove(&path).is_some() {
            let stamp = stamp(&top.join(os(&path)));
            self.left_out.insert((path, stamp));
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ignored {
    /// A folder that was ignored as a whole ends with a slash.
    pub paths: BTreeSet<RawPath>,
    pub listed_at: Option<SystemTime>,
}

impl Ignored {
    /// Whether the file that is now at `path` existed and was ignored when the snapshot was taken.
    pub fn had(&self, top: &Path, path: &[u8]) -> bool {
        if self.paths.contains(path) {
            return true;
        }
        let mut folders = memchr::memchr_iter(b'/', path).map(|slash| &path[..=slash]);
        if !folders.any(|folder| self.paths.contains(folder)) {
            return false;
        }
        // The contents of an ignored folder were not listed, so go by the file's age.
        let Ok(file) = top.join(os(path)).symlink_metadata() else {
            return false;
        };
        let made_at = file.created().or_else(|_| file.modified());
        made_at.is_ok_and(|time| Some(time) < self.listed_at)
    }
}
