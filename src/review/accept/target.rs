//! Chooses the branch that a change lands on and, for a new branch, its name and its start.

use anyhow::{Context, Result, bail, ensure};

use super::Candidate;
use super::plan::{BranchPlan, Planner};
use crate::git::Repository;
use crate::model::change::{Change, Part};
use crate::model::control::Control;
use crate::model::text::clip;

const MAX_SLUG_BYTES: usize = 40;

impl Planner<'_> {
    /// Returns the index of the branch that `part` lands on, and adds that to the targets if it is not among them.
    pub(super) async fn target_for(
        &mut self,
        own: &Candidate<'_>,
        part: &Part,
        repository: &Repository,
        lower: &[Change],
    ) -> Result<usize> {
        let task = &own.ticket.task;
        let own_branch = self
            .request
            .pushes(&own.change)
            .then(|| branch_name(&task.id, &task.title));
        let new_branch = self.request.branch.clone().or(own_branch);
        let base = match self.request.onto.as_ref().or(part.branch.as_ref()) {
            Some(base) => base.clone(),
            None if new_branch.is_some() => repository.current_branch().await?.context(
                "it started from no branch, and none is checked out; check out the one to start from.",
            )?,
            None => bail!("it started from no branch; name one with {}.", own.control(Control::Onto(None))),
        };
        let branch = new_branch.clone().unwrap_or_else(|| base.clone());
        if let Some(at) = self.find_target(repository, &branch) {
            return Ok(at);
        }
        ensure!(
            repository.is_a_branch_name(&branch).await?,
            "`{branch}` cannot be a branch's name."
        );

        let target = match new_branch {
            None => plan_existing_branch(own, repository, &base).await?,
            Some(_) => {
                self.plan_new_branch(own, part, repository, branch, base, lower)
                    .await?
            }
        };
        self.targets.push(target);
        Ok(self.targets.len() - 1)
    }

    pub(super) fn find_target(&self, repository: &Repository, branch: &str) -> Option<usize> {
        let is_it = |target: &BranchPlan| {
            target.repository.is_same_as(repository) && target.branch == branch
        };
        self.targets.iter().position(is_it)
    }

    async fn plan_new_branch(
        &self,
        own: &Candidate<'_>,
        part: &Part,
        repository: &Repository,
        branch: String,
        base: String,
        lower: &[Change],
    ) -> Result<BranchPlan> {
        if repository.branch_tip(&branch).await?.is_some() {
            bail!(
                "the branch {branch} exists; add to it with {}, or name another with {}.",
                own.control(Control::Onto(Some(&branch))),
                own.control(Control::NewBranch)
            );
        }
        let mut target = start_of_new_branch(own, repository, &base, part).await?;
        // If a parent change has its own branch, start from that branch, so that the branches form a stack.
        let changes = &own.ticket.changes;
        for change in lower.iter().rev() {
            let Some(part) = changes.work_in(change.parts(), repository.top()) else {
                continue;
            };
            if let Some(at) = self
                .targets
                .iter()
                .position(|target| self.holds(target, change, repository))
            {
                let below = &self.targets[at];
                target.branch = below.branch.clone();
                target.tip = below.tip.clone();
                target.tree = below.tree.clone();
                target.below = Some(at);
                break;
            }
            let only_it = std::slice::from_ref(change);
            if let Some((branch, tip)) = changes
                .remote_start(repository, only_it, Some(&target.tip.id))
                .await?
            {
                target = BranchPlan::at(repository, &branch, tip);
                break;
            }
            if let Some(landing) = change
                .landing_of(part)
                .filter(|landing| landing.forked_from.is_some() && !landing.is_remote())
                && !changes
                    .has_landed(change, part, &target.tip.id, &target.tip.tree)
                    .await?
            {
                target = plan_existing_branch(own, repository, &landing.branch).await?;
                break;
            }
        }
        target.forked_from = Some(std::mem::replace(&mut target.branch, branch));
        target.is_new = true;
        Ok(target)
    }
}

async fn plan_existing_branch(
    own: &Candidate<'_>,
    repository: &Repository,
    branch: &str,
) -> Result<BranchPlan> {
    let tip = repository.branch_tip(branch).await?;
    let tip = tip.with_context(|| {
        format!(
            "{} has no branch {branch}, or no commit on it; name another with {}.",
            repository.top().display(),
            own.control(Control::Onto(None))
        )
    })?;
    Ok(BranchPlan::at(repository, branch, tip))
}

/// Picks the start of a new branch. The task may have started from a remote branch whose local copy
/// is behind or missing.
async fn start_of_new_branch(
    own: &Candidate<'_>,
    repository: &Repository,
    branch: &str,
    part: &Part,
) -> Result<BranchPlan> {
    let base = repository
        .newest_pushed_commit(branch, part.base.as_ref())
        .await?;
    let tip = repository.branch_tip(branch).await?;
    match (base, tip) {
        (Some(base), Some(tip)) if repository.history_contains(&base.id, &tip.id).await? => {
            Ok(BranchPlan::at(repository, branch, base))
        }
        (Some(base), None) => Ok(BranchPlan::at(repository, branch, base)),
        _ => plan_existing_branch(own, repository, branch).await,
    }
}

/// The branch name for a task's pull request.
fn branch_name(id: &str, title: &str) -> String {
    // Shorten the id: keep only a GitHub issue's number, or the last part of a Notion page's id.
    let id = id.rsplit(['#', '-']).next().unwrap_or(id);
    let words = title.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let slug = words.join("-").to_lowercase();
    let name = format!("task/{id}-{}", clip(&slug, MAX_SLUG_BYTES));
    name.trim_end_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_name_is_valid_whatever_the_title() {
        assert_eq!(
            branch_name("7", "Fix the ..date~ test!"),
            "task/7-fix-the-date-test"
        );
        assert_eq!(branch_name("acme/my-api#12", "日本語"), "task/12");
        assert_eq!(
            branch_name("1f2e3d4c-96a5b4c3d2e1", &"word ".repeat(99)).len(),
            57
        );
    }
}
