//! Each task's change.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::{Statement, Store, json_text, sql};
use crate::model::change::Change;

#[derive(Deserialize)]
struct Row {
    #[serde(deserialize_with = "json_text")]
    state: Change,
    revision: u32,
}

/// The objects of one part.
pub struct Pack {
    /// The top of the part's origin.
    pub repository: PathBuf,
    pub bytes: Vec<u8>,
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

    /// Those that got their resolution before `time`. Of the pruned ones, only the last month's, of
    /// which another worker may still keep a copy.
    pub async fn changes_resolved_before(&self, org: &str, time: Timestamp) -> Result<Vec<Change>> {
        let select = sql!(
            "SELECT state, revision FROM changes
             WHERE org = $1 AND resolution IS NOT NULL AND closed_at < $2
               AND (is_pruned = 0 OR closed_at > $3)",
            org,
            time.as_millisecond(),
            (time - SignedDuration::from_hours(30 * 24)).as_millisecond(),
        );
        self.changes(select).await
    }

    /// Fails if its row has been written since it was read. Each of `packs` takes the place of the
    /// one that its repository has.
    pub async fn save_change(&self, org: &str, change: &mut Change, packs: &[Pack]) -> Result<()> {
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
        let mut statements = vec![upsert.required()];
        statements.extend(self.decision_on(org, change));
        if change.is_pruned || change.is_empty() {
            statements.push(sql!(
                "DELETE FROM change_packs WHERE claim_key = $1",
                change.claim_key
            ));
        }
        for Pack { repository, bytes } in packs {
            statements.push(sql!(
                "INSERT INTO change_packs (claim_key, repository, pack) VALUES ($1, $2, $3)
                 ON CONFLICT (claim_key, repository) DO UPDATE SET pack = $3",
                change.claim_key,
                repository.to_string_lossy(),
                BASE64_STANDARD.encode(bytes),
            ));
        }
        ensure!(
            self.write(statements).await?,
            "another process has just altered the change of task {}; try again",
            change.task
        );
        change.revision += 1;
        Ok(())
    }

    pub async fn pack(&self, claim_key: &str, repository: &Path) -> Result<Option<Vec<u8>>> {
        let select = sql!(
            "SELECT pack AS value FROM change_packs WHERE claim_key = $1 AND repository = $2",
            claim_key,
            repository.to_string_lossy(),
        );
        let text: Option<String> = self.value(select).await?;
        Ok(text.map(|text| BASE64_STANDARD.decode(text)).transpose()?)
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
