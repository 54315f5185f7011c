//! Moves a branch to its new commits, and updates the files and the index where it is checked out.
//!
//! `git merge --ff-only` would refuse a change that ran in place, whose files are already there.
//! It would also move whichever branch is checked out by then. So the three are set one by one:
//! files, index, branch. Each step can be repeated, and the last fails if the branch has moved.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::Candidate;
use super::plan::{BranchPlan, PlanEntry};
use crate::git::merge::Difference;
use crate::git::{RawPath, Repository, lossy};
use crate::kill_point;
use crate::model::control::Control;
use crate::model::ids::ObjectId;
use crate::model::text::some_of;
use crate::review::decision::ensure_no_run_in;

/// The planned update of one branch. Nothing changes until it is carried out.
pub struct Advance<'a> {
    target: &'a BranchPlan,
    checkout: Option<CheckoutUpdate>,
}

struct CheckoutUpdate {
    repository: Repository,
    files: BranchUpdate,
    index: BranchUpdate,
}

struct BranchUpdate {
    from: ObjectId,
    to: ObjectId,
}

/// Plans the update of `target`. Fails if it would overwrite the person's uncommitted work.
pub async fn prepare<'a>(
    target: &'a BranchPlan,
    candidates: &[Candidate<'_>],
) -> Result<Advance<'a>> {
    let advance = plan(target, candidates).await;
    advance.with_context(|| format!("nothing has landed on {}", target.branch))
}

/// As [`prepare`], with an error that suits a forecast.
pub async fn plan<'a>(target: &'a BranchPlan, candidates: &[Candidate<'_>]) -> Result<Advance<'a>> {
    let mut advance = Advance {
        target,
        checkout: None,
    };
    let Some(first) = target
        .entries
        .first()
        .filter(|_| !target.is_new && !target.is_remote)
    else {
        return Ok(advance);
    };
    let prepared = async {
        let tip = target.repository.branch_tip(&target.branch).await?;
        ensure!(
            tip.as_ref() == Some(&target.tip),
            "it has moved meanwhile; run this again"
        );
        let Some(top) = target.repository.checkout_of(&target.branch).await? else {
            return Ok(None);
        };
        let changes = &candidates[first.candidate].ticket.changes;
        let update = CheckoutUpdate::plan(changes.open(&top).await?, target, candidates).await?;
        if update.files.from != update.files.to {
            ensure_no_run_in(changes.resources, &top).await?;
        }
        Ok(Some(update))
    };
    advance.checkout = prepared.await?;
    Ok(advance)
}

impl Advance<'_> {
    pub async fn carry_out(self) -> Result<()> {
        let BranchPlan {
            repository,
            branch,
            tip,
            ..
        } = self.target;
        let head = self.target.head();
        let moved = match &self.checkout {
            _ if self.target.is_new => repository.set_branch(branch, None, head).await,
            _ if *head == tip.id || self.target.is_remote => Ok(()),
            Some(update) => update.carry_out(self.target).await,
            None => {
                let moved = repository.fast_forward(branch, head).await;
                moved.context("if it is being rebased or bisected, finish that first")
            }
        };
        moved.with_context(|| format!("nothing has landed on {branch}"))
    }
}

impl CheckoutUpdate {
    async fn plan(
        repository: Repository,
        target: &BranchPlan,
        candidates: &[Candidate<'_>],
    ) -> Result<Self> {
        repository.ensure_no_merge_is_under_way().await?;
        let landing = Difference {
            from: &target.tip.tree,
            to: &target.tree,
        };
        let new = repository.edits_between(landing.from, landing.to).await?;
        let mut old = repository.edits_between(landing.to, landing.from).await?;
        // Leave a submodule's folder alone, as git does.
        old.retain(|path, entry| {
            !entry
                .iter()
                .chain(&new[path])
                .any(|entry| entry.is_submodule())
        });
        let on_disk = repository.as_on_disk(landing.from, &old).await?;
        let uncommitted = repository.edits_between(landing.from, &on_disk).await?;

        let own = made_in_place(&repository, target, candidates, &on_disk).await?;

        let has_missing_files = uncommitted.values().any(Option::is_none);
        let is_sparse = has_missing_files && repository.is_sparse().await?;
        let mut to_write = Vec::new();
        let mut in_the_way = Vec::new();
        for path in old.keys() {
            match uncommitted.get(path) {
                None => to_write.push(path.clone()),
                Some(entry) if *entry == new[path] || own.contains(path) => {}
                Some(None) if is_sparse => to_write.push(path.clone()),
                Some(_) => in_the_way.push(path.clone()),
            }
        }
        let files = repository
            .with_paths_from(&on_disk, landing.to, &to_write)
            .await?;

        let staged = repository.staged_tree(landing.from).await?;
        let index = repository.merge(landing, &staged).await?;
        for (path, entry) in repository.edits_between(landing.from, &staged).await? {
            let is_another_version = new.get(&path).is_some_and(|wanted| *wanted != entry);
            if is_another_version && !own.contains(&path) && !in_the_way.contains(&path) {
                in_the_way.push(path);
            }
        }
        if !in_the_way.is_empty() {
            bail!(
                "your own version of {} in {} would be overwritten; commit, stash or move it, or use {}",
                some_of(in_the_way.iter().map(|path| lossy(path))),
                repository.top().display(),
                candidates[0].control(Control::NewBranch)
            );
        }
        // Restage only the changed files. A conflict means that the file was staged with the change
        // plus other edits, so it stays as staged.
        let mut to_stage: Vec<RawPath> = new.into_keys().collect();
        to_stage.retain(|path| !index.conflicts.contains(path));
        let index = repository
            .with_paths_from(&staged, &index.tree, &to_stage)
            .await?;

        repository.ensure_no_obstacles(&on_disk, &files).await?;
        Ok(Self {
            repository,
            files: BranchUpdate {
                from: on_disk,
                to: files,
            },
            index: BranchUpdate {
                from: staged,
                to: index,
            },
        })
    }

    async fn carry_out(&self, target: &BranchPlan) -> Result<()> {
        let Self {
            repository,
            files,
            index,
        } = self;
        repository.switch_files(&files.from, &files.to).await?;
        kill_point::pass();
        let rest = async {
            repository
                .restage(&index.from, &index.to, &target.tree)
                .await?;
            kill_point::pass();
            repository
                .set_branch(&target.branch, Some(&target.tip.id), target.head())
                .await
        };
        let moved = rest.await;
        if moved.is_err() {
            // Roll back. If that fails too, the next accept picks up from the state that is left.
            repository
                .restage(&index.to, &index.from, &target.tip.tree)
                .await
                .ok();
            repository.switch_files(&files.to, &files.from).await.ok();
        }
        moved
    }
}

/// The paths that only in-place changes touch, and whose files on disk already contain those
/// changes. These files are never written, so they keep any other edits by their owner.
async fn made_in_place(
    repository: &Repository,
    target: &BranchPlan,
    candidates: &[Candidate<'_>],
    on_disk: &ObjectId,
) -> Result<BTreeSet<RawPath>> {
    let is_in_place = |entry: &&PlanEntry| candidates[entry.candidate].part(entry).is_in_place;
    let (in_place, others): (Vec<&PlanEntry>, Vec<&PlanEntry>) =
        target.entries.iter().partition(is_in_place);
    let mut paths = BTreeSet::new();
    if in_place.is_empty() {
        return Ok(paths);
    }
    let landing = Difference {
        from: &target.tip.tree,
        to: &target.tree,
    };
    paths.extend(
        repository
            .edits_between(landing.from, landing.to)
            .await?
            .into_keys(),
    );
    let mut excluded = repository.missing_from(landing, on_disk).await?;
    for entry in others {
        excluded.extend(
            repository
                .edits_between(&entry.before, &entry.after)
                .await?,
        );
    }
    paths.retain(|path| !excluded.contains_key(path));
    Ok(paths)
}
