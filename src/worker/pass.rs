//! One pass of the loop: settle the open runs, run the due jobs, then take one task per org.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::Worker;
use super::control::Stopping;
use crate::config::Org;
use crate::model::admission::Refusal;
use crate::model::hold::backoff;
use crate::model::run::{Phase, Run};
use crate::model::schedule::History;
use crate::store::notices::NoticeKind;
use crate::store::{Superseded, Unreachable};

/// The topic under which the last pass's errors are remembered.
const FAILURES: &str = "failures";
const FIRST_RETRY: Duration = Duration::from_millis(500);
const MAX_RETRY: Duration = Duration::from_mins(2);

/// A run whose last step failed. It rests for longer each time, and is never waited for in place.
pub(super) struct Stuck {
    pub failed_at: Timestamp,
    retry_at: Instant,
    strikes: u32,
    message: String,
}

/// What a pass did.
#[derive(Default)]
pub struct Pass {
    /// The runs that it worked on, as it left them.
    pub runs: Vec<Run>,
    /// What it could not do. Each has been logged.
    pub errors: Vec<String>,
    /// What kept something from starting.
    pub refusals: Vec<Refusal>,
    /// Whether the database could not be reached.
    pub lost_store: bool,
    /// The earliest coming slot, and its job.
    pub next_job: Option<(Timestamp, String)>,
}

impl Worker {
    /// Symptoms with one run, job or org is noted, and the others are served.
    pub async fn pass(&self) -> Pass {
        let mut pass = Pass::default();
        let made = self.make_pass(&mut pass).await;
        self.notifier.report_health(made.is_ok());
        if let Err(error) = made {
            self.note_failure(&mut pass, "nothing can start", &error);
        }
        pass.refusals = self.refusals.take();
        self.announce(&pass.refusals).await.ok();
        self.logged.borrow_mut().insert(FAILURES.to_owned(), pass.errors.iter().cloned().collect());
        pass
    }

    /// Runs one job now, whatever its schedule says. That counts as its attempt.
    pub async fn pass_for_job(&self, name: &str) -> Result<Pass> {
        let mut pass = Pass::default();
        let (jobs, mut timetable) = self.load_jobs().await?;
        let job = jobs.find(name)?;
        self.settle_open_runs(&mut pass).await?;
        if self.may_start(&pass) {
            self.attempt_job(job, History::at(Timestamp::now() + timetable.skew_of(job)), &mut timetable, &mut pass)
                .await?;
        }
        pass.refusals = self.refusals.take();
        pass.errors.extend(pass.refusals.first().filter(|_| pass.runs.is_empty()).map(ToString::to_string));
        self.announce(&pass.refusals).await?;
        Ok(pass)
    }

    /// An error means that the store cannot be used, in which case nothing may start.
    async fn make_pass(&self, pass: &mut Pass) -> Result<()> {
        self.watchdog.expect(Duration::ZERO);
        self.settle_open_runs(pass).await?;
        self.run_due_jobs(pass).await?;
        self.retire_worktrees(Org::is_local).await;
        for org in &self.config.orgs {
            if self.may_start(pass) {
                let reserved = self.reserve_next(org).await;
                self.keep_notice(NoticeKind::TrackerFailing, &org.name, &org.name, reserved.as_ref().err()).await;
                match reserved {
                    Ok(Some(run)) => self.settle(run, true, pass).await,
                    Ok(None) => {}
                    Err(error) => self.note_failure(pass, &format!("no task of {} was claimed", org.name), &error),
                }
            }
        }
        Ok(())
    }

    async fn settle_open_runs(&self, pass: &mut Pass) -> Result<()> {
        self.follow_cancellations().await?;
        let mut open_runs = self.store.open_runs().await?;
        // A live session comes first, so that no other starts beside it.
        open_runs.sort_by_key(|run| run.phase != Phase::Running);
        for run in open_runs {
            let is_running = run.phase == Phase::Running;
            if is_running {
                tracing::info!("run {} was left running, and is taken up again", run.short_id());
            }
            let resting = self
                .stuck
                .borrow()
                .get(&run.id)
                .filter(|stuck| Instant::now() < stuck.retry_at)
                .map(|stuck| stuck.message.clone());
            if let Some(message) = resting.filter(|_| !is_running) {
                pass.errors.push(message);
            } else if is_running || self.may_start(pass) {
                self.settle(run, is_running, pass).await;
            }
        }
        Ok(())
    }

    /// One session at a time: a run that is stuck in `running` may still have a process.
    pub(super) fn may_start(&self, pass: &Pass) -> bool {
        !self.control.is_stopping() && pass.runs.iter().all(|run| run.phase != Phase::Running)
    }

    /// A `current` run is one that a stopping worker still sees to its end.
    pub(super) async fn settle(&self, mut run: Run, current: bool, pass: &mut Pass) {
        if current {
            let next = pass.next_job.as_ref().map(|(_, name)| format!("job {name}"));
            let next = next.unwrap_or_else(|| "due jobs, then Ready tasks".to_owned());
            self.watchdog.status(&format!(
                "running {} {} of {} (run {}); next: {next}",
                run.kind,
                run.subject,
                run.org,
                run.short_id()
            ));
        }
        let driven = self.drive(&mut run, current).await;
        if driven.as_ref().is_err_and(|error| error.is::<Superseded>()) {
            return tracing::warn!("run {} was abandoned, so nothing more is written for it", run.short_id());
        }
        self.keep_notice(NoticeKind::OwedWrite, &run.org, &run.id, driven.as_ref().err()).await;
        let strikes = self.stuck.borrow_mut().remove(&run.id).map_or(0, |stuck| stuck.strikes + 1);
        if let Err(error) = driven {
            self.note_failure(pass, &format!("run {} stays {}", run.short_id(), run.phase), &error);
            let lag = self.tracker_of(&run).map(|tracker| tracker.lag()).unwrap_or_default();
            let retry_at = Instant::now() + backoff(FIRST_RETRY, strikes).min(MAX_RETRY).max(lag);
            let message = pass.errors.last().cloned().unwrap_or_default();
            self.stuck
                .borrow_mut()
                .insert(run.id.clone(), Stuck { failed_at: Timestamp::now(), retry_at, strikes, message });
        }
        pass.runs.push(run);
        self.notifier.look();
    }

    /// Leaves a failure where `status` finds it, or clears it.
    async fn keep_notice(&self, kind: NoticeKind, org: &str, subject: &str, error: Option<&anyhow::Error>) {
        if !error.is_some_and(|error| error.is::<Stopping>()) {
            // A store that fails here fails the pass's next step too, and is reported there.
            self.store.set_notice(kind, org, subject, error.map(|error| format!("{error:#}"))).await.ok();
        }
    }

    /// A failure that the last pass had too is not logged again.
    pub(super) fn note_failure(&self, pass: &mut Pass, what: &str, error: &anyhow::Error) {
        let message = format!("{what}: {error:#}");
        pass.lost_store |= error.is::<Unreachable>();
        if error.is::<Stopping>() {
            return tracing::info!("{message}");
        }
        if !self.logged.borrow().get(FAILURES).is_some_and(|known| known.contains(&message)) {
            tracing::error!("{message}");
        }
        pass.errors.push(message);
    }

    /// Logs those of a topic's standing problems that this process has not yet logged.
    pub(super) fn warn_once(&self, topic: &str, messages: BTreeSet<String>) {
        let mut logged = self.logged.borrow_mut();
        let known = logged.entry(topic.to_owned()).or_default();
        messages.difference(known).for_each(|message| tracing::warn!("{message}"));
        *known = messages;
    }
}
