//! Each job's last attempt. This is the authority on whether a slot is used up.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use serde::Deserialize;

use super::{Statement, Store, runs, sql};
use crate::model::run::Run;
use crate::model::schedule::History;

#[derive(Deserialize)]
struct Row {
    name: String,
    #[serde(with = "millisecond::required")]
    attempted_at: Timestamp,
    #[serde(with = "millisecond::required")]
    slot: Timestamp,
    #[serde(with = "millisecond::optional")]
    missed: Option<Timestamp>,
    skipped: i64,
    undone: i64,
}

#[derive(Debug, Clone, Copy)]
pub struct JobRecord {
    pub history: History,
    /// The last attempt ended at its precheck, and so has no run.
    pub skipped: bool,
}

fn upsert(name: &str, history: History, skipped: bool) -> Statement {
    sql!(
        "INSERT INTO jobs (name, attempted_at, slot, missed, skipped, undone) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (name) DO UPDATE SET attempted_at = $2, slot = $3, missed = $4, skipped = $5, undone = $6",
        name,
        history.attempted_at.as_millisecond(),
        history.slot.as_millisecond(),
        history.missed.map(Timestamp::as_millisecond),
        skipped,
        history.undone,
    )
}

impl Store {
    pub async fn job_records(&self) -> Result<BTreeMap<String, JobRecord>> {
        let record = |Row { name, attempted_at, slot, missed, skipped, undone }| {
            (
                name,
                JobRecord {
                    history: History { attempted_at, slot, missed, undone: undone != 0 },
                    skipped: skipped != 0,
                },
            )
        };
        Ok(self.rows(sql!("SELECT * FROM jobs")).await?.into_iter().map(record).collect())
    }

    pub async fn put_job_records(&self, records: impl IntoIterator<Item = (&str, JobRecord)>) -> Result<()> {
        let statements: Vec<_> =
            records.into_iter().map(|(name, record)| upsert(name, record.history, record.skipped)).collect();
        self.change(statements).await.map(drop)
    }

    /// Uses up the slot and opens its run, both or neither. `false` if the job has an open run.
    pub async fn reserve_job(&self, run: &Run, history: History) -> Result<bool> {
        let mut statements = runs::reservation(&self.worker, run, &format!("job:{}", run.subject))?;
        statements.push(upsert(&run.subject, history, false));
        self.change(statements).await
    }
}
