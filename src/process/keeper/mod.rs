//! The keeper: a small process that owns one child at a time, from its spawn to its last descendant.
//!
//! It is a subreaper, so a process that detaches itself still becomes its child. When it has no
//! child left, therefore, it has no descendant left either.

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

    // Room for the exit record, should the child fill the disk.
    let mut ballast = tempfile::tempfile_in(folder.path())?;
    ballast.write_all(&[1; BALLAST_BYTES])?;

    // On the disk before the child exists, so that no power cut can make it look unstarted.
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

/// Runs one helper after another, as the socket on stdin asks, until that is closed.
/// `helper/pool.rs` describes the exchange.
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

        // The tasks of a sandbox's proxy end with this set.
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
