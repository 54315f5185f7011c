//! Work that lies among the files of a person's checkout. The worker never writes to those.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail};

use super::{Changes, still_to_land};
use crate::checkout::merge::Difference;
use crate::checkout::snapshot::Snapshot;
use crate::checkout::{RawPath, Repository, lossy};
use crate::model::change::{Change, Part, Rework};
use crate::model::terms::Isolation;
use crate::model::text::{shell_word, some_of};

impl Changes<'_> {
    /// Why the change cannot be reworked in this way, if it cannot.
    pub fn obstacle_to(&self, change: &Change, rework: Rework) -> Option<String> {
        let gets_a_worktree = |part: &Part| {
            part.origin.is_own && self.terms_of(part).isolation == Isolation::Worktree
        };
        let stays = change
            .work()
            .find(|part| part.is_in_place && !gets_a_worktree(part))?;
        if rework == Rework::Rebase && change.work().any(gets_a_worktree) {
            return None;
        }
        let word = shell_word(change.task());
        Some(format!(
            "task {} worked among your files in {}, which the worker never writes to; release it with no flag, \
             or see what `agent-worker task reject {word}` says about taking its edits out",
            change.task(),
            stays.origin.top.display()
        ))
    }

    /// Fails if a file of the checkout at `top` lacks the work of one of these changes, of which the
    /// lowest comes first. Returns the ids of those that its HEAD has. git is called only if they
    /// have work there, since a run can do without it.
    pub async fn require_among_the_files(
        &self,
        changes: &[&Change],
        top: &Path,
    ) -> Result<Vec<String>> {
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
            // With no uncommitted edit left, its owner has committed it along with edits of their own.
            let own = checkout.edits_between(work.from, work.to).await?;
            let is_undone_above = own.keys().all(|path| edited_above.contains(path));
            if !is_undone_above && uncommitted(&checkout, work, &now).await?.is_empty() {
                committed.push(change.id().to_owned());
            }
            edited_above.extend(own.into_keys());
        }
        Ok(committed)
    }

    /// If the checkout has uncommitted edits of this part, they are saved as a patch. Returns the
    /// sentence that tells its owner how to take them out.
    pub async fn way_out(&self, change: &Change, part: &Part) -> Result<Option<String>> {
        let checkout = self.repository_of(change, part).await?;
        let now = Snapshot::take(&checkout, None).await?;
        if change
            .landing_of(part)
            .is_some_and(|landing| now.branch.as_ref() == Some(&landing.branch))
        {
            return Ok(None);
        }
        let work = still_to_land(&checkout, part, &now).await?;
        let mut paths = uncommitted(&checkout, work, &now).await?;
        if part.is_in_place {
            let missing = checkout.missing_from(work, &now.tree).await?;
            paths.retain(|path| !missing.contains_key(path));
        } else {
            // Only an accept that was cut short can have written it there.
            let differing = checkout.edits_between(work.to, &now.tree).await?;
            paths.retain(|path| !differing.contains_key(path));
        }
        if paths.is_empty() {
            return Ok(None);
        }
        let with_them = checkout.with_paths_from(work.from, work.to, &paths).await?;
        let edits = Difference {
            from: work.from,
            to: &with_them,
        };
        let patch = self.save_patch(change, part, &checkout, edits, "").await?;
        let command = apply_command(&checkout, "-R ", &patch);
        Ok(Some(format!(
            "Its edits are still among your files; `{command}` takes them out."
        )))
    }
}

fn apply_command(checkout: &Repository, flags: &str, patch: &Path) -> String {
    let [top, patch] = [checkout.top(), patch].map(|path| shell_word(&path.to_string_lossy()));
    format!("git -C {top} apply {flags}{patch}")
}

/// Those of the work's paths at which the files differ from HEAD.
async fn uncommitted(
    checkout: &Repository,
    work: Difference<'_>,
    now: &Snapshot,
) -> Result<Vec<RawPath>> {
    let mut own = checkout.edits_between(work.from, work.to).await?;
    let uncommitted = checkout.edits_between(&now.head_tree, &now.tree).await?;
    own.retain(|path, _| uncommitted.contains_key(path));
    Ok(own.into_keys().collect())
}
