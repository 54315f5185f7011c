//! One store per tracker.
//!
//! No tracker can settle a race between two claimants, so the store's lock is the only one, and two
//! stores on one tracker would run a task twice. A note in the user's home says whose it is.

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
    /// The id of its store, if that is shared.
    fleet: Option<String>,
}

/// Fails if the tracker called `name` is another store's. With `take`, it otherwise becomes ours.
pub fn check(config: &Config, fleet: Option<String>, name: &str, take: bool) -> Result<()> {
    // Not XDG_STATE_HOME, which may be the very thing that sets two identities apart.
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
        // Another worker was a moment quicker.
        None => check(config, ours.fleet, name, false),
    }
}
