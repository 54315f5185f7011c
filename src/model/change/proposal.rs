//! What a change knows of its pull requests.

use super::{Change, Landing, Origin, Part, Stat, State};
use crate::model::ids::ObjectId;
use crate::model::pull_request::PullRequest;

impl Change {
    pub fn is_proposed(&self) -> bool {
        self.state == State::Proposed
    }

    pub fn pull_requests(&self) -> &[PullRequest] {
        &self.pull_requests
    }

    pub fn pull_request_in(&self, origin: &Origin) -> Option<&PullRequest> {
        let mut all = self.pull_requests.iter();
        all.find(|pull| pull.origin.is_same_as(origin))
    }

    pub fn open_pull_requests(&self) -> impl Iterator<Item = &PullRequest> {
        let all = self.pull_requests.iter();
        all.filter(|pull| !pull.has_ended && !self.is_accepted())
    }

    pub fn has_an_open_pull_request(&self) -> bool {
        self.open_pull_requests().next().is_some()
    }

    pub fn open_pull_request_in(&self, origin: &Origin) -> Option<&PullRequest> {
        self.open_pull_requests()
            .find(|pull| pull.origin.is_same_as(origin))
    }

    /// The open pull request of the task's own workplace, which is the one that its sessions answer.
    pub fn own_pull_request(&self) -> Option<&PullRequest> {
        self.open_pull_requests().find(|pull| pull.origin.is_own)
    }

    /// Whether the worker has to look at its pull requests, or to tell its tracker how they ended.
    pub fn is_followed(&self) -> bool {
        self.is_tracker_behind || (self.state.is_undecided() && self.has_an_open_pull_request())
    }

    pub fn is_tracker_behind(&self) -> bool {
        self.is_tracker_behind
    }

    /// Whether a pull request has all of the part's work.
    pub fn has_sent(&self, part: &Part) -> bool {
        let pull = self.pull_request_in(&part.origin);
        pull.is_some_and(|pull| pull.sent.tree == part.result && pull.sent.merge.is_none())
    }

    /// The tree from which a part's diff is shown, and the size of that diff. While a person has yet to accept more
    /// work for a pull request, that is only what is new.
    pub fn to_review<'a>(&self, part: &'a Part) -> (&'a ObjectId, Stat) {
        let pull = self.pull_request_in(&part.origin);
        let has_nothing_new = pull.is_some_and(|pull| pull.sent.tree == part.result);
        match &part.unsent {
            Some(unsent) if !has_nothing_new => (&unsent.start, unsent.stat),
            _ if has_nothing_new && self.state == State::Open => (&part.result, Stat::default()),
            _ => (&part.start, part.stat),
        }
    }

    /// The subject of the change's first commit, if a session or a person wrote one.
    pub fn first_subject(&self) -> Option<&str> {
        self.message.as_deref()?.lines().next()
    }

    pub(super) fn set_pull_request(&mut self, new: PullRequest) {
        let mut all = self.pull_requests.iter_mut();
        match all.find(|old| old.origin.is_same_as(&new.origin)) {
            Some(old) => *old = new,
            None => self.pull_requests.push(new),
        }
    }

    pub(super) fn set_message(&mut self, message: String) {
        match self.pull_requests.iter_mut().find(|pull| !pull.has_ended) {
            Some(pull) => pull.message = Some(message),
            None => self.message = Some(message),
        }
    }
}

impl Landing {
    pub fn is_remote(&self) -> bool {
        self.checkout.is_empty()
    }

    /// For work that is on a pull request's own branch, and of whose merge nothing is known.
    pub(super) fn of_branch(pull: &PullRequest) -> Self {
        Self {
            checkout: String::new(),
            branch: pull.route.head.name.clone(),
            forked_from: Some(pull.route.base.name.clone()),
            parent: pull.sent.head.id.clone(),
            commit: pull.sent.head.id.clone(),
        }
    }

    /// For a pull request whose work reached the trunk `branch` with this commit.
    pub fn by_merge(branch: &str, commit: &ObjectId) -> Self {
        Self {
            checkout: String::new(),
            branch: branch.to_owned(),
            forked_from: None,
            parent: commit.clone(),
            commit: commit.clone(),
        }
    }
}
