//! Converting the runs of format 1 and the changes of format 2 to current rows.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::change::queries::change_row;
use crate::model::attempts::Attempts;
use crate::model::change::{Cause, Change, Link, Part, Revision, State};
use crate::model::ids::{ClaimKey, ObjectId, TaskId};
use crate::model::outbox::Outbox;
use crate::model::plan::{Plan, Work};
use crate::model::run::Flag;
use crate::model::terms::Terms;
use crate::store::{Conversion, Rows, Statement, sql};

pub const ROWS: Conversion = Conversion {
    format: super::FORMAT,
    selects: &[
        "SELECT id, kind, phase, reasons, ledger FROM runs WHERE plan IS NULL",
        "SELECT claim_key, org, state FROM changes",
    ],
    convert,
};

fn convert(tables: Vec<Rows>) -> Result<Vec<Statement>> {
    let mut statements = Vec::new();
    for row in &tables[0] {
        let converted =
            run(row).with_context(|| format!("the row of run {} is damaged", row["id"]));
        statements.extend(converted?);
    }
    let mut changes = HashMap::new();
    for row in &tables[1] {
        let old: OldChange = column(row, "state")
            .with_context(|| format!("the change of {} is damaged", row["claim_key"]))?;
        changes.insert(
            old.claim_key.clone(),
            (row["org"].as_str().unwrap_or_default(), old),
        );
    }
    for (org, old) in changes.values() {
        let links = old
            .foundations
            .iter()
            .filter_map(|lower| lower.link(&changes.get(&lower.claim_key)?.1));
        statements.push(change_row(org, &old.converted(links.collect())?)?);
        statements.push(sql!(
            "UPDATE change_packs SET change_id = $1 WHERE change_id = $2",
            old.id,
            old.claim_key
        ));
    }
    Ok(statements)
}

/// Parses a column that holds JSON.
fn column<T: DeserializeOwned>(row: &Map<String, Value>, name: &str) -> Result<T> {
    Ok(serde_json::from_str(
        row[name].as_str().unwrap_or_default(),
    )?)
}

/// The one column that held a run's plan, attempts and outbox.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Ledger {
    terms: Terms,
    add_dirs: Vec<PathBuf>,
    job_file: Option<PathBuf>,
    command: bool,
    failed_precheck: Option<String>,
    attempt: u32,
    #[serde(flatten)]
    attempts: Attempts,
    #[serde(flatten)]
    outbox: Outbox,
}

fn run(row: &Map<String, Value>) -> Result<Vec<Statement>> {
    let ledger: Ledger = column(row, "ledger")?;
    let work = match row["kind"].as_str() {
        Some("task") => Work::Task,
        _ if ledger.command => Work::Command { argv: Vec::new() },
        _ => Work::Claude {
            prompt: String::new(),
        },
    };
    let plan = Plan {
        work,
        terms: ledger.terms,
        further_workplaces: ledger.add_dirs,
        job_file: ledger.job_file,
        ..Plan::default()
    };
    let attempts = Attempts {
        count: ledger.attempt,
        ..ledger.attempts
    };

    // Format 1 stored reasons as text only. The receipt needs the flags of these two.
    let mut reasons: Vec<String> = column(row, "reasons")?;
    let flag_of = |reason: &String| {
        let known = [
            ("the session claims", Flag::Unwitnessed),
            ("the session asks", Flag::NeedsHuman),
        ];
        known
            .into_iter()
            .find(|(start, _)| reason.starts_with(start))
            .map(|(_, flag)| flag)
    };
    let flags: Vec<Option<Flag>> = reasons.iter().map(flag_of).collect();
    let mut statements = vec![sql!(
        "UPDATE runs SET plan = $2, attempts = $3, outbox = $4, reason_flags = $5 WHERE id = $1",
        row["id"],
        serde_json::to_string(&plan)?,
        attempts,
        ledger.outbox,
        flags,
    )];
    // Format 1 ran the precheck first, and after a failure opened the run only to fail it.
    if let Some(reason) = ledger.failed_precheck.filter(|_| row["phase"] == "claimed") {
        reasons.push(reason);
        statements.push(sql!(
            "UPDATE runs SET phase = 'exited', outcome = 'failed', ended_at = started_at, reasons = $2 WHERE id = $1",
            row["id"],
            reasons,
        ));
    }
    Ok(statements)
}

/// A change in format 2. Each task had one, which was overwritten by every run and whenever its worktree was read.
#[derive(Deserialize)]
struct OldChange {
    id: String,
    claim_key: ClaimKey,
    run: Option<String>,
    worker: Option<String>,
    summary: String,
    parts: Vec<OldPart>,
    foundations: Vec<Foundation>,
    resolution: Option<State>,
    accepted_before: Vec<String>,
    /// The fields that the current `Change` has too.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct OldPart {
    #[serde(flatten)]
    part: Part,
    passes: Vec<Value>,
    sharing: Value,
    landing: Value,
    /// Null while the part's worktree was being recreated.
    worktree: Value,
}

#[derive(Deserialize)]
struct Foundation {
    claim_key: ClaimKey,
    task: TaskId,
    change: String,
    results: Vec<ObjectId>,
    is_in_base: bool,
}

impl Foundation {
    /// `None` if this refers to an earlier change of the `lower` task, which was accepted and is no longer stored.
    fn link(&self, lower: &OldChange) -> Option<Link> {
        if lower.accepted_before.contains(&self.change) {
            return None;
        }
        let work = lower
            .parts
            .iter()
            .map(|old| &old.part)
            .filter(|part| !part.is_empty());
        let is_unchanged =
            lower.id == self.change && work.map(|part| &part.result).eq(&self.results);
        Some(Link {
            claim_key: self.claim_key.clone(),
            task: self.task.clone(),
            change: lower.id.clone().into(),
            // No revision has the number 0, so such a link is stale.
            revision: usize::from(is_unchanged),
            is_in_base: self.is_in_base,
        })
    }
}

impl OldChange {
    /// Whether the change includes manual edits made after its checks ran.
    fn was_amended(&self) -> bool {
        self.parts.iter().any(|OldPart { part, passes, .. }| {
            let is_checked = passes.iter().any(|pass| pass["tree"] == json!(part.result));
            !part.is_in_place && !passes.is_empty() && !is_checked
        })
    }

    fn converted(&self, links: Vec<Link>) -> Result<Change> {
        let lacks_its_worktree = self
            .parts
            .iter()
            .any(|old| !old.part.is_in_place && old.worktree.is_null());
        let revision = Revision {
            cause: match &self.run {
                _ if self.was_amended() => Cause::Amend,
                Some(run) => Cause::Run(run.clone()),
                None => Cause::Start,
            },
            parts: self.parts.iter().map(|old| old.part.clone()).collect(),
            links,
            run: self.run.clone(),
            summary: Some(self.summary.clone()),
            // No worker has this name, so none mistakes the files at the worktree's path for edits.
            worker: lacks_its_worktree
                .then(|| "that made it".to_owned())
                .or(self.worker.clone()),
        };
        let by_repository = |field: fn(&OldPart) -> &Value| {
            let pairs = self
                .parts
                .iter()
                .map(|old| (&old.part.origin.top, field(old)));
            json!(
                pairs
                    .filter(|(_, value)| !value.is_null())
                    .collect::<HashMap<_, _>>()
            )
        };
        let undecided = if self.rest["closed_at"].is_null() {
            State::Open
        } else {
            State::Closed
        };
        let passes: Vec<&Value> = self.parts.iter().flat_map(|old| &old.passes).collect();

        let mut body = Value::Object(self.rest.clone());
        body["id"] = json!(self.id);
        body["claim_key"] = json!(self.claim_key);
        body["number"] = json!(0);
        body["version"] = json!(0);
        body["state"] = json!(self.resolution.unwrap_or(undecided));
        body["revisions"] = json!([revision]);
        body["passes"] = json!(passes);
        body["landings"] = by_repository(|old| &old.landing);
        body["sharing"] = by_repository(|old| &old.sharing);
        Ok(serde_json::from_value(body)?)
    }
}
