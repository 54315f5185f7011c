//! Runs whose last step failed. A later pass retries each after a growing backoff, so none blocks the worker.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::model::clock::backoff;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const MAX_RETRY: Duration = Duration::from_mins(2);

struct Stuck {
    failed_at: Timestamp,
    retry_at: Instant,
    strikes: u32,
    message: String,
}

/// The stuck runs, keyed by run id.
#[derive(Default)]
pub struct StuckRuns(HashMap<String, Stuck>);

impl StuckRuns {
    /// The backoff is at least the tracker's `lag`. An earlier lookup could not tell whether the failed
    /// write took effect.
    pub fn note_failure(&mut self, run_id: &str, message: String, lag: Duration) {
        let strikes = self.0.get(run_id).map_or(0, |stuck| stuck.strikes + 1);
        let rest = backoff(FIRST_RETRY, strikes).min(MAX_RETRY).max(lag);
        let stuck = Stuck {
            failed_at: Timestamp::now(),
            retry_at: Instant::now() + rest,
            strikes,
            message,
        };
        self.0.insert(run_id.to_owned(), stuck);
    }

    pub fn forget(&mut self, run_id: &str) {
        self.0.remove(run_id);
    }

    pub fn failed_at(&self, run_id: &str) -> Option<Timestamp> {
        self.0.get(run_id).map(|stuck| stuck.failed_at)
    }

    /// The run's last failure, if it is too soon to try again.
    pub fn resting(&self, run_id: &str) -> Option<&str> {
        let stuck = self.0.get(run_id)?;
        (Instant::now() < stuck.retry_at).then_some(stuck.message.as_str())
    }
}
