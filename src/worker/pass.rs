//! One pass of the loop: settle the open runs, then take one task per org.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use jiff::Timestamp;

use super::Worker;
use crate::config::Org;
use crate::model::run::{Kind, Phase, Run};
use crate::process::environment::Environment;
use crate::session::invocation::find_claude;
use crate::store::notices::NoticeKind;
use crate::tracker::queue::{Queue, Standing};

/// What a pass did.
#[derive(Default)]
pub struct Pass {
    /// The runs that it worked on, as it left them.
    pub runs: Vec<Run>,
    /// What it could not do. Each has been logged.
    pub errors: Vec<String>,
}

impl Pass {
    fn failed_at(&mut self, what: &str, error: &anyhow::Error) {
        let error = format!("{what}: {error:#}");
        tracing::error!("{error}");
        self.errors.push(error);
    }
}

impl Worker {
    /// Trouble with one run or one org is noted, and the others are served. An error means that
    /// the store cannot be read, in which case nothing may start.
    pub async fn pass(&self) -> Result<Pass> {
        let mut pass = Pass::default();
        let mut open_runs = self.store.open_runs().await?;
        // A live session comes first, so that no other starts beside it.
        open_runs.sort_by_key(|run| run.phase != Phase::Running);
        for run in open_runs {
            if self.may_start(&pass) || run.phase == Phase::Running {
                tracing::info!("run {} was left {}, and is taken up again", run.short_id(), run.phase);
                self.settle(run, &mut pass).await;
            }
        }
        for org in &self.config.orgs {
            if self.may_start(&pass) {
                match self.reserve_next(org).await {
                    Ok(Some(run)) => self.settle(run, &mut pass).await,
                    Ok(None) => {}
                    Err(error) => pass.failed_at(&format!("no task of {} was claimed", org.name), &error),
                }
            }
        }
        Ok(pass)
    }

    /// One session at a time: a run that is stuck in `running` may still have a process.
    fn may_start(&self, pass: &Pass) -> bool {
        !self.control.is_stopping() && pass.runs.iter().all(|run| run.phase != Phase::Running)
    }

    /// Logs those of a topic's standing problems that this process has not yet logged.
    fn warn_once(&self, topic: &str, messages: BTreeSet<String>) {
        let mut warned = self.warned.borrow_mut();
        let known = warned.entry(topic.to_owned()).or_default();
        messages.difference(known).for_each(|message| tracing::warn!("{message}"));
        *known = messages;
    }

    async fn settle(&self, mut run: Run, pass: &mut Pass) {
        if let Err(error) = self.drive(&mut run).await {
            pass.failed_at(&format!("run {} stays {}", run.short_id(), run.phase), &error);
        }
        pass.runs.push(run);
    }

    /// Reserves the org's first task that can run, and records why those before it cannot.
    async fn reserve_next(&self, org: &Org) -> Result<Option<Run>> {
        let (tracker, open_runs) = (self.tracker(org), self.store.open_runs().await?);
        let queue = Queue { config: &self.config, org, tracker, open_runs: &open_runs };
        let (mut skipped, mut reserved) = (BTreeMap::new(), None);
        for task in tracker.ready().await? {
            match queue.standing(&task).await? {
                Standing::Waiting(_) => {}
                Standing::Skipped(reason) => drop(skipped.insert(task.id, reason)),
                Standing::Runnable { workplace, add_dirs } => {
                    find_claude(&self.config, &Environment::new(&self.config)).map_err(|fix| anyhow!(fix))?;
                    let id = uuid::Uuid::new_v4().to_string();
                    let mut run = Run {
                        workplace,
                        ..Run::new(id, &org.name, Kind::Task, &task.id, &task.title, Timestamp::now())
                    };
                    run.ledger.add_dirs = add_dirs;
                    if self.store.reserve(&run, &tracker.claim_key(&task.id)).await? {
                        reserved = Some(run);
                        break;
                    }
                }
            }
        }
        let messages = skipped.iter().map(|(id, reason)| format!("task {id} of {} is skipped: {reason}", org.name));
        self.warn_once(&format!("skipped in {}", org.name), messages.collect());
        self.store.replace_notices(NoticeKind::SkippedTask, &org.name, skipped).await?;
        Ok(reserved)
    }
}
