//! Whether a change merges onto the current tip of its branch.

use serde::{Deserialize, Serialize};

use crate::model::text::some_of;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outlook {
    Merges,
    /// The merge conflicts in these files.
    Conflicts(Vec<String>),
    /// The result could not be determined, for this reason.
    Unknown(String),
}

impl Outlook {
    pub fn is_mergeable(&self) -> Option<bool> {
        match self {
            Self::Merges => Some(true),
            Self::Conflicts(_) => Some(false),
            Self::Unknown(_) => None,
        }
    }
}

impl std::fmt::Display for Outlook {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Merges => formatter.write_str("yes"),
            Self::Conflicts(paths) => {
                write!(formatter, "no, conflicts in {}", some_of(paths))
            }
            Self::Unknown(reason) => write!(formatter, "unknown: {reason}"),
        }
    }
}
