//! The state of things at a glance, for `status`, `metrics` and the board.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::cost::{self, By, CostRow};
use super::item::Item;
use super::next_task::WaitingTask;
use super::proposed::{self, Proposed};
use super::situation::Situation;
use super::{fleet, signals};
use crate::jobs::timetable::NextJob;
use crate::model::hold::{Hold, QuotaUsage};
use crate::model::run::{Phase, Run};
use crate::model::task::Stage;
use crate::store::KnownTask;

const MAX_IN_REVIEW: u32 = 100;

#[derive(Debug, Serialize)]
pub struct Status {
    /// The tasks that wait for a person's decision, up to a limit per org. `queues` has the full counts.
    pub in_review: Vec<KnownTask>,
    /// The tasks in Review whose pull requests are open. Neither `in_review` nor `queues` counts them.
    pub proposed: Vec<Proposed>,
    pub attention: Vec<Item>,
    /// The live run. If there are several, the one that is not an `alongside` job.
    pub current: Option<Run>,
    /// The other live runs, which belong to `alongside` jobs.
    pub alongside: Vec<Run>,
    /// The runs that are to be resumed.
    pub waiting: Vec<Run>,
    pub holds: Vec<Hold>,
    /// A description of the `run` or `once` process that has locked the state folder.
    pub worker: Option<String>,
    /// Empty outside a fleet.
    pub workers: Vec<fleet::ListedWorker>,
    pub next_job: Option<NextJob>,
    /// Each org's first Ready task that can run.
    pub next_tasks: Vec<KnownTask>,
    /// The Ready tasks that are ahead of `next_tasks` in the queue but cannot run.
    pub waiting_tasks: Vec<WaitingTask>,
    /// For each org, how many tasks are known to be in each open stage.
    pub queues: BTreeMap<String, BTreeMap<Stage, u64>>,
    pub today: CostRow,
    pub quota: Vec<QuotaUsage>,
    pub signals: Vec<signals::ListedSignal>,
}

impl Status {
    /// The number of tasks in `stage`, across all orgs.
    pub fn count_in(&self, stage: Stage) -> u64 {
        self.queues
            .values()
            .filter_map(|queue| queue.get(&stage))
            .sum()
    }

    /// The first few waiting tasks, for a short summary.
    pub fn first_waiting_tasks(&self) -> impl Iterator<Item = &WaitingTask> {
        self.waiting_tasks.iter().take(5)
    }

    /// As in "3 tasks wait for review".
    pub fn waiting_for_review(&self) -> String {
        match self.count_in(Stage::Review) {
            0 => "No task waits for review".to_owned(),
            1 => "1 task waits for review".to_owned(),
            count => format!("{count} tasks wait for review"),
        }
    }
}

impl Situation<'_> {
    pub async fn status(&self) -> Result<Status> {
        let (resources, now) = (self.resources, self.now);
        let midnight = resources.config.parse_time("today", now).unwrap_or(now);
        let (mut queues, mut next_tasks) = (BTreeMap::new(), Vec::new());
        let (mut in_review, mut proposed) = (Vec::new(), Vec::new());
        let mut waiting_tasks = Vec::new();
        for org in &resources.config.orgs {
            let own = proposed::list(&resources.store, org).await?;
            let most = MAX_IN_REVIEW + own.len() as u32;
            let known = resources
                .store
                .known_tasks(&org.name, Stage::Review, most)
                .await?;
            in_review.extend(
                known
                    .into_iter()
                    .filter(|task| own.iter().all(|other| other.id != task.id)),
            );
            let mut lengths = resources.store.queue_lengths(&org.name).await?;
            lengths
                .entry(Stage::Review)
                .and_modify(|count| *count = count.saturating_sub(own.len() as u64));
            queues.insert(org.name.clone(), lengths);
            proposed.extend(own);
            let front = self.front_of_queue(org).await?;
            next_tasks.extend(front.next);
            waiting_tasks.extend(front.passed_over);
        }
        let mut live: Vec<&Run> = self
            .open_runs
            .iter()
            .filter(|run| self.is_live(run))
            .collect();
        live.sort_by_key(|run| run.plan.alongside);
        let mut live = live.into_iter().cloned();
        Ok(Status {
            in_review,
            proposed,
            attention: self.inbox().await?,
            current: live.next(),
            alongside: live.collect(),
            waiting: self
                .open_runs
                .iter()
                .filter(|run| run.phase == Phase::Waiting)
                .cloned()
                .collect(),
            holds: self.admission.holds.clone(),
            worker: self.worker.clone(),
            workers: self.workers(),
            next_job: self.timetable.next(&self.jobs.jobs, now),
            next_tasks,
            waiting_tasks,
            queues,
            today: cost::report(resources, By::Org, None, midnight)
                .await?
                .total,
            quota: resources
                .store
                .readings()
                .await?
                .into_iter()
                .filter(|reading| now < reading.resets_at)
                .collect(),
            signals: signals::list(&resources.config.orgs(None)?, &resources.store, now)
                .await?
                .into_iter()
                .filter(|signal| !signal.expired)
                .collect(),
        })
    }
}
