//! The life of a run, as a pure function from its stored row and fresh facts to the next step.
//!
//! ```text
//! reserved -> claimed -> running <-> waiting -> exited -> verified -> journaled -> closed
//! ```
//!
//! A failed check leads from `exited` back to `waiting`, for a repair. A job's run is `reserved`
//! while its precheck is asked, and without one begins at `claimed`.
//!
//! It guarantees that a run has one process at a time, that a finished one is never repeated, that
//! a run gets one journal entry, and that a status which a person set is left alone. Three
//! authorities are read: the tracker for what people want, the store for what the worker is doing,
//! and the run's folder for what the process did.
//!
//! The row is committed before each effect, and [`Facts`] die with the worker. After a crash the
//! same function sees the same row with no facts, and asks for them again. That is all of recovery.
//!
//! It assumes that a tracker write which is going to take effect is visible within `Facts::lag` of
//! the end of its request.

mod facts;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

pub use self::facts::*;
use super::hold::backoff;
use super::outbox::Owed;
use super::run::{Flag, Kind, Outcome, Phase, Run, Verdict};
use super::setback::{Progress, Response};
use super::task::Stage;

/// A write that the hand-back can do without is given up after this many failures.
const MAX_OPTIONAL_SENDS: u32 = 3;
/// A longer pause before a resume is left to a later pass, so that other work goes on.
const MAX_PAUSE_IN_PLACE: SignedDuration = SignedDuration::from_secs(30);

pub fn next(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    match run.phase {
        Phase::Reserved if run.kind == Kind::Job => precheck(run, facts, now),
        Phase::Reserved => reserved(run, facts, now),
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
        Some(Precheck::Failed(verdict)) => commit(judged(run, verdict, facts)),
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
            Some(commit(judged(run, &Verdict::cancelled(now), facts)))
        }
        Some(_) => None,
    }
}

/// The step to take instead, unless the pause before a resume is over.
fn unless_rested(run: &Run, now: Timestamp) -> Option<Step> {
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

/// The way to every session and command, a first one or a resumed one.
fn launch(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    let instead = unless_cancelled(run, facts, now)
        .or_else(|| unless_rested(run, now))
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
            Step::Commit(Box::new(run), Some(Effect::Launch))
        }
        Some(Err(verdict)) => commit(judged(run, verdict, facts)),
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
            run.attempts.count = run.attempts.count.saturating_sub(1);
            commit(run)
        }
        Some(Child::Ended(verdict)) => commit(judged(run, verdict, facts)),
    }
}

fn waiting(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    match facts.task.map(|task| task.stage) {
        _ if run.kind == Kind::Job => launch(run, facts, now),
        None => Step::ReadTask,
        // A session may move its own task to Review, and still have work to finish.
        Some(Some(Stage::InProgress | Stage::Review)) => launch(run, facts, now),
        Some(_) => commit(judged(
            run,
            &Verdict::new(Outcome::Cancelled, None, now),
            facts,
        )),
    }
}

fn exited(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    let mut verified = enter(run, Phase::Verified);
    let had_no_session = run.kind == Kind::Job && (run.is_command() || run.attempts.count == 0);
    if had_no_session || run.outcome == Some(Outcome::NotStarted) {
        return commit(verified);
    }
    if !run.attempts.inspected {
        return facts
            .inspection
            .as_ref()
            .map_or(Step::Inspect, |inspection| {
                commit(inspected(run, inspection))
            });
    }
    let Some(folder) = facts.folder else {
        return Step::ReadFolder;
    };
    // The session may have written to the tracker itself, just before it ended.
    let too_early = |time| unsettled(run.ended_at, time, facts.policy.lag);
    match facts.lookup {
        // One that used the tool has hardly done that too, so a single late look will do.
        None | Some(Lookup::Refused(_)) => {
            return too_early(now)
                .filter(|_| folder.account)
                .map_or(Step::LookUpEntry, Step::Wait);
        }
        Some(Lookup::Found) => {}
        Some(Lookup::Absent { asked_at }) => {
            match (too_early(asked_at), folder.account, run.kind) {
                (Some(time), ..) => return Step::Wait(time),
                (None, true, _) => verified.outbox.owed.push(Owed::Account),
                (None, false, Kind::Job) => {
                    verified.remark("the job wrote no journal entry".into())
                }
                (None, false, Kind::Task) => {
                    verified.outbox.owed.push(Owed::Draft);
                    verified.flag(
                        Flag::Backfilled,
                        "the session wrote no journal entry, so the worker wrote a Draft".into(),
                    );
                }
            }
        }
    }
    verified
        .outbox
        .owed
        .extend((0..folder.proposals).map(Owed::Proposal));
    verified
        .outbox
        .owed
        .extend((run.kind == Kind::Task).then_some(Owed::Receipt));
    commit(verified)
}

fn inspected(run: &Run, inspection: &Inspection) -> Run {
    let mut run = Run {
        record: inspection.record.clone(),
        ..run.clone()
    };
    let may_repair = run.outcome == Some(Outcome::Succeeded)
        && run.record.repairs < run.plan.terms.repair_rounds;
    if let Some(repair) = inspection.repair.clone().filter(|_| may_repair) {
        run.record.repairs += 1;
        (run.attempts.repair, run.attempts.interruption) =
            (Some(repair), Some("a check failed".to_owned()));
        return Run {
            phase: Phase::Waiting,
            outcome: None,
            ended_at: None,
            ..run
        };
    }
    inspection
        .flags
        .iter()
        .for_each(|(flag, reason)| run.flag(*flag, reason.clone()));
    for remark in &inspection.remarks {
        run.remark(remark.clone());
    }
    run.attempts.inspected = true;
    run
}

fn verified(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    let Some(&owed) = run.outbox.owed.first() else {
        return commit(enter(run, Phase::Journaled));
    };
    let mut counted = run.clone();
    counted.outbox.sends += 1;
    let given_up = match &facts.lookup {
        _ if run.outbox.sent_at.is_none() => {
            return send(&counted, Effect::Create(owed), now, facts, now);
        }
        Some(Lookup::Found) => None,
        Some(Lookup::Absent { asked_at })
            if owed.is_required() || run.outbox.sends < MAX_OPTIONAL_SENDS =>
        {
            return send(&counted, Effect::Create(owed), *asked_at, facts, now);
        }
        Some(Lookup::Absent { .. }) => {
            Some(format!("the tracker failed {MAX_OPTIONAL_SENDS} times"))
        }
        Some(Lookup::Refused(reason)) if !owed.is_required() => Some(reason.clone()),
        None | Some(Lookup::Refused(_)) => return Step::LookUp(owed),
    };
    let mut rest = enter(run, Phase::Verified);
    rest.outbox.owed.remove(0);
    let what = if owed == Owed::Receipt {
        "the receipt was not posted"
    } else {
        "a proposed task was not filed"
    };
    if let Some(reason) = given_up {
        rest.remark(format!("{what}: {reason}"));
    }
    commit(rest)
}

fn journaled(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    if run.kind == Kind::Job {
        return commit(enter(run, Phase::Closed));
    }
    let Some(task) = facts.task else {
        return Step::ReadTask;
    };
    let to = if run.outcome == Some(Outcome::NotStarted) {
        Stage::Ready
    } else {
        Stage::Review
    };
    if task.stage == Some(Stage::InProgress) {
        return send(
            run,
            Effect::Move {
                from: Stage::InProgress,
                to,
            },
            task.asked_at,
            facts,
            now,
        );
    }
    let mut closed = enter(run, Phase::Closed);
    // Once the hand-back was sent, any other stage is just a reviewer who was quick.
    if task.stage != Some(to) && run.outbox.sent_at.is_none() {
        closed.flag(
            Flag::Moved,
            format!("{} during the run, and was left so", moved(task.stage)),
        );
    }
    commit(closed)
}

/// Sends a write that a look at `asked_at` found missing, unless an earlier one may yet land.
fn send(run: &Run, effect: Effect, asked_at: Timestamp, facts: &Facts, now: Timestamp) -> Step {
    if let Some(time) = unsettled(
        run.outbox.sent_at.map(|time| time.max(facts.quiet_since)),
        asked_at,
        facts.policy.lag,
    ) {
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

/// The row of a run that is taken from its silent worker. Nothing more is started for it, and it is
/// settled without that worker's files.
pub fn abandoned(run: &Run, now: Timestamp) -> Run {
    let mut run = run.clone();
    if !std::mem::replace(&mut run.attempts.abandoned, true) {
        run.remark(format!(
            "it was abandoned, as its worker {} had gone silent",
            run.worker.as_deref().unwrap_or_default()
        ));
    }
    if run.attempts.count == 0 && run.phase < Phase::Exited {
        let phase = if run.phase == Phase::Reserved {
            Phase::Closed
        } else {
            Phase::Exited
        };
        return Run {
            outcome: Some(Outcome::NotStarted),
            ended_at: Some(now),
            ..enter(&run, phase)
        };
    }
    if run.is_under_way() && run.outcome != Some(Outcome::NotStarted) {
        run = Run {
            outcome: run.outcome.or(Some(Outcome::Lost)),
            ended_at: run.ended_at.or(Some(now)),
            ..enter(&run, Phase::Exited)
        };
        run.attempts.inspected = true;
        if !run.is_command() {
            run.attempts.spent_at = run.attempts.spent_at.or(Some(now));
            run.flag(
                Flag::Unjudged,
                "its work was not looked at, and lies on that worker's host".into(),
            );
        }
    }
    run
}

/// The time from which a look proves that a write is absent, if `asked_at` came before it.
fn unsettled(
    written_at: Option<Timestamp>,
    asked_at: Timestamp,
    lag: Duration,
) -> Option<Timestamp> {
    // A look from before the write means that the clock was set back, by any amount.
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

pub fn progress(run: &Run, verdict: &Verdict, policy: Policy) -> Progress {
    Progress {
        worked: run.attempts.worked || verdict.worked,
        has_resumes_left: run.attempts.resumes < policy.max_resumes,
    }
}

fn judged(run: &Run, verdict: &Verdict, facts: &Facts) -> Run {
    let (mut run, progress) = (
        enter(run, Phase::Waiting),
        progress(run, verdict, facts.policy),
    );
    if verdict.cost.is_some() && verdict.cost != run.cost {
        (run.cost, run.attempts.spent_at) = (verdict.cost, Some(verdict.ended_at));
    }
    // An unpriced session is counted too, apart from the others.
    if run.attempts.count > 0
        && !run.is_command()
        && verdict
            .setback
            .is_none_or(|setback| setback.response(progress) != Response::Undo)
    {
        run.attempts.spent_at = run.attempts.spent_at.or(Some(verdict.ended_at));
    }
    run.model = verdict.model.clone().or(run.model);
    run.attempts.worked = progress.worked;
    run.attempts.repair = None;
    run.attempts.ran += verdict.ran;
    run.attempts.resume_at = None;
    run.attempts.interruption = verdict.reason.clone();

    let response = verdict.setback.map(|setback| setback.response(progress));
    let goes_on = !matches!(response, None | Some(Response::GiveUp(_) | Response::Undo));
    match &verdict.reason {
        Some(reason) if goes_on => run.remark(format!("it was cut short, to be resumed: {reason}")),
        Some(reason) => run.remark(reason.clone()),
        None => {}
    }
    let outcome = match response {
        None => verdict.outcome,
        Some(Response::GiveUp(outcome)) => outcome,
        Some(Response::Undo) => Outcome::NotStarted,
        Some(Response::AwaitHold) => return run,
        Some(Response::StartAfresh) => {
            run.attempts.interruption = None;
            return run;
        }
        Some(Response::Resume { pause }) => {
            run.attempts.resume_at = pause.then(|| {
                verdict.ended_at + backoff(facts.policy.first_pause, 2 * run.attempts.resumes)
            });
            run.attempts.resumes += 1;
            return run;
        }
    };
    Run {
        phase: Phase::Exited,
        outcome: Some(outcome),
        ended_at: Some(verdict.ended_at),
        ..run
    }
}

fn enter(run: &Run, phase: Phase) -> Run {
    let mut run = Run {
        phase,
        ..run.clone()
    };
    (run.outbox.sent_at, run.outbox.sends) = (None, 0);
    run
}

fn commit(run: Run) -> Step {
    Step::Commit(Box::new(run), None)
}

#[cfg(test)]
mod tests;
