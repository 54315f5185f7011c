//! A workplace in which no worktree could be set up. No task is at fault, so the workplace's tasks stay
//! Ready and the setup is retried with backoff.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::terms::{Isolation, Terms};
use crate::model::clock::is_in_the_future;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BrokenWorkplace {
    pub path: PathBuf,
    /// What failed at the last try.
    pub detail: String,
    /// The run that made that try.
    pub run: String,
    /// The `setup` command that was configured at that try.
    pub setup: Option<Vec<String>>,
    /// How many tries in a row have failed.
    pub strikes: u32,
    pub failed_at: Timestamp,
    pub retry_at: Timestamp,
}

impl BrokenWorkplace {
    /// Whether it is too soon to retry. If `isolation` or `setup` has changed, the retry is due at once.
    pub fn is_backing_off(&self, terms: &Terms, now: Timestamp) -> bool {
        let has_same_terms = terms.isolation == Isolation::Worktree && terms.setup == self.setup;
        has_same_terms && now < self.retry_at && !is_in_the_future(self.failed_at, now)
    }
}
