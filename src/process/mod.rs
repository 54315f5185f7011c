//! Starting, watching and ending child processes.
//!
//! The worker never owns a child. It describes one in a folder and starts a keeper on that folder.
//! The keeper needs nothing else, so the child outlives a crash of the worker, and whoever comes
//! next learns from the folder what happened.

pub mod attempt;
pub mod environment;
pub mod keeper;
pub mod lines;
pub mod redact;
pub mod tree;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};

/// As the program of a job, this means the running binary.
pub const OWN_NAME: &str = "agent-worker";

/// This binary's path. It is read once, because after an upgrade Linux appends ` (deleted)` to it.
pub fn own_path() -> Result<&'static Path> {
    static PATH: OnceLock<Option<PathBuf>> = OnceLock::new();
    PATH.get_or_init(|| std::env::current_exe().ok()).as_deref().context("cannot find this program's path; mount /proc")
}
