//! The embedded tracker's journal. A session has one row, so a second write replaces the first.

use anyhow::Result;
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use serde::Deserialize;

use super::{Store, sql};
use crate::model::journal::Entry;

#[derive(Deserialize)]
struct Row {
    session: String,
    task: Option<String>,
    title: String,
    draft: i64,
    body: String,
    #[serde(with = "millisecond::required")]
    created_at: Timestamp,
}

impl Store {
    pub async fn put_entry(&self, org: &str, entry: &Entry) -> Result<()> {
        let upsert = sql!(
            "INSERT INTO journal (org, session, task, title, draft, body, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (org, session) DO UPDATE SET title = $4, draft = $5, body = $6",
            org,
            entry.session,
            entry.task,
            entry.title,
            entry.draft,
            entry.body,
            entry.created_at.as_millisecond(),
        );
        self.change([upsert]).await.map(drop)
    }

    pub async fn has_entry(&self, org: &str, session: &str) -> Result<bool> {
        let select = sql!("SELECT draft AS value FROM journal WHERE org = $1 AND session = $2", org, session);
        Ok(self.value::<i64>(select).await?.is_some())
    }

    /// Newest first.
    pub async fn entries(&self, org: &str, limit: u32) -> Result<Vec<Entry>> {
        let select = sql!("SELECT * FROM journal WHERE org = $1 ORDER BY created_at DESC LIMIT $2", org, limit);
        let entry = |row: Row| Entry {
            session: row.session,
            title: row.title,
            draft: row.draft != 0,
            body: row.body,
            task: row.task,
            created_at: row.created_at,
        };
        Ok(self.rows(select).await?.into_iter().map(entry).collect())
    }
}
