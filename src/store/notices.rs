//! Standing problems that the worker found on its last look.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Store, sql};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NoticeKind {
    SkippedTask,
    ParkedTask,
    /// Why a Ready task that is in order was passed over.
    WaitingTask,
    /// The subject is the channel.
    NotifyFailing,
    /// The subject is `recall` or `mirror`.
    MemoryFailing,
    /// An open run that could not be taken further. The subject is its id.
    OwedWrite,
    /// An org whose Ready gate could not be read.
    TrackerFailing,
}

#[derive(Debug, Deserialize)]
pub struct Notice {
    pub kind: NoticeKind,
    pub org: String,
    pub subject: String,
    pub detail: String,
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    pub since: Timestamp,
}

/// From subject to detail.
type Details = BTreeMap<String, String>;

impl Store {
    pub async fn notices(&self) -> Result<Vec<Notice>> {
        self.rows(sql!("SELECT * FROM notices ORDER BY since, subject")).await
    }

    /// Sets or clears one notice.
    pub async fn set_notice(&self, kind: NoticeKind, org: &str, subject: &str, detail: Option<String>) -> Result<()> {
        let mut known = self.notices_of(kind, org).await?;
        known.retain(|known, _| known == subject);
        self.update_notices(kind, org, known, detail.map(|detail| (subject.to_owned(), detail)).into_iter().collect())
            .await
    }

    /// Makes `found` the org's notices of one kind.
    pub async fn replace_notices(&self, kind: NoticeKind, org: &str, found: Details) -> Result<()> {
        self.update_notices(kind, org, self.notices_of(kind, org).await?, found).await
    }

    pub async fn notices_of(&self, kind: NoticeKind, org: &str) -> Result<Details> {
        let select = sql!("SELECT * FROM notices WHERE kind = $1 AND org = $2", kind, org);
        Ok(self.rows::<Notice>(select).await?.into_iter().map(|notice| (notice.subject, notice.detail)).collect())
    }

    /// Nothing is written if nothing changed, which keeps an idle poll off the disk.
    async fn update_notices(&self, kind: NoticeKind, org: &str, known: Details, found: Details) -> Result<()> {
        let changed = found.iter().filter(|(subject, detail)| known.get(*subject) != Some(detail));
        let upserts = changed.map(|(subject, detail)| {
            sql!(
                "INSERT INTO notices (kind, org, subject, detail, since) VALUES ($1, $2, $3, $4, $5)
                 ON CONFLICT (kind, org, subject) DO UPDATE SET detail = $4",
                kind,
                org,
                subject,
                detail,
                Timestamp::now().as_millisecond(),
            )
        });
        let gone = known.keys().filter(|subject| !found.contains_key(*subject));
        let deletes = gone.map(|subject| {
            sql!("DELETE FROM notices WHERE kind = $1 AND org = $2 AND subject = $3", kind, org, subject)
        });
        let statements: Vec<_> = upserts.chain(deletes).collect();
        if !statements.is_empty() {
            self.change(statements).await?;
        }
        Ok(())
    }

    /// The channel and the item of each notification that has been delivered.
    pub async fn notified(&self) -> Result<BTreeSet<(String, String)>> {
        #[derive(Deserialize)]
        struct Row {
            channel: String,
            item: String,
        }
        let rows = self.rows(sql!("SELECT channel, item FROM notifications WHERE worker = $1", *self.worker)).await?;
        Ok(rows.into_iter().map(|Row { channel, item }| (channel, item)).collect())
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
        self.change([statement]).await.map(drop)
    }
}
