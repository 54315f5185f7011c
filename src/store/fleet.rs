//! Heartbeats, wake-ups and cancellations between the workers that share a store.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use serde::{Deserialize, Serialize};

use super::{Single, Store, json_text, sql};
use crate::model::hold::Hold;
use crate::model::run::Run;

/// The status that a worker reports with each heartbeat.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Beat {
    pub host: String,
    pub orgs: Vec<String>,
    pub holds: Vec<Hold>,
    /// The worker has shut down on request.
    pub stopped: bool,
}

#[derive(Debug, Clone)]
pub struct Member {
    pub name: String,
    /// The time of the last heartbeat, by this host's clock.
    pub seen_at: Timestamp,
    /// Its heartbeat is current, and it has not stopped.
    pub is_alive: bool,
    pub report: Beat,
}

impl Store {
    /// This worker's name, or `None` outside a fleet.
    pub fn worker(&self) -> Option<&str> {
        Some(&*self.worker).filter(|name| !name.is_empty())
    }

    /// The worker that has the run's files, if that is not this one.
    pub fn elsewhere<'r>(&self, run: &'r Run) -> Option<&'r str> {
        run.worker
            .as_deref()
            .filter(|worker| *worker != &*self.worker)
    }

    pub fn require_files(&self, run: &Run) -> Result<()> {
        let Some(worker) = self.elsewhere(run) else {
            return Ok(());
        };
        bail!(
            "the files of run {} are with the worker {worker}; run this command there",
            run.short_id()
        )
    }

    /// An id that is the same for every worker on this database, whichever URL it connects with.
    pub async fn fleet_id(&self) -> Result<Option<String>> {
        if !self.is_shared() {
            return Ok(None);
        }
        let read = async || {
            self.value(sql!("SELECT value FROM memos WHERE name = 'fleet'"))
                .await
        };
        if let Some(id) = read().await? {
            return Ok(Some(id));
        }
        let id = uuid::Uuid::new_v4().to_string();
        // In a dry run this fails, and there is no id yet.
        self.write([sql!(
            "INSERT INTO memos (name, value) VALUES ('fleet', $1) ON CONFLICT DO NOTHING",
            id
        )])
        .await
        .ok();
        read().await
    }

    /// Records a heartbeat. The worker counts as silent if no other follows within `patience`.
    pub async fn beat(&self, report: &Beat, patience: Duration) -> Result<()> {
        let now = Timestamp::now() + self.skew().await?;
        let upsert = sql!(
            "INSERT INTO workers (name, seen_at, silent_from, report) VALUES ($1, $2, $3, $4)
             ON CONFLICT (name) DO UPDATE SET seen_at = $2, silent_from = $3, report = $4",
            *self.worker,
            now.as_millisecond(),
            (now + patience).as_millisecond(),
            report,
        );
        self.write([upsert]).await.map(drop)
    }

    /// Every worker that has used this store, sorted by name.
    pub async fn members(&self) -> Result<Vec<Member>> {
        #[derive(Deserialize)]
        struct Row {
            name: String,
            #[serde(with = "millisecond::required")]
            seen_at: Timestamp,
            #[serde(with = "millisecond::required")]
            silent_from: Timestamp,
            #[serde(deserialize_with = "json_text")]
            report: Beat,
        }
        if !self.is_shared() {
            return Ok(Vec::new());
        }
        let (rows, skew) = (
            self.rows(sql!("SELECT * FROM workers ORDER BY name"))
                .await?,
            self.skew().await?,
        );
        let member = |Row {
                          name,
                          seen_at,
                          silent_from,
                          report,
                      }| Member {
            name,
            seen_at: seen_at - skew,
            is_alive: !report.stopped && Timestamp::now() + skew < silent_from,
            report,
        };
        Ok(rows.into_iter().map(member).collect())
    }

    /// Wakes the idle workers.
    pub(super) async fn announce(&self) {
        if let Some(postgres) = self.postgres() {
            postgres.announce().await;
        }
    }

    /// Returns once another process has announced something, or the connection is lost.
    pub async fn news(&self) {
        match self.postgres() {
            Some(postgres) => postgres.news.notified().await,
            None => std::future::pending().await,
        }
    }

    pub async fn ask_to_cancel(&self, run: &Run) -> Result<()> {
        self.write([cancellation(run)])
            .await
            .context("cannot pass that on to the run's worker")?;
        self.announce().await;
        Ok(())
    }

    /// The ids of this worker's runs that are to be ended.
    pub async fn cancellations(&self) -> Result<Vec<String>> {
        if !self.is_shared() {
            return Ok(Vec::new());
        }
        let select = sql!(
            "SELECT run_id AS value FROM cancellations WHERE worker = $1",
            *self.worker
        );
        Ok(self
            .rows::<Single<String>>(select)
            .await?
            .into_iter()
            .map(|row| row.value)
            .collect())
    }

    pub async fn drop_cancellation(&self, run_id: &str) -> Result<()> {
        self.write([sql!("DELETE FROM cancellations WHERE run_id = $1", run_id)])
            .await
            .map(drop)
    }
}

pub(super) fn cancellation(run: &Run) -> super::Statement {
    sql!(
        "INSERT INTO cancellations (run_id, worker) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        run.id,
        run.worker
    )
}
