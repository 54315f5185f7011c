//! Adding tasks: one, or a list of them.

use std::collections::HashMap;

use anyhow::Result;

use crate::config::Config;
use crate::model::extras::Extras;
use crate::model::task::{BatchItem, NewTask, Stage};
use crate::model::task_list::ListItem;
use crate::store::Store;
use crate::tracker::Tracker;

/// What a list comes to.
#[derive(Default)]
pub struct Batch {
    pub items: Vec<BatchItem>,
    /// For each item that is left out, why.
    pub notes: Vec<String>,
}

/// Each item as a task like `pattern`, unless an open task or an earlier item has its title. So a
/// list can be given again after it has grown, or after a failure halfway.
pub async fn batch_of(
    tracker: &dyn Tracker,
    list: Vec<ListItem>,
    pattern: &NewTask,
    is_a_stack: bool,
) -> Result<Batch> {
    let open = tracker.tasks_in(&Stage::OPEN).await?.into_iter();
    let open: HashMap<String, String> = open
        .map(|task| (task.title.to_lowercase(), task.id))
        .collect();
    let mut lines_of_titles = HashMap::new();
    let mut batch = Batch::default();
    // The task on which the next item builds, if that is not the item before it.
    let mut foundation = pattern.links.on.clone();
    for ListItem { line, title, text } in list {
        let key = title.to_lowercase();
        if let Some(first) = lines_of_titles.get(&key) {
            batch.notes.push(format!(
                "line {line} is skipped, as line {first} has its title: {title}"
            ));
            continue;
        }
        lines_of_titles.insert(key.clone(), line);
        if let Some(id) = open.get(&key) {
            batch.notes.push(format!(
                "line {line} is skipped, as the open task {id} has its title: {title}"
            ));
            foundation = Some(id.clone());
            continue;
        }
        let mut task = NewTask {
            title,
            body: text,
            ..pattern.clone()
        };
        let is_on_previous = is_a_stack && foundation.is_none() && !batch.items.is_empty();
        if is_a_stack {
            task.links.on = foundation.take();
        }
        batch.items.push(BatchItem {
            task,
            is_on_previous,
        });
    }
    Ok(batch)
}

pub struct Adding<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    pub org: &'a str,
    pub tracker: &'a dyn Tracker,
}

impl Adding<'_> {
    /// Each task gets `extras`. After a failure, `ids` has the tasks that were added.
    pub async fn add(
        &self,
        items: &[BatchItem],
        extras: &Extras,
        ids: &mut Vec<String>,
    ) -> Result<()> {
        self.tracker.check_new(items).await?;
        let added = if extras.is_empty() {
            self.tracker.add_all(items, ids).await
        } else {
            self.add_with_extras(items, extras, ids).await
        };
        self.config.state.wake_daemon();
        added
    }

    /// No worker may find a task Ready before its extras are stored.
    async fn add_with_extras(
        &self,
        items: &[BatchItem],
        extras: &Extras,
        ids: &mut Vec<String>,
    ) -> Result<()> {
        let mut unreleased = items.to_vec();
        unreleased
            .iter_mut()
            .for_each(|item| item.task.ready = false);
        let added = self.tracker.add_all(&unreleased, ids).await;
        // Also after a failure, since the same list would then skip these.
        for (id, item) in ids.iter().zip(items) {
            let finish = async {
                self.store
                    .keep_extras(self.org, id, &self.tracker.claim_key(id), extras)
                    .await?;
                if item.task.ready {
                    self.tracker
                        .move_task(id, Stage::Unreleased, Stage::Ready)
                        .await?;
                }
                anyhow::Ok(())
            };
            finish.await.map_err(|error| {
                error.context(format!(
                    "task {id} and any after it were added unreleased, and may lack their settings and files; \
                     see `agent-worker task show {id}`"
                ))
            })?;
        }
        added
    }
}
