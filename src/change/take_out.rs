//! Taking changes out of the files of a checkout, and nobody else's edits with them.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::Changes;
use super::carry::still_to_land;
use crate::checkout::Repository;
use crate::checkout::snapshot::Snapshot;
use crate::checkout::worktree::{folder_name, unused_patch_path};
use crate::model::change::{Change, Part};
use crate::model::object_id::ObjectId;
use crate::model::stack::landing_order;
use crate::model::text::some_of;

/// What is to be done to some checkouts. Nothing is, until it is carried out.
#[derive(Default)]
pub struct TakeOut(Vec<FromCheckout>);

/// A change cannot be taken out without touching others' edits.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Entangled(String);

struct FromCheckout {
    repository: Repository,
    now: Snapshot,
    staged: ObjectId,
    wanted_files: ObjectId,
    wanted_index: ObjectId,
}

impl TakeOut {
    /// Adds those of the change's parts that lie in this worker's checkouts. A change that lies on
    /// another has to be added before that. Returns whether any file has some of it.
    pub async fn add(&mut self, changes: &Changes<'_>, change: &Change) -> Result<bool> {
        let mut is_in_the_files = false;
        for part in change.work() {
            let Ok(top) = changes.top_of(part) else {
                continue;
            };
            // A rejected one may have come back, as out of a stash.
            let may_be_back = change.is_rejected() && part.is_in_place;
            if !changes.lies_in(part, &top) && !part.may_be_written && !may_be_back {
                continue;
            }
            let known = self
                .0
                .iter()
                .position(|checkout| checkout.repository.top() == top);
            let position = known.unwrap_or(self.0.len());
            let repository = changes.repository_of(change, part).await?;
            if known.is_none() {
                self.0.push(FromCheckout::new(repository).await?);
            }
            let checkout = &mut self.0[position];
            let before = checkout.wanted_files.clone();
            checkout.add(part, &change.task).await?;
            is_in_the_files |= checkout.wanted_files != before;
        }
        Ok(is_in_the_files)
    }

    /// The checkouts whose files it changes.
    pub fn tops(&self) -> Vec<PathBuf> {
        let changing = self
            .0
            .iter()
            .filter(|checkout| checkout.wanted_files != checkout.now.tree);
        changing
            .map(|checkout| checkout.repository.top().to_owned())
            .collect()
    }

    pub async fn carry_out(&self) -> Result<()> {
        for FromCheckout {
            repository,
            now,
            wanted_files,
            ..
        } in &self.0
        {
            repository.ensure_room(&now.tree, wanted_files).await?;
        }
        for FromCheckout {
            repository,
            now,
            staged,
            wanted_files,
            wanted_index,
        } in &self.0
        {
            repository.switch_files(&now.tree, wanted_files).await?;
            crate::kill_point::pass();
            repository
                .restage(staged, wanted_index, &now.head_tree)
                .await?;
        }
        Ok(())
    }
}

impl FromCheckout {
    async fn new(repository: Repository) -> Result<Self> {
        let now = Snapshot::take(&repository, None).await?;
        let staged = repository.staged_tree(&now.head_tree).await?;
        Ok(Self {
            wanted_files: now.tree.clone(),
            wanted_index: staged.clone(),
            repository,
            now,
            staged,
        })
    }

    async fn add(&mut self, part: &Part, task: &str) -> Result<()> {
        ensure!(
            part.mixed.is_empty(),
            Entangled(format!(
                "the change of task {task} cannot be told from others' edits to {}",
                some_of(&part.mixed)
            ))
        );
        let repository = &self.repository;
        let work = still_to_land(repository, part, &self.now).await?;
        let files = repository
            .without(
                work,
                &self.wanted_files,
                part.base.as_ref(),
                &self.now.head_tree,
            )
            .await?;
        ensure!(
            files.is_clean(),
            Entangled(format!(
                "later edits to {} touch the lines of task {task}, or the next ones",
                files.named_conflicts()
            ))
        );
        self.wanted_files = files.tree;

        // What was staged of it must not go into the owner's next commit.
        let mut staged = repository
            .edits_between(&self.now.head_tree, &self.wanted_index)
            .await?;
        if !staged.is_empty() {
            let index = repository
                .merge(work.reversed(), &self.wanted_index)
                .await?;
            staged.retain(|path, _| !index.conflicts.contains(path));
            let paths: Vec<_> = staged.into_keys().collect();
            self.wanted_index = repository
                .with_paths_from(&self.wanted_index, &index.tree, &paths)
                .await?;
        }
        Ok(())
    }
}

impl Changes<'_> {
    /// For a task that starts again from nothing. Its change is saved as a patch, and taken out of
    /// this worker's checkouts.
    pub async fn put_away(&self, change: &Change) -> Result<()> {
        let mut take_out = TakeOut::default();
        take_out.add(self, change).await?;
        let patches = self.config.state.patches(&self.org.name);
        for part in change.work() {
            let patch = unused_patch_path(&patches, &folder_name(&change.task, &part.origin.top))?;
            let reader = self.reader_of(change, part).await?;
            reader
                .write_patch(&part.start, &part.result, &patch)
                .await?;
            reader
                .save_beside_patch(part.payloads.as_ref(), &patch)
                .await?;
            tracing::info!(
                "the earlier work of task {} is now {}",
                change.task,
                patch.display()
            );
        }
        take_out.carry_out().await
    }

    /// Before a task is reworked in place. The changes above it would otherwise become part of its
    /// own wherever they touch. They are stale from then on, and a rebase brings them back.
    pub async fn take_out_those_above(&self, change: &Change) -> Result<()> {
        let mut above = self
            .store
            .undecided_changes(&self.org.name, Timestamp::UNIX_EPOCH)
            .await?;
        above.retain(|other| {
            other
                .stacked_on()
                .any(|lower| lower.claim_key == change.claim_key)
                && other.work().any(|part| !part.lies_in.is_empty())
        });
        let order = landing_order(&above.iter().collect::<Vec<_>>());
        for position in order.into_iter().rev() {
            let upper = &mut above[position];
            let mut take_out = TakeOut::default();
            match take_out.add(self, upper).await {
                Ok(_) => {}
                // One that others have built on stays, and so do those below it.
                Err(error) if error.is::<Entangled>() => break,
                Err(error) => return Err(error),
            }
            take_out.carry_out().await?;
            self.note_taken_out(upper);
            self.save(upper).await?;
        }
        Ok(())
    }

    /// Notes that a change has been taken out of this worker's checkouts.
    pub fn note_taken_out(&self, change: &mut Change) {
        for part in &mut change.parts {
            if let Ok(top) = self.top_of(part) {
                part.lies_in.remove(&self.config.checkout_key(&top));
                part.may_be_written = false;
            }
        }
    }
}
