//! What a change leaves on disk: passing its caches on, and pruning its trees.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Changes, holder};
use crate::config::Turn;
use crate::git::archive::Archive;
use crate::git::worktree::{Caches, Worktree};
use crate::model::change::Event;
use crate::model::text::some_of;

impl Changes<'_> {
    /// Moves the caches `names`, relative to `workplace`, into `worktree`. A worktree with a run under
    /// way or a shell in it keeps its own caches. Returns a remark if some could not be moved.
    pub async fn pass_caches_to(
        &self,
        worktree: &Worktree,
        workplace: &Path,
        names: &[PathBuf],
    ) -> Result<Option<String>> {
        if names.is_empty() {
            return Ok(None);
        }
        let subfolder = workplace.strip_prefix(&worktree.repository)?;
        let wanted: Vec<PathBuf> = names.iter().map(|name| subfolder.join(name)).collect();
        let repository = self.open(&worktree.path).await?;
        let name = self
            .config()
            .workplace_name(self.org, workplace)
            .unwrap_or_default();
        let state = self
            .config()
            .state
            .resolved()
            .context("the state folder is gone")?;
        let caches = Caches {
            pool: state.caches(&self.org.name).join(name),
            folders: repository.git().ignored_among(&wanted).await?,
        };
        let others = wanted
            .iter()
            .filter(|folder| !caches.folders.contains(folder));
        let others = some_of(others.map(|folder| folder.to_string_lossy()));
        let remark = (!others.is_empty())
            .then(|| format!("`caches`: git does not ignore {others}, so that was not passed on"));

        // A run is stored before it gets here, so whoever holds this lock sees every run that relies on its caches.
        let _turn = self.config().state.wait_for_turn(Turn::Caches).await?;
        if worktree.caches().as_ref() == Some(&caches) {
            return Ok(remark);
        }
        let mut live = self.store().open_runs().await?;
        live.retain(|run| run.is_under_way());
        for other in Worktree::all(&self.config().state.worktrees(&self.org.name)) {
            let is_in_use =
                other.is_held() || live.iter().any(|run| run.folder().starts_with(&other.path));
            if !is_in_use && other.caches().is_some_and(|its| its.pool == caches.pool) {
                other.give_back_caches(repository.git()).await?;
            }
        }
        worktree.take_caches(&caches, &repository).await?;
        Ok(remark)
    }

    pub async fn prune(&self) -> Result<()> {
        let Ok(oldest_kept) = Timestamp::now().checked_sub(self.config().keep_runs) else {
            return Ok(());
        };
        for mut change in self
            .store()
            .changes_decided_before(&self.org.name, oldest_kept)
            .await?
        {
            // Keep a change whose task has been released again to rework it.
            if change.rework().is_some() {
                continue;
            }
            self.apply(&mut change, [Event::Pruned]).await?;
            for archive in Archive::all(&self.config().state) {
                archive.release(&holder(&change), &[]);
            }
        }
        Ok(())
    }
}
