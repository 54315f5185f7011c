//! The questions that jobs' sessions have left. A task's question is settled by its review.

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;

use crate::model::run::{Kind, Run};
use crate::store::{Store, sql};

/// The most runs to examine for one job.
const MAX_RUNS: u32 = 200;

impl Store {
    /// For each distinct question that the job asked after `since`, the last run that asked it,
    /// unless that run was seen.
    pub async fn unseen_questions(&self, job: &str, since: Timestamp) -> Result<Vec<Run>> {
        let select = sql!(
            "SELECT * FROM runs WHERE kind = 'job' AND subject = $1 AND started_at > $2 AND flags LIKE '%needs_human%'
             ORDER BY started_at DESC LIMIT $3",
            job, since.as_millisecond(), MAX_RUNS,
        );
        let mut asked = HashSet::new();
        let mut unseen = Vec::new();
        for run in self.runs(select).await? {
            let seen = sql!(
                "SELECT run_id AS value FROM seen_questions WHERE run_id = $1",
                run.id
            );
            if asked.insert(run.record.question.clone())
                && self.value::<String>(seen).await?.is_none()
            {
                unseen.push(run);
            }
        }
        Ok(unseen)
    }

    /// Records that a person has seen the run. If the write fails, the run's question just stays in the inbox.
    pub async fn note_seen(&self, run: &Run) {
        if run.kind == Kind::Job && run.record.question.is_some() {
            let insert = sql!(
                "INSERT INTO seen_questions (run_id) VALUES ($1) ON CONFLICT DO NOTHING",
                run.id
            );
            self.write([insert]).await.ok();
        }
    }
}
