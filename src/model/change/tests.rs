//! Seeded simulations of running and reviewing tasks, without git. A tree is a number that stands for a set of edits.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::*;
use crate::model::ids::{ChangeId, ClaimKey};
use crate::model::stack::{
    Opening, StackHistory, Upper, built_on_discarded, is_stale, landing_order, must_be_applied,
};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const TASKS: usize = 5;

type Edits = BTreeSet<usize>;
/// Lists the changes below the next run of a task, given the tasks that it follows.
type Below = fn(&StackHistory, &ClaimKey, &[ClaimKey]) -> Vec<Change>;

fn below(history: &StackHistory, task: &ClaimKey, follows: &[ClaimKey]) -> Vec<Change> {
    let below = history.below(Upper::Run { task, follows }).unwrap();
    below.into_iter().cloned().collect()
}

/// A deliberately buggy `below`: it resolves a link to the task's newest change instead of the linked one.
fn below_by_task(history: &StackHistory, _: &ClaimKey, follows: &[ClaimKey]) -> Vec<Change> {
    let newest = |task: &ClaimKey| history.0[task].last().cloned();
    let mut below = Vec::new();
    for direct in follows.iter().filter_map(newest) {
        below.extend(
            direct
                .links()
                .iter()
                .filter_map(|link| newest(&link.claim_key)),
        );
        below.push(direct);
    }
    below
}

#[derive(Default)]
struct Task {
    /// The task that has to be Done first.
    after: Option<usize>,
    /// The task that this one builds on.
    on: Option<usize>,
    is_ready: bool,
    is_done: bool,
}

struct Morning {
    random: fastrand::Rng,
    below: Below,
    tasks: Vec<Task>,
    history: StackHistory,
    trees: Vec<Edits>,
    main: Edits,
    /// The id of the change in which each edit was made.
    authors: Vec<ChangeId>,
    /// For each change, the ids of the changes that it was legitimately built on.
    parents: HashMap<ChangeId, BTreeSet<ChangeId>>,
    /// The trees on which the checks ran, for each revision.
    checked: HashMap<String, ObjectId>,
    landed: usize,
}

fn checks() -> Vec<Check> {
    let check =
        serde_json::json!({ "name": "t", "argv": ["t"], "timeout": { "secs": 1, "nanos": 0 } });
    vec![serde_json::from_value(check).unwrap()]
}

impl Morning {
    fn new(seed: u64, below: Below) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut tasks = Vec::new();
        let mut history = StackHistory::default();
        for number in 0..TASKS {
            let earlier = (number > 0).then(|| random.usize(..number));
            let (after, on) = [(None, None), (earlier, None), (None, earlier)][random.usize(..3)];
            tasks.push(Task {
                after,
                on,
                is_ready: true,
                is_done: false,
            });
            history.0.insert(number.to_string().into(), Vec::new());
        }
        Self {
            random,
            below,
            tasks,
            history,
            trees: Vec::new(),
            main: Edits::new(),
            authors: Vec::new(),
            parents: HashMap::new(),
            checked: HashMap::new(),
            landed: 0,
        }
    }

    fn tree(&mut self, edits: Edits) -> ObjectId {
        let known = self.trees.iter().position(|other| *other == edits);
        let number = known.unwrap_or(self.trees.len());
        self.trees.extend(known.is_none().then_some(edits));
        format!("{number:040}").parse().unwrap()
    }

    fn edits(&self, tree: &ObjectId) -> &Edits {
        &self.trees[tree.to_string().parse::<usize>().unwrap()]
    }

    fn work(&self, change: &Change) -> Edits {
        change
            .own_part()
            .map(|part| self.edits(&part.result) - self.edits(&part.start))
            .unwrap_or_default()
    }

    fn changes(&mut self, task: usize) -> &mut Vec<Change> {
        self.history.0.get_mut(&*task.to_string()).unwrap()
    }

    fn newest(&self, task: usize) -> Option<Change> {
        self.history.0[&*task.to_string()].last().cloned()
    }

    /// Applies the event, and returns whether it was allowed.
    fn apply(&mut self, task: usize, event: Event) -> bool {
        let before = self.newest(task).unwrap();
        let Ok(after) = before.apply(event, NOW) else {
            return false;
        };
        assert!(
            after.revisions.starts_with(&before.revisions),
            "a revision was altered"
        );
        assert_eq!(after.closed_at.is_none(), after.state == State::Open);
        if !before.state.is_undecided() && !before.is_rejected() {
            assert_eq!(
                (after.state, &after.revisions),
                (before.state, &before.revisions)
            );
        }
        *self.changes(task).last_mut().unwrap() = after;
        true
    }

    /// Adds a revision with one more edit.
    fn edit(&mut self, task: usize, cause: Cause) -> bool {
        let change = self.newest(task).unwrap();
        let mut revision = change.newest().unwrap().clone();
        let mut files = self.edits(&revision.parts[0].result).clone();
        files.insert(self.authors.len());
        self.authors.push(change.id.clone());
        revision.parts[0].result = self.tree(files);
        if let Cause::Run(id) = &cause {
            revision.run = Some(id.clone());
        }
        revision.cause = cause;
        self.apply(task, Event::Revised(revision))
    }

    fn run(&mut self, task: usize) -> Result<(), String> {
        let Task {
            after,
            on,
            is_ready,
            ..
        } = self.tasks[task];
        let followed: Vec<usize> = after.into_iter().chain(on).collect();
        let follows: Vec<ClaimKey> = followed
            .iter()
            .map(|task| task.to_string().into())
            .collect();
        let mut lower = (self.below)(&self.history, &task.to_string().into(), &follows);
        let waits = after.is_some_and(|other| !self.tasks[other].is_done)
            || on.is_some_and(|other| self.tasks[other].is_ready);
        if !is_ready
            || waits
            || built_on_discarded(&lower).is_some()
            || lower.iter().any(Change::is_rejected)
        {
            return Ok(());
        }
        lower.retain(must_be_applied);
        let earlier = self.newest(task);
        let opening = earlier
            .as_ref()
            .map_or(Opening::StartAnew, |earlier| Opening::of(earlier, &lower));
        if opening == Opening::StartAnew {
            let id = format!("{task}-{}", self.changes(task).len());
            let new = match earlier {
                Some(earlier) => {
                    assert!(self.apply(task, Event::Superseded));
                    earlier.successor(id.into(), NOW)
                }
                None => Change::new(
                    id.into(),
                    &task.to_string().into(),
                    &task.to_string().into(),
                    NOW,
                ),
            };
            self.changes(task).push(new);
        }
        assert!(self.apply(task, Event::Resumed));
        if opening != Opening::GoOn {
            self.start_run(task, &followed, &lower)?;
        }
        assert!(self.edit(task, Cause::Run(format!("run {}", self.authors.len()))));

        let change = self.newest(task).unwrap();
        let (revision, tree) = (change.revision_id(), change.parts()[0].result.clone());
        self.checked.insert(revision.clone(), tree.clone());
        assert!(self.apply(
            task,
            Event::Passed {
                revision,
                tree,
                checks: checks()
            }
        ));
        self.tasks[task].is_ready = false;
        Ok(())
    }

    /// Fails if the task would start on work that has not landed, and that it does not follow.
    fn start_run(
        &mut self,
        task: usize,
        followed: &[usize],
        lower: &[Change],
    ) -> Result<(), String> {
        let change = self.newest(task).unwrap();
        let mut allowed = BTreeSet::new();
        for direct in followed.iter().filter_map(|other| self.newest(*other)) {
            allowed.extend(self.parents[&direct.id].clone());
            allowed.insert(direct.id.clone());
        }
        let mut start = self.main.clone();
        let mut links = Vec::new();
        let mut starting_point = BTreeSet::new();
        for lower in lower {
            let work = self.work(lower);
            let is_in_base = work.is_subset(&self.main);
            if !is_in_base && !allowed.contains(&lower.id) {
                return Err(format!(
                    "change {} starts on {}, which it does not follow",
                    change.id, lower.id
                ));
            }
            starting_point.extend((!is_in_base).then(|| lower.id.clone()));
            links.push(lower.link(is_in_base));
            start.extend(work);
        }
        self.parents.insert(change.id.clone(), starting_point);

        let origin = Origin {
            top: "/api".into(),
            workplace: None,
            is_own: true,
        };
        let result = self.tree(&start | &self.work(&change));
        let part = Part {
            result,
            ..Part::new(origin, None, None, self.tree(start))
        };
        let revision = Revision {
            parts: vec![part],
            links,
            run: change.run().map(str::to_owned),
            ..Revision::default()
        };
        assert!(self.apply(task, Event::Revised(revision)));
        Ok(())
    }

    /// `shown` is the change as the person saw it, which may have been a while ago.
    fn accept(&mut self, task: usize, shown: &Change) {
        let change = self.newest(task).unwrap();
        let below = self.history.below(Upper::Change(&change)).unwrap();
        if !below
            .iter()
            .all(|lower| self.work(lower).is_subset(&self.main))
        {
            return;
        }
        let commit = self.tree(self.main.clone());
        let landing = Landing {
            checkout: String::new(),
            branch: "main".to_owned(),
            forked_from: None,
            parent: commit.clone(),
            commit,
        };
        let accepted = Event::Accepted {
            revision: shown.revision_id(),
        };
        assert!(
            change.is_accepted() || change.apply(accepted.clone(), NOW).is_err(),
            "accepted with no commit"
        );
        let Ok(noted) = change.apply(Event::Landing("/api".into(), landing.clone()), NOW) else {
            return;
        };
        if noted.apply(accepted.clone(), NOW).is_ok() {
            assert_eq!(
                self.work(&change),
                self.work(shown),
                "what lands is not what was shown"
            );
            assert!(
                self.apply(task, Event::Landing("/api".into(), landing))
                    && self.apply(task, accepted)
            );
            self.main.extend(self.work(&change));
            self.close(task);
            self.landed += 1;
        }
    }

    fn close(&mut self, task: usize) {
        (self.tasks[task].is_ready, self.tasks[task].is_done) = (false, true);
    }

    fn live(&mut self) -> Result<(), String> {
        let mut shown: HashMap<usize, Change> = HashMap::new();
        for _ in 0..120 {
            let task = self.random.usize(..TASKS);
            let Some(change) = self.newest(task) else {
                self.run(task)?;
                continue;
            };
            if self.random.u32(..4) > 0 {
                shown.insert(task, change.clone());
            }
            let shown = shown.entry(task).or_insert(change);
            match self.random.u32(..12) {
                0..=3 => self.run(task)?,
                4 | 5 => {
                    let rework = [None, None, Some(Rework::Rebase), Some(Rework::Fresh)]
                        [self.random.usize(..4)];
                    if self.apply(task, Event::Released(rework)) {
                        (self.tasks[task].is_ready, self.tasks[task].is_done) = (true, false);
                    }
                }
                6 => _ = self.edit(task, Cause::Amend),
                7..=9 => self.accept(task, shown),
                10 if self.apply(
                    task,
                    Event::Rejected {
                        revision: shown.revision_id(),
                    },
                ) =>
                {
                    self.close(task)
                }
                10 => {}
                _ => {
                    assert!(self.apply(task, Event::Closed));
                    self.close(task);
                }
            }
            self.assert_all_is_true();
        }
        Ok(())
    }

    fn assert_all_is_true(&self) {
        for changes in self.history.0.values() {
            let earlier = &changes[..changes.len().saturating_sub(1)];
            assert!(
                earlier
                    .iter()
                    .all(|change| matches!(change.state, State::Accepted | State::Discarded))
            );
            for change in changes {
                let own_on_main: Edits = self
                    .main
                    .iter()
                    .copied()
                    .filter(|edit| self.authors[*edit] == change.id)
                    .collect();
                let landed = if change.is_accepted() {
                    self.work(change)
                } else {
                    Edits::new()
                };
                assert_eq!(own_on_main, landed, "of change {}", change.id);

                let result = &change.parts()[0].result;
                let was_checked = self.checked.get(&change.revision_id()) == Some(result);
                assert_eq!(change.has_passed(result, &checks()), was_checked);

                let below: Vec<Change> = self
                    .history
                    .below(Upper::Change(change))
                    .unwrap()
                    .into_iter()
                    .cloned()
                    .collect();
                let start = self.edits(&change.parts()[0].start);
                let lacks_some = below.iter().any(|lower| !self.work(lower).is_subset(start));
                assert!(
                    !lacks_some || is_stale(change, &below),
                    "change {} is not called stale",
                    change.id
                );
            }
        }
    }
}

#[test]
fn no_random_morning_lands_what_was_not_shown_or_builds_on_what_it_does_not_follow() {
    let mut landed = 0;
    for seed in 0..300 {
        let mut morning = Morning::new(seed, below);
        assert_eq!(morning.live(), Ok(()), "seed {seed}");
        landed += morning.landed;
    }
    assert!(landed > 600, "only {landed} changes landed");
}

#[test]
fn the_mornings_catch_a_stack_that_links_tasks_and_not_changes() {
    let caught = (0..300).find_map(|seed| Morning::new(seed, below_by_task).live().err());
    assert!(caught.is_some_and(|fault| fault.contains("which it does not follow")));
}

#[test]
fn a_stack_lands_from_the_bottom_and_changes_in_place_as_they_ran() {
    let change = |number: i64, is_in_place, below: &[&Change]| {
        let tree = |number: i64| format!("{number:040}").parse().unwrap();
        let origin = Origin {
            top: "/api".into(),
            workplace: None,
            is_own: true,
        };
        let part = Part {
            result: tree(number),
            is_in_place,
            ..Part::new(origin, None, None, tree(0))
        };
        let links = below.iter().map(|lower| lower.link(false)).collect();
        let revision = Revision {
            parts: vec![part],
            links,
            ..Revision::default()
        };
        let (name, began_at) = (number.to_string(), Timestamp::from_second(number).unwrap());
        Change::new(
            name.clone().into(),
            &name.as_str().into(),
            &name.as_str().into(),
            began_at,
        )
        .apply(Event::Revised(revision), NOW)
        .unwrap()
    };
    let one = change(1, false, &[]);
    let two = change(2, false, &[&one]);
    let three = change(3, false, &[&one, &two]);
    let four = change(4, false, &[]);
    assert_eq!(landing_order(&[&four, &three, &two, &one]), [0, 3, 2, 1]);

    assert_eq!(
        landing_order(&[&change(2, true, &[]), &change(1, true, &[])]),
        [1, 0]
    );
    let restarted = change(3, true, &[]);
    assert_eq!(
        landing_order(&[&change(2, true, &[&restarted]), &restarted]),
        [1, 0]
    );
}
