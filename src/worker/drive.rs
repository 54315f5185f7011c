//! Carries out the lifecycle's steps. New runs and runs found after a crash take the same path.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Worker, log};
use crate::kill_point;
use crate::model::lifecycle::{self, Child, Effect, Facts, FolderContents, Lookup, Policy, Sighting, Step};
use crate::model::outbox::Owed;
use crate::model::run::{Outcome, Phase, Run};
use crate::model::schedule::time_until;
use crate::model::task::Stage;
use crate::process::environment::Environment;
use crate::tracker::{Fault, FaultKind, Tracker};

/// Before a first resume; or one poll, if that is shorter.
const FIRST_PAUSE: Duration = Duration::from_secs(5);

/// What is known about a run only while this process works on it.
struct Drive {
    facts: Facts,
    /// For the prepared attempt. It holds secrets, so it is never stored.
    environment: Option<Environment>,
    launched: bool,
    /// Each write gets one more try in place. After that the run is left for a later pass.
    may_retry: bool,
}

/// A refusal settles a write that the run can do without. Anything else stays an error.
fn refusal(owed: Owed, error: anyhow::Error) -> Result<Lookup> {
    if owed.is_required() || Fault::kind_of(&error) != Some(FaultKind::Refused) {
        return Err(error);
    }
    Ok(Lookup::Refused(format!("{error:#}")))
}

impl Worker {
    /// Takes `run` as far as it can go. After an error it stays in its phase for a later pass.
    pub(super) async fn drive(&self, run: &mut Run, current: bool) -> Result<()> {
        let lag = self.tracker_of(run).map(Tracker::lag).unwrap_or_default();
        let policy =
            Policy { lag, max_resumes: self.config.limits.max_resumes, first_pause: self.config.poll.min(FIRST_PAUSE) };
        let failed_at = self.stuck.borrow().get(&run.id).map(|stuck| stuck.failed_at);
        let mut drive = Drive {
            facts: Facts { policy, quiet_since: failed_at.unwrap_or_else(Timestamp::now), ..Facts::default() },
            environment: None,
            launched: false,
            may_retry: failed_at.is_none(),
        };
        loop {
            self.watchdog.expect(Duration::ZERO);
            match lifecycle::next(run, &drive.facts, Timestamp::now()) {
                Step::Done | Step::Park => return Ok(()),
                _ if run.phase == Phase::Waiting && self.control.is_stopping() => return Ok(()),
                // These end by themselves, and giving them up would leave processes behind.
                step @ (Step::AwaitChild | Step::ProbeChild | Step::Prepare | Step::Inspect) => {
                    self.take(step, run, &mut drive).await?
                }
                step => self.step(current, self.take(step, run, &mut drive)).await?,
            }
        }
    }

    /// For the benchmark: claims the org's Ready tasks as a pass does, and closes each run where its session would start.
    pub async fn claim_all(&self, org: &str) -> Result<()> {
        while let Some(mut run) = self.reserve_next(self.config.org(Some(org))?).await? {
            let mut drive = Drive { facts: Facts::default(), environment: None, launched: false, may_retry: false };
            loop {
                match lifecycle::next(&run, &drive.facts, Timestamp::now()) {
                    Step::ReadFolder | Step::Done | Step::Park => break,
                    step => self.take(step, &mut run, &mut drive).await?,
                }
            }
            let closed = Run { phase: Phase::Closed, outcome: Some(Outcome::Cancelled), ..run.clone() };
            self.store.commit(&mut run, closed).await?;
        }
        Ok(())
    }

    async fn take(&self, step: Step, run: &mut Run, drive: &mut Drive) -> Result<()> {
        let facts = &mut drive.facts;
        match step {
            Step::ReadTask => {
                let asked_at = Timestamp::now();
                let stage = self.tracker_of(run)?.task(&run.subject).await?.map(|task| task.status);
                facts.task = Some(Sighting { stage, asked_at });
                self.note_stage(run, stage).await?;
            }
            Step::Admit => facts.admitted = Some(self.admit(run.want()).await?),
            Step::Prepare => {
                facts.prepared =
                    Some(self.prepare(run).await?.map(|environment| drive.environment = Some(environment)));
            }
            Step::ProbeChild => match self.probe(run, facts.policy).await? {
                Child::Unstarted if drive.launched => return Err(self.attempt(run).keeper_failure()),
                child => facts.child = Some(child),
            },
            Step::AwaitChild => {
                self.await_child(run).await?;
                facts.expire();
            }
            Step::Inspect => facts.inspection = Some(self.inspect(run).await?),
            Step::ReadFolder => {
                let folder = self.folder(run);
                let (account, proposals) = (folder.account().is_some(), folder.proposals().len());
                facts.folder = Some(FolderContents { account, proposals, cancelled: folder.is_cancelled() });
            }
            Step::LookUpEntry => facts.lookup = Some(self.look_up_entry(run).await?),
            Step::LookUp(owed) => {
                let found = self.look_up(run, owed).await;
                facts.lookup = Some(found.or_else(|error| refusal(owed, error))?);
            }
            Step::Commit(next, None) => {
                facts.committed(&next);
                drive.may_retry |= next.outbox.sent_at.is_none();
                self.commit(run, *next).await?;
            }
            Step::Commit(next, Some(effect)) => {
                self.commit(run, *next).await?;
                let caused = self.cause(run, effect, drive.environment.as_ref()).await;
                kill_point::pass();
                match caused {
                    Ok(applied) => facts.record(effect, applied, Timestamp::now()),
                    Err(error) => self.after_failed(effect, error, run, drive).await?,
                }
                drive.launched |= effect == Effect::Launch;
            }
            Step::Wait(time) => {
                self.watchdog.expect(facts.policy.lag);
                tokio::time::sleep(time_until(time, Timestamp::now())).await;
                facts.expire();
            }
            Step::Done | Step::Park => {}
        }
        Ok(())
    }

    /// `Ok` if the run can go on in this pass. The lifecycle looks before it writes again.
    async fn after_failed(&self, effect: Effect, error: anyhow::Error, run: &mut Run, drive: &mut Drive) -> Result<()> {
        drive.facts.quiet_since = Timestamp::now();
        match (Fault::kind_of(&error), effect) {
            (Some(FaultKind::Refused), Effect::Create(owed)) if !owed.is_required() => {
                drive.facts.lookup = Some(refusal(owed, error)?);
                return Ok(());
            }
            // A create may take several requests, and only the last of them was deferred.
            (Some(FaultKind::Refused), _) | (Some(FaultKind::Deferred), Effect::Move { .. }) => {
                self.commit(run, lifecycle::unsent(run)).await?;
            }
            _ => {}
        }
        let may_retry = std::mem::take(&mut drive.may_retry) && !self.control.is_stopping();
        if matches!(Fault::kind_of(&error), None | Some(FaultKind::Refused)) || !may_retry {
            return Err(error);
        }
        tracing::warn!("run {} will look, and try again: {error:#}", run.short_id());
        drive.facts.expire();
        Ok(())
    }

    async fn note_stage(&self, run: &Run, stage: Option<Stage>) -> Result<()> {
        if self.org_of(run)?.is_local() { Ok(()) } else { self.store.note_stage(&run.org, &run.subject, stage).await }
    }

    pub(super) fn tracker_of(&self, run: &Run) -> Result<&dyn Tracker> {
        Ok(self.tracker(self.org_of(run)?))
    }

    async fn commit(&self, run: &mut Run, next: Run) -> Result<()> {
        let (before, was_inspected) = (run.phase, run.attempts.inspected);
        self.store.commit(run, next).await?;
        let name = format!("run {} ({} {})", run.short_id(), run.kind, run.subject);
        let is_final = (run.attempts.inspected && !was_inspected)
            || (run.phase != before && run.phase == Phase::Exited && run.outcome == Some(Outcome::NotStarted));
        if is_final {
            run.cost
                .iter()
                .filter(|cost| cost.usd.is_some())
                .for_each(|cost| tracing::info!(target: log::COST, "cost: {cost}"));
            self.redirect(run).await?;
        }
        match run.phase {
            phase if phase == before => {}
            Phase::Running if before == Phase::Waiting => tracing::info!("{name} is resumed"),
            Phase::Waiting => {
                tracing::warn!(
                    "{name} waits to be resumed: {}",
                    run.attempts.interruption.as_deref().unwrap_or("it starts afresh")
                )
            }
            Phase::Running => tracing::info!("{name} starts in {}: {}", run.folder().display(), run.title),
            Phase::Closed if run.failed() || !run.flags.is_empty() => tracing::warn!("{name} {}", run.explained()),
            Phase::Closed => tracing::info!("{name} {}", run.explained()),
            _ => {}
        }
        Ok(())
    }

    /// `false` if the tracker refused a move because the task had left its stage.
    async fn cause(&self, run: &Run, effect: Effect, environment: Option<&Environment>) -> Result<bool> {
        match effect {
            Effect::Move { from, to } => {
                let moved = self.tracker_of(run)?.move_task(&run.subject, from, to).await?;
                self.note_stage(run, Some(to)).await?;
                return Ok(moved);
            }
            Effect::Launch => {
                self.attempt(run).launch(&run.id, environment.context("the attempt was not prepared")?)?
            }
            Effect::Create(owed) => self.create(run, owed).await?,
        }
        Ok(true)
    }
}
