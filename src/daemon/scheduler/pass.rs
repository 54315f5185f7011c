//! One pass of the scheduler: its context, and what it has done.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::problems::Problems;
use crate::change::Changes;
use crate::config::Org;
use crate::jobs::timetable::NextJob;
use crate::limits::decision::Refusal;
use crate::limits::holds;
use crate::model::clock::time_until;
use crate::model::plan::Want;
use crate::model::run::{Outcome, Phase, Run};
use crate::process::parent::WaitContext;
use crate::resources::Resources;
use crate::run::Shutdown;

/// The longest sleep while the store is unreachable. A shorter poll interval replaces it.
const RECONNECT_INTERVAL: Duration = Duration::from_secs(5);
const AFTER_A_SETBACK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct SchedulerPass {
    /// The runs that the pass worked on, in the state that it left them in.
    pub runs: Vec<Run>,
    /// What the pass failed to do. Each error has been logged.
    pub errors: Vec<String>,
    /// What kept something from starting.
    pub refusals: Vec<Refusal>,
    /// Nothing could start, since the store could not be used.
    pub has_store_failed: bool,
    /// The database was unreachable, so a later retry may succeed.
    pub is_store_unreachable: bool,
    /// The next job as of the start of the pass, so that the worker does not sleep through a slot due since.
    pub next_job: Option<NextJob>,
}

impl SchedulerPass {
    /// An `alongside` job may run thousands of times during one session, so only its last successful run
    /// and its last failed run are kept.
    pub fn add_run(&mut self, run: Run) {
        if run.plan.alongside {
            let is_alike =
                |other: &Run| other.claim_key == run.claim_key && other.failed() == run.failed();
            self.runs.retain(|other| !is_alike(other));
        }
        self.runs.push(run);
    }

    pub fn add_error(&mut self, message: &str) {
        if !self.errors.iter().any(|known| known == message) {
            self.errors.push(message.to_owned());
        }
    }

    pub fn add_refusal(&mut self, refusal: Refusal) {
        if !self.refusals.contains(&refusal) {
            self.refusals.push(refusal);
        }
    }

    /// How long until the next pass, unless something happens sooner.
    pub fn rest(&self, poll: Duration, now: Timestamp) -> Duration {
        if self.runs.iter().any(has_done_work) {
            return Duration::ZERO;
        }
        let mut rest = poll;
        let lifts = self.refusals.iter().filter_map(Refusal::until);
        let resumes = self.runs.iter().filter_map(|run| run.attempts.resume_at);
        for time in lifts.chain(resumes).filter(|time| *time > now) {
            rest = rest.min(time_until(time, now));
        }
        if let Some(job) = &self.next_job {
            rest = rest.min(time_until(job.at, now));
        }
        // The hold that undid a run has not refused anything yet. Another pass finds out when it ends.
        if self.runs.iter().any(|run| is_undone(run) && run.failed()) {
            rest = rest.min(AFTER_A_SETBACK);
        }
        if self.is_store_unreachable {
            rest = rest.min(RECONNECT_INTERVAL);
        }
        rest
    }
}

/// A run that could not start does not count as work, or the loop would spin on it.
pub fn has_done_work(run: &Run) -> bool {
    run.phase == Phase::Closed && !is_undone(run)
}

fn is_undone(run: &Run) -> bool {
    run.outcome == Some(Outcome::NotStarted)
}

/// The context for a claim or for pruning. Either may wait on a tracker or a child, so each is a tokio task.
pub struct PassContext {
    pub resources: Rc<Resources>,
    pub shutdown: Shutdown,
    /// Cancelled as soon as the worker begins to stop.
    pub parent: WaitContext,
    pub problems: Problems,
}

impl PassContext {
    pub fn changes<'a>(&'a self, org: &'a Org) -> Changes<'a> {
        Changes::new(&self.resources, org, self.parent.clone())
    }

    pub async fn admit(&self, want: Want) -> Result<Result<(), Refusal>> {
        holds::admit(&self.resources, want, &self.parent).await
    }
}

pub enum ClaimResult {
    /// There was nothing to start.
    Nothing,
    Refused(Refusal),
    /// The run is stored and holds its lock. For a task, `task_text` is the text read for the claim.
    Reserved {
        run: Box<Run>,
        task_text: Option<String>,
    },
}
