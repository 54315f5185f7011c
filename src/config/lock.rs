//! One worker per state folder.
//!
//! The lock is an open-file-description lock. It is released when its process dies, so it is never stale. It can be
//! queried without being taken, so `status` never keeps a worker from starting.

use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::state::StateDir;

const WHOLE_FILE: libc::flock = libc::flock {
    l_type: libc::F_WRLCK as _,
    l_whence: libc::SEEK_SET as _,
    l_start: 0,
    l_len: 0,
    l_pid: 0,
};

const RETRY: Duration = Duration::from_millis(50);

/// An operation that only one process may do at a time.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Turn {
    /// Accepting or rejecting.
    Decision,
    /// Moving caches between worktrees.
    Caches,
}

impl StateDir {
    /// Takes the worker lock, which is held until the returned file is dropped.
    pub fn take_lock(&self, command: &str) -> Result<File> {
        self.create()?;
        let path = self.path().join("worker.lock");
        let cannot = || format!("cannot lock {}", path.display());
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
            .with_context(cannot)?;
        match fcntl(&file, FcntlArg::F_OFD_SETLK(&WHOLE_FILE)) {
            Err(Errno::EAGAIN | Errno::EACCES) => {
                let holder = self
                    .lock_holder()
                    .filter(|name| !name.is_empty())
                    .unwrap_or_else(|| "another worker".into());
                bail!(
                    "the state folder {} is held by {holder}; wait for it, or stop it",
                    self.path().display()
                );
            }
            locked => locked.with_context(cannot)?,
        };
        let name = format!(
            "`agent-worker {command}` (pid {}, since {:.0})",
            std::process::id(),
            jiff::Timestamp::now()
        );
        // The holder's name is only informative, so a full disk is no reason to fail here.
        file.set_len(0)
            .and_then(|()| file.write_all(name.as_bytes()))
            .ok();
        Ok(file)
    }

    /// Waits for the lock of `turn`, which is held until the returned file is dropped.
    pub async fn wait_for_turn(&self, turn: Turn) -> Result<File> {
        loop {
            if let Some(lock) = self.try_turn(turn)? {
                return Ok(lock);
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    /// Takes the lock of `turn`, or returns `None` if another process holds it.
    pub fn try_turn(&self, turn: Turn) -> Result<Option<File>> {
        self.create()?;
        let path = self.path().join(format!("{turn}.lock"));
        let cannot = || format!("cannot lock {}", path.display());
        let file = File::create(&path).with_context(cannot)?;
        match fcntl(&file, FcntlArg::F_OFD_SETLK(&WHOLE_FILE)) {
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(None),
            locked => locked.map(|_| Some(file)).with_context(cannot),
        }
    }

    /// A description of the worker that holds this folder's lock, if any.
    pub fn lock_holder(&self) -> Option<String> {
        let path = self.path().join("worker.lock");
        let mut question = WHOLE_FILE;
        fcntl(
            File::open(&path).ok()?,
            FcntlArg::F_OFD_GETLK(&mut question),
        )
        .ok()?;
        (i32::from(question.l_type) != libc::F_UNLCK)
            .then(|| fs::read_to_string(path).unwrap_or_default())
    }
}
