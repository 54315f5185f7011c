//! A task, as any tracker presents it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::ids::TaskId;

pub const MAX_TEXT_BYTES: usize = 1 << 20;
pub const MAX_TITLE_CHARS: usize = 500;
/// Small enough for every tracker to accept in one request.
pub const MAX_COMMENT_BYTES: usize = 60 << 10;
/// The limit per run, so that a session in a loop cannot flood the tracker.
pub const MAX_PROPOSALS: usize = 20;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    Unreleased,
    /// The worker may run the task. Only a person sets this stage, except when the worker undoes its own claim.
    Ready,
    InProgress,
    Review,
    Done,
}

impl Stage {
    pub const OPEN: [Self; 4] = [
        Self::Unreleased,
        Self::Ready,
        Self::InProgress,
        Self::Review,
    ];
    pub const ALL: [Self; 5] = [
        Self::Unreleased,
        Self::Ready,
        Self::InProgress,
        Self::Review,
        Self::Done,
    ];

    /// As in "the task is …".
    pub fn worded(self) -> String {
        match self {
            Self::InProgress => "in progress".to_owned(),
            Self::Review => "in review".to_owned(),
            _ => self.to_string(),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Task {
    pub id: TaskId,
    pub title: String,
    pub status: Stage,
    /// 1 runs first. A task with none comes after all that have one.
    pub priority: Option<u32>,
    /// The tasks that must be Done first.
    pub after: Vec<TaskId>,
    /// The task whose change this one builds on. That task need not be Done first.
    pub on: Option<TaskId>,
    /// The workplace as the task names it, if the task names it directly.
    pub workplace: Option<String>,
    pub created_at: Timestamp,
}

#[derive(Debug, Clone, Default)]
pub struct NewTask {
    pub title: String,
    pub body: String,
    /// If empty, whoever releases the task chooses the workplace.
    pub workplace: String,
    /// An existing task to copy the workplace from, for trackers on which a workplace is more than a name.
    pub beside: Option<TaskId>,
    pub ready: bool,
    /// A session wrote the text, so a tracker may truncate it and must not let it mention anybody.
    pub is_proposal: bool,
    pub priority: Option<u32>,
    pub links: Links,
}

/// The tasks that a task follows, each by its full id.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Links {
    pub after: Vec<TaskId>,
    pub on: Option<TaskId>,
}

impl Links {
    pub fn ids(&self) -> impl Iterator<Item = &TaskId> {
        self.after.iter().chain(&self.on)
    }
}

impl Task {
    /// The Ready tasks run in the order of this key: plans first, and then by priority and age. Tasks that were added at
    /// once go by their numbers.
    pub fn place_in_queue(&self, is_a_plan: bool) -> impl Ord + use<> {
        let priority = self.priority.unwrap_or(u32::MAX);
        let number = self
            .id
            .rsplit('#')
            .next()
            .and_then(|number| number.parse::<u64>().ok());
        (!is_a_plan, priority, self.created_at, number)
    }

    pub fn links(&self) -> Links {
        Links {
            after: self.after.clone(),
            on: self.on.clone(),
        }
    }
}

/// A person's edit of a task. A field that is `None` is left unchanged.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TaskEdit {
    pub title: Option<String>,
    pub body: Option<String>,
    pub workplace: Option<String>,
    pub priority: Option<Priority>,
    pub links: Option<Links>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Priority {
    Number(u32),
    Unset,
}

impl Priority {
    pub fn number(self) -> Option<u32> {
        match self {
            Self::Number(number) => Some(number),
            Self::Unset => None,
        }
    }
}

/// One of several tasks that are added together.
#[derive(Debug, Clone)]
pub struct BatchItem {
    pub task: NewTask,
    /// Whether it builds on the item before it, which has no id yet.
    pub is_on_previous: bool,
}

/// A task that a session suggests, through the `propose_task` tool.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct Proposal {
    /// One line that says what is to be done.
    pub title: String,
    /// Why, and all that a session with no other context needs to do it.
    pub body: String,
    /// The number of an earlier proposal of this session, if this one needs that one's work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "usize")]
    pub on: Option<usize>,
}

/// The last line of a proposal's text begins with this, and ends with its session's token.
pub const PROPOSAL_CREDIT: &str = "Proposed by ";

/// The id of the run that proposed the task, if `text` is the text of a proposal.
pub fn proposing_run(text: &str) -> Option<String> {
    let credit = text
        .lines()
        .rfind(|line| line.starts_with(PROPOSAL_CREDIT))?;
    super::journal::sessions_in(credit).last()
}

/// A proposal's text without its last line, which says who proposed it.
pub fn without_credit(text: &str) -> &str {
    text.rsplit_once(&format!("\n{PROPOSAL_CREDIT}"))
        .map_or(text, |(words, _)| words)
        .trim()
}

/// Validates a task's title and body. Returns the title folded onto one line, or what is wrong.
pub fn checked_title(title: &str, body: &str) -> Result<String, String> {
    let title = title.split_whitespace().collect::<Vec<_>>().join(" ");
    if title.is_empty() || title.chars().count() > MAX_TITLE_CHARS {
        return Err(format!(
            "a title needs 1 to {MAX_TITLE_CHARS} characters; put longer text in the body"
        ));
    }
    if body.len() > MAX_TEXT_BYTES {
        return Err("the task's text is larger than the limit of 1 MiB; shorten it".to_owned());
    }
    Ok(title)
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Comment {
    pub text: String,
    pub created_at: Timestamp,
}
