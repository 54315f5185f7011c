//! The requests that are the same on GitHub and on Gitea.

use std::rc::Rc;

use anyhow::{Context, Result};
use reqwest::Method;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Forge;
use crate::api::Fault;
use crate::api::github::{Api, encoded};
use crate::api::http::Safety;
use crate::model::ids::ObjectId;
use crate::model::pull_request::{CiCheck, CiResult, Description, PullState, Route};
use crate::model::text::{one_line, printable};

const MAX_LOGS: usize = 5;
const MAX_LOG_BYTES: usize = 12 << 10;

pub struct Repo {
    pub(super) api: Rc<Api>,
    /// As `owner/name`.
    pub(super) name: String,
    /// The query that asks for the largest page of a list.
    pub(super) largest_page: &'static str,
}

#[derive(Serialize, Deserialize)]
pub struct Pull {
    pub number: u64,
    pub html_url: String,
    pub title: String,
    state: String,
    #[serde(default)]
    merged: bool,
    /// Before the merge, GitHub gives a trial commit here.
    merge_commit_sha: Option<ObjectId>,
    #[serde(default)]
    pub draft: bool,
    /// `None` while it is being computed.
    pub mergeable: Option<bool>,
    mergeable_state: Option<String>,
    pub head: End,
    pub base: End,
}

/// A pull request's head or base.
#[derive(Serialize, Deserialize)]
pub struct End {
    #[serde(rename = "ref")]
    pub branch: String,
    /// Gitea leaves it empty if the branch is gone.
    pub sha: String,
    /// `None` for a fork that has been deleted.
    pub repo: Option<Named>,
}

#[derive(Serialize, Deserialize)]
pub struct Named {
    pub full_name: String,
}

#[derive(Serialize, Deserialize)]
pub struct Details {
    pub default_branch: String,
    /// The repository that it was forked from.
    pub parent: Option<Named>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct User {
    pub login: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Statuses {
    statuses: Option<Vec<CommitStatus>>,
}

#[derive(Serialize, Deserialize)]
struct CommitStatus {
    context: String,
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Workflows {
    workflow_runs: Vec<Job>,
}

#[derive(Serialize, Deserialize)]
struct Jobs {
    jobs: Vec<Job>,
}

/// A workflow's run, one of its jobs, or a check run.
#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub id: u64,
    pub name: Option<String>,
    pub event: Option<String>,
    pub check_suite_id: Option<u64>,
    status: Option<String>,
    conclusion: Option<String>,
    html_url: Option<String>,
}

pub struct JobLog {
    pub job: String,
    pub end: String,
}

impl Pull {
    pub fn state(&self) -> PullState {
        match self.state.as_str() {
            _ if self.merged => PullState::Merged,
            "open" => PullState::Open,
            _ => PullState::Closed,
        }
    }

    pub fn merged_as(&self) -> Option<&ObjectId> {
        self.merge_commit_sha.as_ref().filter(|_| self.merged)
    }

    pub fn is_behind(&self) -> bool {
        self.mergeable_state.as_deref() == Some("behind")
    }
}

impl Job {
    pub fn is_running(&self) -> bool {
        self.check("").result == CiResult::Running
    }

    pub fn check(&self, detail: &str) -> CiCheck {
        let word = self.conclusion.as_ref().or(self.status.as_ref());
        CiCheck {
            name: one_line(self.name.as_deref().unwrap_or("a workflow"), 200),
            result: result_of(word.map_or("", String::as_str)),
            detail: one_line(detail, 1000),
            url: self.html_url.clone().unwrap_or_default(),
        }
    }
}

fn result_of(word: &str) -> CiResult {
    match word {
        "success" | "neutral" | "skipped" | "warning" => CiResult::Passed,
        "queued" | "in_progress" | "waiting" | "requested" | "pending" => CiResult::Running,
        "failure" | "error" | "timed_out" | "startup_failure" => CiResult::Failed,
        _ => CiResult::Stopped,
    }
}

/// Turns a refusal to show something into `Ok(Err(reason))`, so that the caller can do without it.
pub(super) fn unless_refused<T>(read: Result<T>) -> Result<Result<T, String>> {
    match read {
        Err(error) if Fault::has_status(&error, &[403, 404, 405]) => Ok(Err(format!("{error:#}"))),
        read => read.map(Ok),
    }
}

impl Repo {
    pub(super) fn path(&self, rest: &str) -> String {
        format!("/repos/{}{rest}", self.name)
    }

    pub(super) fn first_page(&self, rest: &str) -> String {
        let size = self.largest_page;
        let joint = if rest.contains('?') { '&' } else { '?' };
        self.path(&format!("{rest}{joint}{size}"))
    }

    pub(super) async fn list<T: Serialize + DeserializeOwned>(&self, rest: &str) -> Result<Vec<T>> {
        self.api.list(&self.first_page(rest)).await
    }

    pub(super) async fn post<T: DeserializeOwned>(&self, rest: &str, body: Value) -> Result<T> {
        let path = self.path(rest);
        self.api
            .write(Safety::Creates, Method::POST, &path, Some(body))
            .await
    }

    /// See [`Api::remembering`].
    pub async fn remembering<T>(
        &self,
        memo: &str,
        reads: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.api.remembering(memo, reads).await
    }

    pub async fn details(&self) -> Result<Details> {
        let details = self.api.get(&self.path("")).await;
        details.with_context(|| format!("cannot read {}", self.name))
    }

    pub async fn pull(&self, number: u64) -> Result<Pull> {
        let pull = self.api.get(&self.path(&format!("/pulls/{number}"))).await;
        pull.with_context(|| format!("cannot read pull request {number} of {}", self.name))
    }

    pub async fn retarget(&self, number: u64, base: &str) -> Result<()> {
        let (path, body) = (
            self.path(&format!("/pulls/{number}")),
            json!({ "base": base }),
        );
        let write =
            self.api
                .write::<IgnoredAny>(Safety::Overwrites, Method::PATCH, &path, Some(body));
        write.await.map(drop)
    }

    pub(super) async fn statuses(&self, commit: &str) -> Result<Vec<CiCheck>> {
        let path = self.first_page(&format!("/commits/{}/status", encoded(commit)));
        let pages: Vec<Statuses> = self.api.pages(&path).await?;
        let check = |status: CommitStatus| CiCheck {
            name: one_line(&status.context, 200),
            result: result_of(&status.state),
            detail: one_line(&status.description.unwrap_or_default(), 1000),
            url: status.target_url.unwrap_or_default(),
        };
        Ok(pages
            .into_iter()
            .flat_map(|page| page.statuses)
            .flatten()
            .map(check)
            .collect())
    }

    pub(super) async fn workflow_runs(&self, commit: &str) -> Result<Vec<Job>> {
        let path = self.first_page(&format!("/actions/runs?head_sha={}", encoded(commit)));
        let pages: Vec<Workflows> = self.api.pages(&path).await?;
        Ok(pages
            .into_iter()
            .flat_map(|page| page.workflow_runs)
            .collect())
    }

    /// The logs of the first few jobs of the forge's own CI that have failed on `commit`.
    pub async fn failed_logs(&self, commit: &ObjectId) -> Result<Vec<JobLog>> {
        let has_failed = |job: &Job| job.check("").result == CiResult::Failed;
        let mut failed = Vec::new();
        for run in self
            .workflow_runs(&commit.to_string())
            .await?
            .into_iter()
            .filter(has_failed)
        {
            let path = self.first_page(&format!("/actions/runs/{}/jobs", run.id));
            let pages: Vec<Jobs> = self.api.pages(&path).await?;
            failed.extend(
                pages
                    .into_iter()
                    .flat_map(|page| page.jobs)
                    .filter(has_failed),
            );
        }
        let mut logs = Vec::new();
        for job in failed.iter().take(MAX_LOGS) {
            let path = self.path(&format!("/actions/jobs/{}/logs", job.id));
            let end = match self.api.http.end_of_file(&path, MAX_LOG_BYTES).await {
                Ok(end) => printable(&console::strip_ansi_codes(&end).replace("\r\n", "\n")),
                Err(error) => format!("The log could not be read: {error:#}"),
            };
            logs.push(JobLog {
                job: job.check("").name,
                end,
            });
        }
        Ok(logs)
    }

    /// `None` if this token may not ask.
    pub(super) async fn has_write_permission(&self, login: &str) -> Result<Option<bool>> {
        let path = self.path(&format!("/collaborators/{}/permission", encoded(login)));
        match self.api.find::<Value>(&path).await {
            Err(error) if Fault::has_status(&error, &[403]) => Ok(None),
            access => Ok(Some(access?.is_some_and(|access| {
                matches!(
                    access["permission"].as_str(),
                    Some("owner" | "admin" | "write")
                )
            }))),
        }
    }
}

impl dyn Forge {
    /// The open pull request of the route's head branch, if there is one.
    pub async fn find(&self, route: &Route) -> Result<Option<Pull>> {
        let is_it = |pull: &Pull| {
            let repo = pull.head.repo.as_ref();
            pull.head.branch == route.head.name
                && repo.is_some_and(|repo| repo.full_name.eq_ignore_ascii_case(&route.head.repo))
        };
        match self.candidates(route).await?.into_iter().find(is_it) {
            // An item of a list lacks some fields.
            Some(listed) => self.repo().pull(listed.number).await.map(Some),
            None => Ok(None),
        }
    }

    /// Opens the route's pull request, unless it is open already.
    pub async fn open(
        &self,
        route: &Route,
        description: &Description,
        is_draft: bool,
    ) -> Result<Pull> {
        if let Some(pull) = self.find(route).await? {
            return Ok(pull);
        }
        let Route { head, base, .. } = route;
        let mut fields = self.new_pull(description, is_draft);
        fields["base"] = base.name.clone().into();
        fields["head"] = match head.repo == base.repo {
            true => head.name.clone().into(),
            false => format!("{}:{}", head.owner(), head.name).into(),
        };
        match self.repo().post("/pulls", fields).await {
            Err(error) if Fault::may_have_succeeded(&error) => self.find(route).await?.ok_or(error),
            opened => opened,
        }
    }
}
