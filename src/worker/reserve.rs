//! Choosing an org's next task, and taking the lock on it.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Worker;
use crate::config::Org;
use crate::model::admission::Want;
use crate::model::run::Run;
use crate::model::task::Task;
use crate::run::plan::{self, Subject};
use crate::store::notices::NoticeKind;
use crate::tracker::queue::{Queue, Standing, skip_reason};

/// One walk down the queue. Each map is from a task's id to why it was passed over.
#[derive(Default)]
struct Walk {
    skipped: BTreeMap<String, String>,
    parked: BTreeMap<String, String>,
    waiting: BTreeMap<String, String>,
    /// Asked when the first task is found that could run.
    is_admitted: Option<bool>,
    reserved: Option<Run>,
}

impl Walk {
    fn is_over(&self) -> bool {
        self.reserved.is_some() || self.is_admitted == Some(false)
    }
}

impl Worker {
    /// Reserves the org's first task that can run, and records why those before it cannot.
    pub(super) async fn reserve_next(&self, org: &Org) -> Result<Option<Run>> {
        let (queue, mut walk) = (Queue::new(&self.config, org, self.tracker(org), &self.store).await?, Walk::default());
        self.walk(org, &queue, queue.front().await?.unwrap_or_default(), &mut walk).await?;
        if !walk.is_over() {
            self.walk(org, &queue, self.step(false, queue.ready(true)).await?, &mut walk).await?;
        }
        let Walk { skipped, parked, waiting, reserved, .. } = walk;
        let messages =
            skipped.iter().chain(&parked).map(|(id, reason)| format!("task {id} of {} is skipped: {reason}", org.name));
        self.warn_once(&format!("skipped in {}", org.name), messages.collect());
        let found =
            [(NoticeKind::SkippedTask, skipped), (NoticeKind::ParkedTask, parked), (NoticeKind::WaitingTask, waiting)];
        self.store.replace_notices(&org.name, found).await?;
        Ok(reserved)
    }

    async fn walk(&self, org: &Org, queue: &Queue<'_>, tasks: Vec<Task>, walk: &mut Walk) -> Result<()> {
        for task in tasks {
            match self.step(false, queue.standing(&task)).await? {
                Standing::Waiting(reason) => drop(walk.waiting.insert(task.id, reason)),
                Standing::Skipped(reason) => drop(walk.skipped.insert(task.id, reason)),
                Standing::Parked(reason) => drop(walk.parked.insert(task.id, reason)),
                Standing::Runnable { workplace, add_dirs } => {
                    self.try_to_reserve(org, &task, workplace, add_dirs, walk).await?;
                }
            }
            if walk.is_over() {
                break;
            }
        }
        Ok(())
    }

    async fn try_to_reserve(
        &self,
        org: &Org,
        task: &Task,
        workplace: std::path::PathBuf,
        further_workplaces: Vec<std::path::PathBuf>,
        walk: &mut Walk,
    ) -> Result<()> {
        if walk.is_admitted.is_none() {
            walk.is_admitted = Some(self.step(false, self.admit(Want::TaskSession)).await?.is_ok());
        }
        if walk.is_over() {
            return Ok(());
        }
        // Before the claim, so that a task with no readable text stays Ready.
        let text = match self.step(false, self.tracker(org).released_text(&task.id)).await {
            Ok(text) => text,
            Err(error) => return skip_reason(error).map(|reason| _ = walk.skipped.insert(task.id.clone(), reason)),
        };
        let mut run = plan::new_run(
            &self.config,
            org,
            Subject::Task { task, workplace, further_workplaces },
            &self.watchdog.parent(),
        )
        .await;
        run.claim_key = self.tracker(org).claim_key(&task.id);
        self.task_text.set(Some((run.id.clone(), text)));
        walk.reserved = self.store.reserve(&mut run).await?.then_some(run);
        Ok(())
    }
}
