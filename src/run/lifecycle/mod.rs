//! The life of a run, as a pure function from its stored row and fresh facts to the next step.
//!
//! ```text
//! reserved -> claimed -> running <-> waiting -> exited -> verified -> journaled -> closed
//! ```
//!
//! A failed check or a blocking finding leads from `exited` back to `waiting`, for a repair. So does
//! a second opinion, whose session is a further attempt of the run. A job's run is `reserved`
//! during its precheck, and begins at `claimed` if it has none. A job that files a task begins at
//! `reserved`, has no process, and goes from `claimed` to `verified`.
//!
//! It guarantees that a run has one process at a time, that a finished one is never repeated, that
//! a run gets one journal entry, and that a status which a person set is left alone. Three
//! authorities are read: the tracker for what people want, the store for what the worker is doing,
//! and the run's folder for what the process did.
//!
//! The row is committed before each effect, and [`Facts`] die with the worker. After a crash the
//! same function sees the same row with no facts, and asks for them again. That is all of recovery.
//!
//! It assumes that a tracker write which is going to take effect is visible within `Policy::lag` of the
//! end of its request. The service may go on with a request for up to `Policy::longest_write`.

mod endings;
mod facts;
mod hand_back;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use self::endings::judged;
pub use self::endings::{abandoned, cut_short, progress};
pub use self::facts::*;
use self::hand_back::{exited, journaled, verified};
pub use self::hand_back::{refused, without_tracker};
use crate::model::run::{AttemptResult, Flag, Kind, Outcome, Phase, Run};
use crate::model::task::Stage;

/// A longer pause before a resume is left to a later pass, so that other work goes on.
const MAX_PAUSE_IN_PLACE: SignedDuration = SignedDuration::from_secs(30);

pub fn next(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    match run.phase {
        Phase::Reserved if run.kind == Kind::Job => precheck(run, facts, now),
        Phase::Reserved => reserved(run, facts, now),
        Phase::Claimed if run.plan.work.filing().is_some() => {
            commit(hand_back::with_pending_filing(run, now))
        }
        Phase::Claimed => claimed(run, facts, now),
        Phase::Running => running(run, facts),
        Phase::Waiting => waiting(run, facts, now),
        Phase::Exited => exited(run, facts, now),
        Phase::Verified => verified(run, facts, now),
        Phase::Journaled => journaled(run, facts, now),
        Phase::Closed => Step::Done,
    }
}

/// The Ready list that led here is stale, so the task is read again under the lock.
fn reserved(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    match facts.task.map(|task| task.stage) {
        None => Step::ReadTask,
        Some(Some(Stage::Ready)) => commit(enter(run, Phase::Claimed)),
        Some(stage) => withdraw(run, stage, now),
    }
}

fn precheck(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    match &facts.precheck {
        None => unless_cancelled(run, facts, now)
            .or_else(|| unless_admitted(facts))
            .unwrap_or(Step::Precheck),
        Some(Precheck::Passed) => commit(enter(run, Phase::Claimed)),
        Some(Precheck::NotToRun(slot)) => Step::Discard(*slot),
        Some(Precheck::Failed(attempt_result)) => commit(judged(run, attempt_result, facts)),
    }
}

fn claimed(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    if run.kind == Kind::Task {
        let Some(task) = facts.task else {
            return Step::ReadTask;
        };
        match task.stage {
            Some(Stage::Ready) => {
                let claim = Effect::Move {
                    from: Stage::Ready,
                    to: Stage::InProgress,
                };
                return unless_admitted(facts)
                    .unwrap_or_else(|| send(run, claim, task.asked_at, facts, now));
            }
            Some(Stage::InProgress) if run.outbox.sent_at.is_some() => {}
            stage => return withdraw(run, stage, now),
        }
    }
    launch(run, facts, now)
}

/// The step to take instead, unless the run is known to be admitted.
fn unless_admitted(facts: &Facts) -> Option<Step> {
    match &facts.admitted {
        None => Some(Step::Admit),
        Some(Err(_)) => Some(Step::Park),
        Some(Ok(())) => None,
    }
}

/// The step to take instead, unless the run is known not to be cancelled.
fn unless_cancelled(run: &Run, facts: &Facts, now: Timestamp) -> Option<Step> {
    match facts.folder {
        None => Some(Step::ReadFolder),
        Some(folder) if folder.cancelled => {
            Some(commit(judged(run, &AttemptResult::cancelled(now), facts)))
        }
        Some(_) => None,
    }
}

/// The step to take instead, unless the pause before a resume is over.
fn unless_pause_is_over(run: &Run, now: Timestamp) -> Option<Step> {
    let resume_at = run.attempts.resume_at?;
    let pause = now.duration_until(resume_at);
    // No pause is as long as an hour, so the clock was set back.
    if !pause.is_positive() || pause.as_hours() >= 1 {
        None
    } else if pause <= MAX_PAUSE_IN_PLACE {
        Some(Step::Wait(resume_at))
    } else {
        Some(Step::Park)
    }
}

/// Leads to the launch of every session and command, whether new or resumed.
fn launch(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    let instead = unless_cancelled(run, facts, now)
        .or_else(|| unless_pause_is_over(run, now))
        .or_else(|| unless_admitted(facts));
    if let Some(step) = instead {
        return step;
    }
    match &facts.prepared {
        None => Step::Prepare,
        Some(Ok(())) => {
            let mut run = Run {
                phase: Phase::Running,
                ..run.clone()
            };
            run.attempts.count += 1;
            if run.attempts.consultation.is_some() {
                run.attempts
                    .of_readers
                    .insert(run.attempts.count, run.record.repairs);
            }
            Step::Commit(Box::new(run), Some(Effect::Launch))
        }
        Some(Err(attempt_result)) => commit(judged(run, attempt_result, facts)),
    }
}

fn running(run: &Run, facts: &Facts) -> Step {
    match &facts.child {
        None => Step::ProbeChild,
        Some(Child::Alive) => Step::AwaitChild,
        Some(Child::Unstarted) => {
            let mut run = Run {
                phase: if run.attempts.count > 1 {
                    Phase::Waiting
                } else {
                    Phase::Claimed
                },
                ..run.clone()
            };
            run.attempts.of_readers.remove(&run.attempts.count);
            run.attempts.count = run.attempts.count.saturating_sub(1);
            commit(run)
        }
        Some(Child::Ended(attempt_result)) => commit(judged(run, attempt_result, facts)),
    }
}

fn waiting(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    match facts.task.map(|task| task.stage) {
        _ if run.kind == Kind::Job => launch(run, facts, now),
        // Check for a cancellation first, so that a failing tracker cannot block it.
        None => unless_cancelled(run, facts, now).unwrap_or(Step::ReadTask),
        // A session may move its own task to Review, and still have work to finish.
        Some(Some(Stage::InProgress | Stage::Review)) => launch(run, facts, now),
        Some(_) => commit(judged(
            run,
            &AttemptResult::new(Outcome::Cancelled, None, now),
            facts,
        )),
    }
}

/// Sends a write that a lookup at `asked_at` found missing, or waits if an earlier try may still take effect.
fn send(run: &Run, effect: Effect, asked_at: Timestamp, facts: &Facts, now: Timestamp) -> Step {
    let Policy {
        lag, longest_write, ..
    } = facts.policy;
    let sent_at = run.outbox.sent_at;
    let after_failing = unsettled(
        sent_at.map(|time| time.max(facts.quiet_since)),
        asked_at,
        lag,
    );
    let after_sending = unsettled(sent_at, asked_at, longest_write + lag);
    if let Some(time) = after_failing.max(after_sending) {
        return Step::Wait(time);
    }
    let mut run = run.clone();
    run.outbox.sent_at = Some(now);
    Step::Commit(Box::new(run), Some(effect))
}

/// The row after a write that the tracker provably did not act on.
pub fn unsent(run: &Run) -> Run {
    let mut run = run.clone();
    run.outbox.sent_at = None;
    run
}

/// The time from which a lookup proves that a write is absent, or `None` if `asked_at` is late enough.
fn unsettled(
    written_at: Option<Timestamp>,
    asked_at: Timestamp,
    lag: Duration,
) -> Option<Timestamp> {
    // A lookup dated before the write means that the clock was set back, by an unknown amount.
    let settled = written_at
        .filter(|written_at| *written_at <= asked_at)?
        .checked_add(lag)
        .ok()?;
    (asked_at < settled).then_some(settled)
}

/// Someone else moved the task before its session began, so there is nothing to undo.
fn withdraw(run: &Run, stage: Option<Stage>, now: Timestamp) -> Step {
    let mut run = Run {
        outcome: Some(Outcome::NotStarted),
        ended_at: Some(now),
        ..enter(run, Phase::Closed)
    };
    run.flag(
        Flag::Moved,
        format!("{} before its session began", moved(stage)),
    );
    commit(run)
}

fn moved(stage: Option<Stage>) -> String {
    stage.map_or_else(
        || "the task was removed, or unshared,".to_owned(),
        |stage| format!("the task was moved to {stage}"),
    )
}

fn enter(run: &Run, phase: Phase) -> Run {
    let mut run = Run {
        phase,
        ..run.clone()
    };
    (run.outbox.sent_at, run.outbox.sends) = (None, 0);
    run.outbox.refusals = 0;
    run
}

fn commit(run: Run) -> Step {
    Step::Commit(Box::new(run), None)
}

#[cfg(test)]
mod tests;
