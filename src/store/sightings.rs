//! Every org's open tasks as far as the store knows them: the embedded tracker's tasks, and the
//! last seen state (the sightings) of those on other trackers.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use serde::{Deserialize, Serialize};

use super::{Statement, Store, sql};
use crate::model::ids::TaskId;
use crate::model::run::Run;
use crate::model::task::{Stage, Task};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KnownTask {
    pub org: String,
    pub id: TaskId,
    pub title: String,
    pub status: Stage,
    pub priority: Option<u32>,
    /// Since when it is known to be in this stage.
    #[serde(deserialize_with = "millisecond::required::deserialize")]
    pub moved_at: Timestamp,
}

fn upsert(org: &str, task: &Task, moved_at: Timestamp) -> Statement {
    sql!(
        "INSERT INTO sightings (org, id, title, status, priority, created_at, moved_at) VALUES ($1, $2, $3, $4, $5, $6, $7)
         ON CONFLICT (org, id) DO UPDATE SET title = $3, status = $4, priority = $5, moved_at = $7",
        org,
        task.id,
        task.title,
        task.status,
        task.priority,
        task.created_at.as_millisecond(),
        moved_at.as_millisecond(),
    )
}

impl Store {
    /// In the order of [`Task::place_in_queue`].
    pub async fn known_tasks(&self, org: &str, stage: Stage, limit: u32) -> Result<Vec<KnownTask>> {
        self.rows(sql!(
            "SELECT * FROM known_tasks WHERE org = $1 AND status = $2
             ORDER BY id NOT IN (SELECT task FROM planning WHERE org = $1 AND plan IS NULL),
                 priority NULLS LAST, created_at, LENGTH(id), id
             LIMIT $3",
            org,
            stage,
            limit,
        ))
        .await
    }

    pub async fn known_stage(&self, org: &str, id: &TaskId) -> Result<Option<Stage>> {
        self.value(sql!(
            "SELECT status AS value FROM known_tasks WHERE org = $1 AND id = $2",
            org,
            id
        ))
        .await
    }

    /// Each task that has had a run, as if it were Done. A tracker may not list its closed ones.
    pub async fn tasks_that_ran(&self, org: &str) -> Result<Vec<KnownTask>> {
        self.rows(sql!(
            "SELECT org, subject AS id, MAX(title) AS title, 'done' AS status, MAX(started_at) AS moved_at
             FROM runs WHERE org = $1 AND kind = 'task' GROUP BY org, subject",
            org
        ))
        .await
    }

    /// How many tasks are in each stage but Done.
    pub async fn queue_lengths(&self, org: &str) -> Result<BTreeMap<Stage, u64>> {
        let mut lengths = BTreeMap::new();
        for stage in Stage::OPEN {
            let count = sql!(
                "SELECT (SELECT COUNT(*) FROM tasks WHERE org = $1 AND status = $2)
                    + (SELECT COUNT(*) FROM sightings WHERE org = $1 AND status = $2) AS value",
                org,
                stage,
            );
            lengths.insert(stage, self.value(count).await?.unwrap_or(0));
        }
        Ok(lengths)
    }

    /// The last run of each task in Review, if that run has a flag or did not succeed.
    pub async fn troubled_in_review(&self, org: &str) -> Result<Vec<Run>> {
        self.runs(sql!(
            "SELECT * FROM runs WHERE id IN (
                 SELECT (SELECT id FROM runs WHERE kind = 'task' AND subject = known.id AND org = known.org
                         AND COALESCE(outcome, '') <> 'not_started' ORDER BY started_at DESC LIMIT 1)
                 FROM known_tasks AS known WHERE org = $1 AND status = 'review'
             ) AND (flags <> '[]' OR outcome <> 'succeeded')",
            org,
        ))
        .await
    }

    /// Records a stage that was just written or read. Does nothing for a task that has no sighting.
    pub async fn note_stage(&self, org: &str, id: &TaskId, stage: Option<Stage>) -> Result<()> {
        let update = sql!(
            "UPDATE sightings SET status = $3, moved_at = $4 WHERE org = $1 AND id = $2 AND status <> $3",
            org,
            id,
            stage.unwrap_or(Stage::Done),
            self.now().as_millisecond(),
        );
        self.write([update]).await.map(drop)
    }

    /// Updates the sightings from `listed`, which holds all of the tracker's tasks in `stages` and
    /// may be `lag` out of date.
    pub async fn note_listing(
        &self,
        org: &str,
        stages: &[Stage],
        listed: &[Task],
        lag: Duration,
    ) -> Result<()> {
        let rows: Vec<KnownTask> = self
            .rows(sql!("SELECT * FROM sightings WHERE org = $1", org))
            .await?;
        let (mut known, now): (HashMap<_, _>, _) = (
            rows.into_iter()
                .map(|task| (task.id.clone(), task))
                .collect(),
            self.now(),
        );
        let is_settled = |task: &KnownTask| task.moved_at + lag <= now || task.moved_at > now;
        let mut statements = Vec::new();
        for task in listed {
            match known.remove(&task.id) {
                Some(old)
                    if old.status == task.status
                        && (&old.title, old.priority) == (&task.title, task.priority) => {}
                Some(old) if old.status == task.status => {
                    statements.push(upsert(org, task, old.moved_at))
                }
                Some(old) if !is_settled(&old) => {}
                _ => statements.push(upsert(org, task, now - lag)),
            }
        }
        let gone = known.values().filter(|task| {
            (stages.contains(&task.status) || task.status == Stage::Done) && is_settled(task)
        });
        statements.extend(gone.map(|task| {
            sql!(
                "DELETE FROM sightings WHERE org = $1 AND id = $2",
                org,
                task.id
            )
        }));
        self.write_if_any(statements).await
    }
}
