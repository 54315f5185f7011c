//! The owner of one run: it carries out the lifecycle's steps against the real world.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::context::RunContext;
use super::driver::{Driver, Steps};
use super::lifecycle;
use super::lifecycle::{Child, Effect, FolderContents, Policy, Precheck};
use super::{COST_LOG, Shutdown, child, hand_back, inspect, others, precheck, prepare, snapshots};
use crate::jobs::queries::UnusedSlot;
use crate::kill_point;
use crate::limits::decision::Refusal;
use crate::limits::holds;
use crate::model::clock::time_until;
use crate::model::outbox::Owed;
use crate::model::run::{AttemptResult, Outcome, Phase, Run};
use crate::model::task::Stage;
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;
use crate::resources::Resources;
use crate::verify::inspection::Inspection;

/// The pause before a first resume. A shorter poll interval replaces it.
const FIRST_PAUSE: Duration = Duration::from_secs(5);

pub struct Runner {
    pub resources: Rc<Resources>,
    pub shutdown: Shutdown,
    /// Shared by all the run's child processes. Cancelling it ends the run.
    pub parent: WaitContext,
}

/// How a run has come to its runner.
pub enum RunOrigin {
    /// The run was just reserved. For a task, `task_text` is the text read for the claim.
    Claim { task_text: Option<String> },
    /// The run was open in the store. `failed_at` is when this process last failed to advance it.
    Store { failed_at: Option<Timestamp> },
}

/// A run as its runner left it.
pub struct Driven {
    pub run: Run,
    /// What kept the run's process from starting.
    pub refusal: Option<Refusal>,
    /// The run was deleted from the store, since it stopped at its precheck.
    pub is_discarded: bool,
    /// After an error the run stays in its phase, for a later pass.
    pub result: Result<()>,
}

impl Runner {
    /// Advances `run` as far as possible.
    pub async fn run(self, mut run: Run, origin: RunOrigin) -> Driven {
        let context = RunContext::new(&self.resources, &run, &self.parent, &self.shutdown);
        if matches!(origin, RunOrigin::Claim { .. }) || run.phase == Phase::Running {
            context.make_current();
        }
        let (task_text, failed_at) = match origin {
            RunOrigin::Claim { task_text } => (task_text, None),
            RunOrigin::Store { failed_at } => (None, failed_at),
        };
        let tracker = context.tracker().ok();
        let policy = Policy {
            lag: tracker.map(|tracker| tracker.lag()).unwrap_or_default(),
            longest_write: tracker
                .map(|tracker| tracker.longest_write())
                .unwrap_or_default(),
            max_resumes: context.config().limits.max_resumes,
            first_pause: context.config().poll.min(FIRST_PAUSE),
        };
        let mut steps = RealSteps::new(&context, task_text);
        let decide = |run: &Run, facts: &_, now| {
            // Each step is progress, which feeds the watchdog.
            self.parent.expect(Duration::ZERO);
            lifecycle::next(run, facts, now)
        };
        let result = Driver::new(&mut steps, policy, failed_at)
            .drive(&mut run, decide)
            .await;
        match run.phase {
            Phase::Waiting => snapshots::pause(&context, &run).await,
            Phase::Closed => others::let_go(&context),
            _ => {}
        }
        Driven {
            run,
            refusal: steps.refusal,
            is_discarded: steps.is_discarded,
            result,
        }
    }
}

struct RealSteps<'a> {
    context: &'a RunContext<'a>,
    task_text: Option<String>,
    /// The environment of the prepared attempt. It holds secrets, so it is never stored.
    environment: Option<Environment>,
    has_launched: bool,
    is_discarded: bool,
    refusal: Option<Refusal>,
    /// It goes into the row with the commit that strikes the proposal off the outbox.
    filed: hand_back::Filed,
}

impl<'a> RealSteps<'a> {
    fn new(context: &'a RunContext<'a>, task_text: Option<String>) -> Self {
        Self {
            context,
            task_text,
            environment: None,
            has_launched: false,
            is_discarded: false,
            refusal: None,
            filed: None,
        }
    }

    fn launch(&mut self, run: &Run) -> Result<()> {
        let environment = self
            .environment
            .as_ref()
            .context("the attempt was not prepared")?;
        self.context
            .folder
            .attempt(run.attempts.count)
            .launch(&run.id, environment)?;
        self.has_launched = true;
        self.context.make_current();
        Ok(())
    }
}

impl Steps for RealSteps<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn is_stopping(&self) -> bool {
        self.context.shutdown.is_stopping()
    }

    async fn read_task(&mut self, run: &Run) -> Result<Option<Stage>> {
        self.context
            .interruptible(hand_back::read_stage(self.context, run))
            .await
    }

    async fn admit(&mut self, run: &Run) -> Result<Result<(), Refusal>> {
        let RunContext {
            resources, parent, ..
        } = *self.context;
        let admitted = holds::admit(resources, run.want(), parent).await?;
        self.refusal = admitted.clone().err();
        Ok(admitted)
    }

    async fn precheck(&mut self, run: &Run) -> Result<Precheck> {
        precheck::ask(self.context, run).await
    }

    async fn discard(&mut self, run: &Run, slot: UnusedSlot) -> Result<()> {
        precheck::discard(self.context, run, slot).await?;
        self.is_discarded = true;
        Ok(())
    }

    async fn prepare(&mut self, run: &Run) -> Result<Result<(), AttemptResult>> {
        let preparing = prepare::attempt(self.context, run, self.task_text.take());
        let prepared = tokio::select! {
            prepared = preparing => prepared?,
            never = child::watch_for_interventions(self.context, run) => match never {},
        };
        Ok(prepared.map(|environment| self.environment = Some(environment)))
    }

    async fn probe_child(&mut self, run: &Run, policy: Policy) -> Result<Child> {
        match child::probe(self.context, run, policy).await? {
            // The keeper failed to start the attempt, and another launch would fail in the same way.
            Child::Unstarted if self.has_launched => Err(self
                .context
                .folder
                .attempt(run.attempts.count)
                .keeper_failure()),
            child => Ok(child),
        }
    }

    async fn await_child(&mut self, run: &Run) -> Result<()> {
        child::wait(self.context, run).await
    }

    async fn inspect(&mut self, run: &Run) -> Result<Inspection> {
        inspect::work(self.context, run).await
    }

    fn read_folder(&mut self) -> FolderContents {
        let folder = &self.context.folder;
        FolderContents {
            account: folder.account().is_some(),
            proposals: folder.proposals().len(),
            cancelled: folder.is_cancelled(),
        }
    }

    async fn has_entry(&mut self, run: &Run) -> Result<bool> {
        self.context
            .interruptible(hand_back::has_entry(self.context, run))
            .await
    }

    async fn has_arrived(&mut self, run: &Run, owed: Owed) -> Result<bool> {
        self.context
            .interruptible(hand_back::has_arrived(
                self.context,
                run,
                owed,
                &mut self.filed,
            ))
            .await
    }

    async fn commit(&mut self, run: &mut Run, mut next: Run) -> Result<()> {
        if let Some((index, id)) = self.filed.take()
            && let Some(proposal) = next.record.proposals.get_mut(index)
        {
            proposal.id = Some(id);
        }
        let before = run.phase;
        let is_newly_inspected = next.attempts.inspected && !run.attempts.inspected;
        let is_newly_undone = before != Phase::Exited
            && next.phase == Phase::Exited
            && next.outcome == Some(Outcome::NotStarted);
        if next.outbox.is_entry_kept && !run.outbox.is_entry_kept {
            let keep = hand_back::keep_entry(self.context.resources, &next);
            let entry = self.context.interruptible(keep).await?;
            hand_back::remember(self.context, &next, entry).await;
        }
        self.context
            .interruptible(self.context.store().commit(run, next))
            .await?;
        // Either way no further attempt follows, so the cost is final.
        if is_newly_inspected || is_newly_undone {
            if let Some(cost) = run.cost.filter(|cost| cost.usd.is_some()) {
                tracing::info!(target: COST_LOG, "cost: {cost}");
            }
            inspect::redirect_after_repeated_trips(self.context.store(), run).await?;
        }
        log_transition(before, run);
        Ok(())
    }

    async fn cause(&mut self, run: &Run, effect: Effect) -> Result<bool> {
        let context = self.context;
        let caused = match effect {
            Effect::Move { from, to } => {
                context
                    .interruptible(hand_back::move_task(context, run, from, to))
                    .await
            }
            Effect::Launch => self.launch(run).map(|()| true),
            Effect::Create(owed) => context
                .interruptible(hand_back::create(context, run, owed, &mut self.filed))
                .await
                .map(|()| true),
        };
        kill_point::pass();
        caused
    }

    async fn wait_until(&mut self, run: &Run, time: Timestamp) -> Result<()> {
        let pause = time_until(time, Timestamp::now());
        self.context.parent.expect(pause);
        let is_before_a_resume = run.phase == Phase::Waiting;
        let wait = async {
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = self.context.parent.cancelled(), if is_before_a_resume => {}
                () = self.context.shutdown.stop.cancelled(), if is_before_a_resume => {}
            }
            Ok(())
        };
        self.context.interruptible(wait).await
    }
}

fn log_transition(before: Phase, run: &Run) {
    let name = format!("run {} ({})", run.short_id(), run.name());
    match run.phase {
        phase if phase == before => {}
        Phase::Running if run.attempts.consultation.is_some() => {
            tracing::info!("{name} gets a second opinion")
        }
        Phase::Waiting
            if run.attempts.consultation.is_some() && run.attempts.interruption.is_none() => {}
        Phase::Running if before == Phase::Waiting => tracing::info!("{name} is resumed"),
        Phase::Running => {
            tracing::info!("{name} starts in {}: {}", run.folder().display(), run.title)
        }
        Phase::Waiting => {
            let why = run
                .attempts
                .interruption
                .as_deref()
                .unwrap_or("it starts afresh");
            tracing::warn!("{name} waits to be resumed: {why}");
        }
        Phase::Closed if run.failed() || !run.flags.is_empty() => {
            tracing::warn!("{name} {}", run.explained())
        }
        Phase::Closed => tracing::info!("{name} {}", run.explained()),
        _ => {}
    }
}
