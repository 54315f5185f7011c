//! A lock per checkout, so that a session and an `alongside` command never use one at the same time.
//! Otherwise the command's edits would end up in the session's diff.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::Config;
use crate::model::run::Run;
use crate::process::parent::WaitContext;

/// The semaphore permits of each checkout. A command takes one, and a session takes them all.
const PLACES: u32 = 1 << 16;
/// How often a waiting run tells the watchdog that it is not stuck.
const PROGRESS_INTERVAL: Duration = Duration::from_mins(1);

/// The semaphore of each checkout in use, keyed by the repository's root.
#[derive(Default)]
pub struct Checkouts(HashMap<PathBuf, Arc<Semaphore>>);

/// The checkouts that one run has to lock.
pub struct CheckoutUse {
    run_name: String,
    places: u32,
    checkouts: Vec<(PathBuf, Arc<Semaphore>)>,
}

impl Checkouts {
    pub fn locks_for(&mut self, config: &Config, run: &Run) -> CheckoutUse {
        self.0.retain(|_, places| Arc::strong_count(places) > 1);
        let top = |folder: &std::path::Path| config.repository_of(&folder.canonicalize().ok()?);
        let tops: BTreeSet<PathBuf> = run.folders().filter_map(top).collect();
        let mut checkouts = Vec::new();
        for top in tops {
            let empty = || Arc::new(Semaphore::new(PLACES as usize));
            let places = self.0.entry(top.clone()).or_insert_with(empty);
            checkouts.push((top, places.clone()));
        }
        CheckoutUse {
            run_name: format!("run {} ({})", run.short_id(), run.name()),
            places: if run.has_a_session() { PLACES } else { 1 },
            checkouts,
        }
    }
}

impl CheckoutUse {
    /// Locks the checkouts until the result is dropped. A cancelled run stops waiting for them, since
    /// it will start nothing.
    pub async fn enter(self, parent: &WaitContext) -> Vec<OwnedSemaphorePermit> {
        let mut taken = Vec::new();
        for (top, places) in self.checkouts {
            if places.available_permits() < self.places as usize {
                tracing::info!(
                    "{} waits for another run to leave {}",
                    self.run_name,
                    top.display()
                );
            }
            tokio::select! {
                biased;
                places = places.acquire_many_owned(self.places) => taken.extend(places),
                () = parent.cancelled() => break,
                () = keep_reporting(parent) => {}
            }
        }
        taken
    }
}

async fn keep_reporting(parent: &WaitContext) {
    loop {
        parent.expect(PROGRESS_INTERVAL);
        tokio::time::sleep(PROGRESS_INTERVAL).await;
    }
}
