//! The simulated world of one run, and the passes that a worker makes over it.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;

use super::tracker::Tracker;
use super::{Breach, Decide, Event, morning};
use crate::model::plan::Work;
use crate::model::run::{AttemptResult, Kind, Phase, Run};
use crate::model::task::Stage;
use crate::model::terms::SecondOpinion;
use crate::run::driver::Driver;
use crate::run::lifecycle::{Effect, FolderContents, Policy};

pub const LAG: Duration = Duration::from_secs(15);
pub const HOLD: Duration = Duration::from_mins(20);
pub const POLICY: Policy = Policy {
    longest_write: Duration::ZERO,
    lag: LAG,
    max_resumes: 3,
    first_pause: Duration::from_secs(5),
};
/// Far more than any run needs.
const MAX_PASSES: usize = 2000;

pub struct Night {
    pub random: Rng,
    pub now: Timestamp,
    /// The run's row. Of all that the worker knows, only this outlives a pass.
    pub stored: Run,
    pub is_discarded: bool,
    pub tracker: Tracker,
    /// The stage in which the task must end, if a person has moved it.
    pub persons_move: Option<PersonsMove>,
    /// By attempt: when its process ends, and how.
    pub children: BTreeMap<u32, AttemptResult>,
    pub folder: FolderContents,
    /// A process has done the work, and no check has sent it back.
    pub is_finished: bool,
    /// The last inspection found the work ready for a second opinion, and no repair has begun since.
    pub is_to_be_read: bool,
    /// At the last inspection, the work broke an existing test.
    pub is_work_broken: bool,
    /// At the last inspection, the check failed only by chance.
    pub was_check_flaky: bool,
    /// A reader's session has finished since the author's last session did.
    pub is_read: bool,
    /// The session wrote its entry to the tracker itself.
    pub has_own_entry: bool,
    pub has_passed_precheck: bool,
    /// One turn for each attempt that did some work. The count stands in for the cost.
    pub turns: u64,
    pub held_until: Timestamp,
    pub pass: Pass,
    pub events: BTreeSet<Event>,
    /// The first violation. It is kept here, since the driver could swallow an error.
    breach: Option<Breach>,
}

#[derive(Clone, Copy)]
pub enum PersonsMove {
    To(Stage),
    Removed,
}

impl PersonsMove {
    pub fn stage(self) -> Option<Stage> {
        match self {
            Self::To(stage) => Some(stage),
            Self::Removed => None,
        }
    }
}

/// State that lasts only until the driver returns or is killed.
#[derive(Default)]
pub struct Pass {
    pub is_stopping: bool,
    pub sent: Vec<Effect>,
    pub refused: Vec<Effect>,
}

impl Night {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let now = Timestamp::UNIX_EPOCH;
        Self {
            stored: new_run(&mut random, now),
            random,
            now,
            is_discarded: false,
            tracker: Tracker::with_a_ready_task(),
            persons_move: None,
            children: BTreeMap::new(),
            folder: FolderContents::default(),
            is_finished: false,
            is_to_be_read: false,
            is_read: false,
            has_own_entry: false,
            is_work_broken: false,
            was_check_flaky: false,
            has_passed_precheck: false,
            turns: 0,
            held_until: now,
            pass: Pass::default(),
            events: BTreeSet::new(),
            breach: None,
        }
    }

    /// Makes pass after pass, as the scheduler does, until the run is over.
    pub fn live(&mut self, decide: Decide) -> Result<(), Breach> {
        let mut failed_at = None;
        for _ in 0..MAX_PASSES {
            self.let_people_act();
            let ending = self.make_a_pass(decide, failed_at);
            if let Some(breach) = self.breach {
                return Err(breach);
            }
            if self.is_discarded || self.stored.phase == Phase::Closed {
                self.advance_to(self.now + LAG);
                return morning::check(self);
            }
            // Only a process that is still alive remembers its failure.
            failed_at = (ending == Ending::Failed).then_some(self.now);
            self.advance_by_at_most(match ending {
                Ending::Returned => Duration::from_mins(10),
                Ending::Failed | Ending::Killed => Duration::from_secs(10),
            });
        }
        Err(Breach::RunHangs)
    }

    fn make_a_pass(&mut self, decide: Decide, failed_at: Option<Timestamp>) -> Ending {
        self.pass = Pass::default();
        let mut run = self.stored.clone();
        let driving = pin!(Driver::new(self, POLICY, failed_at).drive(&mut run, decide));
        // No step really waits, so one poll takes the driver to its end or to a kill.
        match driving.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(())) => Ending::Returned,
            Poll::Ready(Err(_)) => Ending::Failed,
            Poll::Pending => Ending::Killed,
        }
    }

    /// A kill is simulated by a step that never returns, so none of the driver's error handling runs.
    pub async fn maybe_be_killed(&mut self) {
        if self.meets(Event::Kill, 3) || self.breach.is_some() {
            std::future::pending::<()>().await;
        }
    }

    /// Simulates the outside events that may happen whenever the worker waits, and that make its facts stale.
    pub fn let_people_act(&mut self) {
        self.maybe_move_the_task();
        if self.chance(3) {
            self.held_until = self.held_until.max(self.now + HOLD);
        }
        self.folder.cancelled |= self.meets(Event::Cancel, 1);
        self.pass.is_stopping |= self.meets(Event::Stop, 5);
    }

    pub fn maybe_move_the_task(&mut self) {
        // Not while a move is pending: no worker can keep its late write from overwriting a person's.
        if self.tracker.late_moves.is_empty() && self.chance(1) {
            let moved = self.pick([
                PersonsMove::To(Stage::Done),
                PersonsMove::To(Stage::Unreleased),
                PersonsMove::Removed,
            ]);
            self.tracker.stage = moved.stage();
            self.persons_move = Some(moved);
        }
    }

    pub fn require(&mut self, is_kept: bool, breach: Breach) {
        if !is_kept {
            self.breach.get_or_insert(breach);
        }
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    /// Like `chance`, but also records the event if it happens.
    pub fn meets(&mut self, event: Event, percent: u32) -> bool {
        let is_met = self.chance(percent);
        if is_met {
            self.events.insert(event);
        }
        is_met
    }

    pub fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.random.usize(..N)]
    }

    pub fn at_most(&mut self, longest: Duration) -> Duration {
        longest.mul_f64(self.random.f64())
    }

    pub fn advance_by_at_most(&mut self, longest: Duration) {
        let pause = self.at_most(longest);
        self.advance_to(self.now + pause);
    }

    pub fn advance_to(&mut self, time: Timestamp) {
        self.now = self.now.max(time);
        self.tracker.catch_up(self.now);
    }
}

/// How a pass ended.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Returned,
    Failed,
    Killed,
}

/// A task, or a job of either kind, as `plan::new_run` would make it.
fn new_run(random: &mut Rng, now: Timestamp) -> Run {
    if random.u32(..100) < 65 {
        let mut run = Run::new("id".into(), "acme", Kind::Task, "1", "title", now);
        run.plan.terms.repair_rounds = 1;
        run.plan.terms.second_opinion = random.bool().then(SecondOpinion::default);
        return run;
    }
    let mut run = Run::new("id".into(), "acme", Kind::Job, "nightly", "nightly", now);
    run.plan.work = if random.bool() {
        Work::Claude {
            prompt: String::new(),
        }
    } else {
        Work::Command { argv: Vec::new() }
    };
    if random.bool() {
        run.plan.precheck = Some(Vec::new());
    } else {
        run.phase = Phase::Claimed;
    }
    run
}
