//! How to run a child, and how it ended. A worker and a keeper exchange both as JSON, even across releases, so fields
//! may be added but never changed or removed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sandbox::{SandboxReport, SandboxSpec};
use crate::files::keep_files_private;

/// The child's environment is not here, since it may hold secrets. The keeper inherits it or, for a helper, receives
/// it over a socket.
#[derive(Debug, Serialize, Deserialize)]
pub struct Spec {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub stdin: Option<PathBuf>,
    pub time_limit: Duration,
    /// The child is stopped once it has printed more than this on either stream.
    pub max_output_bytes: Option<u64>,
    /// The child is stopped once stdout has been silent for this long.
    pub silence_limit: Option<Duration>,
    /// Set if the output is a Claude session's events: what the session's watcher should check for.
    pub session: Option<serde_json::Value>,
    pub umask: u32,
    #[serde(default)]
    pub sandbox: Option<SandboxSpec>,
    /// Ends the child when the process that started it exits. By default, a child with a folder outlives that process.
    #[serde(default)]
    pub ends_with_the_worker: bool,
}

impl Spec {
    pub fn new(argv: Vec<String>, cwd: &Path, time_limit: Duration) -> Self {
        Self {
            argv,
            cwd: cwd.to_owned(),
            stdin: None,
            time_limit,
            max_output_bytes: None,
            silence_limit: None,
            session: None,
            umask: keep_files_private(),
            sandbox: None,
            ends_with_the_worker: false,
        }
    }
}

/// Why the keeper ended a child that had not ended by itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    TimedOut(Duration),
    Stalled(Duration),
    /// The watcher saw something in the output that requires an immediate stop.
    Alarmed,
    Cancelled,
    /// The keeper itself was told to end, as at shutdown.
    Terminated,
    /// The child printed its final result but did not exit.
    Lingered,
    OutputLimit,
    OutputUnwritable(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExitStatus {
    Code(i32),
    Signal(String),
    NotSpawned(String),
    /// The child survived SIGKILL, or its keeper died first.
    Unknown,
}

impl std::fmt::Display for ExitStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(signal) => write!(f, "was killed by {signal}"),
            Self::NotSpawned(cause) => write!(f, "could not be started: {cause}"),
            Self::Unknown => f.write_str("vanished"),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Exit {
    pub status: ExitStatus,
    pub stop: Option<Stop>,
    pub ended_at: Timestamp,
    pub ran: Duration,
    /// The end of what it printed on stderr.
    pub stderr: String,
    /// The watcher's summary of stdout.
    pub summary: serde_json::Value,
    /// Set if the child was meant to run in a sandbox.
    #[serde(default)]
    pub sandbox: Option<Box<SandboxReport>>,
}

impl Exit {
    /// For a child that no keeper has reported on.
    pub(super) fn unreported(status: ExitStatus, stop: Option<Stop>) -> Self {
        Self {
            status,
            stop,
            ended_at: Timestamp::now(),
            ran: Duration::ZERO,
            stderr: String::new(),
            summary: serde_json::Value::Null,
            sandbox: None,
        }
    }

    pub(super) fn cancelled_before_its_start() -> Self {
        let status = ExitStatus::NotSpawned("it was cancelled".to_owned());
        Self::unreported(status, Some(Stop::Cancelled))
    }

    pub fn sandbox_failed_to_start(&self) -> bool {
        let never_ran = matches!(self.status, ExitStatus::NotSpawned(_));
        never_ran && self.sandbox.as_ref().is_some_and(|report| !report.came_up)
    }

    /// Whether the sandbox refused a registry. A tool may then have installed a public package of the same name, so
    /// exit code 0 cannot be trusted.
    pub fn lacked_a_registry(&self) -> bool {
        self.sandbox
            .as_ref()
            .is_some_and(|report| report.lacked_a_registry)
    }

    pub fn is_cancelled(&self) -> bool {
        self.stop == Some(Stop::Cancelled)
    }
}
