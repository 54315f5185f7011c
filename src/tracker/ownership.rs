//! One store per tracker.
//!
//! No tracker can settle a race between two claimants, so the store's lock is the only one, and two
//! stores on one tracker would run a task twice. A note in the user's home says whose it is.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::config::location::home;
use crate::config::state::{read_json, write_json};

#[derive(Serialize, Deserialize)]
struct Owner {
    config: PathBuf,
    state: PathBuf,
}

/// Fails if the tracker called `name` is another store's. With `take`, it otherwise becomes ours.
pub fn check(config: &Config, name: &str, take: bool) -> Result<()> {
    // Not XDG_STATE_HOME, which may be the very thing that sets two identities apart.
    let folder = home()?.join(".local/state/agent-worker.trackers");
    let (path, state) = (folder.join(name.replace('/', "+")), config.state.path());
    let ours = Owner { config: config.path.clone(), state: state.canonicalize().unwrap_or_else(|_| state.to_owned()) };
    match read_json::<Owner>(&path)? {
        Some(owner) if owner.state == ours.state => Ok(()),
        Some(owner) if owner.state.exists() => bail!(
            "this tracker is worked from {}, which has a store of its own, so a task could run twice; \
             give both one shared store or, if that worker has left the tracker, delete {}",
            owner.config.display(),
            path.display()
        ),
        _ if !take => Ok(()),
        Some(_) => write_json(&path, &ours),
        None => {
            let note = || {
                fs::create_dir_all(&folder)?;
                let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
                draft.write_all(&serde_json::to_vec(&ours)?)?;
                draft.as_file().sync_data()?;
                anyhow::Ok(draft.persist_noclobber(&path)?)
            };
            match note() {
                // Another worker was a moment quicker.
                Err(_) if path.exists() => check(config, name, false),
                noted => noted.map(drop).with_context(|| format!("cannot write {}", path.display())),
            }
        }
    }
}
