//! Passing a change's trees between the workers of a fleet, through their store.

use std::fs;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::queries::Pack;
use super::{Changes, holder};
use crate::git::Repository;
use crate::model::change::{Change, Commit, Event, Part, Sharing};
use crate::model::control::{Control, TaskAction};

/// The size limit for one part's pack, after git's compression.
const MAX_PACK_BYTES: u64 = 16 << 20;

impl Changes<'_> {
    /// Shares the undecided changes that are not shared yet, such as those from before the store served a fleet.
    pub async fn share_unshared_changes(&self) -> Result<()> {
        if !self.store().is_shared() {
            return Ok(());
        }
        for mut change in self
            .store()
            .undecided_changes(&self.org.name, Timestamp::UNIX_EPOCH)
            .await?
        {
            self.apply(&mut change, []).await?;
        }
        Ok(())
    }

    /// Packs the parts that this worker has and has not yet offered to the others. Records each outcome in `change`.
    pub(super) async fn packs_to_share(&self, change: &mut Change) -> Result<Vec<Pack>> {
        let mut packs = Vec::new();
        if !self.store().is_shared() || change.is_pruned() {
            return Ok(packs);
        }
        let mut parts: Vec<Part> = change.work().cloned().collect();
        parts.retain(|part| change.sharing_of(part).is_none());
        for part in parts {
            match self.pack(change, &part, &mut packs).await {
                Ok(Some(sharing)) => {
                    *change =
                        change.apply(Event::Shared(part.origin.top, sharing), Timestamp::now())?
                }
                Ok(None) => {}
                // Sharing is retried when the worker next prunes.
                Err(error) => tracing::warn!(
                    "the change of task {} is not shared: {error:#}",
                    change.task()
                ),
            }
        }
        Ok(packs)
    }

    /// Adds the part's pack to `packs`, if it fits. `None` if this worker does not have the part.
    async fn pack(
        &self,
        change: &Change,
        part: &Part,
        packs: &mut Vec<Pack>,
    ) -> Result<Option<Sharing>> {
        let Ok(top) = self.top_of(part) else {
            return Ok(None);
        };
        let repository = self.open(&top).await?;
        if !repository.keeps(&holder(change), &part.trees()) {
            return Ok(None);
        }
        // Other workers may lack the commits that were never pushed, so include their content if it fits.
        let pushed = newest_pushed_commit(&repository, part).await?;
        let anchor = pushed.as_ref().or(part.base.as_ref());
        for known in [anchor, part.base.as_ref()] {
            let file = repository
                .pack(&part.trees(), known.map(|commit| &commit.tree))
                .await?;
            if file.as_file().metadata()?.len() <= MAX_PACK_BYTES {
                packs.push(Pack {
                    repository: part.origin.top.clone(),
                    bytes: fs::read(file)?,
                });
                return Ok(Some(Sharing::Shared));
            }
        }
        Ok(Some(Sharing::TooLarge))
    }

    /// Makes sure that this worker's archive has the part's trees.
    pub(super) async fn ensure_archived(
        &self,
        repository: &Repository,
        change: &Change,
        part: &Part,
    ) -> Result<()> {
        let holder = holder(change);
        let trees = part.trees();
        if part.is_empty() || repository.keeps(&holder, &trees) {
            return Ok(());
        }
        let task = change.task();
        let worker = change.worker().unwrap_or("that made it");
        let pack = match change.sharing_of(part) {
            Some(Sharing::Shared) => self.store().pack(change, &part.origin.top).await?,
            Some(Sharing::TooLarge) => bail!(
                "the change of task {task} is over {} MiB, so only the worker {worker} has it; run this there",
                MAX_PACK_BYTES >> 20
            ),
            None if self.store().is_shared() => {
                bail!("only the worker {worker} has the change of task {task}; run this there")
            }
            None => None,
        };
        let Some(pack) = pack else {
            return self.repair_archive(repository, change, part).await;
        };
        repository.unpack(&pack).await?;
        repository.keep(&holder, &trees).await.with_context(|| {
            format!(
                "{} lacks the commit that task {task} started from; fetch it, or run this at the worker {worker}",
                repository.top().display()
            )
        })
    }

    /// Restores a part's trees after damage to the archive. The worktree may still have what the repository lacks.
    async fn repair_archive(
        &self,
        repository: &Repository,
        change: &Change,
        part: &Part,
    ) -> Result<()> {
        let worktree = self.worktree_of(change).filter(|_| part.origin.is_own);
        if let Some(worktree) = &worktree {
            // Taking a snapshot stores the worktree's files again.
            let start = worktree.start()?;
            start
                .take_again(&self.open(&worktree.path).await?, &start.tree)
                .await
                .ok();
        }
        let control = |action| {
            self.resources
                .control(Control::OnTask(action, change.task()))
        };
        let advice = match worktree {
            Some(_) => format!(
                "{} records its worktree as that is now",
                control(TaskAction::Amend)
            ),
            None => format!(
                "reject it, and {} runs it again",
                control(TaskAction::SendBack)
            ),
        };
        let kept = repository.keep(&holder(change), &part.trees()).await;
        kept.with_context(|| {
            format!(
                "the change of task {} is missing from {}; restore that folder, or {advice}",
                change.task(),
                self.config().state.archives().display()
            )
        })
    }
}

/// The newest commit at or below the part's base that is on a remote copy of the part's branch.
async fn newest_pushed_commit(repository: &Repository, part: &Part) -> Result<Option<Commit>> {
    match &part.branch {
        Some(branch) => {
            repository
                .newest_pushed_commit(branch, part.base.as_ref())
                .await
        }
        None => Ok(None),
    }
}
