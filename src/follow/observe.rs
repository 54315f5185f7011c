//! Reading what has become of one pull request.

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::Follower;
use crate::change::{Lower, commit_with_trailer};
use crate::forge::{Forge, Pull};
use crate::git::{Repository, lossy};
use crate::model::change::{Change, Part};
use crate::model::ids::ObjectId;
use crate::model::pull_request::{Findings, Need, PullRequest, PullState};

/// Further comments wait for the next round.
const MAX_OPEN_COMMENTS: usize = 50;

/// One pull request, while it is brought up to date.
pub(super) struct Observation<'a> {
    pub follower: &'a Follower<'a>,
    pub change: &'a Change,
    pub part: &'a Part,
    pub pull: PullRequest,
}

/// The name under which the store has the ETags of a pull request.
pub(super) fn memo_of(change: &Change, pull: &PullRequest) -> String {
    format!("etags {} {}", change.id(), pull.route.base.repo)
}

impl Observation<'_> {
    async fn repository(&self) -> Result<Repository> {
        self.follower.changes.checkout_of(self.part).await
    }

    /// With `is_thorough`, it also asks what costs quota or a fetch, even if nothing seems to have changed.
    pub async fn read(&mut self, is_thorough: bool) -> Result<Need> {
        let below = self
            .follower
            .changes
            .pull_requests_below(&self.pull)
            .await?;
        match self
            .follower
            .forge(&self.pull.origin, &self.pull.route)
            .await
        {
            Ok(forge) => {
                let memo = memo_of(self.change, &self.pull);
                let reads = self.read_forge(&*forge, &below, is_thorough);
                forge.repo().remembering(&memo, Box::pin(reads)).await
            }
            Err(reason) if self.pull.status.is_some() => bail!(reason),
            Err(_) => self.read_branch(&below).await,
        }
    }

    async fn read_forge(
        &mut self,
        forge: &(dyn Forge + 'static),
        below: &[Lower],
        is_thorough: bool,
    ) -> Result<Need> {
        let pull = match &self.pull.status {
            Some(status) => Some(forge.repo().pull(status.number).await?),
            None => forge.find(&self.pull.route).await?,
        };
        let Some(pull) = pull else {
            self.read_branch(below).await?;
            return Ok(Need::Accept(
                "its branch is pushed, and no pull request is open".to_owned(),
            ));
        };
        match self.pull.update_from(&pull)?.state {
            PullState::Open => self.read_open(forge, &pull, below, is_thorough).await,
            PullState::Merged => self.read_merged(below).await,
            PullState::Closed => self.read_closed(below).await,
        }
    }

    /// With no pull request to ask about, only the trunk can show that the branch was merged.
    async fn read_branch(&mut self, below: &[Lower]) -> Result<Need> {
        let repository = self.repository().await?;
        let lowest = below.last().map_or(&self.pull, |lower| &lower.pull);
        let trunk = lowest.route.base.clone();
        if let Some(tip) = repository.fetch_branch(&trunk).await?
            && let Some(commit) = self.commit_on_trunk(&repository, &tip.id).await?
        {
            self.pull.route.base = trunk;
            self.pull.merged_as = Some(commit);
            self.pull.has_ended = true;
            return Ok(Need::Nothing);
        }
        if below
            .first()
            .is_none_or(|lower| lower.pull.merged_as.is_none())
        {
            return Ok(Need::Nothing);
        }
        let reason = self.compare_with_base(&repository).await?;
        Ok(reason.map_or(Need::Nothing, Need::Accept))
    }

    async fn commit_on_trunk(
        &self,
        repository: &Repository,
        tip: &ObjectId,
    ) -> Result<Option<ObjectId>> {
        let head = &self.pull.sent.head.id;
        if repository.history_contains(tip, head).await? {
            return Ok(Some(head.clone()));
        }
        let Some(commit) = commit_with_trailer(repository, self.change, tip).await? else {
            return Ok(None);
        };
        // A colleague's worker may have a task of the same number, so the commit must also touch one of the change's files.
        let Some(parent) = repository.commit(&format!("{commit}^")).await? else {
            return Ok(None);
        };
        let touched = repository
            .edits_between(&parent.tree, &repository.tree_of(Some(&commit)).await?)
            .await?;
        self.follower
            .changes
            .repository_of(self.change, self.part)
            .await?;
        let own = repository
            .edits_between(&self.part.start, &self.part.result)
            .await?;
        Ok(own
            .keys()
            .any(|path| touched.contains_key(path))
            .then_some(commit))
    }

    async fn read_merged(&mut self, below: &[Lower]) -> Result<Need> {
        let repository = self.repository().await?;
        let base = &self.pull.route.base.name;
        let mut lowers = below.iter().map(|lower| &lower.pull);
        if let Some(lower) = lowers.find(|lower| lower.route.head.name == *base) {
            if !lower.has_ended {
                return Ok(Need::Nothing);
            }
            let (Some(status), Some(merge), Some(_)) =
                (&lower.status, &self.pull.merged_as, &lower.merged_as)
            else {
                return Ok(Need::Person(format!(
                    "it was merged into {base}, whose pull request was closed"
                )));
            };
            let merged_head = repository
                .fetch_pull_request(&lower.route.base, status.number)
                .await?;
            if !repository.history_contains(&merged_head.id, merge).await? {
                let trunk = &lower.route.base.name;
                return Ok(Need::Accept(format!(
                    "it was merged into {base} too late to reach {trunk}"
                )));
            }
            self.pull.route.base = lower.route.base.clone();
            self.pull.merged_as = lower.merged_as.clone();
        }
        // The tasks above it are compared with the trunk. If this fetch fails, their runs and accepts make another.
        repository.fetch_branch(&self.pull.route.base).await.ok();
        self.pull.has_ended = true;
        Ok(Need::Nothing)
    }

    /// Deleting a branch closes the pull requests into it, which nobody has then rejected.
    async fn read_closed(&mut self, below: &[Lower]) -> Result<Need> {
        let base = &self.pull.route.base;
        let had_ended = self
            .change
            .open_pull_request_in(&self.pull.origin)
            .is_none();
        if had_ended || self.repository().await?.fetch_branch(base).await?.is_some() {
            self.pull.has_ended = true;
            return Ok(Need::Nothing);
        }
        let reason = format!("it was closed when its base {} was deleted", base.name);
        let has_another_base = below
            .first()
            .is_some_and(|lower| lower.pull.merged_as.is_some());
        Ok(if has_another_base {
            Need::Accept(reason)
        } else {
            Need::Person(reason)
        })
    }

    async fn read_open(
        &mut self,
        forge: &(dyn Forge + 'static),
        pull: &Pull,
        below: &[Lower],
        is_thorough: bool,
    ) -> Result<Need> {
        let settings = &self
            .follower
            .changes
            .rules_of(&self.pull.origin)
            .pull_requests;
        let settled = &self.pull.settled;
        let status = self.pull.status.as_mut().context("it has no status")?;
        status.ci = forge.ci(&status.head.to_string()).await?;
        let discussion = forge.discussion(status.number).await?;
        let digest = discussion.digest((&settings.bots, settled));
        if is_thorough || digest != status.comments_digest {
            (status.comments, status.ignored) = forge.vet(&discussion, &settings.bots).await?;
            status
                .comments
                .retain(|comment| !settled.contains(&comment.id));
            status.comments.truncate(MAX_OPEN_COMMENTS);
            status.comments_digest = digest;
        }

        let mut findings = Findings::default();
        if status.has_failed() && !pull.base.sha.is_empty() {
            findings.base_ci = forge.ci(&pull.base.sha).await?;
        }
        let lower = below.first().map(|lower| &lower.pull);
        let is_lower_merged = lower.is_some_and(|lower| lower.merged_as.is_some());
        if lower.is_some_and(|lower| lower.has_ended && lower.route.head.name == status.base)
            && !is_lower_merged
        {
            return Ok(Need::Person(
                "the pull request below it was closed; reopen that, or give this one another base, or close it too".to_owned(),
            ));
        }
        if is_thorough || is_lower_merged || status.is_behind || pull.mergeable == Some(false) {
            let reported_head = status.head.clone();
            let repository = self.repository().await?;
            findings.reason_to_catch_up = self.compare_with_base(&repository).await?;
            // For a moment after a push, the forge still speaks of the old head.
            let fetched = repository.known_tip(&self.pull.route.head).await?;
            if fetched.is_none_or(|head| head.id != reported_head) {
                return Ok(Need::Nothing);
            }
        }
        let status = self.pull.status.as_ref().context("it has no status")?;
        Ok(self
            .pull
            .need(status, &findings, &settings.policy, Timestamp::now()))
    }

    /// Fetches both branches, and notes where they conflict. Returns why an accept should merge the base, if it should.
    async fn compare_with_base(&mut self, repository: &Repository) -> Result<Option<String>> {
        let changes = self.follower.changes;
        changes.fetch_branches(repository, &self.pull).await?;
        let branches = changes.branches_of(repository, &self.pull).await?;
        let is_on_its_target = match &mut self.pull.status {
            Some(status) => {
                let merged = branches.merge_target(repository).await?;
                status.conflicts = merged.conflicts.iter().map(|path| lossy(path)).collect();
                status.base == branches.target.name
            }
            None => true,
        };
        let target = &branches.target.name;
        if branches.must_catch_up(repository).await? || !is_on_its_target {
            return Ok(Some(match branches.has_merged_below() {
                true => format!("the work below it is merged, so it has to move onto {target}"),
                false => format!("it is behind {target}"),
            }));
        }
        if branches.has_merged_below() && self.has_nothing_open_below().await? {
            self.pull.route.base = branches.target;
            self.pull.below = None;
        }
        Ok(None)
    }

    async fn has_nothing_open_below(&self) -> Result<bool> {
        let below = self
            .follower
            .changes
            .pull_requests_below(&self.pull)
            .await?;
        Ok(below.iter().all(|lower| lower.pull.has_ended))
    }
}
