//! The files that git ignored when a snapshot was taken.
//!
//! A task that stops ignoring its owner's `.env` seems to have added that file. If that were
//! believed, the file would be committed with the task's work, or deleted with it.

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
    /// Whether the file that is now at `path` was one of them.
    pub fn had(&self, top: &Path, path: &[u8]) -> bool {
        if self.paths.contains(path) {
            return true;
        }
        let mut folders = memchr::memchr_iter(b'/', path).map(|slash| &path[..=slash]);
        if !folders.any(|folder| self.paths.contains(folder)) {
            return false;
        }
        // What such a folder held was not listed, so only a file's age can tell.
        let Ok(file) = top.join(os(path)).symlink_metadata() else {
            return false;
        };
        let made_at = file.created().or_else(|_| file.modified());
        made_at.is_ok_and(|time| Some(time) < self.listed_at)
    }
}
