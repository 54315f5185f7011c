//! The one function that runs a child. It owns the deadline, cancellation and the process group.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{Signal, killpg};
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::output::Output;
use crate::process::child::{Exit, ExitStatus, Spec, Stop};
use crate::process::tree;

/// From SIGINT, on which the CLI still reports its cost, to SIGTERM.
const INTERRUPT_GRACE: Duration = Duration::from_secs(5);
/// How long a child may stay after its last word.
const LINGER_GRACE: Duration = Duration::from_secs(5);
/// From SIGTERM to SIGKILL.
const TERMINATE_GRACE: Duration = Duration::from_secs(2);
/// SIGKILL is repeated, because a process may fork between the scan and the signal.
const KILL_INTERVAL: Duration = Duration::from_millis(50);
const KILL_ROUNDS: u32 = 200;

/// The child's ends of its three streams.
pub struct ChildEnds {
    /// Unless its description names a file.
    pub stdin: Stdio,
    pub stdout: Stdio,
    pub stderr: Stdio,
}

/// Spawns the child, and returns once neither it nor any descendant is left.
pub async fn run(
    spec: &Spec,
    ends: ChildEnds,
    events: Events,
    mut stdout: Output<'_>,
    mut stderr: Output<'_>,
) -> Exit {
    let began = Instant::now();
    let (status, stop) = match spawn(spec, ends) {
        Ok(child) => {
            Watch::new(child, spec)
                .until_all_are_gone(events, &mut stdout, &mut stderr)
                .await
        }
        Err(error) => (ExitStatus::NotSpawned(error.to_string()), None),
    };
    stdout.finish();
    Exit {
        status,
        stop,
        stderr: stderr.finish(),
        ended_at: Timestamp::now(),
        ran: began.elapsed(),
        summary: serde_json::Value::Null,
    }
}

fn spawn(spec: &Spec, ends: ChildEnds) -> Result<Pid> {
    let (program, arguments) = spec.argv.split_first().context("no program was named")?;
    let stdin = match &spec.stdin {
        Some(path) => File::open(path)?.into(),
        None => ends.stdin,
    };
    prctl::set_child_subreaper(true).context("cannot become a subreaper")?;
    anyhow::ensure!(
        spec.cwd.is_dir(),
        "the folder {} does not exist",
        spec.cwd.display()
    );
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(&spec.cwd)
        .env("PWD", &spec.cwd);
    command
        .stdin(stdin)
        .stdout(ends.stdout)
        .stderr(ends.stderr)
        .process_group(0);
    let mask = Mode::from_bits_truncate(spec.umask);
    #[expect(
        unsafe_code,
        reason = "both settings must be made between fork and exec"
    )]
    // SAFETY: the closure makes two async-signal-safe system calls and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            umask(mask);
            // With nobody reading its output, the CLI would go on running tools and spending.
            Ok(prctl::set_pdeathsig(Signal::SIGTERM)?)
        });
    }
    let child = command
        .spawn()
        .map_err(|error| anyhow::anyhow!("{program}: {error}"))?;
    Ok(Pid::from_raw(child.id().cast_signed()))
}

/// What can happen to a keeper, other than output. Set up before the spawn, so that none is missed.
pub struct Events {
    /// A byte on it asks for a stop.
    control: Option<Receiver>,
    child: tokio::signal::unix::Signal,
    terminate: tokio::signal::unix::Signal,
    interrupt: tokio::signal::unix::Signal,
}

impl Events {
    pub fn listen(control: Option<Receiver>) -> Result<Self> {
        Ok(Self {
            control,
            child: signal(SignalKind::child())?,
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }
}

/// Ask, wait, then force.
#[derive(Clone, Copy, PartialEq)]
enum Force {
    None,
    Interrupted,
    Terminated,
    Killed { rounds: u32 },
}

struct Watch<'a> {
    child: Pid,
    spec: &'a Spec,
    status: Option<ExitStatus>,
    stop: Option<Stop>,
    force: Force,
    /// When the next degree of force is due.
    deadline: Instant,
    finished_at: Option<Instant>,
    heard_at: Instant,
}

impl<'a> Watch<'a> {
    fn new(child: Pid, spec: &'a Spec) -> Self {
        let deadline = Instant::now() + spec.time_limit;
        Self {
            child,
            spec,
            status: None,
            stop: None,
            force: Force::None,
            deadline,
            finished_at: None,
            heard_at: Instant::now(),
        }
    }

    async fn until_all_are_gone(
        mut self,
        mut events: Events,
        stdout: &mut Output<'_>,
        stderr: &mut Output<'_>,
    ) -> (ExitStatus, Option<Stop>) {
        while self.force
            != (Force::Killed {
                rounds: KILL_ROUNDS,
            })
        {
            let lingers_at = self
                .finished_at
                .filter(|_| self.force == Force::None)
                .map(|time| time + LINGER_GRACE);
            let silence = self
                .spec
                .silence_limit
                .filter(|_| self.force == Force::None && lingers_at.is_none());
            tokio::select! {
                () = stdout.read() => {
                    self.heard_at = Instant::now();
                    self.judge_output(stdout);
                }
                () = sleep_until(self.heard_at + silence.unwrap_or_default()), if silence.is_some() => {
                    self.interrupt(Stop::Stalled(silence.unwrap_or_default()));
                }
                () = stderr.read() => self.judge_output(stderr),
                Some(_) = async { events.control.as_mut()?.read_u8().await.ok() } => self.interrupt(Stop::Cancelled),
                _ = events.terminate.recv() => self.interrupt(Stop::Terminated),
                _ = events.interrupt.recv() => self.interrupt(Stop::Cancelled),
                () = sleep_until(self.deadline) => self.escalate(),
                () = sleep_until(lingers_at.unwrap_or(self.deadline)), if lingers_at.is_some() => {
                    self.stop = Some(Stop::Lingered);
                    self.terminate();
                }
                _ = events.child.recv() => {
                    if !self.reap() {
                        break;
                    }
                    if self.status.is_some() && matches!(self.force, Force::None | Force::Interrupted) {
                        self.terminate();
                    }
                }
            }
        }
        (self.status.unwrap_or(ExitStatus::Unknown), self.stop)
    }

    fn judge_output(&mut self, output: &Output<'_>) {
        if let Some(watcher) = &output.watcher {
            self.finished_at = watcher
                .finished()
                .then(|| self.finished_at.unwrap_or_else(Instant::now));
            if watcher.alarmed() {
                self.interrupt(Stop::Alarmed);
            }
        }
        if let Some(error) = output.error() {
            self.interrupt(Stop::OutputUnwritable(error.to_string()));
        } else if self
            .spec
            .max_output_bytes
            .is_some_and(|max| output.bytes() > max)
            && self.force == Force::None
        {
            self.stop = Some(Stop::OutputLimit);
            self.terminate();
        }
    }

    /// Collects every child that has ended. `false` when none is left.
    fn reap(&mut self) -> bool {
        loop {
            match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::StillAlive) => return true,
                Err(Errno::ECHILD) => return false,
                Ok(WaitStatus::Exited(pid, code)) if pid == self.child => {
                    self.status = Some(ExitStatus::Code(code))
                }
                Ok(WaitStatus::Signaled(pid, signal, _)) if pid == self.child => {
                    self.status = Some(ExitStatus::Signal(signal.to_string()));
                }
                _ => {}
            }
        }
    }

    fn escalate(&mut self) {
        match self.force {
            Force::None => self.interrupt(Stop::TimedOut(self.spec.time_limit)),
            Force::Interrupted => self.terminate(),
            Force::Terminated => self.kill(1),
            Force::Killed { rounds } => self.kill(rounds + 1),
        }
    }

    fn interrupt(&mut self, why: Stop) {
        if self.force == Force::None {
            // The child is not yet reaped, so its group's id is still its own.
            killpg(self.child, Signal::SIGINT).ok();
            self.stop = Some(why);
            self.force = Force::Interrupted;
            self.deadline = Instant::now() + INTERRUPT_GRACE;
        }
    }

    fn terminate(&mut self) {
        tree::signal(&tree::descendants(), Signal::SIGTERM);
        self.force = Force::Terminated;
        self.deadline = Instant::now() + TERMINATE_GRACE;
    }

    fn kill(&mut self, rounds: u32) {
        tree::signal(&tree::descendants(), Signal::SIGKILL);
        self.force = Force::Killed { rounds };
        self.deadline = Instant::now() + KILL_INTERVAL;
    }
}
