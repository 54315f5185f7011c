//! The driver's steps in the simulated world. Each may fail as the real one can, and checks the
//! invariants that apply at that moment.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::night::{HOLD, LAG, Night};
use super::{Breach, Event};
use crate::api::{Fault, FaultKind};
use crate::jobs::queries::UnusedSlot;
use crate::limits::decision::Refusal;
use crate::model::check::Judgement;
use crate::model::cost::Cost;
use crate::model::external_failure::ExternalFailure;
use crate::model::outbox::Owed;
use crate::model::plan::Work;
use crate::model::record::{Opinion, OpinionState};
use crate::model::run::{AttemptResult, Kind, Outcome, Phase, Run};
use crate::model::task::Stage;
use crate::run::driver::Steps;
use crate::run::lifecycle;
use crate::run::lifecycle::{Child, Effect, FolderContents, Policy, Precheck};
use crate::verify::evidence::simulation::judge_a_change;
use crate::verify::inspection::Inspection;

const SETBACKS: [ExternalFailure; 6] = [
    ExternalFailure::UsageLimit { resets_at: None },
    ExternalFailure::Billing,
    ExternalFailure::Login,
    ExternalFailure::Stall,
    ExternalFailure::ApiFailure,
    ExternalFailure::Vanished,
];
const FAULT_KINDS: [FaultKind; 3] = [FaultKind::Refused, FaultKind::Deferred, FaultKind::Unknown];
/// Longer than the lag, so that a write can land long after its row was stored.
const SLOWEST_WRITE: Duration = Duration::from_secs(30);

impl Steps for Night {
    fn now(&self) -> Timestamp {
        self.now
    }

    fn is_stopping(&self) -> bool {
        self.pass.is_stopping
    }

    async fn read_task(&mut self, run: &Run) -> Result<Option<Stage>> {
        self.require(run.kind == Kind::Task, Breach::JobTouchedATask);
        // The response reflects the state at the start of the request.
        let stage = self.tracker.stage;
        self.finish_a_read().await?;
        Ok(stage)
    }

    async fn admit(&mut self, _: &Run) -> Result<Result<(), Refusal>> {
        self.take_a_moment().await;
        if self.now >= self.held_until {
            return Ok(Ok(()));
        }
        self.events.insert(Event::RefusedAdmission);
        Ok(Err(Refusal::OutsideHours(self.held_until)))
    }

    async fn precheck(&mut self, _: &Run) -> Result<Precheck> {
        self.require(self.now >= self.held_until, Breach::StartedUnderAHold);
        self.require(!self.folder.cancelled, Breach::StartedAfterACancel);
        self.take_a_moment().await;
        self.let_people_act();
        let answer = if self.meets(Event::SkippedSlot, 25) {
            Precheck::NotToRun(UnusedSlot::Skipped)
        } else if self.pass.is_stopping {
            self.events.insert(Event::ReopenedSlot);
            Precheck::NotToRun(UnusedSlot::Reopened)
        } else if self.meets(Event::FailedPrecheck, 20) {
            Precheck::Failed(AttemptResult::failed("it broke".into(), self.now).into())
        } else {
            self.events.insert(Event::PassedPrecheck);
            Precheck::Passed
        };
        self.has_passed_precheck = matches!(answer, Precheck::Passed);
        Ok(answer)
    }

    async fn discard(&mut self, run: &Run, _: UnusedSlot) -> Result<()> {
        let has_nothing_to_do = run.phase == Phase::Reserved && !self.has_passed_precheck;
        self.require(has_nothing_to_do, Breach::DiscardedWithWorkToDo);
        self.take_a_moment().await;
        self.is_discarded = true;
        Ok(())
    }

    async fn prepare(&mut self, _: &Run) -> Result<Result<(), AttemptResult>> {
        self.take_a_moment().await;
        if self.meets(Event::FailedPreparation, 2) {
            return Ok(Err(AttemptResult::failed(
                "its setup broke".into(),
                self.now,
            )));
        }
        Ok(Ok(()))
    }

    async fn probe_child(&mut self, run: &Run, policy: Policy) -> Result<Child> {
        self.take_a_moment().await;
        let Some(attempt_result) = self.children.get(&run.attempts.count).cloned() else {
            return Ok(Child::Unstarted);
        };
        if self.now < attempt_result.ended_at {
            return Ok(Child::Alive);
        }
        let progress = lifecycle::progress(run, &attempt_result, policy);
        if let Some(external_failure) = attempt_result.external_failure
            && external_failure.hold_reason(progress).is_some()
        {
            self.held_until = self.held_until.max(attempt_result.ended_at + HOLD);
        }
        Ok(Child::Ended(attempt_result.into()))
    }

    async fn await_child(&mut self, run: &Run) -> Result<()> {
        let ended_at = self.children[&run.attempts.count].ended_at;
        self.wait_until(run, ended_at).await
    }

    async fn inspect(&mut self, run: &Run) -> Result<Inspection> {
        self.take_a_moment().await;
        let mut inspection = Inspection {
            record: run.record.clone(),
            ..Inspection::default()
        };
        if let Some(consultation) = &run.attempts.consultation {
            inspection.flags = consultation.flags.clone();
            let mut state = OpinionState::Given;
            if consultation.failure.is_some() {
                self.events.insert(Event::FailedReading);
                state = OpinionState::Failed;
            }
            inspection.record.second_opinion = Some(Opinion { state, cost: None });
            inspection.repair = (state == OpinionState::Given && self.chance(40)).then(String::new);
            return Ok(inspection);
        }
        let judged = judge_a_change(&mut self.random, None);
        let has_failed_a_check = judged.result.result == Judgement::Failed;
        self.events
            .extend(judged.result.flaky.then_some(Event::FlakyCheck));
        self.events
            .extend((judged.is_broken && !has_failed_a_check).then_some(Event::HiddenFailure));
        self.is_work_broken = judged.is_broken;
        self.was_check_flaky = judged.was_unlucky;
        inspection.flags = judged.result.flags();
        self.is_to_be_read = run.plan.terms.second_opinion.is_some()
            && run.outcome == Some(Outcome::Succeeded)
            && !has_failed_a_check;
        inspection.record.second_opinion = None;
        inspection.repair = has_failed_a_check.then(String::new);
        inspection.wants_an_opinion = self.is_to_be_read;
        Ok(inspection)
    }

    fn read_folder(&mut self) -> FolderContents {
        self.folder
    }

    async fn has_entry(&mut self, _: &Run) -> Result<bool> {
        let is_there = self.tracker.shows(Owed::is_required, self.now);
        self.finish_a_read().await?;
        Ok(is_there)
    }

    async fn has_arrived(&mut self, _: &Run, owed: Owed) -> Result<bool> {
        let is_there = self.tracker.shows(|created| created == owed, self.now);
        if self.meets(Event::RefusedLookUp, 5) {
            bail!(Fault::of_kind(FaultKind::Refused));
        }
        self.finish_a_read().await?;
        Ok(is_there)
    }

    async fn commit(&mut self, run: &mut Run, next: Run) -> Result<()> {
        self.take_a_moment().await;
        if self.meets(Event::FailedCommit, 2) {
            bail!("the store is away");
        }
        if next.record.repairs > self.stored.record.repairs {
            self.events.insert(if next.attempts.is_repair_for_findings {
                Event::RepairForFindings
            } else {
                Event::Repair
            });
            (self.is_finished, self.is_to_be_read, self.is_read) = (false, false, false);
        }
        self.stored = next.clone();
        if self.meets(Event::FailedCommitThatLanded, 2) {
            bail!("the store's answer was lost");
        }
        *run = next;
        Ok(())
    }

    async fn cause(&mut self, run: &Run, effect: Effect) -> Result<bool> {
        self.take_a_moment().await;
        let result = match effect {
            Effect::Launch => self.launch(run).map(|()| true),
            Effect::Move { from, to } => {
                self.begin_a_write(run, effect);
                self.move_task(from, to)
            }
            Effect::Create(owed) => {
                self.begin_a_write(run, effect);
                self.create(owed).map(|()| true)
            }
        };
        if result.as_ref().err().and_then(Fault::kind_of) == Some(FaultKind::Refused) {
            self.pass.refused.push(effect);
        }
        self.maybe_be_killed().await;
        result
    }

    async fn wait_until(&mut self, _: &Run, time: Timestamp) -> Result<()> {
        self.take_a_moment().await;
        self.advance_to(time);
        self.let_people_act();
        Ok(())
    }
}

impl Night {
    async fn take_a_moment(&mut self) {
        self.advance_by_at_most(Duration::from_secs(1));
        self.maybe_be_killed().await;
    }

    async fn finish_a_read(&mut self) -> Result<()> {
        self.take_a_moment().await;
        if self.meets(Event::FailedRead, 5) {
            bail!(Fault::of_kind(self.pick(FAULT_KINDS)));
        }
        Ok(())
    }

    fn begin_a_write(&mut self, run: &Run, effect: Effect) {
        let is_about_a_task = matches!(
            effect,
            Effect::Move { .. } | Effect::Create(Owed::Receipt | Owed::Draft)
        );
        self.require(
            run.kind == Kind::Task || !is_about_a_task,
            Breach::JobTouchedATask,
        );

        // A pass tries a write twice at most, and a refused one once.
        let earlier_tries = self
            .pass
            .sent
            .iter()
            .filter(|sent| **sent == effect)
            .count();
        let may_try = earlier_tries < 2 && !self.pass.refused.contains(&effect);
        self.require(may_try, Breach::WriteRetriedTooEagerly);
        if earlier_tries > 0 {
            self.events.insert(Event::RetryInPlace);
        }
        self.pass.sent.push(effect);
        self.advance_by_at_most(SLOWEST_WRITE);
    }

    fn move_task(&mut self, from: Stage, to: Stage) -> Result<bool> {
        self.maybe_move_the_task();
        if self.tracker.stage != Some(from) {
            self.events.insert(Event::MoveOfATaskThatHadLeft);
            return Ok(false);
        }
        let kind = if self.meets(Event::RefusedMove, 5) {
            FaultKind::Refused
        } else if self.meets(Event::DeferredMove, 5) {
            FaultKind::Deferred
        } else if self.meets(Event::UnknownMoveThatWasLost, 10) {
            FaultKind::Unknown
        } else if self.meets(Event::FailedMoveThatLanded, 15) {
            let due = self.now + self.at_most(LAG);
            self.tracker.late_moves.push((to, due));
            FaultKind::Unknown
        } else {
            self.tracker.stage = Some(to);
            return Ok(true);
        };
        bail!(Fault::of_kind(kind))
    }

    fn create(&mut self, owed: Owed) -> Result<()> {
        if self.meets(Event::RefusedCreate, 5) {
            bail!(Fault::of_kind(FaultKind::Refused));
        }
        if self.meets(Event::DeferredCreate, 5) {
            bail!(Fault::of_kind(FaultKind::Deferred));
        }
        if self.meets(Event::UnknownCreateThatWasLost, 10) {
            bail!(Fault::of_kind(FaultKind::Unknown));
        }
        let visible_at = self.now + self.at_most(LAG);
        self.tracker.created.push((owed, visible_at));
        if self.meets(Event::FailedCreateThatLanded, 15) {
            // A create may take several requests, of which only the last was deferred.
            let kind = self.pick([FaultKind::Unknown, FaultKind::Deferred]);
            bail!(Fault::of_kind(kind));
        }
        Ok(())
    }

    fn launch(&mut self, run: &Run) -> Result<()> {
        self.check_that_it_may_start(run);
        if self.meets(Event::FailedLaunch, 3) {
            bail!("cannot start the keeper");
        }
        if run.attempts.consultation.is_some() {
            self.simulate_reader(run);
            return Ok(());
        }
        self.events.insert(match run.plan.work {
            _ if run.attempts.count > 1 => Event::Resume,
            Work::Task => Event::TaskSession,
            Work::Claude { .. } => Event::JobSession,
            Work::Command { .. } => Event::JobCommand,
            Work::Filing(_) => bail!("a job that files a task has nothing to launch"),
        });
        let ended_at = self.now + self.at_most(Duration::from_hours(1));
        let attempt_result = if run.is_command() {
            let outcome = self.pick([Outcome::Succeeded, Outcome::Failed]);
            AttemptResult::new(outcome, None, ended_at)
        } else {
            self.play_a_session(ended_at)
        };
        self.is_finished = attempt_result.external_failure.is_none();
        self.children.insert(run.attempts.count, attempt_result);
        Ok(())
    }

    fn check_that_it_may_start(&mut self, run: &Run) {
        let attempt = run.attempts.count;
        let is_alone = self
            .children
            .values()
            .all(|child| child.ended_at <= self.now);
        self.require(is_alone, Breach::TwoSessionsAtOnce);
        let is_a_readers = run.attempts.consultation.is_some();
        self.require(
            !is_a_readers || self.is_to_be_read,
            Breach::ReadBeforeItsChecksPassed,
        );
        let is_finished = if is_a_readers {
            self.is_read
        } else {
            self.is_finished
        };
        let is_new = !is_finished && !self.children.contains_key(&attempt);
        self.require(is_new, Breach::FinishedSessionRepeated);
        let is_stored =
            self.stored.phase == Phase::Running && self.stored.attempts.count == attempt;
        self.require(is_stored, Breach::StartedBeforeItsRowWasStored);
        self.require(self.now >= self.held_until, Breach::StartedUnderAHold);
        self.require(!self.folder.cancelled, Breach::StartedAfterACancel);
        self.require(
            attempt == 1 || !self.pass.is_stopping,
            Breach::ResumedWhileStopping,
        );
        self.require(
            run.kind == Kind::Job || self.tracker.stage == Some(Stage::InProgress),
            Breach::StartedForATaskThatIsNotInProgress,
        );
        self.require(
            run.plan.precheck.is_none() || self.has_passed_precheck,
            Breach::StartedWithoutAPassedPrecheck,
        );
    }

    /// Simulates a reader's session. It adds cost, but writes nothing to the run's own folder or the tracker.
    fn simulate_reader(&mut self, run: &Run) {
        let is_resumed = run.attempts.interruption.is_some();
        self.events.insert(if is_resumed {
            Event::ResumedReading
        } else {
            Event::SecondOpinion
        });
        let ended_at = self.now + self.at_most(Duration::from_mins(10));
        let external_failure = self.chance(40).then(|| self.pick(SETBACKS));
        let outcome = self.pick([Outcome::Succeeded, Outcome::Succeeded, Outcome::MaxBudget]);
        self.turns += 1;
        self.is_read = external_failure.is_none();
        let attempt_result = AttemptResult {
            external_failure,
            cost: Some(Cost {
                turns: self.turns,
                ..Cost::default()
            }),
            ..AttemptResult::new(outcome, Some("why".into()), ended_at)
        };
        self.children.insert(run.attempts.count, attempt_result);
    }

    /// Simulates a session, deciding up front what it will have done by the time that it ends.
    fn play_a_session(&mut self, ended_at: Timestamp) -> AttemptResult {
        let external_failure = self.chance(50).then(|| self.pick(SETBACKS));
        let worked = external_failure.is_none() || self.chance(60);
        if worked {
            self.turns += 1;
            self.folder.account |= self.chance(50);
            self.folder.proposals += usize::from(self.chance(20));
        }
        if external_failure.is_none() && !self.has_own_entry && self.chance(30) {
            self.has_own_entry = true;
            let visible_at = ended_at + self.at_most(LAG);
            self.tracker.created.push((Owed::Account, visible_at));
        }
        let cost = Cost {
            turns: self.turns,
            ..Cost::default()
        };
        AttemptResult {
            external_failure,
            worked,
            cost: Some(cost),
            ..AttemptResult::new(Outcome::Succeeded, Some("why".into()), ended_at)
        }
    }
}
