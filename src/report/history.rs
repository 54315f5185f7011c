//! Store queries over the history of runs: cost sums, outcome counts and events.

use anyhow::Result;
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use serde::{Deserialize, Serialize};

use crate::model::cost::Cost;
use crate::model::run::{Kind, Outcome, Phase, Run};
use crate::store::{Store, sql};

#[derive(Debug, Deserialize)]
pub struct Sum {
    pub key: String,
    pub runs: u64,
    pub priced_runs: u64,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Debug, Deserialize)]
pub struct OutcomeCount {
    pub org: String,
    pub kind: Kind,
    pub outcome: Outcome,
    pub runs: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HistoryEvent {
    #[serde(deserialize_with = "millisecond::required::deserialize")]
    pub at: Timestamp,
    pub run: String,
    pub revision: u32,
    pub org: String,
    pub kind: Kind,
    pub subject: String,
    pub phase: Phase,
    /// Set only in the event that closes the run.
    pub outcome: Option<Outcome>,
}

impl Store {
    /// Sums the cost of the sessions in `span`, grouped `by` day, org, worker, model, task or job.
    /// A day's key is the number of days since the epoch, at `offset_ms` from UTC.
    pub async fn cost_sums(
        &self,
        by: &str,
        org: Option<&str>,
        span: std::ops::Range<Timestamp>,
        offset_ms: i64,
    ) -> Result<Vec<Sum>> {
        self.rows(sql!(
            "SELECT CASE $1 WHEN 'day' THEN CAST((spent_at + $5) / 86400000 AS TEXT) WHEN 'org' THEN org WHEN 'worker' THEN worker
                     WHEN 'model' THEN COALESCE(model, 'unknown') WHEN 'task' THEN org || ' ' || subject ELSE subject END AS key,
                 COUNT(*) AS runs, COUNT(usd) AS priced_runs, SUM(usd) AS usd, CAST(SUM(turns) AS BIGINT) AS turns,
                 CAST(SUM(input_tokens) AS BIGINT) AS input_tokens, CAST(SUM(output_tokens) AS BIGINT) AS output_tokens,
                 CAST(SUM(cache_read_tokens) AS BIGINT) AS cache_read_tokens, CAST(SUM(cache_write_tokens) AS BIGINT) AS cache_write_tokens
             FROM runs WHERE spent_at >= $3 AND spent_at < $4 AND org = COALESCE($2, org) AND (kind = $1 OR $1 NOT IN ('task', 'job'))
             GROUP BY 1",
            by,
            org,
            span.start.as_millisecond(),
            span.end.as_millisecond(),
            offset_ms,
        ))
        .await
    }

    pub async fn outcome_counts(&self) -> Result<Vec<OutcomeCount>> {
        self.rows(sql!("SELECT org, kind, outcome, COUNT(*) AS runs FROM runs WHERE phase = 'closed' GROUP BY org, kind, outcome ORDER BY 1, 2, 3")).await
    }

    /// The runs that started or incurred cost since `since`, newest first.
    pub async fn runs_since(&self, since: Timestamp, limit: u32) -> Result<Vec<Run>> {
        self.runs(sql!(
            "SELECT * FROM runs WHERE id IN (
                 SELECT id FROM (SELECT id FROM runs WHERE started_at >= $1 AND kind = 'job' ORDER BY started_at DESC LIMIT $2) AS jobs
                 UNION SELECT id FROM (SELECT id FROM runs WHERE spent_at >= $1 ORDER BY spent_at DESC LIMIT $2) AS sessions
                 UNION SELECT id FROM (SELECT id FROM runs WHERE started_at >= $1 AND kind = 'task' ORDER BY started_at DESC LIMIT $2) AS tasks
             ) ORDER BY started_at DESC",
            since.as_millisecond(),
            limit,
        ))
        .await
    }

    /// The run events since `since`, oldest first.
    pub async fn events_since(&self, since: Timestamp) -> Result<Vec<HistoryEvent>> {
        self.rows(sql!(
            "SELECT happened_at AS at, run_id AS run, events.revision, org, kind, subject, events.phase,
                 CASE events.phase WHEN 'closed' THEN outcome END AS outcome
             FROM run_events AS events JOIN runs ON runs.id = run_id WHERE happened_at >= $1 ORDER BY happened_at, started_at, events.revision",
            since.as_millisecond(),
        ))
        .await
    }
}
