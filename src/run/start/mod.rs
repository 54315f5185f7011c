//! Prepares a task's files before its first attempt: the base commit, the changes of the tasks that it
//! follows, and its own earlier work.
//!
//! After a crash all of this runs again, so each step is safe to repeat.

mod pull_request;
mod worktree;

use std::collections::BTreeSet;

use anyhow::Result;

use super::context::RunContext;
use super::{plan, snapshots};
use crate::change::Changes;
use crate::files::write_json;
use crate::git::snapshot::Snapshot;
use crate::model::change::{Cause, Change, Event, Part, Rework};
use crate::model::ids::{ChangeId, ClaimKey, ObjectId};
use crate::model::run::Run;
use crate::model::stack::{Opening, StackHistory, Upper, must_be_applied};
use crate::process::environment::Environment;
use crate::store;

/// Why a run cannot start.
pub enum Obstacle {
    /// The error affects only this task.
    OfTask(anyhow::Error),
    /// No task could get a worktree in this workplace.
    OfWorkplace(anyhow::Error),
}

impl From<anyhow::Error> for Obstacle {
    fn from(error: anyhow::Error) -> Self {
        Self::OfTask(error)
    }
}

struct Start<'a> {
    context: &'a RunContext<'a>,
    run: &'a Run,
    changes: Changes<'a>,
    change: Change,
    opening: Opening,
    /// The changes of the tasks that this one follows, from the bottom of the stack up.
    lower: Vec<Change>,
    /// The ids of the `lower` changes that the base already contains.
    in_base: BTreeSet<ChangeId>,
    /// Whether the task's worktree exists and holds exactly the newest revision.
    has_its_worktree: bool,
    /// The tree of that worktree, if the archive has it too.
    saved_tree: Option<ObjectId>,
    /// Notes on anything that the run has to start without.
    remarks: Vec<String>,
}

/// Prepares the task's files. `environment` is for `setup`. Returns the snapshot of the run's worktree, if any.
pub async fn prepare_files(
    context: &RunContext<'_>,
    run: &Run,
    environment: &Environment,
) -> Result<Option<Snapshot>, Obstacle> {
    let mut start = Start::read(context, run).await?;
    start.in_place().await?;
    let snapshot = match plan::own_worktree(context.config(), run) {
        Some(worktree) => Some(start.in_worktree(&worktree, environment).await?),
        None => {
            start
                .store_revision(start.change.parts().to_vec(), None)
                .await?;
            None
        }
    };
    if !start.remarks.is_empty() {
        write_json(&context.folder.remarks(), &start.remarks)?;
    }
    Ok(snapshot)
}

impl<'a> Start<'a> {
    async fn read(context: &'a RunContext<'a>, run: &'a Run) -> Result<Self> {
        let tracker = context.tracker()?;
        let followed = run.plan.after.iter().chain(&run.plan.on);
        let follows: Vec<ClaimKey> = followed.map(|task| tracker.claim_key(task)).collect();
        let upper = Upper::Run {
            task: &run.claim_key,
            follows: &follows,
        };
        let mut lower = context
            .store()
            .below(upper, &mut StackHistory::default())
            .await?;
        lower.retain(must_be_applied);

        let changes = context.changes()?;
        let mut start = Self {
            context,
            run,
            change: changes.blank(&run.task(), &run.claim_key),
            changes,
            opening: Opening::StartAnew,
            lower,
            in_base: BTreeSet::new(),
            has_its_worktree: false,
            saved_tree: None,
            remarks: Vec::new(),
        };
        if let Some(earlier) = context.store().change(&run.claim_key).await? {
            start.take_up(earlier).await?;
        }
        Ok(start)
    }

    async fn take_up(&mut self, mut earlier: Change) -> Result<()> {
        self.opening = Opening::of(&earlier, &self.lower);
        self.has_its_worktree = self.changes.worktree_of(&earlier).is_some();
        if self.opening != Opening::StartAnew
            && let Err(error) = self.take_in_edits(&mut earlier).await
        {
            if self.context.is_cancelled() || store::is_store_error(&error) {
                return Err(error);
            }
            // This happens after a fresh clone, say. The worktree is set aside, and rebuilt from the change.
            self.has_its_worktree = false;
            self.remarks.push(format!("it started without any edits by hand, as its last worktree could not be read: {error:#}"));
        }
        let own = earlier
            .own_part()
            .filter(|_| self.has_its_worktree && !earlier.is_pruned());
        self.saved_tree = own.map(|part| part.result.clone());
        if self.opening != Opening::StartAnew {
            self.change = earlier;
            return Ok(());
        }

        if earlier.rework() == Some(Rework::Fresh) && earlier.state().is_undecided() {
            self.changes.save_as_patches(&earlier).await?;
        }
        self.change = self.changes.supersede(&earlier).await?;
        Ok(())
    }

    async fn take_in_edits(&self, earlier: &mut Change) -> Result<()> {
        self.changes
            .renew_filters(earlier, self.context.parent)
            .await?;
        self.changes.amend(earlier, None).await
    }

    /// Where the run works in place, checks that the files already contain every change that it builds on.
    async fn in_place(&mut self) -> Result<()> {
        for place in snapshots::find_places(self.context, self.run) {
            if place.is_own() && self.run.record.worktree.is_some() {
                continue;
            }
            let all: Vec<&Change> = self.lower.iter().chain([&self.change]).collect();
            let committed = self
                .changes
                .require_present_in_checkout(&all, &place.top)
                .await?;
            self.in_base.extend(committed);
        }
        Ok(())
    }

    /// Stores the revision that the run starts from, unless it equals the newest one, and the start of a `round`.
    async fn store_revision(&mut self, parts: Vec<Part>, round: Option<Event>) -> Result<()> {
        let mut revision = self
            .changes
            .next_revision(self.change.newest(), Cause::Start);
        revision.parts = parts;
        let link = |lower: &Change| lower.link(self.in_base.contains(lower.id()));
        revision.links = self.lower.iter().map(link).collect();
        let is_new = self.change.newest().is_none_or(|newest| {
            (&newest.parts, &newest.links, &newest.worker)
                != (&revision.parts, &revision.links, &revision.worker)
        });
        let mut events = vec![Event::Resumed];
        events.extend(round);
        events.extend(is_new.then_some(Event::Revised(revision)));
        self.changes.apply(&mut self.change, events).await
    }
}
