//! What a person made of a task's work.

use serde::{Deserialize, Serialize};

use super::change::{Change, Resolution, Rework};

/// It holds for the run on which it was taken, and for the earlier ones that have none.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Accepted,
    Rejected,
    /// The task is to start again from nothing.
    Discarded,
    /// The task is Done, and nobody has said whether its work was taken.
    Closed,
}

impl Decision {
    pub fn on(change: &Change) -> Option<Self> {
        match change.resolution {
            Some(Resolution::Accepted) => Some(Self::Accepted),
            Some(Resolution::Rejected) => Some(Self::Rejected),
            None if change.rework == Some(Rework::Fresh) => Some(Self::Discarded),
            None => change.closed_at.map(|_| Self::Closed),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct Review {
    pub run_id: String,
    /// `None` if the task was only sent back.
    pub decision: Option<Decision>,
    /// As in "1a2b3c4 on main".
    pub landing: Option<String>,
    pub words: Option<String>,
    /// In milliseconds.
    pub written_at: Option<i64>,
}
