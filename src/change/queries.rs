//! The store's queries for changes and their packs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::model::change::{Change, State};
use crate::model::ids::{ChangeId, ClaimKey};
use crate::model::stack::{StackHistory, Unread, Upper};
use crate::store::{Statement, Store, json_text, sql};

#[derive(Deserialize)]
struct Row {
    #[serde(deserialize_with = "json_text")]
    body: Change,
}

/// The git objects of one part.
pub struct Pack {
    /// The part's `origin.top`.
    pub repository: PathBuf,
    pub bytes: Vec<u8>,
}

/// The statement that writes the change's next version. It does nothing if the row was written since it was read.
pub fn change_row(org: &str, change: &Change) -> Result<Statement> {
    Ok(sql!(
        "INSERT INTO changes (id, org, body, claim_key, number, state, closed_at, is_pruned, version, is_followed)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $11)
         ON CONFLICT (claim_key, number) DO UPDATE
         SET org = $2, body = $3, state = $6, closed_at = $7, is_pruned = $8, version = $9, is_followed = $11
         WHERE changes.version = $10",
        change.id(),
        org,
        serde_json::to_string(&change.stored())?,
        change.claim_key(),
        change.number(),
        change.state(),
        change.closed_at().map(Timestamp::as_millisecond),
        u8::from(change.is_pruned()),
        change.version() + 1,
        change.version(),
        u8::from(change.is_followed()),
    ))
}

impl Store {
    /// The state of each task's newest change.
    pub async fn change_states(&self, org: &str) -> Result<HashMap<ClaimKey, State>> {
        #[derive(Deserialize)]
        struct Row {
            claim_key: ClaimKey,
            state: State,
        }
        let select = sql!(
            "SELECT claim_key, state FROM changes WHERE org = $1 ORDER BY number",
            org
        );
        let rows: Vec<Row> = self.rows(select).await?;
        Ok(rows
            .into_iter()
            .map(|row| (row.claim_key, row.state))
            .collect())
    }

    /// The task's newest change.
    pub async fn change(&self, claim_key: &ClaimKey) -> Result<Option<Change>> {
        let select = sql!(
            "SELECT body FROM changes WHERE claim_key = $1 ORDER BY number DESC LIMIT 1",
            claim_key
        );
        Ok(self.changes(select).await?.pop())
    }

    pub async fn change_by_id(&self, id: &ChangeId) -> Result<Option<Change>> {
        let select = sql!("SELECT body FROM changes WHERE id = $1", id);
        Ok(self.changes(select).await?.pop())
    }

    /// See [`Change::is_followed`]. The oldest come first, and so the lowest of a stack.
    pub async fn followed_changes(&self, org: &str) -> Result<Vec<Change>> {
        let select = sql!(
            "SELECT body FROM changes WHERE org = $1 AND is_followed = 1",
            org
        );
        let mut changes = self.changes(select).await?;
        changes.sort_by_key(Change::began_at);
        Ok(changes)
    }

    /// The changes whose tasks are in Review only because their pull requests are open.
    pub async fn proposed_changes(&self, org: &str) -> Result<Vec<Change>> {
        let mut changes = self.followed_changes(org).await?;
        changes.retain(Change::is_proposed);
        Ok(changes)
    }

    /// The changes that `change` is stacked on, from the bottom up.
    pub async fn below_change(&self, change: &Change) -> Result<Vec<Change>> {
        self.below(Upper::Change(change), &mut StackHistory::default())
            .await
    }

    /// See [`StackHistory::below`]. The changes that are loaded stay cached in `history` for the next call.
    pub async fn below(&self, upper: Upper<'_>, history: &mut StackHistory) -> Result<Vec<Change>> {
        loop {
            let claim_key = match history.below(upper) {
                Ok(below) => return Ok(below.into_iter().cloned().collect()),
                Err(Unread(claim_key)) => claim_key,
            };
            let select = sql!(
                "SELECT body FROM changes WHERE claim_key = $1 ORDER BY number",
                claim_key
            );
            history.0.insert(claim_key, self.changes(select).await?);
        }
    }

    /// The org's changes that are open, or were closed without a decision after `closed_since`.
    pub async fn undecided_changes(
        &self,
        org: &str,
        closed_since: Timestamp,
    ) -> Result<Vec<Change>> {
        let select = sql!(
            "SELECT body FROM changes WHERE org = $1 AND (closed_at IS NULL OR (state = 'closed' AND closed_at > $2))",
            org,
            closed_since.as_millisecond(),
        );
        self.changes(select).await
    }

    /// The changes of all orgs that are open, or were still open at `time`.
    pub async fn changes_open_since(&self, time: Timestamp) -> Result<Vec<Change>> {
        let select = sql!(
            "SELECT body FROM changes WHERE closed_at IS NULL OR closed_at >= $1",
            time.as_millisecond(),
        );
        self.changes(select).await
    }

    /// The changes that were decided before `time`. Pruned changes are included only if decided in the
    /// 30 days before `time`, since another worker may still keep a copy of those.
    pub async fn changes_decided_before(&self, org: &str, time: Timestamp) -> Result<Vec<Change>> {
        let select = sql!(
            "SELECT body FROM changes
             WHERE org = $1 AND state <> 'closed' AND closed_at < $2 AND (is_pruned = 0 OR closed_at > $3)",
            org,
            time.as_millisecond(),
            (time - SignedDuration::from_hours(30 * 24)).as_millisecond(),
        );
        self.changes(select).await
    }

    /// Stores all the changes or none, and fails if a row has been written since it was read. Each pack
    /// replaces the stored pack of the same change and repository.
    pub async fn save_changes(&self, org: &str, changes: &[(&Change, &[Pack])]) -> Result<()> {
        let mut statements = Vec::new();
        for (change, packs) in changes {
            statements.push(change_row(org, change)?.required());
            statements.extend(self.decision_on(org, change));
            if change.is_pruned() || change.is_empty() {
                statements.push(sql!(
                    "DELETE FROM change_packs WHERE change_id = $1",
                    change.id()
                ));
            }
            for Pack { repository, bytes } in *packs {
                statements.push(sql!(
                    "INSERT INTO change_packs (change_id, repository, pack) VALUES ($1, $2, $3)
                     ON CONFLICT (change_id, repository) DO UPDATE SET pack = $3",
                    change.id(),
                    repository.to_string_lossy(),
                    BASE64_STANDARD.encode(bytes),
                ));
            }
        }
        ensure!(
            self.write(statements).await?,
            crate::store::Failure(
                "another process has just altered the task's change; try again".to_owned()
            )
        );
        Ok(())
    }

    pub async fn pack(&self, change: &Change, repository: &Path) -> Result<Option<Vec<u8>>> {
        let select = sql!(
            "SELECT pack AS value FROM change_packs WHERE change_id = $1 AND repository = $2",
            change.id(),
            repository.to_string_lossy(),
        );
        let text: Option<String> = self.value(select).await?;
        Ok(text.map(|text| BASE64_STANDARD.decode(text)).transpose()?)
    }

    async fn changes(&self, select: Statement) -> Result<Vec<Change>> {
        let rows: Vec<Row> = self.rows(select).await?;
        Ok(rows.into_iter().map(|row| row.body).collect())
    }
}
