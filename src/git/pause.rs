//! Keeping the edits that others make to a checkout while a run is paused out of that run's diff.
//!
//! Their edits are also applied to the run's start snapshot, as if they had been made before the run.

use std::collections::BTreeMap;

use anyhow::Result;

use super::merge::Difference;
use super::snapshot::{Snapshot, differing};
use super::{Repository, lossy};

impl Snapshot {
    pub fn is_paused(&self) -> bool {
        self.pause.is_some()
    }

    /// Notes that whatever happens to the checkout from now on is others' work.
    pub async fn pause(&mut self, repository: &Repository) -> Result<()> {
        let now = Self::take(repository, Some(self)).await?;
        self.pause = Some(Box::new(now));
        Ok(())
    }

    /// Applies to this snapshot whatever has changed since the pause, if there was one.
    pub async fn resume(&mut self, repository: &Repository) -> Result<()> {
        let Some(pause) = self.pause.take() else {
            return Ok(());
        };
        let now = Self::take(repository, Some(&pause)).await?;
        self.take_in(repository, &pause, &now).await
    }

    /// Applies to this snapshot what others did between `before` and `after`.
    async fn take_in(
        &mut self,
        repository: &Repository,
        before: &Self,
        after: &Self,
    ) -> Result<()> {
        let others = Difference {
            from: &before.tree,
            to: &after.tree,
        };
        let merged = repository.merge(others, &self.tree).await?;
        self.tree = repository
            .with_paths_from(&merged.tree, &self.tree, &merged.conflicts)
            .await?;
        self.mixed
            .extend(merged.conflicts.iter().map(|path| lossy(path)));

        if self.head == before.head {
            self.head = after.head.clone();
            self.head_tree = after.head_tree.clone();
        }
        if self.branch == before.branch {
            self.branch = after.branch.clone();
        }
        if self.stashes == before.stashes {
            self.stashes = after.stashes.clone();
        }
        follow(&mut self.refs, &before.refs, &after.refs);
        follow(&mut self.settings, &before.settings, &after.settings);
        for gone in before.ignored.paths.difference(&after.ignored.paths) {
            self.ignored.paths.remove(gone);
        }
        let newly_ignored = after.ignored.paths.difference(&before.ignored.paths);
        self.ignored.paths.extend(newly_ignored.cloned());
        for gone in before.left_out.difference(&after.left_out) {
            self.left_out.remove(gone);
        }
        self.left_out
            .extend(after.left_out.difference(&before.left_out).cloned());
        Ok(())
    }
}

/// Applies the changes between `before` and `after` to `start`. Skips keys that already differed
/// between `start` and `before`, since those must still show as changed.
fn follow<V: PartialEq + Clone>(
    start: &mut BTreeMap<String, V>,
    before: &BTreeMap<String, V>,
    after: &BTreeMap<String, V>,
) {
    for key in differing(before, after) {
        if start.get(key) != before.get(key) {
            continue;
        }
        match after.get(key) {
            Some(value) => start.insert(key.clone(), value.clone()),
            None => start.remove(key),
        };
    }
}
