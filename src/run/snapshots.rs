//! The snapshots of the repositories that a run is given, from which its diff is made.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::context::RunContext;
use super::shutdown::Stopping;
use crate::change::Comparison;
use crate::files::{read_json, write_plain};
use crate::git::Repository;
use crate::git::snapshot::Snapshot;
use crate::model::run::Run;

/// One of a run's repositories.
#[derive(Serialize, Deserialize)]
pub struct SnapshotPlace {
    pub top: PathBuf,
    /// The index among the run's folders. The run's own folder is the first.
    position: usize,
}

/// The repositories that the run had at its start, even if they have changed or gone since.
pub fn places(context: &RunContext<'_>, run: &Run) -> Vec<SnapshotPlace> {
    let saved = read_json(&context.folder.places()).ok().flatten();
    let mut places: Vec<SnapshotPlace> = saved.unwrap_or_else(|| find_places(context, run));
    for place in &mut places {
        place.top = state_of(context).join(&place.top);
    }
    places
}

fn state_of(context: &RunContext<'_>) -> PathBuf {
    let state = &context.config().state;
    state.resolved().as_ref().unwrap_or(state).path().to_owned()
}

pub fn find_places(context: &RunContext<'_>, run: &Run) -> Vec<SnapshotPlace> {
    let top_of = |folder: &Path| context.config().repository_of(&folder.canonicalize().ok()?);
    // Skip the checkout from which the run's worktree was made. Its owner may work there meanwhile.
    let original = run
        .record
        .worktree
        .as_ref()
        .and_then(|_| top_of(&run.workplace));
    let mut places: Vec<SnapshotPlace> = Vec::new();
    for (position, folder) in run.folders().enumerate() {
        let Some(top) = top_of(folder) else { continue };
        let is_known = places.iter().any(|place| place.top == top);
        if !is_known && original.as_ref() != Some(&top) {
            places.push(SnapshotPlace { top, position });
        }
    }
    places
}

/// Takes the start snapshots, before the first attempt. A failed snapshot only costs the run its diff.
/// `own` is the snapshot of the run's worktree, if it has one.
pub async fn take(context: &RunContext<'_>, run: &Run, own: Option<Snapshot>) -> Result<()> {
    let places = find_places(context, run);
    if places.is_empty() {
        return Ok(());
    }
    let named = |place: &SnapshotPlace| SnapshotPlace {
        top: context.config().state.name_of(&place.top).to_owned(),
        ..*place
    };
    let list: Vec<SnapshotPlace> = places.iter().map(named).collect();
    write_plain(&context.folder.places(), serde_json::to_vec(&list)?)?;
    for place in places {
        let saved = match &own {
            Some(own) if place.is_own() => own.save(&place.snapshot_folder(context)),
            _ => place.take(context).await,
        };
        if let Err(error) = saved {
            let top = place.top.display();
            tracing::warn!(
                "run {} will have no diff of {top}: {error:#}",
                run.short_id()
            );
        }
    }
    Ok(())
}

/// For each of its repositories, what has changed since the run's start.
pub async fn compare_all(context: &RunContext<'_>, run: &Run) -> Vec<Result<Comparison>> {
    let mut comparisons = Vec::new();
    for place in places(context, run) {
        comparisons.push(place.compare(context).await);
    }
    comparisons
}

/// Pauses the snapshots of a waiting run, since other runs may work in its repositories meanwhile.
pub async fn pause(context: &RunContext<'_>, run: &Run) {
    let mut shared = places(context, run);
    // Everything in the run's own worktree counts as the task's, whoever writes it.
    shared.retain(|place| !place.is_own() || run.record.worktree.is_none());
    for place in shared {
        // A missing snapshot or a git failure is reported by the inspection.
        place.pause(context).await.ok();
    }
}

/// Resumes any paused snapshots before an attempt.
pub async fn resume(context: &RunContext<'_>, run: &Run) -> Result<()> {
    for place in places(context, run) {
        if let Err(error) = place.resume(context).await {
            if context.shutdown.interrupt.is_cancelled() {
                return Err(Stopping.into());
            }
            let top = place.top.display();
            tracing::warn!(
                "the diff of run {} may hold others' edits in {top}: {error:#}",
                run.short_id()
            );
        }
    }
    Ok(())
}

impl SnapshotPlace {
    async fn open(&self, context: &RunContext<'_>) -> Result<Repository> {
        context.repositories.open(&self.top).await
    }

    async fn take(&self, context: &RunContext<'_>) -> Result<()> {
        let repository = self.open(context).await?;
        let start = Snapshot::take(&repository, None).await?;
        start.save(&context.folder.snapshot(self.position))
    }

    pub fn snapshot_folder(&self, context: &RunContext<'_>) -> PathBuf {
        context.folder.snapshot(self.position)
    }

    pub fn is_own(&self) -> bool {
        self.position == 0
    }

    /// The start snapshot, updated with whatever others changed while the run was waiting.
    async fn start(&self, context: &RunContext<'_>, repository: &Repository) -> Result<Snapshot> {
        let folder = context.folder.snapshot(self.position);
        let start = Snapshot::saved_in(&folder)?;
        let mut start = start.context("no snapshot could be taken before the run")?;
        if start.is_paused() {
            // Save the end of the pause even on failure, or the run's own work would later be taken for others'.
            let resumed = start.resume(repository).await;
            start.save(&folder)?;
            resumed?;
        }
        Ok(start)
    }

    fn is_paused(&self, context: &RunContext<'_>) -> bool {
        let saved = Snapshot::saved_in(&context.folder.snapshot(self.position));
        saved.is_ok_and(|start| start.is_some_and(|start| start.is_paused()))
    }

    async fn pause(&self, context: &RunContext<'_>) -> Result<()> {
        if self.is_paused(context) {
            return Ok(());
        }
        let repository = self.open(context).await?;
        let mut start = self.start(context, &repository).await?;
        start.pause(&repository).await?;
        start.save(&context.folder.snapshot(self.position))
    }

    async fn resume(&self, context: &RunContext<'_>) -> Result<()> {
        if self.is_paused(context) {
            self.start(context, &self.open(context).await?).await?;
        }
        Ok(())
    }

    /// Writes the patch from the run's start to now.
    async fn compare(&self, context: &RunContext<'_>) -> Result<Comparison> {
        let repository = self.open(context).await?;
        let start = self.start(context, &repository).await?;
        let end = Snapshot::take(&repository, Some(&start)).await?;
        let patch = context.folder.patch_of(self.position);
        repository
            .write_patch(&start.tree, &end.tree, &patch)
            .await?;
        Ok(Comparison {
            repository,
            is_own: self.is_own(),
            start,
            end,
            patch,
        })
    }
}
