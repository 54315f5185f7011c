//! The files that git ignored when a snapshot was taken.
//!
//! If a task stops ignoring the user's `.env`, it seems to have added that file. Without this list, the
//! file would be committed or deleted along with the task's work.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{RawPath, os};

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
