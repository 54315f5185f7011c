//! Merging a change with its pull request's branch, and that branch with its base. No branch moves, and no history is
//! rewritten: whatever happens to a pull request is a further commit on its head.

use anyhow::{Context, Result};

use super::{Changes, difference};
use crate::git::Repository;
use crate::git::merge::{Difference, Merged};
use crate::model::change::{Change, Commit, Part, Unmerged, Unsent};
use crate::model::ids::ObjectId;
use crate::model::pull_request::{BaseMerge, PullRequest, RemoteBranch, Sent};

/// A pull request below another.
pub struct Lower {
    pub pull: PullRequest,
    /// The commit of its branch from which the branch above it was started.
    forked_at: ObjectId,
}

/// A pull request's two branches, as they were last fetched.
pub struct Branches {
    pub head: Commit,
    /// The branch that it should be merged into. Once the pull request below is merged, this is that one's base.
    pub target: RemoteBranch,
    pub target_tip: Commit,
    /// The merged pull requests below it, the nearest first.
    merged_below: Vec<Lower>,
    /// Whether the forge wants the base merged into it.
    is_behind: bool,
}

/// What a pull request's head gains when a change is sent.
pub struct Update {
    /// A commit of the base branch, to be merged.
    pub merges: Option<ObjectId>,
    /// The result of that merge alone, unless a session had to resolve its conflicts.
    pub merge_tree: Option<ObjectId>,
    pub result: Merged,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "its branch was merged with its base or rewritten, after a session had resolved its conflicts"
)]
pub struct OutdatedResolution;

/// What a run on a pull request begins with.
pub struct Resumption {
    /// All of the work, as the difference from a commit of the base branch.
    pub part: Part,
    pub sent: Sent,
}

fn merged_ones(below: Vec<Lower>) -> Vec<Lower> {
    let below = below.into_iter();
    below
        .take_while(|lower| lower.pull.merged_as.is_some())
        .collect()
}

fn target_of<'a>(pull: &'a PullRequest, merged_below: &'a [Lower]) -> &'a RemoteBranch {
    let mut target = &pull.route.base;
    for Lower { pull: lower, .. } in merged_below {
        if target.name == lower.route.head.name {
            target = &lower.route.base;
        }
    }
    target
}

/// The pull request's head as this checkout knows it. Not every checkout keeps a copy of a branch that it pushes.
async fn known_head(repository: &Repository, pull: &PullRequest) -> Result<Commit> {
    let known = repository.known_tip(&pull.route.head).await?;
    Ok(known.unwrap_or_else(|| pull.sent.head.clone()))
}

impl Changes<'_> {
    /// The pull requests below `pull`, the nearest first.
    pub async fn pull_requests_below(&self, pull: &PullRequest) -> Result<Vec<Lower>> {
        let mut all = Vec::new();
        let mut next = pull.below.clone();
        let mut seen = Vec::new();
        while let Some(below) = next.take().filter(|below| !seen.contains(&below.change)) {
            let change = self.store().change_by_id(&below.change).await?;
            if let Some(lower) = change
                .as_ref()
                .and_then(|change| change.pull_request_in(&pull.origin))
            {
                next = lower.below.clone();
                all.push(Lower {
                    pull: lower.clone(),
                    forked_at: below.commit,
                });
            }
            seen.push(below.change);
        }
        Ok(all)
    }

    /// Fetches all that [`Self::branches_of`] reads. Returns `false` if the pull request's own branch is gone.
    pub async fn fetch_branches(
        &self,
        repository: &Repository,
        pull: &PullRequest,
    ) -> Result<bool> {
        let has_its_branch = repository.fetch_branch(&pull.route.head).await?.is_some();
        let merged_below = merged_ones(self.pull_requests_below(pull).await?);
        repository
            .fetch_branch(target_of(pull, &merged_below))
            .await?;
        for Lower { pull: lower, .. } in &merged_below {
            if let Some(status) = &lower.status
                && repository
                    .known_pull_request(status.number)
                    .await?
                    .is_none()
            {
                repository
                    .fetch_pull_request(&lower.route.base, status.number)
                    .await?;
            }
        }
        Ok(has_its_branch)
    }

    pub async fn branches_of(
        &self,
        repository: &Repository,
        pull: &PullRequest,
    ) -> Result<Branches> {
        let merged_below = merged_ones(self.pull_requests_below(pull).await?);
        let target = target_of(pull, &merged_below).clone();
        let target_tip = repository.known_tip(&target).await?;
        Ok(Branches {
            head: known_head(repository, pull).await?,
            target_tip: target_tip.with_context(|| {
                format!(
                    "{target}, the base of {}, has not been fetched",
                    pull.name()
                )
            })?,
            target,
            merged_below,
            is_behind: pull.open_status().is_some_and(|status| status.is_behind),
        })
    }

    /// Where work on top of the changes `below` starts, if that is not the local branch whose tip is `local`: at the head
    /// of an open pull request, or at a remote trunk with a merge that has not been pulled.
    pub async fn remote_start(
        &self,
        repository: &Repository,
        below: &[Change],
        local: Option<&ObjectId>,
    ) -> Result<Option<(String, Commit)>> {
        for (lower, pull) in self.pull_requests_among(repository, below).rev() {
            if !lower.is_accepted() {
                let head = known_head(repository, pull).await?;
                return Ok(Some((pull.route.head.name.clone(), head)));
            }
            let (Some(merge), Some(trunk)) = (
                &pull.merged_as,
                repository.known_tip(&pull.route.base).await?,
            ) else {
                continue;
            };
            let is_pulled = match local {
                Some(local) => repository.history_contains(local, merge).await?,
                None => false,
            };
            if !is_pulled && repository.history_contains(&trunk.id, merge).await? {
                return Ok(Some((pull.route.base.name.clone(), trunk)));
            }
        }
        Ok(None)
    }

    /// Fetches all that [`Self::remote_start`] reads.
    pub async fn fetch_below(&self, repository: &Repository, below: &[Change]) -> Result<()> {
        for (lower, pull) in self.pull_requests_among(repository, below) {
            let route = &pull.route;
            let branch = if lower.is_accepted() {
                &route.base
            } else {
                &route.head
            };
            repository.fetch_branch(branch).await?;
        }
        Ok(())
    }

    /// Those of `changes` that have an open or a merged pull request in this repository, each with it.
    pub fn pull_requests_among<'c>(
        &self,
        repository: &Repository,
        changes: &'c [Change],
    ) -> impl DoubleEndedIterator<Item = (&'c Change, &'c PullRequest)> {
        changes.iter().filter_map(move |change| {
            let part = self.work_in(change.parts(), repository.top())?;
            let pull = change.pull_request_in(&part.origin)?;
            let is_open = !pull.has_ended && change.state().is_undecided();
            let is_merged = pull.merged_as.is_some() && change.is_accepted();
            (is_open || is_merged).then_some((change, pull))
        })
    }
}

impl Branches {
    pub fn has_merged_below(&self) -> bool {
        !self.merged_below.is_empty()
    }

    /// The commits of lower pull requests whose work `base` got by a squash or a rebase, which `head` has yet to see.
    async fn squashed(
        &self,
        repository: &Repository,
        head: &Commit,
        base: &Commit,
    ) -> Result<Vec<ObjectId>> {
        let mut squashed = Vec::new();
        for Lower { pull, forked_at } in &self.merged_below {
            let Some(merge) = &pull.merged_as else {
                continue;
            };
            if !repository.history_contains(&base.id, merge).await?
                || repository.history_contains(&head.id, merge).await?
                || repository.history_contains(&base.id, forked_at).await?
            {
                continue;
            }
            // The upper branch may have merged later commits of the lower one, which may in turn have been rewritten.
            for id in [forked_at, &pull.sent.head.id] {
                squashed.extend(
                    repository
                        .commit(&id.to_string())
                        .await?
                        .map(|commit| commit.id),
                );
            }
            if let Some(status) = &pull.status {
                squashed.extend(
                    repository
                        .known_pull_request(status.number)
                        .await?
                        .map(|commit| commit.id),
                );
            }
        }
        Ok(squashed)
    }

    async fn merge(&self, repository: &Repository, head: &Commit, base: &Commit) -> Result<Merged> {
        let squashed = self.squashed(repository, head, base).await?;
        repository.merge_base_into(head, base, &squashed).await
    }

    /// The head, merged with the newest commit of its target.
    pub async fn merge_target(&self, repository: &Repository) -> Result<Merged> {
        self.merge(repository, &self.head, &self.target_tip).await
    }

    /// Whether the target has to be merged into the head, even if the two do not conflict.
    pub async fn must_catch_up(&self, repository: &Repository) -> Result<bool> {
        if repository
            .history_contains(&self.head.id, &self.target_tip.id)
            .await?
        {
            return Ok(false);
        }
        Ok(self.is_behind
            || !self
                .squashed(repository, &self.head, &self.target_tip)
                .await?
                .is_empty())
    }

    /// Applies what `part` has not sent to the head, which others may have moved. First it merges the commit of the base on
    /// which the part was made or else, with `catches_up`, the newest one.
    pub async fn update(
        &self,
        repository: &Repository,
        part: &Part,
        sent: &Sent,
        catches_up: bool,
    ) -> Result<Update> {
        let head = &self.head;
        let mut base = match &sent.merge {
            Some(merge) => {
                let found = repository.commit(&merge.base.to_string()).await?;
                Some(found.with_context(|| {
                    format!(
                        "{} no longer has commit {}",
                        self.target,
                        merge.base.short()
                    )
                })?)
            }
            None => catches_up.then(|| self.target_tip.clone()),
        };
        if let Some(commit) = &base
            && repository.history_contains(&head.id, &commit.id).await?
        {
            base = None;
        }
        let mut update = Update {
            merges: base.as_ref().map(|base| base.id.clone()),
            merge_tree: None,
            result: Merged::clean(&head.tree),
        };

        if sent.merge.as_ref().is_some_and(|merge| merge.had_conflicts) {
            // The difference below holds all that the old head lacked of the base. On a head that has taken in another
            // commit of the base, it would bring back what the base has since undone.
            let fork_of =
                async |head: &Commit| repository.merge_base(&head.id, &self.target_tip.id).await;
            let is_alike = repository.history_contains(&head.id, &sent.head.id).await?
                && fork_of(head).await? == fork_of(&sent.head).await?;
            if !is_alike {
                return Err(OutdatedResolution.into());
            }
            let own_base = part.base.as_ref().context("it has no base commit")?;
            let without_setup = repository.merge(difference(part), &own_base.tree).await?;
            let resolution = Difference {
                from: &sent.head.tree,
                to: &without_setup.tree,
            };
            update.result = repository.merge(resolution, &head.tree).await?;
            update.result.conflicts.extend(without_setup.conflicts);
            return Ok(update);
        }
        if let Some(base) = &base {
            update.result = self.merge(repository, head, base).await?;
            update.merge_tree = Some(update.result.tree.clone());
        }
        if let Some(unsent) = part.unsent.as_ref().filter(|_| part.result != sent.tree) {
            let work = Difference {
                from: &unsent.start,
                to: &part.result,
            };
            let mut applied = repository.merge(work, &update.result.tree).await?;
            applied.conflicts.append(&mut update.result.conflicts);
            update.result = applied;
        }
        Ok(update)
    }

    /// The files for a run: the head, with `update` if there is one. The target is merged too if it has to be, if it
    /// conflicts, or with `rebases`. `part` is the part so far, or an empty one.
    pub async fn resume(
        &self,
        repository: &Repository,
        part: &Part,
        update: Option<Update>,
        rebases: bool,
    ) -> Result<Resumption> {
        let mut conflicts = Vec::new();
        let mut own = self.head.clone();
        let mut unmerged = None;
        if let Some(Update { merges, result, .. }) = update {
            let parents = Vec::from_iter([&self.head.id].into_iter().chain(&merges));
            own = repository
                .commit_for_merging(&result.tree, &parents)
                .await?;
            conflicts = result.conflicts;
            unmerged = part.unmerged.clone();
        }
        let mut base = self.target_tip.clone();
        let mut whole = self.merge(repository, &own, &base).await?;
        if whole.is_clean() && !rebases && !self.must_catch_up(repository).await? {
            base = repository.merge_base(&own.id, &base.id).await?;
            whole = Merged::clean(&own.tree);
        }
        let as_sent = self.merge(repository, &self.head, &base).await?;
        let merge = BaseMerge {
            base: base.id.clone(),
            had_conflicts: !as_sent.is_clean(),
        };
        let has_base = repository.history_contains(&self.head.id, &base.id).await?;

        // As after a rebase, a file whose conflict no marker can show is as the task has it.
        let marked = repository
            .files_with_markers(Difference {
                from: &base.tree,
                to: &whole.tree,
            })
            .await?;
        let mut unmarked = whole.conflicts.clone();
        unmarked.retain(|path| !marked.contains(path));
        let result = repository
            .with_paths_from(&whole.tree, &own.tree, &unmarked)
            .await?;
        conflicts.extend(whole.conflicts);
        conflicts.extend(unmerged.iter().flat_map(|earlier| earlier.unmarked.clone()));
        let has_conflicts = !conflicts.is_empty() || unmerged.is_some();
        let start = base.tree.clone();
        let part = Part {
            unmerged: has_conflicts.then(|| Unmerged {
                tree: result.clone(),
                unmarked: conflicts,
                paths: Vec::new(),
            }),
            result,
            payloads: part.payloads.clone(),
            ..Part::new(
                part.origin.clone(),
                part.branch.clone(),
                Some(base),
                start.clone(),
            )
        };
        let sent = Sent {
            head: self.head.clone(),
            start,
            tree: as_sent.tree,
            merge: Some(merge).filter(|_| !has_base),
        };
        Ok(Resumption { part, sent })
    }
}

/// What was sent, as it looks on another `start`. A start also has what `setup` wrote and, in place, others' edits.
pub async fn sent_on(repository: &Repository, sent: &Sent, start: &ObjectId) -> Result<ObjectId> {
    let others = Difference {
        from: &sent.start,
        to: start,
    };
    let moved = repository.merge(others, &sent.tree).await?;
    repository
        .with_paths_from(&moved.tree, &sent.tree, &moved.conflicts)
        .await
}

/// Records which piece of a part its pull request lacks.
pub(super) async fn update_unsent(
    repository: &Repository,
    change: &Change,
    part: &mut Part,
) -> Result<()> {
    let Some(pull) = change.open_pull_request_in(&part.origin) else {
        part.unsent = None;
        return Ok(());
    };
    if part.result != pull.sent.tree {
        let start = sent_on(repository, &pull.sent, &part.start).await?;
        let stat = repository
            .stat(Difference {
                from: &start,
                to: &part.result,
            })
            .await?;
        part.unsent = Some(Unsent { start, stat });
    }
    Ok(())
}
