//! The keeper: a small process that owns one child at a time, from its spawn to its last descendant.
//!
//! The keeper is a subreaper, so even a detached descendant becomes its child. Once the keeper has no children, it
//! therefore has no descendants either.

mod capped_file;
mod output;
mod watch;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Stdio;

use anyhow::{Context, Result};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::unistd::setsid;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::Receiver;
use tokio::task::LocalSet;

use self::capped_file::Cap;
pub use self::capped_file::{LEFT_OUT_EVENT, text_marker};
use self::output::Output;
use self::watch::{Events, Given};
use super::child::{Exit, Spec};
use super::descriptors;
use super::environment::Environment;
use super::folder::ChildFolder;
use super::helper::HelperRequest;
use super::redact::Redactor;
use crate::files::{read_json, write_json};

const BALLAST_BYTES: usize = 64 << 10;

/// Reads the child's stdout as it comes.
pub trait Watcher {
    /// Called before any output, with [`Spec::session`].
    fn brief(&mut self, expectations: &serde_json::Value);
    fn line(&mut self, line: &[u8]);
    /// Whether the child must be stopped at once.
    fn alarmed(&self) -> bool;
    /// Whether the child has printed its final result, and should now exit.
    fn finished(&self) -> bool;
    fn summary(&self) -> serde_json::Value;
}

/// Runs the child that `folder` describes. `session_watcher` is used only if the child is a session.
pub async fn serve_folder(folder: &ChildFolder, session_watcher: &mut dyn Watcher) -> Result<()> {
    // Leave the worker's terminal and process group, so that only the worker receives a Ctrl-C.
    setsid().context("cannot start a new session")?;
    let mut control = Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    let events = Events::listen(&mut control)?;
    let spec: Spec = read_json(&folder.pending())?.context("there is nothing to start")?;
    if spec.ends_with_the_worker {
        set_pdeathsig(Signal::SIGTERM)?;
    }
    let environment = Environment::inherited();
    let redactor = Redactor::of(&environment);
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

    // Reserve space for the exit record, in case the child fills the disk.
    let mut ballast = tempfile::tempfile_in(folder.path())?;
    ballast.write_all(&[1; BALLAST_BYTES])?;

    // Sync the rename before the spawn, so that no power cut can make a started child look unstarted.
    fs::rename(folder.pending(), folder.started())?;
    File::open(folder.path())?.sync_all()?;

    let given = Given {
        environment: &environment,
        stdin: Stdio::null(),
        stdout: stdout_end.into(),
        stderr: stderr_end.into(),
    };
    let mut exit = watch::run(&spec, given, events, stdout, stderr).await;
    exit.summary = session_watcher.summary();
    drop(ballast);
    write_json(&folder.exit(), &exit)?;
    Ok(fs::remove_file(folder.control())?)
}

/// Runs helpers one at a time, as requested over the socket on stdin, until the socket closes.
/// `helper/pool.rs` describes the protocol.
pub async fn serve_helpers() -> Result<()> {
    let socket = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    let mut socket = UnixStream::from_std(socket)?;
    loop {
        let receive = || descriptors::receive(&socket, &mut [0]);
        let (_, streams) = socket.async_io(Interest::READABLE, receive).await?;
        let Ok(streams) = streams.try_into() else {
            return Ok(());
        };
        let mut line = String::new();
        BufReader::new(&mut socket).read_line(&mut line).await?;
        let request = serde_json::from_str(&line)?;

        // Dropping this set ends the tasks of a sandbox's proxy.
        let tasks = LocalSet::new();
        let helper = run_helper(request, streams, &mut socket);
        let exit = tasks.run_until(helper).await?;
        let answer = serde_json::to_string(&exit)? + "\n";
        socket.write_all(answer.as_bytes()).await?;
    }
}

async fn run_helper(
    request: HelperRequest,
    [stdin, stdout]: [OwnedFd; 2],
    control: &mut UnixStream,
) -> Result<Exit> {
    let events = Events::listen(control)?;
    let environment = Environment::of(request.variables.into_iter().collect());
    let redactor = Redactor::of(&environment);
    let (stderr, stderr_end) = Output::unsaved(&redactor)?;
    let stderr_end = if request.merges_streams {
        stdout.try_clone()?.into()
    } else {
        stderr_end.into()
    };
    let given = Given {
        environment: &environment,
        stdin: stdin.into(),
        stdout: stdout.into(),
        stderr: stderr_end,
    };
    let stdout = Output::unread(&redactor);
    Ok(watch::run(&request.spec, given, events, stdout, stderr).await)
}
