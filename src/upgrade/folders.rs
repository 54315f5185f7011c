//! Converting the worktrees and run folders that an earlier release has left in a state folder.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::Value;

use super::snapshots;
use crate::change::{Changes, add_round, finalize_part};
use crate::claude::folder::RunFolder;
use crate::config::Config;
use crate::config::job::load_file;
use crate::files::{changed_at, entries, files_below, read_json, remove_folder, write_json};
use crate::git::archive::Holder;
use crate::git::merge::Difference;
use crate::git::snapshot::Snapshot;
use crate::git::worktree::{Saving, Worktree, is_build_output};
use crate::git::{RawPath, Repository, lossy};
use crate::model::change::{Cause, Change, Event, Part};
use crate::model::ids::TaskId;
use crate::model::run::{Kind, Run};
use crate::model::task::Stage;
use crate::model::text::printable;
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;
use crate::process::sandbox::written::Written;
use crate::resources::Resources;
use crate::store::{self};

const OPEN_STAGES: [Stage; 4] = [
    Stage::Unreleased,
    Stage::Ready,
    Stage::InProgress,
    Stage::Review,
];

pub async fn convert(resources: &Resources) -> Result<()> {
    rename_sandbox_notes(&resources.config)?;
    remove_scratch_worktrees(&resources.config).await?;
    let open_runs = resources.store.open_runs().await?;
    for org in &resources.config.orgs {
        let changes = Changes::new(resources, org, WaitContext::default());
        for worktree in Worktree::all(&resources.config.state.worktrees(&org.name)) {
            let converted = convert_worktree(&changes, &worktree).await;
            warn_and_continue(
                converted,
                &format!("the worktree {}", worktree.path.display()),
            )?;
        }
        for run in open_runs.iter().filter(|run| run.org == org.name) {
            warn_and_continue(
                convert_run(&changes, run).await,
                &format!("run {}", run.short_id()),
            )?;
        }
        for stage in OPEN_STAGES {
            for task in resources
                .store
                .known_tasks(&org.name, stage, u32::MAX)
                .await?
            {
                warn_and_continue(
                    make_change(&changes, &task.id).await,
                    &format!("the work of task {}", task.id),
                )?;
            }
        }
        for change in resources
            .store
            .changes_open_since(Timestamp::UNIX_EPOCH)
            .await?
        {
            let what = format!("the change of task {}", change.task());
            warn_and_continue(leave_out_copied_files(&changes, change).await, &what)?;
        }
    }
    Ok(())
}

/// Formats 1 and 2 did not record which files were copied into a worktree, so an old change may include them.
async fn leave_out_copied_files(changes: &Changes<'_>, mut change: Change) -> Result<()> {
    let is_ours = change.worker().is_none() || change.worker() == changes.store().worker();
    let is_of_this_org = changes
        .resources
        .tracker(changes.org)
        .claim_key(change.task())
        == *change.claim_key();
    let own = change
        .own_part()
        .filter(|part| !part.is_in_place && is_ours && is_of_this_org);
    let Some(mut part) = own
        .filter(|_| change.require_work_in_progress().is_ok())
        .cloned()
    else {
        return Ok(());
    };
    let Some(worktree) = changes
        .top_of(&part)
        .ok()
        .and_then(|top| changes.worktree(change.task(), &top))
    else {
        return Ok(());
    };
    let checkout = changes.repository_of(&change, &part).await?;
    let names = worktree.files_to_copy(&checkout).await?;
    let paths = names
        .iter()
        .map(|name| name.as_os_str().as_encoded_bytes().to_vec());
    let committed = part
        .parent
        .as_ref()
        .map_or(&part.start, |parent| &parent.tree);
    let copied = checkout.not_in(committed, paths.collect()).await?;
    if worktree.is_ready() {
        worktree.note_copied(&copied.iter().cloned().collect())?;
    }

    let mut held = checkout.edits_between(&part.start, &part.result).await?;
    held.retain(|path, _| copied.contains(path));
    if held.is_empty() {
        return Ok(());
    }
    part.result = checkout
        .with_paths_from(&part.result, &part.start, &copied)
        .await?;
    part.left_out.extend(held.keys().map(|path| lossy(path)));
    part.commits.clear();
    finalize_part(&checkout, &change, &mut part).await?;
    let run = change.run().map(str::to_owned);
    changes
        .revise_own_part(&mut change, Cause::Setup, part, run)
        .await
}

/// Moves sandbox notes to their current place. Those on folders inside the state folder were keyed by absolute path.
fn rename_sandbox_notes(config: &Config) -> Result<()> {
    for place in entries(&config.state.written()) {
        let note: Option<Value> = read_json(&place.join("note.json")).unwrap_or_default();
        let Some(folder) = note.as_ref().and_then(|note| note["folder"].as_str()) else {
            continue;
        };
        let new_place = Written::of(&config.state).place_of(Path::new(folder));
        if !new_place.exists() {
            fs::rename(&place, new_place)
                .with_context(|| format!("cannot move {}", place.display()))?;
        }
    }
    Ok(())
}

/// Turns any error but a store error into a warning. What git cannot read keeps its files, and must not
/// stop the worker from starting.
fn warn_and_continue(converted: Result<()>, what: &str) -> Result<()> {
    match converted {
        Err(error) if !store::is_store_error(&error) => {
            eprintln!(
                "warning: {}",
                printable(&format!("{what} is left as it is: {error:#}"))
            );
            Ok(())
        }
        other => other,
    }
}

async fn convert_worktree(changes: &Changes<'_>, worktree: &Worktree) -> Result<()> {
    if !worktree.is_ready() {
        return Ok(());
    }
    // Earlier releases kept a worktree forever after a single failure to read it.
    worktree.forget_reason_to_keep();
    if let Some(mut caches) = worktree.caches() {
        let state = &changes.config().state;
        caches.pool = state
            .path()
            .canonicalize()?
            .join(state.name_of(&caches.pool));
        worktree.note_caches(&caches)?;
    }
    let notes = worktree.notes();
    if !notes.join("built").exists() {
        // Format 1 noted only when the worktree was ready. All that has changed since counts as written.
        let ready_at = changed_at(&notes.join("ready").metadata()?);
        let mut written = BTreeSet::<RawPath>::new();
        for file in files_below(&worktree.path, is_build_output).flatten() {
            if changed_at(&file.path().symlink_metadata()?) > ready_at {
                written.insert(
                    file.path()
                        .strip_prefix(&worktree.path)?
                        .as_os_str()
                        .as_encoded_bytes()
                        .to_vec(),
                );
            }
        }
        write_json(&notes.join("written.json"), &written)?;
        worktree.end_setup().await?;
    }
    let repository = changes.open(&worktree.path).await?;
    let start = match Snapshot::saved_in(&notes.join("start"))? {
        Some(start) => start,
        None => snapshots::read(&repository, &notes.join("start")).await?,
    };
    worktree.keep_start(&repository, &start).await?;
    let by_its_path = Holder::new("worktree", worktree.path.as_os_str().as_encoded_bytes());
    repository.archive.release(&by_its_path, &[]);
    Ok(())
}

async fn repository_of(changes: &Changes<'_>, folder: &Path) -> Result<Repository> {
    let top = changes.config().repository_of(folder);
    changes
        .open(&top.with_context(|| format!("{} is no git checkout", folder.display()))?)
        .await
}

/// Converts an open run from format 1, which stored neither the run's settings nor a job's prompt or command.
async fn convert_run(changes: &Changes<'_>, run: &Run) -> Result<()> {
    let Changes { resources, org, .. } = *changes;
    let memo = format!("plan to complete {}", run.id);
    if resources.store.memo::<bool>(&memo).await.is_none() {
        return Ok(());
    }
    let folder = RunFolder::of(&resources.config.state, &run.id);
    let mut next = run.clone();
    match run
        .plan
        .job_file
        .as_ref()
        .map(|path| load_file(&resources.config, path))
    {
        None => next.plan.settings = resources.config.rules(org, &run.workplace).task.clone(),
        Some(Ok(job)) if job.name == run.subject && job.work.is_command() == run.is_command() => {
            next.plan.has_variables = !job.env.is_empty();
            next.plan.settings = job.settings;
            next.plan.work = job.work;
        }
        // Its job is gone.
        Some(_) => folder.cancel()?,
    }
    resources.store.commit(&mut run.clone(), next).await?;

    if let Ok(prompt) = fs::read_to_string(folder.path().join("prompt.md")) {
        folder.keep_instructions(&prompt)?;
    }
    let place = folder.snapshot(0);
    if snapshots::is_in(&place) {
        let repository = repository_of(changes, run.folder()).await?;
        let mut start = match Snapshot::saved_in(&place)? {
            Some(start) => start,
            None => snapshots::read(&repository, &place).await?,
        };
        start.branch = repository.current_branch().await?;
        if run.record.worktree.is_none() {
            snapshots::add_unread_files(&mut start, &repository).await?;
        }
        start.save(&place)?;
    }
    resources.store.drop_memo(&memo).await;
    Ok(())
}

/// Builds a task's change, which format 1 did not record, from the snapshot and patch that each of its runs left.
async fn make_change(changes: &Changes<'_>, task: &TaskId) -> Result<()> {
    let Changes { resources, org, .. } = *changes;
    let mut runs = resources
        .store
        .runs_of(Some(&org.name), Kind::Task, task, u32::MAX)
        .await?;
    runs.retain(|run| {
        snapshots::is_in(&RunFolder::of(&resources.config.state, &run.id).snapshot(0))
    });
    runs.reverse();
    let (Some(first), Some(last)) = (runs.first(), runs.last()) else {
        return Ok(());
    };
    if resources.store.change(&first.claim_key).await?.is_some() {
        return Ok(());
    }
    let checkout = repository_of(changes, &first.workplace).await?;
    let start_of = async |run: &Run| {
        snapshots::read(
            &checkout,
            &RunFolder::of(&resources.config.state, &run.id).snapshot(0),
        )
        .await
    };
    let start = start_of(first).await?;
    let origin = changes.origin(checkout.top(), &first.workplace, true);
    let branch = snapshots::branch_of(&start, &checkout).await?;
    let mut part = Part::new(origin, branch, start.commit(), start.tree);
    part.is_in_place = last.record.worktree.is_none();

    let mut revision = changes.next_revision(None, Cause::Start);
    for run in runs.iter().filter(|run| run.attempts.inspected) {
        let Some(diff) = &run.record.diff else {
            continue;
        };
        let from = start_of(run).await?.tree;
        let to = snapshots::patched(
            &checkout,
            &from,
            &RunFolder::of(&resources.config.state, &run.id).patch(),
        )
        .await?;
        add_round(
            &checkout,
            &mut part,
            Difference {
                from: &from,
                to: &to,
            },
        )
        .await?;
        part.left_out.extend(diff.left_out.iter().cloned());
        revision.cause = Cause::Run(run.id.clone());
        revision.run = Some(run.id.clone());
        revision.summary = changes.summary_of(run).or(revision.summary);
    }
    let mut change = Change::new(
        uuid::Uuid::new_v4().to_string().into(),
        task,
        &first.claim_key,
        first.started_at,
    );
    finalize_part(&checkout, &change, &mut part).await?;
    revision.parts = vec![part];
    changes.apply(&mut change, [Event::Revised(revision)]).await
}

/// Format 2 had worktrees for trials and for accepts, and a copy of the caches for the trials.
async fn remove_scratch_worktrees(config: &Config) -> Result<()> {
    for folder in ["scratch", "trials"].map(|name| config.state.path().join(name)) {
        let saving = Saving {
            state: &config.state,
            patches: &folder,
            saved_tree: None,
            environment: &Environment::new(config),
            parent: &WaitContext::default(),
        };
        for worktree in Worktree::all(&folder) {
            worktree.retire(&saving).await?;
        }
        remove_folder(&folder).await?;
    }
    Ok(())
}
