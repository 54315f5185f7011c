//! Git operations on a workplace's repository: snapshots, merges, commits, worktrees and their sandboxes. A function
//! that writes to a checkout or its repository says so. All others write only to the archive.

pub mod archive;
pub mod base;
mod branch;
mod cache;
pub mod check_worktree;
mod command;
pub mod commit;
pub mod config;
mod files;
mod history;
mod index;
mod lfs;
pub mod merge;
pub mod others;
pub mod patch;
mod pause;
pub mod ref_moves;
pub mod refs;
pub mod remote;
mod repositories;
mod repository;
pub mod sandbox;
mod settings;
pub mod show;
pub mod snapshot;
mod status;
mod transfer;
mod trees;
pub mod worktree;

use std::ffi::OsString;

pub use self::command::Git;
pub use self::repositories::Repositories;
pub use self::repository::Repository;
pub use self::trees::{TreeEdits, TreeEntry};

/// A path relative to a repository's top, as git prints it. It need not be UTF-8.
pub type RawPath = Vec<u8>;

fn os(bytes: &[u8]) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes.to_vec())
}

pub fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// The fields of a listing that git made with `-z`.
fn fields(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing
        .split(|byte| *byte == 0)
        .filter(|field| !field.is_empty())
}

/// Quotes a path in git's C style, which can represent any byte.
fn quoted(path: &[u8]) -> String {
    let mut text = String::from('"');
    for byte in path {
        if byte.is_ascii_alphanumeric() || b"/._-".contains(byte) {
            text.push(char::from(*byte));
        } else {
            text += &format!("\\{byte:03o}");
        }
    }
    text + "\""
}
