//! A workplace's git repository: what a run changed in it, and worktrees of it. Nothing here commits,
//! or touches the repository's index, HEAD or stash.

pub mod patch;
pub mod refs;
pub mod snapshot;
pub mod worktree;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::model::text::one_line;
use crate::process;
use crate::process::environment::Environment;

/// Under the watchdog's slack, so that a git which hangs is a failed step and no restart.
const TIME_LIMIT: Duration = Duration::from_mins(4);

#[derive(Clone)]
pub struct Git {
    top: PathBuf,
    environment: Environment,
}

impl Git {
    pub fn new(top: &Path, environment: &Environment) -> Self {
        let mut environment = environment.clone();
        // Otherwise `git status` writes the index.
        environment.set("GIT_OPTIONAL_LOCKS", "0");
        environment.set("LC_ALL", "C");
        Self { top: top.to_owned(), environment }
    }

    fn with(&self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.environment.set(variable, value);
        git
    }

    /// Its stdout. Exit 1 with no complaint is git's way of saying that it found nothing.
    async fn run(&self, words: &str, more: &[&OsStr], input: &[u8]) -> Result<Vec<u8>> {
        self.run_to(words, more, input, Stdio::piped()).await
    }

    async fn text(&self, words: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(words, &[], &[]).await?).trim_end().to_owned())
    }

    async fn run_to(&self, words: &str, more: &[&OsStr], input: &[u8], stdout: Stdio) -> Result<Vec<u8>> {
        // By its whole path it is spawned without a fork, which is much quicker.
        let program =
            self.environment.find(Path::new("git"), Path::new("/")).context("cannot find git on PATH; install it")?;
        let mut command = tokio::process::Command::new(program);
        command.args(["-c", "core.splitIndex=false", "-c", "core.quotePath=false"]).args(words.split(' ')).args(more);
        command.current_dir(&self.top).env_clear().envs(self.environment.variables()).process_group(0);
        command.stdout(stdout).stderr(Stdio::piped());
        let name = format!("`git {}` in {}", words.split(' ').next().unwrap_or_default(), self.top.display());
        let output =
            process::ask(&mut command, input, TIME_LIMIT).await.with_context(|| format!("cannot run {name}"))?;
        if !output.status.success() && (output.status.code() != Some(1) || !output.stderr.is_empty()) {
            bail!("{name} failed: {}", one_line(&String::from_utf8_lossy(&output.stderr), 300));
        }
        Ok(output.stdout)
    }
}

fn os(bytes: &[u8]) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes.to_vec())
}
