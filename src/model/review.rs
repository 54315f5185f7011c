//! A person's decision on a task's work.

use serde::{Deserialize, Serialize};

use super::change::{Change, Rework, State};

/// A decision applies to the run on which it was made, and to earlier runs that have no decision of their own.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Accepted,
    Rejected,
    /// The task is to start again from scratch.
    Discarded,
    /// The task is Done, but nobody has accepted or rejected its work.
    Closed,
}

impl Decision {
    pub fn on(change: &Change) -> Option<Self> {
        match change.state() {
            State::Accepted => Some(Self::Accepted),
            State::Rejected => Some(Self::Rejected),
            State::Closed => Some(Self::Closed),
            State::Discarded => Some(Self::Discarded),
            State::Proposed => None,
            State::Open => (change.rework() == Some(Rework::Fresh)
                && !change.has_an_open_pull_request())
            .then_some(Self::Discarded),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct Review {
    pub run_id: String,
    /// `None` if the task was only sent back.
    pub decision: Option<Decision>,
    /// Where the change landed, such as "1a2b3c4 on main".
    pub landing: Option<String>,
    pub words: Option<String>,
    /// In milliseconds.
    pub written_at: Option<i64>,
}
