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

    /// The same folder with symlinks resolved. `None` if it does not exist.
    pub fn resolved(&self) -> Option<Self> {
        self.0.canonicalize().ok().map(Self)
    }

    /// Makes a `path` inside the state folder relative to it, so that the result survives moving the folder. Any other
    /// path is unchanged. Either way, joining the result to [`Self::path`] leads back to `path`.
    pub fn name_of<'a>(&self, path: &'a Path) -> &'a Path {
        let within = path.strip_prefix(&self.0).ok();
        let within = within.or_else(|| path.strip_prefix(self.resolved()?.0).ok());
        within.unwrap_or(path)
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("store.db")
    }

    /// The file that holds the format version to which the rest of the folder has been upgraded.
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

    /// Holds a folder for each workplace, with its check worktree and a record of what has passed there.
    pub fn checks(&self, org: &str) -> PathBuf {
        self.0.join("checks").join(org)
    }

    /// Holds text that was written in an editor and could not be saved as a task.
    pub fn drafts(&self) -> PathBuf {
        self.0.join("drafts")
    }

    /// The caches that no worktree has at present.
    pub fn caches(&self, org: &str) -> PathBuf {
        self.0.join("caches").join(org)
    }

    /// The home folder of an org's sandboxed sessions.
    pub fn private_home(&self, org: &str) -> PathBuf {
        self.0.join("sandbox/homes").join(org)
    }

    /// The home folder of an org's checks and git hooks. No session can write to it.
    pub fn home_of_checks(&self, org: &str) -> PathBuf {
        self.0.join("sandbox/check-homes").join(org)
    }

    /// Holds the records of which folders sandboxed children could write to.
    pub fn written(&self) -> PathBuf {
        self.0.join("sandbox/written")
    }

    /// The worker's own git objects.
    pub fn archives(&self) -> PathBuf {
        self.0.join("archive")
    }

    /// Holds the board's links and logins.
    pub fn board(&self) -> PathBuf {
        self.0.join("board")
    }

    pub fn job_times(&self) -> PathBuf {
        self.0.join("jobs.json")
    }

    /// Exists from a daemon's start until it is asked to stop, and so outlasts a crash.
    pub fn daemon_marker_file(&self) -> PathBuf {
        self.0.join("daemon-started")
    }

    /// While it exists, nothing starts.
    pub fn stop_file(&self) -> PathBuf {
        self.0.join(STOP_FILE)
    }

    /// Makes a sleeping daemon look for work now. Failure is harmless, since its next poll does the same.
    pub fn wake_daemon(&self) {
        fs::write(self.0.join(WAKE_FILE), "").ok();
    }

    pub fn is_wake_up(file_name: &Path) -> bool {
        file_name == Path::new(WAKE_FILE) || file_name == Path::new(STOP_FILE)
    }

    pub fn create(&self) -> Result<()> {
        let make = || {
            fs::create_dir_all(&self.0)?;
            // A sticky folder such as /tmp is shared, so its permissions must stay as they are.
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
