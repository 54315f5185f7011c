//! Safe reading of a file that a session controls. It may be a link to a secret, an endless pipe, or huge.

use std::fs::File;
use std::io::{Read, Take};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::OFlag;
use serde::de::DeserializeOwned;

/// `None` unless `path` itself is a regular file. The caller must make sure that its parent folders are safe.
pub fn open(path: &Path, max_bytes: u64) -> Option<Take<File>> {
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
    let file = File::options()
        .read(true)
        .custom_flags(flags.bits())
        .open(path)
        .ok()?;
    file.metadata()
        .ok()?
        .is_file()
        .then(|| file.take(max_bytes))
}

/// Reads up to `max_bytes` of the file.
pub fn text(path: &Path, max_bytes: u64) -> Option<String> {
    let mut bytes = Vec::new();
    open(path, max_bytes)?.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// `None` if the file cannot be read, is malformed or is too long.
pub fn json<T: DeserializeOwned>(path: &Path, max_bytes: u64) -> Option<T> {
    serde_json::from_str(&text(path, max_bytes)?).ok()
}

/// Whether no component of `path`, which is relative to `top`, is a symlink.
pub fn is_free_of_links(top: &Path, path: &Path) -> bool {
    let mut steps = path.ancestors().filter(|step| !step.as_os_str().is_empty());
    !steps.any(|step| top.join(step).is_symlink())
}
