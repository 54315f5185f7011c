//! How far a run's attempts have got. An attempt is one start of its session or command.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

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
    /// A person has taken the run from its worker, which must leave it alone.
    pub abandoned: bool,
}
