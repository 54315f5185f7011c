//! Rebasing a part onto a new start, and tracking which of the conflicts remain.

use anyhow::Result;

use super::record::finalize_part;
use super::{Changes, difference, still_to_land};
use crate::git::merge::Difference;
use crate::git::snapshot::Snapshot;
use crate::git::{Repository, lossy};
use crate::model::change::{Change, Part, Unmerged};

impl Changes<'_> {
    /// Rebases the change's work in this repository onto `part`, and writes the result to `worktree`,
    /// whose files must match the part's `start`. `work` takes the place of the change's own, if it is given. Returns the
    /// parts of the next revision.
    pub async fn rebase_into_worktree(
        &self,
        change: &Change,
        work: Option<Part>,
        mut part: Part,
        worktree: &Repository,
        start: &Snapshot,
    ) -> Result<Vec<Part>> {
        let mut parts = change.parts().to_vec();
        let position = self.position_in(&parts, &self.top_of(&part)?);
        let old = position.map(|position| parts.remove(position));
        if let Some(old) = work.or(old).filter(|old| !old.is_empty()) {
            let work = still_to_land(worktree, &old, start).await?;
            rebase_part(worktree, &old, work, &mut part).await?;
            worktree.switch_files(&start.tree, &part.result).await?;
        }
        finalize_part(worktree, change, &mut part).await?;

        // The task may have had another workplace before.
        for other in &mut parts {
            other.origin.is_own = false;
        }
        parts.insert(0, part);
        Ok(parts)
    }
}

/// Rebases `work`, which comes from the `old` part, onto the start of the `new` part.
async fn rebase_part(
    repository: &Repository,
    old: &Part,
    work: Difference<'_>,
    new: &mut Part,
) -> Result<()> {
    repository.restore_payloads(old.payloads.as_ref()).await?;
    new.payloads = old.payloads.clone();
    new.mixed = old.mixed.clone();
    new.left_out = old.left_out.clone();
    let merged = repository
        .with_directory_rename_conflicts()
        .merge(work, &new.start)
        .await?;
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
    // A conflicted file with no markers keeps the task's version. So it differs from the index until
    // somebody resolves it by editing or staging it.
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

/// Records which of a rebase's conflicts remain in the part's result.
pub(super) async fn update_conflicts(repository: &Repository, part: &mut Part) -> Result<()> {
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
