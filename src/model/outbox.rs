//! What a run still owes its tracker.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outbox {
    /// In the order in which they are written.
    pub owed: Vec<Owed>,
    /// How often the first of them was sent.
    pub sends: u32,
    /// When this phase last sent a tracker write whose fate may be unknown.
    pub sent_at: Option<Timestamp>,
    /// How often, in this phase, the tracker has refused to show the task or to move it.
    pub refusals: u32,
    /// The tracker does not get the run's entry, and the store keeps it.
    pub is_entry_kept: bool,
}

/// Something that the worker has to create on the tracker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owed {
    /// The session's own words, left through the `journal` tool.
    Account,
    Draft,
    /// The task that the session proposed at this index.
    Proposal(usize),
    Receipt,
    /// The task that a job files.
    Filing,
}

impl Owed {
    /// Whether it is the run's entry, which the store keeps if the tracker refuses it.
    pub fn is_required(self) -> bool {
        matches!(self, Self::Account | Self::Draft)
    }

    /// Whether it is sent again however often the tracker fails, unless the tracker refuses it.
    pub fn outlasts_an_outage(self) -> bool {
        self.is_required() || self == Self::Filing
    }
}
