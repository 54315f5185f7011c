//! Work that was done directly in a person's checkout. The worker itself never writes to those files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{Changes, still_to_land};
use crate::git::merge::Difference;
use crate::git::snapshot::Snapshot;
use crate::git::worktree::{folder_name, unused_patch_path};
use crate::git::{Repository, lossy};
use crate::model::change::{Change, Part, Rework};
use crate::model::control::{Control, TaskAction};
use crate::model::ids::{ChangeId, ObjectId};
use crate::model::terms::Isolation;
use crate::model::text::{shell_word, some_of};

impl Changes<'_> {
    /// Why the change cannot be reworked in this way, if it cannot.
    pub fn obstacle_to(&self, change: &Change, rework: Rework) -> Option<String> {
        if change.own_pull_request().is_some() {
            return None;
        }
        let gets_a_worktree = |part| self.gets_a_worktree(part);
        let stays = change
            .work()
            .find(|part| part.is_in_place && !gets_a_worktree(part))?;
        if rework == Rework::Rebase && change.work().any(gets_a_worktree) {
            return None;
        }
        let reject = Control::OnTask(TaskAction::Reject, change.task());
        Some(format!(
            "task {} worked among your files in {}, which the worker never writes to; send it back as it is, \
             or see what {} says about taking its edits out",
            change.task(),
            stays.origin.top.display(),
            self.resources.control(reject)
        ))
    }

    /// Fails if the files of the checkout at `top` lack the work of any of `changes` (lowest first). Returns the ids of
    /// the changes that HEAD contains. Calls git only if a change has work there, since a run does not require git.
    pub async fn require_present_in_checkout(
        &self,
        changes: &[&Change],
        top: &Path,
    ) -> Result<Vec<ChangeId>> {
        let mut committed = Vec::new();
        // A change may undo what one below it did.
        let mut edited_above = BTreeSet::new();
        for change in changes.iter().rev() {
            let Some(part) = self.work_in(change.parts(), top) else {
                continue;
            };
            let checkout = self.repository_of(change, part).await?;
            let now = Snapshot::take(&checkout, None).await?;
            if let Some(head) = now.commit()
                && self.has_landed(change, part, &head.id, &head.tree).await?
            {
                committed.push(change.id().to_owned());
                continue;
            }
            let work = still_to_land(&checkout, part, &now).await?;
            let mut missing = checkout.missing_from(work, &now.tree).await?;
            missing.retain(|path, _| !edited_above.contains(path));
            if !missing.is_empty() {
                let whole = checkout.edited_tree(&now.tree, &missing).await?;
                let lacking = Difference {
                    from: &now.tree,
                    to: &whole,
                };
                let patch = self
                    .save_patch(change, part, &checkout, lacking, ".missing")
                    .await?;
                bail!(
                    "the work of task {} is not among the files at {}; `{}` brings it back",
                    change.task(),
                    some_of(missing.keys().map(|path| lossy(path))),
                    apply_command(&checkout, "", &patch)
                );
            }
            // If none of its files has uncommitted edits, the owner has committed the change along with
            // their own edits.
            let own = checkout.edits_between(work.from, work.to).await?;
            let is_undone_above = own.keys().all(|path| edited_above.contains(path));
            let uncommitted = checkout.edits_between(&now.head_tree, &now.tree).await?;
            if !is_undone_above && !own.keys().any(|path| uncommitted.contains_key(path)) {
                committed.push(change.id().to_owned());
            }
            edited_above.extend(own.into_keys());
        }
        Ok(committed)
    }

    /// Whether the part was made in place, and its task's next run would have a worktree.
    pub fn will_move_to_worktree(&self, part: &Part) -> bool {
        part.is_in_place && self.gets_a_worktree(part)
    }

    fn gets_a_worktree(&self, part: &Part) -> bool {
        part.origin.is_own && self.terms_of(part).isolation == Isolation::Worktree
    }
}

/// The uncommitted edits that some changes have left in one checkout.
pub struct Leftovers {
    checkout: Repository,
    now: Snapshot,
    /// The checkout's files without those edits.
    without: ObjectId,
    /// The files in which later edits touch the same or adjacent lines.
    entangled: BTreeSet<String>,
    /// The folder in which to save the patch. `name` is the patch's name.
    patches: PathBuf,
    name: String,
}

impl Leftovers {
    /// Adds a part to the entry of `all` for its checkout. A change must be added before any change that it builds on.
    pub async fn add(
        all: &mut Vec<Self>,
        changes: &Changes<'_>,
        change: &Change,
        part: &Part,
    ) -> Result<()> {
        let checkout = changes.repository_of(change, part).await?;
        let position = all
            .iter()
            .position(|known| known.checkout.top() == checkout.top());
        let position = position.unwrap_or(all.len());
        if position == all.len() {
            let now = Snapshot::take(&checkout, None).await?;
            let name = folder_name(change.task(), &part.origin.top);
            let patches = changes.config().state.patches(&changes.org.name);
            all.push(Self {
                checkout,
                without: now.tree.clone(),
                now,
                entangled: BTreeSet::new(),
                patches,
                name,
            });
        }
        all[position].take_out(change, part).await
    }

    async fn take_out(&mut self, change: &Change, part: &Part) -> Result<()> {
        let Self { checkout, now, .. } = &*self;
        if change
            .landing_of(part)
            .is_some_and(|landing| now.branch.as_ref() == Some(&landing.branch))
        {
            return Ok(());
        }
        let work = still_to_land(checkout, part, now).await?;
        let mut paths = checkout.edits_between(work.from, work.to).await?;
        let uncommitted = checkout
            .edits_between(&now.head_tree, &self.without)
            .await?;
        // If the change was made in a worktree, only an interrupted accept can have written its edits here.
        paths.retain(|path, entry| {
            uncommitted
                .get(path)
                .is_some_and(|on_disk| part.is_in_place || on_disk == entry)
        });
        if paths.is_empty() {
            return Ok(());
        }
        let undone = checkout.merge(work.reversed(), &self.without).await?;
        let (entangled, free): (Vec<_>, Vec<_>) = paths
            .into_keys()
            .partition(|path| undone.conflicts.contains(path));
        self.without = checkout
            .with_paths_from(&self.without, &undone.tree, &free)
            .await?;
        self.entangled
            .extend(entangled.iter().map(|path| lossy(path)));
        Ok(())
    }

    /// Saves the edits as a patch. Returns the sentences that tell the owner how to remove them.
    pub async fn removal_instructions(&self) -> Result<Vec<String>> {
        let mut sentences = Vec::new();
        if self.without != self.now.tree {
            let patch = unused_patch_path(&self.patches, &self.name)?;
            self.checkout
                .write_patch(&self.without, &self.now.tree, &patch)
                .await?;
            let command = apply_command(&self.checkout, "-R ", &patch);
            sentences.push(format!(
                "The edits are still among your files; `{command}` takes them out."
            ));
        }
        if !self.entangled.is_empty() {
            let paths = some_of(&self.entangled);
            sentences.push(format!(
                "In {paths}, later edits touch the same lines, so take those out by hand."
            ));
        }
        Ok(sentences)
    }
}

fn apply_command(checkout: &Repository, flags: &str, patch: &Path) -> String {
    let [top, patch] = [checkout.top(), patch].map(|path| shell_word(&path.to_string_lossy()));
    format!("git -C {top} apply {flags}{patch}")
}
