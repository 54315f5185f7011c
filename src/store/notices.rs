//! Ongoing problems that the worker found when it last checked.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Statement, Store, sql};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NoticeKind {
    /// A Ready task that cannot run until a person fixes something.
    SkippedTask,
    /// A Ready task that has run too often.
    ParkedTask,
    /// A Ready task that follows a rejected one.
    BlockedTask,
    /// A Ready task that has nothing wrong with it but could not start yet.
    WaitingTask,
    /// A Ready task whose workplace could not be set up.
    BrokenWorkplace,
    /// The subject is the channel.
    NotifyFailing,
    /// The subject is `recall` or `mirror`.
    MemoryFailing,
    /// An open run whose last step failed. The subject is the run's id.
    OwedWrite,
    /// An org whose Ready tasks could not be listed.
    TrackerFailing,
    /// An org of whose pull requests some could not be followed.
    ForgeFailing,
}

impl NoticeKind {
    /// The kinds that say why a Ready task did not start.
    pub const OF_TASKS: [Self; 5] = [
        Self::SkippedTask,
        Self::ParkedTask,
        Self::BlockedTask,
        Self::WaitingTask,
        Self::BrokenWorkplace,
    ];

    /// Whether the task will start in time without anything being done to it.
    pub fn is_a_wait(self) -> bool {
        matches!(self, Self::WaitingTask | Self::BrokenWorkplace)
    }
}

#[derive(Debug, Deserialize)]
pub struct Notice {
    pub worker: String,
    pub kind: NoticeKind,
    pub org: String,
    pub subject: String,
    pub detail: String,
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    pub since: Timestamp,
}

/// Maps each notice's subject to its detail.
pub type Details = BTreeMap<String, String>;

impl Store {
    pub async fn notices(&self) -> Result<Vec<Notice>> {
        self.rows(sql!(
            "SELECT * FROM notices WHERE worker = $1 ORDER BY since, subject",
            *self.worker
        ))
        .await
    }

    pub async fn others_notices(&self, kind: NoticeKind) -> Result<Vec<Notice>> {
        self.rows(sql!(
            "SELECT * FROM notices WHERE worker <> $1 AND kind = $2",
            *self.worker,
            kind
        ))
        .await
    }

    /// Sets or clears one notice.
    pub async fn set_notice(
        &self,
        kind: NoticeKind,
        org: &str,
        subject: &str,
        detail: Option<String>,
    ) -> Result<()> {
        let mut known = self.notices_of(kind, org).await?;
        known.retain(|known, _| known == subject);
        let found = detail
            .map(|detail| (subject.to_owned(), detail))
            .into_iter()
            .collect();
        self.write_if_any(self.notice_changes(kind, org, &known, &found))
            .await
    }

    /// Replaces the org's notices of each kind in `found`.
    pub async fn replace_notices(
        &self,
        org: &str,
        found: impl IntoIterator<Item = (NoticeKind, Details)>,
    ) -> Result<()> {
        let (notices, mut statements) = (self.notices().await?, Vec::new());
        for (kind, found) in found {
            let known = notices
                .iter()
                .filter(|notice| notice.kind == kind && notice.org == org);
            let known = known
                .map(|notice| (notice.subject.clone(), notice.detail.clone()))
                .collect();
            statements.extend(self.notice_changes(kind, org, &known, &found));
        }
        self.write_if_any(statements).await
    }

    pub async fn notices_of(&self, kind: NoticeKind, org: &str) -> Result<Details> {
        let select = sql!(
            "SELECT * FROM notices WHERE worker = $1 AND kind = $2 AND org = $3",
            *self.worker,
            kind,
            org
        );
        Ok(self
            .rows::<Notice>(select)
            .await?
            .into_iter()
            .map(|notice| (notice.subject, notice.detail))
            .collect())
    }

    fn notice_changes(
        &self,
        kind: NoticeKind,
        org: &str,
        known: &Details,
        found: &Details,
    ) -> Vec<Statement> {
        let changed = found
            .iter()
            .filter(|(subject, detail)| known.get(*subject) != Some(detail));
        let upserts = changed.map(|(subject, detail)| {
            sql!(
                "INSERT INTO notices (kind, org, subject, detail, since, worker) VALUES ($1, $2, $3, $4, $5, $6)
                 ON CONFLICT (worker, kind, org, subject) DO UPDATE SET detail = $4",
                kind,
                org,
                subject,
                detail,
                Timestamp::now().as_millisecond(),
                *self.worker,
            )
        });
        let gone = known.keys().filter(|subject| !found.contains_key(*subject));
        let deletes = gone.map(|subject| {
            sql!(
                "DELETE FROM notices WHERE kind = $1 AND org = $2 AND subject = $3 AND worker = $4",
                kind,
                org,
                subject,
                *self.worker
            )
        });
        upserts.chain(deletes).collect()
    }

    /// The channel and the item of each notification that has been delivered.
    pub async fn notified(&self) -> Result<BTreeSet<(String, String)>> {
        #[derive(Deserialize)]
        struct Row {
            channel: String,
            item: String,
        }
        let rows = self
            .rows(sql!(
                "SELECT channel, item FROM notifications WHERE worker = $1",
                *self.worker
            ))
            .await?;
        Ok(rows
            .into_iter()
            .map(|Row { channel, item }| (channel, item))
            .collect())
    }

    pub async fn set_notified(&self, channel: &str, item: &str, is_notified: bool) -> Result<()> {
        let statement = if is_notified {
            sql!(
                "INSERT INTO notifications (worker, channel, item) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
                *self.worker,
                channel,
                item
            )
        } else {
            sql!(
                "DELETE FROM notifications WHERE worker = $1 AND channel = $2 AND item = $3",
                *self.worker,
                channel,
                item
            )
        };
        self.write([statement]).await.map(drop)
    }
}
