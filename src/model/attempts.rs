//! How far a run's attempts have got. An attempt is one start of its session or command.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::run::Flag;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempts {
    /// How many were launched. It is also the name of the latest one's folder.
    pub count: u32,
    /// Whether any of them called a tool.
    pub worked: bool,
    /// The running time of all of them.
    pub ran: Duration,
    /// How many of `max_resumes` are used.
    pub resumes: u32,
    pub resume_at: Option<Timestamp>,
    /// Why the next attempt resumes the session. With none, it starts one.
    pub interruption: Option<String>,
    /// What the next attempt is to mend, in place of going on.
    pub repair: Option<String>,
    /// Whether the finished work has been held against the terms.
    pub inspected: bool,
    /// When the cost last grew.
    pub spent_at: Option<Timestamp>,
    /// For each earlier time at which it spent: that time, and the dollars that it had come to.
    pub earlier_totals: Vec<(Timestamp, f64)>,
    /// A person has taken the run from its worker, which must leave it alone.
    pub abandoned: bool,
    /// Whether `repair` holds a second opinion's findings, and not a check's output.
    pub is_repair_for_findings: bool,
    /// While it is set, each new attempt is the reader's and not the author's.
    pub consultation: Option<Consultation>,
    /// The attempts that were a reader's, each with how many repairs had come before it.
    pub of_readers: BTreeMap<u32, u32>,
}

/// A second opinion that is being asked for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Consultation {
    /// What the inspection had found by then. It counts only if no repair follows.
    pub flags: Vec<(Flag, String)>,
    pub remarks: Vec<String>,
    /// The running time of its attempts.
    pub ran: Duration,
    /// Why its session did not read to the end, once it has ended so.
    pub failure: Option<String>,
}

impl Attempts {
    /// When it spent each part of its `total` in dollars. A run may wait for days between attempts,
    /// and what has left a budget's window must not come back into it.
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

    /// The numbers of those that did the work, oldest first.
    pub fn of_author(&self) -> impl DoubleEndedIterator<Item = u32> {
        (1..=self.count).filter(|number| !self.of_readers.contains_key(number))
    }
}
