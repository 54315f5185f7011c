//! The journal: comments on a task's issue or, for a run with no task, on an issue kept for them.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde_json::json;

use super::Github;
use super::issue::{Issue, IssueId, JOURNAL, login};
use super::note::{self, IssueComment};
use crate::api::Fault;
use crate::api::github::{GONE, encoded};
use crate::api::http::Safety;
use crate::model::journal::{Entry, JournalFilter};
use crate::model::run::Kind;

/// The allowance for skew between this host's clock and GitHub's.
const SKEW: SignedDuration = SignedDuration::from_hours(1);

/// The resolution of GitHub's timestamps.
const SECOND: SignedDuration = SignedDuration::from_secs(1);

/// Whether the issue takes no comments because it is locked or full. Excludes a token that lacks
/// permission to comment, since another issue would not help then.
fn is_locked_or_full(error: &anyhow::Error) -> bool {
    Fault::has_status(error, &[403]) && !error.to_string().contains("not accessible by")
}

fn since(repo: &str, time: Timestamp) -> String {
    let since = if time > Timestamp::UNIX_EPOCH {
        format!("&since={time:.0}")
    } else {
        String::new()
    };
    format!("/repos/{repo}/issues/comments?sort=updated&direction=asc&per_page=100{since}")
}

impl Github {
    pub(super) async fn select_entries(&self, selection: JournalFilter<'_>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        match selection {
            JournalFilter::OfSession(session) => return self.entries_of(session).await,
            JournalFilter::EditedSince(time) => {
                for repo in &self.repos {
                    entries.extend(
                        self.read_entries(repo, since(repo, time), selection)
                            .await?,
                    );
                }
                entries.sort_by_key(|entry| entry.created_at);
            }
            JournalFilter::Newest(limit) => {
                for repo in &self.repos {
                    let path = format!(
                        "/repos/{repo}/issues/comments?sort=created&direction=desc&per_page=100"
                    );
                    entries.extend(self.read_entries(repo, path, selection).await?);
                }
                entries.sort_by_key(|entry| Reverse(entry.created_at));
                entries.truncate(limit as usize);
            }
        }
        Ok(entries)
    }

    /// GitHub's search lags by minutes, so this scans the comments that could contain the entry.
    async fn entries_of(&self, session: &str) -> Result<Vec<Entry>> {
        let (mut lists, mut entries) = (Vec::new(), Vec::new());
        match self.store.run(session).await? {
            Some(run) => {
                let task = self.id(&run.subject).filter(|_| run.kind == Kind::Task);
                let repos = task.map_or_else(|| self.repos.clone(), |task| vec![task.repo]);
                lists.extend(
                    repos
                        .into_iter()
                        .map(|repo| (since(&repo, run.started_at - SKEW), repo)),
                );
            }
            None => {
                let ids = self.journal_issues(&self.repos[0]).await?.into_iter();
                lists.extend(
                    ids.map(|id| (format!("{}/comments?per_page=100", id.path()), id.repo)),
                );
            }
        }
        for (path, repo) in lists {
            entries.extend(
                self.read_entries(&repo, path, JournalFilter::OfSession(session))
                    .await?,
            );
        }
        Ok(entries)
    }

    /// With `EditedSince`, which the mirror uses, each entry has its run's receipt appended.
    async fn read_entries(
        &self,
        repo: &str,
        first: String,
        selection: JournalFilter<'_>,
    ) -> Result<Vec<Entry>> {
        let (mut found, mut receipts, mut next) = (Vec::new(), HashMap::new(), Some(first));
        let mut seen = HashSet::new();
        while let Some(path) = next {
            let notes: Vec<IssueComment>;
            (notes, next) = self.api.page(&path).await?;
            // GitHub limits how deep pagination goes, so restart the listing from the time of the last comment.
            if let (Some(first), Some(last)) = (notes.first(), notes.last())
                && matches!(selection, JournalFilter::EditedSince(_))
                && first.updated_at + SECOND < last.updated_at
            {
                next = next.map(|_| since(repo, last.updated_at - SECOND));
            }
            for note in notes.into_iter().filter(|note| seen.insert(note.id)) {
                let is_wanted = |entry: &Entry| !matches!(selection, JournalFilter::OfSession(id) if id != entry.session);
                let entry = note.entry().filter(is_wanted);
                let receipt = note
                    .receipt()
                    .filter(|_| matches!(selection, JournalFilter::EditedSince(_)));
                if (entry.is_some() || receipt.is_some())
                    && self.can_write(repo, login(&note.user)).await?
                {
                    found.extend(entry.map(|entry| (entry, note.issue())));
                    receipts.extend(
                        receipt.map(|(session, lines)| (session, (lines, note.updated_at))),
                    );
                }
            }
            next = next.filter(
                |_| !matches!(selection, JournalFilter::Newest(limit) if found.len() >= limit as usize),
            );
        }
        let journals = if found.is_empty() {
            Vec::new()
        } else {
            self.journal_issues(repo).await?
        };
        let whole = |(mut entry, number): (Entry, Option<u64>)| {
            let issue = number.map(|number| IssueId {
                repo: repo.to_owned(),
                number,
            });
            entry.task = issue
                .filter(|issue| !journals.contains(issue))
                .map(|issue| issue.to_string());
            if let Some((lines, edited_at)) = receipts.remove(&entry.session) {
                (entry.body, entry.edited_at) = (
                    format!("{}\n\n{lines}", entry.body),
                    entry.edited_at.max(edited_at),
                );
            }
            entry
        };
        Ok(found.into_iter().map(whole).collect())
    }

    /// Oldest first. There may be several, as two workers may each open one.
    async fn journal_issues(&self, repo: &str) -> Result<Vec<IssueId>> {
        let path = format!(
            "/repos/{repo}/issues?labels={}&state=all&direction=asc&per_page=100",
            encoded(JOURNAL)
        );
        let mut numbers = Vec::new();
        for issue in self.api.list::<Issue>(&path).await? {
            if !issue.is_task() && self.can_write(repo, login(&issue.user)).await? {
                numbers.push(issue.number);
            }
        }
        // The listing may not yet show an issue that was just opened.
        numbers.extend(
            self.store
                .memo::<u64>(&self.journal_memo(repo))
                .await
                .filter(|opened| !numbers.contains(opened)),
        );
        Ok(numbers
            .into_iter()
            .map(|number| IssueId {
                repo: repo.to_owned(),
                number,
            })
            .collect())
    }

    fn journal_memo(&self, repo: &str) -> String {
        format!("journal issue {} {repo}", self.api.http.service.url)
    }

    /// If the task's issue is gone or locked, the entry goes to a journal issue in the same repo,
    /// since another repo may have other readers.
    pub(super) async fn create_entry(&self, entry: &Entry) -> Result<()> {
        let (text, task) = (
            note::of_entry(entry),
            entry.task.as_deref().and_then(|task| self.id(task)),
        );
        let repo = task.as_ref().map_or(&self.repos[0], |task| &task.repo);
        if let Some(task) = &task
            && self.post_unless_refused(task, &text).await?
        {
            return Ok(());
        }
        // An issue takes 2,500 comments, and then refuses more.
        if let Some(newest) = self.journal_issues(repo).await?.pop()
            && self.post_unless_refused(&newest, &text).await?
        {
            return Ok(());
        }
        let body = json!({
            "title": "Journal of agent-worker",
            "body": "The journal entries of runs that have no issue of their own. This issue may be closed.",
            "labels": [JOURNAL],
        });
        let path = format!("/repos/{repo}/issues");
        let Issue { number, .. } = self
            .api
            .write(Safety::Creates, Method::POST, &path, Some(body))
            .await?;
        self.store
            .save_memo(&self.journal_memo(repo), &number)
            .await;
        self.post(
            &IssueId {
                repo: repo.clone(),
                number,
            },
            &text,
        )
        .await
    }

    async fn post_unless_refused(&self, id: &IssueId, text: &str) -> Result<bool> {
        match self.post(id, text).await {
            Err(error) if Fault::has_status(&error, &GONE) || is_locked_or_full(&error) => {
                Ok(false)
            }
            posted => posted.map(|()| true),
        }
    }
}
