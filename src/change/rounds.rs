//! Adding one run's work to a part, while keeping other people's edits and commits out of it.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::git::merge::Difference;
use crate::git::refs::remote_tracking_refs;
use crate::git::snapshot::Snapshot;
use crate::git::{Repository, lossy};
use crate::model::change::{Commit, Committed, Part, SessionCommit};
use crate::model::ids::ObjectId;
use crate::model::terms::{GitVerb, Terms};

/// A part with more commits than this lands as a single commit.
const MAX_COMMITS: usize = 100;

/// Adds `round`, the task's own work, to an in-place part. Edits made between the part's last result and the round are
/// other people's, so they are applied to the part's start too, as if they had come before the task.
pub async fn add_round(
    repository: &Repository,
    part: &mut Part,
    round: Difference<'_>,
) -> Result<()> {
    let others = Difference {
        from: &part.result,
        to: round.from,
    };
    let start = repository.merge(others, &part.start).await?;
    if start.is_clean() {
        part.start = start.tree;
        part.result = round.to.clone();
        return Ok(());
    }

    // Others have edited the task's own lines, or adjacent ones. In those files, apply the round to the
    // last result instead, which never had their edits.
    let apart = repository.merge(round, &part.result).await?;
    let (mixed, separable): (Vec<_>, Vec<_>) = start
        .conflicts
        .iter()
        .cloned()
        .partition(|path| apart.conflicts.contains(path));
    part.start = repository
        .with_paths_from(&start.tree, &part.start, &start.conflicts)
        .await?;
    part.result = repository
        .with_paths_from(round.to, &apart.tree, &separable)
        .await?;
    part.mixed.extend(mixed.iter().map(|path| lossy(path)));
    Ok(())
}

/// Sorts the commits that HEAD has gained into other people's, which become the part's base, and
/// the task's own.
pub async fn follow_head(
    repository: &Repository,
    part: &mut Part,
    now: &Snapshot,
    terms: &Terms,
) -> Result<()> {
    part.commits.clear();
    part.committed = None;
    let Some(head) = now
        .commit()
        .filter(|head| part.parent.as_ref() != Some(head))
    else {
        return Ok(());
    };
    if let Some(base) = newer_base(repository, part, now, &head.id).await? {
        move_base(repository, part, base).await?;
    }
    let Some(parent) = part.parent.clone().filter(|parent| *parent != head) else {
        return Ok(());
    };

    let all_commits = Difference {
        from: &parent.tree,
        to: &head.tree,
    };
    let committed = repository.merge(all_commits, &part.start).await?;
    if committed.is_clean() {
        part.committed = Some(Committed {
            head: head.id.clone(),
            tree: committed.tree,
        });
    }
    // In place, the commits are already on the checkout's branch.
    if terms.guard.allow_git.contains(&GitVerb::Commit) && !part.is_in_place {
        part.commits = own_commits(repository, &part.start, &parent.id, &head.id).await?;
    }
    Ok(())
}

/// The commit at which HEAD now forks from the part's branch, if HEAD was rebased onto that branch or merged it.
async fn newer_base(
    repository: &Repository,
    part: &Part,
    now: &Snapshot,
    head: &ObjectId,
) -> Result<Option<Commit>> {
    let (Some(branch), Some(parent)) = (&part.branch, &part.parent) else {
        return Ok(None);
    };
    let local = format!("refs/heads/{branch}");
    let mut upstreams = Vec::new();
    // A branch that the session commits on or has pushed to also holds its own work, so it is no upstream.
    if !part.is_in_place && now.refs.contains_key(&local) {
        upstreams.push(local.as_str());
    }
    for name in remote_tracking_refs(&now.refs, branch) {
        if !repository.git().was_pushed_to(name).await? {
            upstreams.push(name);
        }
    }
    let Some(fork) = repository.fork_point(head, &upstreams).await? else {
        return Ok(None);
    };
    let is_known = repository.history_contains(&parent.id, &fork.id).await?;
    Ok(Some(fork).filter(|_| !is_known))
}

async fn move_base(repository: &Repository, part: &mut Part, base: Commit) -> Result<()> {
    let old_tree = part.base.as_ref().map_or(&part.start, |old| &old.tree);
    let upstream = Difference {
        from: old_tree,
        to: &base.tree,
    };
    let start = repository.merge(upstream, &part.start).await?;
    // In place, the start includes the owner's uncommitted edits, which must never count as the task's.
    let winner = if part.is_in_place {
        &part.start
    } else {
        &base.tree
    };
    part.start = repository
        .with_paths_from(&start.tree, winner, &start.conflicts)
        .await?;
    part.parent = Some(base.clone());
    part.base = Some(base);
    Ok(())
}

/// The task's commits, replayed onto `start`. Empty if they do not apply cleanly one by one, or if one
/// of them contains something that must not land.
async fn own_commits(
    repository: &Repository,
    start: &ObjectId,
    parent: &ObjectId,
    head: &ObjectId,
) -> Result<Vec<SessionCommit>> {
    let logged = repository.commits_since(parent, head, MAX_COMMITS).await?;
    let mut commits = Vec::new();
    let mut tree = start.clone();
    let mut touched = BTreeSet::new();
    for commit in logged.unwrap_or_default() {
        let before = repository.tree_of(Some(&commit.parent)).await?;
        let edits = Difference {
            from: &before,
            to: &commit.tree,
        };
        touched.extend(
            repository
                .edits_between(edits.from, edits.to)
                .await?
                .into_keys(),
        );
        let next = repository.merge(edits, &tree).await?;
        if !next.is_clean() {
            return Ok(Vec::new());
        }
        // A commit that the start already contains is not the task's. It may belong to a change lower in the stack.
        if next.tree != tree {
            tree = next.tree;
            commits.push(SessionCommit {
                tree: tree.clone(),
                author: commit.author,
                message: commit.message,
            });
        }
    }
    // A sandboxed session's own git does not have its owner's filters.
    let may_be_unfiltered =
        repository.is_confined() && !repository.filtered_among(&touched).await?.is_empty();
    if may_be_unfiltered || !touched.is_disjoint(&repository.copied_files()?) {
        commits.clear();
    }
    Ok(commits)
}
