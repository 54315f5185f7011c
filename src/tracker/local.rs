//! The embedded tracker, which keeps tasks and journal in the worker's own store.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::{Audience, Tracker};
use crate::model::extras::Extras;
use crate::model::ids::{ClaimKey, TaskId};
use crate::model::journal::{Entry, JournalFilter};
use crate::model::task::{BatchItem, Comment, NewTask, Stage, Task, TaskEdit};
use crate::model::text::with_paragraph;
use crate::store::Store;

pub struct Local {
    pub org: String,
    pub store: Store,
}

/// Ids start at 1, so text that is no number finds no task.
fn number(id: &TaskId) -> i64 {
    id.trim().trim_start_matches('#').parse().unwrap_or(0)
}

#[async_trait(?Send)]
impl Tracker for Local {
    fn claim_key(&self, id: &TaskId) -> ClaimKey {
        crate::store::tasks::claim_key(id)
    }

    fn lag(&self) -> Duration {
        Duration::ZERO
    }

    async fn shared_names(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn tasks_in(&self, stages: &[Stage]) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        for stage in stages {
            tasks.extend(self.store.tasks_in(&self.org, *stage, u32::MAX).await?);
        }
        Ok(tasks)
    }

    async fn first_ready(&self, count: u32) -> Result<Option<Vec<Task>>> {
        let first = self.store.tasks_in(&self.org, Stage::Ready, count).await?;
        Ok(Some(first))
    }

    async fn audience(&self) -> Result<Audience> {
        Ok(Audience::Operator)
    }

    async fn tasks_titled(&self, title: &str) -> Result<Vec<Task>> {
        self.store.tasks_titled(&self.org, title).await
    }

    async fn tasks(&self) -> Result<Vec<Task>> {
        self.store.tasks(&self.org).await
    }

    async fn task(&self, id: &TaskId) -> Result<Option<Task>> {
        self.store.task(&self.org, number(id)).await
    }

    async fn text(&self, id: &TaskId) -> Result<String> {
        Ok(self
            .store
            .task_body(&self.org, number(id))
            .await?
            .unwrap_or_default())
    }

    async fn texts(&self) -> Result<Option<HashMap<TaskId, String>>> {
        self.store.task_bodies(&self.org).await.map(Some)
    }

    async fn repos(&self, task: &Task) -> Result<Result<Vec<String>, String>> {
        Ok(Ok(task.workplace.iter().cloned().collect()))
    }

    async fn add(&self, task: &NewTask) -> Result<TaskId> {
        let item = BatchItem {
            task: task.clone(),
            is_on_previous: false,
        };
        let ids = self
            .store
            .add_tasks(&self.org, &[item], &Extras::default())
            .await?;
        Ok(ids[0].clone())
    }

    async fn add_atomically(
        &self,
        items: &[BatchItem],
        extras: &Extras,
    ) -> Result<Option<Vec<TaskId>>> {
        self.store
            .add_tasks(&self.org, items, extras)
            .await
            .map(Some)
    }

    async fn edit(&self, task: &Task, edit: &TaskEdit) -> Result<()> {
        self.store
            .edit_task(&self.org, number(&task.id), edit)
            .await
    }

    async fn move_task(&self, id: &TaskId, from: Stage, to: Stage) -> Result<bool> {
        self.store.move_task(&self.org, number(id), from, to).await
    }

    async fn comments(&self, id: &TaskId) -> Result<Vec<Comment>> {
        self.store.comments(number(id)).await
    }

    async fn comment(&self, id: &TaskId, text: &str) -> Result<()> {
        self.store.add_comment(number(id), text).await
    }

    async fn set_paragraph(&self, id: &TaskId, opening: &str, paragraph: &str) -> Result<()> {
        self.store
            .set_task_body(
                &self.org,
                number(id),
                &with_paragraph(&self.text(id).await?, opening, paragraph),
            )
            .await
    }

    async fn entry_heads(&self, selection: JournalFilter<'_>) -> Result<Vec<Entry>> {
        self.store.entry_heads(&self.org, selection).await
    }

    async fn entry_body(&self, head: &Entry) -> Result<String> {
        Ok(self
            .store
            .entry_body(&self.org, &head.session)
            .await?
            .unwrap_or_default())
    }

    async fn write_entry(&self, entry: &Entry) -> Result<()> {
        self.store.put_entry(&self.org, entry).await
    }
}
