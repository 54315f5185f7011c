//! File helpers: private permissions, atomic writes, JSON and folder removal.

pub mod text_file;
pub mod untrusted;

use std::fs::{self, Metadata};
use std::hash::Hasher;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use nix::sys::stat::{Mode, umask};
use serde::Serialize;
use serde::de::DeserializeOwned;
use siphasher::sip::SipHasher13;
use walkdir::{DirEntry, WalkDir};

/// Removes all permissions for the group and for others.
pub const PRIVATE_UMASK: u32 = 0o077;

/// Makes every file that this process creates private, whichever library creates it. Returns the
/// mask that the process started with, which children get back for their work in a checkout.
pub fn keep_files_private() -> u32 {
    static INHERITED: OnceLock<u32> = OnceLock::new();
    *INHERITED.get_or_init(|| umask(Mode::from_bits_truncate(PRIVATE_UMASK)).bits())
}

/// Creates the folder and any missing parents.
pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))
}

/// The paths directly in a folder. Empty if the folder is missing or unreadable.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// Replaces a file atomically: a reader, or a restart after a power cut, sees either the old content or the new.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(content)?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        std::io::Result::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes without syncing to disk. Use it for a file that is worthless after a power cut anyway.
pub fn write_plain(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, content).with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_atomically(path, &serde_json::to_vec(value)?)
}

/// Creates the file atomically, so only one of several racing processes wins. `false` if it already existed.
pub fn write_json_once(path: &Path, value: &impl Serialize) -> Result<bool> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(value)?)?;
        draft.as_file().sync_data()?;
        draft.persist_noclobber(path)?;
        fs::File::open(folder)?.sync_all()
    };
    match write() {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        written => written
            .map(|()| true)
            .with_context(|| format!("cannot write {}", path.display())),
    }
}

/// `None` if there is no such file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => {
            let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
            serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", path.display()))
        }
    }
}

/// Removes a folder recursively, or whatever else is at `path`. A folder may take seconds, so it is
/// removed on another thread.
pub async fn remove_folder(path: &Path) -> Result<()> {
    let removed = match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(found) if !found.is_dir() => fs::remove_file(path),
        Ok(_) => {
            let folder = path.to_owned();
            tokio::task::spawn_blocking(move || remove_folder_now(&folder)).await?
        }
    };
    removed.with_context(|| format!("cannot remove {}", path.display()))
}

/// Removes a folder on this thread, including the read-only subfolders that tests and some package managers leave.
pub fn remove_folder_now(path: &Path) -> io::Result<()> {
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        make_writable(&folder)?;
        folders.extend(entries(&folder).filter(|path| path.is_dir() && !path.is_symlink()));
    }
    fs::remove_dir_all(path)
}

/// Gives a folder's owner all rights to it.
pub fn make_writable(folder: &Path) -> io::Result<()> {
    let mode = folder.metadata()?.permissions().mode();
    if mode & 0o700 == 0o700 {
        return Ok(());
    }
    fs::set_permissions(folder, fs::Permissions::from_mode(mode | 0o700))
}

/// A hash of `bytes` that is safe to use as a file name.
pub fn hashed_name(bytes: &[u8]) -> String {
    let mut hasher = SipHasher13::new();
    hasher.write(bytes);
    format!("{:016x}", hasher.finish())
}

/// A file's ctime, in seconds and nanoseconds.
pub fn changed_at(file: &Metadata) -> (i64, i64) {
    (file.ctime(), file.ctime_nsec())
}

/// Walks the files below `top`, skipping the folders for which `skips` returns true. Symlinks count as files.
pub fn files_below<Skips: Fn(&Path) -> bool>(
    top: &Path,
    skips: Skips,
) -> impl Iterator<Item = Result<DirEntry, walkdir::Error>> + use<Skips> {
    let is_wanted = move |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_type().is_dir() || !skips(entry.path())
    };
    let entries = WalkDir::new(PathBuf::from(top))
        .into_iter()
        .filter_entry(is_wanted);
    entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir()))
}
