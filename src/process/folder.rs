//! A child whose output is saved and which outlives the worker: its folder, and the worker's side
//! of the protocol with its keeper.
//!
//! | File | Meaning |
//! |---|---|
//! | `pending.json` | The child is described and has not begun |
//! | `started.json` | The same file, renamed by the keeper before the spawn. A rename has one winner |
//! | `control` | A FIFO that only the keeper reads |
//! | `stdout`, `stderr` | The child's output, up to a cap |
//! | `stdout.gap`, `stderr.gap` | Where output beyond the cap was left out, if any was |
//! | `exit.json` | Written last, when no descendant is left |
//!
//! The FIFO is used instead of a pid. It can be opened for writing only while the keeper lives, it reports an error the
//! moment the keeper dies, and writing a byte to it requests a stop.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::stat::Mode;
use tokio::io::Interest;
use tokio::net::unix::pipe;

use super::child::{Exit, ExitStatus, Spec};
use super::environment::Environment;
use super::gap::Gap;
use super::launch::{self, FOLDER_VERB, LiveKeeper};
use super::parent::WaitContext;
use super::tree::{self, ProcessMarker};
use crate::files::{create_folder, read_json, write_plain};

pub enum ChildState {
    Unstarted,
    Alive,
    Ended(Exit),
}

#[derive(Debug, Clone)]
pub struct ChildFolder {
    path: PathBuf,
    /// A locked file, which the keeper holds open for as long as it lives.
    lock: Option<Arc<File>>,
}

impl ChildFolder {
    pub fn new(path: PathBuf) -> Self {
        Self { path, lock: None }
    }

    pub fn holding(self, lock: Option<Arc<File>>) -> Self {
        Self { lock, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn stdout(&self) -> PathBuf {
        self.path.join("stdout")
    }

    /// Whether the middle of the saved stdout was left out.
    pub fn is_stdout_cut(&self) -> bool {
        Gap::of(&self.stdout()).is_none_or(|gap| gap.left_out_bytes > 0)
    }

    pub fn stderr(&self) -> PathBuf {
        self.path.join("stderr")
    }

    pub(super) fn pending(&self) -> PathBuf {
        self.path.join("pending.json")
    }

    pub fn started(&self) -> PathBuf {
        self.path.join("started.json")
    }

    pub(super) fn control(&self) -> PathBuf {
        self.path.join("control")
    }

    pub(super) fn exit(&self) -> PathBuf {
        self.path.join("exit.json")
    }

    /// Empties the folder, and writes the child's spec into it.
    pub fn prepare(&self, spec: &Spec) -> Result<()> {
        fs::remove_dir_all(&self.path).ok();
        create_folder(&self.path)?;
        write_plain(&self.pending(), serde_json::to_vec(spec)?)
    }

    /// Starts the keeper of a prepared child. The keeper outlives this process.
    pub fn launch(&self, run_id: &str, environment: &Environment) -> Result<()> {
        let start = || {
            nix::unistd::mkfifo(&self.control(), Mode::S_IRUSR | Mode::S_IWUSR)?;
            // Opened here and inherited, so there is no moment when a live keeper looks dead.
            let control = fs::OpenOptions::new()
                .read(true)
                .write(true)
                .open(self.control())?;
            let stdout = match &self.lock {
                Some(lock) => lock.try_clone()?.into(),
                None => Stdio::null(),
            };
            let mut keeper =
                launch::keeper_command(FOLDER_VERB, environment, &ProcessMarker::of_run(run_id))?
                    .arg(&self.path)
                    .stdin(control)
                    .stdout(stdout)
                    .stderr(File::create(self.path.join("keeper.log"))?)
                    .spawn()?;
            tokio::spawn(async move { keeper.wait().await });
            anyhow::Ok(())
        };
        start().with_context(|| format!("cannot start a keeper in {}", self.path.display()))
    }

    fn connect(&self) -> Option<pipe::Sender> {
        pipe::OpenOptions::new().open_sender(self.control()).ok()
    }

    pub fn is_alive(&self) -> bool {
        self.connect().is_some()
    }

    /// Asks the keeper to end the child gracefully. `false` if there is no keeper to ask.
    pub fn cancel(&self) -> bool {
        self.connect()
            .is_some_and(|control| nix::unistd::write(control, b"\n").is_ok())
    }

    pub fn spec(&self) -> Option<Spec> {
        [self.pending(), self.started()]
            .iter()
            .find_map(|path| read_json(path).ok().flatten())
    }

    /// Returns when the keeper is gone.
    pub async fn wait(&self, run_id: &str, parent: &WaitContext) -> Result<()> {
        let Some(control) = self.connect() else {
            return Ok(());
        };
        let keeper = LiveKeeper {
            mark: &ProcessMarker::of_run(run_id),
            time_limit: self.spec().map_or(Duration::ZERO, |spec| spec.time_limit),
            ask_to_stop: &|| _ = self.cancel(),
        };
        keeper.wait(control.ready(Interest::ERROR), parent).await?;
        Ok(())
    }

    pub fn exit_record(&self) -> Option<Exit> {
        read_json(&self.exit()).ok().flatten()
    }

    /// Returns `Ended` only once no process of the attempt is alive.
    pub async fn state(&self, run_id: &str) -> Result<ChildState> {
        if self.is_alive() {
            return Ok(ChildState::Alive);
        }
        fs::remove_file(self.control()).ok();
        if let Some(exit) = self.exit_record() {
            return Ok(ChildState::Ended(exit));
        }
        if self.pending().exists() {
            return Ok(ChildState::Unstarted);
        }
        tree::end_marked(&ProcessMarker::of_run(run_id)).await?;
        let ran = self.time_until_last_output().unwrap_or_default();
        Ok(ChildState::Ended(Exit {
            ran,
            ..Exit::unreported(ExitStatus::Unknown, None)
        }))
    }

    fn time_until_last_output(&self) -> Option<Duration> {
        let started_at = self.started().metadata().ok()?.modified().ok()?;
        let printed_at = self.stdout().metadata().ok()?.modified().ok()?;
        printed_at.duration_since(started_at).ok()
    }

    /// Runs a child to completion. First stops any child left over from before a crash.
    pub async fn run(
        &self,
        run_id: &str,
        spec: &Spec,
        environment: &Environment,
        parent: &WaitContext,
    ) -> Result<Exit> {
        if self.cancel() {
            self.wait(run_id, parent).await?;
        }
        if parent.is_cancelled() {
            return Ok(Exit::cancelled_before_its_start());
        }
        self.prepare(spec)?;
        self.launch(run_id, environment)?;
        self.wait(run_id, parent).await?;
        match self.state(run_id).await? {
            ChildState::Ended(exit) => Ok(exit),
            ChildState::Unstarted | ChildState::Alive => Err(self.keeper_failure()),
        }
    }

    pub fn keeper_failure(&self) -> anyhow::Error {
        let said = fs::read_to_string(self.path.join("keeper.log")).unwrap_or_default();
        anyhow::anyhow!(
            "the keeper in {} ended before it began: {}",
            self.path.display(),
            said.trim()
        )
    }
}
