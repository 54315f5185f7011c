//! The state of things, computed from the store on each call, so that items clear themselves.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::jobs::Attempts;
use crate::config::Config;
use crate::config::job::Jobs;
use crate::memory::health;
use crate::model::hold::{Hold, HoldReason};
use crate::model::run::{Kind, Phase, Run};
use crate::model::task::Stage;
use crate::session::folder::RunFolder;
use crate::store::Store;
use crate::store::notices::{Notice, NoticeKind};

#[derive(Debug, Default, Serialize)]
pub struct Status {
    /// The run whose process is alive.
    pub current: Option<Run>,
    pub holds: Vec<Hold>,
    /// The runs that are to be resumed.
    pub waiting: Vec<Run>,
    pub attention: Vec<Item>,
    /// The `run` or `once` that holds the state folder, in words.
    pub worker: Option<String>,
    pub next_job: Option<NextJob>,
    /// For each org on the embedded tracker, how many tasks are in each open stage.
    pub queues: BTreeMap<String, BTreeMap<String, usize>>,
}

#[derive(Debug, Serialize)]
pub struct NextJob {
    pub name: String,
    pub at: Timestamp,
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
    let mut status = Status { worker: config.state.lock_holder(), ..Status::default() };
    status.holds = super::admission::read(config, store).await?.holds;
    for hold in status.holds.iter().filter(|hold| hold.needs_a_person()) {
        let next = match hold.reason {
            HoldReason::Stop | HoldReason::Billing => "agent-worker resume",
            HoldReason::Login | HoldReason::ClaudeUnavailable => "agent-worker doctor --live",
            _ => "agent-worker doctor",
        };
        let (subject, detail) = (hold.reason.to_string(), hold.detail.clone());
        status.attention.push(Item { kind: "hold".into(), org: String::new(), subject, detail, next: next.into() });
    }
    let open_runs = store.open_runs().await?;
    for run in open_runs.iter().cloned() {
        let folder = RunFolder::of(&config.state, &run.id);
        let mut attempts = (0..run.ledger.terms.checks.len())
            .map(|index| folder.check(index))
            .chain([folder.attempt(run.ledger.attempt), folder.setup()]);
        if attempts.any(|attempt| attempt.is_alive()) {
            status.current = Some(run);
        } else if run.phase == Phase::Waiting {
            status.waiting.push(run);
        } else if status.worker.is_none() {
            let detail = format!("run {} is {}, and no worker is there to settle it", run.short_id(), run.phase);
            status.attention.push(Item::about(&run, "unsettled_run", detail, "agent-worker once".to_owned()));
        }
    }
    for org in config.orgs.iter().filter(|org| org.is_local()) {
        for stage in [Stage::Unreleased, Stage::Ready, Stage::InProgress, Stage::Review] {
            let tasks = store.tasks_in(&org.name, stage).await?;
            status.queues.entry(org.name.clone()).or_default().insert(stage.to_string(), tasks.len());
            for task in tasks.iter().filter(|_| stage == Stage::Review) {
                let last = store.runs_of(Some(&org.name), Kind::Task, &task.id, 1).await?;
                status.attention.extend(last.first().and_then(troubled));
            }
        }
    }
    for notice in store.notices().await? {
        let (kind, Notice { org, subject, detail, .. }) = (notice.kind.to_string(), &notice);
        let item = |next: &str| Item {
            kind: kind.clone(),
            org: org.clone(),
            subject: subject.clone(),
            detail: detail.clone(),
            next: next.to_owned(),
        };
        status.attention.extend(match notice.kind {
            NoticeKind::OwedWrite => open_runs.iter().find(|run| run.id == *subject).map(|run| {
                Item::about(
                    run,
                    &kind,
                    format!("run {} is {}: {detail}", run.short_id(), run.phase),
                    "agent-worker doctor".into(),
                )
            }),
            _ if config.find_org(org).is_none() => None,
            NoticeKind::MemoryFailing => None,
            NoticeKind::TrackerFailing => Some(item("agent-worker doctor")),
            NoticeKind::SkippedTask | NoticeKind::ParkedTask => {
                let task = store.task(org, subject.parse().unwrap_or(0)).await?;
                task.is_none_or(|task| task.status == Stage::Ready).then(|| item("agent-worker once --dry-run"))
            }
        });
    }
    for org in &config.orgs {
        let item = |detail| Item {
            kind: "dead_memory".into(),
            org: org.name.clone(),
            subject: org.name.clone(),
            detail,
            next: "agent-worker mirror".into(),
        };
        status.attention.extend(health::problems(config, org, store).await?.into_iter().map(item));
    }
    jobs(config, store, &mut status).await?;
    Ok(status)
}

async fn jobs(config: &Config, store: &Store, status: &mut Status) -> Result<()> {
    let (jobs, attempts) = (Jobs::load(config), Attempts::read(config, store).await?);
    status.next_job =
        attempts.next(&jobs.jobs, Timestamp::now()).map(|(at, job)| NextJob { name: job.name.clone(), at });
    for job in jobs.jobs.iter().filter(|job| job.enabled) {
        if let Some(slot) = attempts.history(&job.name).and_then(|history| history.missed) {
            let detail = format!("its slot of {} expired before the worker got to it", config.local_time(slot));
            let next = format!("agent-worker once --job {}", shlex::try_quote(&job.name)?);
            status.attention.push(Item {
                kind: "missed_job".into(),
                org: job.org.clone(),
                subject: job.name.clone(),
                detail,
                next,
            });
        } else if let Some(run) = attempts.last(job, store).await?.and_then(|last| last.run) {
            status.attention.extend(troubled(&run));
        }
    }
    for (path, detail) in jobs.broken {
        let (subject, next) =
            (path.file_name().unwrap_or_default().to_string_lossy().into(), "agent-worker job list".into());
        status.attention.push(Item { kind: "broken_job".into(), org: String::new(), subject, detail, next });
    }
    Ok(())
}

fn troubled(run: &Run) -> Option<Item> {
    let kind = match (run.failed(), run.flags.is_empty()) {
        (true, _) => "failed_run",
        (false, false) => "flagged_run",
        (false, true) => return None,
    };
    Some(Item::about(run, kind, run.explained(), format!("agent-worker runs {}", run.short_id())))
}
