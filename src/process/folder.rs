//! One child's folder, and the worker's side of the talk with its keeper.
//!
//! | File | Meaning |
//! |---|---|
//! | `pending.json` | The child is described and has not begun |
//! | `started.json` | The same file, renamed by the keeper before the spawn. A rename has one winner |
//! | `control` | A FIFO that only the keeper reads |
//! | `stdout`, `stderr` | The child's output |
//! | `exit.json` | Written last, when no descendant is left |
//!
//! The FIFO stands in for a pid. It can be opened for writing exactly while the keeper lives, it
//! reports an error the moment the keeper dies, and a byte on it asks for a stop.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::net::unix::pipe;
use tokio::time::{Instant, sleep, timeout};

use super::environment::{Environment, RUN_VAR};
use super::{own_path, tree};
use crate::files::{keep_files_private, read_json, write_plain};

/// How long past its time limit a keeper may take to wind up, before it counts as stuck.
const WIND_UP: Duration = Duration::from_secs(60);

/// The child's environment is not here: it may hold secrets, so the keeper inherits it instead.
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
    /// If the output is a Claude session's events, what its watcher is to look out for.
    pub session: Option<serde_json::Value>,
    pub umask: u32,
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
        }
    }
}

/// Why the keeper ended a child that had not ended by itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    TimedOut(Duration),
    Stalled(Duration),
    /// Its watcher saw something that must not go on.
    Alarmed,
    Cancelled,
    /// The keeper itself was told to end, as at shutdown.
    Terminated,
    /// It had said its last word, and stayed.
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
    /// It outlasted SIGKILL, or its keeper did not live to see it end.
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
    /// What the keeper's watcher made of stdout.
    pub summary: serde_json::Value,
}

pub enum State {
    Unstarted,
    Alive,
    Ended(Exit),
}

#[derive(Debug, Clone)]
pub struct ChildFolder(PathBuf);

impl ChildFolder {
    pub fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn stdout(&self) -> PathBuf {
        self.0.join("stdout")
    }

    pub fn stderr(&self) -> PathBuf {
        self.0.join("stderr")
    }

    pub(super) fn pending(&self) -> PathBuf {
        self.0.join("pending.json")
    }

    pub(super) fn started(&self) -> PathBuf {
        self.0.join("started.json")
    }

    pub(super) fn control(&self) -> PathBuf {
        self.0.join("control")
    }

    pub(super) fn exit(&self) -> PathBuf {
        self.0.join("exit.json")
    }

    /// Describes the child in an empty folder.
    pub fn prepare(&self, spec: &Spec) -> Result<()> {
        fs::remove_dir_all(&self.0).ok();
        fs::create_dir_all(&self.0).with_context(|| format!("cannot create {}", self.0.display()))?;
        write_plain(&self.pending(), serde_json::to_vec(spec)?)
    }

    pub fn launch(&self, run_id: &str, environment: &Environment) -> Result<()> {
        let start = || {
            nix::unistd::mkfifo(&self.control(), Mode::S_IRUSR | Mode::S_IWUSR)?;
            // Opened here and inherited, so there is no moment when a live keeper looks dead.
            let control = fs::OpenOptions::new().read(true).write(true).open(self.control())?;
            let mut keeper = tokio::process::Command::new(own_path()?)
                .arg("__keeper")
                .arg(&self.0)
                .current_dir("/")
                .env_clear()
                .envs(environment.variables())
                .env(RUN_VAR, run_id)
                .stdin(control)
                .stdout(Stdio::null())
                .stderr(fs::File::create(self.0.join("keeper.log"))?)
                .spawn()?;
            tokio::spawn(async move { keeper.wait().await });
            anyhow::Ok(())
        };
        start().with_context(|| format!("cannot start a keeper in {}", self.0.display()))
    }

    fn connect(&self) -> Option<pipe::Sender> {
        pipe::OpenOptions::new().open_sender(self.control()).ok()
    }

    pub fn is_alive(&self) -> bool {
        self.connect().is_some()
    }

    /// Asks the keeper to end the child gracefully. `false` if there is no keeper to ask.
    pub fn cancel(&self) -> bool {
        self.connect().is_some_and(|control| nix::unistd::write(control, b"\n").is_ok())
    }

    pub fn spec(&self) -> Option<Spec> {
        [self.pending(), self.started()].iter().find_map(|path| read_json(path).ok().flatten())
    }

    /// How long [`Self::wait`] may take.
    pub fn patience(&self) -> Duration {
        self.spec().map_or(Duration::ZERO, |spec| spec.time_limit) + WIND_UP
    }

    /// Returns when the keeper is gone. One that outstays its own time limit is killed.
    pub async fn wait(&self, run_id: &str) -> Result<()> {
        if let Some(control) = self.connect()
            && timeout(self.patience(), control.ready(Interest::ERROR)).await.is_err()
        {
            end_strays(run_id).await?;
        }
        Ok(())
    }

    pub fn exit_record(&self) -> Option<Exit> {
        read_json(&self.exit()).ok().flatten()
    }

    /// `Ended` is only ever said once nothing of the attempt lives.
    pub async fn state(&self, run_id: &str) -> Result<State> {
        if self.is_alive() {
            return Ok(State::Alive);
        }
        fs::remove_file(self.control()).ok();
        if let Some(exit) = self.exit_record() {
            return Ok(State::Ended(exit));
        }
        if self.pending().exists() {
            return Ok(State::Unstarted);
        }
        end_strays(run_id).await?;
        let modified = |path: PathBuf| path.metadata().and_then(|file| file.modified()).ok();
        let ran = modified(self.stdout())
            .zip(modified(self.started()))
            .and_then(|(last, first)| last.duration_since(first).ok());
        let (status, summary, ran) = (ExitStatus::Unknown, serde_json::Value::Null, ran.unwrap_or_default());
        Ok(State::Ended(Exit { status, stop: None, ended_at: Timestamp::now(), ran, stderr: String::new(), summary }))
    }

    /// Runs a short helper to its end. One left over from before a crash is ended first.
    pub async fn run(&self, run_id: &str, spec: &Spec, environment: &Environment) -> Result<Exit> {
        if self.cancel() {
            self.wait(run_id).await?;
        }
        self.prepare(spec)?;
        self.launch(run_id, environment)?;
        self.wait(run_id).await?;
        match self.state(run_id).await? {
            State::Ended(exit) => Ok(exit),
            State::Unstarted | State::Alive => Err(self.keeper_failure()),
        }
    }

    pub fn keeper_failure(&self) -> anyhow::Error {
        let said = fs::read_to_string(self.0.join("keeper.log")).unwrap_or_default();
        anyhow::anyhow!("the keeper in {} ended before it began: {}", self.0.display(), said.trim())
    }
}

/// Ends what a dead keeper left behind. SIGTERM comes first, since it lets the CLI save its state.
async fn end_strays(run_id: &str) -> Result<()> {
    let began = Instant::now();
    let mut strays = tree::marked(run_id);
    tree::signal(&strays, Signal::SIGTERM);
    while !strays.is_empty() {
        sleep(Duration::from_millis(50)).await;
        strays = tree::marked(run_id);
        match began.elapsed().as_secs() {
            ..2 => {}
            2..12 => tree::signal(&strays, Signal::SIGKILL),
            _ => bail!(
                "processes of run {run_id} outlast SIGKILL (pids {strays:?}); end them, and the run will be settled"
            ),
        }
    }
    Ok(())
}
