//! What every tracker can do.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};

use super::{github, local, notion};
use crate::api::Fault;
use crate::config::{Org, TrackerKind};
use crate::model::error::BadInput;
use crate::model::extras::Extras;
use crate::model::ids::{ClaimKey, TaskId};
use crate::model::journal::{Entry, JournalFilter};
use crate::model::task::{BatchItem, Comment, Links, NewTask, Stage, Task, TaskEdit};
use crate::store::Store;

/// The task is Ready, but its release is invalid: no one with permission is known to have released its current text.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotReleased(pub(super) String);

/// Who can read what is written to a tracker.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// Only those who can read the worker's store.
    Operator,
    Team,
    /// Anybody, in at least a part of the tracker.
    Public,
}

/// An error from any method means "could not tell", never "no".
#[async_trait(?Send)]
pub trait Tracker {
    /// Names a task the same way for every worker that can see it.
    fn claim_key(&self, id: &TaskId) -> ClaimKey;

    /// How long a write may take to show in a later read.
    fn lag(&self) -> Duration;

    /// How long the service may work on a write whose answer never came.
    fn longest_write(&self) -> Duration {
        Duration::ZERO
    }
    /// Names for the repos or databases that tasks are claimed from, if workers with other stores could use them too.
    async fn shared_names(&self) -> Result<Vec<String>>;

    /// Sorted by priority and then age. The list may be stale.
    async fn tasks_in(&self, stages: &[Stage]) -> Result<Vec<Task>>;

    /// The first `count` Ready tasks. `None` if the tracker cannot list a part more cheaply than all.
    async fn first_ready(&self, _count: u32) -> Result<Option<Vec<Task>>> {
        Ok(None)
    }

    async fn tasks_titled(&self, title: &str) -> Result<Vec<Task>>;

    /// Oldest first.
    async fn tasks(&self) -> Result<Vec<Task>>;

    /// A fresh read. `None` if there is no such task in this org.
    async fn task(&self, id: &TaskId) -> Result<Option<Task>>;

    /// The stage of a task's blocker, which need not be a task of this org. `None` if it does not exist.
    async fn stage_of_blocker(&self, id: &TaskId) -> Result<Option<Stage>> {
        Ok(self.task(id).await?.map(|task| task.status))
    }
    async fn text(&self, id: &TaskId) -> Result<String>;

    /// The text of each of [`Self::tasks`], to search in. `None` if that would take a request for each.
    async fn texts(&self) -> Result<Option<HashMap<TaskId, String>>> {
        Ok(None)
    }

    /// The task's text, as a session gets it. Fails with [`NotReleased`] if the release is invalid.
    async fn released_text(&self, id: &TaskId) -> Result<String> {
        self.text(id).await
    }

    /// The same release check as in `released_text`, but cheap enough for every poll.
    async fn check_release(&self, _id: &TaskId) -> Result<()> {
        Ok(())
    }

    /// Releases a Ready task again on a person's behalf, which approves its current text.
    async fn renew_release(&self, _id: &TaskId) -> Result<()> {
        Ok(())
    }

    async fn audience(&self) -> Result<Audience> {
        Ok(Audience::Team)
    }

    /// The names of the task's checkouts, the workplace first, or why it has none.
    async fn repos(&self, task: &Task) -> Result<Result<Vec<String>, String>>;

    /// Returns the new task's id. After a transient [`Fault`] the task may still have been created.
    async fn add(&self, task: &NewTask) -> Result<TaskId>;

    /// Adds all of the items with their `extras`, or none. `None` if the tracker has no transactions.
    async fn add_atomically(
        &self,
        _items: &[BatchItem],
        _extras: &Extras,
    ) -> Result<Option<Vec<TaskId>>> {
        Ok(None)
    }

    /// Fails if the tracker could not accept one of the items. Writes nothing.
    async fn check_new(&self, _items: &[BatchItem]) -> Result<()> {
        Ok(())
    }

    /// The task's text in the form that `edit` accepts. Fails if `edit` cannot replace the text.
    async fn editable_text(&self, task: &Task) -> Result<String> {
        self.text(&task.id).await
    }

    /// The tasks that `task` would follow merely by having this text.
    fn links_in(&self, _task: &Task, _text: &str) -> Links {
        Links::default()
    }

    /// `task` must have just been read. A refused edit writes nothing.
    async fn edit(&self, task: &Task, edit: &TaskEdit) -> Result<()>;

    /// Moves a task that was just seen in stage `from`. Returns `false` if the tracker can tell
    /// that it has left that stage.
    async fn move_task(&self, id: &TaskId, from: Stage, to: Stage) -> Result<bool>;

    /// Whether people discuss a task in its comments, so that even its first run needs them.
    fn is_a_thread(&self) -> bool {
        false
    }

    /// Oldest first.
    async fn comments(&self, id: &TaskId) -> Result<Vec<Comment>>;
    /// Like `comments`, plus the inline comments on the task's text, which can take many requests.
    async fn all_comments(&self, id: &TaskId) -> Result<Vec<Comment>> {
        self.comments(id).await
    }

    async fn comment(&self, id: &TaskId, text: &str) -> Result<()>;

    /// Replaces the paragraph of the task's text that starts with `opening`, or adds it.
    async fn set_paragraph(&self, id: &TaskId, opening: &str, paragraph: &str) -> Result<()>;

    /// The selected entries. Their bodies may be left out, since each can cost a request.
    async fn entry_heads(&self, selection: JournalFilter<'_>) -> Result<Vec<Entry>>;

    async fn entry_body(&self, head: &Entry) -> Result<String>;

    async fn has_entry(&self, session: &str) -> Result<bool> {
        Ok(!self
            .entry_heads(JournalFilter::OfSession(session))
            .await?
            .is_empty())
    }

    /// Whether all of an entry that the worker sent has arrived.
    async fn has_whole_entry(&self, entry: &Entry) -> Result<bool> {
        self.has_entry(&entry.session).await
    }

    /// After a permanent [`Fault`], the tracker may have the entry without its text.
    async fn write_entry(&self, entry: &Entry) -> Result<()>;

    /// What is wrong with the tracker's set-up, each with its fix. It writes nothing.
    async fn problems(&self) -> Vec<String> {
        Vec::new()
    }
}

pub fn open(org: &Org, store: &Store) -> Box<dyn Tracker> {
    match org.tracker {
        TrackerKind::Local => Box::new(local::Local {
            org: org.name.clone(),
            store: store.clone(),
        }),
        TrackerKind::Notion => Box::new(notion::Notion::new(org, store)),
        TrackerKind::Github => Box::new(github::Github::new(org, store)),
    }
}

/// Adds a task, and avoids a duplicate if a reply is lost. For a run's writes, the run lifecycle does this instead.
pub async fn add_once(tracker: &dyn Tracker, task: &NewTask) -> Result<TaskId> {
    // Notion truncates timestamps to the minute.
    let since = Timestamp::now() - SignedDuration::from_mins(1);
    let mut tries = 0;
    loop {
        let error = match tracker.add(task).await {
            Err(error) if Fault::may_have_succeeded(&error) && tries < 2 => error,
            added => return added,
        };
        tries += 1;
        tokio::time::sleep(tracker.longest_write() + tracker.lag()).await;
        let found = tracker.tasks_titled(&task.title).await;
        let found = found.map_err(|_| {
            error.context("the task may have been added; see `task list` before you repeat this")
        })?;
        if let Some(added) = found.into_iter().rfind(|added| added.created_at >= since) {
            return Ok(added.id);
        }
    }
}

/// Posts a comment, unless the task has one that starts with the same line.
pub async fn comment_once(tracker: &dyn Tracker, id: &TaskId, text: &str) -> Result<()> {
    let comments = tracker.comments(id).await?;
    if comments
        .iter()
        .any(|posted| posted.text.lines().next() == text.lines().next())
    {
        return Ok(());
    }
    tracker.comment(id, text).await
}

/// A proposal whose workplace the tracker does not know is filed without one. If the tracker has no place for a link, the
/// proposal is filed without that.
pub async fn add_proposal(
    mut task: NewTask,
    add: impl AsyncFn(&NewTask) -> Result<TaskId>,
) -> Result<TaskId> {
    let mut added = add(&task).await;
    let is_refused =
        |added: &Result<TaskId>| added.as_ref().is_err_and(|error| error.is::<BadInput>());
    if is_refused(&added) && task.links != Links::default() {
        task.links = Links::default();
        added = add(&task).await;
    }
    if is_refused(&added) {
        task.workplace.clear();
        added = add(&task).await;
    }
    added
}
