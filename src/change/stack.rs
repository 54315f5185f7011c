//! Building a task's starting point, by applying the changes of the tasks that it follows to the base commit.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::landed::is_nearer_to_result;
use super::{Changes, difference, unlanded};
use crate::git::Repository;
use crate::model::change::{Change, Commit, Part, State};
use crate::model::control::{Control, TaskAction, as_command};
use crate::model::ids::{ChangeId, ObjectId};
use crate::model::text::some_of;

/// Where a worktree starts.
pub struct StartingPoint {
    pub base: Commit,
    /// The base, or a commit on top of it with the lower changes that it lacks. That way a session's
    /// `git status` and `git diff` show only its own work.
    pub parent: Commit,
    /// The ids of the changes that the base has already.
    pub in_base: BTreeSet<ChangeId>,
    pub remarks: Vec<String>,
}

impl Changes<'_> {
    /// Applies the `lower` changes to `base`. Fails if one of them does not merge.
    pub async fn starting_point(
        &self,
        checkout: &Repository,
        base: Commit,
        lower: &[Change],
    ) -> Result<StartingPoint> {
        let mut tree = base.tree.clone();
        let mut in_base = BTreeSet::new();
        let mut applied = Vec::new();
        let mut remarks = Vec::new();
        for change in lower {
            let Some(part) = self.work_in(change.parts(), checkout.top()) else {
                continue;
            };
            if self.has_landed(change, part, &base.id, &base.tree).await? {
                // The base may be the head of its pull request, which has yet to be merged.
                if !change.has_an_open_pull_request() {
                    in_base.insert(change.id().to_owned());
                }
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
            // Merge by the same rules as an accept, which would refuse work that was built on a different merge result.
            let merging = checkout.with_directory_rename_conflicts();
            tree = apply_change(&merging, change, part, &base.id, &tree).await?;
            applied.push(change.task());
        }
        let parent = if applied.is_empty() {
            base.clone()
        } else {
            let message = format!(
                "The change of task {}, which has yet to land\n",
                some_of(applied)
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

/// Guesses whether a change that was closed without an accept was committed by hand, with edits. Such a
/// change conflicts with `tree`, and `tree` is closer to its result than to its start.
async fn was_landed_with_edits(
    checkout: &Repository,
    change: &Change,
    part: &Part,
    tree: &ObjectId,
) -> Result<bool> {
    if change.state() != State::Closed || checkout.merge(difference(part), tree).await?.is_clean() {
        return Ok(false);
    }
    is_nearer_to_result(checkout, part, tree).await
}

/// Applies to `tree` the piece of `part` that the commit `tip` lacks.
async fn apply_change(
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
            None => {
                let rebase = as_command(Control::OnTask(TaskAction::Rebase, task));
                format!("{rebase} fixes that")
            }
        };
        bail!("it follows task {task}, whose change has conflicts in {conflicts}; {advice}");
    }
    checkout.restore_payloads(part.payloads.as_ref()).await?;
    Ok(merged.tree)
}
