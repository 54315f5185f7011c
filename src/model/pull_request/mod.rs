//! The pull request in which a part of a change is proposed, and what it needs next.

mod need;
mod status;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::need::{Findings, Need, Policy};
pub use self::status::*;
use super::change::{Commit, Origin, Part};
use super::ids::{ChangeId, ObjectId};

/// On a remote that is no known forge, it is only a pushed branch, and has neither a number nor a status.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PullRequest {
    pub origin: Origin,
    pub route: Route,
    pub description: Description,
    /// The pull request from whose branch this one's was started, until nothing is left to do about that.
    pub below: Option<Below>,
    /// If several tasks share the branch, only the last one's sessions answer the pull request.
    pub is_answered_here: bool,
    pub sent: Sent,
    /// What the forge said last.
    pub status: Option<Status>,
    /// The commit that the merge made on the base branch.
    pub merged_as: Option<ObjectId>,
    /// Whether it has reached the trunk or was closed.
    pub has_ended: bool,
    /// Why a person has to act, if one has to.
    pub needs_a_person: Option<String>,
    /// How many sessions it has started by itself.
    pub rounds: u32,
    /// Set from the moment that a round is counted until its run begins. It is the id of the task's last run
    /// before that, or empty if there was none.
    pub round_after: Option<String>,
    /// The head whose checks the last session was told of.
    pub told_of_head: Option<ObjectId>,
    /// The comments that the last session was given, in the order of its prompt.
    pub exchanges: Vec<Exchange>,
    /// The ids of the comments whose answer a person has accepted.
    pub settled: BTreeSet<String>,
    /// The message for the next commit.
    pub message: Option<String>,
}

/// From where to where a pull request leads. It holds no URL, since that of a remote may have a password in it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Route {
    /// Empty for a remote that is a folder.
    pub host: String,
    pub head: RemoteBranch,
    pub base: RemoteBranch,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RemoteBranch {
    /// The name of one of the checkout's remotes.
    pub remote: String,
    /// As `owner/name`.
    pub repo: String,
    /// Whether `repo` is the one from which the remote's was forked, and has no remote of its own.
    pub is_in_parent: bool,
    pub name: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub title: String,
    pub body: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Below {
    pub change: ChangeId,
    /// The commit of that change's branch from which this one's was started.
    pub commit: ObjectId,
}

/// How much of a part the remote branch has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    /// The branch's tip when it was last pushed, or when the last run began.
    pub head: Commit,
    /// The part's start at that time.
    pub start: ObjectId,
    /// That start with the work of `head`. If the two conflict, its files have the markers.
    pub tree: ObjectId,
    /// Set if the last run began on a commit of the base branch that `head` lacks.
    pub merge: Option<BaseMerge>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BaseMerge {
    pub base: ObjectId,
    pub had_conflicts: bool,
}

/// A comment that a session was given, with its answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    pub comment: Comment,
    pub answer: Option<String>,
}

impl PullRequest {
    pub fn new(origin: Origin, route: Route, sent: Sent) -> Self {
        Self {
            origin,
            route,
            description: Description::default(),
            below: None,
            is_answered_here: true,
            sent,
            status: None,
            merged_as: None,
            has_ended: false,
            needs_a_person: None,
            rounds: 0,
            round_after: None,
            told_of_head: None,
            exchanges: Vec::new(),
            settled: BTreeSet::new(),
            message: None,
        }
    }

    /// Its URL or, if it has none, its branch.
    pub fn name(&self) -> String {
        match &self.status {
            Some(status) => status.url.clone(),
            None => self.route.head.to_string(),
        }
    }

    pub fn open_status(&self) -> Option<&Status> {
        let status = self.status.as_ref()?;
        (status.state == PullState::Open).then_some(status)
    }

    /// The comments that count, and to which no answer has been accepted.
    pub fn open_comments(&self) -> impl Iterator<Item = &Comment> {
        let all = self.status.iter().flat_map(|status| &status.comments);
        all.filter(|comment| !self.settled.contains(&comment.id))
    }

    /// Its state, checks and comments in a few words.
    pub fn summary(&self) -> String {
        match &self.status {
            Some(status) => status.summary(self.open_comments().count()),
            None if self.merged_as.is_some() => "merged".to_owned(),
            None => "pushed".to_owned(),
        }
    }

    /// Each comment that the last session has answered, with its answer.
    pub fn answers(&self) -> impl Iterator<Item = (&Comment, &str)> {
        let exchanges = self.exchanges.iter();
        exchanges.filter_map(|exchange| Some((&exchange.comment, exchange.answer.as_deref()?)))
    }

    /// The last session's comments and answers, for a terminal.
    pub fn worded_exchanges(&self) -> String {
        let worded = |Exchange { comment, answer }: &Exchange| {
            let answer = answer.as_deref().unwrap_or("(The session gave no answer.)");
            format!(
                "{}:\n{}\n{answer}",
                comment.heading(),
                textwrap::indent(&comment.text, "> ")
            )
        };
        Vec::from_iter(self.exchanges.iter().map(worded)).join("\n\n")
    }

    /// A run begins with these files. Its session is given each open comment.
    pub fn begin_run(&mut self, sent: Sent) {
        let unanswered = |comment: &Comment| Exchange {
            comment: comment.clone(),
            answer: None,
        };
        let mut exchanges: Vec<Exchange> = self.open_comments().map(unanswered).collect();
        // An answer that has not been sent stands until the session gives another.
        for exchange in &mut exchanges {
            let is_it = |earlier: &&Exchange| earlier.comment.id == exchange.comment.id;
            let earlier = self.exchanges.iter().find(is_it);
            exchange.answer = earlier.and_then(|earlier| earlier.answer.clone());
        }
        self.exchanges = exchanges;
        let failed = self.status.iter().filter(|status| status.has_failed());
        self.told_of_head = failed.map(|status| status.head.clone()).next();
        self.round_after = None;
        self.needs_a_person = None;
        self.sent = sent;
    }

    /// A person has accepted the work, and the branch has it. If the last session was cut short, what it has not
    /// answered stays open.
    pub fn note_push(&mut self, sent: Sent, has_finished: bool) {
        if !has_finished {
            self.exchanges.retain(|exchange| exchange.answer.is_some());
            self.told_of_head = None;
        }
        let ids = self.exchanges.iter().map(|exchange| &exchange.comment.id);
        self.settled.extend(ids.cloned());
        self.message = None;
        self.needs_a_person = None;
        self.sent = sent;
    }
}

impl Route {
    /// The route of a `branch` that starts from this route's head. A branch in a fork cannot be a base.
    pub fn above(&self, branch: &str) -> Self {
        let is_from_a_fork = self.head.repo != self.base.repo;
        Self {
            host: self.host.clone(),
            head: self.head.sibling(branch),
            base: if is_from_a_fork {
                &self.base
            } else {
                &self.head
            }
            .clone(),
        }
    }
}

impl Sent {
    /// For a branch whose tip `head` has all of the part.
    pub fn all_of(part: &Part, head: Commit) -> Self {
        Self {
            head,
            start: part.start.clone(),
            tree: part.result.clone(),
            merge: None,
        }
    }
}

impl RemoteBranch {
    /// Another branch of the same repository.
    pub fn sibling(&self, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..self.clone()
        }
    }

    pub fn owner(&self) -> &str {
        self.repo.split('/').next().unwrap_or_default()
    }
}

impl std::fmt::Display for RemoteBranch {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.is_in_parent {
            return write!(formatter, "{} of {}", self.name, self.repo);
        }
        write!(formatter, "{}/{}", self.remote, self.name)
    }
}
