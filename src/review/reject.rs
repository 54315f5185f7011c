//! Closing tasks whose work is not wanted. No file of a checkout is written.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::Tell;
use super::decision::{Selection, cleanup_instructions};
use super::operator::checked_comment;
use super::ticket::Ticket;
use crate::change::decision_comment;
use crate::model::change::{Change, Event};
use crate::model::task::Stage;
use crate::model::text::some_of;
use crate::queue::plan::Planned;

pub struct RejectRequest<'a> {
    pub comment: Option<&'a str>,
    /// Leave the change's edits in the checkouts, and so write no patch to remove them.
    pub keeps_files: bool,
}

/// Rejects the selected tasks, or none if any cannot be rejected. Each result goes to `say` as soon as it is known.
pub async fn reject(
    selection: &Selection<'_>,
    request: &RejectRequest<'_>,
    say: Tell<'_>,
    tell: Tell<'_>,
) -> Result<()> {
    let comment = decision_comment::rejected(checked_comment(request.comment)?);
    checked_comment(Some(&comment))?;
    let (_lock, mut tickets) = selection.lock(tell).await?;
    Ticket::sort_for_landing(&mut tickets).await?;
    let mut changes = Vec::new();
    for ticket in &tickets {
        changes.push(rejectable_change(ticket, tell).await?);
    }

    for (ticket, change) in tickets.iter().zip(&mut changes) {
        let closed = close(ticket, change, request, &comment).await;
        say(&closed.with_context(|| {
            format!(
                "task {} is rejected, but its tracker may not show that; run this again",
                ticket.task.id
            )
        })?);
    }
    if !request.keeps_files {
        let rejected: Vec<_> = tickets.iter().zip(&changes).collect();
        for sentence in cleanup_instructions(&rejected, |_| true).await {
            say(&sentence);
        }
    }
    // `note_blocked_tasks` covers a whole org, so call it once per org.
    tickets.sort_by_key(|ticket| &ticket.org.name);
    tickets.dedup_by_key(|ticket| &ticket.org.name);
    for ticket in &tickets {
        let blocked = ticket.note_blocked_tasks().await;
        if !blocked.is_empty() {
            say(&format!(
                "{} {} cannot start after a task that is rejected.",
                if blocked.len() == 1 { "Task" } else { "Tasks" },
                some_of(blocked)
            ));
        }
    }
    Ok(())
}

async fn rejectable_change(ticket: &Ticket<'_>, tell: Tell<'_>) -> Result<Change> {
    let stored = ticket.changes.store().change(&ticket.claim_key).await?;
    let mut change =
        stored.unwrap_or_else(|| ticket.changes.blank(&ticket.task.id, &ticket.claim_key));
    if change.is_accepted() && ticket.task.status == Stage::Ready {
        // The task was released again after its accept, so reject the new work and not the accepted change.
        return ticket.changes.supersede(&change).await;
    }
    ticket.verify_landings(&mut change).await?;
    change.require_not_landed()?;
    for warning in change.warnings() {
        tell(&format!("warning: {warning}"));
    }
    Ok(change)
}

/// Returns what to tell the person.
async fn close(
    ticket: &Ticket<'_>,
    change: &mut Change,
    request: &RejectRequest<'_>,
    comment: &str,
) -> Result<String> {
    let was_rejected = change.is_rejected();
    let rejected = Event::Rejected {
        revision: change.revision_id(),
    };
    ticket.changes.apply(change, [rejected]).await?;
    ticket.save_reviewer_comment(request.comment).await;
    let mut steps = Vec::new();
    if ticket.changes.store().is_a_plan(&ticket.claim_key).await? {
        steps = Planned::read(&ticket.changes, &ticket.task.id)
            .await?
            .close_steps()
            .await?;
    }
    ticket.close_with(comment, was_rejected).await?;

    let mut said = format!("Task {} is rejected.", ticket.task.id);
    if !steps.is_empty() {
        said += &format!(" So are its unreleased steps: {}.", steps.join(", "));
    }
    if change
        .work()
        .any(|part| part.is_in_place && part.committed.is_some())
    {
        said += " What was committed of it stays in the history.";
    }
    for pull in change.open_pull_requests() {
        said += &format!(" {} stays as it is, so close it yourself.", pull.name());
    }
    if !change.is_empty() && !change.is_pruned() {
        let config = ticket.changes.config();
        let closed_at = change.closed_at().unwrap_or_default();
        let until = closed_at
            .checked_add(config.keep_runs)
            .unwrap_or(Timestamp::MAX);
        said += &format!(
            " Its change can still be accepted until {}.",
            config.local_time(until)
        );
    }
    Ok(said)
}
