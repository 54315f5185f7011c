//! The board's links and logins. Each is a file in the state folder, named by the hash of its secret, so that it
//! outlasts the board and a command in another process can add or end one.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::stamp;
use crate::config::state::StateDir;
use crate::files::{create_folder, entries, read_json, remove_folder_now, write_json};

pub const LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);

pub struct Logins {
    links: PathBuf,
    logins: PathBuf,
    /// A file for each port, which holds the origins of the board that listens there. That board keeps it locked.
    boards: PathBuf,
}

/// What is stored of a link or a login.
#[derive(Serialize, Deserialize)]
struct Grant {
    origin: String,
    expires_at: Timestamp,
}

impl Grant {
    fn write(folder: &Path, secret: &str, origin: &str) -> Result<()> {
        let grant = Self {
            origin: origin.to_owned(),
            expires_at: Timestamp::now() + LIFETIME,
        };
        create_folder(folder)?;
        write_json(&folder.join(stamp(secret)), &grant)
    }

    /// `None` if the file is missing or damaged, or the grant has expired.
    fn read(file: &Path) -> Option<Self> {
        let grant: Self = read_json(file).ok()??;
        (Timestamp::now() < grant.expires_at).then_some(grant)
    }
}

pub fn new_secret() -> String {
    let halves = [uuid::Uuid::new_v4(), uuid::Uuid::new_v4()];
    halves.map(|half| half.simple().to_string()).concat()
}

impl Logins {
    pub fn of(state: &StateDir) -> Self {
        let folder = state.board();
        Self {
            links: folder.join("links"),
            logins: folder.join("logins"),
            boards: folder.join("ports"),
        }
    }

    /// Makes a starting board known, until the returned file is dropped. The links of the board before it lapse.
    pub(super) fn register(&self, port: u16, origins: &[String]) -> Result<File> {
        for file in entries(&self.links) {
            if Grant::read(&file).is_none_or(|link| origins.contains(&link.origin)) {
                fs::remove_file(file).ok();
            }
        }
        for file in entries(&self.logins).filter(|file| Grant::read(file).is_none()) {
            fs::remove_file(file).ok();
        }
        let path = self.boards.join(port.to_string());
        create_folder(&self.boards)?;
        write_json(&path, &origins)?;
        let cannot = || format!("cannot lock {}", path.display());
        let file = File::open(&path).with_context(cannot)?;
        file.lock().with_context(cannot)?;
        Ok(file)
    }

    /// A new link for each origin of each running board.
    pub fn new_links(&self) -> Result<Vec<String>> {
        let is_running =
            |path: &PathBuf| File::open(path).is_ok_and(|file| file.try_lock_shared().is_err());
        let mut links = Vec::new();
        for path in entries(&self.boards).filter(is_running) {
            for origin in read_json::<Vec<String>>(&path)?.unwrap_or_default() {
                links.push(self.new_link(&origin)?);
            }
        }
        ensure!(
            !links.is_empty(),
            "no board is running; start one with `agent-worker board`, or see `agent-worker service install --board`"
        );
        Ok(links)
    }

    pub(super) fn new_link(&self, origin: &str) -> Result<String> {
        let token = new_secret();
        Grant::write(&self.links, &token, origin)?;
        Ok(format!("{origin}/login?token={token}"))
    }

    /// `None` if there is no such link, or it is used up.
    pub(super) fn origin_of_link(&self, token: &str) -> Option<String> {
        Some(Grant::read(&self.links.join(stamp(token)))?.origin)
    }

    /// Uses up the link with this token, and makes `cookie` a login.
    pub(super) fn log_in(&self, token: &str, cookie: &str, origin: &str) -> Result<()> {
        Grant::write(&self.logins, cookie, origin)?;
        let link = self.links.join(stamp(token));
        fs::remove_file(&link).with_context(|| format!("cannot remove {}", link.display()))
    }

    pub(super) fn is_a_login(&self, cookie: &str) -> bool {
        Grant::read(&self.logins.join(stamp(cookie))).is_some()
    }

    /// Ends every login, and every link that could begin one.
    pub fn end_all(&self) -> Result<()> {
        for folder in [&self.links, &self.logins] {
            if folder.exists() {
                remove_folder_now(folder)
                    .with_context(|| format!("cannot remove {}", folder.display()))?;
            }
        }
        Ok(())
    }
}
