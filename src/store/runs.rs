//! The `runs` table. A row is the lock on a task or job, the list of its pending writes, and its history.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use serde::{Deserialize, Serialize};

use super::{Statement, Store, fleet, json_text, optional_json_text, sql};
use crate::config::state::StateDir;
use crate::model::attempts::Attempts;
use crate::model::cost::Cost;
use crate::model::error::bad_input;
use crate::model::ids::{ClaimKey, TaskId};
use crate::model::outbox::Outbox;
use crate::model::plan::Plan;
use crate::model::record::Record;
use crate::model::run::{Flag, Kind, Outcome, Phase, Reason, Run};

/// The row has changed since it was read, so this process may no longer write the run.
#[derive(Debug, thiserror::Error)]
#[error("it was taken over by another process, and is left to that")]
pub struct Superseded;

#[derive(Deserialize)]
struct Row {
    id: String,
    claim_key: ClaimKey,
    checkout: Option<String>,
    worker: String,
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
    #[serde(default, deserialize_with = "optional_json_text")]
    reason_flags: Option<Vec<Option<Flag>>>,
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
    plan: Plan,
    #[serde(default, deserialize_with = "optional_json_text")]
    attempts: Option<Attempts>,
    #[serde(default, deserialize_with = "optional_json_text")]
    outbox: Option<Outbox>,
    revision: u32,
}

impl From<Row> for Run {
    fn from(row: Row) -> Self {
        let mut flags_of_reasons = row.reason_flags.into_iter().flatten();
        let reasons = row.reasons.into_iter().map(|text| Reason {
            flag: flags_of_reasons.next().flatten(),
            text,
        });
        Self {
            id: row.id,
            claim_key: row.claim_key,
            checkout: row.checkout,
            worker: Some(row.worker).filter(|name| !name.is_empty()),
            org: row.org,
            kind: row.kind,
            subject: row.subject,
            title: row.title,
            workplace: row.workplace,
            phase: row.phase,
            outcome: row.outcome,
            flags: row.flags,
            reasons: reasons.collect(),
            cost: Some(row.cost).filter(|cost| *cost != Cost::default()),
            model: row.model,
            started_at: row.started_at,
            ended_at: row.ended_at,
            record: row.record,
            plan: row.plan,
            attempts: row.attempts.unwrap_or_default(),
            outbox: row.outbox.unwrap_or_default(),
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

impl Store {
    fn transition(&self, run: &Run) -> Statement {
        sql!(
            "INSERT INTO run_events (run_id, revision, phase, happened_at) VALUES ($1, $2, $3, $4)",
            run.id,
            run.revision,
            run.phase,
            self.now().as_millisecond(),
        )
    }

    /// The statements that insert a run. They insert nothing if another worker has claimed the
    /// embedded task since it was listed.
    pub(crate) fn reservation(&self, run: &Run) -> Result<Vec<Statement>> {
        let insert = sql!(
            "INSERT INTO runs (id, claim_key, org, kind, subject, title, workplace, phase,
                 started_at, plan, worker, record, checkout)
             SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13
             WHERE NOT EXISTS (SELECT 1 FROM tasks WHERE id = $14 AND status <> 'ready')
             ON CONFLICT DO NOTHING",
            run.id,
            run.claim_key,
            run.org,
            run.kind,
            run.subject,
            run.title,
            run.workplace.to_string_lossy(),
            run.phase,
            self.stamp(run.started_at).as_millisecond(),
            serde_json::to_string(&run.plan)?,
            *self.worker,
            run.record,
            run.checkout,
            super::tasks::claimed_id(&run.claim_key),
        );
        Ok(vec![insert.required(), self.transition(run)])
    }

    /// Takes the locks on the run's claim key and its checkout. `false` means that another run
    /// holds one.
    pub async fn reserve(&self, run: &mut Run) -> Result<bool> {
        run.worker = self.worker().map(str::to_owned);
        self.write(self.reservation(run)?).await
    }

    /// Replaces `run` with `next`, in memory and in the store, unless the row changed since it was read.
    pub async fn commit(&self, run: &mut Run, next: Run) -> Result<()> {
        let next = Run {
            revision: run.revision + 1,
            checkout: next.checkout.clone().filter(|_| next.is_under_way()),
            ..next
        };
        let cost = next.cost.unwrap_or_default();
        let reason_flags: Vec<Option<Flag>> =
            next.reasons.iter().map(|reason| reason.flag).collect();
        let update = sql!(
            "UPDATE runs SET revision = revision + 1, phase = $3, outcome = $4, flags = $5,
                 reasons = $6, model = $7, usd = $8, turns = $9, input_tokens = $10,
                 output_tokens = $11, cache_read_tokens = $12, cache_write_tokens = $13,
                 ended_at = $14, spent_at = $15, record = $16, checkout = $17,
                 plan = $18, attempts = $19, outbox = $20, reason_flags = $21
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
            next.ended_at.map(|time| self.stamp(time).as_millisecond()),
            next.attempts.spent_at.map(Timestamp::as_millisecond),
            next.record,
            next.checkout,
            serde_json::to_string(&next.plan)?,
            next.attempts,
            next.outbox,
            reason_flags,
        );
        let mut statements = vec![update.required()];
        if next.phase != run.phase {
            statements.push(self.transition(&next));
        }
        let is_undone = (next.phase, next.outcome) == (Phase::Closed, Some(Outcome::NotStarted));
        statements.extend((is_undone && next.kind == Kind::Job).then(|| reopening(run)));
        statements.extend(
            (next.attempts.abandoned && !run.attempts.abandoned).then(|| fleet::cancellation(run)),
        );
        if !self.write(statements).await? {
            return Err(Superseded.into());
        }
        *run = next;
        if is_undone {
            self.announce().await;
        }
        Ok(())
    }

    /// The open runs that this worker has to finish, oldest first.
    pub async fn open_runs(&self) -> Result<Vec<Run>> {
        Ok(self
            .all_open_runs()
            .await?
            .into_iter()
            .filter(|run| self.is_to_settle(run))
            .collect())
    }

    pub fn is_to_settle(&self, run: &Run) -> bool {
        self.elsewhere(run).is_none() && !run.attempts.abandoned
    }

    /// The open runs of all workers, oldest first.
    pub async fn all_open_runs(&self) -> Result<Vec<Run>> {
        // Sorted here: an ORDER BY would tempt the planner to walk the whole history by time.
        let mut runs = self
            .runs(sql!("SELECT * FROM runs WHERE phase <> 'closed'"))
            .await?;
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

    /// One page of all runs, or of one job's runs, newest first. It starts after the first `skipped`.
    pub async fn runs_after(
        &self,
        job: Option<&str>,
        skipped: u32,
        limit: u32,
    ) -> Result<Vec<Run>> {
        self.runs(match job {
            None => sql!("SELECT * FROM runs ORDER BY started_at DESC LIMIT $1 OFFSET $2", limit, skipped),
            Some(job) => sql!(
                "SELECT * FROM runs WHERE kind = 'job' AND subject = $1 ORDER BY started_at DESC LIMIT $2 OFFSET $3",
                job,
                limit,
                skipped
            ),
        })
        .await
    }

    /// Newest first.
    pub async fn runs_of(
        &self,
        org: Option<&str>,
        kind: Kind,
        subject: &str,
        limit: u32,
    ) -> Result<Vec<Run>> {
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

    /// A task's newest run, whether or not it has ended.
    pub async fn newest_run(&self, org: &str, task: &TaskId) -> Result<Option<Run>> {
        Ok(self.runs_of(Some(org), Kind::Task, task, 1).await?.pop())
    }

    /// A task's run that may still change files, on any worker.
    pub async fn run_under_way(&self, claim_key: &ClaimKey) -> Result<Option<Run>> {
        let mut runs = self.all_open_runs().await?.into_iter();
        Ok(runs.find(|run| run.claim_key == *claim_key && run.is_under_way()))
    }

    /// When this worker's runs spent money, and how many dollars count against the budget. Newest first.
    pub async fn spending(&self, since: Timestamp) -> Result<Vec<(Timestamp, f64)>> {
        #[derive(Deserialize)]
        struct Spent {
            #[serde(with = "millisecond::required")]
            spent_at: Timestamp,
            #[serde(default, deserialize_with = "optional_json_text")]
            attempts: Option<Attempts>,
            #[serde(flatten)]
            cost: Cost,
        }
        let select = sql!(
            "SELECT * FROM runs WHERE spent_at > $1 AND worker = $2",
            since.as_millisecond(),
            *self.worker,
        );
        let mut spending = Vec::new();
        for row in self.rows::<Spent>(select).await? {
            let attempts = row.attempts.unwrap_or_default();
            spending.extend(attempts.spending(row.spent_at, row.cost.budgeted()));
        }
        spending.retain(|(time, _)| *time > since);
        spending.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
        Ok(spending)
    }

    /// A task's runs that had a session, under whichever name a worker knows its org. Newest first.
    pub async fn sessions_of(
        &self,
        task: &TaskId,
        claim_key: &ClaimKey,
        limit: u32,
    ) -> Result<Vec<Run>> {
        self.runs(sql!(
            "SELECT * FROM runs WHERE kind = 'task' AND subject = $1 AND claim_key = $2 AND outcome <> 'not_started'
             ORDER BY started_at DESC LIMIT $3",
            task,
            claim_key,
            limit,
        ))
        .await
    }

    /// A task's last run that had a session and has ended.
    pub async fn last_session(&self, task: &TaskId, claim_key: &ClaimKey) -> Result<Option<Run>> {
        Ok(self.sessions_of(task, claim_key, 1).await?.pop())
    }

    pub async fn run(&self, id: &str) -> Result<Option<Run>> {
        Ok(self
            .runs(sql!("SELECT * FROM runs WHERE id = $1", id))
            .await?
            .pop())
    }

    /// Every folder in which a task of the org has run.
    pub async fn workplaces(&self, org: &str) -> Result<Vec<PathBuf>> {
        let select = sql!(
            "SELECT DISTINCT workplace AS value FROM runs WHERE kind = 'task' AND org = $1",
            org
        );
        Ok(self
            .rows::<super::Single<PathBuf>>(select)
            .await?
            .into_iter()
            .map(|row| row.value)
            .collect())
    }

    /// The one run whose id starts with `prefix`. A task's id is refused, though it may also be the
    /// start of some run's.
    pub async fn find_run(&self, prefix: &str) -> Result<Run> {
        let start = prefix.trim().to_lowercase();
        let start = start.trim_start_matches("session:");
        // Reports print eight characters of a run's id, so a prefix of that length is taken as a run id first.
        let is_short = start.len() < 8;
        if is_short && self.knows_task(start).await? {
            return Err(names_a_task(start));
        }
        let mut found = self
            .runs(sql!(
                "SELECT * FROM runs WHERE id >= $1 ORDER BY id LIMIT 2",
                start
            ))
            .await?;
        found.retain(|run| run.id.starts_with(start));
        match (found.pop(), found.is_empty()) {
            (Some(run), true) => Ok(run),
            (Some(_), false) => Err(bad_input!(
                "several runs start with `{prefix}`; give more of the id"
            )),
            (None, _) if self.knows_task(start).await? => Err(names_a_task(start)),
            (None, _) => Err(bad_input!(
                "there is no run `{prefix}`; `agent-worker runs` lists them"
            )),
        }
    }

    /// Whether any org has a task with this id, or on GitHub with this number.
    async fn knows_task(&self, id: &str) -> Result<bool> {
        let select = sql!(
            "SELECT id AS value FROM known_tasks WHERE LOWER(id) = $1 OR id LIKE $2
             UNION ALL
             SELECT subject FROM runs WHERE kind = 'task' AND (LOWER(subject) = $1 OR subject LIKE $2)
             LIMIT 1",
            id,
            format!("%#{}", id.trim_start_matches('#')),
        );
        Ok(self.value::<String>(select).await?.is_some())
    }

    pub async fn timeline(&self, run: &Run) -> Result<Vec<Transition>> {
        self.rows(sql!(
            "SELECT phase, happened_at FROM run_events WHERE run_id = $1 ORDER BY revision",
            run.id
        ))
        .await
    }

    pub(crate) async fn runs(&self, statement: Statement) -> Result<Vec<Run>> {
        let (rows, drift) = (self.rows::<Row>(statement).await?, self.drift());
        // A run's times are stored by the database's clock, so convert them to this host's.
        let local = |row: Row| Row {
            started_at: row.started_at - drift,
            ended_at: row.ended_at.map(|time| time - drift),
            ..row
        };
        let mut runs: Vec<Run> = rows.into_iter().map(local).map(Run::from).collect();
        for run in &mut runs {
            if let Some(folder) = self.moved_worktree(run) {
                run.record.worktree = Some(folder);
            }
        }
        Ok(runs)
    }

    /// The current path of the run's worktree, if the state folder has moved since the row recorded it.
    fn moved_worktree(&self, run: &Run) -> Option<PathBuf> {
        let then = run.record.worktree.as_ref()?;
        if then.starts_with(self.state.path()) || self.elsewhere(run).is_some() {
            return None;
        }
        let of_its_org = StateDir::new(PathBuf::new()).worktrees(&run.org);
        let worktrees = then
            .ancestors()
            .find(|folder| folder.ends_with(&of_its_org))?;
        let within = then.strip_prefix(worktrees).ok()?;
        Some(self.state.resolved()?.worktrees(&run.org).join(within))
    }
}

fn names_a_task(id: &str) -> anyhow::Error {
    bad_input!(
        "`{id}` is a task, and this takes a run; `agent-worker task diff {id}` prints its change, \
         and `agent-worker task show {id}` lists its runs"
    )
}

/// The owner of a slot that the whole fleet shares.
pub const FLEET: &str = "*";

pub fn claim_key(worker: &str, job: &str) -> ClaimKey {
    format!("job:{worker}:{job}").into()
}

/// The owner of the `jobs` row that holds the run's slot: a worker's name, or `FLEET`.
pub fn owner_of_slot(run: &Run) -> &str {
    let is_shared = run.claim_key == claim_key(FLEET, &run.subject);
    if is_shared {
        FLEET
    } else {
        run.worker.as_deref().unwrap_or_default()
    }
}

/// Gives the run's slot back.
pub fn reopening(run: &Run) -> Statement {
    sql!(
        "UPDATE jobs SET undone = 1 WHERE worker = $1 AND name = $2",
        owner_of_slot(run),
        run.subject
    )
}
