//! Choosing an org's next task, and taking the lock on it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;

use super::pass::{ClaimResult, PassContext};
use crate::config::Org;
use crate::model::plan::Want;
use crate::model::task::Task;
use crate::queue::ready::{Queue, Standing, skip_reason};
use crate::resources::Resources;
use crate::run::plan::{self, OwnTerms, Subject};
use crate::store::notices::{Details, NoticeKind};

/// Reserves the org's first task or plan that can run, and records why those before it cannot.
pub async fn next_task(
    pass_context: &PassContext,
    org_name: &str,
    only_plans: bool,
) -> Result<ClaimResult> {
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
        only_plans,
        admitted: None,
        examined: BTreeSet::new(),
        notices: NoticeKind::OF_TASKS
            .map(|kind| (kind, Details::new()))
            .into(),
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
    if matches!(claim, ClaimResult::Nothing) && !only_plans {
        for path in queue.unwanted_broken_workplaces() {
            store.forget_broken_workplace(&org.name, path).await?;
        }
    } else {
        walk.keep_unscanned_notices().await?;
    }
    walk.record().await?;
    Ok(claim)
}

/// One scan of the queue.
struct Walk<'a> {
    pass_context: &'a PassContext,
    org: &'a Org,
    queue: &'a Queue<'a>,
    only_plans: bool,
    /// Admission is checked once for each kind of session.
    admitted: Option<Want>,
    /// The ids of the tasks scanned so far.
    examined: BTreeSet<String>,
    /// Why each task was passed over.
    notices: BTreeMap<NoticeKind, Details>,
}

impl Walk<'_> {
    async fn through(&mut self, tasks: Vec<Task>) -> Result<ClaimResult> {
        for task in tasks {
            if self.only_plans && !self.queue.is_a_plan(&task) {
                continue;
            }
            self.examined.insert(task.id.to_string());
            let standing = self
                .pass_context
                .shutdown
                .unless_stopping(self.queue.standing(&task))
                .await?;
            match standing {
                Standing::PassedOver(kind, reason) => self.pass_over(kind, &task.id, reason),
                Standing::Runnable {
                    workplace,
                    add_dirs,
                } => match self.try_to_reserve(&task, workplace, add_dirs).await? {
                    ClaimResult::Nothing => {}
                    claim => return Ok(claim),
                },
            }
        }
        Ok(ClaimResult::Nothing)
    }

    fn pass_over(&mut self, kind: NoticeKind, task: &str, reason: String) {
        let of_kind = self.notices.entry(kind).or_default();
        of_kind.insert(task.to_owned(), reason);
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
        let want = self.queue.want_of(task);
        if self.admitted != Some(want)
            && let Err(refusal) = self.pass_context.admit(want).await?
        {
            return Ok(ClaimResult::Refused(refusal));
        }
        self.admitted = Some(want);

        // Read the text before the claim, so that a task whose text is unreadable stays Ready.
        let tracker = resources.tracker(self.org);
        let text = match shutdown
            .unless_stopping(tracker.released_text(&task.id))
            .await
        {
            Ok(text) => text,
            Err(error) => {
                self.pass_over(NoticeKind::SkippedTask, &task.id, skip_reason(error)?);
                return Ok(ClaimResult::Nothing);
            }
        };
        let subject = Subject::Task {
            task,
            workplace,
            further_workplaces,
            own: OwnTerms::read(resources, self.org, task).await?,
        };
        let mut run = plan::new_run(&resources.config, self.org, subject, parent).await;
        run.claim_key = tracker.claim_key(&task.id);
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
            if notice.org == self.org.name
                && NoticeKind::OF_TASKS.contains(&notice.kind)
                && !self.examined.contains(&notice.subject)
            {
                self.pass_over(notice.kind, &notice.subject, notice.detail);
            }
        }
        Ok(())
    }

    /// Logs the tasks that were passed over, and stores them as notices for `status`.
    async fn record(self) -> Result<()> {
        let org = &self.org.name;
        let worded = |(id, reason)| format!("task {id} of {org} is skipped: {reason}");
        let skipped = self.notices.iter().filter(|(kind, _)| !kind.is_a_wait());
        let messages = skipped.flat_map(|(_, tasks)| tasks).map(worded).collect();
        self.pass_context
            .problems
            .warn(&format!("skipped in {org}"), messages);
        self.pass_context
            .resources
            .store
            .replace_notices(org, self.notices)
            .await
    }
}
