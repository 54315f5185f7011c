//! Which of an org's Ready tasks comes next, and what those before it wait for. No network is used.

use anyhow::Result;
use serde::Serialize;

use super::situation::Situation;
use crate::config::Org;
use crate::model::task::Stage;
use crate::queue::ready::{Queue, Standing};
use crate::store::KnownTask;
use crate::store::notices::NoticeKind;

/// The most tasks to examine, from the front of the queue.
const MAX_TASKS: u32 = 100;

#[derive(Debug, Serialize)]
pub struct WaitingTask {
    #[serde(flatten)]
    pub task: KnownTask,
    pub reason: String,
}

#[derive(Default)]
pub struct Front {
    pub passed_over: Vec<WaitingTask>,
    pub next: Option<KnownTask>,
}

impl Situation<'_> {
    pub(super) async fn front_of_queue(&self, org: &Org) -> Result<Front> {
        let tasks = self
            .store()
            .known_tasks(&org.name, Stage::Ready, MAX_TASKS)
            .await?;
        if tasks.is_empty() {
            return Ok(Front::default());
        }
        if !org.is_local() {
            return self.front_from_notices(org, tasks).await;
        }
        let tracker = self.resources.tracker(org);
        let mut queue = Queue::new(self.resources, org).await?;
        // The next task starts after the current run ends, so ignore the checkout locks of open runs.
        queue.ignore_checkout_locks();
        let reason_to_wait = async |known: &KnownTask| {
            let Some(task) = tracker.task(&known.id).await? else {
                return Ok(None);
            };
            Ok(match queue.standing(&task).await? {
                Standing::Runnable { .. } => None,
                Standing::PassedOver(_, reason) => Some(reason),
            })
        };
        split(tasks, reason_to_wait).await
    }

    async fn front_from_notices(&self, org: &Org, tasks: Vec<KnownTask>) -> Result<Front> {
        let mut notices = self.store().notices().await?;
        notices
            .retain(|notice| notice.org == org.name && NoticeKind::OF_TASKS.contains(&notice.kind));
        let reason_to_wait = async |task: &KnownTask| {
            let notice = notices.iter().find(|notice| notice.subject == *task.id);
            Ok(notice.map(|notice| notice.detail.clone()))
        };
        split(tasks, reason_to_wait).await
    }
}

async fn split(
    tasks: Vec<KnownTask>,
    reason_to_wait: impl AsyncFn(&KnownTask) -> Result<Option<String>>,
) -> Result<Front> {
    let mut front = Front::default();
    for task in tasks {
        let Some(reason) = reason_to_wait(&task).await? else {
            front.next = Some(task);
            break;
        };
        front.passed_over.push(WaitingTask { task, reason });
    }
    Ok(front)
}
