//! GitHub Issues as tracker and journal. Nothing outside this module knows its API.

mod api;
mod edit;
mod gate;
mod issue;
mod journal;
mod labels;
mod links;
mod note;
mod trust;

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::api::{Api, GONE, encoded};
use self::issue::{Issue, IssueId, PRIORITY, READY, has, label_of, login, named};
use self::note::Note;
use super::http::Safety;
use super::{Fault, NotReleased, Tracker};
use crate::config::Org;
use crate::model::error::bad_input;
use crate::model::journal::{Entry, Selection};
use crate::model::task::{
    BatchItem, Comment, Links, MAX_COMMENT_BYTES, NewTask, Stage, Task, TaskEdit,
};
use crate::model::text::{clip_marked, one_line, with_paragraph, without_mentions};
use crate::store::Store;

const MAX_TITLE_CHARS: usize = 256;
const MAX_BODY_CHARS: usize = 65_536;

pub struct Github {
    api: Api,
    store: Store,
    /// Never empty.
    repos: Vec<String>,
    /// By repo and login: when it was asked, and whether they may write.
    access: RefCell<HashMap<String, (Instant, bool)>>,
    verdicts: RefCell<HashMap<String, trust::Trust>>,
}

#[derive(Serialize, Deserialize)]
struct Repo {
    private: bool,
    archived: bool,
    has_issues: bool,
    permissions: Option<HashMap<String, bool>>,
}

impl Github {
    pub fn new(org: &Org, store: &Store) -> Self {
        let (api, store, repos) = (
            Api::new(&org.service, store),
            store.clone(),
            org.repos.clone(),
        );
        Self {
            api,
            store,
            repos,
            access: RefCell::default(),
            verdicts: RefCell::default(),
        }
    }

    fn id(&self, text: &str) -> Option<IssueId> {
        IssueId::parse(
            text,
            &self.repos,
            Some(self.repos[0].as_str()).filter(|_| self.repos.len() == 1),
        )
    }

    fn known_id(&self, text: &str) -> Result<IssueId> {
        self.id(text)
            .with_context(|| format!("`{text}` names no issue"))
    }

    async fn issue(&self, id: &str) -> Result<(IssueId, Issue)> {
        let id = self.known_id(id)?;
        self.api.get(&id.path()).await.map(|issue| (id, issue))
    }

    /// Each repo's tasks, oldest first.
    async fn gather(&self, list: impl AsyncFn(&str) -> Result<Vec<Issue>>) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        for repo in &self.repos {
            let mut issues = list(repo).await.map_err(|error| about_repo(repo, error))?;
            issues.sort_by_key(|issue| issue.number);
            issues.dedup_by_key(|issue| issue.number);
            tasks.extend(
                issues
                    .iter()
                    .filter(|issue| issue.is_task())
                    .map(|issue| issue.task(repo, &self.repos)),
            );
        }
        tasks.sort_by_key(|task| task.created_at);
        Ok(tasks)
    }

    async fn post(&self, id: &IssueId, text: &str) -> Result<()> {
        let (path, body) = (format!("{}/comments", id.path()), json!({ "body": text }));
        self.api
            .write::<Value>(Safety::Creates, Method::POST, &path, Some(body))
            .await
            .map(drop)
    }

    async fn patch(&self, id: &IssueId, change: Value) -> Result<Issue> {
        self.api
            .write(Safety::Overwrites, Method::PATCH, &id.path(), Some(change))
            .await
    }

    fn repo_for(&self, task: &NewTask) -> Result<String> {
        let beside = task
            .beside
            .as_deref()
            .and_then(|id| self.id(id))
            .map(|id| id.repo);
        let repo = if task.workplace.is_empty() {
            Some(self.repos[0].as_str())
        } else {
            named(&self.repos, task.workplace.trim())
        };
        beside.or(repo.map(str::to_owned)).ok_or_else(|| {
            bad_input!(
                "--workplace: `{}` is not one of the org's `repos`: {}",
                task.workplace,
                self.repos.join(", ")
            )
        })
    }

    fn body_for(&self, task: &NewTask, repo: &str) -> Result<String> {
        if task.is_proposal {
            return Ok(clip_marked(
                &without_mentions(&task.body),
                MAX_COMMENT_BYTES,
            ));
        }
        let body = links::added_to(&task.body, &task.links, repo, &self.repos);
        require_fit(&task.title, &body)?;
        Ok(body)
    }

    async fn repo(&self, repo: &str) -> Result<Repo> {
        self.api
            .get(&format!("/repos/{repo}"))
            .await
            .map_err(|error| about_repo(repo, error))
    }
}

fn require_fit(title: &str, body: &str) -> Result<()> {
    if title.chars().count() > MAX_TITLE_CHARS || body.chars().count() > MAX_BODY_CHARS {
        return Err(bad_input!(
            "GitHub takes a title of {MAX_TITLE_CHARS} characters and a text of {MAX_BODY_CHARS}; shorten the task \"{}\"",
            one_line(title, 60)
        ));
    }
    Ok(())
}

fn about_repo(repo: &str, error: anyhow::Error) -> anyhow::Error {
    if !Fault::has_status(&error, &GONE) {
        return error;
    }
    error.context(format!(
        "{repo} is renamed, missing or hidden from the token; correct `repos`, or grant access"
    ))
}

#[async_trait(?Send)]
impl Tracker for Github {
    fn claim_key(&self, id: &str) -> String {
        format!("github:{}", id.to_lowercase())
    }

    fn lag(&self) -> Duration {
        self.api.http.service.lag
    }

    async fn shared_names(&self) -> Result<Vec<String>> {
        let server = self
            .api
            .http
            .service
            .url
            .split('/')
            .nth(2)
            .unwrap_or_default();
        Ok(self
            .repos
            .iter()
            .map(|repo| format!("github-{server}-{}", repo.to_lowercase()))
            .collect())
    }

    async fn tasks_in(&self, stages: &[Stage]) -> Result<Vec<Task>> {
        let labelled = async |repo: &str| {
            let mut issues = Vec::new();
            for label in stages.iter().filter_map(|stage| label_of(*stage)) {
                let query = format!(
                    "labels={}&state=open&sort=created&direction=asc&per_page=100",
                    encoded(label)
                );
                issues.extend(
                    self.api
                        .poll(&format!("/repos/{repo}/issues?{query}"))
                        .await?,
                );
            }
            Ok(issues)
        };
        let all_labelled = stages.iter().all(|stage| label_of(*stage).is_some());
        let mut tasks = if all_labelled {
            self.gather(labelled).await?
        } else {
            self.tasks().await?
        };
        tasks.retain(|task| stages.contains(&task.status));
        tasks.sort_by_key(|task| task.priority.unwrap_or(u32::MAX));
        Ok(tasks)
    }

    async fn tasks_titled(&self, title: &str) -> Result<Vec<Task>> {
        let title = one_line(title, MAX_TITLE_CHARS);
        Ok(self
            .tasks()
            .await?
            .into_iter()
            .filter(|task| task.title == title)
            .collect())
    }

    /// The open issues, and the hundred closed ones that changed last: a repo may have years of
    /// them.
    async fn tasks(&self) -> Result<Vec<Task>> {
        self.gather(async |repo| {
            let path = |query: &str| format!("/repos/{repo}/issues?{query}&per_page=100");
            let mut issues = self
                .api
                .list(&path("state=open&sort=created&direction=asc"))
                .await?;
            issues.extend(
                self.api
                    .get::<Vec<Issue>>(&path("state=closed&sort=updated&direction=desc"))
                    .await?,
            );
            Ok(issues)
        })
        .await
    }

    async fn task(&self, id: &str) -> Result<Option<Task>> {
        let Some(id) = self.id(id).filter(|id| self.repos.contains(&id.repo)) else {
            return Ok(None);
        };
        let issue = self.api.find::<Issue>(&id.path()).await?;
        Ok(issue
            .filter(Issue::is_task)
            .map(|issue| issue.task(&id.repo, &self.repos)))
    }

    async fn text(&self, id: &str) -> Result<String> {
        Ok(self.issue(id).await?.1.text())
    }

    async fn released_text(&self, id: &str) -> Result<String> {
        let (id, issue) = self.issue(id).await?;
        self.require_release(&id, &issue, false)
            .await
            .map(|()| issue.text())
    }

    async fn check_release(&self, id: &str) -> Result<()> {
        let (id, issue) = self.issue(id).await?;
        self.require_release(&id, &issue, true).await
    }

    async fn renew_release(&self, id: &str) -> Result<()> {
        match self.released_text(id).await {
            Err(error) if error.is::<NotReleased>() => {
                let id = self.known_id(id)?;
                self.remove_label(&id, READY).await?;
                self.add_label(&id, READY).await.map(drop)
            }
            released => released.map(drop),
        }
    }

    async fn is_public(&self) -> Result<bool> {
        for repo in &self.repos {
            if !self.repo(repo).await?.private {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn repos(&self, task: &Task) -> Result<Result<Vec<String>, String>> {
        Ok(Ok(task.workplace.iter().cloned().collect()))
    }

    async fn add(&self, task: &NewTask) -> Result<String> {
        let repo = self.repo_for(task)?;
        let body = self.body_for(task, &repo)?;
        let priority = task
            .priority
            .map(|priority| format!("{PRIORITY}{priority}"));
        let labels: Vec<String> = priority
            .into_iter()
            .chain(task.ready.then(|| READY.to_owned()))
            .collect();
        let new = json!({ "title": one_line(&task.title, MAX_TITLE_CHARS), "body": body, "labels": labels });
        let path = format!("/repos/{repo}/issues");
        let issue: Issue = self
            .api
            .write(Safety::Creates, Method::POST, &path, Some(new))
            .await?;
        let id = IssueId {
            repo,
            number: issue.number,
        };
        ensure!(
            labels.iter().all(|label| has(&issue.labels, label)),
            "task {id} was added, but GitHub dropped its labels; give the token write access"
        );
        Ok(id.to_string())
    }

    async fn check_new(&self, items: &[BatchItem]) -> Result<()> {
        for item in items {
            let repo = self.repo_for(&item.task)?;
            let mut task = item.task.clone();
            if item.is_on_previous {
                // No id is longer.
                task.links.on = Some(format!("{repo}#{}", u32::MAX));
            }
            self.body_for(&task, &repo)?;
        }
        Ok(())
    }

    async fn editable_text(&self, task: &Task) -> Result<String> {
        let (id, issue) = self.issue(&task.id).await?;
        Ok(links::removed_from(&issue.text(), &id.repo, &self.repos))
    }

    fn links_in(&self, task: &Task, text: &str) -> Links {
        links::read(
            text,
            task.workplace.as_deref().unwrap_or_default(),
            &self.repos,
        )
    }

    async fn edit(&self, task: &Task, edit: &TaskEdit) -> Result<()> {
        self.edit_issue(task, edit).await
    }

    async fn move_task(&self, id: &str, from: Stage, to: Stage) -> Result<bool> {
        let moved = self.change_stage(&self.known_id(id)?, from, to).await;
        moved
            .map(|()| true)
            .with_context(|| format!("cannot move the task to {to}"))
    }

    fn is_a_thread(&self) -> bool {
        true
    }

    async fn comments(&self, id: &str) -> Result<Vec<Comment>> {
        let (id, mut comments) = (self.known_id(id)?, Vec::new());
        for note in self
            .api
            .list::<Note>(&format!("{}/comments?per_page=100", id.path()))
            .await?
        {
            if note.entry().is_none() && self.can_write(&id.repo, login(&note.user)).await? {
                comments.push(Comment {
                    text: note.text(),
                    created_at: note.created_at,
                });
            }
        }
        Ok(comments)
    }

    async fn comment(&self, id: &str, text: &str) -> Result<()> {
        self.post(&self.known_id(id)?, &note::of_comment(text))
            .await
    }

    async fn set_paragraph(&self, id: &str, opening: &str, paragraph: &str) -> Result<()> {
        let (id, issue) = self.issue(id).await?;
        let body = with_paragraph(&issue.text(), opening, paragraph);
        self.patch(&id, json!({ "body": without_mentions(&body) }))
            .await
            .map(drop)
    }

    async fn entry_heads(&self, selection: Selection<'_>) -> Result<Vec<Entry>> {
        self.select_entries(selection).await
    }

    async fn entry_body(&self, head: &Entry) -> Result<String> {
        Ok(head.body.clone())
    }

    async fn write_entry(&self, entry: &Entry) -> Result<()> {
        self.create_entry(entry).await
    }

    async fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for name in &self.repos {
            problems.extend(match self.repo(name).await {
                Err(error) => Some(format!("{error:#}")),
                Ok(repo) if repo.archived => {
                    Some(format!("{name} is archived; remove it from `repos`"))
                }
                Ok(repo) if !repo.has_issues => Some(format!(
                    "{name} has its issues switched off; switch them on"
                )),
                // An app's token has no role, so it shows no permission at all.
                Ok(Repo {
                    permissions: Some(may),
                    ..
                }) if may.get("pull") == Some(&true) && may.get("push") == Some(&false) => Some(
                    format!("the token's account cannot write to {name}; give it write access"),
                ),
                Ok(_) => None,
            });
        }
        problems.dedup();
        problems
    }
}
