//! A workplace's git repository: what a run changed in it, and worktrees of it. Nothing here
//! commits, or touches the repository's index, HEAD or stash.

pub mod patch;
pub mod refs;
pub mod snapshot;
pub mod worktree;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::files::PRIVATE_UMASK;
use crate::model::text::one_line;
use crate::process::child::{ExitStatus, Spec};
use crate::process::environment::Environment;
use crate::process::helper::Helper;
use crate::process::parent::Parent;

const TIME_LIMIT: Duration = Duration::from_mins(4);
/// Of a listing, which is held in memory.
const MAX_LISTING_BYTES: u64 = 256 << 20;
const OPTIONS: [&str; 4] = ["-c", "core.splitIndex=false", "-c", "core.quotePath=false"];

#[derive(Clone)]
pub struct Git {
    top: PathBuf,
    environment: Environment,
    parent: Parent,
}

impl Git {
    pub fn new(top: &Path, environment: &Environment, parent: &Parent) -> Self {
        let mut environment = environment.clone();
        // Otherwise `git status` writes the index.
        environment.set("GIT_OPTIONAL_LOCKS", "0");
        environment.set("LC_ALL", "C");
        Self {
            top: top.to_owned(),
            environment,
            parent: parent.clone(),
        }
    }

    fn with(&self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.environment.set(variable, value);
        git
    }

    /// Its stdout. The arguments are `words`, split at spaces, and then `paths`.
    async fn run(&self, words: &str, paths: &[&OsStr], input: &[u8]) -> Result<Vec<u8>> {
        let mut listing = Vec::new();
        self.run_into(words, paths, input, &mut listing, MAX_LISTING_BYTES)
            .await?;
        Ok(listing)
    }

    async fn text(&self, words: &str) -> Result<String> {
        let listing = self.run(words, &[], &[]).await?;
        Ok(String::from_utf8_lossy(&listing).trim_end().to_owned())
    }

    async fn run_into(
        &self,
        words: &str,
        paths: &[&OsStr],
        input: &[u8],
        output: &mut dyn Write,
        max_bytes: u64,
    ) -> Result<()> {
        let verb = words.split(' ').next().unwrap_or_default();
        let name = format!("`git {verb}` in {}", self.top.display());
        let helper = Helper {
            // What it writes lies in the state folder.
            spec: Spec {
                umask: PRIVATE_UMASK,
                ..Spec::new(self.argv(words, paths)?, &self.top, TIME_LIMIT)
            },
            environment: &self.environment,
            input,
            merges_streams: false,
            kept_output_bytes: max_bytes,
        };
        let answer = helper.run(&self.parent, output).await;
        let answer = answer.with_context(|| format!("cannot run {name}"))?;
        ensure!(
            !answer.is_cut,
            "{name} printed more than the limit of {} MiB",
            max_bytes >> 20
        );
        match answer.status {
            ExitStatus::Code(0) => Ok(()),
            // With no complaint, this is git's way of saying that it found nothing.
            ExitStatus::Code(1) if answer.stderr.is_empty() => Ok(()),
            _ => bail!("{name} failed: {}", one_line(&answer.stderr, 300)),
        }
    }

    fn argv(&self, words: &str, paths: &[&OsStr]) -> Result<Vec<String>> {
        let program = self.environment.find(Path::new("git"), Path::new("/"));
        let program = program.context("cannot find git on PATH; install it")?;
        let mut argv = vec![program.to_string_lossy().into_owned()];
        argv.extend(
            OPTIONS
                .into_iter()
                .chain(words.split(' '))
                .map(str::to_owned),
        );
        argv.extend(paths.iter().map(|path| path.to_string_lossy().into_owned()));
        Ok(argv)
    }
}

fn os(bytes: &[u8]) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes.to_vec())
}
