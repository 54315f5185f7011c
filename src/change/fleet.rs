//! Passing a change's trees between the workers of a fleet, through their store.

use std::fs;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::{Changes, holder};
use crate::checkout::Repository;
use crate::checkout::refs::remote_copies;
use crate::model::change::{Change, Commit, Part, Sharing};
use crate::store::Pack;

/// Of one part, as git compresses it.
const MAX_PACK_BYTES: u64 = 16 << 20;

impl Changes<'_> {
    /// For the changes that were made before the store was a fleet's.
    pub async fn share_the_rest(&self) -> Result<()> {
        if !self.store.is_shared() {
            return Ok(());
        }
        for mut change in self
            .store
            .undecided_changes(&self.org.name, Timestamp::UNIX_EPOCH)
            .await?
        {
            let before = change.clone();
            let packs = self.packs_to_share(&mut change).await;
            if change != before {
                change.worker = self.store.worker().map(str::to_owned);
                self.store
                    .save_change(&self.org.name, &mut change, &packs)
                    .await?;
            }
        }
        Ok(())
    }

    /// Packs the parts that this worker has, and that have not been offered to the others.
    pub(super) async fn packs_to_share(&self, change: &mut Change) -> Vec<Pack> {
        let mut packs = Vec::new();
        if !self.store.is_shared() || change.is_pruned {
            return packs;
        }
        for part in &mut change.parts {
            if part.sharing.is_some() || part.is_empty() {
                continue;
            }
            match self.pack(&change.id, part).await {
                Ok(pack) => packs.extend(pack),
                // It is tried again when the worker next prunes.
                Err(error) => tracing::warn!(
                    "the change of task {} is not shared: {error:#}",
                    change.task
                ),
            }
        }
        packs
    }

    /// It notes in the part what came of that.
    async fn pack(&self, change_id: &str, part: &mut Part) -> Result<Option<Pack>> {
        let Ok(top) = self.top_of(part) else {
            return Ok(None);
        };
        let repository = self.open(&top).await?;
        if !repository.keeps(&holder(change_id), &part.shared_trees()) {
            return Ok(None);
        }
        // The others may lack the commits that were never pushed, so those go along if they fit.
        let pushed = newest_pushed_commit(&repository, part).await?;
        let anchor = pushed.as_ref().or(part.base.as_ref());
        for known in [anchor, part.base.as_ref()] {
            let file = repository
                .pack(&part.shared_trees(), known.map(|commit| &commit.tree))
                .await?;
            if file.as_file().metadata()?.len() <= MAX_PACK_BYTES {
                part.sharing = Some(Sharing::Shared);
                return Ok(Some(Pack {
                    repository: part.origin.top.clone(),
                    bytes: fs::read(file)?,
                }));
            }
        }
        part.sharing = Some(Sharing::TooLarge);
        Ok(None)
    }

    /// Makes sure that this worker's archive has the part's trees.
    pub(super) async fn bring_here(
        &self,
        repository: &Repository,
        change: &Change,
        part: &Part,
    ) -> Result<()> {
        let holder = holder(&change.id);
        let trees = part.shared_trees();
        if part.is_empty() || repository.keeps(&holder, &trees) {
            return Ok(());
        }
        let task = &change.task;
        let worker = change.worker.as_deref().unwrap_or("that made it");
        let pack = match part.sharing {
            Some(Sharing::Shared) => self.store.pack(&change.claim_key, &part.origin.top).await?,
            Some(Sharing::TooLarge) => bail!(
                "the change of task {task} is over {} MiB, so only the worker {worker} has it; run this there",
                MAX_PACK_BYTES >> 20
            ),
            None if self.store.is_shared() => {
                bail!("only the worker {worker} has the change of task {task}; run this there")
            }
            None => None,
        };
        let archive = self.config.state.archives();
        let pack = pack.with_context(|| {
            format!(
                "the change of task {task} is missing from {}; restore that folder",
                archive.display()
            )
        })?;
        repository.unpack(&pack).await?;
        repository.keep(&holder, &trees).await.with_context(|| {
            format!(
                "{} lacks the commit that task {task} started from; fetch it, or run this at the worker {worker}",
                repository.top().display()
            )
        })
    }
}

/// At or below the part's base, on a remote's copy of its branch.
async fn newest_pushed_commit(repository: &Repository, part: &Part) -> Result<Option<Commit>> {
    let (Some(branch), Some(base)) = (&part.branch, &part.base) else {
        return Ok(None);
    };
    let refs = repository.git().refs().await?;
    let copies: Vec<&str> = remote_copies(&refs, branch).collect();
    // The base itself may be gone, as after an amend.
    Ok(repository
        .fork_point(&base.id, &copies)
        .await
        .unwrap_or_default())
}
