//! Getting a run's checkout ready: its worktree, its snapshot, and the bar on pushing.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use walkdir::WalkDir;

use super::Worker;
use crate::checkout::Git;
use crate::checkout::snapshot::Snapshot;
use crate::contract::guard::Orders;
use crate::contract::verdict;
use crate::model::run::{Kind, Run};
use crate::model::terms::GitVerb;
use crate::process::child::Spec;
use crate::process::environment::{Environment, SESSION_VAR};
use crate::run::plan;

const SETUP_LIMIT: Duration = Duration::from_mins(30);

impl Worker {
    pub(super) fn orders(&self, run: &Run) -> Orders {
        let mut orders = Orders::new(
            &self.config,
            &run.plan.terms.guard,
            run.folder(),
            &run.workplace,
            &run.plan.further_workplaces,
        );
        orders.parent = self.watchdog.parent();
        orders
    }

    /// The repository of which the run gets a diff.
    pub(super) fn git(&self, run: &Run) -> Option<Git> {
        let top = self.config.repository_of(&run.folder().canonicalize().ok()?)?;
        Some(Git::new(&top, &Environment::new(&self.config), &self.watchdog.parent()))
    }

    /// For the session, and for what runs code that the session may have written.
    pub(super) async fn environment(&self, run: &Run) -> Result<Environment> {
        let mut environment = Environment::for_org(&self.config, self.org_of(run)?);
        environment.set(SESSION_VAR, &run.id);
        if run.plan.terms.guard.allow_git.contains(&GitVerb::Push) {
            return Ok(environment);
        }
        let mut tops: Vec<PathBuf> = run
            .plan
            .further_workplaces
            .iter()
            .chain([&run.workplace])
            .filter_map(|folder| self.config.repository_of(folder))
            .collect();
        if run.kind == Kind::Job && tops.is_empty() {
            // A job may run in a folder of checkouts.
            let below = WalkDir::new(&run.workplace).max_depth(2).into_iter().flatten();
            tops.extend(below.map(walkdir::DirEntry::into_path).filter(|folder| folder.join(".git").exists()));
        }
        for top in tops {
            // A repository that git cannot read is one that it cannot push from either.
            for (key, url) in
                Git::new(&top, &environment, &self.watchdog.parent()).push_barriers().await.unwrap_or_default()
            {
                environment.add_git_config(&key, &url);
            }
        }
        Ok(environment)
    }

    /// Before the first attempt. An error is the reason why the run cannot start.
    pub(super) async fn ready_workplace(&self, run: &Run, environment: &Environment) -> Result<()> {
        if let Some(worktree) = run
            .record
            .worktree
            .as_ref()
            .and(plan::worktree_of(&self.config, run))
            .filter(|worktree| !worktree.is_ready())
        {
            worktree.create(environment, &self.watchdog.parent()).await?;
            if let Some(argv) = &run.plan.terms.setup {
                let spec = Spec::new(argv.clone(), run.folder(), SETUP_LIMIT);
                let exit = self.folder(run).setup().run(&run.id, &spec, environment, &self.watchdog.parent()).await?;
                if let Some(reason) = verdict::of_command("`setup`", &exit).reason {
                    bail!(reason);
                }
            }
            worktree.mark_ready(environment, &self.watchdog.parent()).await?;
        }
        if let Some(git) = self.git(run)
            && let Err(error) = Snapshot::take(&git, &self.folder(run).snapshot()).await
        {
            tracing::warn!("run {} will have no diff: {error:#}", run.short_id());
        }
        Ok(())
    }
}
