//! Choosing an org's next task, and taking the lock on it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;

use super::claim::{ClaimResult, PassContext};
use crate::config::Org;
use crate::model::plan::Want;
use crate::model::task::Task;
use crate::queue::ready::{Queue, Standing, skip_reason};
use crate::resources::Resources;
use crate::run::plan::{self, Subject};
use crate::store::notices::NoticeKind;

/// Reserves the org's first task that can run, and records why those before it cannot.
pub async fn next_task(pass_context: &PassContext, org_name: &str) -> Result<ClaimResult> {
    let Resources { config, store, .. } = &*pass_context.resources;
    // A reload may have removed the org since the pass began.
    let Some(org) = config.find_org(org_name) else {
        return Ok(ClaimResult::Nothing);
    };
    let queue = Queue::new(&pass_context.resources, org).await?;
    let mut walk = Walk {
        pass_context,
        org,
        queue: &queue,
        is_admitted: false,
        examined: BTreeSet::new(),
        skipped: BTreeMap::new(),
        parked: BTreeMap::new(),
        blocked: BTreeMap::new(),
        waiting: BTreeMap::new(),
    };
    let mut claim = walk
        .through(queue.front().await?.unwrap_or_default())
        .await?;
    if matches!(claim, ClaimResult::Nothing) {
        let ready = pass_context
            .shutdown
            .unless_stopping(queue.ready(true))
            .await?;
        claim = walk.through(ready).await?;
    }
    if matches!(claim, ClaimResult::Nothing) {
        for path in queue.unwanted_broken_workplaces() {
            store.forget_broken_workplace(&org.name, path).await?;
        }
    } else {
        walk.keep_unscanned_notices().await?;
    }
    walk.record().await?;
    Ok(claim)
}

/// One scan of the queue. Each map goes from a task's id to the reason why it was passed over.
struct Walk<'a> {
    pass_context: &'a PassContext,
    org: &'a Org,
    queue: &'a Queue<'a>,
    /// Admission is checked once, at the first runnable task.
    is_admitted: bool,
    /// The ids of the tasks scanned so far.
    examined: BTreeSet<String>,
    skipped: BTreeMap<String, String>,
    parked: BTreeMap<String, String>,
    blocked: BTreeMap<String, String>,
    waiting: BTreeMap<String, String>,
}

impl Walk<'_> {
    async fn through(&mut self, tasks: Vec<Task>) -> Result<ClaimResult> {
        for task in tasks {
            self.examined.insert(task.id.to_string());
            let standing = self
                .pass_context
                .shutdown
                .unless_stopping(self.queue.standing(&task))
                .await?;
            let (passed_over, reason) = match standing {
                Standing::Waiting(reason) => (&mut self.waiting, reason),
                Standing::Skipped(reason) => (&mut self.skipped, reason),
                Standing::Parked(reason) => (&mut self.parked, reason),
                Standing::Blocked(reason) => (&mut self.blocked, reason),
                Standing::Runnable {
                    workplace,
                    add_dirs,
                } => match self.try_to_reserve(&task, workplace, add_dirs).await? {
                    ClaimResult::Nothing => continue,
                    claim => return Ok(claim),
                },
            };
            passed_over.insert(task.id.to_string(), reason);
        }
        Ok(ClaimResult::Nothing)
    }

    async fn try_to_reserve(
        &mut self,
        task: &Task,
        workplace: PathBuf,
        further_workplaces: Vec<PathBuf>,
    ) -> Result<ClaimResult> {
        let PassContext {
            resources,
            shutdown,
            parent,
            ..
        } = self.pass_context;
        if !self.is_admitted
            && let Err(refusal) = self.pass_context.admit(Want::TaskSession).await?
        {
            return Ok(ClaimResult::Refused(refusal));
        }
        self.is_admitted = true;

        // Read the text before the claim, so that a task whose text is unreadable stays Ready.
        let tracker = resources.tracker(self.org);
        let text = match shutdown
            .unless_stopping(tracker.released_text(&task.id))
            .await
        {
            Ok(text) => text,
            Err(error) => {
                self.skipped
                    .insert(task.id.to_string(), skip_reason(error)?);
                return Ok(ClaimResult::Nothing);
            }
        };
        let subject = Subject::Task {
            task,
            workplace,
            further_workplaces,
        };
        let mut run = plan::new_run(&resources.config, self.org, subject, parent).await;
        run.claim_key = tracker.claim_key(&task.id);
        let own_settings = resources.store.task_settings(&run.claim_key).await?;
        own_settings.apply_to(&mut run.plan.settings);
        if shutdown.is_stopping() || !resources.store.reserve(&mut run).await? {
            return Ok(ClaimResult::Nothing);
        }
        Ok(ClaimResult::Reserved {
            run: run.into(),
            task_text: Some(text),
        })
    }

    /// After a scan that ended early, keeps the existing notices of the tasks that it did not reach.
    /// They still apply, and would be reported as new if they were dropped.
    async fn keep_unscanned_notices(&mut self) -> Result<()> {
        for notice in self.pass_context.resources.store.notices().await? {
            if notice.org != self.org.name || self.examined.contains(&notice.subject) {
                continue;
            }
            let passed_over = match notice.kind {
                NoticeKind::SkippedTask => &mut self.skipped,
                NoticeKind::ParkedTask => &mut self.parked,
                NoticeKind::BlockedTask => &mut self.blocked,
                NoticeKind::WaitingTask => &mut self.waiting,
                _ => continue,
            };
            passed_over.insert(notice.subject, notice.detail);
        }
        Ok(())
    }

    /// Logs the tasks that were passed over, and stores them as notices for `status`.
    async fn record(self) -> Result<()> {
        let org = &self.org.name;
        let worded = |(id, reason)| format!("task {id} of {org} is skipped: {reason}");
        let messages = self
            .skipped
            .iter()
            .chain(&self.parked)
            .chain(&self.blocked)
            .map(worded)
            .collect();
        self.pass_context
            .problems
            .warn(&format!("skipped in {org}"), messages);
        let found = [
            (NoticeKind::SkippedTask, self.skipped),
            (NoticeKind::ParkedTask, self.parked),
            (NoticeKind::BlockedTask, self.blocked),
            (NoticeKind::WaitingTask, self.waiting),
        ];
        self.pass_context
            .resources
            .store
            .replace_notices(org, found)
            .await
    }
}
