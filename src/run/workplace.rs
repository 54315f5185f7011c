//! Getting a run's checkout ready: its worktree, its snapshot, and the bar on pushing.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use walkdir::WalkDir;

use super::context::RunContext;
use super::plan;
use crate::checkout::Git;
use crate::checkout::snapshot::Snapshot;
use crate::contract::guard::Orders;
use crate::contract::verdict;
use crate::model::run::{Kind, Run};
use crate::model::terms::GitVerb;
use crate::process::child::Spec;
use crate::process::environment::{Environment, SESSION_VAR};

const SETUP_LIMIT: Duration = Duration::from_mins(30);
/// How long each call of git may still take for a run that is cancelled, whose diff is wanted too.
const GIT_GRACE: Duration = Duration::from_secs(10);

pub fn orders(context: &RunContext<'_>, run: &Run) -> Orders {
    let guard = &run.plan.terms.guard;
    let mut orders = Orders::new(
        context.config,
        guard,
        run.folder(),
        &run.workplace,
        &run.plan.further_workplaces,
    );
    orders.parent = context.parent.clone();
    orders
}

/// The repository of which the run gets a diff.
pub fn git(context: &RunContext<'_>, run: &Run) -> Option<Git> {
    let top = context
        .config
        .repository_of(&run.folder().canonicalize().ok()?)?;
    Some(Git::new(
        &top,
        &Environment::new(context.config),
        &context.parent.with_grace(GIT_GRACE),
    ))
}

/// For the session, and for what runs code that the session may have written.
pub async fn environment(context: &RunContext<'_>, run: &Run) -> Result<Environment> {
    let mut environment = Environment::for_org(context.config, context.org()?);
    environment.set(SESSION_VAR, &run.id);
    if run.plan.terms.guard.allow_git.contains(&GitVerb::Push) {
        return Ok(environment);
    }
    let folders = run.plan.further_workplaces.iter().chain([&run.workplace]);
    let mut tops: Vec<PathBuf> = folders
        .filter_map(|folder| context.config.repository_of(folder))
        .collect();
    if run.kind == Kind::Job && tops.is_empty() {
        // A job may run in a folder of checkouts.
        let below = WalkDir::new(&run.workplace)
            .max_depth(2)
            .into_iter()
            .flatten();
        tops.extend(
            below
                .map(walkdir::DirEntry::into_path)
                .filter(|folder| folder.join(".git").exists()),
        );
    }
    for top in tops {
        // A repository that git cannot read is one that it cannot push from either.
        let barriers = Git::new(&top, &environment, context.parent)
            .push_barriers()
            .await;
        for (key, url) in barriers.unwrap_or_default() {
            environment.add_git_config(&key, &url);
        }
    }
    Ok(environment)
}

/// Before the first attempt. An error is the reason why the run cannot start.
pub async fn make_ready(
    context: &RunContext<'_>,
    run: &Run,
    environment: &Environment,
) -> Result<()> {
    if run.record.worktree.is_some()
        && let Some(worktree) = plan::worktree_of(context.config, run)
        && !worktree.is_ready()
    {
        worktree.create(environment, context.parent).await?;
        run_setup(context, run, environment).await?;
        worktree.mark_ready(environment, context.parent).await?;
    }
    if let Some(git) = git(context, run)
        && let Err(error) = Snapshot::take(&git, &context.folder.snapshot()).await
    {
        tracing::warn!("run {} will have no diff: {error:#}", run.short_id());
    }
    Ok(())
}

async fn run_setup(context: &RunContext<'_>, run: &Run, environment: &Environment) -> Result<()> {
    let Some(argv) = &run.plan.terms.setup else {
        return Ok(());
    };
    let spec = Spec::new(argv.clone(), run.folder(), SETUP_LIMIT);
    let exit = context
        .folder
        .setup()
        .run(&run.id, &spec, environment, context.parent)
        .await?;
    match verdict::of_command("`setup`", &exit).reason {
        Some(reason) => bail!(reason),
        None => Ok(()),
    }
}
