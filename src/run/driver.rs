//! The loop around the lifecycle: ask for the next step, carry it out, and record the result.
//!
//! It does no I/O of its own, so the simulation runs this same loop.

use anyhow::Result;
use jiff::Timestamp;

use super::lifecycle;
use super::lifecycle::{
    Child, Effect, Facts, FolderContents, Lookup, Policy, Precheck, Sighting, Step,
};
use crate::api::{Fault, FaultKind};
use crate::jobs::queries::UnusedSlot;
use crate::limits::decision::Refusal;
use crate::model::error::BadInput;
use crate::model::outbox::Owed;
use crate::model::run::{AttemptResult, Phase, Run};
use crate::model::task::Stage;
use crate::verify::inspection::Inspection;

/// Carries out the lifecycle's steps. An error leaves the run in its current phase.
pub trait Steps {
    fn now(&self) -> Timestamp;
    fn is_stopping(&self) -> bool;
    /// `None` if the task is gone.
    async fn read_task(&mut self, run: &Run) -> Result<Option<Stage>>;
    async fn admit(&mut self, run: &Run) -> Result<Result<(), Refusal>>;
    async fn precheck(&mut self, run: &Run) -> Result<Precheck>;
    async fn discard(&mut self, run: &Run, slot: UnusedSlot) -> Result<()>;
    /// Prepares the next attempt. The inner error is the result of a run that cannot start.
    async fn prepare(&mut self, run: &Run) -> Result<Result<(), AttemptResult>>;
    async fn probe_child(&mut self, run: &Run, policy: Policy) -> Result<Child>;
    async fn await_child(&mut self, run: &Run) -> Result<()>;
    async fn inspect(&mut self, run: &Run) -> Result<Inspection>;
    fn read_folder(&mut self) -> FolderContents;
    /// Whether the session has written its entry to the tracker itself.
    async fn has_entry(&mut self, run: &Run) -> Result<bool>;
    async fn has_arrived(&mut self, run: &Run, owed: Owed) -> Result<bool>;
    /// Stores `next`, and then replaces `run` with it.
    async fn commit(&mut self, run: &mut Run, next: Run) -> Result<()>;
    /// Performs the effect. Returns `false` if the tracker refused a move because the task had left its stage.
    async fn cause(&mut self, run: &Run, effect: Effect) -> Result<bool>;
    async fn wait_until(&mut self, run: &Run, time: Timestamp) -> Result<()>;
}

pub struct Driver<'a, S> {
    steps: &'a mut S,
    facts: Facts,
    /// Each write gets one retry within this pass. After that the run is left for a later pass.
    may_retry: bool,
}

impl<'a, S: Steps> Driver<'a, S> {
    /// `failed_at` is when this process last failed to advance the run, if ever.
    pub fn new(steps: &'a mut S, policy: Policy, failed_at: Option<Timestamp>) -> Self {
        let quiet_since = failed_at.unwrap_or_else(|| steps.now());
        Self {
            steps,
            facts: Facts {
                policy,
                quiet_since,
                ..Facts::default()
            },
            may_retry: failed_at.is_none(),
        }
    }

    /// Advances `run` as far as possible. `decide` is `lifecycle::next`, unless a test injects a bug.
    pub async fn drive(
        mut self,
        run: &mut Run,
        decide: impl Fn(&Run, &Facts, Timestamp) -> Step,
    ) -> Result<()> {
        loop {
            // A stopping worker resumes no session.
            if run.phase == Phase::Waiting && self.steps.is_stopping() {
                return Ok(());
            }
            match decide(run, &self.facts, self.steps.now()) {
                Step::Done | Step::Park => return Ok(()),
                Step::Discard(slot) => return self.steps.discard(run, slot).await,
                step => {
                    if let Err(error) = self.take(step, run).await {
                        self.after_refused_move(error, run).await?;
                    }
                }
            }
        }
    }

    /// Counts a permanent refusal to read or move the task. Returns `Ok` if that closed the run, else the error.
    async fn after_refused_move(&mut self, error: anyhow::Error, run: &mut Run) -> Result<()> {
        let moves_its_task = matches!(
            run.phase,
            Phase::Reserved | Phase::Claimed | Phase::Journaled
        );
        if !moves_its_task || !Fault::is_lasting(&error) {
            return Err(error);
        }
        let next = lifecycle::refused(run, &format!("{error:#}"), self.steps.now());
        self.steps.commit(run, next).await?;
        if run.phase == Phase::Closed {
            Ok(())
        } else {
            Err(error)
        }
    }

    async fn take(&mut self, step: Step, run: &mut Run) -> Result<()> {
        let Self { steps, facts, .. } = self;
        let asked_at = steps.now();
        let lookup = |is_there: Result<bool>| match is_there {
            Ok(true) => Ok(Lookup::Found),
            Ok(false) => Ok(Lookup::Absent { asked_at }),
            Err(error) if is_final(&error) => Ok(Lookup::Refused(format!("{error:#}"))),
            Err(error) => Err(error),
        };
        match step {
            Step::ReadTask => {
                let stage = steps.read_task(run).await?;
                facts.task = Some(Sighting { stage, asked_at });
            }
            Step::Admit => facts.admitted = Some(steps.admit(run).await?),
            Step::Precheck => {
                let precheck = steps.precheck(run).await?;
                facts.expire();
                facts.precheck = Some(precheck);
            }
            Step::Prepare => facts.prepared = Some(steps.prepare(run).await?),
            Step::ProbeChild => facts.child = Some(steps.probe_child(run, facts.policy).await?),
            Step::AwaitChild => {
                steps.await_child(run).await?;
                facts.expire();
            }
            Step::Inspect => facts.inspection = Some(steps.inspect(run).await?),
            Step::ReadFolder => facts.folder = Some(steps.read_folder()),
            Step::LookUpEntry => facts.lookup = Some(lookup(steps.has_entry(run).await)?),
            Step::LookUp(owed) => facts.lookup = Some(lookup(steps.has_arrived(run, owed).await)?),
            Step::Commit(next, None) => {
                facts.committed(&next);
                // The previous write is settled, so the next one gets its own retry.
                self.may_retry |= next.outbox.sent_at.is_none();
                steps.commit(run, *next).await?;
            }
            Step::Commit(next, Some(effect)) => {
                steps.commit(run, *next).await?;
                match steps.cause(run, effect).await {
                    Ok(applied) => facts.record(effect, applied, steps.now()),
                    Err(error) => self.after_failed(effect, error, run).await?,
                }
            }
            Step::Wait(time) => {
                steps.wait_until(run, time).await?;
                facts.expire();
            }
            Step::Done | Step::Park | Step::Discard(_) => {}
        }
        Ok(())
    }

    /// Handles a failed effect. Returns `Ok` if the run can continue in this pass. Before repeating a write,
    /// the lifecycle checks whether it took effect.
    async fn after_failed(
        &mut self,
        effect: Effect,
        error: anyhow::Error,
        run: &mut Run,
    ) -> Result<()> {
        self.facts.quiet_since = self.steps.now();
        if matches!(effect, Effect::Create(_)) && is_final(&error) {
            self.facts.lookup = Some(Lookup::Refused(format!("{error:#}")));
            return Ok(());
        }
        let Some(kind) = Fault::kind_of(&error) else {
            return Err(error);
        };
        let did_nothing = match kind {
            FaultKind::Refused => true,
            // A create may take several requests, of which only the last was deferred.
            FaultKind::Deferred => matches!(effect, Effect::Move { .. }),
            FaultKind::Unknown => false,
        };
        if did_nothing {
            self.steps.commit(run, lifecycle::unsent(run)).await?;
        }
        let may_retry = std::mem::take(&mut self.may_retry);
        if !may_retry || kind == FaultKind::Refused || self.steps.is_stopping() {
            return Err(error);
        }
        tracing::warn!("run {} will look, and try again: {error:#}", run.short_id());
        self.facts.expire();
        Ok(())
    }
}

/// Whether a retry would fail in the same way.
fn is_final(error: &anyhow::Error) -> bool {
    Fault::is_lasting(error) || error.is::<BadInput>()
}
