//! Starting, watching and ending child processes.
//!
//! The worker never owns a child. It describes one in a folder and starts a keeper on that folder.
//! The keeper needs nothing else, so the child outlives a crash of the worker, and whoever comes
//! next learns from the folder what happened.

pub mod environment;
pub mod folder;
pub mod keeper;
pub mod lines;
pub mod redact;
pub mod tree;

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::model::text::duration;

/// As the program of a job, this means the running binary.
pub const OWN_NAME: &str = "agent-worker";

/// This binary's path. It is read once, because after an upgrade Linux appends ` (deleted)` to it.
pub fn own_path() -> Result<&'static Path> {
    static PATH: OnceLock<Option<PathBuf>> = OnceLock::new();
    PATH.get_or_init(|| std::env::current_exe().ok()).as_deref().context("cannot find this program's path; mount /proc")
}

/// Runs a short helper on `input`, and gives it up after `time_limit`. It is then killed.
pub async fn ask(command: &mut Command, input: &[u8], time_limit: Duration) -> Result<Output> {
    let mut child = command.stdin(Stdio::piped()).kill_on_drop(true).spawn()?;
    let stdin = child.stdin.take();
    // It may answer without reading all of this.
    let feed = async { Some(stdin?.write_all(input).await) };
    let answer = tokio::time::timeout(time_limit, async { tokio::join!(feed, child.wait_with_output()).1 });
    Ok(answer.await.map_err(|_| anyhow!("it gave no answer in {}", duration(time_limit)))??)
}
