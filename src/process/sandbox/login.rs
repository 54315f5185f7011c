//! A session's copy of a stored login, which its keeper keeps up to date.
//!
//! A refresh token works only once, so a session that used it would log the owner out. The copy therefore has none. The
//! copy is on a tmpfs, and disappears with the sandbox.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{AtFlags, Mode, OFlags, openat, renameat, unlinkat};
use serde_json::Value;

use super::tools::secrets::remove_keys;
use crate::files::untrusted;
use crate::process::redact::Redactor;

/// The name of the login file in the CLI's folder.
pub const FILE: &str = ".credentials.json";
const DRAFT: &str = ".credentials.new";
const MAX_BYTES: u64 = 1 << 20;
const INTERVAL: Duration = Duration::from_millis(200);

/// Reads a login and strips its refresh tokens. `None` if the file is missing or half written.
pub fn read(file: &Path) -> Option<Value> {
    let mut login = untrusted::json(&file.canonicalize().ok()?, MAX_BYTES)?;
    // Remove them at any depth, since the logins of MCP servers have refresh tokens too.
    remove_keys(&mut login, &|key| key == "refreshToken");
    Some(login)
}

pub fn access_tokens(login: &Value) -> Vec<&str> {
    let within = login
        .as_object()
        .into_iter()
        .flat_map(|object| object.values());
    let mut tokens: Vec<&str> = within.flat_map(access_tokens).collect();
    tokens.extend(login["accessToken"].as_str());
    tokens
}

/// Copies the owner's login `file` into the sandbox's `folder` whenever the file changes. The CLI uses the new copy
/// from its next request on.
pub async fn follow(
    file: &Path,
    mut copied: Value,
    folder: &OwnedFd,
    redactor: &Redactor,
) -> Infallible {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if let Some(login) = read(file).filter(|login| *login != copied) {
            redactor.add(access_tokens(&login));
            if replace(folder, &login).is_ok() {
                copied = login;
            }
        }
    }
}

/// Replaces the copy without following links, since the session can write to `folder`.
fn replace(folder: &OwnedFd, login: &Value) -> io::Result<()> {
    unlinkat(folder, DRAFT, AtFlags::empty()).ok();
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let draft = openat(folder, DRAFT, flags, Mode::RUSR | Mode::WUSR)?;
    File::from(draft).write_all(login.to_string().as_bytes())?;
    Ok(renameat(folder, DRAFT, folder, FILE)?)
}
