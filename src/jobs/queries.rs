//! Each job's last attempt. This is the authority on whether a slot is used up.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use serde::Deserialize;

use crate::config::job::{Job, Scope};
use crate::model::ids::TaskId;
use crate::model::run::Run;
use crate::model::schedule::JobHistory;
use crate::store::runs::{FLEET, claim_key, owner_of_slot, reopening};
use crate::store::{Statement, Store, Superseded, sql};

/// What becomes of a slot in which the job does not run after all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UnusedSlot {
    /// The precheck said that there is nothing to do.
    Skipped,
    /// The worker is stopping. The slot stays due, so that the next start repeats the precheck.
    Reopened,
}

#[derive(Deserialize)]
struct Row {
    worker: String,
    name: String,
    #[serde(with = "millisecond::required")]
    attempted_at: Timestamp,
    #[serde(with = "millisecond::required")]
    slot: Timestamp,
    #[serde(with = "millisecond::optional")]
    missed: Option<Timestamp>,
    skipped: i64,
    undone: i64,
    #[serde(default, with = "millisecond::optional")]
    slot_ahead: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy)]
pub struct JobRecord {
    pub history: JobHistory,
    /// The last attempt ended at its precheck, and so has no run.
    pub skipped: bool,
    /// The time of the fleet's last attempt when this record was read. A write to the fleet's row
    /// succeeds only if that time is unchanged.
    pub shared_at: Option<Timestamp>,
}

fn upsert(worker: &str, name: &str, record: JobRecord) -> Statement {
    let JobRecord {
        history,
        skipped,
        shared_at,
    } = record;
    sql!(
        "INSERT INTO jobs (worker, name, attempted_at, slot, missed, skipped, undone, slot_ahead)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $9)
         ON CONFLICT (worker, name) DO UPDATE SET
             attempted_at = $3, slot = $4, missed = $5, skipped = $6, undone = $7, slot_ahead = $9
         WHERE jobs.worker <> '*' OR jobs.attempted_at = $8",
        worker,
        name,
        history.attempted_at.as_millisecond(),
        history.slot.as_millisecond(),
        history.missed.map(Timestamp::as_millisecond),
        skipped,
        history.undone,
        shared_at.map(Timestamp::as_millisecond),
        history.slot_ahead.map(Timestamp::as_millisecond),
    )
}

impl Store {
    fn owner_of(&self, job: &Job) -> &str {
        if job.scope == Scope::Fleet {
            FLEET
        } else {
            &self.worker
        }
    }

    /// For each job, the later of this worker's record and the fleet's, so that changing `scope` repeats no run.
    pub async fn job_records(&self) -> Result<BTreeMap<String, JobRecord>> {
        let mut rows: Vec<Row> = self
            .rows(sql!(
                "SELECT * FROM jobs WHERE worker IN ($1, '*')",
                *self.worker
            ))
            .await?;
        rows.sort_by_key(|row| (row.attempted_at, row.missed));
        let mut records = BTreeMap::<String, JobRecord>::new();
        for row in rows {
            let shared_at = if row.worker == FLEET {
                Some(row.attempted_at)
            } else {
                records.get(&row.name).and_then(|record| record.shared_at)
            };
            let history = JobHistory {
                attempted_at: row.attempted_at,
                slot: row.slot,
                missed: row.missed,
                undone: row.undone != 0,
                slot_ahead: row.slot_ahead,
            };
            let record = JobRecord {
                history,
                skipped: row.skipped != 0,
                shared_at,
            };
            records.insert(row.name, record);
        }
        Ok(records)
    }

    pub async fn adopt_job_records(
        &self,
        records: impl IntoIterator<Item = (&str, JobRecord)>,
    ) -> Result<()> {
        let statements: Vec<_> = records
            .into_iter()
            .map(|(name, record)| upsert(&self.worker, name, record))
            .collect();
        self.write(statements).await.map(drop)
    }

    /// Returns `false` if another worker wrote the record first.
    pub async fn put_job_record(&self, job: &Job, record: JobRecord) -> Result<bool> {
        self.write([upsert(self.owner_of(job), &job.name, record)])
            .await
    }

    /// Atomically uses up the slot and opens its run. Returns `false` if the job has an open run, or
    /// another worker took the slot first.
    pub async fn reserve_job(&self, job: &Job, run: &mut Run, record: JobRecord) -> Result<bool> {
        (run.claim_key, run.worker) = (
            claim_key(self.owner_of(job), &job.name),
            self.worker().map(str::to_owned),
        );
        let mut statements = self.reservation(run)?;
        statements.push(upsert(self.owner_of(job), &job.name, record).required());
        self.write(statements).await
    }

    /// Removes a run that got no further than its precheck.
    pub async fn discard_job_run(&self, run: &Run, slot: UnusedSlot) -> Result<()> {
        let of_slot = match slot {
            UnusedSlot::Skipped => {
                sql!(
                    "UPDATE jobs SET skipped = 1 WHERE worker = $1 AND name = $2",
                    owner_of_slot(run),
                    run.subject
                )
            }
            UnusedSlot::Reopened => reopening(run),
        };
        let statements = [
            sql!("DELETE FROM run_events WHERE run_id = $1", run.id),
            sql!("DELETE FROM cancellations WHERE run_id = $1", run.id),
            sql!(
                "DELETE FROM runs WHERE id = $1 AND revision = $2",
                run.id,
                run.revision
            )
            .required(),
            of_slot,
        ];
        if self.write(statements).await? {
            Ok(())
        } else {
            Err(Superseded.into())
        }
    }

    /// The job's runs on this worker, or on any worker for a fleet job. Newest first.
    pub async fn runs_of_job(&self, job: &Job, limit: u32) -> Result<Vec<Run>> {
        self.runs(sql!(
            "SELECT * FROM runs WHERE kind = 'job' AND subject = $1 AND $2 IN (worker, '*') ORDER BY started_at DESC LIMIT $3",
            job.name,
            self.owner_of(job),
            limit,
        ))
        .await
    }

    /// The id of the job's run on this worker that has exactly `newer` later runs.
    pub async fn job_run_before(&self, name: &str, newer: u32) -> Result<Option<String>> {
        self.value(sql!(
            "SELECT id AS value FROM runs WHERE kind = 'job' AND subject = $1 AND worker = $3 ORDER BY started_at DESC LIMIT 1 OFFSET $2",
            name,
            newer,
            *self.worker,
        ))
        .await
    }
}

impl Store {
    /// Records a filed task. Filings are numbered, not dated, so that a wrong clock cannot change their order.
    pub async fn note_filed(&self, run: &Run, task: &TaskId) -> Result<()> {
        let insert = sql!(
            "INSERT INTO filings (run_id, org, job, number, task)
             VALUES ($1, $2, $3, (SELECT COUNT(*) + 1 FROM filings WHERE org = $2 AND job = $3), $4)
             ON CONFLICT DO NOTHING",
            run.id,
            run.org,
            run.subject,
            task,
        );
        self.write([insert]).await.map(drop)
    }

    pub async fn has_filed(&self, run_id: &str) -> Result<bool> {
        let select = sql!(
            "SELECT task AS value FROM filings WHERE run_id = $1",
            run_id
        );
        Ok(self.value::<String>(select).await?.is_some())
    }

    /// The id of the task that the job filed last.
    pub async fn last_filed(&self, org: &str, job: &str) -> Result<Option<TaskId>> {
        self.value(sql!("SELECT task AS value FROM filings WHERE org = $1 AND job = $2 ORDER BY number DESC LIMIT 1", org, job)).await
    }
}
