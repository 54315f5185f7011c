//! The worker's own git objects, in a bare repository in the state folder.
//!
//! Snapshots write there, and read through to the workplace's repository for all else. A tree that
//! is *kept* is copied whole, so it outlives that repository's history. Each content is stored
//! once, however many trees have it.
//!
//! What keeps a tree is a ref, `refs/kept/HOLDER/TREE`. The refs are never packed, so they are
//! written and removed as plain files.

use std::fs;
use std::hash::Hasher;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use siphasher::sip::SipHasher13;

use super::Git;
use crate::config::state::StateDir;
use crate::files::{create_folder, entries, write_plain, write_whole};
use crate::model::object_id::ObjectId;
use crate::process::environment::Environment;
use crate::process::parent::Parent;

const COLLECTION_INTERVAL: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub struct Archive(PathBuf);

/// The name in whose behalf trees are kept.
pub struct Holder(String);

impl Holder {
    /// `kind` is a plain word, and `name` may be anything.
    pub fn new(kind: &str, name: &[u8]) -> Self {
        let mut hasher = SipHasher13::new();
        hasher.write(name);
        Self(format!("{kind}-{:016x}", hasher.finish()))
    }
}

impl Archive {
    /// Repositories with different hashes cannot share objects, so each `object_format` has one.
    pub(super) fn create(state: &StateDir, object_format: &str) -> Result<Self> {
        let path = state.archives().join(format!("{object_format}.git"));
        if !path.join("HEAD").exists() {
            for folder in ["objects/pack", "refs/kept"] {
                create_folder(&path.join(folder))?;
            }
            let config = format!(
                "[core]\nrepositoryformatversion = 1\nbare = true\n\
                 [extensions]\nobjectformat = {object_format}\n\
                 [gc]\npackRefs = false\nwriteCommitGraph = false\n\
                 [repack]\nwriteBitmaps = false\n"
            );
            write_whole(&path.join("config"), config.as_bytes())?;
            write_whole(&path.join("HEAD"), b"ref: refs/heads/unused\n")?;
        }
        Ok(Self(path))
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
        self.0.join("refs/kept").join(&holder.0)
    }

    pub(super) fn kept_by(&self, holder: &Holder) -> Vec<ObjectId> {
        let refs = fs::read_dir(self.folder_of(holder))
            .into_iter()
            .flatten()
            .flatten();
        refs.filter_map(|file| file.file_name().to_str()?.parse().ok())
            .collect()
    }

    /// All of the tree must be here already.
    pub(super) fn hold(&self, holder: &Holder, tree: &ObjectId) -> Result<()> {
        let folder = self.folder_of(holder);
        let path = folder.join(tree.to_string());
        if path.exists() {
            return Ok(());
        }
        create_folder(&folder)?;
        write_whole(&path, format!("{tree}\n").as_bytes())
    }

    /// Lets go of all the holder's trees but `except`.
    pub fn release(&self, holder: &Holder, except: &[&ObjectId]) {
        let folder = self.folder_of(holder);
        // A ref that stays costs only disk space.
        for tree in self.kept_by(holder) {
            if !except.contains(&&tree) {
                fs::remove_file(folder.join(tree.to_string())).ok();
            }
        }
        fs::remove_dir(folder).ok();
    }

    /// Removes what nothing keeps, once a day. No run may be open, since its snapshots are not
    /// kept.
    pub async fn collect_garbage(&self, environment: &Environment, parent: &Parent) -> Result<()> {
        let mark = self.0.join("collected");
        let Ok(last) = mark.metadata().and_then(|file| file.modified()) else {
            return write_plain(&mark, "");
        };
        let is_due = SystemTime::now()
            .duration_since(last)
            .map_or(true, |age| age > COLLECTION_INTERVAL);
        if !is_due {
            return Ok(());
        }
        write_plain(&mark, "")?;
        // A person's command may be using what was written in the last hours.
        let git = Git::new(&self.0, environment, parent).with("GIT_DIR", &self.0);
        git.call("gc --quiet --prune=12.hours.ago")
            .run()
            .await
            .map(drop)
    }
}
