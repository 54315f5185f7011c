//! Seeded nights of mixed faults, run through the pure lifecycle.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::model::admission::Refusal;
use crate::model::cost::Cost;
use crate::model::setback::Setback;

type Decide = fn(&Run, &Facts, Timestamp) -> Step;

const LAG: Duration = Duration::from_secs(15);
const POLICY: Policy = Policy {
    lag: LAG,
    max_resumes: 3,
    first_pause: Duration::from_secs(5),
};
const SETBACKS: [Setback; 6] = [
    Setback::UsageLimit { resets_at: None },
    Setback::Billing,
    Setback::Login,
    Setback::Stall,
    Setback::ApiFailure,
    Setback::Vanished,
];

#[derive(Default)]
struct Night {
    random: Rng,
    now: Timestamp,
    stage: Option<Stage>,
    /// What a person set, which nothing may overwrite.
    set_by_person: Option<Stage>,
    /// Moves that the tracker has accepted and not yet made.
    late_moves: Vec<(Timestamp, Stage)>,
    /// What has been created, and from when a query shows it.
    created: Vec<(Owed, Timestamp)>,
    /// By attempt: when its process ends, and how.
    children: BTreeMap<u32, Verdict>,
    folder: FolderContents,
    finished: bool,
    spent: u64,
    held_until: Timestamp,
}

macro_rules! check {
    ($condition:expr, $breach:literal) => {
        if !$condition {
            return Err($breach);
        }
    };
}

impl Night {
    fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    fn soon(&mut self, most: Duration) -> Timestamp {
        self.now + most.mul_f64(self.random.f64())
    }

    fn advance(&mut self, to: Timestamp) {
        self.now = self.now.max(to);
        for (_, stage) in self.late_moves.extract_if(.., |(at, _)| *at <= self.now) {
            self.stage = Some(stage);
        }
    }

    fn shows(&self, is_it: impl Fn(Owed) -> bool) -> Lookup {
        let found = self
            .created
            .iter()
            .any(|(owed, from)| is_it(*owed) && *from <= self.now);
        if found {
            Lookup::Found
        } else {
            Lookup::Absent { asked_at: self.now }
        }
    }

    fn launch(&mut self, attempt: u32) -> Result<(), &'static str> {
        check!(
            self.children
                .values()
                .all(|child| child.ended_at <= self.now),
            "two sessions at once"
        );
        check!(
            !self.finished && !self.children.contains_key(&attempt),
            "a finished session was repeated"
        );
        check!(
            self.now >= self.held_until,
            "a session started under a hold"
        );
        let setback = self.random.choice(SETBACKS).filter(|_| self.chance(50));
        let (ended_at, worked) = (
            self.soon(Duration::from_hours(1)),
            setback.is_none() || self.chance(60),
        );
        self.finished = setback.is_none();
        self.spent += u64::from(worked);
        if self.finished && self.created.is_empty() && self.chance(30) {
            self.created
                .push((Owed::Account, ended_at + LAG.mul_f64(self.random.f64())));
        }
        self.folder.account |= worked && self.chance(50);
        self.folder.proposals += usize::from(worked && self.chance(20));
        let cost = Some(Cost {
            turns: self.spent,
            ..Cost::default()
        });
        let verdict = Verdict::new(Outcome::Succeeded, Some("why".into()), ended_at);
        self.children.insert(
            attempt,
            Verdict {
                setback,
                worked,
                cost,
                ..verdict
            },
        );
        Ok(())
    }

    /// `false` if no answer came. The write may then be made, now or late, or not at all.
    fn write(&mut self, effect: Effect) -> bool {
        let (answered, made) = if self.chance(75) {
            (true, true)
        } else {
            (false, self.chance(66))
        };
        let visible = self.soon(LAG);
        match effect {
            Effect::Move { to, .. } if answered => self.stage = Some(to),
            Effect::Move { to, .. } if made => self.late_moves.push((visible, to)),
            Effect::Create(owed) if made => self.created.push((owed, visible)),
            _ => {}
        }
        answered
    }

    /// One life of the worker, until it crashes, parks the run or closes it.
    fn drive(&mut self, run: &mut Run, decide: Decide) -> Result<(), &'static str> {
        let mut facts = Facts {
            policy: POLICY,
            quiet_since: self.now,
            ..Facts::default()
        };
        while !self.chance(4) {
            let tick = self.soon(Duration::from_secs(1));
            self.advance(tick);
            match decide(run, &facts, self.now) {
                Step::ReadTask => {
                    facts.task = Some(Sighting {
                        stage: self.stage,
                        asked_at: self.now,
                    })
                }
                Step::Admit if self.now < self.held_until => {
                    facts.admitted = Some(Err(Refusal::OutsideHours(self.held_until)))
                }
                Step::Admit => facts.admitted = Some(Ok(())),
                Step::Prepare => facts.prepared = Some(Ok(())),
                Step::Inspect => {
                    let repair = (run.outcome == Some(Outcome::Succeeded)
                        && run.record.repairs == 0
                        && self.chance(20))
                    .then(String::new);
                    self.finished &= repair.is_none();
                    facts.inspection = Some(Inspection {
                        record: run.record.clone(),
                        repair,
                        ..Inspection::default()
                    });
                }
                Step::ReadFolder => facts.folder = Some(self.folder),
                Step::LookUpEntry => facts.lookup = Some(self.shows(Owed::is_required)),
                Step::LookUp(owed) => facts.lookup = Some(self.shows(|created| created == owed)),
                Step::ProbeChild => facts.child = Some(self.probe(run.attempts.count)),
                Step::AwaitChild => {
                    if self.late_moves.is_empty() && self.chance(5) {
                        self.set_by_person = self.random.choice([Stage::Done, Stage::Unreleased]);
                        self.stage = self.set_by_person;
                    }
                    self.advance(self.children[&run.attempts.count].ended_at);
                    facts.expire();
                }
                Step::Wait(time) => {
                    self.advance(time);
                    facts.expire();
                }
                Step::Commit(next, effect) => {
                    *run = *next;
                    let Some(effect) = effect else {
                        facts.committed(run);
                        continue;
                    };
                    if self.chance(10) {
                        break;
                    } else if effect == Effect::Launch {
                        self.launch(run.attempts.count)?;
                    } else if !self.write(effect) {
                        break;
                    }
                    facts.record(effect, true, self.now);
                }
                Step::Park | Step::Done | Step::Precheck | Step::Discard(_) => break,
            }
        }
        Ok(())
    }

    fn probe(&mut self, attempt: u32) -> Child {
        match self.children.get(&attempt) {
            None => Child::Unstarted,
            Some(child) if self.now < child.ended_at => Child::Alive,
            Some(child) => {
                let progress = Progress {
                    worked: false,
                    has_resumes_left: true,
                };
                if child
                    .setback
                    .and_then(|setback| setback.hold_reason(progress))
                    .is_some()
                {
                    self.held_until = child.ended_at + Duration::from_mins(20);
                }
                Child::Ended(child.clone().into())
            }
        }
    }

    fn pass(seed: u64, decide: Decide) -> Result<Run, &'static str> {
        let mut night = Self {
            random: Rng::with_seed(seed),
            stage: Some(Stage::Ready),
            ..Self::default()
        };
        let mut run = Run::new("id".into(), "acme", Kind::Task, "1", "title", night.now);
        run.plan.terms.repair_rounds = 1;
        for _ in 0..5000 {
            night.drive(&mut run, decide)?;
            let restart = night.soon(Duration::from_secs(if run.phase == Phase::Waiting {
                600
            } else {
                10
            }));
            night.advance(restart);
            if run.phase == Phase::Closed {
                break;
            }
        }
        night.advance(night.now + LAG);
        let started = run.outcome != Some(Outcome::NotStarted);
        let count = |is_it: &dyn Fn(Owed) -> bool| {
            night
                .created
                .iter()
                .filter(|(owed, _)| is_it(*owed))
                .count()
        };
        check!(run.phase == Phase::Closed, "the run hangs");
        check!(
            count(&Owed::is_required) == usize::from(started),
            "not exactly one journal entry"
        );
        check!(
            night
                .created
                .iter()
                .all(|(owed, _)| count(&|other| other == *owed) == 1),
            "a write was made twice"
        );
        check!(
            run.cost.unwrap_or_default().turns == night.spent,
            "the cost is not counted once"
        );
        check!(
            started || night.spent == 0,
            "work was done and called not started"
        );
        check!(
            run.attempts.resumes <= POLICY.max_resumes,
            "too many resumes"
        );
        let expected =
            night
                .set_by_person
                .unwrap_or(if started { Stage::Review } else { Stage::Ready });
        check!(
            night.stage == Some(expected),
            "the task is in the wrong stage"
        );
        Ok(run)
    }
}

#[test]
fn ten_thousand_nights_of_mixed_faults_keep_every_invariant() {
    let outcome = |seed| {
        Night::pass(seed, next)
            .unwrap_or_else(|breach| panic!("seed {seed}: {breach}"))
            .outcome
    };
    let outcomes: Vec<_> = (0..10_000).filter_map(outcome).collect();
    for met in [
        Outcome::Succeeded,
        Outcome::NotStarted,
        Outcome::Lost,
        Outcome::Stalled,
        Outcome::Failed,
        Outcome::Cancelled,
    ] {
        assert!(outcomes.contains(&met), "no night ended as {met}");
    }
}

#[test]
fn the_simulation_catches_planted_bugs() {
    let ignores_lag: Decide = |run, facts, now| {
        next(
            run,
            &Facts {
                policy: Policy {
                    lag: Duration::ZERO,
                    ..facts.policy
                },
                ..facts.clone()
            },
            now,
        )
    };
    let trusts_no_child: Decide = |run, facts, now| {
        let is_alive = matches!(facts.child, Some(Child::Alive));
        next(
            run,
            &Facts {
                child: if is_alive {
                    Some(Child::Unstarted)
                } else {
                    facts.child.clone()
                },
                ..facts.clone()
            },
            now,
        )
    };
    let admits_all: Decide = |run, facts, now| {
        next(
            run,
            &Facts {
                admitted: Some(Ok(())),
                ..facts.clone()
            },
            now,
        )
    };
    for (bug, breach) in [
        (ignores_lag, "not exactly one journal entry"),
        (trusts_no_child, "two sessions at once"),
        (admits_all, "a session started under a hold"),
    ] {
        assert!(
            (0..300).any(|seed| Night::pass(seed, bug).err() == Some(breach)),
            "{breach}"
        );
    }
}
