//! A child that answers through pipes and ends with the worker, such as git or a notifier.
//!
//! It needs no disk, so a notifier can still report a full one.

mod pool;

use std::ffi::OsString;
use std::io::{self, Write};
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::timeout;

use self::pool::Keeper;
use super::child::{Exit, ExitStatus, Spec, Stop};
use super::environment::Environment;
use super::lines::CHUNK_BYTES;
use super::parent::WaitContext;
use crate::model::text::duration;

/// How long to keep reading after the helper has ended. Only an outside process that was given the
/// pipe can still hold it open.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);

/// The child was stopped on request, so it gave neither a positive nor a negative answer.
#[derive(Debug, thiserror::Error)]
#[error("it was cancelled")]
pub struct Cancelled;

/// What a keeper is asked to run. It may hold secrets, so it is never passed as an argument or in a file.
#[derive(Serialize, Deserialize)]
pub(super) struct HelperRequest {
    pub spec: Spec,
    pub merges_streams: bool,
    pub variables: Vec<(OsString, OsString)>,
}

pub struct Helper<'a> {
    pub spec: Spec,
    pub environment: &'a Environment,
    /// The helper's stdin. The helper may exit without reading all of it.
    pub input: &'a [u8],
    /// Whether what it prints on stderr counts as output too.
    pub merges_streams: bool,
    /// Output beyond this is read and thrown away.
    pub kept_output_bytes: u64,
}

/// The result of a helper that exited by itself.
pub struct HelperOutput {
    pub status: ExitStatus,
    /// The end of what it printed on stderr.
    pub stderr: String,
    /// Whether some of its output was thrown away.
    pub is_cut: bool,
}

impl Helper<'_> {
    /// Runs the helper to completion, and writes its output to `output`. Fails if the helper could not be started,
    /// timed out or was [`Cancelled`]. No descendant is left in any case.
    pub async fn run(self, parent: &WaitContext, output: &mut dyn Write) -> Result<HelperOutput> {
        if parent.is_cancelled() {
            return Err(Cancelled.into());
        }
        let request = HelperRequest {
            spec: self.spec,
            merges_streams: self.merges_streams,
            variables: Vec::from_iter(self.environment.variables().clone()),
        };
        let (helpers_stdin, stdin) = io::pipe()?;
        let (stdout, helpers_stdout) = io::pipe()?;
        let streams = [helpers_stdin.into(), helpers_stdout.into()];
        let keeper = Keeper::take(self.environment)?;

        let feeding = feed(Sender::from_owned_fd(stdin.into())?, self.input);
        let stdout = Receiver::from_owned_fd(stdout.into())?;
        let copying = copy(stdout, output, self.kept_output_bytes);
        let mut talking = pin!(async { tokio::join!(feeding, copying).1 });
        let mut ending = pin!(keeper.run(request, streams, parent));
        let (exit, is_cut) = tokio::select! {
            is_cut = &mut talking => (ending.await?, is_cut),
            exit = &mut ending => (exit?, timeout(DRAIN_LIMIT, talking).await.unwrap_or(Ok(false))),
        };
        answer(exit, is_cut.context("cannot keep its output")?)
    }
}

fn answer(exit: Exit, is_cut: bool) -> Result<HelperOutput> {
    match (exit.stop, exit.status) {
        (Some(Stop::TimedOut(limit)), _) => bail!("it gave no answer in {}", duration(limit)),
        (Some(_), _) => Err(Cancelled.into()),
        (None, ExitStatus::NotSpawned(cause)) => bail!(cause),
        (None, ExitStatus::Unknown) => bail!("it vanished"),
        (None, status) => Ok(HelperOutput {
            status,
            stderr: exit.stderr,
            is_cut,
        }),
    }
}

async fn feed(mut stdin: Sender, input: &[u8]) {
    stdin.write_all(input).await.ok();
}

/// `true` if there was more than `kept_bytes`.
async fn copy(stdout: Receiver, output: &mut dyn Write, kept_bytes: u64) -> io::Result<bool> {
    let mut kept = stdout.take(kept_bytes);
    let mut chunk = vec![0; CHUNK_BYTES];
    while let count @ 1.. = kept.read(&mut chunk).await? {
        output.write_all(&chunk[..count])?;
    }
    let thrown_away = tokio::io::copy(&mut kept.into_inner(), &mut tokio::io::sink()).await?;
    Ok(thrown_away > 0)
}
