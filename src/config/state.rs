//! The state folder's layout, and writing into it privately and whole.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use nix::sys::stat::{Mode, umask};
use serde::Serialize;
use serde::de::DeserializeOwned;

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

    pub fn store(&self) -> PathBuf {
        self.0.join("store.db")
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
        make().with_context(|| format!("cannot set up the state folder {} (`state_dir`)", self.0.display()))
    }
}

/// Makes every file that this process creates private, whichever library creates it. Returns the
/// mask that the process started with, which children get back for their work in a checkout.
pub fn keep_files_private() -> u32 {
    static INHERITED: OnceLock<u32> = OnceLock::new();
    *INHERITED.get_or_init(|| umask(Mode::from_bits_truncate(0o077)).bits())
}

/// Replaces a file so that a reader, or a restart after a power cut, sees all of it or the old one.
pub fn write_whole(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(content)?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        std::io::Result::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// For a file that is worthless after a power cut, and so need not wait for the disk.
pub fn write_plain(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, content).with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_whole(path, &serde_json::to_vec(value)?)
}

/// Of processes that race to create the file, one wins. `false` if it was there.
pub fn write_json_once(path: &Path, value: &impl Serialize) -> Result<bool> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(value)?)?;
        draft.as_file().sync_data()?;
        draft.persist_noclobber(path)?;
        fs::File::open(folder)?.sync_all()
    };
    match write() {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        written => written.map(|()| true).with_context(|| format!("cannot write {}", path.display())),
    }
}

/// `None` if there is no such file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => {
            let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
            serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", path.display()))
        }
    }
}
