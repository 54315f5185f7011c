//! Prepares a task's own worktree.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::{Obstacle, Start};
use crate::change::{Resumption, StartingPoint};
use crate::claude::outcome;
use crate::git::Repository;
use crate::git::base::Base;
use crate::git::snapshot::Snapshot;
use crate::git::worktree::{Retired, Saving, Worktree};
use crate::model::change::{Change, Event, Part};
use crate::model::stack::Opening;
use crate::model::terms::SETUP_LIMIT;
use crate::process::child::Spec;
use crate::process::environment::Environment;
use crate::run::sandbox;
use crate::verify;

impl Start<'_> {
    /// Reuses or recreates the worktree. Returns a snapshot of its files at the start of the run.
    pub(super) async fn in_worktree(
        &mut self,
        worktree: &Worktree,
        environment: &Environment,
    ) -> Result<Snapshot, Obstacle> {
        worktree.forget_reason_to_keep();
        let current = self.changes.worktree_of(&self.change);
        let goes_on = self.opening == Opening::GoOn && self.has_its_worktree;
        if goes_on && current.is_some_and(|current| current.path == worktree.path) {
            self.warm_up_again(worktree, environment).await?;
            self.changes
                .apply(&mut self.change, [Event::Resumed])
                .await?;
        } else {
            let start = self.recreate_worktree(worktree, environment).await?;
            if self.change.own_part().is_some_and(Part::is_empty) {
                return Ok(start);
            }
        }
        let snapshot = self.changes.snapshot_worktree(&self.change).await?;
        Ok(snapshot.context("its worktree is gone")?.files)
    }

    /// Creates the worktree on the current base and applies the task's earlier work. Returns the snapshot taken
    /// before that work was applied.
    async fn recreate_worktree(
        &mut self,
        worktree: &Worktree,
        environment: &Environment,
    ) -> Result<Snapshot, Obstacle> {
        let checkout = self
            .changes
            .open(&worktree.repository)
            .await
            .map_err(Obstacle::OfWorkplace)?;
        let resumption = self.resumption(&checkout).await?;
        let (branch, starting_point) = match &resumption {
            Some(Resumption { part, .. }) => {
                (part.branch.clone(), self.start_of_pull_request(part)?)
            }
            None => {
                let base = self.base(&checkout).await.map_err(Obstacle::OfWorkplace)?;
                let base = self.above_pull_requests(&checkout, base).await?;
                let starting_point = self.starting_point(&checkout, &base).await?;
                self.remarks.extend(base.remark);
                (base.branch, starting_point)
            }
        };

        // Make sure that the earlier work is available before removing the old worktree.
        let mut own_files = BTreeSet::new();
        if let Some(own) = self.changes.work_in(self.change.parts(), checkout.top()) {
            self.changes.repository_of(&self.change, own).await?;
            let own = resumption
                .as_ref()
                .map_or(own, |resumption| &resumption.part);
            own_files.extend(
                checkout
                    .edits_between(&own.start, &own.result)
                    .await?
                    .into_keys(),
            );
        }
        self.remove_old_worktree(worktree, &checkout)
            .await
            .context("its last worktree is in the way")?;
        // Drop the cached repository: the new worktree has the same path, but may belong to another one.
        self.context.repositories.forget_at(&worktree.path);
        let made = async {
            let remarks = worktree
                .create(&starting_point.parent.id, &checkout, &own_files)
                .await?;
            self.remarks.extend(remarks);
            let holds_sessions_work = !self.lower.is_empty() || !self.change.parts().is_empty();
            if holds_sessions_work || !self.run.plan.terms.caches.is_empty() {
                // `confine` marks the worktree as written, so the worker's own git is sandboxed from here on.
                sandbox::confine(self.context, self.run, environment).await?;
            }
            self.take_caches(worktree).await?;
            self.run_setup(environment).await?;
            let repository = self.changes.open(&worktree.path).await?;
            let start = worktree.note_start(&repository).await?;
            Ok((repository, start))
        };
        let (repository, start) = made.await.map_err(Obstacle::OfWorkplace)?;

        let origin = self
            .changes
            .origin(&worktree.repository, &self.run.workplace, true);
        let part = Part {
            parent: Some(starting_point.parent),
            ..Part::new(
                origin,
                branch,
                Some(starting_point.base),
                start.tree.clone(),
            )
        };
        self.in_base.extend(starting_point.in_base);
        self.remarks.extend(starting_point.remarks);
        let (mut change, mut work, mut round) = (self.change.clone(), None, None);
        if let Some(Resumption { part, sent }) = resumption {
            let event = self.round_begins(&repository, sent, &start.tree).await?;
            change = change
                .apply(event.clone(), Timestamp::now())
                .map_err(anyhow::Error::from)?;
            (work, round) = (Some(part), Some(event));
        }
        let parts = self
            .changes
            .rebase_into_worktree(&change, work, part, &repository, &start)
            .await?;
        self.store_revision(parts, round).await?;
        worktree.mark_ready()?;
        Ok(start)
    }

    /// Takes the caches back for rework. Other tasks may have used them meanwhile, and what they installed
    /// must not count as this task's, so `setup` runs again.
    async fn warm_up_again(
        &mut self,
        worktree: &Worktree,
        environment: &Environment,
    ) -> Result<(), Obstacle> {
        if self.run.plan.terms.caches.is_empty() {
            return Ok(());
        }
        worktree.begin_setup().await?;
        self.take_caches(worktree).await?;
        if worktree.is_setup_due() && self.run.plan.terms.setup.is_some() {
            let set_up = self.run_setup(environment).await;
            self.changes.absorb_setup_output(&mut self.change).await?;
            set_up.map_err(Obstacle::OfWorkplace)?;
        }
        Ok(worktree.end_setup().await?)
    }

    async fn take_caches(&mut self, worktree: &Worktree) -> Result<()> {
        let names = &self.run.plan.terms.caches;
        let remark = self
            .changes
            .pass_caches_to(worktree, &self.run.workplace, names)
            .await?;
        self.remarks.extend(remark);
        Ok(())
    }

    /// Removes or sets aside whatever is at the worktree's path: the task's own worktree from before a
    /// rebase, or one from another store.
    async fn remove_old_worktree(
        &mut self,
        worktree: &Worktree,
        checkout: &Repository,
    ) -> Result<()> {
        if !worktree.path.exists() {
            return Ok(());
        }
        let config = self.context.config();
        let saving = Saving {
            state: &config.state,
            patches: &config.state.patches(&self.run.org),
            saved_tree: self.saved_tree.as_ref(),
            environment: &Environment::new(config),
            parent: self.context.parent,
        };
        let places = match worktree.retire(&saving).await? {
            Retired::Removed(saved) => saved,
            Retired::Kept(reason) => vec![worktree.set_aside(reason, checkout).await?],
        };
        for place in places {
            tracing::info!(
                "what the last worktree of task {} held is now {}",
                worktree.task,
                place.display()
            );
        }
        Ok(())
    }

    fn own_part_in(&self, checkout: &Repository) -> Option<&Part> {
        let parts = self.change.parts();
        Some(&parts[self.changes.position_in(parts, checkout.top())?])
    }

    /// The change of the task that this one builds on, and its part in this checkout.
    fn work_below(&self, checkout: &Repository) -> Option<(&Change, &Part)> {
        let builds_on = |lower: &&Change| Some(lower.task()) == self.run.plan.on.as_ref();
        let lower = self.lower.iter().rfind(builds_on)?;
        Some((lower, self.changes.work_in(lower.parts(), checkout.top())?))
    }

    async fn base(&self, checkout: &Repository) -> Result<Base> {
        // A task stays on its branch, and a stack stays on the branch of its first task.
        let own = self.own_part_in(checkout).map(|part| (&self.change, part));
        let leading = own.or(self.work_below(checkout));
        let local = match leading.and_then(|(change, part)| change.destination(part)) {
            Some(branch) => checkout.base_at_branch(branch).await?,
            None => None,
        };
        let Some(name) = &self.run.plan.terms.base else {
            return match local {
                Some(local) => Ok(local),
                None => checkout.base_named("HEAD").await,
            };
        };
        let named = checkout.base_named(name).await?;
        // A rebase must resolve conflicts with the local branch, which may be ahead of the configured base.
        if let Some(local) = local.filter(|local| own.is_some() && local.branch == named.branch)
            && checkout
                .history_contains(&local.commit.id, &named.commit.id)
                .await?
        {
            return Ok(Base {
                remark: named.remark,
                ..local
            });
        }
        Ok(named)
    }

    async fn starting_point(&self, checkout: &Repository, base: &Base) -> Result<StartingPoint> {
        let on_base = self
            .changes
            .starting_point(checkout, base.commit.clone(), &self.lower)
            .await;
        // If the branch now conflicts with the parent change, start from that change's base commit, so that
        // the stack can still grow overnight. Both changes are rebased later.
        if on_base.is_err()
            && self.own_part_in(checkout).is_none()
            && let Some((_, below)) = self.work_below(checkout)
            && let Some(older) = &below.base
            && let Some(older) = checkout.commit(&older.id.to_string()).await?
            && let Ok(starting_point) = self
                .changes
                .starting_point(checkout, older, &self.lower)
                .await
        {
            return Ok(starting_point);
        }
        on_base
    }

    async fn run_setup(&self, environment: &Environment) -> Result<()> {
        let Self { context, run, .. } = self;
        let Some(argv) = &run.plan.terms.setup else {
            return Ok(());
        };
        let mut environment = environment.clone();
        verify::prepare_environment(&mut environment, context.config(), true);
        let child_setup = sandbox::confine(context, run, &environment).await?;
        let spec = child_setup.around(Spec::new(argv.clone(), run.folder(), SETUP_LIMIT));
        let child = context.folder.setup();
        let exit = child
            .run(&run.id, &spec, &child_setup.environment, context.parent)
            .await?;
        match outcome::of_command("`setup`", &exit).reason {
            Some(reason) => bail!(reason),
            None => Ok(()),
        }
    }
}
