//! Removing old run folders and finished worktrees. The runs' rows, and with them the cost history,
//! stay.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::claim::Errand;
use crate::claude::folder::RunFolder;
use crate::config::Org;
use crate::files::remove_folder;
use crate::git::archive::Archive;
use crate::git::worktree::{Retired, Saving, Worktree};
use crate::model::change::Event;
use crate::model::run::{Kind, Phase, Run};
use crate::model::task::Stage;
use crate::process::environment::Environment;
use crate::run::Resources;
use crate::verify;

/// A job that runs every minute would otherwise leave tens of thousands of folders.
const KEPT_PER_JOB: u32 = 200;

pub async fn everything(errand: &Errand) {
    let config = &errand.resources.config;
    for org in &config.orgs {
        retire_worktrees(errand, org).await;
        let changes = errand.changes(org);
        if let Err(error) = changes.share_the_rest().await {
            tracing::warn!("some changes of {} are not shared: {error:#}", org.name);
        }
        if let Err(error) = changes.prune().await {
            tracing::warn!("the old changes of {} stay: {error:#}", org.name);
        }
        if let Err(error) = verify::prune(config, org).await {
            tracing::warn!("a check worktree of {} stays: {error:#}", org.name);
        }
        if let Err(error) = drop_attachments(errand, org).await {
            tracing::warn!("the old attachments of {} stay: {error:#}", org.name);
        }
    }
    for entry in fs::read_dir(config.state.runs())
        .into_iter()
        .flatten()
        .flatten()
    {
        // What cannot be told is kept. A store or a tracker that fails is the pass's to report.
        if !errand.shutdown.is_stopping() && has_expired(errand, &entry).await.unwrap_or(false) {
            remove(&entry.path()).await;
        }
    }
    if let Err(error) = collect_garbage(errand).await {
        tracing::warn!("the archive keeps what it no longer needs: {error:#}");
    }
}

/// Those of tasks that are Done. An open task is asked about once in each `keep_runs_days`.
async fn drop_attachments(errand: &Errand, org: &Org) -> Result<()> {
    let Resources { config, store, .. } = &*errand.resources;
    let time = store
        .now()
        .checked_sub(config.keep_runs)
        .unwrap_or_default();
    // A store that fails is the pass's to report.
    for task in store
        .tasks_with_attachments_from_before(&org.name, time)
        .await
        .unwrap_or_default()
    {
        let claim_key = errand.resources.tracker(org).claim_key(&task);
        if stage(errand, org, &task).await? == Some(Stage::Done) {
            store.drop_attachments(&claim_key).await?;
        } else {
            store.note_attachments_wanted(&claim_key).await?;
        }
    }
    Ok(())
}

async fn collect_garbage(errand: &Errand) -> Result<()> {
    let Resources { config, store, .. } = &*errand.resources;
    for archive in Archive::all(&config.state) {
        // A store that fails is the pass's to report.
        let is_unused = store
            .open_runs()
            .await
            .is_ok_and(|open| open.iter().all(Run::is_command));
        if is_unused && !errand.shutdown.is_stopping() {
            archive
                .collect_garbage(&Environment::new(config), &errand.parent)
                .await?;
        }
    }
    Ok(())
}

/// The embedded tracker costs nothing to ask, so its orgs' worktrees go with the next pass.
pub async fn local_worktrees(errand: &Errand) {
    for org in errand
        .resources
        .config
        .orgs
        .iter()
        .filter(|org| org.is_local())
    {
        retire_worktrees(errand, org).await;
    }
}

/// Removes the folder of the one run that the job's newest has made too many.
pub async fn oldest_run_of_job(resources: &Resources, name: &str) -> Result<()> {
    if let Some(id) = resources.store.job_run_before(name, KEPT_PER_JOB).await? {
        remove(RunFolder::of(&resources.config.state, &id).path()).await;
    }
    Ok(())
}

/// Whether a folder is old enough, and is of no run that is open or whose task is not Done.
async fn has_expired(errand: &Errand, folder: &DirEntry) -> Result<bool> {
    let Resources { config, store, .. } = &*errand.resources;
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
            stage(errand, org, &run.subject).await?,
            None | Some(Stage::Done)
        )),
        (Kind::Task, None) => Ok(false),
    }
}

async fn stage(errand: &Errand, org: &Org, task: &str) -> Result<Option<Stage>> {
    // Each of these is progress, however many folders there are.
    errand.parent.expect(Duration::ZERO);
    let read = errand.resources.tracker(org).task(task);
    Ok(errand
        .shutdown
        .unless_stopping(read)
        .await?
        .map(|task| task.status))
}

async fn retire_worktrees(errand: &Errand, org: &Org) {
    let config = &errand.resources.config;
    let mut complaints = BTreeSet::new();
    for worktree in Worktree::all(&config.state.worktrees(&org.name)) {
        // Whatever keeps git from this is said where the worktree is next used.
        worktree
            .repair_after_a_move(&Environment::new(config), &errand.parent)
            .await
            .ok();
        if errand.shutdown.is_stopping()
            || worktree.is_kept_for_good()
            || !is_finished(errand, org, &worktree).await.unwrap_or(false)
        {
            continue;
        }
        match retire(errand, org, &worktree).await {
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
    errand
        .problems
        .warn(&format!("worktrees of {}", org.name), complaints);
}

/// It needs no patch if its change was accepted or rejected, and it has no edits.
async fn retire(errand: &Errand, org: &Org, worktree: &Worktree) -> Result<Retired> {
    let config = &errand.resources.config;
    let changes = errand.changes(org);
    let claim_key = errand.resources.tracker(org).claim_key(&worktree.task);
    let mut saved_tree = None;
    if let Some(mut change) = changes.store.change(&claim_key).await? {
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
        parent: &errand.parent,
    };
    worktree.retire(&saving).await
}

/// Whether its task is Done, with no run open.
async fn is_finished(errand: &Errand, org: &Org, worktree: &Worktree) -> Result<bool> {
    let open_runs = errand.resources.store.open_runs().await?;
    if open_runs
        .iter()
        .any(|run| run.is_of_task(&org.name, &worktree.task))
    {
        return Ok(false);
    }
    Ok(stage(errand, org, &worktree.task).await? == Some(Stage::Done))
}

async fn remove(folder: &Path) {
    if let Err(error) = remove_folder(folder).await {
        tracing::warn!("an old run folder stays: {error:#}");
    }
}
