//! What a run is to do, and on which terms. It is frozen at the claim, so that no later edit of
//! the config or of a job file changes a run that is under way.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::extras::TaskSettings;
use super::settings::Settings;
use super::terms::Terms;
use crate::model::ids::TaskId;

/// The kind of work that is asking to start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Want {
    Command,
    JobSession,
    TaskSession,
    /// A person waits for it, so it is not bound to `task_hours`.
    PlanningSession,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub work: Work,
    /// A command job uses only the timeout from these settings.
    pub settings: Settings,
    pub terms: Terms,
    /// Whether the task's session only reads, and proposes the task's steps.
    pub is_planning: bool,
    /// The checkouts that a task names besides its workplace.
    pub further_workplaces: Vec<PathBuf>,
    /// The task that this one builds on.
    pub on: Option<TaskId>,
    /// The tasks that had to be Done first.
    pub after: Vec<TaskId>,
    pub precheck: Option<Vec<String>>,
    /// Whether this is a command that runs concurrently with any other work.
    pub alongside: bool,
    pub job_file: Option<PathBuf>,
    /// Whether the job file has an `env`. The values may be secrets, so they are not stored, but read
    /// from the job file at each start.
    pub has_variables: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// A session on a task, whose text comes from the tracker.
    #[default]
    Task,
    /// A session on a job's prompt.
    Claude { prompt: String },
    /// A plain command, with no session and no journal entry.
    Command { argv: Vec<String> },
    /// Adds a task to the org's tracker. The precheck is its only process.
    Filing(Box<Filing>),
}

/// The task that a job files at each slot.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filing {
    pub title: String,
    pub text: String,
    pub workplace: String,
    pub ready: bool,
    pub settings: TaskSettings,
}

impl Work {
    pub fn is_command(&self) -> bool {
        matches!(self, Self::Command { .. })
    }

    pub fn has_a_session(&self) -> bool {
        matches!(self, Self::Task | Self::Claude { .. })
    }

    pub fn filing(&self) -> Option<&Filing> {
        match self {
            Self::Filing(filing) => Some(filing),
            Self::Task | Self::Claude { .. } | Self::Command { .. } => None,
        }
    }

    pub fn want(&self) -> Want {
        match self {
            Self::Task => Want::TaskSession,
            Self::Claude { .. } => Want::JobSession,
            Self::Command { .. } | Self::Filing(_) => Want::Command,
        }
    }
}
