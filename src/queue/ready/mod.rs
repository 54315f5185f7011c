//! Decides which of an org's Ready tasks can run. Shared by the worker's loop, its preview and `doctor`.

mod forecast;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

pub use self::forecast::Forecast;
use super::predecessors::Predecessors;
use crate::api::Fault;
use crate::config::{Config, Org, member};
use crate::limits::decision::DAY;
use crate::model::broken_workplace::BrokenWorkplace;
use crate::model::clock::is_recent;
use crate::model::ids::{ClaimKey, TaskId};
use crate::model::plan::Want;
use crate::model::run::{Flag, Kind, Run};
use crate::model::task::{Stage, Task};
use crate::model::text::counted;
use crate::resources::Resources;
use crate::store::Store;
use crate::store::fleet::Member;
use crate::store::notices::NoticeKind;
use crate::tracker::{NotReleased, Tracker, ownership};

/// One stuck run may be caused by its own task's page. Two suggest that further runs would get stuck too.
const MAX_STUCK_RUNS: usize = 2;
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_hours(1);
/// A scan of the embedded tracker reads this many tasks first, so that a long queue does not make a claim slower.
const FIRST_BATCH_SIZE: u32 = 64;
const SURVEY_INTERVAL: Duration = Duration::from_mins(15);

/// Turns an error into a reason to skip the task, if its release is invalid or the tracker refuses
/// to show part of it. Returns any other error unchanged.
pub fn skip_reason(error: anyhow::Error) -> Result<String> {
    if error.is::<NotReleased>() {
        return Ok(error.to_string());
    }
    if !Fault::has_status(&error, &[301, 400, 403, 404, 410]) {
        return Err(error);
    }
    Ok(format!("it cannot be read whole: {error:#}"))
}

#[derive(Debug)]
pub enum Standing {
    Runnable {
        workplace: PathBuf,
        add_dirs: Vec<PathBuf>,
    },
    /// The task cannot start now, for this reason.
    PassedOver(NoticeKind, String),
}

impl Standing {
    pub(super) fn waiting(reason: String) -> Self {
        Self::PassedOver(NoticeKind::WaitingTask, reason)
    }

    pub(super) fn skipped(reason: String) -> Self {
        Self::PassedOver(NoticeKind::SkippedTask, reason)
    }
}

/// One scan of the queue. What it reads is cached for that scan only.
pub struct Queue<'a> {
    resources: &'a Resources,
    org: &'a Org,
    /// The open runs of all workers.
    open_runs: Vec<Run>,
    stuck_runs: usize,
    predecessors: Predecessors<'a>,
    in_review: Cell<Option<usize>>,
    plans: RefCell<HashSet<ClaimKey>>,
    broken_workplaces: Vec<BrokenWorkplace>,
    /// The workplaces of the tasks checked so far.
    wanted_workplaces: RefCell<HashSet<PathBuf>>,
}

impl<'a> Queue<'a> {
    fn config(&self) -> &'a Config {
        &self.resources.config
    }

    fn store(&self) -> &'a Store {
        &self.resources.store
    }

    fn tracker(&self) -> &dyn Tracker {
        self.resources.tracker(self.org)
    }

    pub async fn new(resources: &'a Resources, org: &'a Org) -> Result<Self> {
        let open_runs = resources.store.all_open_runs().await?;
        let owing = if open_runs.is_empty() {
            Default::default()
        } else {
            resources
                .store
                .notices_of(NoticeKind::OwedWrite, &org.name)
                .await?
        };
        let stuck_runs = open_runs
            .iter()
            .filter(|run| owing.contains_key(&run.id))
            .count();
        Ok(Self {
            resources,
            org,
            open_runs,
            stuck_runs,
            predecessors: Predecessors::new(resources.tracker(org), &resources.store),
            in_review: Cell::default(),
            plans: RefCell::default(),
            broken_workplaces: resources.store.broken_workplaces(&org.name).await?,
            wanted_workplaces: RefCell::default(),
        })
    }

    /// The first `FIRST_BATCH_SIZE` Ready tasks. `None` if reading only those saves nothing.
    pub async fn front(&self) -> Result<Option<Vec<Task>>> {
        let front = self.tracker().first_ready(FIRST_BATCH_SIZE).await?;
        let front = front.filter(|front| front.len() == FIRST_BATCH_SIZE as usize);
        if front.is_some() && self.store().has_a_ready_plan(&self.org.name).await? {
            return Ok(None);
        }
        Ok(front)
    }

    /// Lists the Ready tasks, in the order in which they run. Fails if another store owns the tracker. With `to_claim`, this store
    /// takes ownership of it.
    pub async fn ready(&self, to_claim: bool) -> Result<Vec<Task>> {
        for name in self.tracker().shared_names().await? {
            ownership::check(
                self.config(),
                self.store().fleet_id().await?,
                &name,
                to_claim,
            )?;
        }
        let mut ready = if to_claim && !self.org.is_local() {
            self.list_and_note().await?
        } else {
            self.tracker().tasks_in(&[Stage::Ready]).await?
        };
        ready.retain(|task| task.status == Stage::Ready);
        if !ready.is_empty() {
            self.plans
                .replace(self.store().plans().await?.into_iter().collect());
        }
        ready.sort_by_cached_key(|task| task.place_in_queue(self.is_a_plan(task)));
        self.predecessors.note_ready(&ready);
        Ok(ready)
    }

    /// Whether a task that `ready` has listed is a plan.
    pub fn is_a_plan(&self, task: &Task) -> bool {
        self.plans
            .borrow()
            .contains(&self.tracker().claim_key(&task.id))
    }

    pub fn want_of(&self, task: &Task) -> Want {
        if self.is_a_plan(task) {
            Want::PlanningSession
        } else {
            Want::TaskSession
        }
    }

    /// Lists the Ready tasks and records them in the store. To keep the inbox current it also lists In progress and
    /// Review: on every poll while a failed or flagged task is in Review, and otherwise every `SURVEY_INTERVAL`.
    async fn list_and_note(&self) -> Result<Vec<Task>> {
        let (org, memo, now) = (
            &self.org.name,
            format!("surveyed {}", self.org.name),
            Timestamp::now(),
        );
        let is_due = self
            .store()
            .memo::<Timestamp>(&memo)
            .await
            .is_none_or(|last| !is_recent(last, SURVEY_INTERVAL));
        let is_watched = !self.store().troubled_in_review(org).await?.is_empty();
        let stages: &[Stage] = if is_due || is_watched {
            &[Stage::Ready, Stage::InProgress, Stage::Review]
        } else {
            &[Stage::Ready]
        };
        let listed = self.tracker().tasks_in(stages).await?;
        self.store()
            .note_listing(org, stages, &listed, self.tracker().lag())
            .await?;
        if is_due {
            self.store().save_memo(&memo, &now).await;
        }
        Ok(listed)
    }

    /// Every Ready task with its standing, in the order in which they would run.
    pub async fn survey(&self) -> Result<Vec<(Task, Standing)>> {
        let mut surveyed = Vec::new();
        for task in self.ready(false).await? {
            let standing = self.standing(&task).await?;
            surveyed.push((task, standing));
        }
        Ok(surveyed)
    }

    /// Stores which Ready tasks follow a rejected one, for `status`. Returns their ids.
    pub async fn note_blocked(&self) -> Result<Vec<TaskId>> {
        let mut blocked = BTreeMap::new();
        for task in self.ready(false).await? {
            if let Some(Standing::PassedOver(NoticeKind::BlockedTask, reason)) =
                self.predecessors.obstacle(&task).await?
            {
                blocked.insert(task.id.to_string(), reason);
            }
        }
        let found = [(NoticeKind::BlockedTask, blocked.clone())];
        self.store().replace_notices(&self.org.name, found).await?;
        Ok(blocked.into_keys().map(TaskId::from).collect())
    }

    /// The broken workplaces that no Ready task needs. Call this only after every Ready task has been checked.
    pub fn unwanted_broken_workplaces(&self) -> Vec<&Path> {
        let wanted = self.wanted_workplaces.borrow();
        let paths = self
            .broken_workplaces
            .iter()
            .map(|broken| broken.path.as_path());
        paths.filter(|path| !wanted.contains(*path)).collect()
    }

    /// If the tracker refuses a request about this task, only this task is skipped, so that the others can still run.
    pub async fn standing(&self, task: &Task) -> Result<Standing> {
        self.judge(task)
            .await
            .or_else(|error| skip_reason(error).map(Standing::skipped))
    }

    /// Why the task is backing off, if the tracker recently refused its claim. Without a backoff it
    /// would always come first.
    async fn refused_claim(&self, task: &Task) -> Result<Option<String>> {
        if self.org.is_local() {
            return Ok(None);
        }
        let newest = self.store().newest_run(&self.org.name, &task.id).await?;
        let refused =
            newest.filter(|run| run.attempts.count == 0 && run.flags.contains(&Flag::Undelivered));
        let recent = refused.filter(|run| {
            run.ended_at
                .is_some_and(|end| is_recent(end, PAUSE_AFTER_REFUSAL))
        });
        Ok(recent.map(|run| format!("{}; it is tried again each hour", run.joined_reasons("; "))))
    }

    async fn judge(&self, task: &Task) -> Result<Standing> {
        let claim_key = self.tracker().claim_key(&task.id);
        if self.open_runs.iter().any(|run| run.claim_key == claim_key) {
            return Ok(Standing::waiting("its last run is still open".to_owned()));
        }
        if self.stuck_runs >= MAX_STUCK_RUNS {
            return Ok(Standing::waiting(format!(
                "{} runs of its org are stuck on the tracker",
                self.stuck_runs
            )));
        }
        if let Some(standing) = self.predecessors.obstacle(task).await? {
            return Ok(standing);
        }
        if let Some(reason) = self.refused_claim(task).await? {
            return Ok(Standing::skipped(reason));
        }
        let most = self.config().limits.max_runs_per_task;
        let sessions = self.store().sessions_of(&task.id, &claim_key, most).await?;
        let is_of_today = |run: &&Run| is_recent(run.started_at, DAY);
        // A stale listing may still show a task that has just run as Ready.
        if sessions.first().filter(is_of_today).is_some()
            && self
                .tracker()
                .task(&task.id)
                .await?
                .is_none_or(|fresh| fresh.status != Stage::Ready)
        {
            return Ok(Standing::waiting("it has just left Ready".to_owned()));
        }
        if let Some(oldest) = sessions.get(most as usize - 1).filter(is_of_today) {
            let until = self.config().local_time(oldest.started_at + DAY);
            return Ok(Standing::PassedOver(
                NoticeKind::ParkedTask,
                format!(
                    "it has run {} in 24 hours (`max_runs_per_task`), and is parked until {until}",
                    counted(most as usize, "time")
                ),
            ));
        }
        let resolve = |names: Vec<String>| {
            names
                .iter()
                .map(|name| self.config().workplace(self.org, name))
                .collect()
        };
        let folders: Result<Vec<PathBuf>, String> =
            self.tracker().repos(task).await?.and_then(resolve);
        let (workplace, add_dirs) = match folders.as_deref() {
            Ok([workplace, add_dirs @ ..]) => (workplace.clone(), add_dirs.to_vec()),
            Ok([]) => return Ok(Standing::skipped("it names no workplace".to_owned())),
            Err(reason) => return Ok(Standing::skipped(reason.clone())),
        };
        self.tracker().check_release(&task.id).await?;
        self.wanted_workplaces
            .borrow_mut()
            .insert(workplace.clone());
        if let Some(broken) = self
            .broken_workplaces
            .iter()
            .find(|broken| broken.path == workplace)
            && broken.is_backing_off(
                &self.config().rules(self.org, &workplace).terms,
                Timestamp::now(),
            )
        {
            let reason = format!("its workplace could not be set up: {}", broken.detail);
            return Ok(Standing::PassedOver(NoticeKind::BrokenWorkplace, reason));
        }
        let checkout = self.config().checkout_key(&workplace);
        if let Some(run) = self
            .open_runs
            .iter()
            .find(|run| run.checkout.as_ref() == Some(&checkout))
        {
            return Ok(Standing::waiting(format!(
                "{} has unfinished work in its workplace",
                run.name()
            )));
        }
        if let Some(worker) = self.worker_with_earlier_work(&sessions, &workplace).await? {
            return Ok(Standing::waiting(format!(
                "its earlier changes are with the worker {worker}, which takes it"
            )));
        }
        if let Some(most) = self.config().limits.max_in_review
            && self.count_in_review().await? >= most as usize
            && !self.store().is_a_plan(&claim_key).await?
        {
            return Ok(Standing::waiting(format!(
                "{most} or more tasks are in review (`max_in_review`)"
            )));
        }
        Ok(Standing::Runnable {
            workplace,
            add_dirs,
        })
    }

    /// The live worker that has the task's uncommitted work, unless that work is reachable from
    /// here. A task that is sent back continues from that work for as long as it is available.
    async fn worker_with_earlier_work(
        &self,
        sessions: &[Run],
        workplace: &Path,
    ) -> Result<Option<String>> {
        let changed = sessions
            .iter()
            .find(|run| run.record.diff.as_ref().is_some_and(|diff| diff.files > 0));
        let Some((run, worker)) = changed.and_then(|run| Some((run, self.store().elsewhere(run)?)))
        else {
            return Ok(None);
        };
        let is_here =
            |member: &Member| member.report.host == member::host() && run.folder() == workplace;
        let keeper = self
            .store()
            .members()
            .await?
            .into_iter()
            .find(|member| member.name == worker);
        Ok(keeper
            .filter(|member| member.is_alive && !is_here(member))
            .map(|member| member.name))
    }

    async fn count_in_review(&self) -> Result<usize> {
        if self.in_review.get().is_none() {
            let mut ids: Vec<TaskId> = self
                .tracker()
                .tasks_in(&[Stage::Review])
                .await?
                .into_iter()
                .map(|task| task.id)
                .collect();
            // The list lags, and so may lack the task that was handed back a moment ago.
            for run in self.store().recent_runs(Some(&self.org.name), 3).await? {
                if run.kind == Kind::Task
                    && !ids.contains(&run.task())
                    && self.predecessors.stage_of(&run.task()).await? == Some(Stage::Review)
                {
                    ids.push(run.subject.into());
                }
            }
            let proposed = self.store().proposed_changes(&self.org.name).await?;
            ids.retain(|id| proposed.iter().all(|change| change.task() != id));
            self.in_review.set(Some(ids.len()));
        }
        Ok(self.in_review.get().unwrap_or_default())
    }
}
