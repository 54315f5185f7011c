//! A child that answers through pipes and ends with the worker, such as git or a notifier.
//!
//! It needs no disk, so a notifier can still report a full one. Its keeper hands it our pipes as
//! stdin and stdout, and prints the exit record on stderr.

use std::io::{self, Write};
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::time::timeout;

use super::child::{Exit, ExitStatus, Spec, Stop};
use super::environment::Environment;
use super::launch::{self, HELPER_VERB, LiveKeeper};
use super::lines::CHUNK_BYTES;
use super::parent::Parent;
use super::tree::{self, Mark};
use crate::model::text::duration;
use crate::model::traffic::Traffic;

/// Once the keeper has ended, the pipe can be open only in a process that the child gave it to.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);

/// The child was stopped on request. That says nothing about what it was asked.
#[derive(Debug, thiserror::Error)]
#[error("it was cancelled")]
pub struct Cancelled;

/// The keeper's one argument.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub spec: Spec,
    pub merges_streams: bool,
    /// The process with which the keeper is to end.
    pub parent_pid: i32,
}

pub struct Helper<'a> {
    pub spec: Spec,
    pub environment: &'a Environment,
    /// It may answer without reading all of this.
    pub input: &'a [u8],
    /// Whether what it prints on stderr counts as output too.
    pub merges_streams: bool,
    /// Output beyond this is read and thrown away.
    pub kept_output_bytes: u64,
}

/// Of a helper that ended by itself.
pub struct Answer {
    pub status: ExitStatus,
    /// The end of what it printed on stderr.
    pub stderr: String,
    /// Whether some of its output was thrown away.
    pub is_cut: bool,
    /// Empty with no sandbox.
    pub traffic: Traffic,
}

impl Helper<'_> {
    /// Runs it to its end, with its output going to `output`. It is an error if the helper could
    /// not be started, ran out of time or was [`Cancelled`]. No descendant is left in any case.
    pub async fn run(self, parent: &Parent, output: &mut dyn Write) -> Result<Answer> {
        if parent.is_cancelled() {
            return Err(Cancelled.into());
        }
        let mark = Mark::of_new_helper();
        let time_limit = self.spec.time_limit;
        let request = Request {
            spec: self.spec,
            merges_streams: self.merges_streams,
            parent_pid: getpid().as_raw(),
        };
        let mut keeper = Keeper::start(&request, self.environment, &mark)?;

        let feeding = feed(keeper.0.stdin.take(), self.input);
        let copying = copy(keeper.0.stdout.take(), output, self.kept_output_bytes);
        let mut talking = pin!(async { tokio::join!(feeding, copying).1 });
        let mut ending = pin!(keeper.exit_record(&mark, time_limit, parent));
        let (exit, is_cut) = tokio::select! {
            is_cut = &mut talking => (ending.await?, is_cut),
            exit = &mut ending => (exit?, timeout(DRAIN_LIMIT, talking).await.unwrap_or(Ok(false))),
        };
        answer(exit, is_cut.context("cannot keep its output")?)
    }
}

fn answer(exit: Exit, is_cut: bool) -> Result<Answer> {
    match (exit.stop, exit.status) {
        (Some(Stop::TimedOut(limit)), _) => bail!("it gave no answer in {}", duration(limit)),
        (Some(_), _) => Err(Cancelled.into()),
        (None, ExitStatus::NotSpawned(cause)) => bail!(cause),
        (None, ExitStatus::Unknown) => bail!("it vanished"),
        (None, status) => Ok(Answer {
            status,
            stderr: exit.stderr,
            is_cut,
            traffic: exit
                .sandbox
                .map(|report| report.traffic)
                .unwrap_or_default(),
        }),
    }
}

async fn feed(stdin: Option<ChildStdin>, input: &[u8]) {
    if let Some(mut stdin) = stdin {
        stdin.write_all(input).await.ok();
    }
}

/// `true` if there was more than `kept_bytes`.
async fn copy(
    stdout: Option<ChildStdout>,
    output: &mut dyn Write,
    kept_bytes: u64,
) -> io::Result<bool> {
    let Some(stdout) = stdout else {
        return Ok(false);
    };
    let mut kept = stdout.take(kept_bytes);
    let mut chunk = vec![0; CHUNK_BYTES];
    while let count @ 1.. = kept.read(&mut chunk).await? {
        output.write_all(&chunk[..count])?;
    }
    let thrown_away = tokio::io::copy(&mut kept.into_inner(), &mut tokio::io::sink()).await?;
    Ok(thrown_away > 0)
}

/// A caller that gives up waiting drops this, which has the keeper end the helper.
struct Keeper(Child);

impl Keeper {
    fn start(request: &Request, environment: &Environment, mark: &Mark) -> Result<Self> {
        let mut command = launch::keeper_command(HELPER_VERB, environment, mark)?;
        command.arg(serde_json::to_string(request)?);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // Out of the terminal's reach from the start, so that a Ctrl-C is the worker's to judge.
        command.process_group(0);
        Ok(Self(command.spawn().context("cannot start its keeper")?))
    }

    /// Its pid stays its own until it is reaped, and after that there is none.
    fn ask_to_stop(&self) {
        if let Some(pid) = self.0.id() {
            kill(Pid::from_raw(pid.cast_signed()), Signal::SIGINT).ok();
        }
    }

    async fn exit_record(
        &mut self,
        mark: &Mark,
        time_limit: Duration,
        parent: &Parent,
    ) -> Result<Exit> {
        let mut stderr = self.0.stderr.take().context("its keeper has no stderr")?;
        let mut record = Vec::new();
        let live = LiveKeeper {
            mark,
            time_limit,
            ask_to_stop: &|| self.ask_to_stop(),
        };
        live.wait(stderr.read_to_end(&mut record), parent).await?;
        self.0.wait().await?;
        if let Ok(exit) = serde_json::from_slice(&record) {
            return Ok(exit);
        }
        tree::end_marked(mark).await?;
        // A keeper dies of a request to stop that comes before it has set itself up.
        if parent.is_cancelled() {
            return Ok(Exit::cancelled_before_its_start());
        }
        bail!(
            "its keeper ended with no report: {}",
            String::from_utf8_lossy(&record).trim()
        )
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.ask_to_stop();
    }
}
