//! Decides whether a Ready task's dependencies allow it to start.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::links::reason_not_to_follow;
use super::ready::Standing;
use crate::model::change::{Change, Sharing};
use crate::model::ids::{ClaimKey, TaskId};
use crate::model::stack::{Opening, StackHistory, Upper, built_on_discarded, unfit_to_build_on};
use crate::model::task::{Stage, Task};
use crate::store::Store;
use crate::store::notices::NoticeKind;
use crate::tracker::Tracker;

/// Caches what it reads, so use one instance for only one scan of the queue.
pub struct Predecessors<'a> {
    tracker: &'a dyn Tracker,
    store: &'a Store,
    stages: RefCell<HashMap<TaskId, Option<Stage>>>,
    /// Maps each task that was found blocked to the rejected task that blocks it.
    blocked: RefCell<HashMap<TaskId, TaskId>>,
    /// The Ready tasks that wait for each other in a cycle, or for such a task.
    deadlocked: RefCell<HashSet<TaskId>>,
    /// For a forecast: the tasks that are assumed to have succeeded.
    assumed: HashSet<TaskId>,
}

impl<'a> Predecessors<'a> {
    pub fn new(tracker: &'a dyn Tracker, store: &'a Store) -> Self {
        Self {
            tracker,
            store,
            stages: RefCell::default(),
            blocked: RefCell::default(),
            deadlocked: RefCell::default(),
            assumed: HashSet::new(),
        }
    }

    /// Caches the stage of these Ready tasks, which saves a request for each, and finds the deadlocked ones.
    pub fn note_ready(&self, tasks: &[Task]) {
        let ready = tasks
            .iter()
            .map(|task| (task.id.clone(), Some(Stage::Ready)));
        self.stages.borrow_mut().extend(ready);
        self.deadlocked.replace(deadlocked(tasks));
    }

    /// From now on the task counts as in Review, and fit to build on.
    pub fn assume_success(&mut self, id: &TaskId) {
        self.stages
            .get_mut()
            .insert(id.clone(), Some(Stage::Review));
        self.assumed.insert(id.to_owned());
    }

    /// `None` if there is no such task.
    pub async fn stage_of(&self, id: &TaskId) -> Result<Option<Stage>> {
        if let Some(stage) = self.stages.borrow().get(id) {
            return Ok(*stage);
        }
        let stage = self.tracker.stage_of_blocker(id).await?;
        self.stages.borrow_mut().insert(id.clone(), stage);
        Ok(stage)
    }

    /// Why the task's dependencies keep it from starting, or `None` if they do not.
    pub async fn obstacle(&self, task: &Task) -> Result<Option<Standing>> {
        // The branch of a pull request has all that its task builds on.
        if task.on.is_some() || !task.after.is_empty() {
            let own = self.store.change(&self.tracker.claim_key(&task.id)).await?;
            if own.is_some_and(|change| {
                Opening::of(&change, &[]) == Opening::FromPullRequest && change.run().is_some()
            }) {
                return Ok(None);
            }
        }
        if let Some(reason) = reason_not_to_follow(self.store, self.tracker, &task.links()).await? {
            return Ok(Some(Standing::skipped(reason)));
        }
        let below = self.changes_below(task).await?;
        if let Some(rejected) = self.rejected_dependency(task, &below).await? {
            let reason = format!("it follows task {rejected}, which was rejected");
            self.blocked.borrow_mut().insert(task.id.clone(), rejected);
            return Ok(Some(Standing::PassedOver(NoticeKind::BlockedTask, reason)));
        }
        if self.deadlocked.borrow().contains(&task.id) {
            let reason = "the tasks that it follows lead round in a cycle; `agent-worker task edit` can break that with `--unset`";
            return Ok(Some(Standing::skipped(reason.to_owned())));
        }
        for id in &task.after {
            let what = format!("it comes after task {id}");
            match self.stage_of(id).await? {
                Some(Stage::Done) => {}
                Some(stage) => {
                    let reason = format!("{what}, which is {}, not done", stage.worded());
                    return Ok(Some(Standing::waiting(reason)));
                }
                None => {
                    return Ok(Some(Standing::skipped(format!(
                        "{what}, which cannot be found"
                    ))));
                }
            }
        }
        if let Some(id) = &task.on {
            let what = format!("it builds on task {id}");
            let reason = match self.stage_of(id).await? {
                Some(Stage::Done) => None,
                Some(Stage::Review) if self.assumed.contains(id) => None,
                Some(Stage::Review) => self.reason_not_to_build_on(id).await?,
                Some(stage) => Some(format!("which is {}", stage.worded())),
                None => {
                    return Ok(Some(Standing::skipped(format!(
                        "{what}, which cannot be found"
                    ))));
                }
            };
            if let Some(reason) = reason {
                return Ok(Some(Standing::waiting(format!("{what}, {reason}"))));
            }
        }
        if let Some(lower) = built_on_discarded(&below).map(Change::task) {
            return Ok(Some(Standing::waiting(format!(
                "it follows task {lower}, which rests on work that was discarded; release that one again"
            ))));
        }
        let reason = below
            .iter()
            .find_map(|change| self.reason_change_is_unavailable(change));
        Ok(reason.map(Standing::waiting))
    }

    /// Why a change cannot be applied here: it has not landed, and was too large for another worker to share.
    fn reason_change_is_unavailable(&self, change: &Change) -> Option<String> {
        let worker = change
            .worker()
            .filter(|worker| Some(*worker) != self.store.worker())?;
        let is_too_large = change
            .work()
            .any(|part| change.sharing_of(part) == Some(Sharing::TooLarge));
        (is_too_large && !change.is_accepted()).then(|| {
            format!(
                "the change of task {} is only with the worker {worker}",
                change.task()
            )
        })
    }

    /// The changes of the tasks that `task` follows, and the changes that those are stacked on.
    async fn changes_below(&self, task: &Task) -> Result<Vec<Change>> {
        let followed = task.after.iter().chain(&task.on);
        let follows: Vec<ClaimKey> = followed.map(|id| self.tracker.claim_key(id)).collect();
        if follows.is_empty() {
            return Ok(Vec::new());
        }
        let upper = Upper::Run {
            task: &self.tracker.claim_key(&task.id),
            follows: &follows,
        };
        self.store.below(upper, &mut StackHistory::default()).await
    }

    async fn rejected_dependency(&self, task: &Task, below: &[Change]) -> Result<Option<TaskId>> {
        for change in below.iter().filter(|change| change.is_rejected()) {
            // If the rejected task has been released again, wait for it instead.
            if matches!(
                self.stage_of(change.task()).await?,
                Some(Stage::Done) | None
            ) {
                return Ok(Some(change.task().clone()));
            }
        }
        let blocked = self.blocked.borrow();
        Ok(task
            .after
            .iter()
            .chain(&task.on)
            .find_map(|id| blocked.get(id).cloned()))
    }

    /// Why nothing may be built on a task in Review, if there is a reason.
    async fn reason_not_to_build_on(&self, id: &TaskId) -> Result<Option<String>> {
        let claim_key = self.tracker.claim_key(id);
        // A session may move its own task to Review while it is still running.
        if self.store.run_under_way(&claim_key).await?.is_some() {
            return Ok(Some("whose run has not ended".to_owned()));
        }
        let change = self.store.change(&claim_key).await?.unwrap_or_default();
        // A task builds on the head of a pull request, which a person has accepted.
        if change.own_pull_request().is_some() {
            return Ok(None);
        }
        let Some(last) = self.store.last_session(id, &claim_key).await? else {
            return Ok(Some("which has not run, and is not done".to_owned()));
        };
        Ok(unfit_to_build_on(last, &change))
    }
}

/// The tasks in a dependency cycle or waiting for one, that is, what a topological sort leaves
/// over. `task edit` refuses to create a cycle, but a person can create one on the tracker.
fn deadlocked(tasks: &[Task]) -> HashSet<TaskId> {
    let mut awaited: HashMap<&TaskId, usize> = tasks.iter().map(|task| (&task.id, 0)).collect();
    let mut followers: HashMap<&TaskId, Vec<&TaskId>> = HashMap::new();
    for task in tasks {
        for id in task.after.iter().chain(&task.on) {
            if awaited.contains_key(id) {
                followers.entry(id).or_default().push(&task.id);
                *awaited.entry(&task.id).or_default() += 1;
            }
        }
    }
    let mut free: Vec<&TaskId> = awaited
        .keys()
        .copied()
        .filter(|id| awaited[id] == 0)
        .collect();
    while let Some(id) = free.pop() {
        awaited.remove(id);
        for follower in followers.remove(id).unwrap_or_default() {
            let count = awaited.entry(follower).or_default();
            *count -= 1;
            if *count == 0 {
                free.push(follower);
            }
        }
    }
    awaited.into_keys().cloned().collect()
}
