//! A file that exists only so that a read-only mount on it can stop a child from creating that file.
//!
//! Removing the file would undo the mount in every sandbox, so each sandbox holds a shared lock on it and the last one
//! removes it. A placeholder is recognized by its text, which is harmless if a crash leaves the file behind.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::files::untrusted;

pub struct Placeholder {
    path: PathBuf,
    file: File,
}

impl Placeholder {
    /// `None` if a real file is there.
    pub fn at(path: &Path, text: &str) -> Result<Option<Self>> {
        loop {
            if path.symlink_metadata().is_err() {
                create(path, text).with_context(|| format!("cannot write {}", path.display()))?;
            }
            let Some(file) = untrusted::open(path, 0).map(std::io::Take::into_inner) else {
                return Ok(None);
            };
            file.lock_shared()?;
            // Another sandbox may have removed the file before we got the lock.
            if file.metadata()?.nlink() > 0 {
                let is_one = untrusted::text(path, 1 << 10).is_some_and(|found| found == text);
                return Ok(is_one.then(|| Self {
                    path: path.to_owned(),
                    file,
                }));
            }
        }
    }
}

/// Creates the file atomically, since the owner's git may read it at any moment.
fn create(path: &Path, text: &str) -> std::io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_data()?;
    match draft.persist_noclobber(path) {
        Err(_) if path.exists() => Ok(()),
        persisted => Ok(persisted.map(drop)?),
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        if self.file.try_lock().is_ok() {
            fs::remove_file(&self.path).ok();
        }
    }
}
