//! GitHub Issues as tracker and journal. Nothing outside this module knows its API.

mod edit;
mod gate;
mod issue;
mod journal;
mod labels;
mod links;
mod note;
mod problems;
mod trust;
mod visible;

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};

use self::issue::{Issue, IssueId, PRIORITY, READY, has, label_of, login, named};
use self::note::IssueComment;
use super::{Audience, NotReleased, Tracker};
use crate::api::Fault;
use crate::api::github::{Api, GITHUB_ISSUES, GONE, encoded};
use crate::api::http::Safety;
use crate::config::Org;
use crate::model::error::bad_input;
use crate::model::ids::{ClaimKey, TaskId};
use crate::model::journal::{Entry, JournalFilter};
use crate::model::task::{
    BatchItem, Comment, Links, MAX_COMMENT_BYTES, NewTask, Stage, Task, TaskEdit, proposing_run,
    without_credit,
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
    /// A cache by repo and login: when GitHub was asked, and whether that user has write access.
    access: RefCell<HashMap<String, (Instant, bool)>>,
    verdicts: RefCell<HashMap<String, trust::Trust>>,
}

impl Github {
    pub fn new(org: &Org, store: &Store) -> Self {
        let (api, store, repos) = (
            Api::new(&GITHUB_ISSUES, &org.service, store),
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

    async fn issue(&self, id: &TaskId) -> Result<(IssueId, Issue)> {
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
            for issue in issues.iter().filter(|issue| issue.is_task()) {
                tasks.push(self.as_task(repo, issue).await?);
            }
        }
        tasks.sort_by_key(|task| task.created_at);
        Ok(tasks)
    }

    async fn open_and_last_closed(&self, repo: &str) -> Result<Vec<Issue>> {
        let path = |query: &str| format!("/repos/{repo}/issues?{query}&per_page=100");
        let open = path("state=open&sort=created&direction=asc");
        let mut issues = self.api.list(&open).await?;
        let closed = path("state=closed&sort=updated&direction=desc");
        issues.extend(self.api.get::<Vec<Issue>>(&closed).await?);
        Ok(issues)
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
            // The last paragraph says who proposed the task, so it must survive truncation, as must the links.
            let body = without_mentions(&task.body);
            let words = without_credit(&body);
            let credit = one_line(&body.trim()[words.len()..], 500);
            let linked = links::added_to(
                &clip_marked(words, MAX_COMMENT_BYTES),
                &task.links,
                repo,
                &self.repos,
            );
            return Ok(format!("{linked}\n\n{credit}").trim().to_owned());
        }
        let body = links::added_to(&task.body, &task.links, repo, &self.repos);
        check_issue_length(&task.title, &body)?;
        Ok(body)
    }

    async fn as_task(&self, repo: &str, issue: &Issue) -> Result<Task> {
        let mut task = issue.task(repo, &self.repos);
        // Blockers matter only to a task that has not started.
        if !issue.has_native_blockers() || task.status > Stage::Ready {
            return Ok(task);
        }
        let path = format!(
            "/repos/{repo}/issues/{}/dependencies/blocked_by?per_page=100",
            issue.number
        );
        for blocker in self.api.list::<Issue>(&path).await? {
            let id = blocker.id(&self.repos).map(|id| id.to_string().into());
            task.after.extend(id.filter(|id| !task.after.contains(id)));
        }
        Ok(task)
    }

    /// Whether `repo` is one of the org's, even under an old name. A run that began before a rename
    /// still has the old name.
    async fn is_ours(&self, repo: &str) -> Result<bool> {
        if named(&self.repos, repo).is_some() {
            return Ok(true);
        }
        let found = self
            .api
            .find::<problems::Repo>(&format!("/repos/{repo}"))
            .await?;
        Ok(found.is_some_and(|found| named(&self.repos, &found.full_name).is_some()))
    }
}

fn check_issue_length(title: &str, body: &str) -> Result<()> {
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
        "{repo} is missing, or hidden from the token; correct `repos`, or grant access"
    ))
}

#[async_trait(?Send)]
impl Tracker for Github {
    fn claim_key(&self, id: &TaskId) -> ClaimKey {
        format!("github:{}", id.to_lowercase()).into()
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
        self.gather(async |repo| self.open_and_last_closed(repo).await)
            .await
    }

    async fn texts(&self) -> Result<Option<HashMap<TaskId, String>>> {
        let mut texts = HashMap::new();
        for repo in &self.repos {
            for issue in self.open_and_last_closed(repo).await? {
                texts.insert(issue.task(repo, &self.repos).id, issue.text());
            }
        }
        Ok(Some(texts))
    }

    async fn task(&self, id: &TaskId) -> Result<Option<Task>> {
        let Some(id) = self.id(id) else {
            return Ok(None);
        };
        if !self.is_ours(&id.repo).await? {
            return Ok(None);
        }
        match self
            .api
            .find::<Issue>(&id.path())
            .await?
            .filter(Issue::is_task)
        {
            Some(issue) => self.as_task(&id.repo, &issue).await.map(Some),
            None => Ok(None),
        }
    }

    async fn stage_of_blocker(&self, id: &TaskId) -> Result<Option<Stage>> {
        let Some(id) = self.id(id) else {
            return Ok(None);
        };
        match self.api.find::<Issue>(&id.path()).await {
            // A blocker in a repo that the token cannot read must not stop the other tasks.
            Err(error) if Fault::is_lasting(&error) => Ok(None),
            found => Ok(found?.and_then(|issue| issue.stage_as_blocker())),
        }
    }

    async fn text(&self, id: &TaskId) -> Result<String> {
        Ok(self.issue(id).await?.1.text())
    }

    async fn released_text(&self, id: &TaskId) -> Result<String> {
        let (id, issue) = self.issue(id).await?;
        self.require_release(&id, &issue, false).await?;
        let text = issue.text();
        // A proposal is posted by the token's account, but a session wrote it, so it is not trusted.
        let is_trusted =
            proposing_run(&text).is_none() && self.can_write(&id.repo, login(&issue.user)).await?;
        Ok(if is_trusted {
            text
        } else {
            visible::text(&text)
        })
    }

    async fn check_release(&self, id: &TaskId) -> Result<()> {
        let (id, issue) = self.issue(id).await?;
        self.require_release(&id, &issue, true).await
    }

    async fn renew_release(&self, id: &TaskId) -> Result<()> {
        match self.released_text(id).await {
            Err(error) if error.is::<NotReleased>() => {
                let id = self.known_id(id)?;
                self.remove_label(&id, READY).await?;
                self.add_label(&id, READY).await.map(drop)
            }
            released => released.map(drop),
        }
    }

    async fn audience(&self) -> Result<Audience> {
        for repo in &self.repos {
            if !self.repo(repo).await?.private {
                return Ok(Audience::Public);
            }
        }
        Ok(Audience::Team)
    }

    async fn repos(&self, task: &Task) -> Result<Result<Vec<String>, String>> {
        Ok(Ok(task.workplace.iter().cloned().collect()))
    }

    async fn add(&self, task: &NewTask) -> Result<TaskId> {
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
        Ok(id.to_string().into())
    }

    async fn check_new(&self, items: &[BatchItem]) -> Result<()> {
        for item in items {
            let repo = self.repo_for(&item.task)?;
            let mut task = item.task.clone();
            if item.is_on_previous {
                // The previous task has no id yet, so check the length with the longest possible one.
                task.links.on = Some(format!("{repo}#{}", u32::MAX).into());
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

    async fn move_task(&self, id: &TaskId, from: Stage, to: Stage) -> Result<bool> {
        let moved = self.change_stage(&self.known_id(id)?, from, to).await;
        moved
            .map(|()| true)
            .with_context(|| format!("cannot move the task to {to}"))
    }

    fn is_a_thread(&self) -> bool {
        true
    }

    async fn comments(&self, id: &TaskId) -> Result<Vec<Comment>> {
        let (id, mut comments) = (self.known_id(id)?, Vec::new());
        for note in self
            .api
            .list::<IssueComment>(&format!("{}/comments?per_page=100", id.path()))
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

    async fn comment(&self, id: &TaskId, text: &str) -> Result<()> {
        self.post(&self.known_id(id)?, &note::of_comment(text))
            .await
    }

    async fn set_paragraph(&self, id: &TaskId, opening: &str, paragraph: &str) -> Result<()> {
        let (id, issue) = self.issue(id).await?;
        let body = with_paragraph(&issue.text(), opening, paragraph);
        self.patch(&id, json!({ "body": without_mentions(&body) }))
            .await
            .map(drop)
    }

    async fn entry_heads(&self, selection: JournalFilter<'_>) -> Result<Vec<Entry>> {
        self.select_entries(selection).await
    }

    async fn entry_body(&self, head: &Entry) -> Result<String> {
        Ok(head.body.clone())
    }

    async fn write_entry(&self, entry: &Entry) -> Result<()> {
        self.create_entry(entry).await
    }

    async fn problems(&self) -> Vec<String> {
        self.find_problems().await
    }
}
