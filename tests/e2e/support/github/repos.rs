//! What the stand-in holds, and the changes that people and the API make to it.

use std::collections::BTreeMap;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::pulls::Pulls;

#[derive(Clone)]
pub struct Issue {
    pub repo: String,
    pub number: usize,
    pub author: String,
    pub title: String,
    pub body: Option<String>,
    pub labels: Vec<String>,
    pub is_open: bool,
    pub is_pull_request: bool,
    pub is_merged: bool,
    /// An app cannot comment on it then.
    pub is_locked: bool,
    /// Its native dependencies, by their places among all issues.
    pub blockers: Vec<usize>,
    /// The status that it answers with, once it is deleted or transferred.
    pub gone: Option<u16>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// Each with its actor, its time and its own fields.
    pub events: Vec<(String, Timestamp, Value)>,
    pub edits: Vec<(String, Timestamp)>,
}

#[derive(Clone)]
pub struct Comment {
    pub id: usize,
    pub repo: String,
    pub number: usize,
    pub author: String,
    pub body: String,
    pub at: Timestamp,
}

#[derive(Default)]
pub struct Repos {
    /// Where the API is, with Enterprise's path if it has one.
    pub base: String,
    pub viewer: String,
    /// By login.
    pub roles: BTreeMap<String, &'static str>,
    pub is_public: bool,
    pub has_graphql: bool,
    /// The `errors` with which GraphQL answers, in place of data.
    pub graphql_errors: Option<Value>,
    /// A name that `acme/api` once had.
    pub former_name: Option<&'static str>,
    /// Of a classic token.
    pub scopes: Option<&'static str>,
    /// A fine-grained token that may read issues, and not write them.
    pub is_read_only: bool,
    /// A list is refused after so many of its items.
    pub max_depth: Option<usize>,
    /// A comment with this text is refused once, as coming too soon after the last.
    pub too_quick: Option<&'static str>,
    /// Requests that count against the primary limit.
    pub spent: usize,
    /// The headers and message of a 403 that the next request gets.
    pub limit: Option<(Vec<(String, String)>, &'static str)>,
    /// How far back the clock is set, so that a test can order changes without waiting.
    pub ago: SignedDuration,
    /// Each state of the issues, and when it was reached. Lists show an old one.
    pub history: Vec<(Instant, Vec<Issue>)>,
    pub issues: Vec<Issue>,
    pub comments: Vec<Comment>,
    pub pulls: Pulls,
    /// Each request that was answered, with its answer.
    pub exchanges: Vec<Value>,
}

impl Repos {
    /// Cut to the second, as GitHub's times are.
    pub fn now(&self) -> Timestamp {
        Timestamp::from_second((Timestamp::now() - self.ago).as_second()).unwrap()
    }

    pub fn open(&mut self, repo: &str, author: &str, title: &str, body: Option<&str>) -> usize {
        let number = self
            .issues
            .iter()
            .filter(|issue| issue.repo == repo)
            .count()
            + 1;
        self.issues.push(Issue {
            repo: repo.into(),
            number,
            author: author.into(),
            title: title.into(),
            body: body.map(Into::into),
            labels: vec![],
            is_open: true,
            is_pull_request: false,
            is_merged: false,
            is_locked: false,
            blockers: vec![],
            gone: None,
            created_at: self.now(),
            updated_at: self.now(),
            events: vec![],
            edits: vec![],
        });
        self.issues.len() - 1
    }

    pub fn position(&self, repo: &str, number: &str) -> Option<usize> {
        self.issues
            .iter()
            .position(|issue| issue.repo == repo && issue.number.to_string() == number)
    }

    fn record(&mut self, at: usize, actor: &str, event: Value) {
        let (now, issue) = (self.now(), &mut self.issues[at]);
        issue.events.push((actor.into(), now, event));
        issue.updated_at = now;
    }

    /// `false` if it had the label already, or lacked it.
    pub fn label(&mut self, at: usize, actor: &str, name: &str, is_on: bool) -> bool {
        let labels = &mut self.issues[at].labels;
        if labels.iter().any(|label| label.eq_ignore_ascii_case(name)) == is_on {
            return false;
        }
        labels.retain(|label| !label.eq_ignore_ascii_case(name));
        labels.extend(is_on.then(|| name.to_owned()));
        let event = if is_on { "labeled" } else { "unlabeled" };
        self.record(
            at,
            actor,
            json!({ "event": event, "label": { "name": name, "color": "ededed" } }),
        );
        true
    }

    /// `change` is the body of a PATCH.
    pub fn change(&mut self, at: usize, actor: &str, change: &Value) {
        if let Some(title) = change["title"].as_str() {
            let from = std::mem::replace(&mut self.issues[at].title, title.into());
            self.record(
                at,
                actor,
                json!({ "event": "renamed", "rename": { "from": from, "to": title } }),
            );
        }
        if let Some(is_open) = change["state"].as_str().map(|state| state == "open") {
            self.issues[at].is_open = is_open;
            self.record(
                at,
                actor,
                json!({ "event": if is_open { "reopened" } else { "closed" } }),
            );
        }
        if let Some(body) = change["body"].as_str() {
            let (now, issue) = (self.now(), &mut self.issues[at]);
            // The first edit also files the original.
            issue.edits.extend(
                issue
                    .edits
                    .is_empty()
                    .then(|| (issue.author.clone(), issue.created_at)),
            );
            issue.edits.push((actor.into(), now));
            (issue.body, issue.updated_at) = (Some(body.into()), now);
        }
    }

    pub fn comment(&mut self, at: usize, author: &str, body: &str) -> Comment {
        let (id, now, issue) = (self.comments.len() + 1, self.now(), &mut self.issues[at]);
        issue.updated_at = now;
        let (repo, number) = (issue.repo.clone(), issue.number);
        self.comments.push(Comment {
            id,
            repo,
            number,
            author: author.into(),
            body: body.into(),
            at: now,
        });
        self.comments[id - 1].clone()
    }
}
