//! Issues as GitHub sends them, and what their labels and text say of a task.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{links, visible};
use crate::config::service::is_repo;
use crate::model::task::{Links, Stage, Task};

pub const READY: &str = "agent:ready";
pub const IN_PROGRESS: &str = "agent:in-progress";
pub const REVIEW: &str = "agent:review";
/// The label of the issue that holds the journal entries of runs without a task.
pub const JOURNAL: &str = "agent:journal";
pub const PRIORITY: &str = "priority:";

/// A move adds one label and then removes the others, so an issue may have several. The last in this list wins and is
/// removed last: a half-done claim counts as claimed, and a half-done hand-back as not yet made.
pub const STAGE_LABELS: [(Stage, &str); 3] = [
    (Stage::Review, REVIEW),
    (Stage::Ready, READY),
    (Stage::InProgress, IN_PROGRESS),
];

pub fn label_of(stage: Stage) -> Option<&'static str> {
    STAGE_LABELS
        .iter()
        .find(|(labelled, _)| *labelled == stage)
        .map(|(_, label)| *label)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IssueId {
    /// `owner/name`
    pub repo: String,
    pub number: u64,
}

impl IssueId {
    /// Parses `owner/repo#7`, `repo#7` or an issue's URL. `#7` and `7` refer to the repo `home`.
    pub fn parse(text: &str, repos: &[String], home: Option<&str>) -> Option<Self> {
        let url = url::Url::parse(text.trim())
            .ok()
            .filter(|url| url.has_host());
        let (repo, number) = match &url {
            Some(url) => url.path().trim_matches('/').split_once("/issues/")?,
            None => text.trim().rsplit_once('#').unwrap_or(("", text.trim())),
        };
        let repo = if repo.is_empty() {
            home?
        } else {
            named(repos, repo).or(Some(repo).filter(|repo| is_repo(repo)))?
        };
        Some(Self {
            repo: repo.to_owned(),
            number: number.parse().ok()?,
        })
    }

    pub fn path(&self) -> String {
        format!("/repos/{}/issues/{}", self.repo, self.number)
    }
}

impl fmt::Display for IssueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.repo, self.number)
    }
}

/// The one of `repos` that is called `name`, with or without its owner.
pub fn named<'a>(repos: &'a [String], name: &str) -> Option<&'a str> {
    let is_it = |repo: &&str| {
        [Some(*repo), repo.split('/').nth(1)]
            .iter()
            .flatten()
            .any(|its| its.eq_ignore_ascii_case(name))
    };
    repos.iter().map(String::as_str).find(is_it)
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct User {
    pub login: String,
}

/// The user's login. Empty for a deleted account, which has no access.
pub fn login(user: &Option<User>) -> &str {
    user.as_ref().map_or("", |user| &user.login)
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Label {
    pub name: String,
}

pub fn has(labels: &[Label], name: &str) -> bool {
    labels
        .iter()
        .any(|label| label.name.eq_ignore_ascii_case(name))
}

pub fn priority_of(label: &Label) -> Option<u32> {
    label
        .name
        .to_lowercase()
        .strip_prefix(PRIORITY)?
        .trim()
        .parse()
        .ok()
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct PullRequest {
    merged_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Dependencies {
    total_blocked_by: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Issue {
    pub number: u64,
    title: String,
    body: Option<String>,
    state: String,
    pub labels: Vec<Label>,
    pub user: Option<User>,
    pull_request: Option<PullRequest>,
    issue_dependencies_summary: Option<Dependencies>,
    #[serde(default)]
    repository_url: String,
    created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Issue {
    pub fn is_task(&self) -> bool {
        self.pull_request.is_none() && !has(&self.labels, JOURNAL)
    }

    pub fn has_native_blockers(&self) -> bool {
        let summary = self.issue_dependencies_summary.as_ref();
        summary.is_some_and(|summary| summary.total_blocked_by > 0)
    }

    /// The issue's id under its repo's current name, which may differ from the name in the request.
    pub fn id(&self, repos: &[String]) -> Option<IssueId> {
        let (_, repo) = self.repository_url.rsplit_once("/repos/")?;
        IssueId::parse(&format!("{repo}#{}", self.number), repos, None)
    }

    /// The stage that a task blocked by this issue sees. `None` for a pull request that was closed
    /// without being merged.
    pub fn stage_as_blocker(&self) -> Option<Stage> {
        match (&self.pull_request, self.stage()) {
            (None, stage) => Some(stage),
            (Some(request), Stage::Done) => request.merged_at.map(|_| Stage::Done),
            (Some(_), _) => Some(Stage::InProgress),
        }
    }

    /// The issue's body, with mentions restored and LF line ends. GitHub's web form saves CRLF.
    pub fn text(&self) -> String {
        with_mentions(
            &self
                .body
                .as_deref()
                .unwrap_or_default()
                .replace("\r\n", "\n"),
        )
    }

    pub fn has_muted_mentions(&self) -> bool {
        self.body
            .as_ref()
            .is_some_and(|body| with_mentions(body) != *body)
    }

    pub fn stage(&self) -> Stage {
        let labelled = STAGE_LABELS
            .iter()
            .rfind(|(_, label)| has(&self.labels, label));
        if self.state == "closed" {
            Stage::Done
        } else {
            labelled.map_or(Stage::Unreleased, |(stage, _)| *stage)
        }
    }

    pub fn task(&self, repo: &str, repos: &[String]) -> Task {
        let Links { after, on } = links::read(&self.text(), repo, repos);
        Task {
            id: IssueId {
                repo: repo.to_owned(),
                number: self.number,
            }
            .to_string()
            .into(),
            title: visible::characters(&with_mentions(&self.title)),
            status: self.stage(),
            priority: self.labels.iter().filter_map(priority_of).min(),
            after,
            on,
            workplace: Some(repo.to_owned()),
            created_at: self.created_at,
        }
    }
}

/// Removes the zero-width spaces that keep mentions in a session's text from notifying anybody.
pub fn with_mentions(text: &str) -> String {
    text.replace("@\u{200b}", "@")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_read_as_people_write_them() {
        let repos = ["Acme/api".to_owned()];
        let parse = |text| IssueId::parse(text, &repos, Some("Acme/api")).map(|id| id.to_string());
        for text in [
            "7",
            " #7",
            "API#7",
            "acme/api#7",
            "https://github.com/acme/api/issues/7#issuecomment-1",
        ] {
            assert_eq!(parse(text).as_deref(), Some("Acme/api#7"), "{text}");
        }
        assert_eq!(parse("other/web#1").as_deref(), Some("other/web#1"));
        for text in [
            "",
            "web#7",
            "../..#7",
            "a/b?c#7",
            "#-1",
            "https://github.com/acme/api/pull/7",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
