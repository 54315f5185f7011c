//! Journal entries, and the token that ties one to its run.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::terms::Evidence;

/// The start of a receipt, which the run's id follows. A receipt contains no session token, because that
/// would make it a journal entry.
pub const RECEIPT_OPENING: &str = "Receipt of run ";

/// The labels of a receipt's lines that memory leaves out, since the run's entry says the same or they are of no use later.
#[derive(Clone, Copy, strum::IntoStaticStr, strum::EnumString)]
pub enum RedundantLabel {
    Summary,
    Question,
    #[strum(serialize = "Not covered")]
    NotCovered,
    Reopen,
}

pub fn token(session: &str) -> String {
    format!("session:{session}")
}

/// The session id of each `session:` token in `text`.
pub fn sessions_in(text: &str) -> impl Iterator<Item = String> + use<> {
    let id = |rest: &str| {
        rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
            .next()
            .map(str::to_owned)
    };
    text.to_ascii_lowercase()
        .split("session:")
        .skip(1)
        .filter_map(id)
        .collect::<Vec<_>>()
        .into_iter()
}

#[derive(Debug, Clone, Serialize)]
pub struct Entry {
    /// The id that the tracker gave the entry.
    pub id: String,
    /// The run's id, without the `session:` prefix.
    pub session: String,
    pub title: String,
    /// Written by the worker on the session's behalf.
    pub draft: bool,
    pub body: String,
    pub task: Option<String>,
    pub created_at: Timestamp,
    #[serde(skip)]
    pub edited_at: Timestamp,
}

impl Entry {
    pub fn new(session: &str, title: &str, body: String, now: Timestamp) -> Self {
        let (session, title) = (session.to_owned(), title.to_owned());
        Self {
            id: session.clone(),
            session,
            title,
            draft: false,
            body,
            task: None,
            created_at: now,
            edited_at: now,
        }
    }
}

/// Which of a journal's entries to list.
#[derive(Debug, Clone, Copy)]
pub enum JournalFilter<'a> {
    /// Lists the newest entries first. The other filters list the oldest first.
    Newest(u32),
    EditedSince(Timestamp),
    OfSession(&'a str),
}

/// What a session says about its own work, through the `journal` tool.
#[derive(Default, Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct Account {
    /// What you did, what you found, and what the next session should know.
    pub summary: String,
    /// Commands that you ran to check the work, exactly as you ran them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<String>")]
    pub verified: Option<Vec<String>>,
    /// What you did not do or did not check.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<String>")]
    pub not_covered: Option<Vec<String>>,
    /// A question or decision that only a person can settle. Leave it out if there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs_human: Option<String>,
    /// If the task has changed files: the commit message, as the prompt asks for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit_message: Option<String>,
    /// If the repository has a pull request template: that, filled in for the task's whole change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<String>,
    /// If you were given numbered comments on a pull request: your answer to each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Answer>,
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Answer {
    /// The comment's number.
    pub comment: usize,
    /// What you did about it, or why you did nothing, for its author to read.
    pub text: String,
}

impl Account {
    /// Whether the required field is missing. An empty list counts as an answer, except for `verified`.
    pub fn lacks(&self, evidence: Evidence) -> bool {
        match evidence {
            Evidence::Summary => false,
            Evidence::Verified => self.claims().next().is_none(),
            Evidence::NotCovered => self.not_covered.is_none(),
            Evidence::NeedsHuman => self.needs_human.is_none(),
        }
    }

    pub fn claims(&self) -> impl Iterator<Item = &str> {
        self.verified
            .iter()
            .flatten()
            .map(|claim| claim.trim().trim_matches('`'))
            .filter(|claim| !claim.is_empty())
    }

    pub fn question(&self) -> Option<&str> {
        self.needs_human
            .as_deref()
            .map(str::trim)
            .filter(|question| !question.is_empty())
    }

    pub fn body(&self) -> String {
        let mut body = self.summary.trim().to_owned();
        for (heading, items) in [
            ("Verified", &self.verified),
            ("Not covered", &self.not_covered),
        ] {
            if let Some(items) = items.as_ref().filter(|items| !items.is_empty()) {
                body += &format!("\n\n{heading}:\n- {}", items.join("\n- "));
            }
        }
        if let Some(question) = self.question() {
            body += &format!("\n\nNeeds a person: {question}");
        }
        body
    }
}
