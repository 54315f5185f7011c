//! Run rows: the lock on a subject, the writes still owed, and the history.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use serde::{Deserialize, Serialize};

use super::{Statement, Store, json_text, sql};
use crate::model::cost::Cost;
use crate::model::error::bad_input;
use crate::model::record::Record;
use crate::model::run::{Flag, Kind, Ledger, Outcome, Phase, Run};

#[derive(Deserialize)]
struct Row {
    id: String,
    org: String,
    kind: Kind,
    subject: String,
    title: String,
    workplace: PathBuf,
    phase: Phase,
    outcome: Option<Outcome>,
    #[serde(deserialize_with = "json_text")]
    flags: BTreeSet<Flag>,
    #[serde(deserialize_with = "json_text")]
    reasons: Vec<String>,
    model: Option<String>,
    #[serde(flatten)]
    cost: Cost,
    #[serde(with = "millisecond::required")]
    started_at: Timestamp,
    #[serde(with = "millisecond::optional")]
    ended_at: Option<Timestamp>,
    #[serde(deserialize_with = "json_text")]
    record: Record,
    #[serde(deserialize_with = "json_text")]
    ledger: Ledger,
    revision: u32,
}

impl From<Row> for Run {
    fn from(row: Row) -> Self {
        Self {
            id: row.id,
            org: row.org,
            kind: row.kind,
            subject: row.subject,
            title: row.title,
            workplace: row.workplace,
            phase: row.phase,
            outcome: row.outcome,
            flags: row.flags,
            reasons: row.reasons,
            cost: Some(row.cost).filter(|cost| *cost != Cost::default()),
            model: row.model,
            started_at: row.started_at,
            ended_at: row.ended_at,
            record: row.record,
            ledger: row.ledger,
            revision: row.revision,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Transition {
    pub phase: Phase,
    #[serde(deserialize_with = "millisecond::required::deserialize")]
    pub happened_at: Timestamp,
}

fn transition(run: &Run) -> Statement {
    sql!(
        "INSERT INTO run_events (run_id, revision, phase, happened_at) VALUES ($1, $2, $3, $4)",
        run.id,
        run.revision,
        run.phase,
        Timestamp::now().as_millisecond(),
    )
}

pub(super) fn reservation(worker: &str, run: &Run, claim_key: &str) -> Result<Vec<Statement>> {
    let insert = sql!(
        "INSERT INTO runs (id, claim_key, org, kind, subject, title, workplace, phase, started_at, ledger, worker, record)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) ON CONFLICT DO NOTHING",
        run.id,
        claim_key,
        run.org,
        run.kind,
        run.subject,
        run.title,
        run.workplace.to_string_lossy(),
        run.phase,
        run.started_at.as_millisecond(),
        serde_json::to_string(&run.ledger)?,
        worker,
 run.record,
    );
    Ok(vec![insert, transition(run)])
}

impl Store {
    /// Takes the lock on `claim_key`. `false` means that another open run holds it.
    pub async fn reserve(&self, run: &Run, claim_key: &str) -> Result<bool> {
        self.change(reservation(&self.worker, run, claim_key)?).await
    }

    /// Replaces `run` with `next`, here and in the store, unless the row changed since it was read.
    pub async fn commit(&self, run: &mut Run, next: Run) -> Result<()> {
        let next = Run { revision: run.revision + 1, ..next };
        let cost = next.cost.unwrap_or_default();
        let mut statements = vec![sql!(
            "UPDATE runs SET revision = revision + 1, phase = $3, outcome = $4, flags = $5, reasons = $6,
                 model = $7, usd = $8, turns = $9, input_tokens = $10, output_tokens = $11,
                 cache_read_tokens = $12, cache_write_tokens = $13, ended_at = $14, ledger = $15, spent_at = $16, record = $17
             WHERE id = $1 AND revision = $2",
            run.id,
            run.revision,
            next.phase,
            next.outcome,
            next.flags,
            next.reasons,
            next.model,
            cost.usd,
            cost.turns,
            cost.input_tokens,
            cost.output_tokens,
            cost.cache_read_tokens,
            cost.cache_write_tokens,
            next.ended_at.map(Timestamp::as_millisecond),
            serde_json::to_string(&next.ledger)?,
            next.ledger.spent_at.map(Timestamp::as_millisecond),
 next.record,
        )];
        if next.phase != run.phase {
            statements.push(transition(&next));
        }
        if (next.kind, next.phase, next.outcome) == (Kind::Job, Phase::Closed, Some(Outcome::NotStarted)) {
            statements.push(sql!("UPDATE jobs SET undone = 1 WHERE name = $1", run.subject));
        }
        ensure!(self.change(statements).await?, "run {} was changed by another process, and is left to it", run.id);
        *run = next;
        Ok(())
    }

    /// Oldest first.
    pub async fn open_runs(&self) -> Result<Vec<Run>> {
        // Sorted here: an ORDER BY would tempt the planner to walk the whole history by time.
        let mut runs = self.runs(sql!("SELECT * FROM runs WHERE phase <> 'closed'")).await?;
        runs.sort_by_key(|run| run.started_at);
        Ok(runs)
    }

    /// Newest first.
    pub async fn recent_runs(&self, org: Option<&str>, limit: u32) -> Result<Vec<Run>> {
        self.runs(sql!(
            "SELECT * FROM runs WHERE org = COALESCE($1, org) ORDER BY started_at DESC LIMIT $2",
            org,
            limit
        ))
        .await
    }

    /// Newest first.
    pub async fn runs_of(&self, org: Option<&str>, kind: Kind, subject: &str, limit: u32) -> Result<Vec<Run>> {
        self.runs(sql!(
            "SELECT * FROM runs WHERE org = COALESCE($1, org) AND kind = $2 AND subject = $3
             ORDER BY started_at DESC LIMIT $4",
            org,
            kind,
            subject,
            limit,
        ))
        .await
    }

    /// When each of this worker's runs last spent, and what it counts for. Newest first.
    pub async fn spending(&self, since: Timestamp) -> Result<Vec<(Timestamp, f64)>> {
        #[derive(Deserialize)]
        struct Spent {
            #[serde(with = "millisecond::required")]
            spent_at: Timestamp,
            #[serde(flatten)]
            cost: Cost,
        }
        let select = sql!(
            "SELECT spent_at, usd, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens FROM runs
             WHERE spent_at > $1 AND worker = $2 ORDER BY spent_at DESC",
            since.as_millisecond(),
            *self.worker,
        );
        Ok(self.rows::<Spent>(select).await?.into_iter().map(|row| (row.spent_at, row.cost.budgeted())).collect())
    }

    /// When the task's run began that has `newer` runs after it, counting only those with a session.
    pub async fn task_run_before(&self, org: &str, id: &str, newer: u32) -> Result<Option<Timestamp>> {
        let select = sql!(
            "SELECT started_at AS value FROM runs WHERE kind = 'task' AND subject = $2 AND org = $1 AND outcome <> 'not_started'
             ORDER BY started_at DESC LIMIT 1 OFFSET $3",
            org,
            id,
            newer,
        );
        Ok(self.value(select).await?.map(Timestamp::from_millisecond).transpose()?)
    }

    /// The id of the job's run that has `newer` runs after it.
    pub async fn job_run_before(&self, name: &str, newer: u32) -> Result<Option<String>> {
        self.value(sql!(
            "SELECT id AS value FROM runs WHERE kind = 'job' AND subject = $1 ORDER BY started_at DESC LIMIT 1 OFFSET $2",
            name,
            newer,
        ))
        .await
    }

    pub async fn run(&self, id: &str) -> Result<Option<Run>> {
        Ok(self.runs(sql!("SELECT * FROM runs WHERE id = $1", id)).await?.pop())
    }

    /// Every folder in which a task of the org has run.
    pub async fn workplaces(&self, org: &str) -> Result<Vec<PathBuf>> {
        let select = sql!("SELECT DISTINCT workplace AS value FROM runs WHERE kind = 'task' AND org = $1", org);
        Ok(self.rows::<super::Single<PathBuf>>(select).await?.into_iter().map(|row| row.value).collect())
    }

    /// The one run whose id starts with `prefix`.
    pub async fn find_run(&self, prefix: &str) -> Result<Run> {
        let start = prefix.trim().to_lowercase();
        let start = start.trim_start_matches("session:");
        let mut found = self.runs(sql!("SELECT * FROM runs WHERE id >= $1 ORDER BY id LIMIT 2", start)).await?;
        found.retain(|run| run.id.starts_with(start));
        match (found.pop(), found.is_empty()) {
            (Some(run), true) => Ok(run),
            (Some(_), false) => Err(bad_input!("several runs start with `{prefix}`; give more of the id")),
            (None, _) => Err(bad_input!("there is no run `{prefix}`; `agent-worker runs` lists them")),
        }
    }

    pub async fn timeline(&self, run: &Run) -> Result<Vec<Transition>> {
        self.rows(sql!("SELECT phase, happened_at FROM run_events WHERE run_id = $1 ORDER BY revision", run.id)).await
    }

    pub(super) async fn runs(&self, statement: Statement) -> Result<Vec<Run>> {
        Ok(self.rows::<Row>(statement).await?.into_iter().map(Run::from).collect())
    }
}
