//! Removing what checks have left in the check worktree.
//!
//! `git clean` would skip a `.git` inside a tracked folder, and fail on a read-only folder.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::files::untrusted::is_free_of_links;
use crate::files::{make_writable, remove_folder_now};
use crate::git::os;
use crate::git::trees::TreeListing;

/// The paths that survive cleaning, relative to the worktree's top.
#[derive(Default)]
pub struct KeptPaths {
    files: BTreeSet<PathBuf>,
    /// The ancestor folders of the other kept paths.
    parents: BTreeSet<PathBuf>,
    /// Folders that are kept with all their contents.
    whole_folders: BTreeSet<PathBuf>,
}

impl KeptPaths {
    pub fn new(listing: &TreeListing, caches: &[PathBuf]) -> Self {
        let mut kept = Self::default();
        kept.whole_folders.insert(".git".into());
        kept.whole_folders.extend(caches.iter().cloned());
        for (path, entry) in listing {
            if entry.is_submodule() {
                kept.whole_folders.insert(os(path).into());
            } else {
                kept.files.insert(os(path).into());
            }
        }
        for path in kept.files.iter().chain(&kept.whole_folders) {
            let above = path.ancestors().skip(1).map(Path::to_owned);
            kept.parents.extend(above);
        }
        kept
    }

    pub fn remove_the_rest(&self, top: &Path) -> Result<()> {
        for parent in &self.parents {
            let folder = top.join(parent);
            // The tree may have a symlink where a cache's parent folder would be. Do not follow it.
            if folder.is_dir() && is_free_of_links(top, parent) {
                let cleaned = self.clean(parent, &folder);
                cleaned.with_context(|| format!("cannot clean {}", folder.display()))?;
            }
        }
        Ok(())
    }

    fn clean(&self, parent: &Path, folder: &Path) -> std::io::Result<()> {
        make_writable(folder)?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let path = parent.join(entry.file_name());
            if !entry.file_type()?.is_dir() {
                if !self.files.contains(&path) {
                    fs::remove_file(entry.path())?;
                }
            } else if !self.parents.contains(&path) && !self.whole_folders.contains(&path) {
                remove_folder_now(&entry.path())?;
            }
        }
        Ok(())
    }
}
