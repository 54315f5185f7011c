//! Moving a part onto a new start, and judging what is left of the conflicts.

use anyhow::{Result, ensure};

use super::record::settle;
use super::{Changes, difference, unlanded};
use crate::checkout::merge::Difference;
use crate::checkout::snapshot::Snapshot;
use crate::checkout::{Repository, lossy};
use crate::model::change::{Change, Part, Unmerged};

impl Changes<'_> {
    /// Makes `part` the change's own, with the work that it had there before, and writes that to
    /// the `worktree`. Its files must be the part's `start`.
    pub async fn carry_into_worktree(
        &self,
        change: &mut Change,
        mut part: Part,
        worktree: &Repository,
        start: &Snapshot,
    ) -> Result<()> {
        let position = self.position_in(change, &self.top_of(&part)?);
        if let Some(old) = position
            .map(|at| &change.parts[at])
            .filter(|old| !old.is_empty())
        {
            self.repository_of(change, old).await?;
            let work = still_to_land(worktree, old, start).await?;
            carry(worktree, old, work, &mut part).await?;
            worktree.switch_files(&start.tree, &part.result).await?;
        }
        let mut seen = self.seen(worktree, start);
        seen.tree = part.result.clone();
        part.worktree = Some(seen);
        settle(worktree, &change.id, &mut part).await?;

        if let Some(position) = position {
            change.parts.remove(position);
        }
        // The task may have had another workplace before.
        for other in &mut change.parts {
            other.origin.is_own = false;
        }
        change.parts.insert(0, part);
        Ok(())
    }

    /// For a part that lies in its checkout: writes back the files that have lost it, as to a
    /// stash.
    pub async fn restore_in_place(&self, change: &Change, part: &Part) -> Result<()> {
        let repository = self.repository_of(change, part).await?;
        let now = Snapshot::take(&repository, None).await?;
        let work = still_to_land(&repository, part, &now).await?;
        let whole = repository.with_missing(work, &now.tree).await?;
        repository.switch_files(&now.tree, &whole).await
    }

    /// Moves a part onto the files of its checkout as they are, whether or not it lies there.
    pub async fn carry_in_place(&self, change: &mut Change, position: usize) -> Result<()> {
        let old = change.parts[position].clone();
        let repository = self.repository_of(change, &old).await?;
        let now = Snapshot::take(&repository, None).await?;
        let work = still_to_land(&repository, &old, &now).await?;

        let mut start = now.tree.clone();
        // It may have been written without that being noted, as just before a crash.
        let with_it = repository.merge(work, &now.tree).await?;
        if self.lies_in(&old, repository.top()) || (with_it.is_clean() && with_it.tree == now.tree)
        {
            let without = repository
                .without(work, &now.tree, old.base.as_ref(), &now.head_tree)
                .await?;
            ensure!(
                without.is_clean(),
                "its change cannot be told from later uncommitted edits to {}; accept, reject, commit or undo those first",
                without.named_conflicts()
            );
            start = without.tree;
        }

        let branch = now.branch.clone();
        let mut part = Part::new(old.origin.clone(), branch, now.commit(), start);
        part.is_in_place = true;
        carry(&repository, &old, work, &mut part).await?;
        settle(&repository, &change.id, &mut part).await?;

        // It is stored before the files are written, so that no crash leaves markers that it does
        // not know.
        change.parts[position] = part;
        self.save(change).await?;
        let part = &mut change.parts[position];
        repository.switch_files(&now.tree, &part.result).await?;
        part.lies_in
            .insert(self.config.checkout_key(repository.top()));
        self.save(change).await
    }
}

pub(super) async fn still_to_land<'a>(
    repository: &Repository,
    part: &'a Part,
    now: &Snapshot,
) -> Result<Difference<'a>> {
    match &now.head {
        Some(head) => Ok(unlanded(repository, part, head).await?.difference),
        None => Ok(difference(part)),
    }
}

/// Makes the `work` of the `old` part to the start of the `new` one.
async fn carry(
    repository: &Repository,
    old: &Part,
    work: Difference<'_>,
    new: &mut Part,
) -> Result<()> {
    repository.restore_payloads(old.payloads.as_ref()).await?;
    new.payloads = old.payloads.clone();
    new.mixed = old.mixed.clone();
    new.left_out = old.left_out.clone();
    // In place, a conflict over a moved folder would move its owner's files.
    let merging = if new.is_in_place {
        repository.clone()
    } else {
        repository.minding_moved_folders()
    };
    let merged = merging.merge(work, &new.start).await?;
    new.result = merged.tree.clone();
    if merged.is_clean() && old.unmerged.is_none() {
        return Ok(());
    }

    let marked = repository.files_with_markers(difference(new)).await?;
    let mut unmarked = merged.conflicts;
    unmarked.extend(
        old.unmerged
            .iter()
            .flat_map(|earlier| earlier.unmarked.clone()),
    );
    unmarked.retain(|path| !marked.contains(path));
    // Each such file is left as the task had it. So it differs from the index until somebody
    // decides on it, by changing it or by staging it.
    let mut own = repository.edits_between(work.from, work.to).await?;
    own.retain(|path, _| unmarked.contains(path));
    let own: Vec<_> = own.into_keys().collect();
    new.result = repository
        .with_paths_from(&merged.tree, work.to, &own)
        .await?;
    new.unmerged = Some(Unmerged {
        tree: new.result.clone(),
        unmarked,
        paths: Vec::new(),
    });
    Ok(())
}

/// Notes which of a rebase's conflicts are left in the part's result.
pub(super) async fn judge_conflicts(repository: &Repository, part: &mut Part) -> Result<()> {
    let Some(mut unmerged) = part.unmerged.take() else {
        return Ok(());
    };
    if !unmerged.unmarked.is_empty() {
        let changed = repository
            .edits_between(&unmerged.tree, &part.result)
            .await?;
        let staged = repository.staged_tree(&unmerged.tree).await?;
        let unstaged = repository.edits_between(&unmerged.tree, &staged).await?;
        unmerged
            .unmarked
            .retain(|path| !changed.contains_key(path) && unstaged.contains_key(path));
    }
    let marked = repository.files_with_markers(difference(part)).await?;
    unmerged.paths = marked
        .iter()
        .chain(&unmerged.unmarked)
        .map(|path| lossy(path))
        .collect();
    part.unmerged = Some(unmerged).filter(|unmerged| !unmerged.paths.is_empty());
    Ok(())
}
