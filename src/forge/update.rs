//! Bringing a stored pull request up to date with what its forge says.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::Pull;
use crate::model::pull_request::{Ci, PullRequest, PullState, Status};

impl PullRequest {
    /// Takes what the forge says of the pull request itself. What is known of its head and its comments stays.
    pub fn update_from(&mut self, pull: &Pull) -> Result<&mut Status> {
        // Once a pull request has ended, Gitea gives the tip of its branch, which may have moved on.
        let head = match (pull.state(), &self.status) {
            (PullState::Open, _) => pull.head.sha.parse()?,
            (_, Some(old)) => old.head.clone(),
            (_, None) => self.sent.head.id.clone(),
        };
        let new = Status {
            number: pull.number,
            url: pull.html_url.clone(),
            state: pull.state(),
            is_draft: pull.draft,
            head: head.clone(),
            head_seen_at: Timestamp::now(),
            base: pull.base.branch.clone(),
            is_behind: pull.is_behind(),
            conflicts: Vec::new(),
            ci: Ci::default(),
            comments: Vec::new(),
            ignored: BTreeSet::new(),
            comments_digest: String::new(),
        };
        if new.state == PullState::Merged && pull.merged_as().is_none() {
            bail!(
                "the forge does not say with which commit {} was merged",
                new.url
            );
        }
        self.merged_as = pull.merged_as().cloned();
        self.route.base.name = new.base.clone();
        self.has_ended = false;
        let old = self.status.take().filter(|old| old.number == new.number);
        let status = self.status.insert(new);
        if let Some(old) = old {
            status.comments = old.comments;
            status.ignored = old.ignored;
            status.comments_digest = old.comments_digest;
            if old.head == head {
                status.head_seen_at = old.head_seen_at;
                status.ci = old.ci;
            }
        }
        Ok(status)
    }
}
