//! The life of a run, as a pure function from its stored row and fresh facts to the next step.
//!
//! ```text
//! reserved -> claimed -> running -> exited -> verified -> journaled -> closed
//! ```
//!
//! A job has no tracker status to take, so its run begins at `claimed`.
//!
//! It guarantees that a process which started is never started again, that a run gets one journal
//! entry, and that a status which a person set is left alone. Three authorities are read: the
//! tracker for what people want, the store for what the worker is doing, and the run's folder for
//! what the process did.
//!
//! The row is committed before each effect, and [`Facts`] die with the worker. After a crash the
//! same function sees the same row with no facts, and asks for them again. That is all of recovery.
//!
//! It assumes that a tracker write which is going to take effect is visible within `Facts::lag` of
//! the end of its request.

use std::time::Duration;

use jiff::Timestamp;

use super::run::{Flag, Kind, Outcome, Owed, Phase, Run, Verdict};
use super::task::Stage;

/// A write that the hand-back can do without is given up after this many failures.
const MAX_OPTIONAL_SENDS: u32 = 3;

/// What has been observed since the worker picked the run up. `None` is "not looked at yet".
/// A look that fails leaves no fact, so "could not tell" is never taken for an answer.
#[derive(Debug, Clone, Default)]
pub struct Facts {
    /// How long the tracker may take to show a write.
    pub lag: Duration,
    /// Since when no write can have been on its way: the worker's start on this run, or its last failure.
    pub quiet_since: Timestamp,
    pub task: Option<Sighting>,
    /// Whether the next attempt's files are in place, or the verdict on a run that cannot start.
    pub prepared: Option<Result<(), Verdict>>,
    pub child: Option<Child>,
    /// What the session left in the run's folder.
    pub left: Option<Left>,
    /// Whether the journal has the session's entry or, once that is settled, the first owed write.
    pub lookup: Option<Lookup>,
}

impl Facts {
    /// Time has passed, so everything must be looked at again.
    pub fn expire(&mut self) {
        *self = Self { lag: self.lag, quiet_since: self.quiet_since, ..Self::default() };
    }

    /// Notes an effect that got an answer. `applied` is `false` for a move that was refused.
    pub fn record(&mut self, effect: Effect, applied: bool, now: Timestamp) {
        match effect {
            Effect::Move { to, .. } => self.task = applied.then_some(Sighting { stage: Some(to), asked_at: now }),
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

#[derive(Debug, Clone)]
pub enum Child {
    /// The attempt was prepared, and provably never began.
    Unstarted,
    Alive,
    /// Nothing of the attempt lives any more.
    Ended(Verdict),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Left {
    /// From the `journal` tool.
    pub account: bool,
    pub proposals: usize,
}

#[derive(Debug, Clone)]
pub enum Lookup {
    Found,
    Absent {
        asked_at: Timestamp,
    },
    /// The tracker will not show or take it, for this reason.
    Refused(String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    ReadTask,
    Prepare,
    ProbeChild,
    AwaitChild,
    ReadFolder,
    LookUpEntry,
    LookUp(Owed),
    /// Store this row and, only once it is stored, cause the effect.
    Commit(Box<Run>, Option<Effect>),
    /// Nothing can be concluded before this time.
    Wait(Timestamp),
    Done,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Move { from: Stage, to: Stage },
    Launch,
    Create(Owed),
}

pub fn next(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    match run.phase {
        Phase::Reserved => reserved(run, facts, now),
        Phase::Claimed => claimed(run, facts, now),
        Phase::Running => running(run, facts),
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

fn claimed(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    if run.kind == Kind::Task {
        let Some(task) = facts.task else { return Step::ReadTask };
        match task.stage {
            Some(Stage::Ready) => {
                let claim = Effect::Move { from: Stage::Ready, to: Stage::InProgress };
                return send(run, claim, task.asked_at, facts, now);
            }
            Some(Stage::InProgress) if run.ledger.sent_at.is_some() => {}
            stage => return withdraw(run, stage, now),
        }
    }
    match &facts.prepared {
        None => Step::Prepare,
        Some(Ok(())) => {
            let mut run = Run { phase: Phase::Running, ..run.clone() };
            run.ledger.attempt += 1;
            Step::Commit(Box::new(run), Some(Effect::Launch))
        }
        Some(Err(verdict)) => commit(judged(run, verdict.clone())),
    }
}

fn running(run: &Run, facts: &Facts) -> Step {
    match &facts.child {
        None => Step::ProbeChild,
        Some(Child::Alive) => Step::AwaitChild,
        Some(Child::Unstarted) => {
            let mut run = Run { phase: Phase::Claimed, ..run.clone() };
            run.ledger.attempt = run.ledger.attempt.saturating_sub(1);
            commit(run)
        }
        Some(Child::Ended(verdict)) => commit(judged(run, verdict.clone())),
    }
}

fn exited(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    let mut verified = enter(run, Phase::Verified);
    let had_no_session = run.kind == Kind::Job && (run.ledger.command || run.ledger.attempt == 0);
    if had_no_session || run.outcome == Some(Outcome::NotStarted) {
        return commit(verified);
    }
    let Some(left) = facts.left else { return Step::ReadFolder };
    // The session may have written to the tracker itself, just before it ended.
    let too_early = |time| unsettled(run.ended_at, time, facts.lag);
    match facts.lookup {
        // One that used the tool has hardly done that too, so a single late look will do.
        None | Some(Lookup::Refused(_)) => {
            return too_early(now).filter(|_| left.account).map_or(Step::LookUpEntry, Step::Wait);
        }
        Some(Lookup::Found) => {}
        Some(Lookup::Absent { asked_at }) => match (too_early(asked_at), left.account, run.kind) {
            (Some(time), ..) => return Step::Wait(time),
            (None, true, _) => verified.ledger.owed.push(Owed::Account),
            (None, false, Kind::Job) => verified.reasons.push("the job wrote no journal entry".into()),
            (None, false, Kind::Task) => {
                verified.ledger.owed.push(Owed::Draft);
                verified
                    .flag(Flag::Backfilled, "the session wrote no journal entry, so the worker wrote a Draft".into());
            }
        },
    }
    verified.ledger.owed.extend((0..left.proposals).map(Owed::Proposal));
    commit(verified)
}

fn verified(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    let Some(&owed) = run.ledger.owed.first() else { return commit(enter(run, Phase::Journaled)) };
    let mut counted = run.clone();
    counted.ledger.sends += 1;
    let given_up = match &facts.lookup {
        _ if run.ledger.sent_at.is_none() => return send(&counted, Effect::Create(owed), now, facts, now),
        Some(Lookup::Found) => None,
        Some(Lookup::Absent { asked_at }) if owed.is_required() || run.ledger.sends < MAX_OPTIONAL_SENDS => {
            return send(&counted, Effect::Create(owed), *asked_at, facts, now);
        }
        Some(Lookup::Absent { .. }) => Some(format!("the tracker failed {MAX_OPTIONAL_SENDS} times")),
        Some(Lookup::Refused(reason)) if !owed.is_required() => Some(reason.clone()),
        None | Some(Lookup::Refused(_)) => return Step::LookUp(owed),
    };
    let mut rest = enter(run, Phase::Verified);
    rest.ledger.owed.remove(0);
    rest.reasons.extend(given_up.map(|reason| format!("a proposed task was not filed: {reason}")));
    commit(rest)
}

fn journaled(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    if run.kind == Kind::Job {
        return commit(enter(run, Phase::Closed));
    }
    let Some(task) = facts.task else { return Step::ReadTask };
    let to = if run.outcome == Some(Outcome::NotStarted) { Stage::Ready } else { Stage::Review };
    if task.stage == Some(Stage::InProgress) {
        return send(run, Effect::Move { from: Stage::InProgress, to }, task.asked_at, facts, now);
    }
    let mut closed = enter(run, Phase::Closed);
    // Once the hand-back was sent, any other stage is just a reviewer who was quick.
    if task.stage != Some(to) && run.ledger.sent_at.is_none() {
        closed.flag(Flag::Moved, format!("{} during the run, and was left so", moved(task.stage)));
    }
    commit(closed)
}

/// Sends a write that a look at `asked_at` found missing, unless an earlier one may yet land.
fn send(run: &Run, effect: Effect, asked_at: Timestamp, facts: &Facts, now: Timestamp) -> Step {
    if let Some(time) = unsettled(run.ledger.sent_at.map(|time| time.max(facts.quiet_since)), asked_at, facts.lag) {
        return Step::Wait(time);
    }
    let mut run = run.clone();
    run.ledger.sent_at = Some(now);
    Step::Commit(Box::new(run), Some(effect))
}

/// The row after a write that the tracker provably did not act on.
pub fn unsent(run: &Run) -> Run {
    let mut run = run.clone();
    run.ledger.sent_at = None;
    run
}

/// The time from which a look proves that a write is absent, if `asked_at` came before it.
fn unsettled(written_at: Option<Timestamp>, asked_at: Timestamp, lag: Duration) -> Option<Timestamp> {
    // A look from before the write means that the clock was set back, by any amount.
    let settled = written_at.filter(|written_at| *written_at <= asked_at)?.checked_add(lag).ok()?;
    (asked_at < settled).then_some(settled)
}

/// Someone else moved the task before its session began, so there is nothing to undo.
fn withdraw(run: &Run, stage: Option<Stage>, now: Timestamp) -> Step {
    let mut run = Run { outcome: Some(Outcome::NotStarted), ended_at: Some(now), ..enter(run, Phase::Closed) };
    run.flag(Flag::Moved, format!("{} before its session began", moved(stage)));
    commit(run)
}

fn moved(stage: Option<Stage>) -> String {
    stage.map_or_else(
        || "the task was removed, or unshared,".to_owned(),
        |stage| format!("the task was moved to {stage}"),
    )
}

fn judged(run: &Run, verdict: Verdict) -> Run {
    let mut run = enter(run, Phase::Exited);
    run.outcome = Some(verdict.outcome);
    run.reasons.extend(verdict.reason);
    run.cost = verdict.cost;
    run.model = verdict.model;
    run.ended_at = Some(verdict.ended_at);
    for (flag, reason) in verdict.flags {
        run.flag(flag, reason);
    }
    run
}

fn enter(run: &Run, phase: Phase) -> Run {
    let mut run = Run { phase, ..run.clone() };
    (run.ledger.sent_at, run.ledger.sends) = (None, 0);
    run
}

fn commit(run: Run) -> Step {
    Step::Commit(Box::new(run), None)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAG: Duration = Duration::from_secs(15);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn run_in(phase: Phase) -> Run {
        Run { phase, ..Run::new("id".into(), "acme", Kind::Task, "1", "title", at(0)) }
    }

    fn seeing(stage: Option<Stage>) -> Facts {
        Facts { task: Some(Sighting { stage, asked_at: at(0) }), ..Facts::default() }
    }

    fn absent(second: i64) -> Facts {
        let lookup = Some(Lookup::Absent { asked_at: at(second) });
        Facts { lag: LAG, lookup, left: Some(Left::default()), ..Facts::default() }
    }

    fn committed(step: Step) -> (Run, Option<Effect>) {
        match step {
            Step::Commit(run, effect) => (*run, effect),
            other => panic!("expected a commit, got {other:?}"),
        }
    }

    #[test]
    fn a_task_that_left_ready_is_not_claimed() {
        for phase in [Phase::Reserved, Phase::Claimed] {
            for stage in [None, Some(Stage::Unreleased), Some(Stage::InProgress), Some(Stage::Done)] {
                let (run, effect) = committed(next(&run_in(phase), &seeing(stage), at(0)));
                assert_eq!((run.phase, run.outcome, effect), (Phase::Closed, Some(Outcome::NotStarted), None));
                assert!(!run.failed());
            }
        }
    }

    #[test]
    fn only_an_attempt_that_never_began_is_prepared_again() {
        let mut run = run_in(Phase::Running);
        run.ledger.attempt = 1;
        let with = |child| Facts { child: Some(child), ..Facts::default() };
        assert_eq!(committed(next(&run, &with(Child::Unstarted), at(0))).0.phase, Phase::Claimed);
        assert_eq!(next(&run, &with(Child::Alive), at(0)), Step::AwaitChild);
        let lost = Child::Ended(Verdict::new(Outcome::Lost, None, at(0)));
        assert_eq!(committed(next(&run, &with(lost), at(0))).0.phase, Phase::Exited);
    }

    #[test]
    fn an_entry_is_absent_only_after_the_lag() {
        let run = Run { outcome: Some(Outcome::Succeeded), ended_at: Some(at(100)), ..run_in(Phase::Exited) };
        assert_eq!(next(&run, &absent(114), at(120)), Step::Wait(at(115)));
        let (run, _) = committed(next(&run, &absent(115), at(120)));
        assert_eq!(run.ledger.owed, [Owed::Draft]);
        assert!(run.flags.contains(&Flag::Backfilled));
    }

    #[test]
    fn a_write_of_unknown_fate_is_looked_for_before_it_is_repeated() {
        let mut run = run_in(Phase::Verified);
        run.ledger.owed = vec![Owed::Draft];
        run.ledger.sent_at = Some(at(100));
        assert_eq!(next(&run, &Facts::default(), at(101)), Step::LookUp(Owed::Draft));
        assert_eq!(next(&run, &absent(101), at(101)), Step::Wait(at(115)));
        assert_eq!(committed(next(&run, &absent(115), at(115))).1, Some(Effect::Create(Owed::Draft)));
    }
}
