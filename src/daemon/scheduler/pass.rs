//! What a pass did, and how long the worker may rest after it.

use std::time::Duration;

use jiff::Timestamp;

use crate::jobs::timetable::NextJob;
use crate::limits::decision::Refusal;
use crate::model::clock::time_until;
use crate::model::run::{Outcome, Phase, Run};

/// Or one poll, if that is shorter.
const RECONNECT_INTERVAL: Duration = Duration::from_secs(5);
const AFTER_A_SETBACK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct SchedulerPass {
    /// The runs that it worked on, as it left them.
    pub runs: Vec<Run>,
    /// What it could not do. Each has been logged.
    pub errors: Vec<String>,
    /// What kept something from starting.
    pub refusals: Vec<Refusal>,
    /// Nothing could start, since the store could not be used.
    pub has_store_failed: bool,
    /// The database was away, which waiting may mend.
    pub is_store_unreachable: bool,
    /// As of its beginning, so that a slot which has come since is not slept through.
    pub next_job: Option<NextJob>,
}

impl SchedulerPass {
    /// A job may run thousands of times beside one session. So of its runs only the last that went
    /// well and the last that failed are kept.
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
        // The hold that undid a run has refused nothing yet. One more pass finds out until when.
        if self.runs.iter().any(|run| is_undone(run) && run.failed()) {
            rest = rest.min(AFTER_A_SETBACK);
        }
        if self.is_store_unreachable {
            rest = rest.min(RECONNECT_INTERVAL);
        }
        rest
    }
}

/// A run that could not start is no work, or the loop would spin on it.
pub fn has_done_work(run: &Run) -> bool {
    run.phase == Phase::Closed && !is_undone(run)
}

fn is_undone(run: &Run) -> bool {
    run.outcome == Some(Outcome::NotStarted)
}
