//! Laying the changes of the tasks that a task follows below its own.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::{Changes, difference, unlanded};
use crate::git::Repository;
use crate::git::merge::Difference;
use crate::model::change::{Change, Commit, Part, State};
use crate::model::object_id::ObjectId;
use crate::model::text::{shell_word, some_of};

/// Where a worktree starts.
pub struct StartingPoint {
    pub base: Commit,
    /// The base, or a commit on it of the changes that it lacks. So a session's `git status` and
    /// `git diff` show only its own work.
    pub parent: Commit,
    /// The ids of the changes that the base has already.
    pub in_base: BTreeSet<String>,
    pub remarks: Vec<String>,
}

impl Changes<'_> {
    /// It fails if one of the `lower` changes does not merge onto `base`.
    pub async fn starting_point(
        &self,
        checkout: &Repository,
        base: Commit,
        lower: &[Change],
    ) -> Result<StartingPoint> {
        let mut tree = base.tree.clone();
        let mut in_base = BTreeSet::new();
        let mut laid = Vec::new();
        let mut remarks = Vec::new();
        for change in lower {
            let Some(part) = self.work_in(change.parts(), checkout.top()) else {
                continue;
            };
            if self.has_landed(change, part, &base.id, &base.tree).await? {
                in_base.insert(change.id().to_owned());
                continue;
            }
            if was_landed_with_edits(checkout, change, part, &base.tree).await? {
                in_base.insert(change.id().to_owned());
                remarks.push(format!(
                    "the change of task {} is taken to have landed by hand, with edits",
                    change.task()
                ));
                continue;
            }
            // By the rules of an accept, which would refuse what was built on another outcome.
            let merging = checkout.minding_moved_folders();
            tree = lay(&merging, change, part, &base.id, &tree).await?;
            laid.push(change.task());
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
        Ok(StartingPoint {
            base,
            parent,
            in_base,
            remarks,
        })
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
    if change.state() != State::Closed || checkout.merge(difference(part), tree).await?.is_clean() {
        return Ok(false);
    }
    let lines_from = async |from| {
        let stat = checkout.stat(Difference { from, to: tree }).await?;
        anyhow::Ok(stat.added + stat.removed)
    };
    Ok(lines_from(&part.result).await? < lines_from(&part.start).await?)
}

/// `tree`, with what the commit `tip` lacks of a part.
async fn lay(
    checkout: &Repository,
    change: &Change,
    part: &Part,
    tip: &ObjectId,
    tree: &ObjectId,
) -> Result<ObjectId> {
    let task = change.task();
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
