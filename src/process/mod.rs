//! Starting, watching and ending child processes.
//!
//! The worker never owns a child directly. It writes a spec and starts a keeper, whose `watch::run` is the only
//! function that spawns the child. There are two kinds of child:
//!
//! - A child with a [`folder`] outlives a crash of the worker, and the next worker learns from the folder what
//!   happened: a session, a command, `setup`, a check, a precheck or recall.
//! - A [`helper`] answers through pipes and ends with the worker: git, a covenant or a notifier.
//!
//! Only what a person runs at their own terminal, in the [`foreground`], has no keeper.

pub mod child;
mod descriptors;
pub mod environment;
pub mod folder;
pub mod foreground;
mod gap;
pub mod helper;
pub mod keeper;
pub mod launch;
pub mod lines;
pub mod parent;
pub mod redact;
pub mod sandbox;
pub mod tree;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};

/// As the program of a job, this means the running binary.
pub const OWN_NAME: &str = "agent-worker";

/// This binary's path. It is read once, because after an upgrade Linux appends ` (deleted)` to it.
pub fn own_path() -> Result<&'static Path> {
    static PATH: OnceLock<Option<PathBuf>> = OnceLock::new();
    PATH.get_or_init(|| std::env::current_exe().ok())
        .as_deref()
        .context("cannot find this program's path; mount /proc")
}
