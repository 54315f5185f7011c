//! The writes that a run still has to make to its tracker.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outbox {
    /// The pending writes, in the order in which they are sent.
    pub owed: Vec<Owed>,
    /// How many times the first pending write has been sent.
    pub sends: u32,
    /// When this phase last sent a tracker write that may or may not have arrived.
    pub sent_at: Option<Timestamp>,
    /// How many times in this phase the tracker has refused to show or to move the task.
    pub refusals: u32,
    /// The run's journal entry is kept in the store instead of going to the tracker.
    pub is_entry_kept: bool,
}

/// Something that the worker has to create on the tracker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owed {
    /// The journal entry that the session wrote through the `journal` tool.
    Account,
    Draft,
    /// The task that the session proposed at this index.
    Proposal(usize),
    Receipt,
    /// The task that a job files.
    Filing,
}

impl Owed {
    /// Whether this is the run's journal entry, which the store keeps if the tracker refuses it.
    pub fn is_required(self) -> bool {
        matches!(self, Self::Account | Self::Draft)
    }

    /// Whether this write is retried without limit while the tracker fails. A refusal still ends the retries.
    pub fn is_retried_indefinitely(self) -> bool {
        self.is_required() || self == Self::Filing
    }
}
