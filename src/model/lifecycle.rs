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
//! It assumes that a tracker write which is going to take effect is visible within `Facts::lag`.

use std::time::Duration;

use jiff::Timestamp;

use super::run::{Flag, Kind, Outcome, Owed, Phase, Run, Verdict};
use super::task::Stage;

/// What has been observed since the worker picked the run up. `None` is "not looked at yet".
/// A look that fails leaves no fact, so "could not tell" is never taken for an answer.
#[derive(Debug, Clone, Default)]
pub struct Facts {
    /// How long the tracker may take to show a write.
    pub lag: Duration,
    pub task: Option<Sighting>,
    /// Whether the next attempt's files are in place, or the verdict on a run that cannot start.
    pub prepared: Option<Result<(), Verdict>>,
    pub child: Option<Child>,
    pub entry: Option<Lookup>,
}

impl Facts {
    /// Time has passed, so everything must be looked at again.
    pub fn expire(&mut self) {
        *self = Self { lag: self.lag, ..Self::default() };
    }

    /// Notes an effect that got an answer. `applied` is `false` for a move that was refused.
    pub fn record(&mut self, effect: Effect, applied: bool, now: Timestamp) {
        match effect {
            Effect::Move { to, .. } => self.task = applied.then_some(Sighting { stage: Some(to), asked_at: now }),
            Effect::Launch => self.expire(),
            Effect::WriteEntry(_) => self.entry = Some(Lookup::Found),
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

#[derive(Debug, Clone, Copy)]
pub enum Lookup {
    Found,
    Absent {
        asked_at: Timestamp,
        /// The session left an account through the `journal` tool.
        has_account: bool,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    ReadTask,
    Prepare,
    ProbeChild,
    AwaitChild,
    LookUpEntry,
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
    WriteEntry(Owed),
}

pub fn next(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    match run.phase {
        Phase::Reserved => reserved(run, facts, now),
        Phase::Claimed => claimed(run, facts, now),
        Phase::Running => running(run, facts),
        Phase::Exited => exited(run, facts),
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
                return send(run, claim, task.asked_at, facts.lag, now);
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

fn exited(run: &Run, facts: &Facts) -> Step {
    let mut verified = enter(run, Phase::Verified);
    let had_no_session = run.kind == Kind::Job && (run.ledger.command || run.ledger.attempt == 0);
    if had_no_session || run.outcome == Some(Outcome::NotStarted) {
        return commit(verified);
    }
    match facts.entry {
        None => return Step::LookUpEntry,
        Some(Lookup::Found) => {}
        Some(Lookup::Absent { asked_at, has_account }) => {
            // The session may have written to the tracker itself, just before it ended.
            if let Some(time) = unsettled(run.ended_at, asked_at, facts.lag) {
                return Step::Wait(time);
            }
            match (has_account, run.kind) {
                (true, _) => verified.ledger.owed = Some(Owed::Account),
                (false, Kind::Job) => verified.reasons.push("the job wrote no journal entry".into()),
                (false, Kind::Task) => {
                    verified.ledger.owed = Some(Owed::Draft);
                    verified.flag(
                        Flag::Backfilled,
                        "the session wrote no journal entry, so the worker wrote a Draft".into(),
                    );
                }
            }
        }
    }
    commit(verified)
}

fn verified(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    match (run.ledger.owed, facts.entry) {
        (None, _) | (_, Some(Lookup::Found)) => commit(enter(run, Phase::Journaled)),
        (Some(_), None) => Step::LookUpEntry,
        (Some(owed), Some(Lookup::Absent { asked_at, .. })) => {
            send(run, Effect::WriteEntry(owed), asked_at, facts.lag, now)
        }
    }
}

fn journaled(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    if run.kind == Kind::Job {
        return commit(enter(run, Phase::Closed));
    }
    let Some(task) = facts.task else { return Step::ReadTask };
    let to = if run.outcome == Some(Outcome::NotStarted) { Stage::Ready } else { Stage::Review };
    if task.stage == Some(Stage::InProgress) {
        return send(run, Effect::Move { from: Stage::InProgress, to }, task.asked_at, facts.lag, now);
    }
    let mut closed = enter(run, Phase::Closed);
    // Once the hand-back was sent, any other stage is just a reviewer who was quick.
    if task.stage != Some(to) && run.ledger.sent_at.is_none() {
        closed.flag(Flag::Moved, format!("{} during the run, and was left so", moved(task.stage)));
    }
    commit(closed)
}

/// Sends a write that a look at `asked_at` found missing, unless an earlier one may yet land.
fn send(run: &Run, effect: Effect, asked_at: Timestamp, lag: Duration, now: Timestamp) -> Step {
    if let Some(time) = unsettled(run.ledger.sent_at, asked_at, lag) {
        return Step::Wait(time);
    }
    let mut run = run.clone();
    run.ledger.sent_at = Some(now);
    Step::Commit(Box::new(run), Some(effect))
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
    stage.map_or_else(|| "the task was removed".to_owned(), |stage| format!("the task was moved to {stage}"))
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
    run.ledger.sent_at = None;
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
        let entry = Lookup::Absent { asked_at: at(second), has_account: false };
        Facts { lag: LAG, entry: Some(entry), ..Facts::default() }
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
        assert_eq!(run.ledger.owed, Some(Owed::Draft));
        assert!(run.flags.contains(&Flag::Backfilled));
    }

    #[test]
    fn a_write_of_unknown_fate_is_looked_for_before_it_is_repeated() {
        let mut run = run_in(Phase::Verified);
        run.ledger.owed = Some(Owed::Draft);
        run.ledger.sent_at = Some(at(100));
        assert_eq!(next(&run, &Facts::default(), at(101)), Step::LookUpEntry);
        assert_eq!(next(&run, &absent(101), at(101)), Step::Wait(at(115)));
        assert_eq!(committed(next(&run, &absent(115), at(115))).1, Some(Effect::WriteEntry(Owed::Draft)));
    }
}
