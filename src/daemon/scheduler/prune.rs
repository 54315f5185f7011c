//! Removes old run folders and finished worktrees. The runs' rows stay, and with them the cost history.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::pass::PassContext;
use crate::claude::folder::RunFolder;
use crate::config::Org;
use crate::files::remove_folder;
use crate::git::archive::Archive;
use crate::git::worktree::{Retired, Saving, Worktree};
use crate::model::change::Event;
use crate::model::ids::TaskId;
use crate::model::run::{Kind, Phase, Run};
use crate::model::task::Stage;
use crate::process::environment::Environment;
use crate::resources::Resources;
use crate::verify;

/// Run folders kept per job. A job that runs every minute would otherwise leave tens of thousands.
const KEPT_PER_JOB: u32 = 200;

pub async fn everything(pass_context: &PassContext) {
    let config = &pass_context.resources.config;
    for org in &config.orgs {
        retire_worktrees(pass_context, org).await;
        let changes = pass_context.changes(org);
        if let Err(error) = changes.share_unshared_changes().await {
            tracing::warn!("some changes of {} are not shared: {error:#}", org.name);
        }
        if let Err(error) = changes.prune().await {
            tracing::warn!("the old changes of {} stay: {error:#}", org.name);
        }
        if let Err(error) = verify::prune(config, org).await {
            tracing::warn!("a check worktree of {} stays: {error:#}", org.name);
        }
        if let Err(error) = drop_attachments(pass_context, org).await {
            tracing::warn!("the old attachments of {} stay: {error:#}", org.name);
        }
    }
    for entry in fs::read_dir(config.state.runs())
        .into_iter()
        .flatten()
        .flatten()
    {
        // Keep the folder if in doubt. The pass reports store and tracker failures.
        if !pass_context.shutdown.is_stopping()
            && has_expired(pass_context, &entry).await.unwrap_or(false)
        {
            remove(&entry.path()).await;
        }
    }
    if let Err(error) = collect_garbage(pass_context).await {
        tracing::warn!("the archive keeps what it no longer needs: {error:#}");
    }
}

/// Drops the old attachments of Done tasks. An open task is checked again once every `keep_runs_days`.
async fn drop_attachments(pass_context: &PassContext, org: &Org) -> Result<()> {
    let Resources { config, store, .. } = &*pass_context.resources;
    let time = store
        .now()
        .checked_sub(config.keep_runs)
        .unwrap_or_default();
    // The pass reports store failures.
    for task in store
        .tasks_with_attachments_from_before(&org.name, time)
        .await
        .unwrap_or_default()
    {
        let claim_key = pass_context.resources.tracker(org).claim_key(&task);
        if stage(pass_context, org, &task).await? == Some(Stage::Done) {
            store.drop_attachments(&claim_key).await?;
        } else {
            store.note_attachments_wanted(&claim_key).await?;
        }
    }
    Ok(())
}

async fn collect_garbage(pass_context: &PassContext) -> Result<()> {
    let Resources { config, store, .. } = &*pass_context.resources;
    for archive in Archive::all(&config.state) {
        // The pass reports store failures.
        let is_unused = store
            .open_runs()
            .await
            .is_ok_and(|open| open.iter().all(Run::is_command));
        if is_unused && !pass_context.shutdown.is_stopping() {
            archive
                .collect_garbage(&Environment::new(config), &pass_context.parent)
                .await?;
        }
    }
    Ok(())
}

/// Retires the finished worktrees of orgs on the embedded tracker. It is cheap to query, so every pass does this.
pub async fn local_worktrees(pass_context: &PassContext) {
    for org in pass_context
        .resources
        .config
        .orgs
        .iter()
        .filter(|org| org.is_local())
    {
        retire_worktrees(pass_context, org).await;
    }
}

/// Removes the run folder that the job's newest run has pushed past `KEPT_PER_JOB`.
pub async fn oldest_run_of_job(resources: &Resources, name: &str) -> Result<()> {
    if let Some(id) = resources.store.job_run_before(name, KEPT_PER_JOB).await? {
        remove(RunFolder::of(&resources.config.state, &id).path()).await;
    }
    Ok(())
}

/// Whether a run folder is old enough to remove. That of an open run, or of a task that is not Done, is kept.
async fn has_expired(pass_context: &PassContext, folder: &DirEntry) -> Result<bool> {
    let Resources { config, store, .. } = &*pass_context.resources;
    let id = folder.file_name().to_string_lossy().into_owned();
    let age = folder.metadata()?.modified()?.elapsed()?;
    if age <= config.keep_runs || uuid::Uuid::try_parse(&id).is_err() {
        return Ok(false);
    }
    let Some(run) = store.run(&id).await? else {
        return Ok(true);
    };
    if run.phase != Phase::Closed {
        return Ok(false);
    }
    match (run.kind, config.find_org(&run.org)) {
        (Kind::Job, _) => Ok(true),
        (Kind::Task, Some(org)) => Ok(matches!(
            stage(pass_context, org, &run.task()).await?,
            None | Some(Stage::Done)
        )),
        (Kind::Task, None) => Ok(false),
    }
}

async fn stage(pass_context: &PassContext, org: &Org, task: &TaskId) -> Result<Option<Stage>> {
    // Each lookup counts as progress for the watchdog, however many folders there are.
    pass_context.parent.expect(Duration::ZERO);
    let read = pass_context.resources.tracker(org).task(task);
    Ok(pass_context
        .shutdown
        .unless_stopping(read)
        .await?
        .map(|task| task.status))
}

async fn retire_worktrees(pass_context: &PassContext, org: &Org) {
    let config = &pass_context.resources.config;
    let mut complaints = BTreeSet::new();
    for worktree in Worktree::all(&config.state.worktrees(&org.name)) {
        // A git failure here is reported when the worktree is next used.
        worktree
            .repair_after_a_move(&Environment::new(config), &pass_context.parent)
            .await
            .ok();
        if pass_context.shutdown.is_stopping()
            || worktree.needs_manual_cleanup()
            || !is_finished(pass_context, org, &worktree)
                .await
                .unwrap_or(false)
        {
            continue;
        }
        match retire(pass_context, org, &worktree).await {
            Ok(Retired::Removed(saved)) => {
                for place in saved {
                    tracing::info!(
                        "the worktree of task {} is now {}",
                        worktree.task,
                        place.display()
                    );
                }
            }
            Ok(Retired::Kept(reason)) => {
                complaints.insert(format!(
                    "the worktree {} is kept: {reason}",
                    worktree.path.display()
                ));
            }
            Err(error) => {
                complaints.insert(format!(
                    "the worktree {} is kept: {error:#}",
                    worktree.path.display()
                ));
            }
        }
    }
    pass_context
        .problems
        .warn(&format!("worktrees of {}", org.name), complaints);
}

/// Retires a worktree. No patch is saved if its change was accepted or rejected and it has no edits.
async fn retire(pass_context: &PassContext, org: &Org, worktree: &Worktree) -> Result<Retired> {
    let config = &pass_context.resources.config;
    let changes = pass_context.changes(org);
    let claim_key = pass_context
        .resources
        .tracker(org)
        .claim_key(&worktree.task);
    let mut saved_tree = None;
    if let Some(mut change) = changes.store().change(&claim_key).await? {
        changes.apply(&mut change, [Event::Closed]).await?;
        if !change.state().is_undecided()
            && !change.is_pruned()
            && changes.worktree_of(&change).is_some()
        {
            saved_tree = change.own_part().map(|part| part.result.clone());
        }
    }
    let saving = Saving {
        state: &config.state,
        patches: &config.state.patches(&org.name),
        saved_tree: saved_tree.as_ref(),
        environment: &Environment::new(config),
        parent: &pass_context.parent,
    };
    worktree.retire(&saving).await
}

/// Whether the worktree's task is Done and has no open run.
async fn is_finished(pass_context: &PassContext, org: &Org, worktree: &Worktree) -> Result<bool> {
    let open_runs = pass_context.resources.store.open_runs().await?;
    if open_runs
        .iter()
        .any(|run| run.is_of_task(&org.name, &worktree.task))
    {
        return Ok(false);
    }
    Ok(stage(pass_context, org, &worktree.task).await? == Some(Stage::Done))
}

async fn remove(folder: &Path) {
    if let Err(error) = remove_folder(folder).await {
        tracing::warn!("an old run folder stays: {error:#}");
    }
}
