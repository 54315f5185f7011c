//! Before a task's first attempt: laying out its files. They are its base, the changes of the tasks
//! that it follows, and its own earlier work.
//!
//! After a crash all of this is done again, so each step is stored in a way that allows that.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};

use super::context::RunContext;
use super::{plan, snapshots};
use crate::change::{Changes, Footing};
use crate::checkout::Repository;
use crate::checkout::worktree::Worktree;
use crate::contract::verdict;
use crate::files::write_json;
use crate::model::change::{Change, Part, Rework};
use crate::model::object_id::ObjectId;
use crate::model::run::Run;
use crate::model::stack::Opening;
use crate::model::terms::SETUP_LIMIT;
use crate::process::child::Spec;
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

/// `environment` is for `setup`.
pub async fn lay_out(
    context: &RunContext<'_>,
    run: &Run,
    environment: &Environment,
) -> Result<(), Obstacle> {
    let mut start = Start::read(context, run).await?;
    if run.record.worktree.is_some()
        && let Some(worktree) = plan::worktree_of(context.config, run)
    {
        start.in_worktree(&worktree, environment).await?;
    }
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
    Ok(write_json(&context.folder.opening(), &change)?)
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
        let taken_in = self.changes.take_in_worktree(&mut earlier).await;
        taken_in.context("its worktree cannot be read")?;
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

    async fn in_worktree(
        &mut self,
        worktree: &Worktree,
        environment: &Environment,
    ) -> Result<(), Obstacle> {
        let current = self.changes.worktree_of(&self.change);
        if self.opening == Opening::GoOn
            && current.is_some_and(|current| current.path == worktree.path)
        {
            return Ok(());
        }
        if self.opening == Opening::GoOn {
            self.opening = Opening::Rebase;
        }
        if !worktree.is_ready() {
            worktree
                .ensure_unused()
                .context("its worktree could not be set up")?;
        }
        let checkout = self
            .changes
            .open(&worktree.repository)
            .await
            .map_err(Obstacle::OfWorkplace)?;
        let (branch, footing) = self.footing(&checkout).await?;

        // From here on, what happens in the worktree is no person's work on the task.
        for part in &mut self.change.parts {
            part.worktree = None;
        }
        self.changes.save(&mut self.change).await?;
        if worktree.is_ready() {
            let repository = self.changes.open(&worktree.path).await?;
            let patches = self.context.config.state.patches(&self.run.org);
            let reset = worktree.reset(
                &repository,
                &footing.parent,
                self.saved_tree.as_ref(),
                &patches,
            );
            reset.await.context("its worktree could not be reset")?;
        } else {
            let made = worktree.create(&footing.parent.id, environment, self.context.parent);
            made.await.map_err(Obstacle::OfWorkplace)?;
        }
        self.run_setup(environment)
            .await
            .map_err(Obstacle::OfWorkplace)?;

        let repository = self
            .changes
            .open(&worktree.path)
            .await
            .map_err(Obstacle::OfWorkplace)?;
        let start = worktree
            .mark_ready(&repository)
            .await
            .map_err(Obstacle::OfWorkplace)?;
        let origin = self
            .changes
            .origin(&worktree.repository, &self.run.workplace, true);
        let part = Part {
            parent: Some(footing.parent),
            ..Part::new(origin, branch, Some(footing.base), start.tree.clone())
        };
        self.in_base.extend(footing.in_base);
        Ok(self
            .changes
            .carry_into_worktree(&mut self.change, part, &repository, &start)
            .await?)
    }

    /// The branch that the task starts from, and where on it.
    async fn footing(&self, checkout: &Repository) -> Result<(Option<String>, Footing)> {
        let builds_on = |lower: &&Change| Some(&lower.task) == self.run.plan.on.as_ref();
        let below = self
            .lower
            .iter()
            .find(builds_on)
            .and_then(|lower| self.changes.work_in(lower, checkout));
        let own = self
            .changes
            .position_in(&self.change, checkout.top())
            .map(|at| &self.change.parts[at]);

        // A task stays on its branch, and a stack on that of its first task.
        let mut branch = own.or(below).and_then(Part::destination).cloned();
        let mut tip = None;
        if let Some(name) = &branch {
            tip = checkout.commit(&format!("refs/heads/{name}")).await?;
        }
        if tip.is_none() {
            branch = checkout.current_branch().await?;
            tip = checkout.commit("HEAD").await?;
        }
        let tip = tip.context("its checkout has no commit")?;

        let on_tip = self.changes.footing(checkout, tip, &self.lower).await;
        // If the branch has moved against the change below, the stack still grows overnight from
        // where that change started. Both are rebased later.
        if on_tip.is_err()
            && own.is_none()
            && let Some(base) = below.and_then(|part| part.base.as_ref())
            && let Some(base) = checkout.commit(&base.id.to_string()).await?
            && let Ok(footing) = self.changes.footing(checkout, base, &self.lower).await
        {
            return Ok((branch, footing));
        }
        Ok((branch, on_tip?))
    }

    async fn run_setup(&self, environment: &Environment) -> Result<()> {
        let Self { context, run, .. } = self;
        let Some(argv) = &run.plan.terms.setup else {
            return Ok(());
        };
        let spec = Spec::new(argv.clone(), run.folder(), SETUP_LIMIT);
        let folder = context.folder.setup();
        let exit = folder
            .run(&run.id, &spec, environment, context.parent)
            .await?;
        match verdict::of_command("`setup`", &exit).reason {
            Some(reason) => bail!(reason),
            None => Ok(()),
        }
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
