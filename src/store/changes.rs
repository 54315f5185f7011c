//! Each task's change.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::Deserialize;

use super::{Statement, Store, json_text, sql};
use crate::model::change::Change;

#[derive(Deserialize)]
struct Row {
    #[serde(deserialize_with = "json_text")]
    state: Change,
    revision: u32,
}

impl Store {
    pub async fn change(&self, claim_key: &str) -> Result<Option<Change>> {
        let select = sql!(
            "SELECT state, revision FROM changes WHERE claim_key = $1",
            claim_key
        );
        Ok(self.changes(select).await?.pop())
    }

    /// Those with no resolution whose task is open, or was closed after `closed_since`.
    pub async fn undecided_changes(
        &self,
        org: &str,
        closed_since: Timestamp,
    ) -> Result<Vec<Change>> {
        let select = sql!(
            "SELECT state, revision FROM changes
             WHERE org = $1 AND resolution IS NULL AND (closed_at IS NULL OR closed_at > $2)",
            org,
            closed_since.as_millisecond(),
        );
        self.changes(select).await
    }

    /// Every org's whose task is open, or was closed after `time`.
    pub async fn changes_open_since(&self, time: Timestamp) -> Result<Vec<Change>> {
        let select = sql!(
            "SELECT state, revision FROM changes WHERE closed_at IS NULL OR closed_at >= $1",
            time.as_millisecond(),
        );
        self.changes(select).await
    }

    /// Those that got their resolution before `time`, and are not yet pruned.
    pub async fn changes_resolved_before(&self, org: &str, time: Timestamp) -> Result<Vec<Change>> {
        let select = sql!(
            "SELECT state, revision FROM changes
             WHERE org = $1 AND resolution IS NOT NULL AND closed_at < $2 AND is_pruned = 0",
            org,
            time.as_millisecond(),
        );
        self.changes(select).await
    }

    /// Fails if its row has been written since it was read.
    pub async fn save_change(&self, org: &str, change: &mut Change) -> Result<()> {
        let upsert = sql!(
            "INSERT INTO changes (claim_key, org, resolution, closed_at, is_pruned, state, revision)
             VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (claim_key) DO UPDATE
             SET org = $2, resolution = $3, closed_at = $4, is_pruned = $5, state = $6, revision = $7
             WHERE changes.revision = $8",
            change.claim_key,
            org,
            change.resolution,
            change.closed_at.map(Timestamp::as_millisecond),
            u8::from(change.is_pruned),
            serde_json::to_string(change)?,
            change.revision + 1,
            change.revision,
        );
        ensure!(
            self.write([upsert]).await?,
            "another process has just altered the change of task {}; try again",
            change.task
        );
        change.revision += 1;
        Ok(())
    }

    async fn changes(&self, select: Statement) -> Result<Vec<Change>> {
        let rows: Vec<Row> = self.rows(select).await?;
        let change = |row: Row| Change {
            revision: row.revision,
            ..row.state
        };
        Ok(rows.into_iter().map(change).collect())
    }
}
