//! What the lifecycle is told, and what it answers.

use std::time::Duration;

use jiff::Timestamp;

use crate::jobs::queries::UnusedSlot;
use crate::limits::decision::Refusal;
use crate::model::outbox::Owed;
use crate::model::run::{AttemptResult, Phase, Run};
use crate::model::task::Stage;
use crate::verify::inspection::Inspection;

/// What holds for a run from start to end.
#[derive(Debug, Clone, Copy, Default)]
pub struct Policy {
    /// How long the tracker may take to show a write.
    pub lag: Duration,
    /// How long the tracker may work on a write whose answer never came.
    pub longest_write: Duration,
    pub max_resumes: u32,
    /// Before the first resume that needs a pause. Later ones are longer.
    pub first_pause: Duration,
}

/// What has been observed since the worker picked the run up. `None` is "not looked at yet".
/// A look that fails leaves no fact, so "could not tell" is never taken for an answer.
#[derive(Debug, Clone, Default)]
pub struct Facts {
    pub policy: Policy,
    /// Since when no write can have been on its way: the worker's start on this run, or its last
    /// failure.
    pub quiet_since: Timestamp,
    pub task: Option<Sighting>,
    pub admitted: Option<Result<(), Refusal>>,
    pub precheck: Option<Precheck>,
    /// Whether the next attempt's files are in place, or the verdict on a run that cannot start.
    pub prepared: Option<Result<(), AttemptResult>>,
    pub child: Option<Child>,
    pub inspection: Option<Inspection>,
    /// What has been left in the run's folder.
    pub folder: Option<FolderContents>,
    /// Whether the journal has the session's entry or, once that is settled, the first owed write.
    pub lookup: Option<Lookup>,
}

impl Facts {
    /// Time has passed, so everything must be looked at again.
    pub fn expire(&mut self) {
        *self = Self {
            policy: self.policy,
            quiet_since: self.quiet_since,
            ..Self::default()
        };
    }

    /// Notes a commit with no effect. A run that is to resume must be admitted and prepared anew.
    pub fn committed(&mut self, run: &Run) {
        if run.phase == Phase::Waiting {
            self.expire();
        }
    }

    /// Notes an effect that got an answer. `applied` is `false` for a move that was refused.
    pub fn record(&mut self, effect: Effect, applied: bool, now: Timestamp) {
        match effect {
            Effect::Move { to, .. } => {
                self.task = applied.then_some(Sighting {
                    stage: Some(to),
                    asked_at: now,
                })
            }
            Effect::Launch => self.expire(),
            Effect::Create(_) => self.lookup = Some(Lookup::Found),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Sighting {
    /// `None` if the task is gone.
    pub stage: Option<Stage>,
    pub asked_at: Timestamp,
}

/// What came of a job's precheck.
#[derive(Debug, Clone)]
pub enum Precheck {
    Passed,
    NotToRun(UnusedSlot),
    /// It broke, ran out of time or was cancelled.
    Failed(Box<AttemptResult>),
}

#[derive(Debug, Clone)]
pub enum Child {
    /// The attempt was prepared, and provably never began.
    Unstarted,
    Alive,
    /// Nothing of the attempt lives any more.
    Ended(Box<AttemptResult>),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct FolderContents {
    /// From the `journal` tool.
    pub account: bool,
    pub proposals: usize,
    /// A person has asked for the run to end.
    pub cancelled: bool,
}

#[derive(Debug, Clone)]
pub enum Lookup {
    Found,
    Absent {
        asked_at: Timestamp,
    },
    /// The tracker will not show or take it, for this reason.
    Refused(String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    ReadTask,
    Admit,
    Precheck,
    Prepare,
    ProbeChild,
    AwaitChild,
    Inspect,
    ReadFolder,
    LookUpEntry,
    LookUp(Owed),
    /// Store this row and, only once it is stored, cause the effect.
    Commit(Box<Run>, Option<Effect>),
    /// Remove the run of a job that has nothing to do, as if it had never been.
    Discard(UnusedSlot),
    /// Nothing can be concluded before this time.
    Wait(Timestamp),
    /// Nothing can be done in this pass.
    Park,
    Done,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Move { from: Stage, to: Stage },
    Launch,
    Create(Owed),
}
