//! Checks that a task is still as the person saw it when they decided. A page or a prompt may be hours old.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::ticket::Ticket;
use crate::model::ids::TaskId;
use crate::model::task::Stage;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    pub task: TaskId,
    pub stage: Stage,
    /// The id of the task's last run, if it had one.
    pub run: Option<String>,
    /// The id of the revision, if one was shown.
    pub revision: Option<String>,
    /// The task's title, which becomes the commit's subject.
    pub title: String,
}

/// The task is no longer as the person saw it.
#[derive(Debug, thiserror::Error)]
pub enum Outdated {
    #[error("task {task} has run again since it was shown, so nothing was done")]
    RanAgain { task: TaskId, run: String },
    #[error("task {task} is {} by now, so nothing was done", stage.worded())]
    Moved { task: TaskId, stage: Stage },
    #[error("task {task} has been edited since it was shown, so nothing was done")]
    Edited { task: TaskId },
}

impl Ticket<'_> {
    /// Fails with [`Outdated`] if the task differs from `seen`. The ticket must be freshly read.
    pub async fn require_as_seen(&self, seen: &Seen) -> Result<()> {
        let task = self.task.id.clone();
        let last_run = self.last_run().await?.map(|run| run.id);
        if let Some(run) = last_run.filter(|run| Some(run) != seen.run.as_ref()) {
            return Err(Outdated::RanAgain { task, run }.into());
        }
        let stage = self.task.status;
        if stage != seen.stage {
            return Err(Outdated::Moved { task, stage }.into());
        }
        let revision = self.change().await?.map(|change| change.revision_id());
        if self.task.title != seen.title || (seen.revision.is_some() && revision != seen.revision) {
            return Err(Outdated::Edited { task }.into());
        }
        Ok(())
    }
}
