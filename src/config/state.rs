//! The state folder's layout.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const WAKE_FILE: &str = "wake";
const STOP_FILE: &str = "STOP";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StateDir(PathBuf);

impl StateDir {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The same folder with its links followed. `None` if it does not exist.
    pub fn resolved(&self) -> Option<Self> {
        self.0.canonicalize().ok().map(Self)
    }

    /// A `path` within the folder is named from there, so that the name outlasts a move. Any other
    /// stays as it is, so joining the name to [`Self::path`] leads back to either.
    pub fn name_of<'a>(&self, path: &'a Path) -> &'a Path {
        let within = path.strip_prefix(&self.0).ok();
        let within = within.or_else(|| path.strip_prefix(self.resolved()?.0).ok());
        within.unwrap_or(path)
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("store.db")
    }

    /// It holds the format to which the rest of the folder has been brought.
    pub fn format(&self) -> PathBuf {
        self.0.join("format")
    }

    pub fn worker_name(&self) -> PathBuf {
        self.0.join("worker")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub fn runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    pub fn mirror(&self, org: &str) -> PathBuf {
        self.0.join(format!("mirror/{org}.db"))
    }

    pub fn worktrees(&self, org: &str) -> PathBuf {
        self.0.join("worktrees").join(org)
    }

    pub fn patches(&self, org: &str) -> PathBuf {
        self.0.join("patches").join(org)
    }

    /// It has a folder for each workplace, with its check worktree and what has passed there.
    pub fn checks(&self, org: &str) -> PathBuf {
        self.0.join("checks").join(org)
    }

    /// What was written in an editor, and could not be saved as a task.
    pub fn drafts(&self) -> PathBuf {
        self.0.join("drafts")
    }

    /// The caches that no worktree has at present.
    pub fn caches(&self, org: &str) -> PathBuf {
        self.0.join("caches").join(org)
    }

    /// What an org's sandboxed sessions have for a home folder.
    pub fn private_home(&self, org: &str) -> PathBuf {
        self.0.join("sandbox/homes").join(org)
    }

    /// The same for its checks and git hooks, which no session can write.
    pub fn home_of_checks(&self, org: &str) -> PathBuf {
        self.0.join("sandbox/check-homes").join(org)
    }

    /// The notes on the folders that sandboxed children could write.
    pub fn written(&self) -> PathBuf {
        self.0.join("sandbox/written")
    }

    /// The worker's own git objects.
    pub fn archives(&self) -> PathBuf {
        self.0.join("archive")
    }

    pub fn job_times(&self) -> PathBuf {
        self.0.join("jobs.json")
    }

    /// Exists from a daemon's start until it is asked to stop, and so outlasts a crash.
    pub fn daemon_mark(&self) -> PathBuf {
        self.0.join("daemon-started")
    }

    /// While it exists, nothing starts.
    pub fn stop_file(&self) -> PathBuf {
        self.0.join(STOP_FILE)
    }

    /// Has a sleeping daemon look for work now. If this fails, its next poll does the same.
    pub fn wake_daemon(&self) {
        fs::write(self.0.join(WAKE_FILE), "").ok();
    }

    pub fn is_wake_up(file_name: &Path) -> bool {
        file_name == Path::new(WAKE_FILE) || file_name == Path::new(STOP_FILE)
    }

    pub fn create(&self) -> Result<()> {
        let make = || {
            fs::create_dir_all(&self.0)?;
            // A sticky folder such as /tmp is everybody's, and must stay so.
            let mode = fs::metadata(&self.0)?.permissions().mode();
            if mode & 0o077 != 0 && mode & 0o1000 == 0 {
                fs::set_permissions(&self.0, Permissions::from_mode(0o700))?;
            }
            std::io::Result::Ok(())
        };
        make().with_context(|| {
            format!(
                "cannot set up the state folder {} (`state_dir`)",
                self.0.display()
            )
        })
    }
}
