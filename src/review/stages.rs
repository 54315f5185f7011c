//! Releasing a task and closing it, with what that means for its change.

use anyhow::{Context, Result, bail, ensure};

use super::Tell;
use super::decision::cleanup_instructions;
use super::operator;
use super::ticket::Ticket;
use crate::model::change::{Change, Event, Rework};
use crate::model::control::TaskAction;
use crate::model::error::bad_input;
use crate::model::ids::TaskId;
use crate::model::task::Stage;
use crate::queue::ready::Queue;
use crate::tracker::comment_once;

const TAKEN_BACK: &str = "The last send-back was a mistake, and is taken back.";

impl Ticket<'_> {
    /// Makes the task Ready. Returns the message to show.
    pub async fn release(&self, comment: Option<&str>, rework: Option<Rework>) -> Result<String> {
        let id = &self.task.id;
        let mut change = self.changes.store().change(&self.claim_key).await?;
        let is_under_way = self.run_under_way().await?.is_some();
        if rework.is_some() && is_under_way {
            return Err(bad_input!(
                "task {id} is being worked on; wait for its run to end"
            ));
        }
        let mut outlook = "";
        let mut left_behind = Vec::new();
        // Update the change before the move, so that a worker that wakes immediately sees the update.
        if let Some(change) = change.as_mut().filter(|_| !is_under_way) {
            // If the person has undone the accept, the change continues. If git cannot tell, it stays accepted.
            if change.is_accepted() {
                self.verify_landings(change).await.ok();
            }
            ensure!(
                rework != Some(Rework::Rebase) || change.require_work_in_progress().is_ok(),
                "task {id} has no change left to rebase; release it without a rebase"
            );
            let begins_anew = !change.state().is_undecided() && rework != Some(Rework::Rebase);
            if let Some(obstacle) = rework
                .filter(|_| !begins_anew)
                .and_then(|rework| self.changes.obstacle_to(change, rework))
            {
                bail!(obstacle);
            }
            // Releasing a Ready task again, to add a comment, keeps the rework that was requested earlier.
            let rework = rework.or(change.rework().filter(|_| self.task.status == Stage::Ready));
            outlook = match rework {
                _ if change.is_empty() => "",
                _ if !begins_anew && change.own_pull_request().is_some() => {
                    " Its next run starts from its pull request as that is then."
                }
                Some(Rework::Rebase) => {
                    " Its next run first moves its change onto its branch as that is then."
                }
                _ if begins_anew && change.work().all(|part| part.is_in_place) => {
                    " Its next run begins a new change."
                }
                None if !begins_anew => "",
                _ => " Its next run starts from nothing.",
            };
            if !begins_anew {
                // In-place work is moving to a worktree, and the copy left in the checkout would block the accept.
                left_behind = cleanup_instructions(&[(self, change)], |part| {
                    self.changes.will_move_to_worktree(part)
                })
                .await;
            }
            self.changes
                .apply(change, [Event::Released(rework)])
                .await?;
        }
        let said = self.move_to(Stage::Ready, comment).await?;
        self.save_reviewer_comment(comment).await;
        let may_matter = |change: Change| change.is_rejected() || !change.links().is_empty();
        if change.is_some_and(may_matter) && self.note_blocked_tasks().await.contains(id) {
            outlook = " It cannot start, because it follows a rejected task.";
        }
        left_behind.insert(0, said + outlook);
        Ok(left_behind.join("\n"))
    }

    /// Undoes a send-back or a `close`. A run that has begun meanwhile is cancelled. Returns the message to show.
    pub async fn take_back(&self) -> Result<String> {
        if let Some(run) = self.run_under_way().await? {
            return operator::cancel(self.changes.resources, Some(&run.id)).await;
        }
        let (stage, last_run) = (self.task.status, self.last_run().await?);
        let mut change = self.change().await?;
        let is_decided = change
            .as_ref()
            .is_some_and(|change| !change.state().is_undecided());
        let earlier = match stage {
            Stage::Ready if is_decided => Stage::Done,
            Stage::Ready | Stage::Done if !is_decided && last_run.is_some() => Stage::Review,
            Stage::Done if !is_decided => Stage::Unreleased,
            _ => bail!(
                "task {} is {}, so there is nothing to take back",
                self.task.id,
                stage.worded()
            ),
        };
        // The comment that went with a send-back stays on the tracker and in memory, so both get a correction.
        let mut correction = None;
        if let Some(run) = last_run.filter(|_| stage == Stage::Ready) {
            let words = self.changes.store().reviewers_words(&run).await?;
            correction = words.map(|_| TAKEN_BACK);
        }
        // Reopen the change before the move, or whoever sees the task in Review finds its change closed.
        if let Some(change) = &mut change {
            let mut events = vec![Event::Released(None)];
            if !is_decided && change.has_an_open_pull_request() {
                events.push(Event::Sent);
            }
            self.changes.apply(change, events).await?;
        }
        let said = self.move_to(earlier, correction).await?;
        self.save_reviewer_comment(correction).await;
        Ok(said)
    }

    /// Saves the reviewer's comment for later tasks to recall. Errors are ignored, since memory is
    /// not worth failing for.
    pub(super) async fn save_reviewer_comment(&self, comment: Option<&str>) {
        let words = comment.map(str::trim).filter(|words| !words.is_empty());
        if let (Some(words), Ok(Some(run))) = (words, self.last_run().await) {
            self.changes
                .store()
                .add_review_comments(&run, words)
                .await
                .ok();
        }
    }

    /// Marks the task Done without accepting or rejecting it. Returns the message to show.
    pub async fn close(&self, tell: Tell<'_>) -> Result<String> {
        let said = self.move_to(Stage::Done, None).await?;
        let Some(mut change) = self.change().await? else {
            return Ok(said);
        };
        if let Some(edits) = self.edits(&change, tell).await? {
            tell(&format!(
                "warning: the edits in the worktree of task {} ({}) are not in its change, and are saved as a patch when that goes",
                self.task.id, edits.stat
            ));
        }
        // Ignore an error: the daemon may have just recorded the same event.
        self.changes.apply(&mut change, [Event::Closed]).await.ok();
        if change.is_empty() || !change.state().is_undecided() {
            return Ok(said);
        }
        if let Some(pull) = change.open_pull_requests().next() {
            return Ok(format!(
                "{said} No session answers {} any more, and its merge would still count as an accept.",
                pull.name()
            ));
        }
        let accept = self.control(TaskAction::Accept);
        Ok(format!(
            "{said} Its change ({}) is kept, and {accept} can still land it.",
            change.stat()
        ))
    }

    /// Posts a comment and marks the task Done. If posting fails, the task is still marked Done and the error
    /// is returned. With `may_be_posted`, first checks whether an earlier attempt posted the comment.
    pub(super) async fn close_with(&self, comment: &str, may_be_posted: bool) -> Result<()> {
        let id = &self.task.id;
        let posted = if may_be_posted {
            comment_once(self.tracker, id, comment).await
        } else {
            self.tracker.comment(id, comment).await
        };
        crate::kill_point::pass();
        self.move_to(Stage::Done, None).await?;
        posted.context("it is done, but the comment on it could not be posted")
    }

    /// Updates the inbox after a task is rejected or stops being rejected. Returns the ids of the blocked Ready tasks.
    pub async fn note_blocked_tasks(&self) -> Vec<TaskId> {
        let resources = self.changes.resources;
        let noted = async {
            let queue = Queue::new(resources, self.org).await?;
            queue.note_blocked().await
        };
        // Ignore an error: the worker's next pass makes the same update.
        noted.await.unwrap_or_default()
    }
}
