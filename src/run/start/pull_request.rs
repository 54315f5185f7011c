//! Starting from a pull request: the task's own, or that of a task below it.

use anyhow::{Context, Result};

use super::Start;
use crate::change::{OutdatedResolution, Resumption, StartingPoint, sent_on};
use crate::git::Repository;
use crate::git::base::Base;
use crate::model::change::{Event, Part, Rework};
use crate::model::ids::ObjectId;
use crate::model::pull_request::Sent;
use crate::model::stack::Opening;
use crate::model::text::one_line;

impl Start<'_> {
    /// The files of a run that starts from its pull request's head. `None` for any other run.
    pub(super) async fn resumption(&mut self, checkout: &Repository) -> Result<Option<Resumption>> {
        let pull = self
            .change
            .own_pull_request()
            .filter(|_| self.opening == Opening::FromPullRequest);
        let (Some(pull), Some(part)) = (pull, self.change.own_part()) else {
            return Ok(None);
        };
        self.changes.repository_of(&self.change, part).await?;
        let fetched = self.changes.fetch_branches(checkout, pull).await;
        self.remarks.extend(fetched.err().map(remark_on_fetch));
        let branches = self.changes.branches_of(checkout, pull).await?;

        let rework = self.change.rework();
        let mut update = None;
        if rework != Some(Rework::Fresh) {
            match branches.update(checkout, part, &pull.sent, false).await {
                Err(error) if error.is::<OutdatedResolution>() => {
                    self.remarks.push(format!(
                        "it started without the work that had not been sent, as {error}"
                    ));
                }
                found => update = Some(found?),
            }
        }
        if update.is_none() && !self.change.has_sent(part) {
            self.changes.save_as_patches(&self.change).await?;
        }
        let rebases = rework == Some(Rework::Rebase);
        branches
            .resume(checkout, part, update, rebases)
            .await
            .map(Some)
    }

    /// The pull request's own history has the changes below it, so none is applied.
    pub(super) fn start_of_pull_request(&self, part: &Part) -> Result<StartingPoint> {
        let base = part.base.clone().context("it has no base commit")?;
        let landed = self.lower.iter().filter(|lower| lower.is_accepted());
        Ok(StartingPoint {
            parent: base.clone(),
            base,
            in_base: landed.map(|lower| lower.id().clone()).collect(),
            remarks: Vec::new(),
        })
    }

    /// Notes what the pull request has of the files, whose `start` includes what `setup` wrote. The event must be stored
    /// together with the run's first revision, as the two describe each other.
    pub(super) async fn round_begins(
        &self,
        worktree: &Repository,
        mut sent: Sent,
        start: &ObjectId,
    ) -> Result<Event> {
        sent.tree = sent_on(worktree, &sent, start).await?;
        sent.start = start.clone();
        let mut pull = self
            .change
            .own_pull_request()
            .context("it has no pull request")?
            .clone();
        pull.begin_run(sent);
        Ok(Event::Followed(pull.into()))
    }

    /// Replaces `base` if work that the task builds on is on a remote and not in `base`.
    pub(super) async fn above_pull_requests(
        &mut self,
        checkout: &Repository,
        base: Base,
    ) -> Result<Base> {
        let fetched = self.changes.fetch_below(checkout, &self.lower).await;
        self.remarks.extend(fetched.err().map(remark_on_fetch));
        let remote = self
            .changes
            .remote_start(checkout, &self.lower, Some(&base.commit.id))
            .await?;
        Ok(match remote {
            Some((_, commit)) => Base { commit, ..base },
            None => base,
        })
    }
}

fn remark_on_fetch(error: anyhow::Error) -> String {
    format!(
        "it started from the last known commit: {}",
        one_line(&format!("{error:#}"), 300)
    )
}
