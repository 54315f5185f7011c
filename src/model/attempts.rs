//! How far a run's attempts have got. An attempt is one start of its session or command.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::run::Flag;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempts {
    /// How many attempts were launched. This number is also the name of the latest attempt's folder.
    pub count: u32,
    /// Whether any attempt called a tool.
    pub worked: bool,
    /// The total running time of all attempts.
    pub ran: Duration,
    /// How many of `max_resumes` are used.
    pub resumes: u32,
    pub resume_at: Option<Timestamp>,
    /// Why the next attempt resumes the session. If `None`, it starts a new session.
    pub interruption: Option<String>,
    /// What the next attempt must fix, instead of continuing the task.
    pub repair: Option<String>,
    /// Whether the finished work has been checked against the run's terms.
    pub inspected: bool,
    /// When the cost last grew.
    pub spent_at: Option<Timestamp>,
    /// The earlier times at which the cost grew, each with the running total in dollars at that time.
    pub earlier_totals: Vec<(Timestamp, f64)>,
    /// A person has taken the run from its worker, which must leave it alone.
    pub abandoned: bool,
    /// Whether `repair` holds a second opinion's findings rather than a check's output.
    pub is_repair_for_findings: bool,
    /// While this is set, each new attempt runs the reader's session instead of the author's.
    pub consultation: Option<Consultation>,
    /// The reader's attempts: maps an attempt's number to the number of repairs that came before it.
    pub of_readers: BTreeMap<u32, u32>,
}

/// A second opinion that is in progress.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Consultation {
    /// The flags that the inspection had raised when the opinion was requested. They apply only if no repair follows.
    pub flags: Vec<(Flag, String)>,
    pub remarks: Vec<String>,
    /// The total running time of the reader's attempts.
    pub ran: Duration,
    /// Why the reader's session ended before it finished the review, if it did.
    pub failure: Option<String>,
}

impl Attempts {
    /// Splits `total` (in dollars) by when each part was spent. A run may wait for days between
    /// attempts, and spending that has left a budget's window must not count in it again.
    pub fn spending(&self, last_spent_at: Timestamp, total: f64) -> Vec<(Timestamp, f64)> {
        let mut parts = Vec::new();
        let mut counted = 0.0;
        for (time, total_then) in &self.earlier_totals {
            // An estimate may have been higher than the price that came later.
            let total_then = total_then.min(total).max(counted);
            parts.push((*time, total_then - counted));
            counted = total_then;
        }
        parts.push((last_spent_at, total - counted));
        parts
    }

    /// The numbers of the author's attempts (as opposed to the reader's), oldest first.
    pub fn of_author(&self) -> impl DoubleEndedIterator<Item = u32> {
        (1..=self.count).filter(|number| !self.of_readers.contains_key(number))
    }
}
