//! The one function that runs a child. It owns the deadline, cancellation and the process group.

#![expect(clippy::disallowed_methods, reason = "this is the keeper")]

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
use nix::unistd::{Pid, setsid};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::output::Output;
use crate::process::child::{Exit, ExitStatus, Spec, Stop};
use crate::process::environment::Environment;
use crate::process::sandbox::launch::Launch;
use crate::process::tree;

/// The wait between SIGINT, on which the CLI still reports its cost, and SIGTERM.
const INTERRUPT_GRACE: Duration = Duration::from_secs(5);
/// How long a child may keep running after its final result.
const LINGER_GRACE: Duration = Duration::from_secs(5);
/// The wait between SIGTERM and SIGKILL.
const TERMINATE_GRACE: Duration = Duration::from_secs(2);
/// SIGKILL is repeated, because a process may fork between the scan and the signal.
const KILL_INTERVAL: Duration = Duration::from_millis(50);
const KILL_ROUNDS: u32 = 200;

/// The child's variables, and its ends of its three streams.
pub struct Given<'a> {
    pub environment: &'a Environment,
    /// Ignored if the spec names a file for stdin.
    pub stdin: Stdio,
    pub stdout: Stdio,
    pub stderr: Stdio,
}

/// Spawns the child, and returns once neither it nor any descendant is left.
pub async fn run(
    spec: &Spec,
    given: Given<'_>,
    events: Events<'_>,
    mut stdout: Output<'_>,
    mut stderr: Output<'_>,
) -> Exit {
    let began = Instant::now();
    let (status, stop, launch) = match spawn(spec, given) {
        Ok((child, launch)) => {
            let redactor = stdout.redactor();
            let watch =
                Watch::new(child, spec).until_all_are_gone(events, &mut stdout, &mut stderr);
            let (status, stop) = match &launch {
                Some(launch) => launch.serve(watch, redactor).await,
                None => watch.await,
            };
            (status, stop, launch)
        }
        Err(error) => (ExitStatus::NotSpawned(format!("{error:#}")), None, None),
    };
    stdout.finish();
    let mut exit = Exit {
        status,
        stop,
        stderr: stderr.finish(),
        ended_at: Timestamp::now(),
        ran: began.elapsed(),
        summary: serde_json::Value::Null,
        sandbox: spec.sandbox.as_ref().map(|_| Box::default()),
    };
    if let Some(launch) = launch {
        let (status, report) = launch.conclude(exit.status, &exit.stderr);
        exit.status = status;
        exit.sandbox = Some(report.into());
    }
    exit
}

fn spawn(spec: &Spec, given: Given<'_>) -> Result<(Pid, Option<Launch>)> {
    let (program, arguments) = spec.argv.split_first().context("no program was named")?;
    let stdin = match &spec.stdin {
        Some(path) => File::open(path)?.into(),
        None => given.stdin,
    };
    prctl::set_child_subreaper(true).context("cannot become a subreaper")?;
    anyhow::ensure!(
        spec.cwd.is_dir(),
        "the folder {} does not exist",
        spec.cwd.display()
    );
    let (launch, mut command) = match &spec.sandbox {
        Some(sandbox_spec) => {
            let (launch, command) =
                Launch::prepare(sandbox_spec, &spec.argv, &spec.cwd, given.environment)?;
            (Some(launch), command)
        }
        None => {
            let mut command = Command::new(program);
            command.args(arguments).process_group(0);
            command.env_clear().envs(given.environment.variables());
            (None, command)
        }
    };
    command.current_dir(&spec.cwd).env("PWD", &spec.cwd);
    command
        .stdin(stdin)
        .stdout(given.stdout)
        .stderr(given.stderr);
    let is_sandboxed = launch.is_some();
    let mask = Mode::from_bits_truncate(spec.umask);
    #[expect(
        unsafe_code,
        reason = "these settings must be made between fork and exec"
    )]
    // SAFETY: the closure makes only async-signal-safe system calls and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            umask(mask);
            if is_sandboxed {
                // A new session is also a new process group, and has no terminal to inject input into.
                setsid()?;
            }
            // With nobody reading its output, the CLI would go on running tools and spending.
            Ok(prctl::set_pdeathsig(Signal::SIGTERM)?)
        });
    }
    let child = command
        .spawn()
        .map_err(|error| anyhow::anyhow!("{program}: {error}"))?;
    Ok((Pid::from_raw(child.id().cast_signed()), launch))
}

/// The keeper's events other than output. They are set up before the spawn, so that none is missed.
pub struct Events<'a> {
    /// A byte or end-of-file on this stream requests a stop.
    control: &'a mut (dyn AsyncRead + Unpin),
    child: tokio::signal::unix::Signal,
    terminate: tokio::signal::unix::Signal,
    interrupt: tokio::signal::unix::Signal,
}

impl<'a> Events<'a> {
    pub fn listen(control: &'a mut (dyn AsyncRead + Unpin)) -> Result<Self> {
        Ok(Self {
            control,
            child: signal(SignalKind::child())?,
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }
}

/// How far stopping the child has escalated: SIGINT, then SIGTERM, then SIGKILL.
#[derive(Clone, Copy, PartialEq)]
enum Force {
    None,
    Interrupted,
    Terminated,
    Killed { rounds: u32 },
}

/// A timeout on which the keeper acts.
#[derive(Clone, Copy)]
enum Limit {
    /// The child's time is up, or the next stronger signal is due.
    Deadline,
    /// The child's stdout has been silent for this long.
    Silence(Duration),
    /// The child has printed its final result, but is still running.
    Linger,
}

struct Watch<'a> {
    child: Pid,
    spec: &'a Spec,
    status: Option<ExitStatus>,
    stop: Option<Stop>,
    force: Force,
    /// When the next stronger signal is due.
    deadline: Instant,
    finished_at: Option<Instant>,
    heard_at: Instant,
    /// Neither the child nor any descendant is left.
    are_all_gone: bool,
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
            are_all_gone: false,
        }
    }

    async fn until_all_are_gone(
        mut self,
        mut events: Events<'_>,
        stdout: &mut Output<'_>,
        stderr: &mut Output<'_>,
    ) -> (ExitStatus, Option<Stop>) {
        while !self.is_over() {
            let (due_at, limit) = self.next_limit();
            tokio::select! {
                () = stdout.read() => self.on_stdout(stdout),
                () = stderr.read() => self.judge_output(stderr),
                _ = events.control.read_u8(), if self.force == Force::None => self.interrupt(Stop::Cancelled),
                _ = events.terminate.recv() => self.interrupt(Stop::Terminated),
                _ = events.interrupt.recv() => self.interrupt(Stop::Cancelled),
                _ = events.child.recv() => self.collect_children(),
                () = sleep_until(due_at) => self.enforce(limit, stdout),
            }
        }
        (self.status.unwrap_or(ExitStatus::Unknown), self.stop)
    }

    /// Whether no process is left, or the remaining ones have survived every SIGKILL.
    fn is_over(&self) -> bool {
        self.are_all_gone
            || matches!(
                self.force,
                Force::Killed {
                    rounds: KILL_ROUNDS
                }
            )
    }

    /// The limit that expires first, and when.
    fn next_limit(&self) -> (Instant, Limit) {
        let deadline = (self.deadline, Limit::Deadline);
        if self.force != Force::None {
            return deadline;
        }
        let (due_at, limit) = match (self.finished_at, self.spec.silence_limit) {
            (Some(finished_at), _) => (finished_at + LINGER_GRACE, Limit::Linger),
            (None, Some(silence)) => (self.heard_at + silence, Limit::Silence(silence)),
            (None, None) => return deadline,
        };
        if due_at < self.deadline {
            (due_at, limit)
        } else {
            deadline
        }
    }

    /// Acts on an expired limit. The keeper itself may have been stopped or starved of CPU, so it first checks whether
    /// the child has exited or printed something meanwhile.
    fn enforce(&mut self, limit: Limit, stdout: &mut Output<'_>) {
        let force_before = self.force;
        self.collect_children();
        if self.are_all_gone || self.force != force_before {
            return;
        }
        match limit {
            Limit::Deadline => self.escalate(),
            Limit::Silence(_) if stdout.drain() => self.on_stdout(stdout),
            Limit::Silence(silence) => self.interrupt(Stop::Stalled(silence)),
            Limit::Linger => {
                self.stop = Some(Stop::Lingered);
                self.terminate();
            }
        }
    }

    fn on_stdout(&mut self, stdout: &Output<'_>) {
        self.heard_at = Instant::now();
        self.judge_output(stdout);
    }

    /// Once the child itself has ended, whatever it has left behind is ended too.
    fn collect_children(&mut self) {
        self.are_all_gone = !self.reap();
        let has_left_some = self.status.is_some() && !self.are_all_gone;
        if has_left_some && matches!(self.force, Force::None | Force::Interrupted) {
            self.terminate();
        }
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
