//! Taking changes out of the files of a checkout, and nobody else's edits with them.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{Changes, difference};
use crate::checkout::Repository;
use crate::checkout::snapshot::Snapshot;
use crate::checkout::worktree::{folder_name, unused_patch_path};
use crate::model::change::{Change, Part};
use crate::model::object_id::ObjectId;
use crate::model::text::some_of;

/// What is to be done to some checkouts. Nothing is, until it is carried out.
#[derive(Default)]
pub struct TakeOut(Vec<FromCheckout>);

struct FromCheckout {
    repository: Repository,
    now: Snapshot,
    staged: ObjectId,
    wanted_files: ObjectId,
    wanted_index: ObjectId,
}

impl TakeOut {
    /// Adds those of the change's parts that lie in this worker's checkouts. A change that lies on
    /// another has to be added before that.
    pub async fn add(&mut self, changes: &Changes<'_>, change: &Change) -> Result<()> {
        for part in change.work() {
            let Ok(top) = changes.top_of(part) else {
                continue;
            };
            if !changes.lies_in(part, &top) && !part.may_be_written {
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
            self.0[position].add(part, &change.task).await?;
        }
        Ok(())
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
            "the change of task {task} cannot be told from others' edits to {}",
            some_of(&part.mixed)
        );
        let repository = &self.repository;
        let undoing = difference(part).reversed();
        let files = repository.merge(undoing, &self.wanted_files).await?;
        // Where a file has no uncommitted edit, there is nothing of the task's left to take.
        let uncommitted = repository
            .edits_between(&self.now.head_tree, &self.wanted_files)
            .await?;
        ensure!(
            !files
                .conflicts
                .iter()
                .any(|path| uncommitted.contains_key(path)),
            "later edits to {} touch the lines of task {task}, or the next ones",
            files.named_conflicts()
        );
        self.wanted_files = repository
            .with_paths_from(&files.tree, &self.wanted_files, &files.conflicts)
            .await?;

        // What was staged of it must not go into the owner's next commit.
        let mut staged = repository
            .edits_between(&self.now.head_tree, &self.wanted_index)
            .await?;
        if !staged.is_empty() {
            let index = repository.merge(undoing, &self.wanted_index).await?;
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
            tracing::info!(
                "the earlier work of task {} is now {}",
                change.task,
                patch.display()
            );
        }
        take_out.carry_out().await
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
