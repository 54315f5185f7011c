//! The lifecycle's inputs (facts) and outputs (steps).

use std::time::Duration;

use jiff::Timestamp;

use crate::jobs::queries::UnusedSlot;
use crate::limits::decision::Refusal;
use crate::model::outbox::Owed;
use crate::model::run::{AttemptResult, Phase, Run};
use crate::model::task::Stage;
use crate::verify::inspection::Inspection;

/// The settings that stay fixed for the whole run.
#[derive(Debug, Clone, Copy, Default)]
pub struct Policy {
    /// How long the tracker may take to show a write.
    pub lag: Duration,
    /// How long the tracker may keep processing a write whose response never arrived.
    pub longest_write: Duration,
    pub max_resumes: u32,
    /// The pause before the first resume that needs one. Later pauses are longer.
    pub first_pause: Duration,
}

/// What has been observed since the worker picked the run up. `None` means "not checked yet".
/// A failed check records nothing, so "could not tell" is never mistaken for an answer.
#[derive(Debug, Clone, Default)]
pub struct Facts {
    pub policy: Policy,
    /// The time since which this worker has had no write in flight: when it picked the run up, or its
    /// last failure.
    pub quiet_since: Timestamp,
    pub task: Option<Sighting>,
    pub admitted: Option<Result<(), Refusal>>,
    pub precheck: Option<Precheck>,
    /// `Ok` once the next attempt is prepared, or the result of a run that cannot start.
    pub prepared: Option<Result<(), AttemptResult>>,
    pub child: Option<Child>,
    pub inspection: Option<Inspection>,
    /// What has been left in the run's folder.
    pub folder: Option<FolderContents>,
    /// Whether the tracker has the session's journal entry or, once that is settled, the first pending write.
    pub lookup: Option<Lookup>,
}

impl Facts {
    /// Forgets all observations, since time has passed and they may be stale.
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

    /// Records the result of an effect. `applied` is `false` for a move that was refused.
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

/// The result of a job's precheck.
#[derive(Debug, Clone)]
pub enum Precheck {
    Passed,
    NotToRun(UnusedSlot),
    /// The precheck failed, timed out or was cancelled.
    Failed(Box<AttemptResult>),
}

#[derive(Debug, Clone)]
pub enum Child {
    /// The attempt was prepared, and provably never began.
    Unstarted,
    Alive,
    /// All of the attempt's processes have ended.
    Ended(Box<AttemptResult>),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct FolderContents {
    /// The session has submitted an entry through the `journal` tool.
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
    /// The tracker refuses the lookup or the write, for this reason.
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
    /// Store this row, and only then perform the effect.
    Commit(Box<Run>, Option<Effect>),
    /// Delete the run of a job that stopped at its precheck, leaving no trace of the run.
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
