//! A task that a person has named, with all that is needed to act on it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::Tell;
use super::operator;
use crate::change::{Changes, CommitWriter, Edits};
use crate::config::Org;
use crate::model::change::{Change, Rework};
use crate::model::control::{Control, TaskAction};
use crate::model::error::bad_input;
use crate::model::ids::{ClaimKey, TaskId};
use crate::model::run::Run;
use crate::model::stack::landing_order;
use crate::model::task::{Stage, Task};
use crate::model::text::shell_word;
use crate::process::parent::WaitContext;
use crate::resources::Resources;
use crate::scrub::Scrubber;
use crate::tracker::Tracker;

pub struct Ticket<'a> {
    pub org: &'a Org,
    pub tracker: &'a dyn Tracker,
    pub task: Task,
    pub claim_key: ClaimKey,
    pub changes: Changes<'a>,
}

impl<'a> Ticket<'a> {
    pub fn new(resources: &'a Resources, org: &'a Org, task: Task) -> Self {
        let tracker = resources.tracker(org);
        Self {
            org,
            claim_key: tracker.claim_key(&task.id),
            tracker,
            task,
            changes: Changes::new(resources, org, WaitContext::default()),
        }
    }

    /// Finds a task by its id, in every org if `org` is `None`. A shortened id must match in only one org.
    pub async fn find(resources: &'a Resources, id: &TaskId, org: Option<&str>) -> Result<Self> {
        let mut found = Vec::new();
        let mut failure = None;
        for org in resources.config.orgs(org)? {
            let task = match resources.tracker(org).task(id).await {
                Ok(Some(task)) => task,
                Ok(None) => continue,
                Err(error) => {
                    failure = Some(error);
                    continue;
                }
            };
            let ticket = Self::new(resources, org, task);
            if ticket.task.id == *id {
                return Ok(ticket);
            }
            found.push(ticket);
        }
        if let [one, other, ..] = &found[..] {
            return Err(bad_input!(
                "`{id}` could be task {} or {}; give the whole id, or --org",
                one.task.id,
                other.task.id
            ));
        }
        failure.map_or(Ok(()), Err)?;
        found.pop().ok_or_else(|| {
            bad_input!("there is no task `{id}`; `agent-worker task list` shows the ids")
        })
    }

    /// Finds the tasks in the order given, without duplicates.
    pub async fn find_each(
        resources: &'a Resources,
        ids: &[TaskId],
        org: Option<&str>,
    ) -> Result<Vec<Self>> {
        let mut tickets: Vec<Self> = Vec::new();
        for id in ids {
            let ticket = Self::find(resources, id, org).await?;
            if tickets
                .iter()
                .all(|other| other.claim_key != ticket.claim_key)
            {
                tickets.push(ticket);
            }
        }
        Ok(tickets)
    }

    /// Sorts the tickets so that each change comes after its parent changes.
    pub async fn sort_for_landing(tickets: &mut Vec<Self>) -> Result<()> {
        let mut changes = Vec::new();
        for ticket in tickets.iter() {
            let stored = ticket.changes.store().change(&ticket.claim_key).await?;
            changes.push(stored.unwrap_or_default());
        }
        let order = landing_order(&changes.iter().collect::<Vec<_>>());
        let mut unsorted: Vec<Option<Self>> = tickets.drain(..).map(Some).collect();
        tickets.extend(
            order
                .into_iter()
                .filter_map(|position| unsorted[position].take()),
        );
        Ok(())
    }

    pub fn commit_writer<'b>(
        &'b self,
        change: &'b Change,
        last_run: Option<&Run>,
    ) -> CommitWriter<'b> {
        CommitWriter {
            change,
            title: &self.task.title,
            scrubber: Scrubber::for_the_public(self.changes.config(), last_run),
        }
    }

    /// The message with which the change would land. `None` if it has nothing to commit, or can no longer land.
    pub async fn commit_message(&self, change: &Change) -> Result<Option<String>> {
        if change
            .work()
            .all(|part| change.has_an_open_pull_request() && change.has_sent(part))
            || change.require_work_in_progress().is_err()
        {
            return Ok(None);
        }
        let last_run = self.last_run().await?;
        Ok(Some(
            self.commit_writer(change, last_run.as_ref()).message(),
        ))
    }

    /// The task's id, shell-quoted for use in a suggested command.
    pub fn quoted_id(&self) -> String {
        shell_word(&self.task.id)
    }

    /// Names the control that does `action` to this task.
    pub fn control(&self, action: TaskAction) -> String {
        let control = Control::OnTask(action, &self.task.id);
        self.changes.resources.control(control)
    }

    /// Names the control that sends the task back to continue from the current tip of its branch.
    pub fn rebase_control(&self, change: &Change) -> String {
        // A change made in place needs no rebase, since the checkout's files already follow the branch.
        if self.may_be_rebased(change) {
            self.control(TaskAction::Rebase)
        } else {
            self.control(TaskAction::SendBack)
        }
    }

    /// The warning to show with any change whose worktree has edits.
    pub fn edits_warning(&self, edits: &Edits) -> String {
        format!(
            "the worktree of task {} has edits ({}) that are not in its change; {} shows them, and {} takes them in",
            self.task.id,
            edits.stat,
            self.control(TaskAction::ShowEdits),
            self.control(TaskAction::Amend)
        )
    }

    pub fn may_be_rebased(&self, change: &Change) -> bool {
        self.changes.obstacle_to(change, Rework::Rebase).is_none()
    }

    /// Returns what to tell the person.
    pub(super) async fn move_to(&self, stage: Stage, comment: Option<&str>) -> Result<String> {
        let resources = self.changes.resources;
        operator::move_task(resources, self.org, &self.task, stage, comment).await
    }

    pub async fn run_under_way(&self) -> Result<Option<Run>> {
        self.changes.store().run_under_way(&self.claim_key).await
    }

    /// The task's last run that has ended, ignoring those with the outcome `NotStarted`.
    pub async fn last_run(&self) -> Result<Option<Run>> {
        let store = self.changes.store();
        store.last_session(&self.task.id, &self.claim_key).await
    }

    /// The task's newest run, whether or not it has ended.
    pub async fn newest_run(&self) -> Result<Run> {
        let id = &self.task.id;
        let newest = self.changes.store().newest_run(&self.org.name, id).await?;
        newest.with_context(|| {
            format!(
                "task {id} has not run; `agent-worker why {}` says why",
                self.quoted_id()
            )
        })
    }

    /// The folder in which the task's newest run worked.
    pub async fn folder(&self) -> Result<PathBuf> {
        let run = self.newest_run().await?;
        self.changes.store().require_files(&run)?;
        ensure!(
            run.folder().is_dir(),
            "{} is gone; `agent-worker task diff {}` prints the task's change",
            run.folder().display(),
            self.quoted_id()
        );
        Ok(run.folder().to_owned())
    }

    /// The task's newest change. `None` if no run has added to it.
    pub async fn change(&self) -> Result<Option<Change>> {
        let change = self.changes.store().change(&self.claim_key).await?;
        Ok(change.filter(|change| change.run().is_some() || !change.is_empty()))
    }

    /// See [`edits`].
    pub async fn edits(&self, change: &Change, tell: Tell<'_>) -> Result<Option<Edits>> {
        if self.run_under_way().await?.is_some() {
            return Ok(None);
        }
        Ok(edits(&self.changes, change, tell).await)
    }
}

/// The worktree edits of a change that can still land. An unreadable worktree, as after a fresh
/// clone, only causes a warning, since the change can land without it.
pub(super) async fn edits(changes: &Changes<'_>, change: &Change, tell: Tell<'_>) -> Option<Edits> {
    change.require_work_in_progress().ok()?;
    changes.edits(change).await.unwrap_or_else(|error| {
        tell(&format!(
            "warning: any edits by hand in the worktree of task {} are left out: {error:#}",
            change.task()
        ));
        None
    })
}
