//! Taking up a pull request that a person has opened, as the change of a new task.

use std::path::Path;

use anyhow::{Context, Result};

use super::Follower;
use crate::change::finalize_part;
use crate::git::Repository;
use crate::model::change::{Cause, Event, Part};
use crate::model::error::bad_input;
use crate::model::ids::TaskId;
use crate::model::pull_request::{Description, PullRequest, PullState, Sent};
use crate::model::task::Stage;

/// An open pull request that no task has yet.
pub struct Found {
    pub title: String,
    repository: Repository,
    pull: PullRequest,
    part: Part,
}

impl Follower<'_> {
    /// Reads and fetches the pull request `number` of the workplace at `folder`.
    pub async fn find_to_take_up(&self, folder: &Path, number: u64) -> Result<Found> {
        let changes = self.changes;
        let top = changes.config().repository_of(folder);
        let top = top
            .ok_or_else(|| bad_input!("--pull-request: {} is no git checkout", folder.display()))?;
        let repository = changes.open(&top).await?;
        let origin = changes.origin(&top, folder, true);
        let checked_out = repository.current_branch().await?.unwrap_or_default();
        let mut route = self.route(&repository, &origin, "", &checked_out).await?;
        let forge = self
            .forge(&origin, &route)
            .await
            .map_err(|reason| bad_input!("--pull-request: {reason}"))?;
        let read = forge.repo().pull(number).await?;
        let url = &read.html_url;
        if read.state() != PullState::Open {
            return Err(bad_input!("--pull-request: {url} is {}", read.state()));
        }
        for change in changes.store().followed_changes(&changes.org.name).await? {
            if change.open_pull_requests().any(|pull| pull.name() == *url) {
                return Err(bad_input!(
                    "--pull-request: task {} has {url} already",
                    change.task()
                ));
            }
        }

        let head_repo = read
            .head
            .repo
            .as_ref()
            .map_or("a deleted fork", |repo| &repo.full_name);
        let remotes = repository.git().config().await?.remotes();
        let remote = remotes
            .iter()
            .find(|remote| remote.repo.eq_ignore_ascii_case(head_repo));
        let remote = remote.ok_or_else(|| {
            bad_input!(
                "--pull-request: the branch of {url} is in {head_repo}; add that as a remote of {}",
                top.display()
            )
        })?;
        route.head = remote.branch(&read.head.branch);
        route.base.name = read.base.branch.clone();
        let fetch = async |branch| {
            let tip = repository.fetch_branch(branch).await?;
            tip.with_context(|| format!("there is no branch {branch}"))
        };
        let (head, base_tip) = (fetch(&route.head).await?, fetch(&route.base).await?);
        let base = repository.merge_base(&head.id, &base_tip.id).await?;
        let part = Part {
            result: head.tree.clone(),
            ..Part::new(
                origin.clone(),
                Some(read.base.branch.clone()),
                Some(base.clone()),
                base.tree,
            )
        };
        if part.is_empty() {
            return Err(bad_input!("--pull-request: {url} changes no file"));
        }
        let mut pull = PullRequest::new(origin, route, Sent::all_of(&part, head));
        pull.description = Description {
            title: read.title.clone(),
            body: String::new(),
        };
        pull.update_from(&read)?;
        Ok(Found {
            title: read.title,
            repository,
            pull,
            part,
        })
    }

    /// Makes the pull request the proposed change of `task`, which is unreleased, and moves that to `stage`.
    pub async fn take_up(&self, found: &Found, task: &TaskId, stage: Stage) -> Result<()> {
        let changes = self.changes;
        let mut change = changes.blank(task, &self.changes.tracker().claim_key(task));
        let mut revision = changes.next_revision(None, Cause::Start);
        let mut part = found.part.clone();
        finalize_part(&found.repository, &change, &mut part).await?;
        revision.parts.push(part);
        let followed = Event::Followed(found.pull.clone().into());
        changes
            .apply(
                &mut change,
                [Event::Revised(revision), followed, Event::Sent],
            )
            .await?;
        self.refresh(&mut change).await?;
        if stage != Stage::Unreleased {
            self.move_task(&change, |stage| stage == Stage::Unreleased, stage)
                .await?;
        }
        changes.config().state.wake_daemon();
        Ok(())
    }
}
