//! Prepares a run's checkout: its worktree, its guard policy, and the git config that blocks pushes.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::context::RunContext;
use super::others;
use super::snapshots;
use super::start::{self, Obstacle};
use crate::config::Config;
use crate::files::write_plain;
use crate::git::Git;
use crate::git::ref_moves::marking_config;
use crate::git::sandbox::trust::checkouts_in;
use crate::guard::GuardPolicy;
use crate::model::broken_workplace::BrokenWorkplace;
use crate::model::clock::backoff;
use crate::model::external_failure::ExternalFailure;
use crate::model::run::{AttemptResult, Kind, Run};
use crate::model::terms::GitVerb;
use crate::process::environment::{Environment, SESSION_VAR};
use crate::store;

/// The first retry delay for a workplace that could not be set up. A shorter poll interval replaces it.
const FIRST_RETRY: Duration = Duration::from_mins(1);

pub fn policy(context: &RunContext<'_>, run: &Run) -> GuardPolicy {
    let guard = &run.plan.terms.guard;
    let given: Vec<PathBuf> = run.given_folders().cloned().collect();
    let mut policy = GuardPolicy::new(
        context.config(),
        guard,
        run.folder(),
        &run.workplace,
        &given,
    );
    policy.parent = context.parent.clone();
    policy.others_work = others::work(context);
    policy
}

/// The environment for the session, and for anything that runs code which the session may have written.
pub async fn environment(context: &RunContext<'_>, run: &Run) -> Result<Environment> {
    let mut environment = Environment::for_org(context.config(), context.org()?);
    environment.set(SESSION_VAR, &run.id);
    // Turn signing off. A signature is the person's approval, which they give when they accept.
    for key in ["commit.gpgsign", "tag.gpgsign"] {
        environment.add_git_config(key, "false");
    }
    let may_push = run.plan.terms.guard.allow_git.contains(&GitVerb::Push);
    let marking = context.folder.git_config();
    for top in repositories(context.config(), run) {
        // Errors are ignored: if git cannot read a repository, it cannot push from it or commit in it either.
        let git = Git::new(&top, &environment, context.parent);
        for key in git.include_keys().await.into_iter().flatten() {
            environment.add_git_config(&key, &marking.to_string_lossy());
        }
        if !may_push {
            for (key, url) in git.push_blocking_config().await.unwrap_or_default() {
                environment.add_git_config(&key, &url);
            }
        }
    }
    Ok(environment)
}

/// Every repository that the run is given.
fn repositories(config: &Config, run: &Run) -> BTreeSet<PathBuf> {
    let mut tops = BTreeSet::new();
    for folder in run.given_folders().chain([&run.workplace]) {
        match config.repository_of(folder) {
            Some(top) => _ = tops.insert(top),
            None => tops.extend(checkouts_in(folder)),
        }
    }
    tops
}

/// Prepares the workplace before the first attempt. The inner error is the result of a run that cannot start.
pub async fn make_ready(
    context: &RunContext<'_>,
    run: &Run,
    environment: &Environment,
) -> Result<Result<(), AttemptResult>> {
    let mut own_snapshot = None;
    if run.kind == Kind::Task {
        match start::prepare_files(context, run, environment).await {
            Ok(snapshot) => own_snapshot = snapshot,
            Err(Obstacle::OfTask(error) | Obstacle::OfWorkplace(error))
                if store::is_store_error(&error) =>
            {
                return Err(error);
            }
            Err(Obstacle::OfTask(error)) => {
                return Ok(Err(AttemptResult::failed(
                    format!("{error:#}"),
                    Timestamp::now(),
                )));
            }
            Err(Obstacle::OfWorkplace(error)) => {
                if !context.is_cancelled() {
                    note_broken(context, run, &error).await?;
                }
                let reason = format!("its worktree could not be set up: {error:#}");
                return Ok(Err(AttemptResult::of_external_failure(
                    ExternalFailure::BrokenWorkplace,
                    reason,
                    Timestamp::now(),
                )));
            }
        }
    }
    if known_fault(context, run).await?.is_some() {
        context
            .store()
            .forget_broken_workplace(&run.org, &run.workplace)
            .await?;
    }
    // `GIT_COMMITTER_NAME` would override the committer name by which the run's reflog entries are recognized.
    if environment.get("GIT_COMMITTER_NAME").is_none() {
        write_plain(
            &context.folder.git_config(),
            marking_config(run.git_signature().as_deref()),
        )?;
    }
    snapshots::take(context, run, own_snapshot).await?;
    others::back_up_others_work(context, run).await;
    Ok(Ok(()))
}

async fn known_fault(context: &RunContext<'_>, run: &Run) -> Result<Option<BrokenWorkplace>> {
    let all = context.store().broken_workplaces(&run.org).await?;
    Ok(all.into_iter().find(|broken| broken.path == run.workplace))
}

/// Records the workplace as broken. This comes before the run's row is written, so that a crash cannot
/// leave the task Ready again with nothing to stop its retry.
async fn note_broken(context: &RunContext<'_>, run: &Run, error: &anyhow::Error) -> Result<()> {
    let strikes = known_fault(context, run)
        .await?
        .map_or(0, |known| known.strikes);
    let now = Timestamp::now();
    let broken = BrokenWorkplace {
        path: run.workplace.clone(),
        detail: format!("{error:#}"),
        run: run.id.clone(),
        setup: run.plan.terms.setup.clone(),
        strikes: strikes + 1,
        failed_at: now,
        retry_at: now + backoff(context.config().poll.min(FIRST_RETRY), strikes),
    };
    context
        .store()
        .keep_broken_workplace(&run.org, &broken)
        .await
}
