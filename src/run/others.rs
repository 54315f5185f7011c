//! Other people's uncommitted work in a run's checkouts. It is recorded for the guard before the run.
//! Afterwards, any of it that is lost is reported, with a way to restore it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::context::RunContext;
use super::{plan, snapshots};
use crate::change::{Comparison, difference};
use crate::files::{create_folder, read_json, write_json};
use crate::git::others::{copy_ignored, drop_needless_copies, ignored_that_are_gone};
use crate::git::snapshot::Snapshot;
use crate::git::{Repository, lossy};
use crate::model::ids::ObjectId;
use crate::model::run::{Flag, Run};
use crate::model::terms::OthersWork;
use crate::model::text::{shell_word, some_of};
use crate::verify::inspection::Inspection;

/// The folder with the copies of a checkout's ignored files.
const IGNORED: &str = "ignored";

fn list_path(context: &RunContext<'_>) -> PathBuf {
    context.folder.backup_folder().join("work.json")
}

/// The backup folder for the checkout at this position in the list.
fn folder_of(context: &RunContext<'_>, position: usize) -> PathBuf {
    context
        .folder
        .backup_folder()
        .join((position + 1).to_string())
}

/// The uncommitted work that [`back_up_others_work`] recorded for each checkout.
pub fn work(context: &RunContext<'_>) -> Vec<OthersWork> {
    read_json(&list_path(context))
        .ok()
        .flatten()
        .unwrap_or_default()
}

/// Records and backs up others' work, once the run's snapshots are taken. A failure does not stop the run.
pub async fn back_up_others_work(context: &RunContext<'_>, run: &Run) {
    if let Err(error) = note_all(context, run).await {
        tracing::warn!(
            "run {} is not kept from others' uncommitted work: {error:#}",
            run.short_id()
        );
    }
}

async fn note_all(context: &RunContext<'_>, run: &Run) -> Result<()> {
    let changes = context.changes()?;
    let worktree = plan::own_worktree(context.config(), run);
    let mut all = Vec::new();
    for place in snapshots::places(context, run) {
        let Some(start) = Snapshot::saved_in(&place.snapshot_folder(context))? else {
            continue;
        };
        let repository = changes.open(&place.top).await?;
        if place.is_own() && worktree.is_some() {
            // All files in the run's own worktree are the task's. Only the stash is shared with the repository.
            let stashes = repository.others_work(&start, &start.head_tree).await?;
            all.push(OthersWork {
                untracked: Vec::new(),
                ..stashes
            });
            continue;
        }
        let others = others_tree(context, run, &repository, &start).await?;
        let mut work = repository.others_work(&start, &others).await?;
        work.below = files_of_lower_changes(context, run, &repository).await?;
        all.push(work);
    }
    if let Some(worktree) = &worktree {
        let checkout = changes.open(&worktree.repository).await?;
        let start = Snapshot::take(&checkout, None).await?;
        start.save(&folder_of(context, all.len()))?;
        all.push(checkout.others_work(&start, &start.tree).await?);
    }

    for (position, work) in all.iter().enumerate() {
        copy_ignored(work, &folder_of(context, position).join(IGNORED))?;
    }
    if !all.is_empty() {
        create_folder(&context.folder.backup_folder())?;
        write_json(&list_path(context), &all)?;
    }
    Ok(())
}

/// Drops the backups that are not needed. Call it once the run is closed, since a repair may still delete a file.
pub fn let_go(context: &RunContext<'_>) {
    for (position, work) in work(context).iter().enumerate() {
        drop_needless_copies(work, &folder_of(context, position).join(IGNORED));
    }
}

/// The tree of `start` without the task's own earlier work.
async fn others_tree(
    context: &RunContext<'_>,
    run: &Run,
    repository: &Repository,
    start: &Snapshot,
) -> Result<ObjectId> {
    let change = context
        .store()
        .change(&run.claim_key)
        .await?
        .unwrap_or_default();
    let parts = change
        .revision_before_run(&run.id)
        .map_or(&[][..], |opening| &opening.parts);
    let own = context
        .changes()?
        .work_in(parts, repository.top())
        .filter(|part| part.is_in_place);
    repository.others_tree(start, own.map(difference)).await
}

/// The files in this checkout that the tasks below this one in the stack have changed.
async fn files_of_lower_changes(
    context: &RunContext<'_>,
    run: &Run,
    repository: &Repository,
) -> Result<Vec<String>> {
    let change = context
        .store()
        .change(&run.claim_key)
        .await?
        .unwrap_or_default();
    let mut files = Vec::new();
    for lower in context.store().below_change(&change).await? {
        if let Some(part) = context.changes()?.work_in(lower.parts(), repository.top()) {
            let edits = repository.edits_between(&part.start, &part.result).await?;
            files.extend(edits.keys().map(|path| lossy(path)));
        }
    }
    Ok(files)
}

/// The lost work of others, as flags and remarks.
#[derive(Default)]
pub struct Losses {
    flags: Vec<(Flag, String)>,
    remarks: Vec<String>,
    /// Whether git failed before everything was checked.
    pub is_incomplete: bool,
}

impl Losses {
    pub fn add_to(self, found: &mut Inspection) {
        found.flags.extend(self.flags);
        found.remarks.extend(self.remarks);
    }

    fn note_failure(&mut self, looked: Result<()>) {
        if let Err(error) = looked {
            self.is_incomplete = true;
            self.remarks.push(format!(
                "whether it discarded others' work could not be told: {error:#}"
            ));
        }
    }
}

/// The losses in the checkouts where the run worked in place.
pub async fn losses_in_place(
    context: &RunContext<'_>,
    run: &Run,
    comparisons: &[Result<Comparison>],
) -> Losses {
    let mut found = Losses::default();
    let looked = find_losses_in_place(context, run, comparisons, &mut found).await;
    found.note_failure(looked);
    found
}

/// The losses in the checkout from which the run's worktree was made, if it has a worktree.
pub async fn losses_in_original(context: &RunContext<'_>, run: &Run) -> Losses {
    let mut found = Losses::default();
    let Some(worktree) = plan::own_worktree(context.config(), run) else {
        return found;
    };
    for (position, work) in work(context).iter().enumerate() {
        if work.top == worktree.repository {
            let folder = folder_of(context, position);
            let looked = find_losses_in_original(context, work, &folder, &mut found).await;
            found.note_failure(looked);
        }
    }
    found
}

async fn find_losses_in_place(
    context: &RunContext<'_>,
    run: &Run,
    comparisons: &[Result<Comparison>],
    found: &mut Losses,
) -> Result<()> {
    let worktree = plan::own_worktree(context.config(), run);
    for (position, work) in work(context).iter().enumerate() {
        let folder = folder_of(context, position);
        let is_in_place = |comparison: &&Comparison| !comparison.is_own || worktree.is_none();
        let mut in_place = comparisons.iter().flatten().filter(is_in_place);
        let Some(Comparison {
            repository,
            start,
            end,
            ..
        }) = in_place.find(|comparison| comparison.repository.top() == work.top)
        else {
            continue;
        };
        let others = others_tree(context, run, repository, start).await?;
        let mut losses =
            lost_files(repository, work, &folder, [start, end], &others, found).await?;
        losses.extend(lost_refs(repository, start, end).await?);
        for loss in losses {
            found
                .flags
                .push((Flag::BoundaryCrossed, format!("it discarded {loss}")));
        }
    }
    Ok(())
}

/// Checks the checkout from which the run's worktree was made. Its owner may have worked there, and their
/// edits look the same as a script's. So a loss is flagged only if there is no sign of the owner's activity.
async fn find_losses_in_original(
    context: &RunContext<'_>,
    work: &OthersWork,
    folder: &Path,
    found: &mut Losses,
) -> Result<()> {
    let checkout = &context.repositories.open(&work.top).await?;
    let start = Snapshot::saved_in(folder)?.context("its snapshot is gone")?;
    let end = Snapshot::take(checkout, Some(&start)).await?;
    // A commit on the same branch leaves the work in the files, unlike a stash or a switch of branch.
    let has_put_work_away = start.branch != end.branch || end.stashes.len() > start.stashes.len();
    let others = if has_put_work_away {
        &start.head_tree
    } else {
        &start.tree
    };

    let mut doubtful = lost_files(checkout, work, folder, [&start, &end], others, found).await?;
    let refs = lost_refs(checkout, &start, &end).await?;
    if start.tree == end.tree && start.head == end.head {
        let flags = refs
            .into_iter()
            .map(|loss| (Flag::BoundaryCrossed, format!("it discarded {loss}")));
        found.flags.extend(flags);
    } else {
        doubtful.extend(refs);
    }
    for loss in doubtful {
        found
            .remarks
            .push(format!("you or the run discarded {loss}"));
    }
    Ok(())
}

/// Describes each loss of files, with the command that restores it. `folder` holds the backups.
///
/// Tools often delete their own files in ignored folders, so those losses only become remarks in `found`.
async fn lost_files(
    repository: &Repository,
    work: &OthersWork,
    folder: &Path,
    [start, end]: [&Snapshot; 2],
    others: &ObjectId,
    found: &mut Losses,
) -> Result<Vec<String>> {
    let word = |path: &Path| shell_word(&path.to_string_lossy());
    let top = word(&work.top);
    let mut losses = Vec::new();
    if let Some(discarded) = repository.discarded(start, others, end).await? {
        let patch = folder.join("restore.patch");
        create_folder(folder)?;
        repository
            .write_patch(&end.tree, &discarded.restored, &patch)
            .await?;
        losses.push(format!(
            "uncommitted work in {}; `git -C {top} apply {}` brings it back",
            some_of(discarded.paths),
            word(&patch)
        ));
    }
    let copies = folder.join(IGNORED);
    let gone = ignored_that_are_gone(work, start, &copies);
    if !gone.from_folders.is_empty() {
        found.remarks.push(format!(
            "you, a tool or the run deleted the ignored {}; `cp -rn {}/. {top}` brings it back",
            some_of(gone.from_folders),
            word(&copies)
        ));
    }
    let (copied, others): (Vec<_>, Vec<_>) = gone
        .whole
        .into_iter()
        .partition(|path| copies.join(path).exists());
    if !copied.is_empty() {
        losses.push(format!(
            "the ignored {}; `cp -rn {}/. {top}` brings back the small files of that",
            some_of(copied),
            word(&copies)
        ));
    }
    if !others.is_empty() {
        losses.push(format!(
            "the ignored {}, which was too large to keep a copy of",
            some_of(others)
        ));
    }
    Ok(losses)
}

async fn lost_refs(
    repository: &Repository,
    start: &Snapshot,
    end: &Snapshot,
) -> Result<Vec<String>> {
    let lost = repository.lost_refs(start, end).await?;
    Ok(lost
        .iter()
        .map(|lost| format!("{}; `{}` brings it back", lost.name, lost.remedy))
        .collect())
}
