//! Before a task's first attempt: laying out its files. They are its base, the changes of the tasks
//! that it follows, and its own earlier work.
//!
//! After a crash all of this is done again, so each step is stored in a way that allows that.

mod worktree;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::context::RunContext;
use super::{plan, snapshots};
use crate::change::Changes;
use crate::checkout::snapshot::Snapshot;
use crate::files::write_json;
use crate::model::change::{Change, Rework};
use crate::model::object_id::ObjectId;
use crate::model::run::Run;
use crate::model::stack::Opening;
use crate::process::environment::Environment;

/// Why a run cannot start.
pub enum Obstacle {
    /// It concerns this task alone.
    OfTask(anyhow::Error),
    /// No task could have a worktree there.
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
    /// The changes of the tasks that it follows, the lowest first.
    lower: Vec<Change>,
    /// The claim keys of those of them that its base has already.
    in_base: BTreeSet<String>,
    /// What its worktree holds, if that needs no saving.
    saved_tree: Option<ObjectId>,
}

/// `environment` is for `setup`. Returns the snapshot of its own worktree, if one has been taken
/// that still holds.
pub async fn lay_out(
    context: &RunContext<'_>,
    run: &Run,
    environment: &Environment,
) -> Result<Option<Snapshot>, Obstacle> {
    let mut start = Start::read(context, run).await?;
    let snapshot = match plan::own_worktree(context.config, run) {
        Some(worktree) => start.in_worktree(&worktree, environment).await?,
        None => None,
    };
    start.in_place().await?;

    let Start {
        changes,
        mut change,
        lower,
        in_base,
        opening,
        ..
    } = start;
    if opening != Opening::GoOn {
        let foundation = |lower: &Change| lower.as_foundation(in_base.contains(&lower.claim_key));
        change.foundations = lower.iter().map(foundation).collect();
    }
    change.rework = None;
    change.resolution = None;
    change.closed_at = None;
    for part in &mut change.parts {
        part.landing = None;
    }
    changes.save(&mut change).await?;
    write_json(&context.folder.opening(), &change)?;
    Ok(snapshot)
}

impl<'a> Start<'a> {
    async fn read(context: &'a RunContext<'a>, run: &'a Run) -> Result<Self> {
        let changes = context.changes()?;
        let lower = followed_changes(context, &changes, run).await?;
        let mut start = Self {
            context,
            run,
            change: changes.blank(&run.subject, &run.claim_key),
            changes,
            opening: Opening::StartAnew,
            lower,
            in_base: BTreeSet::new(),
            saved_tree: None,
        };
        match start.changes.load(&run.subject, &run.claim_key).await {
            Ok(Some(earlier)) => start.take_up(earlier).await?,
            Ok(None) => {}
            Err(error) => tracing::warn!("task {} begins a new change: {error:#}", run.subject),
        }
        Ok(start)
    }

    async fn take_up(&mut self, mut earlier: Change) -> Result<()> {
        earlier.remarks.clear();
        if let Err(error) = self.changes.take_in_worktree(&mut earlier).await {
            ensure!(!self.context.is_cancelled(), error);
            // As after a fresh clone. It is made again from the change.
            for part in &mut earlier.parts {
                part.worktree = None;
            }
        }
        if earlier.resolution.is_none() && earlier.work().any(|part| !part.lies_in.is_empty()) {
            self.changes.take_out_those_above(&earlier).await?;
        }
        self.opening = Opening::of(&earlier, &self.lower);
        self.saved_tree = self.changes.tree_of_worktree(&earlier).cloned();
        if self.opening != Opening::StartAnew {
            self.change = earlier;
            return Ok(());
        }

        if earlier.rework == Some(Rework::Fresh) && earlier.resolution.is_none() {
            self.changes.put_away(&earlier).await?;
        }
        self.change = self.changes.replace(earlier).await?;
        Ok(())
    }

    /// For each repository in which the run works with no worktree. git is called only if there is
    /// something to lay, since a run can do without it.
    async fn in_place(&mut self) -> Result<()> {
        for place in snapshots::find_places(self.context, self.run) {
            if place.is_own() && self.run.record.worktree.is_some() {
                continue;
            }
            let has_a_part =
                |change: &Change| self.changes.position_in(change, &place.top).is_some();
            if self.lower.iter().any(has_a_part) {
                let checkout = self.changes.open(&place.top).await?;
                let in_base = self
                    .changes
                    .lay_in_place(&checkout, &mut self.lower)
                    .await?;
                self.in_base.extend(in_base);
            }
            let Some(position) = self.changes.position_in(&self.change, &place.top) else {
                continue;
            };
            let part = &self.change.parts[position];
            if part.is_empty() {
                continue;
            }
            if self.changes.lies_in(part, &place.top) && self.change.rework.is_none() {
                self.changes.restore_in_place(&self.change, part).await?;
            } else {
                self.changes
                    .carry_in_place(&mut self.change, position)
                    .await?;
            }
        }
        Ok(())
    }
}

async fn followed_changes(
    context: &RunContext<'_>,
    changes: &Changes<'_>,
    run: &Run,
) -> Result<Vec<Change>> {
    let mut direct = Vec::new();
    let top = context.config.repository_of(&run.workplace);
    for task in run.plan.after.iter().chain(&run.plan.on) {
        let claim_key = context.tracker()?.claim_key(task);
        let worktree = top.as_ref().and_then(|top| changes.worktree(task, top));
        // A task that was closed in store format 1 has had its work landed by hand, and its
        // worktree removed. No change is made up for that.
        let may_be_unlanded = run.plan.on.as_ref() == Some(task)
            || worktree.is_some_and(|worktree| worktree.is_ready());
        let change = if may_be_unlanded {
            changes.load(task, &claim_key).await?
        } else {
            context.store.change(&claim_key).await?
        };
        if let Some(mut change) = change {
            // The task above can do without what cannot be read there.
            changes.take_in_worktree(&mut change).await.ok();
            direct.push(change);
        }
    }
    let mut lower = changes.with_foundations(direct).await?;
    lower.retain(|change| change.claim_key != run.claim_key);
    Ok(lower)
}
