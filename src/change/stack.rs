//! Laying the changes of the tasks that a task follows below its own.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use jiff::SignedDuration;

use super::{Changes, difference, unlanded};
use crate::checkout::Repository;
use crate::checkout::merge::Difference;
use crate::checkout::snapshot::Snapshot;
use crate::model::change::{Change, Commit, Part};
use crate::model::object_id::ObjectId;
use crate::model::text::{shell_word, some_of};

/// Where a worktree starts.
pub struct Footing {
    pub base: Commit,
    /// The base, or a commit on it of the changes that it lacks. So a session's `git status` and
    /// `git diff` show only its own work.
    pub parent: Commit,
    /// The claim keys of the changes that the base has already.
    pub in_base: BTreeSet<String>,
    pub remarks: Vec<String>,
}

impl Changes<'_> {
    /// The `direct` changes and all that they lie on, the lowest first. Those with nothing to lay
    /// are left out.
    pub async fn with_foundations(&self, direct: Vec<Change>) -> Result<Vec<Change>> {
        let mut all: Vec<Change> = Vec::new();
        let mut seen = BTreeSet::new();
        for change in direct {
            for foundation in &change.foundations {
                if seen.insert(foundation.claim_key.clone()) {
                    all.extend(self.store.change(&foundation.claim_key).await?);
                }
            }
            if seen.insert(change.claim_key.clone()) {
                all.push(change);
            }
        }
        all.retain(|change| !change.is_empty() && !change.is_pruned);
        Ok(all)
    }

    /// Whether the commit `tip` has a part of this change, however it got there. `tree` is the
    /// tip's, or one that is about to be committed on it.
    pub async fn has_landed(
        &self,
        change: &Change,
        part: &Part,
        tip: &ObjectId,
        tree: &ObjectId,
    ) -> Result<bool> {
        if change.is_pruned {
            return Ok(change.is_accepted());
        }
        let repository = self.open(&self.top_of(part)?).await?;
        if let Some(landing) = &part.landing {
            // An earlier change of the same task has the same trailer. git counts whole seconds.
            let since = change.began_at - SignedDuration::from_secs(1);
            if repository.has_in_history(tip, &landing.commit).await?
                || repository
                    .has_message_line(tip, &change.trailer(), since)
                    .await?
            {
                return Ok(true);
            }
        }
        self.repository_of(change, part).await?;
        let work = unlanded(&repository, part, tip).await?.difference;
        let merged = repository.merge(work, tree).await?;
        Ok(merged.is_clean() && merged.tree == *tree)
    }

    /// It fails if one of the `lower` changes does not merge onto `base`.
    pub async fn footing(
        &self,
        checkout: &Repository,
        base: Commit,
        lower: &[Change],
    ) -> Result<Footing> {
        let mut tree = base.tree.clone();
        let mut in_base = BTreeSet::new();
        let mut laid = Vec::new();
        let mut remarks = Vec::new();
        for change in lower {
            let Some(part) = self.work_in(change, checkout) else {
                continue;
            };
            if self.has_landed(change, part, &base.id, &base.tree).await? {
                in_base.insert(change.claim_key.clone());
                continue;
            }
            if was_landed_with_edits(checkout, change, part, &base.tree).await? {
                in_base.insert(change.claim_key.clone());
                remarks.push(format!(
                    "the change of task {} is taken to have landed by hand, with edits",
                    change.task
                ));
                continue;
            }
            // By the rules of an accept, which would refuse what was built on another outcome.
            let merging = checkout.minding_moved_folders();
            tree = lay(&merging, change, part, &base.id, &tree).await?;
            laid.push(change.task.as_str());
        }
        let parent = if laid.is_empty() {
            base.clone()
        } else {
            let message = format!(
                "The change of task {}, which has yet to land\n",
                some_of(laid)
            );
            checkout.detached_commit(&tree, &base, &message).await?
        };
        Ok(Footing {
            base,
            parent,
            in_base,
            remarks,
        })
    }

    /// Writes to the checkout's files those of the `lower` changes that they lack. Returns the
    /// claim keys of those that its HEAD has.
    pub async fn lay_in_place(
        &self,
        checkout: &Repository,
        lower: &mut [Change],
    ) -> Result<BTreeSet<String>> {
        let mut in_base = BTreeSet::new();
        let now = Snapshot::take(checkout, None).await?;
        let mut files = now.tree.clone();
        for change in lower {
            let Some(part) = self.work_in(change, checkout) else {
                continue;
            };
            // Before the first commit no change can have landed, and all lie here.
            let Some(head) = now.commit() else {
                continue;
            };
            if self.has_landed(change, part, &head.id, &head.tree).await? {
                in_base.insert(change.claim_key.clone());
                continue;
            }
            let lies_here = self.lies_in(part, checkout.top());
            if lies_here && has_uncommitted_edits(checkout, part, &now).await? {
                let work = unlanded(checkout, part, &head.id).await?.difference;
                let whole = checkout.with_missing(work, &files).await?;
                checkout.switch_files(&files, &whole).await?;
                files = whole;
                continue;
            }
            if lies_here && !checkout.merge(difference(part), &files).await?.is_clean() {
                // Its owner has committed it by hand, with edits of their own.
                in_base.insert(change.claim_key.clone());
                continue;
            }
            let with_it = lay(checkout, change, part, &head.id, &files).await?;
            checkout.switch_files(&files, &with_it).await?;
            files = with_it;
            if let Some(position) = self.position_in(change, checkout.top()) {
                change.parts[position]
                    .lies_in
                    .insert(self.config.checkout_key(checkout.top()));
                self.save(change).await?;
            }
        }
        Ok(in_base)
    }

    /// The change's part in this checkout, unless that changes nothing.
    pub fn work_in<'c>(&self, change: &'c Change, checkout: &Repository) -> Option<&'c Part> {
        let part = &change.parts[self.position_in(change, checkout.top())?];
        Some(part).filter(|part| !part.is_empty())
    }
}

/// Whether a task that was closed with no accept has been committed by hand and touched up. Its
/// change then conflicts with `tree`, which is nearer to its result than to its start.
async fn was_landed_with_edits(
    checkout: &Repository,
    change: &Change,
    part: &Part,
    tree: &ObjectId,
) -> Result<bool> {
    let is_only_closed = change.closed_at.is_some() && change.resolution.is_none();
    if !is_only_closed || checkout.merge(difference(part), tree).await?.is_clean() {
        return Ok(false);
    }
    let lines_from = async |from| {
        let stat = checkout.stat(Difference { from, to: tree }).await?;
        anyhow::Ok(stat.added + stat.removed)
    };
    Ok(lines_from(&part.result).await? < lines_from(&part.start).await?)
}

/// Whether any of the part's files differs from HEAD.
async fn has_uncommitted_edits(checkout: &Repository, part: &Part, now: &Snapshot) -> Result<bool> {
    let own = checkout.edits_between(&part.start, &part.result).await?;
    let uncommitted = checkout.edits_between(&now.head_tree, &now.tree).await?;
    Ok(own.keys().any(|path| uncommitted.contains_key(path)))
}

/// `tree`, with what the commit `tip` lacks of a part.
async fn lay(
    checkout: &Repository,
    change: &Change,
    part: &Part,
    tip: &ObjectId,
    tree: &ObjectId,
) -> Result<ObjectId> {
    let task = &change.task;
    ensure!(
        !change.is_rejected(),
        "it follows task {task}, which was rejected"
    );
    let work = unlanded(checkout, part, tip).await?.difference;
    let merged = checkout.merge(work, tree).await;
    let merged = merged.with_context(|| format!("cannot merge the change of task {task}"))?;
    let conflicts = match &part.unmerged {
        Some(unmerged) => some_of(&unmerged.paths),
        None => merged.named_conflicts(),
    };
    if !conflicts.is_empty() {
        let advice = match change.landing() {
            Some(landing) => format!("merge its branch {} first", landing.branch),
            None => format!(
                "`agent-worker task release {} --rebase` mends that",
                shell_word(task)
            ),
        };
        bail!("it follows task {task}, whose change has conflicts in {conflicts}; {advice}");
    }
    checkout.restore_payloads(part.payloads.as_ref()).await?;
    Ok(merged.tree)
}
