//! People's decisions on tasks, and their review comments.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;

use super::{Statement, Store, sql};
use crate::model::change::{Change, State};
use crate::model::ids::ClaimKey;
use crate::model::review::{Decision, Review};
use crate::model::run::Run;

/// A task that has been decided on, with the number and cost of its runs.
#[derive(Deserialize)]
pub struct Decided {
    pub org: String,
    pub claim_key: ClaimKey,
    pub decision: Decision,
    /// The model of the run that the decision was about.
    pub model: Option<String>,
    pub workplace: PathBuf,
    pub runs: u64,
    pub priced_runs: u64,
    pub usd: Option<f64>,
}

impl Store {
    /// The statement that records the decision on a change. It runs with every write of a change,
    /// so that no way of closing or reopening a task is missed.
    pub(crate) fn decision_on(&self, org: &str, change: &Change) -> Option<Statement> {
        // For a discarded change, the person's decision was recorded before the discard.
        let run = change
            .run()
            .filter(|_| change.state() != State::Discarded)?;
        let Some(decision) = Decision::on(change) else {
            return Some(sql!(
                "UPDATE reviews SET decision = NULL WHERE run_id = $1",
                run
            ));
        };
        let landing = change
            .landing()
            .map(|landing| format!("{} on {}", landing.commit.short(), landing.branch));
        Some(sql!(
            "INSERT INTO reviews (run_id, org, decision, decided_at, landing, revision) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (run_id) DO UPDATE SET decision = $3, decided_at = $4, landing = $5, revision = $6",
            run,
            org,
            decision,
            change.closed_at().unwrap_or_else(|| self.now()).as_millisecond(),
            landing,
            change.revision_id(),
        ))
    }

    /// Adds a reviewer's comments on the work as `run` left it. No paragraph is stored twice.
    pub async fn add_review_comments(&self, run: &Run, new: &str) -> Result<()> {
        let earlier = self.reviewers_words(run).await?.unwrap_or_default();
        let earlier = earlier
            .split("\n\n")
            .filter(|paragraph| !new.contains(paragraph));
        let words = Vec::from_iter([new].into_iter().chain(earlier)).join("\n\n");
        let upsert = sql!(
            "INSERT INTO reviews (run_id, org, words, written_at) VALUES ($1, $2, $3, $4)
             ON CONFLICT (run_id) DO UPDATE SET words = $3, written_at = $4",
            run.id,
            run.org,
            words,
            self.now().as_millisecond(),
        );
        self.write([upsert]).await.map(drop)
    }

    pub async fn reviewers_words(&self, run: &Run) -> Result<Option<String>> {
        let select = sql!(
            "SELECT words AS value FROM reviews WHERE run_id = $1 AND words IS NOT NULL",
            run.id
        );
        self.value(select).await
    }

    pub async fn reviews_written_since(&self, org: &str, time: Timestamp) -> Result<Vec<Review>> {
        self.rows(sql!(
            "SELECT * FROM reviews WHERE org = $1 AND written_at >= $2 ORDER BY written_at",
            org,
            time.as_millisecond()
        ))
        .await
    }

    /// The first decision on the run's task since the run.
    pub async fn decision_since(&self, run: &Run) -> Result<Option<Review>> {
        let select = sql!(
            "SELECT reviews.* FROM runs JOIN reviews ON run_id = id
             WHERE kind = 'task' AND subject = $1 AND claim_key = $2 AND started_at >= $3 AND decision IS NOT NULL
             ORDER BY started_at LIMIT 1",
            run.subject,
            run.claim_key,
            run.started_at.as_millisecond(),
        );
        Ok(self.rows(select).await?.pop())
    }

    /// Oldest first. A task that was reopened and closed again is there twice.
    pub async fn decided_since(&self, org: Option<&str>, time: Timestamp) -> Result<Vec<Decided>> {
        self.rows(sql!(
            "SELECT reviews.org, last.claim_key, decision, last.model, last.workplace,
                 COUNT(*) AS runs, COUNT(every.usd) AS priced_runs, SUM(every.usd) AS usd
             FROM reviews JOIN runs AS last ON last.id = run_id
                 JOIN runs AS every ON every.kind = 'task' AND every.subject = last.subject AND every.claim_key = last.claim_key
                     AND every.started_at <= last.started_at AND every.outcome <> 'not_started'
             WHERE reviews.org = COALESCE($1, reviews.org) AND decided_at >= $2 AND decision <> 'discarded'
             GROUP BY run_id, reviews.org, last.claim_key, decision, last.model, last.workplace, decided_at ORDER BY decided_at",
            org,
            time.as_millisecond(),
        ))
        .await
    }
}
