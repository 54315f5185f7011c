//! The embedded tracker's journal. A session has one row, so a second write replaces the first.

use anyhow::Result;
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use serde::Deserialize;

use super::{Store, sql};
use crate::model::journal::{Entry, JournalFilter};

#[derive(Deserialize)]
struct Row {
    session: String,
    task: Option<String>,
    title: String,
    draft: i64,
    #[serde(with = "millisecond::required")]
    created_at: Timestamp,
    #[serde(with = "millisecond::required")]
    edited_at: Timestamp,
}

impl Store {
    pub async fn put_entry(&self, org: &str, entry: &Entry) -> Result<()> {
        let upsert = sql!(
            "INSERT INTO journal (org, session, task, title, draft, body, created_at, edited_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
             ON CONFLICT (org, session) DO UPDATE SET title = $4, draft = $5, body = $6, edited_at = $8",
            org,
            entry.session,
            entry.task,
            entry.title,
            entry.draft,
            entry.body,
            entry.created_at.as_millisecond(),
            self.now().as_millisecond(),
        );
        self.write([upsert]).await.map(drop)
    }

    pub async fn entry_body(&self, org: &str, session: &str) -> Result<Option<String>> {
        self.value(sql!(
            "SELECT body AS value FROM journal WHERE org = $1 AND session = $2",
            org,
            session
        ))
        .await
    }

    /// The selected entries, without their bodies.
    pub async fn entry_heads(&self, org: &str, selection: JournalFilter<'_>) -> Result<Vec<Entry>> {
        let select = match selection {
            JournalFilter::Newest(limit) => sql!(
                "SELECT session, task, title, draft, created_at, edited_at FROM journal WHERE org = $1 ORDER BY created_at DESC LIMIT $2",
                org,
                limit,
            ),
            JournalFilter::EditedSince(time) => sql!(
                "SELECT session, task, title, draft, created_at, edited_at FROM journal WHERE org = $1 AND edited_at >= $2 ORDER BY edited_at",
                org,
                time.as_millisecond(),
            ),
            JournalFilter::OfSession(session) => sql!(
                "SELECT session, task, title, draft, created_at, edited_at FROM journal WHERE org = $1 AND session = $2",
                org,
                session,
            ),
        };
        let entry = |row: Row| Entry {
            draft: row.draft != 0,
            task: row.task,
            edited_at: row.edited_at,
            ..Entry::new(&row.session, &row.title, String::new(), row.created_at)
        };
        Ok(self.rows(select).await?.into_iter().map(entry).collect())
    }
}
