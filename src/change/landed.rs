//! Whether a branch has a change. Only git can tell, since a person may move a branch at any time.

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};

use super::{Changes, unlanded};
use crate::git::Repository;
use crate::git::merge::Difference;
use crate::model::change::{Change, Event, Landing, Part};
use crate::model::ids::ObjectId;

impl Changes<'_> {
    /// Whether the commit `tip` contains this part of the change, however it got there. `tree` is the
    /// tip's tree, or one that is about to be committed on top of it.
    pub async fn has_landed(
        &self,
        change: &Change,
        part: &Part,
        tip: &ObjectId,
        tree: &ObjectId,
    ) -> Result<bool> {
        if change.is_pruned() {
            return Ok(change.is_accepted());
        }
        let repository = self.checkout_of(part).await?;
        let landed = change.landing_of(part).map(|landing| &landing.commit);
        let pull = change.pull_request_in(&part.origin);
        if let Some(commit) = landed.or(pull.map(|pull| &pull.sent.head.id))
            && (repository.history_contains(tip, commit).await?
                || commit_with_trailer(&repository, change, tip)
                    .await?
                    .is_some())
        {
            return Ok(true);
        }
        self.repository_of(change, part).await?;
        let work = unlanded(&repository, part, tip).await?.difference;
        let merged = repository.merge(work, tree).await?;
        if merged.is_clean() {
            return Ok(merged.tree == *tree);
        }
        // A person has said that its branch was merged, perhaps by a squash with edits.
        let is_said_to_be_merged =
            change.is_accepted() && pull.is_some_and(|pull| pull.merged_as.is_none());
        Ok(is_said_to_be_merged && is_nearer_to_result(&repository, part, tree).await?)
    }

    /// The change without the landings that its branches lack: those that a killed or refused accept
    /// recorded but never carried out, and those that a person has undone. Nothing is stored.
    pub async fn without_undone_landings(&self, change: &Change) -> Result<Change> {
        let mut corrected = change.clone();
        for event in self.undone_landings(change).await? {
            corrected = corrected.apply(event, Timestamp::now())?;
        }
        Ok(corrected)
    }

    pub async fn undone_landings(&self, change: &Change) -> Result<Vec<Event>> {
        let mut undone = Vec::new();
        for part in change.work() {
            let Some(landing) = change.landing_of(part) else {
                continue;
            };
            let is_there = if change.is_accepted() {
                self.is_still_landed(change, part, landing).await?
            } else {
                self.has_happened(change, part, landing).await?
            };
            if !is_there {
                undone.push(Event::NotLanded(part.origin.top.clone()));
            }
        }
        Ok(undone)
    }

    async fn has_happened(&self, change: &Change, part: &Part, landing: &Landing) -> Result<bool> {
        let repository = self.checkout_of(part).await?;
        let has_happened = match repository.branch_tip(&landing.branch).await? {
            Some(tip) => {
                repository
                    .history_contains(&tip.id, &landing.commit)
                    .await?
            }
            None => false,
        };
        ensure!(
            has_happened || self.is_here(part, landing),
            "an accept of task {} was begun in {}; accept or reject it there",
            change.task(),
            landing.checkout
        );
        Ok(has_happened)
    }

    /// Whether a landing is still on a branch, even if rebased, squashed or merged. True if this worker cannot tell.
    async fn is_still_landed(
        &self,
        change: &Change,
        part: &Part,
        landing: &Landing,
    ) -> Result<bool> {
        if change.is_pruned() || landing.is_remote() || !self.is_here(part, landing) {
            return Ok(true);
        }
        let repository = self.checkout_of(part).await?;
        let branches = repository.branches().await?;
        let mut names: Vec<String> = landing
            .forked_from
            .iter()
            .chain([&landing.branch])
            .cloned()
            .collect();
        // Its branch may have been merged into another, and then deleted.
        if !branches.contains_key(&landing.branch) {
            names.extend(repository.branch_with(&landing.commit).await?);
            names.extend(repository.current_branch().await?);
        }
        for tip in names.iter().filter_map(|name| branches.get(name)) {
            if self.has_landed(change, part, &tip.id, &tip.tree).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether this worker has the checkout in which the landing was made.
    fn is_here(&self, part: &Part, landing: &Landing) -> bool {
        let Ok(top) = self.top_of(part) else {
            return false;
        };
        !self.store().is_shared() || landing.checkout == self.config().checkout_key(&top)
    }
}

/// The newest commit in the history of `tip` that has the change's trailer.
pub async fn commit_with_trailer(
    repository: &Repository,
    change: &Change,
    tip: &ObjectId,
) -> Result<Option<ObjectId>> {
    // An earlier change of the same task has the same trailer. git counts whole seconds.
    let since = change.began_at() - SignedDuration::from_secs(1);
    repository
        .commit_with_line(tip, &change.trailer(), since)
        .await
}

/// Whether `tree` differs from the part's result by fewer lines than from its start.
pub(super) async fn is_nearer_to_result(
    repository: &Repository,
    part: &Part,
    tree: &ObjectId,
) -> Result<bool> {
    let lines_from = async |from| {
        let stat = repository.stat(Difference { from, to: tree }).await?;
        anyhow::Ok(stat.added + stat.removed)
    };
    Ok(lines_from(&part.result).await? < lines_from(&part.start).await?)
}
