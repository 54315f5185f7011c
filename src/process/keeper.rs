//! The keeper: a small process that owns one child from spawn to its last descendant.
//!
//! It is a subreaper, so a process that detaches itself still becomes its child. When it has no
//! child left, therefore, it has no descendant left either.

mod capped_file;
mod output;
mod watch;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{getppid, setsid};
use tokio::net::unix::pipe::Receiver;

use self::capped_file::Cap;
pub use self::capped_file::{LEFT_OUT_EVENT, text_marker};
use self::output::Output;
use self::watch::{ChildEnds, Events};
use super::child::Spec;
use super::folder::ChildFolder;
use super::helper::Request;
use super::redact::Redactor;
use crate::files::{read_json, write_json};

const BALLAST_BYTES: usize = 64 << 10;

/// Reads the child's stdout as it comes.
pub trait Watcher {
    /// Before any output, with the description's `session`.
    fn brief(&mut self, expectations: &serde_json::Value);
    fn line(&mut self, line: &[u8]);
    /// The child must be stopped at once.
    fn alarmed(&self) -> bool;
    /// The child has said its last word, and should now exit.
    fn finished(&self) -> bool;
    fn summary(&self) -> serde_json::Value;
}

/// Runs the child that `folder` describes. `session_watcher` is used if it is a session.
pub async fn serve_folder(folder: &ChildFolder, session_watcher: &mut dyn Watcher) -> Result<()> {
    // Away from the worker's terminal and process group, so that a Ctrl-C there is the worker's to
    // judge.
    setsid().context("cannot start a new session")?;
    let control = Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    let events = Events::listen(Some(control))?;
    let spec: Spec = read_json(&folder.pending())?.context("there is nothing to start")?;
    let redactor = Redactor::of_this_child();
    let stdout_cap = match spec.session {
        Some(_) => Cap::EVENTS,
        None => Cap::TEXT,
    };
    let (mut stdout, stdout_end) = Output::saved(&folder.stdout(), stdout_cap, &redactor)?;
    let (stderr, stderr_end) = Output::saved(&folder.stderr(), Cap::TEXT, &redactor)?;
    if let Some(expectations) = &spec.session {
        session_watcher.brief(expectations);
        stdout.watcher = Some(&mut *session_watcher);
    }

    // Room for the exit record, should the child fill the disk.
    let mut ballast = tempfile::tempfile_in(folder.path())?;
    ballast.write_all(&[1; BALLAST_BYTES])?;

    // On the disk before the child exists, so that no power cut can make it look unstarted.
    fs::rename(folder.pending(), folder.started())?;
    File::open(folder.path())?.sync_all()?;

    let ends = ChildEnds {
        stdin: Stdio::null(),
        stdout: stdout_end.into(),
        stderr: stderr_end.into(),
    };
    let mut exit = watch::run(&spec, ends, events, stdout, stderr).await;
    exit.summary = session_watcher.summary();
    drop(ballast);
    write_json(&folder.exit(), &exit)?;
    Ok(fs::remove_file(folder.control())?)
}

/// Runs the helper that `request` describes on this process's stdin and stdout, and prints its exit
/// record on stderr.
pub async fn serve_helper(request: &str) -> Result<()> {
    let Request {
        spec,
        merges_streams,
        parent_pid,
    } = serde_json::from_str(request)?;
    let events = Events::listen(None)?;
    prctl::set_pdeathsig(Signal::SIGTERM).context("cannot follow its parent")?;
    ensure!(getppid().as_raw() == parent_pid, "its parent has ended");

    let redactor = Redactor::of_this_child();
    let (stderr, stderr_end) = Output::unsaved(&redactor)?;
    let stderr_end = if merges_streams {
        io::stdout().into()
    } else {
        stderr_end.into()
    };
    let ends = ChildEnds {
        stdin: Stdio::inherit(),
        stdout: Stdio::inherit(),
        stderr: stderr_end,
    };
    let exit = watch::run(&spec, ends, events, Output::unread(&redactor), stderr).await;
    Ok(io::stderr().write_all(&serde_json::to_vec(&exit)?)?)
}
