//! Plans the commits that each branch will get. They are computed as trees, so only the archive is written to.

use anyhow::{Result, bail, ensure};

use super::{AcceptRefusal, AcceptRequest, Candidate};
use crate::change::{CommitSeries, unlanded};
use crate::git::Repository;
use crate::git::merge::{Difference, Merged};
use crate::model::change::{Change, Commit, Landing, Part, State};
use crate::model::control::{Control, TaskAction};
use crate::model::ids::{ObjectId, TaskId};
use crate::model::stack::{StackHistory, Upper};
use crate::model::text::some_of;

/// A branch to move or create, with the entries that will land on it.
#[derive(Clone)]
pub struct BranchPlan {
    pub repository: Repository,
    pub branch: String,
    pub is_new: bool,
    /// Whether it is the branch of a pull request, which is pushed to and not moved here.
    pub is_remote: bool,
    /// For a new branch, the branch that it starts from.
    pub forked_from: Option<String>,
    /// The index of the plan for `forked_from`, if that branch is being created too.
    pub below: Option<usize>,
    /// The newest commit of the branch that already exists.
    pub tip: Commit,
    /// The branch's tree once all entries are applied.
    pub tree: ObjectId,
    pub entries: Vec<PlanEntry>,
}

/// One part of one change, on its branch.
#[derive(Clone)]
pub struct PlanEntry {
    pub candidate: usize,
    pub part: usize,
    /// The branch's tree before this entry is applied. `after` is the tree with it applied.
    pub before: ObjectId,
    pub after: ObjectId,
    /// The commits to create, unless the branch already contains the part.
    pub commits: CommitSeries,
    /// Whether its one commit is a merge of a pull request's base that had no conflict.
    pub is_only_a_merge: bool,
    /// Set once the entry's commits are created.
    pub landing: Option<Landing>,
}

impl PlanEntry {
    /// Moves the entry onto the tree `onto`, which differs from the planned one if hooks changed an earlier entry.
    pub async fn rebase(&mut self, repository: &Repository, onto: &ObjectId) -> Result<()> {
        let CommitSeries { separate, squashed } = &mut self.commits;
        for draft in separate.iter_mut().chain([&mut *squashed]) {
            let work = Difference {
                from: &self.before,
                to: &draft.tree,
            };
            let merged = repository.merge(work, onto).await?;
            ensure!(
                merged.is_clean(),
                "it conflicts with what the git hooks made of the tasks before it, in {}.",
                merged.named_conflicts()
            );
            draft.tree = merged.tree;
        }
        self.before = onto.clone();
        self.after = squashed.tree.clone();
        Ok(())
    }
}

impl BranchPlan {
    pub fn at(repository: &Repository, branch: &str, tip: Commit) -> Self {
        Self {
            repository: repository.clone(),
            branch: branch.to_owned(),
            is_new: false,
            is_remote: false,
            forked_from: None,
            below: None,
            tree: tip.tree.clone(),
            tip,
            entries: Vec::new(),
        }
    }

    /// The last commit created for this branch so far, or else its tip.
    pub fn head(&self) -> &ObjectId {
        let mut landings = self
            .entries
            .iter()
            .filter_map(|entry| entry.landing.as_ref());
        landings
            .next_back()
            .map_or(&self.tip.id, |landing| &landing.commit)
    }
}

/// The change does not merge.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Conflict {
    /// The tasks of the same accept that it conflicts with. Empty if it conflicts with the branch itself.
    pub with: Vec<TaskId>,
    text: String,
}

impl Conflict {
    fn new(
        own: &Candidate<'_>,
        part: &Part,
        target: &BranchPlan,
        merged: &Merged,
        with: Vec<TaskId>,
    ) -> Self {
        let paths = merged.named_conflicts();
        if !with.is_empty() {
            let text = format!("it conflicts with task {} in {paths}.", some_of(&with));
            return Self { with, text };
        }
        let branch = target.forked_from.as_ref().unwrap_or(&target.branch);
        let advice = if part.is_in_place {
            "If it builds on uncommitted edits, commit those or accept their task first. Otherwise "
        } else if own.ticket.changes.terms_of(part).base.is_some() {
            "If that is behind the task's base, pull first. Otherwise "
        } else {
            ""
        };
        let rebase = own.ticket.rebase_control(&own.change);
        let text = format!(
            "it conflicts with {branch} in {paths}. {advice}{rebase} has a session resolve that."
        );
        Self { with, text }
    }
}

/// The change builds on one that has not landed, and that is not to land before it.
#[derive(Debug, thiserror::Error)]
#[error("it builds on task {0}, whose change has not landed.")]
pub struct LowerNotLanded(TaskId);

/// Plans each target branch. A new one comes after the branch that it starts from.
pub async fn targets(
    candidates: &[Candidate<'_>],
    request: &AcceptRequest,
) -> Result<Vec<BranchPlan>, AcceptRefusal> {
    let mut planner = Planner::new(candidates, request);
    for candidate in 0..candidates.len() {
        let added = planner.add(candidate).await;
        added.map_err(|error| AcceptRefusal { candidate, error })?;
    }
    Ok(planner.targets)
}

pub struct Planner<'a> {
    pub(super) candidates: &'a [Candidate<'a>],
    pub(super) request: &'a AcceptRequest,
    pub targets: Vec<BranchPlan>,
    history: StackHistory,
}

impl<'a> Planner<'a> {
    pub fn new(candidates: &'a [Candidate<'a>], request: &'a AcceptRequest) -> Self {
        Self {
            candidates,
            request,
            targets: Vec::new(),
            history: StackHistory::default(),
        }
    }

    pub async fn add(&mut self, candidate: usize) -> Result<()> {
        let change = &self.candidates[candidate].change;
        for (position, part) in change.parts().iter().enumerate() {
            if let Some(pull) = self.request.pull_request_for(change, part) {
                self.add_update(candidate, position, pull).await?;
            } else if !part.is_empty() && change.landing_of(part).is_none() {
                self.add_part(candidate, position).await?;
            }
        }
        Ok(())
    }

    async fn add_part(&mut self, candidate: usize, position: usize) -> Result<()> {
        let own = &self.candidates[candidate];
        let part = &own.change.parts()[position];
        let repository = own.ticket.changes.repository_of(&own.change, part).await?;
        let lower = self.changes_below(own).await?;
        let at = self.target_for(own, part, &repository, &lower).await?;
        for change in &lower {
            self.ensure_has_landed(own, change, at).await?;
        }

        let target = &self.targets[at];
        let work = unlanded(&repository, part, &target.tip.id).await?;
        let merging = repository.with_directory_rename_conflicts();
        let merged = merging.merge(work.difference, &target.tree).await?;
        if !merged.is_clean() {
            let conflicts_with_branch = lower.is_empty()
                && !merging
                    .merge(work.difference, &target.tip.tree)
                    .await?
                    .is_clean();
            let rivals = if conflicts_with_branch {
                Vec::new()
            } else {
                self.rivals(target, &merged, &lower).await?
            };
            bail!(Conflict::new(own, part, target, &merged, rivals));
        }
        let target = &mut self.targets[at];
        ensure!(
            merged.tree != target.tree || !target.is_new || !target.entries.is_empty(),
            "{} has its change already; accept it with no new branch.",
            target.forked_from.as_deref().unwrap_or_default()
        );

        let writer = own.ticket.commit_writer(&own.change, own.last_run.as_ref());
        let commits = match &self.request.message {
            Some(text) => writer.one_commit(text, &merged.tree),
            None => {
                writer
                    .series(&repository, part, work.commits, &target.tree, &merged.tree)
                    .await?
            }
        };
        let before = std::mem::replace(&mut target.tree, merged.tree.clone());
        target.entries.push(PlanEntry {
            candidate,
            part: position,
            before,
            after: merged.tree,
            commits,
            is_only_a_merge: false,
            landing: None,
        });
        Ok(())
    }

    /// The tasks on `target` that change a file in conflict, except those that are `lower` in the same stack.
    async fn rivals(
        &self,
        target: &BranchPlan,
        merged: &Merged,
        lower: &[Change],
    ) -> Result<Vec<TaskId>> {
        let mut rivals = Vec::new();
        for entry in &target.entries {
            let change = &self.candidates[entry.candidate].change;
            let edits = target
                .repository
                .edits_between(&entry.before, &entry.after)
                .await?;
            let is_lower = lower.iter().any(|lower| lower.id() == change.id());
            if !is_lower && merged.conflicts.iter().any(|path| edits.contains_key(path)) {
                rivals.push(change.task().clone());
            }
        }
        Ok(rivals)
    }

    /// The current state of the changes that must land before this candidate's, from the bottom of the stack up.
    async fn changes_below(&mut self, own: &Candidate<'_>) -> Result<Vec<Change>> {
        let store = own.ticket.changes.store();
        store
            .below(Upper::Change(&own.change), &mut self.history)
            .await
    }

    /// Whether `target` is of this repository, and has an entry of the change.
    pub(super) fn holds(
        &self,
        target: &BranchPlan,
        change: &Change,
        repository: &Repository,
    ) -> bool {
        let is_of_it =
            |entry: &PlanEntry| self.candidates[entry.candidate].change.id() == change.id();
        target.repository.is_same_as(repository) && target.entries.iter().any(is_of_it)
    }

    /// Fails unless the target at index `at` contains the parent change `lower`.
    async fn ensure_has_landed(
        &self,
        own: &Candidate<'_>,
        lower: &Change,
        at: usize,
    ) -> Result<()> {
        let target = &self.targets[at];
        let changes = &own.ticket.changes;
        let is_planned = self
            .targets
            .iter()
            .any(|target| self.holds(target, lower, &target.repository));
        let has_landed = match changes.work_in(lower.parts(), target.repository.top()) {
            Some(part) => {
                let mut chain = std::iter::successors(Some(target), |target| {
                    Some(&self.targets[target.below?])
                });
                chain.any(|target| self.holds(target, lower, &target.repository))
                    || changes
                        .has_landed(lower, part, &target.tip.id, &target.tree)
                        .await?
            }
            // The parent change is now empty, and this task has not been rebased since.
            None if lower.is_empty() => false,
            // The parent change is in another repository, where a person may have landed it by hand.
            None => {
                is_planned
                    || lower.has_all_landings()
                    || matches!(lower.state(), State::Closed | State::Accepted)
            }
        };
        if has_landed {
            return Ok(());
        }

        let advice = match lower.landing() {
            Some(landing) if landing.is_remote() => format!(
                "was merged on the remote, and {} lacks that; pull first",
                target.forked_from.as_ref().unwrap_or(&target.branch)
            ),
            None if lower.has_an_open_pull_request() && !lower.is_rejected() => format!(
                "is in a pull request; {} opens one on top of that",
                own.ticket.control(TaskAction::OpenPullRequest)
            ),
            Some(Landing { branch, .. }) => {
                format!(
                    "is on {branch} only; merge that first, or use {}",
                    own.control(Control::Onto(Some(branch)))
                )
            }
            None if lower.is_empty() || lower.state() == State::Discarded => format!(
                "has since been discarded; {} moves it off that",
                own.ticket.rebase_control(&own.change)
            ),
            None if lower.is_rejected() => {
                "was rejected; reject this one too, or accept both".to_owned()
            }
            None => bail!(LowerNotLanded(lower.task().clone())),
        };
        bail!("it builds on task {}, whose change {advice}.", lower.task())
    }
}
