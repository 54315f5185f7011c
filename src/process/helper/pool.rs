//! A pool of keepers for helpers. Each keeper runs one helper at a time and is then reused, because starting a keeper
//! takes longer than most git commands.
//!
//! The keeper's stdin is a socket. For each helper it receives one byte with the helper's stdin and stdout attached,
//! then a [`HelperRequest`] as a line of JSON. It replies with an [`Exit`], also as a line of JSON. When the socket
//! closes, as it does if this process dies, the keeper ends its helper and exits.

use std::cell::{Cell, RefCell};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::net::{Shutdown, shutdown};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::task::AbortHandle;

use super::HelperRequest;
use crate::process::child::Exit;
use crate::process::descriptors;
use crate::process::environment::Environment;
use crate::process::launch::{self, HELPER_VERB, LiveKeeper};
use crate::process::parent::WaitContext;
use crate::process::tree::{self, ProcessMarker};

/// How long an idle keeper is kept, so that an idle daemon has none.
const IDLE_LIMIT: Duration = Duration::from_secs(5);

thread_local! {
    /// The idle keepers, each with the timer that will end it.
    static IDLE: RefCell<Vec<(Keeper, AbortHandle)>> = RefCell::default();
}

/// Dropping this makes the keeper end its helper, as happens when a caller stops waiting.
pub struct Keeper {
    process: Child,
    socket: UnixStream,
    mark: ProcessMarker,
    /// The keeper's own variables. They identify the worker, run and session of its descendants, so the keeper serves
    /// only helpers with the same values.
    identity: Environment,
}

impl Keeper {
    /// An idle keeper that can serve a helper with this `environment`, or else a new one.
    pub fn take(environment: &Environment) -> Result<Self> {
        let identity = environment.identity();
        let fits = |keeper: &Self| keeper.identity.variables() == identity.variables();
        while let Some((mut keeper, timer)) = take_idle(fits) {
            timer.abort();
            if let Ok(None) = keeper.process.try_wait() {
                return Ok(keeper);
            }
        }
        Self::start(identity).context("cannot start its keeper")
    }

    fn start(identity: Environment) -> Result<Self> {
        let mark = ProcessMarker::of_new_helper();
        let (socket, keepers_end) = std::os::unix::net::UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let mut command = launch::keeper_command(HELPER_VERB, &identity, &mark)?;
        command.stdin(OwnedFd::from(keepers_end));
        command.stdout(Stdio::null());
        command.stderr(Stdio::piped());
        // Use a separate process group from the start, so that only the worker receives a Ctrl-C.
        command.process_group(0);
        Ok(Self {
            process: command.spawn()?,
            socket: UnixStream::from_std(socket)?,
            mark,
            identity,
        })
    }

    /// Runs the helper with `streams` as its stdin and stdout, and waits until it and its descendants are gone.
    pub async fn run(
        mut self,
        mut request: HelperRequest,
        streams: [OwnedFd; 2],
        parent: &WaitContext,
    ) -> Result<Exit> {
        let mark = (self.mark.variable.into(), self.mark.value.clone().into());
        request.variables.push(mark);
        let line = serde_json::to_string(&request)? + "\n";
        let socket = rustix::io::fcntl_dupfd_cloexec(&self.socket, 0)?;
        let has_hung_up = Cell::new(false);
        let live = LiveKeeper {
            mark: &self.mark,
            time_limit: request.spec.time_limit,
            ask_to_stop: &|| {
                has_hung_up.set(true);
                shutdown(&socket, Shutdown::Write).ok();
            },
        };
        let answer = live.wait(ask(&mut self.socket, &line, streams), parent);
        let Some(Ok(exit)) = answer.await? else {
            return self.diagnose_keeper_exit(parent).await;
        };
        if exit.stop.is_none() && !has_hung_up.get() {
            self.return_to_pool();
        }
        Ok(exit)
    }

    async fn diagnose_keeper_exit(self, parent: &WaitContext) -> Result<Exit> {
        tree::end_marked(&self.mark).await?;
        if parent.is_cancelled() {
            return Ok(Exit::cancelled_before_its_start());
        }
        let mut said = String::new();
        if let Some(mut stderr) = self.process.stderr {
            stderr.read_to_string(&mut said).await.ok();
        }
        bail!("its keeper ended with no report: {}", said.trim())
    }

    fn return_to_pool(self) {
        let id = self.mark.value.clone();
        let timer = tokio::spawn(async move {
            tokio::time::sleep(IDLE_LIMIT).await;
            take_idle(|keeper| keeper.mark.value == id);
        });
        IDLE.with_borrow_mut(|idle| idle.push((self, timer.abort_handle())));
    }
}

fn take_idle(is_wanted: impl Fn(&Keeper) -> bool) -> Option<(Keeper, AbortHandle)> {
    IDLE.with_borrow_mut(|idle| {
        let position = idle.iter().position(|(keeper, _)| is_wanted(keeper))?;
        Some(idle.remove(position))
    })
}

async fn ask(socket: &mut UnixStream, request: &str, streams: [OwnedFd; 2]) -> Result<Exit> {
    let attached = streams.each_ref().map(AsFd::as_fd);
    descriptors::send(&*socket, b"\n", &attached)?;
    // The helper's pipes close only once this process has dropped its copies of these ends.
    drop(streams);
    socket.write_all(request.as_bytes()).await?;
    let mut answer = String::new();
    BufReader::new(socket).read_line(&mut answer).await?;
    Ok(serde_json::from_str(&answer)?)
}
