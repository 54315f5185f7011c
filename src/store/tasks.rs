//! The embedded tracker's tasks. Ids count up across all orgs.

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use serde::Deserialize;

use super::{Statement, Store, sql};
use crate::model::task::{Comment, NewTask, Stage, Task};

#[derive(Deserialize)]
struct Row {
    id: i64,
    title: String,
    workplace: String,
    status: Stage,
    priority: Option<u32>,
    after_id: Option<i64>,
    on_id: Option<i64>,
    #[serde(with = "millisecond::required")]
    created_at: Timestamp,
}

const CLAIM_PREFIX: &str = "local:";

pub fn claim_key(id: &str) -> String {
    format!("{CLAIM_PREFIX}{id}")
}

pub(super) fn claimed_id(claim_key: &str) -> Option<i64> {
    claim_key.strip_prefix(CLAIM_PREFIX)?.parse().ok()
}

impl Store {
    pub async fn add_task(&self, org: &str, task: &NewTask, after: Option<i64>) -> Result<i64> {
        let insert = sql!(
            "INSERT INTO tasks (id, org, title, body, workplace, status, priority, after_id, created_at, moved_at)
             VALUES ((SELECT COALESCE(MAX(id), 0) + 1 FROM tasks), $1, $2, $3, $4, $5, $6, $7, $8, $8)
             RETURNING id AS value",
            org,
            task.title,
            task.body,
            task.workplace,
            if task.ready { Stage::Ready } else { Stage::Unreleased },
            task.priority,
            after,
            self.now().as_millisecond(),
        );
        let id = self
            .value(insert)
            .await?
            .context("the store gave the new task no id")?;
        if task.ready {
            self.announce().await;
        }
        Ok(id)
    }

    pub async fn stack_task(&self, id: i64, on: i64) -> Result<()> {
        let insert = sql!(
            "INSERT INTO stacked_tasks (task, on_id) VALUES ($1, $2)",
            id,
            on
        );
        self.write([insert]).await.map(drop)
    }

    pub async fn task(&self, org: &str, id: i64) -> Result<Option<Task>> {
        let select = sql!(
            "SELECT id, title, workplace, status, priority, after_id, on_id, created_at
             FROM tasks LEFT JOIN stacked_tasks ON task = id WHERE org = $1 AND id = $2",
            org,
            id,
        );
        Ok(self.task_rows(select).await?.pop())
    }

    pub async fn task_body(&self, org: &str, id: i64) -> Result<Option<String>> {
        self.value(sql!(
            "SELECT body AS value FROM tasks WHERE org = $1 AND id = $2",
            org,
            id
        ))
        .await
    }

    /// Oldest first.
    pub async fn tasks(&self, org: &str) -> Result<Vec<Task>> {
        self.task_rows(sql!(
            "SELECT id, title, workplace, status, priority, after_id, on_id, created_at
             FROM tasks LEFT JOIN stacked_tasks ON task = id WHERE org = $1 ORDER BY id",
            org,
        ))
        .await
    }

    /// By priority, then age.
    pub async fn tasks_in(&self, org: &str, stage: Stage, limit: u32) -> Result<Vec<Task>> {
        self.task_rows(sql!(
            "SELECT id, title, workplace, status, priority, after_id, on_id, created_at
             FROM tasks LEFT JOIN stacked_tasks ON task = id
             WHERE org = $1 AND status = $2 ORDER BY priority NULLS LAST, id LIMIT $3",
            org,
            stage,
            limit,
        ))
        .await
    }

    pub async fn tasks_titled(&self, org: &str, title: &str) -> Result<Vec<Task>> {
        self.task_rows(sql!(
            "SELECT id, title, workplace, status, priority, after_id, on_id, created_at
             FROM tasks LEFT JOIN stacked_tasks ON task = id
             WHERE org = $1 AND title = $2 ORDER BY id",
            org,
            title,
        ))
        .await
    }

    pub async fn set_task_body(&self, org: &str, id: i64, body: &str) -> Result<()> {
        self.write([sql!(
            "UPDATE tasks SET body = $3 WHERE org = $1 AND id = $2",
            org,
            id,
            body
        )])
        .await
        .map(drop)
    }

    pub async fn add_comment(&self, task: i64, text: &str) -> Result<()> {
        let insert = sql!(
            "INSERT INTO comments (task, number, created_at, body)
             VALUES ($1, (SELECT COUNT(*) + 1 FROM comments WHERE task = $1), $2, $3)",
            task,
            self.now().as_millisecond(),
            text,
        );
        self.write([insert]).await.map(drop)
    }

    /// Oldest first.
    pub async fn comments(&self, task: i64) -> Result<Vec<Comment>> {
        #[derive(Deserialize)]
        struct Said {
            body: String,
            #[serde(with = "millisecond::required")]
            created_at: Timestamp,
        }
        let rows = self
            .rows(sql!(
                "SELECT body, created_at FROM comments WHERE task = $1 ORDER BY number",
                task
            ))
            .await?;
        Ok(rows
            .into_iter()
            .map(|Said { body, created_at }| Comment {
                text: body,
                created_at,
            })
            .collect())
    }

    /// `false` if the task is not in `from`.
    pub async fn move_task(&self, org: &str, id: i64, from: Stage, to: Stage) -> Result<bool> {
        let update = sql!(
            "UPDATE tasks SET status = $4, moved_at = $5 WHERE org = $1 AND id = $2 AND status = $3",
            org,
            id,
            from,
            to,
            self.now().as_millisecond(),
        );
        let moved = self.write([update]).await?;
        // A task may have been waiting for one that is now Done.
        if moved && matches!(to, Stage::Ready | Stage::Done) {
            self.announce().await;
        }
        Ok(moved)
    }

    async fn task_rows(&self, statement: Statement) -> Result<Vec<Task>> {
        let task = |row: Row| Task {
            id: row.id.to_string(),
            title: row.title,
            status: row.status,
            priority: row.priority,
            after: row.after_id.iter().map(i64::to_string).collect(),
            on: row.on_id.map(|id| id.to_string()),
            workplace: Some(row.workplace).filter(|name| !name.is_empty()),
            created_at: row.created_at,
        };
        Ok(self.rows(statement).await?.into_iter().map(task).collect())
    }
}
