//! Plans the further commits of a pull request that is open already.

use anyhow::{Result, bail, ensure};

use super::plan::{BranchPlan, PlanEntry, Planner};
use super::{AcceptRequest, Candidate};
use crate::change::{CommitSeries, OutdatedResolution, Update};
use crate::follow::Follower;
use crate::git::commit::CommitDraft;
use crate::model::change::{Change, State};
use crate::model::control::TaskAction;
use crate::model::pull_request::PullRequest;
use crate::process::parent::WaitContext;
use crate::review::Tell;
use crate::review::ticket::Ticket;

/// Reads what has become of the change's pull requests and of those below it, and fetches their branches. That
/// has been done already for the `earlier` tasks of this accept.
pub(super) async fn catch_up(
    ticket: &Ticket<'_>,
    change: &mut Change,
    earlier: &[Candidate<'_>],
    request: &AcceptRequest,
    tell: Tell<'_>,
) -> Result<()> {
    let changes = &ticket.changes;
    let follower = Follower::new(changes, &WaitContext::default());
    let id = &ticket.task.id;
    // A fetch asks for no password. Without one, a push can still do no harm, as it is never forced.
    let warn = |error: anyhow::Error| {
        tell(&format!(
            "warning: task {id} goes by what was last fetched: {error:#}"
        ))
    };

    let mut below = changes.store().below_change(change).await?;
    for lower in below.iter_mut().filter(|lower| lower.is_proposed()) {
        if earlier
            .iter()
            .all(|candidate| candidate.change.id() != lower.id())
        {
            follower.refresh(lower).await.unwrap_or_else(warn);
        }
    }
    let may_change =
        !change.pull_requests().is_empty() && change.require_work_in_progress().is_ok();
    if may_change && request.onto.is_none() {
        let state = change.state();
        match follower.refresh(change).await {
            // The pull request may be closed, and a push could then keep it from being opened again.
            Err(error)
                if change
                    .open_pull_requests()
                    .any(|pull| pull.status.is_some()) =>
            {
                return Err(error.context(format!(
                    "nothing is pushed for task {id}; run this again once that is fixed"
                )));
            }
            refreshed => refreshed.unwrap_or_else(warn),
        }
        ensure!(
            change.state() != State::Rejected || state == State::Rejected,
            "the pull request of task {id} was closed, so the task is rejected; accept it again to land it here"
        );
    }

    let has_pull_requests = |change: &Change| !change.pull_requests().is_empty();
    if change.is_accepted() || !below.iter().chain([&*change]).any(has_pull_requests) {
        return Ok(());
    }
    for part in change.work() {
        let repository = changes.repository_of(change, part).await?;
        let Some(pull) = request.pull_request_for(change, part) else {
            changes
                .fetch_below(&repository, &below)
                .await
                .unwrap_or_else(warn);
            continue;
        };
        match changes.fetch_branches(&repository, pull).await {
            Ok(false) if pull.status.is_none() => bail!(
                "{} is gone; if it was merged, use {}",
                pull.route.head,
                ticket.control(TaskAction::Close)
            ),
            fetched => fetched.map(drop).unwrap_or_else(warn),
        }
    }
    Ok(())
}

impl Planner<'_> {
    pub(super) async fn add_update(
        &mut self,
        candidate: usize,
        position: usize,
        pull: &PullRequest,
    ) -> Result<()> {
        let own = &self.candidates[candidate];
        let (changes, change) = (&own.ticket.changes, &own.change);
        let part = &change.parts()[position];
        let repository = changes.repository_of(change, part).await?;
        let mut branches = changes.branches_of(&repository, pull).await?;
        let branch = &pull.route.head.name;
        let at = self
            .find_target(&repository, branch)
            .unwrap_or(self.targets.len());
        match self.targets.get(at) {
            // Several tasks share the branch.
            Some(target) => {
                branches.head = repository
                    .commit_for_merging(&target.tree, &[&target.tip.id])
                    .await?
            }
            None => self.targets.push(BranchPlan {
                is_remote: true,
                ..BranchPlan::at(&repository, branch, branches.head.clone())
            }),
        }
        let rebase = own.ticket.rebase_control(change);

        let mut catches_up = pull.is_answered_here
            && pull.sent.merge.is_none()
            && branches.must_catch_up(&repository).await?;
        if catches_up {
            let merged = branches.merge_target(&repository).await?;
            // New work is worth sending even so.
            catches_up = merged.is_clean();
            ensure!(
                catches_up || !change.has_sent(part),
                "it conflicts with {} in {}. {rebase} has a session resolve that.",
                branches.target,
                merged.named_conflicts()
            );
        }
        let update = match branches
            .update(&repository, part, &pull.sent, catches_up)
            .await
        {
            Err(error) if error.is::<OutdatedResolution>() => {
                bail!("{error}. {rebase} has a session go on from the branch as it is.")
            }
            update => update?,
        };
        ensure!(
            update.result.is_clean(),
            "it conflicts with what has been pushed to {} meanwhile, in {}. {rebase} has a session resolve that.",
            pull.route.head,
            update.result.named_conflicts()
        );

        let writer = own.ticket.commit_writer(change, own.last_run.as_ref());
        let message = self
            .request
            .message
            .clone()
            .unwrap_or_else(|| writer.message());
        let work = writer.one_commit(&message, &update.result.tree).squashed;
        let is_only_a_merge = update.merge_tree.as_ref() == Some(&update.result.tree);
        let merge_message = format!("Merge branch '{}' into {branch}\n", branches.target.name);
        let target = &mut self.targets[at];
        target.entries.push(PlanEntry {
            candidate,
            part: position,
            before: std::mem::replace(&mut target.tree, update.result.tree.clone()),
            after: update.result.tree.clone(),
            commits: commits_of(update, work, merge_message),
            is_only_a_merge,
            landing: None,
        });
        Ok(())
    }
}

/// A merge with no conflict is a commit of its own, so that reviewers see the `work` apart from it.
fn commits_of(update: Update, work: CommitDraft, merge_message: String) -> CommitSeries {
    let mut series = CommitSeries {
        separate: Vec::new(),
        squashed: CommitDraft {
            merges: update.merges.clone(),
            ..work.clone()
        },
    };
    if let Some(tree) = update.merge_tree {
        let merge = CommitDraft {
            tree,
            message: merge_message,
            author: None,
            merges: update.merges,
        };
        if merge.tree == work.tree {
            series.squashed = merge;
        } else {
            series.separate = vec![merge, work];
        }
    }
    series
}
