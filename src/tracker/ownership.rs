//! One store per tracker.
//!
//! No tracker can settle a race between two claimants, so the store's lock is the only one, and two
//! stores on one tracker would run a task twice. A file in the user's home records the owner.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::config::location::home;
use crate::files::{read_json, write_json, write_json_once};

#[derive(Serialize, Deserialize)]
struct Owner {
    config: PathBuf,
    state: PathBuf,
    /// The id of the owner's store, if that store is shared.
    fleet: Option<String>,
}

/// Fails if another store owns the tracker called `name`. Otherwise, with `take`, records this store as the owner.
pub fn check(config: &Config, fleet: Option<String>, name: &str, take: bool) -> Result<()> {
    // Not under XDG_STATE_HOME, since two identities may differ in exactly that variable.
    let path = home()?
        .join(".local/state/agent-worker.trackers")
        .join(name.replace('/', "+"));
    let state = config.state.path();
    let ours = Owner {
        config: config.path.clone(),
        state: state.canonicalize().unwrap_or_else(|_| state.to_owned()),
        fleet,
    };
    match read_json::<Owner>(&path)? {
        Some(owner)
            if owner.fleet == ours.fleet && (ours.fleet.is_some() || owner.state == ours.state) =>
        {
            Ok(())
        }
        Some(owner) if owner.state != ours.state && owner.state.exists() => bail!(
            "this tracker is worked from {}, which has a store of its own, so a task could run twice; \
             give both one shared store or, if that worker has left the tracker, delete {}",
            owner.config.display(),
            path.display()
        ),
        _ if !take => Ok(()),
        Some(_) => write_json(&path, &ours),
        None if write_json_once(&path, &ours)? => Ok(()),
        // Another worker wrote the file first.
        None => check(config, ours.fleet, name, false),
    }
}
