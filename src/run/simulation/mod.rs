//! Seeded simulations with injected faults, run through the real driver and the real lifecycle.
//!
//! A night is one run, from start to end, in a simulated world with a fake clock. [`night`] is that
//! world, [`steps`] implements the driver's steps in it, and [`morning`] checks the final state.

mod morning;
mod night;
mod steps;
mod tracker;

use std::collections::BTreeSet;

use jiff::Timestamp;
use strum::IntoEnumIterator;

use self::night::Night;
use super::lifecycle;
use super::lifecycle::{Child, Facts, Lookup, Precheck, Step};
use crate::model::run::{Outcome, Run};

/// `lifecycle::next`, or a version of it with an injected bug.
type Decide = fn(&Run, &Facts, Timestamp) -> Step;

/// An invariant that the worker violated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Breach {
    TwoSessionsAtOnce,
    FinishedSessionRepeated,
    StartedBeforeItsRowWasStored,
    StartedUnderAHold,
    StartedAfterACancel,
    StartedForATaskThatIsNotInProgress,
    StartedWithoutAPassedPrecheck,
    ResumedWhileStopping,
    TooManyResumes,
    TooManyRepairs,
    BrokenWorkUnflagged,
    FlakyCheckBlamedOnTheWork,
    ReadBeforeItsChecksPassed,
    HandedBackUnread,
    ReadersFailureBlamedOnTheWork,
    DiscardedWithWorkToDo,
    JobTouchedATask,
    WriteRetriedTooEagerly,
    WriteMadeTwice,
    WriteLostInSilence,
    WrongNumberOfEntries,
    CostNotCountedOnce,
    WorkCalledNotStarted,
    TaskInTheWrongStage,
    RunHangs,
}

/// The events that must each occur in at least one night, so that the simulation is known to cover them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
enum Event {
    Kill,
    Stop,
    Cancel,
    FailedRead,
    RefusedLookUp,
    RefusedMove,
    RefusedCreate,
    DeferredMove,
    DeferredCreate,
    UnknownMoveThatWasLost,
    UnknownCreateThatWasLost,
    FailedMoveThatLanded,
    FailedCreateThatLanded,
    MoveOfATaskThatHadLeft,
    RetryInPlace,
    FailedCommit,
    FailedCommitThatLanded,
    RefusedAdmission,
    FailedPreparation,
    FailedLaunch,
    Resume,
    Repair,
    FlakyCheck,
    HiddenFailure,
    SecondOpinion,
    ResumedReading,
    FailedReading,
    RepairForFindings,
    TaskSession,
    JobSession,
    JobCommand,
    PassedPrecheck,
    FailedPrecheck,
    SkippedSlot,
    ReopenedSlot,
}

#[test]
fn ten_thousand_nights_of_mixed_faults_keep_every_invariant() {
    let mut events = BTreeSet::new();
    let mut outcomes = Vec::new();
    for seed in 0..10_000 {
        let mut night = Night::new(seed);
        assert_eq!(night.live(lifecycle::next), Ok(()), "seed {seed}");
        events.append(&mut night.events);
        outcomes.extend(night.stored.outcome);
    }
    for event in Event::iter() {
        assert!(events.contains(&event), "no night met {event:?}");
    }
    for outcome in [
        Outcome::Succeeded,
        Outcome::NotStarted,
        Outcome::Lost,
        Outcome::Stalled,
        Outcome::Failed,
        Outcome::Cancelled,
    ] {
        assert!(outcomes.contains(&outcome), "no night ended as {outcome}");
    }
}

/// Decides on facts that `falsify` has changed.
fn misled(run: &Run, facts: &Facts, now: Timestamp, falsify: fn(&mut Facts)) -> Step {
    let mut facts = facts.clone();
    falsify(&mut facts);
    lifecycle::next(run, &facts, now)
}

fn ignores_lag(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    misled(run, facts, now, |facts| {
        facts.policy.lag = std::time::Duration::ZERO;
    })
}

fn overlooks_a_live_child(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    misled(run, facts, now, |facts| {
        if matches!(facts.child, Some(Child::Alive)) {
            facts.child = Some(Child::Unstarted);
        }
    })
}

fn admits_all(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    misled(run, facts, now, |facts| facts.admitted = Some(Ok(())))
}

fn skips_the_precheck(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    misled(run, facts, now, |facts| {
        facts.precheck = Some(Precheck::Passed);
    })
}

fn takes_a_refusal_for_success(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    misled(run, facts, now, |facts| {
        if matches!(facts.lookup, Some(Lookup::Refused(_))) {
            facts.lookup = Some(Lookup::Found);
        }
    })
}

fn never_asks_for_an_opinion(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    misled(run, facts, now, |facts| {
        if let Some(inspection) = &mut facts.inspection {
            inspection.wants_an_opinion = false;
        }
    })
}

#[test]
fn the_simulation_catches_planted_bugs() {
    let bugs: [(Decide, Breach); 6] = [
        (never_asks_for_an_opinion, Breach::HandedBackUnread),
        (ignores_lag, Breach::WriteMadeTwice),
        (overlooks_a_live_child, Breach::TwoSessionsAtOnce),
        (admits_all, Breach::StartedUnderAHold),
        (skips_the_precheck, Breach::StartedWithoutAPassedPrecheck),
        (takes_a_refusal_for_success, Breach::WriteLostInSilence),
    ];
    for (bug, breach) in bugs {
        let is_caught = (0..300).any(|seed| Night::new(seed).live(bug) == Err(breach));
        assert!(is_caught, "no night showed {breach:?}");
    }
}
