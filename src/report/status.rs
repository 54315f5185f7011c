//! The state of things, computed from the store on each call, so that items clear themselves.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use crate::config::Config;
use crate::model::run::{Kind, Phase, Run};
use crate::model::task::Stage;
use crate::session::folder::RunFolder;
use crate::store::Store;
use crate::store::notices::NoticeKind;

#[derive(Debug, Serialize)]
pub struct Status {
    /// The run whose process is alive.
    pub current: Option<Run>,
    pub holds: Vec<serde_json::Value>,
    pub attention: Vec<Item>,
    /// For each org on the embedded tracker, how many tasks are in each open stage.
    pub queues: BTreeMap<String, BTreeMap<String, usize>>,
}

#[derive(Debug, Serialize)]
pub struct Item {
    pub kind: String,
    pub org: String,
    pub subject: String,
    pub detail: String,
    /// The command to run next.
    pub next: String,
}

impl Item {
    fn about(run: &Run, kind: &str, detail: String, next: String) -> Self {
        Self { kind: kind.to_owned(), org: run.org.clone(), subject: run.subject.clone(), detail, next }
    }
}

pub async fn status(config: &Config, store: &Store) -> Result<Status> {
    let mut status = Status { current: None, holds: Vec::new(), attention: Vec::new(), queues: BTreeMap::new() };
    let worker_is_up = config.state.lock_holder().is_some();
    for run in store.open_runs().await? {
        if run.phase == Phase::Running && RunFolder::of(&config.state, &run.id).attempt(run.ledger.attempt).is_alive() {
            status.current = Some(run);
        } else if !worker_is_up {
            let detail = format!("run {} is {}, and no worker is there to settle it", run.short_id(), run.phase);
            status.attention.push(Item::about(&run, "unsettled_run", detail, "agent-worker once".to_owned()));
        }
    }
    for org in &config.orgs {
        for stage in [Stage::Unreleased, Stage::Ready, Stage::InProgress, Stage::Review] {
            let tasks = store.tasks_in(&org.name, stage).await?;
            status.queues.entry(org.name.clone()).or_default().insert(stage.to_string(), tasks.len());
            for task in tasks.iter().filter(|_| stage == Stage::Review) {
                let last = store.runs_of(&org.name, Kind::Task, &task.id, 1).await?;
                status.attention.extend(last.first().and_then(troubled));
            }
        }
    }
    for notice in store.notices().await? {
        let still_holds = match notice.kind {
            NoticeKind::SkippedTask => {
                let task = store.task(&notice.org, notice.subject.parse().unwrap_or(0)).await?;
                config.find_org(&notice.org).is_some() && task.is_none_or(|task| task.status == Stage::Ready)
            }
        };
        if still_holds {
            let (kind, next) = (notice.kind.to_string(), "agent-worker once --dry-run".to_owned());
            status.attention.push(Item { kind, org: notice.org, subject: notice.subject, detail: notice.detail, next });
        }
    }
    Ok(status)
}

fn troubled(run: &Run) -> Option<Item> {
    let kind = match (run.failed(), run.flags.is_empty()) {
        (true, _) => "failed_run",
        (false, false) => "flagged_run",
        (false, true) => return None,
    };
    let detail = format!("{}: {}", run.standing(), run.reasons.join("; "));
    Some(Item::about(run, kind, detail, format!("agent-worker runs {}", run.short_id())))
}
