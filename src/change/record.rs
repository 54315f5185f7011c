//! Making the revision that holds what a run has done.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::pull_request::update_unsent;
use super::rebase::update_conflicts;
use super::rounds::{add_round, follow_head};
use super::secrets::secrets_of;
use super::{Changes, difference, holder};
use crate::claude::folder::RunFolder;
use crate::git::merge::Difference;
use crate::git::snapshot::Snapshot;
use crate::git::{RawPath, Repository, lossy};
use crate::model::change::{Cause, Change, Part, Revision};
use crate::model::run::Run;
use crate::model::text::clip_marked;

/// A repository before and after a run.
pub struct Comparison {
    pub repository: Repository,
    /// Whether this is the run's own repository rather than an additional one.
    pub is_own: bool,
    pub start: Snapshot,
    pub end: Snapshot,
    /// The patch from `start` to `end`.
    pub patch: PathBuf,
}

const MAX_SUMMARY_BYTES: usize = 16 << 10;
/// The most left-out paths that a part lists, so that a change's row stays small.
const MAX_LEFT_OUT: usize = 100;

/// What a run has done.
pub struct Round<'a> {
    pub run: &'a Run,
    /// One comparison for each of the run's repositories.
    pub comparisons: &'a [Result<Comparison>],
    /// The files that were written in the run's own worktree but are in no tree.
    pub written_outside_tree: &'a [RawPath],
}

impl Changes<'_> {
    /// Builds the revision that holds a run's work. It is safe to repeat after a repair or a crash,
    /// since it always starts from the revision with which the run began.
    pub async fn revision_after(&self, change: &Change, round: &Round<'_>) -> Result<Revision> {
        let run = round.run;
        let mut revision = self.next_revision(
            change.revision_before_run(&run.id),
            Cause::Run(run.id.clone()),
        );
        for comparison in round.comparisons.iter().flatten() {
            let Comparison {
                repository,
                start,
                end,
                ..
            } = comparison;
            let part = self.part_for(&mut revision.parts, run, comparison)?;
            self.ensure_archived(repository, change, part).await?;
            if part.is_in_place {
                let work = Difference {
                    from: &start.tree,
                    to: &end.tree,
                };
                add_round(repository, part, work).await?;
                part.mixed.extend(start.mixed.iter().cloned());
            } else {
                part.result = end.tree.clone();
                let copied = repository.copied_files()?;
                let edited = round
                    .written_outside_tree
                    .iter()
                    .filter(|path| copied.contains(*path));
                note_left_out(part, edited.map(|path| lossy(path)).collect());
            }
            follow_head(repository, part, end, &run.plan.terms).await?;
            note_left_out(part, start.changed_and_left_out(end));
            finalize_part(repository, change, part).await?;
        }
        if round.comparisons.iter().all(Result::is_ok) {
            revision.run = Some(run.id.clone());
        }
        revision.summary = self.summary_of(run);
        Ok(revision)
    }

    pub fn summary_of(&self, run: &Run) -> Option<String> {
        let folder = RunFolder::of(&self.config().state, &run.id);
        let summary = folder.account().map(|account| account.summary);
        let summary = summary.or_else(|| folder.last_report(&run.attempts))?;
        Some(clip_marked(summary.trim(), MAX_SUMMARY_BYTES))
    }

    /// The part that `comparison` adds to. It is created if `parts` has none for that repository.
    fn part_for<'p>(
        &self,
        parts: &'p mut Vec<Part>,
        run: &Run,
        comparison: &Comparison,
    ) -> Result<&'p mut Part> {
        let is_in_place = !comparison.is_own || run.record.worktree.is_none();
        let folder = if comparison.is_own {
            &run.workplace
        } else {
            comparison.repository.top()
        };
        let top = self.config().repository_of(folder);
        let top =
            top.with_context(|| format!("{} is no longer a git checkout", folder.display()))?;

        let position = self.position_in(parts, &top).unwrap_or(parts.len());
        let start = &comparison.start;
        let origin = self.origin(&top, folder, comparison.is_own);
        let blank = Part::new(
            origin,
            start.branch.clone(),
            start.commit(),
            start.tree.clone(),
        );
        match parts.get_mut(position) {
            None => parts.push(blank),
            // An empty part has no work to keep, and may date from another branch.
            Some(part) if is_in_place && part.is_empty() => *part = blank,
            Some(_) => {}
        }
        let part = &mut parts[position];
        part.is_in_place = is_in_place;
        Ok(part)
    }
}

pub(super) fn note_left_out(part: &mut Part, paths: Vec<String>) {
    let room = MAX_LEFT_OUT.saturating_sub(part.left_out.len());
    part.left_out.extend(paths.into_iter().take(room));
}

/// A task may edit the very lines that `setup` has written to a tracked file, such as a lock file. The two cannot be told
/// apart then, so all of that file's difference is the task's.
async fn take_over_from_setup(repository: &Repository, part: &mut Part) -> Result<()> {
    let Some(parent) = part.parent.as_ref().filter(|_| !part.is_in_place) else {
        return Ok(());
    };
    let mut paths = repository
        .merge(difference(part), &parent.tree)
        .await?
        .conflicts;
    if !paths.is_empty() {
        let tracked = repository.edits_between(&part.start, &parent.tree).await?;
        paths.retain(|path| tracked.get(path).is_some_and(Option::is_some));
        part.start = repository
            .with_paths_from(&part.start, &parent.tree, &paths)
            .await?;
    }
    Ok(())
}

/// Recomputes a part's conflicts, LFS contents, keys and diff stat from its new trees, and keeps the trees in the archive.
pub async fn finalize_part(
    repository: &Repository,
    change: &Change,
    part: &mut Part,
) -> Result<()> {
    // A file that was copied in may since have been committed to the base, where it is to stay.
    let copied = Vec::from_iter(repository.copied_files()?);
    part.result = repository
        .with_paths_from(&part.result, &part.start, &copied)
        .await?;
    take_over_from_setup(repository, part).await?;
    update_conflicts(repository, part).await?;
    let mut payloads = part.payloads.take();
    for tree in part
        .commits
        .iter()
        .map(|commit| &commit.tree)
        .chain([&part.result])
    {
        let edits = Difference {
            from: &part.start,
            to: tree,
        };
        payloads = repository.add_payloads(payloads, edits).await?;
    }
    part.payloads = payloads;
    update_unsent(repository, change, part).await?;
    // A later round recreates an empty in-place part, so its trees are never read and need not be kept.
    if !(part.is_in_place && part.is_empty()) {
        repository.keep(&holder(change), &part.trees()).await?;
    }
    part.stat = repository.stat(difference(part)).await?;
    part.secrets = secrets_of(repository, part).await?;
    Ok(())
}
