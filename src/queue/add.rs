//! Adding tasks: one, or a list of them.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::task_list::ListItem;
use crate::config::Org;
use crate::model::extras::Extras;
use crate::model::ids::TaskId;
use crate::model::task::{BatchItem, NewTask, Stage, Task};
use crate::model::text::shell_word;
use crate::resources::Resources;
use crate::tracker::{Tracker, add_once};

/// The tasks to add for a Markdown list.
#[derive(Default)]
pub struct Batch {
    pub items: Vec<BatchItem>,
    /// Messages for the user, mainly on why an item was skipped.
    pub notes: Vec<String>,
}

/// Turns each item into a task based on `pattern`, skipping it if an open task or an earlier item has the same title.
/// So a list can be submitted again after it has grown, or after a partial failure.
pub async fn batch_of(
    tracker: &dyn Tracker,
    list: Vec<ListItem>,
    pattern: &NewTask,
    is_a_stack: bool,
) -> Result<Batch> {
    let open = tracker.tasks_in(&Stage::OPEN).await?.into_iter();
    let open: HashMap<String, Task> = open.map(|task| (task.title.to_lowercase(), task)).collect();
    let mut lines_of_titles = HashMap::new();
    let mut batch = Batch::default();
    let mut unreleased = Vec::new();
    // The task on which the next item builds, if that is not the item before it.
    let mut lower_task = pattern.links.on.clone();
    for ListItem { line, title, text } in list {
        let key = title.to_lowercase();
        if let Some(first) = lines_of_titles.get(&key) {
            batch.notes.push(format!(
                "line {line} is skipped, as line {first} has its title: {title}"
            ));
            continue;
        }
        lines_of_titles.insert(key.clone(), line);
        if let Some(task) = open.get(&key) {
            let elsewhere = task
                .workplace
                .as_ref()
                .filter(|name| **name != pattern.workplace);
            let elsewhere = elsewhere
                .map(|name| format!(" in {name}"))
                .unwrap_or_default();
            batch.notes.push(format!(
                "line {line} is skipped, as the open task {}{elsewhere} has its title: {title}",
                task.id
            ));
            if pattern.ready && task.status == Stage::Unreleased {
                unreleased.push(shell_word(&task.id));
            }
            lower_task = Some(task.id.clone());
            continue;
        }
        let mut task = NewTask {
            title,
            body: text,
            ..pattern.clone()
        };
        let is_on_previous = is_a_stack && lower_task.is_none() && !batch.items.is_empty();
        if is_a_stack {
            task.links.on = lower_task.take();
        }
        batch.items.push(BatchItem {
            task,
            is_on_previous,
        });
    }
    if !unreleased.is_empty() {
        batch.notes.push(format!(
            "what is skipped stays unreleased, and so holds up what builds on it: agent-worker task release {}",
            unreleased.join(" ")
        ));
    }
    Ok(batch)
}

pub struct Adding<'a> {
    pub resources: &'a Resources,
    pub org: &'a Org,
}

impl Adding<'_> {
    pub fn tracker(&self) -> &dyn Tracker {
        self.resources.tracker(self.org)
    }

    /// Each task gets `extras`. After a failure, `ids` has the tasks that were added.
    pub async fn add(
        &self,
        items: &[BatchItem],
        extras: &Extras,
        ids: &mut Vec<TaskId>,
    ) -> Result<()> {
        if let Some(added) = self.tracker().add_atomically(items, extras).await? {
            ids.extend(added);
            self.resources.config.state.wake_daemon();
            return Ok(());
        }
        self.tracker().check_new(items).await?;
        for item in items {
            let mut task = item.task.clone();
            if item.is_on_previous {
                task.links.on = ids.last().cloned();
            }
            // No worker may find it Ready before its extras are stored.
            task.ready &= extras.is_empty();
            let id = add_once(self.tracker(), &task).await?;
            ids.push(id.clone());
            if !extras.is_empty() {
                self.complete(&id, extras, item.task.ready).await.with_context(|| {
                    format!("task {id} was added, and may lack its settings, its files and its release; see `agent-worker task show {id}`")
                })?;
            }
        }
        self.resources.config.state.wake_daemon();
        Ok(())
    }

    async fn complete(&self, id: &TaskId, extras: &Extras, is_ready: bool) -> Result<()> {
        self.resources
            .store
            .keep_extras(&self.org.name, id, &self.tracker().claim_key(id), extras)
            .await?;
        if is_ready {
            self.tracker()
                .move_task(id, Stage::Unreleased, Stage::Ready)
                .await?;
        }
        Ok(())
    }
}
