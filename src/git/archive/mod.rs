//! The worker's own git objects, in a bare repository in the state folder.
//!
//! Snapshots write their objects here, and read all others from the workplace's repository. A *kept* tree is copied in
//! full, so it outlives that repository's history. Each object is stored once, however many trees share it.
//!
//! A tree is kept by a ref, `refs/kept/HOLDER/TREE`. The refs are never packed, so they are written and
//! removed as plain files.

mod upkeep;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::state::StateDir;
use crate::files::{create_folder, entries, hashed_name, write_atomically};
use crate::model::ids::ObjectId;

const KEPT: &str = "refs/kept";
/// Refs move here when a pack is lost, since their trees may be incomplete. Their remaining objects are not collected.
const DOUBTFUL: &str = "doubtful";

#[derive(Clone)]
pub struct Archive(PathBuf);

/// The name under which trees are kept, and later released.
pub struct Holder(String);

impl Holder {
    /// `kind` is a plain word, and `name` may be anything.
    pub fn new(kind: &str, name: &[u8]) -> Self {
        Self(format!("{kind}-{}", hashed_name(name)))
    }
}

impl Archive {
    /// Repositories with different hash algorithms cannot share objects, so each `object_format` has its own archive.
    pub(super) fn create(state: &StateDir, object_format: &str) -> Result<Self> {
        let path = state.archives().join(format!("{object_format}.git"));
        if !path.join("HEAD").exists() {
            for folder in ["objects/pack", KEPT] {
                create_folder(&path.join(folder))?;
            }
            let config = format!(
                "[core]\nrepositoryformatversion = 1\nbare = true\n\
                 [extensions]\nobjectformat = {object_format}\n"
            );
            write_atomically(&path.join("config"), config.as_bytes())?;
            write_atomically(&path.join("HEAD"), b"ref: refs/heads/unused\n")?;
        }
        let archive = Self(path);
        archive.set_damaged_packs_aside()?;
        Ok(archive)
    }

    pub fn all(state: &StateDir) -> Vec<Self> {
        entries(&state.archives()).map(Self).collect()
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    pub fn objects(&self) -> PathBuf {
        self.0.join("objects")
    }

    fn folder_of(&self, holder: &Holder) -> PathBuf {
        self.0.join(KEPT).join(&holder.0)
    }

    pub(super) fn kept_by(&self, holder: &Holder) -> Vec<ObjectId> {
        let refs = fs::read_dir(self.folder_of(holder))
            .into_iter()
            .flatten()
            .flatten();
        refs.filter_map(|file| file.file_name().to_str()?.parse().ok())
            .collect()
    }

    /// Adds the ref that keeps `tree`. All of the tree's objects must be in the archive already.
    pub(super) fn hold(&self, holder: &Holder, tree: &ObjectId) -> Result<()> {
        let folder = self.folder_of(holder);
        let path = folder.join(tree.to_string());
        if path.exists() {
            return Ok(());
        }
        create_folder(&folder)?;
        write_atomically(&path, format!("{tree}\n").as_bytes())
    }

    /// Releases all of the holder's trees, apart from those in `except`.
    pub fn release(&self, holder: &Holder, except: &[&ObjectId]) {
        let folder = self.folder_of(holder);
        // A ref that cannot be removed costs only disk space.
        for tree in self.kept_by(holder) {
            if !except.contains(&&tree) {
                fs::remove_file(folder.join(tree.to_string())).ok();
            }
        }
        fs::remove_dir(folder).ok();
        if except.is_empty() {
            fs::remove_dir_all(self.0.join(DOUBTFUL).join(&holder.0)).ok();
        }
    }
}
