//! Running git in one folder.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::archive::Archive;
use super::lossy;
use crate::files::{PRIVATE_UMASK, keep_files_private};
use crate::model::ids::ObjectId;
use crate::model::text::one_line;
use crate::process::child::{ExitStatus, Spec};
use crate::process::environment::Environment;
use crate::process::helper::{Helper, HelperOutput};
use crate::process::parent::WaitContext;

const TIME_LIMIT: Duration = Duration::from_mins(4);
pub(super) const FETCH_LIMIT: Duration = Duration::from_mins(1);
/// The limit on output that is held in memory.
const MAX_LISTING_BYTES: u64 = 256 << 20;
/// Passed with `-c`, so they override any config. With another value, most of them could hide an edit.
const SETTINGS: [&str; 8] = [
    "core.checkStat=default",
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "core.quotePath=false",
    "core.splitIndex=false",
    "core.trustctime=true",
    "core.untrackedCache=false",
    "core.useReplaceRefs=false",
];

/// These are set when a git hook runs this program, and would point our git at that hook's repository.
pub const LOCATING_VARIABLES: [&str; 5] = [
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
];

#[derive(Clone)]
pub struct Git {
    pub(super) top: PathBuf,
    pub(super) environment: Environment,
    /// The folders besides its repository that git may write when it runs in a sandbox.
    pub(super) further_folders: Vec<PathBuf>,
    /// The folders that git may only read when it runs in a sandbox.
    pub(super) read_folders: Vec<PathBuf>,
    parent: WaitContext,
    umask: u32,
}

/// A git command that has not been run yet.
pub struct Call<'a> {
    git: &'a Git,
    arguments: Vec<String>,
    input: &'a [u8],
    input_file: Option<PathBuf>,
    time_limit: Duration,
}

/// What a call printed, and how it ended.
pub struct GitOutput {
    pub stdout: Vec<u8>,
    answer: HelperOutput,
    name: String,
}

impl Git {
    pub fn new(top: &Path, environment: &Environment, parent: &WaitContext) -> Self {
        let mut environment = environment.clone();
        // Otherwise `git status` writes the index.
        environment.set("GIT_OPTIONAL_LOCKS", "0");
        environment.set("LC_ALL", "C");
        for name in LOCATING_VARIABLES {
            environment.remove(name);
        }
        Self {
            top: top.to_owned(),
            environment,
            further_folders: Vec::new(),
            read_folders: Vec::new(),
            parent: parent.clone(),
            // By default git writes only to the state folder, which is private.
            umask: PRIVATE_UMASK,
        }
    }

    pub fn with(&self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.environment.set(variable, value);
        git
    }

    pub(super) fn with_writable_folder(&self, folder: &Path) -> Self {
        let mut git = self.clone();
        git.further_folders.push(folder.to_owned());
        git
    }

    /// Makes only the archive's objects writable. Its config stays read-only, since unsandboxed git obeys it.
    pub(super) fn with_archive_access(&self, archive: &Archive) -> Self {
        let mut git = self.with_writable_folder(&archive.objects());
        git.read_folders.push(archive.path().to_owned());
        git
    }

    pub(super) fn at(&self, top: &Path) -> Self {
        Self {
            top: top.to_owned(),
            ..self.clone()
        }
    }

    pub(super) fn without_hooks(&self) -> Self {
        self.with_config("core.hooksPath", "/dev/null")
    }

    /// For calls to a remote. Disables password prompts, since nobody is there to answer them.
    pub(super) fn unattended(&self) -> Self {
        self.as_owner().with("GIT_TERMINAL_PROMPT", "0")
    }

    /// For writing to a checkout or its repository: uses the user's umask, since those files are not
    /// private. Hooks are disabled, since a session may have written them.
    pub(super) fn as_owner(&self) -> Self {
        Self {
            umask: keep_files_private(),
            ..self.without_hooks()
        }
    }

    pub(super) fn with_config(&self, key: &str, value: &str) -> Self {
        let mut git = self.clone();
        git.environment.add_git_config(key, value);
        git
    }

    /// git's major and minor version.
    pub async fn version(&self) -> Result<(u32, u32)> {
        let said = self.call("--version").text().await?;
        let mut numbers = said.split([' ', '.']).filter_map(|word| word.parse().ok());
        let version = numbers.next().zip(numbers.next());
        version.with_context(|| format!("git gives its version as `{}`", one_line(&said, 80)))
    }

    /// `words` is split at spaces, so add any argument that may contain a space with [`Call::arg`].
    pub fn call(&self, words: &str) -> Call<'_> {
        Call {
            git: self,
            arguments: words.split(' ').map(str::to_owned).collect(),
            input: &[],
            input_file: None,
            time_limit: TIME_LIMIT,
        }
    }
}

impl<'a> Call<'a> {
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments
            .push(argument.as_ref().to_string_lossy().into_owned());
        self
    }

    pub fn input(self, input: &'a [u8]) -> Self {
        Self { input, ..self }
    }

    pub fn input_from(self, file: &Path) -> Self {
        Self {
            input_file: Some(file.to_owned()),
            ..self
        }
    }

    pub fn within(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Runs the command and returns its stdout. Any exit code but 0 is an error.
    pub async fn run(self) -> Result<Vec<u8>> {
        self.reply().await?.into_stdout()
    }

    pub async fn text(self) -> Result<String> {
        Ok(lossy(self.run().await?.trim_ascii_end()))
    }

    pub async fn object_id(self) -> Result<ObjectId> {
        self.text().await?.parse()
    }

    /// Runs a query. Returns `None` if git exits with 1 and no error message, which means that it found nothing.
    pub async fn found(self) -> Result<Option<String>> {
        let reply = self.reply().await?;
        if reply.has_code(1) && reply.answer.stderr.is_empty() {
            return Ok(None);
        }
        Ok(Some(lossy(reply.into_stdout()?.trim_ascii_end())))
    }

    /// Runs the command and returns its output, whatever the exit code.
    pub async fn reply(self) -> Result<GitOutput> {
        let mut stdout = Vec::new();
        let reply = self.reply_into(&mut stdout, MAX_LISTING_BYTES).await?;
        Ok(GitOutput { stdout, ..reply })
    }

    pub async fn run_into(self, output: &mut dyn Write, max_bytes: u64) -> Result<()> {
        self.reply_into(output, max_bytes)
            .await?
            .into_stdout()
            .map(drop)
    }

    async fn reply_into(self, output: &mut dyn Write, max_bytes: u64) -> Result<GitOutput> {
        let Git {
            top, parent, umask, ..
        } = self.git;
        let name = format!("`git {}` in {}", self.arguments[0], top.display());
        let child_setup = self.git.child_setup_for(&self.arguments);
        let child_setup = child_setup.with_context(|| format!("cannot run {name}"))?;
        let helper = Helper {
            spec: child_setup.around(Spec {
                umask: *umask,
                stdin: self.input_file.clone(),
                ..Spec::new(self.argv()?, top, self.time_limit)
            }),
            environment: &child_setup.environment,
            input: self.input,
            merges_streams: false,
            kept_output_bytes: max_bytes,
        };
        let answer = helper.run(parent, output).await;
        let answer = answer.with_context(|| format!("cannot run {name}"))?;
        ensure!(
            !answer.is_cut,
            "{name} printed more than the limit of {} MiB",
            max_bytes >> 20
        );
        Ok(GitOutput {
            stdout: Vec::new(),
            answer,
            name,
        })
    }

    fn argv(&self) -> Result<Vec<String>> {
        let program = self.git.environment.find(Path::new("git"), Path::new("/"));
        let program = program.context("cannot find git on PATH; install it")?;
        let mut argv = vec![program.to_string_lossy().into_owned()];
        for setting in SETTINGS {
            argv.extend(["-c".to_owned(), setting.to_owned()]);
        }
        argv.extend_from_slice(&self.arguments);
        Ok(argv)
    }
}

impl GitOutput {
    pub fn has_code(&self, code: i32) -> bool {
        self.answer.status == ExitStatus::Code(code)
    }

    pub fn failure(&self) -> anyhow::Error {
        anyhow!(
            "{} failed: {}",
            self.name,
            one_line(&self.answer.stderr, 300)
        )
    }

    fn into_stdout(self) -> Result<Vec<u8>> {
        if self.has_code(0) {
            Ok(self.stdout)
        } else {
            Err(self.failure())
        }
    }
}
