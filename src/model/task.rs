//! A task, as any tracker presents it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const MAX_TEXT_BYTES: usize = 1 << 20;
pub const MAX_TITLE_CHARS: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    Unreleased,
    /// The gate. Only a person opens it, except when the worker undoes its own claim.
    Ready,
    InProgress,
    Review,
    Done,
}

#[derive(Debug, Clone, Serialize)]
pub struct Task {
    pub id: String,
    pub title: String,
    pub status: Stage,
    /// 1 runs first. A task with none comes after all that have one.
    pub priority: Option<u32>,
    /// The tasks that must be Done first.
    pub after: Vec<String>,
    /// The workplace as the task names it, if the task names it directly.
    pub workplace: Option<String>,
    pub created_at: Timestamp,
}

#[derive(Debug, Clone)]
pub struct NewTask {
    pub title: String,
    pub body: String,
    pub workplace: String,
    pub ready: bool,
    pub priority: Option<u32>,
    pub after: Option<String>,
}
