//! A child that runs on a person's behalf: their `git commit`, `git push`, pager, editor or shell.
//!
//! It may ask for a passphrase, so it keeps their terminal and has no time limit. That is why it
//! has no keeper, and why the daemon never starts one.

#![expect(
    clippy::disallowed_methods,
    reason = "a person's own program needs the terminal"
)]

use std::ffi::OsString;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{getpgrp, tcsetpgrp};
use tokio::process::{Child, Command};

use super::environment::Environment;
use super::lines::ending;
use crate::files::keep_files_private;

/// How much of the end of the child's output is kept.
const KEPT_BYTES: u64 = 16 << 10;

pub struct Foreground<'a> {
    pub program: OsString,
    pub arguments: Vec<String>,
    pub cwd: &'a Path,
    pub environment: &'a Environment,
}

pub struct Said {
    pub succeeded: bool,
    /// The end of stdout and stderr, interleaved.
    pub text: String,
}

impl Foreground<'_> {
    /// Runs the child and captures its output. The streams are files, so a process that it leaves
    /// running cannot block us.
    pub async fn capture(&self, input: &str) -> Result<Said> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        let output = tempfile::NamedTempFile::new()?;
        let stream = || output.as_file().try_clone().map(Stdio::from);
        let mut child = self.spawn(stdin.into(), stream()?, stream()?)?;
        let status = child.wait().await?;
        Ok(Said {
            succeeded: status.success(),
            text: ending(output.path(), KEPT_BYTES).trim().to_owned(),
        })
    }

    /// Runs the child on the terminal, and leaves Ctrl-C to the child.
    pub async fn attach(&self, input: Option<File>) -> Result<ExitStatus> {
        let stdin = input.map_or_else(Stdio::inherit, Stdio::from);
        let mut child = self.spawn(stdin, Stdio::inherit(), Stdio::inherit())?;
        let before = on_interrupt(&SigAction::new(
            SigHandler::SigIgn,
            SaFlags::empty(),
            SigSet::empty(),
        ))?;
        let status = child.wait().await;
        on_interrupt(&before)?;
        Ok(status?)
    }

    fn spawn(&self, stdin: Stdio, stdout: Stdio, stderr: Stdio) -> Result<Child> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).current_dir(self.cwd);
        command
            .env_clear()
            .envs(self.environment.variables())
            .env("PWD", self.cwd);
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        spawn(command)
    }
}

pub fn spawn(mut command: Command) -> Result<Child> {
    // Restore the person's umask for the child, since the files that it creates are theirs and need not be private.
    let private = umask(Mode::from_bits_truncate(keep_files_private()));
    let child = command.spawn();
    umask(private);
    child.with_context(|| format!("cannot start {}", command.as_std().get_program().display()))
}

/// Makes this process's group the terminal's foreground group, if stdin is a terminal.
pub fn take_the_terminal() {
    // Otherwise, calling `tcsetpgrp` from the background would stop this process with SIGTTOU.
    SigSet::from(Signal::SIGTTOU).thread_block().ok();
    tcsetpgrp(std::io::stdin(), getpgrp()).ok();
}

/// Sets the action for SIGINT, and returns the previous one.
#[expect(unsafe_code, reason = "no safe call ignores a signal for a while")]
fn on_interrupt(action: &SigAction) -> Result<SigAction> {
    // SAFETY: the action either ignores the signal, or is the one that was in place before that.
    Ok(unsafe { sigaction(Signal::SIGINT, action) }?)
}
