//! What a forge says of a pull request.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::ids::ObjectId;
use crate::model::text::{counted, some_of};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub number: u64,
    pub url: String,
    pub state: PullState,
    pub is_draft: bool,
    /// Its head when it was last seen open.
    pub head: ObjectId,
    /// When the worker first saw this head.
    pub head_seen_at: Timestamp,
    /// The name of the branch that it is to be merged into.
    pub base: String,
    /// Whether the forge wants the base merged into it first.
    pub is_behind: bool,
    /// The files in which it conflicts with its base.
    pub conflicts: Vec<String>,
    pub ci: Ci,
    /// The comments that count and are not resolved, oldest first.
    pub comments: Vec<Comment>,
    /// The people and bots whose comments do not count.
    pub ignored: BTreeSet<String>,
    /// Changes with any comment. While it does not, the forge need not be asked which of them count.
    pub comments_digest: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PullState {
    Open,
    Merged,
    Closed,
}

/// The checks of one commit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ci {
    pub checks: Vec<CiCheck>,
    /// Why some kinds of check could not be read.
    pub unreadable: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CiCheck {
    pub name: String,
    pub result: CiResult,
    pub detail: String,
    pub url: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CiResult {
    Passed,
    Running,
    Failed,
    /// Cancelled, waiting for an approval, or in an unknown state. No session can help with that.
    Stopped,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    /// Unique within the pull request.
    pub id: String,
    pub author: String,
    pub text: String,
    pub at: Timestamp,
    /// As `path:line`. `None` for a comment on the whole pull request.
    pub place: Option<String>,
    /// The lines that it is about.
    pub code: Option<String>,
    /// The comments on one place share a thread.
    pub thread: Option<String>,
    /// What came before it in its thread.
    pub earlier: Vec<String>,
}

impl Comment {
    /// As in "ada on src/lib.rs:12".
    pub fn heading(&self) -> String {
        match &self.place {
            Some(place) => format!("{} on {place}", self.author),
            None => self.author.clone(),
        }
    }
}

impl Ci {
    pub fn names_with(&self, result: CiResult) -> Vec<&str> {
        let checks = self.checks.iter().filter(|check| check.result == result);
        checks.map(|check| check.name.as_str()).collect()
    }

    fn summary(&self) -> String {
        for result in [CiResult::Failed, CiResult::Stopped, CiResult::Running] {
            let names = self.names_with(result);
            if !names.is_empty() {
                return format!("{result}: {}", some_of(names));
            }
        }
        match self.checks.len() {
            _ if self.unreadable.is_some() => "not all checks can be read".to_owned(),
            0 => "no checks".to_owned(),
            count => format!("{} passed", counted(count, "check")),
        }
    }
}

impl Status {
    pub fn has_failed(&self) -> bool {
        !self.ci.names_with(CiResult::Failed).is_empty()
    }

    pub(super) fn summary(&self, open_comments: usize) -> String {
        if self.state != PullState::Open {
            return self.state.to_string();
        }
        let state = if self.is_draft { "draft" } else { "open" };
        let mut facts = vec![state.to_owned(), self.ci.summary()];
        if !self.conflicts.is_empty() {
            facts.push(format!("conflicts in {}", some_of(&self.conflicts)));
        }
        if open_comments > 0 {
            facts.push(counted(open_comments, "open comment"));
        }
        if !self.ignored.is_empty() {
            facts.push(format!(
                "comments of {} do not count",
                some_of(&self.ignored)
            ));
        }
        facts.join("; ")
    }
}
