//! A child that is a person's own: their `git commit`, `gh`, pager, editor or shell.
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

/// Of what it prints, this much of the end is kept.
const KEPT_BYTES: u64 = 16 << 10;

pub struct Foreground<'a> {
    pub program: OsString,
    pub arguments: Vec<String>,
    pub cwd: &'a Path,
    pub environment: &'a Environment,
}

pub struct Said {
    pub succeeded: bool,
    /// Both of its streams, as they came.
    pub text: String,
}

impl Foreground<'_> {
    /// Its streams are files, so that what it leaves running holds nobody up.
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

    /// Leaves the terminal to it, Ctrl-C included.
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
    // The files that it makes are the person's, and not this program's private ones.
    let private = umask(Mode::from_bits_truncate(keep_files_private()));
    let child = command.spawn();
    umask(private);
    child.with_context(|| format!("cannot start {}", command.as_std().get_program().display()))
}

/// Makes this process's group the one that reads the terminal, if stdin is one.
pub fn take_the_terminal() {
    // Otherwise asking from the background would stop this process.
    SigSet::from(Signal::SIGTTOU).thread_block().ok();
    tcsetpgrp(std::io::stdin(), getpgrp()).ok();
}

/// Returns what was done on SIGINT until now.
#[expect(unsafe_code, reason = "no safe call ignores a signal for a while")]
fn on_interrupt(action: &SigAction) -> Result<SigAction> {
    // SAFETY: the action either ignores the signal, or is the one that was in place before that.
    Ok(unsafe { sigaction(Signal::SIGINT, action) }?)
}
