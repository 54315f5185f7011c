//! The embedded tracker's tasks. Ids count up across all orgs.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use serde::Deserialize;

use super::{Statement, Store, optional_json_text, sql};
use crate::model::extras::Extras;
use crate::model::ids::{ClaimKey, TaskId};
use crate::model::task::{BatchItem, Comment, Links, NewTask, Stage, Task, TaskEdit};

#[derive(Deserialize)]
struct Row {
    id: i64,
    title: String,
    workplace: String,
    status: Stage,
    priority: Option<u32>,
    #[serde(deserialize_with = "optional_json_text")]
    links: Option<Links>,
    #[serde(with = "millisecond::required")]
    created_at: Timestamp,
}

const CLAIM_PREFIX: &str = "local:";

pub fn claim_key(id: &TaskId) -> ClaimKey {
    format!("{CLAIM_PREFIX}{id}").into()
}

pub(super) fn claimed_id(claim_key: &ClaimKey) -> Option<i64> {
    claim_key.strip_prefix(CLAIM_PREFIX)?.parse().ok()
}

fn linking(id: i64, links: &Links) -> Statement {
    sql!(
        "INSERT INTO task_links (task, links) VALUES ($1, $2) ON CONFLICT (task) DO UPDATE SET links = $2",
        id,
        links
    )
}

impl From<Row> for Task {
    fn from(row: Row) -> Self {
        let links = row.links.unwrap_or_default();
        Self {
            id: row.id.to_string().into(),
            title: row.title,
            status: row.status,
            priority: row.priority,
            after: links.after,
            on: links.on,
            workplace: Some(row.workplace).filter(|name| !name.is_empty()),
            created_at: row.created_at,
        }
    }
}

impl Store {
    /// Adds all of them or none, each with `extras`. Returns their ids.
    pub async fn add_tasks(
        &self,
        org: &str,
        items: &[BatchItem],
        extras: &Extras,
    ) -> Result<Vec<TaskId>> {
        loop {
            let highest = sql!("SELECT COALESCE(MAX(id), 0) AS value FROM tasks");
            let first = self.value::<i64>(highest).await?.unwrap_or(0) + 1;
            let ids: Vec<i64> = (first..).take(items.len()).collect();
            let mut statements = Vec::new();
            for (id, item) in ids.iter().copied().zip(items) {
                let mut links = item.task.links.clone();
                if item.is_on_previous {
                    links.on = Some((id - 1).to_string().into());
                }
                statements.push(self.insertion(org, id, &item.task));
                if links != Links::default() {
                    statements.push(linking(id, &links));
                }
                if !extras.is_empty() {
                    let id = id.to_string().into();
                    statements.extend(self.extras_statements(org, &id, &claim_key(&id), extras));
                }
            }
            // The write returns `false` if another process has taken one of the ids meanwhile.
            if self.write(statements).await? {
                if items.iter().any(|item| item.task.ready) {
                    self.announce().await;
                }
                return Ok(ids.iter().map(|id| id.to_string().into()).collect());
            }
        }
    }

    fn insertion(&self, org: &str, id: i64, task: &NewTask) -> Statement {
        let insert = sql!(
            "INSERT INTO tasks (id, org, title, body, workplace, status, priority, created_at, moved_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8) ON CONFLICT DO NOTHING",
            id, org, task.title, task.body, task.workplace,
            if task.ready { Stage::Ready } else { Stage::Unreleased },
            task.priority, self.now().as_millisecond(),
        );
        insert.required()
    }

    pub async fn task(&self, org: &str, id: i64) -> Result<Option<Task>> {
        let select = sql!(
            "SELECT id, title, workplace, status, priority, links, created_at
             FROM tasks LEFT JOIN task_links ON task = id WHERE org = $1 AND id = $2",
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

    pub async fn task_bodies(&self, org: &str) -> Result<HashMap<TaskId, String>> {
        #[derive(Deserialize)]
        struct Row {
            id: TaskId,
            body: String,
        }
        let select = sql!(
            "SELECT CAST(id AS TEXT) AS id, body FROM tasks WHERE org = $1",
            org
        );
        let rows: Vec<Row> = self.rows(select).await?;
        Ok(rows.into_iter().map(|row| (row.id, row.body)).collect())
    }

    /// Oldest first.
    pub async fn tasks(&self, org: &str) -> Result<Vec<Task>> {
        self.task_rows(sql!(
            "SELECT id, title, workplace, status, priority, links, created_at
             FROM tasks LEFT JOIN task_links ON task = id WHERE org = $1 ORDER BY id",
            org,
        ))
        .await
    }

    /// By priority, then age.
    pub async fn tasks_in(&self, org: &str, stage: Stage, limit: u32) -> Result<Vec<Task>> {
        self.task_rows(sql!(
            "SELECT id, title, workplace, status, priority, links, created_at
             FROM tasks LEFT JOIN task_links ON task = id
             WHERE org = $1 AND status = $2 ORDER BY priority NULLS LAST, id LIMIT $3",
            org,
            stage,
            limit,
        ))
        .await
    }

    pub async fn tasks_titled(&self, org: &str, title: &str) -> Result<Vec<Task>> {
        self.task_rows(sql!(
            "SELECT id, title, workplace, status, priority, links, created_at
             FROM tasks LEFT JOIN task_links ON task = id
             WHERE org = $1 AND title = $2 ORDER BY id",
            org,
            title,
        ))
        .await
    }

    pub async fn edit_task(&self, org: &str, id: i64, edit: &TaskEdit) -> Result<()> {
        let mut statements = vec![sql!(
            "UPDATE tasks SET title = COALESCE($3, title), body = COALESCE($4, body), workplace = COALESCE($5, workplace)
             WHERE org = $1 AND id = $2",
            org, id, edit.title, edit.body, edit.workplace,
        )];
        if let Some(priority) = edit.priority {
            statements.push(sql!(
                "UPDATE tasks SET priority = $2 WHERE id = $1",
                id,
                priority.number()
            ));
        }
        statements.extend(edit.links.iter().map(|links| linking(id, links)));
        self.write(statements).await?;
        // The edit may have made the task runnable.
        self.announce().await;
        Ok(())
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
        let rows: Vec<Row> = self.rows(statement).await?;
        Ok(rows.into_iter().map(Task::from).collect())
    }
}
