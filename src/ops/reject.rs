//! Closing tasks whose work is not wanted, and taking that work out of the checkouts.

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;

use super::Tell;
use super::decision::{Selection, ensure_no_run_in};
use super::operator::checked_comment;
use super::ticket::Ticket;
use crate::change::TakeOut;
use crate::model::change::{Change, Resolution};
use crate::model::decision_comment;
use crate::model::task::Stage;
use crate::model::text::some_of;

pub struct Request<'a> {
    pub comment: Option<&'a str>,
    /// The checkouts are left as they are.
    pub keeps_files: bool,
}

/// If the files of one cannot be taken out, nothing is changed. Each result is said as it comes.
pub async fn reject(
    selection: &Selection<'_>,
    request: &Request<'_>,
    say: Tell<'_>,
    tell: Tell<'_>,
) -> Result<()> {
    let comment = decision_comment::rejected(checked_comment(request.comment)?);
    checked_comment(Some(&comment))?;
    let (_lock, mut tickets) = selection.lock(tell).await?;
    Ticket::sort_for_landing(&mut tickets).await?;
    let mut changes = Vec::new();
    for ticket in &tickets {
        changes.push(rejectable_change(ticket, request, tell).await?);
    }

    let mut take_out = TakeOut::default();
    let mut are_in_the_files = vec![false; tickets.len()];
    if !request.keeps_files {
        for (position, ticket) in tickets.iter().enumerate().rev() {
            let added = take_out.add(&ticket.changes, &changes[position]).await;
            are_in_the_files[position] = added.map_err(|error| {
                anyhow!(
                    "{error:#}. Nothing was changed. If those are a later task's, reject that too. \
                     Otherwise use --keep-files, and edit by hand"
                )
            })?;
        }
    }
    for top in take_out.tops() {
        ensure_no_run_in(selection.config, selection.store, &top).await?;
    }
    take_out.carry_out().await?;

    for ((ticket, change), was_in_the_files) in tickets.iter().zip(changes).zip(are_in_the_files) {
        let closed = close(ticket, change, request, &comment, was_in_the_files).await;
        say(&closed.with_context(|| {
            format!(
                "task {} is rejected, but its tracker may not show that; run this again",
                ticket.task.id
            )
        })?);
    }
    // Each call covers the whole of an org.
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

async fn rejectable_change(
    ticket: &Ticket<'_>,
    request: &Request<'_>,
    tell: Tell<'_>,
) -> Result<Change> {
    let id = &ticket.task.id;
    let loaded = match ticket.changes.load(id, &ticket.claim_key).await {
        Err(_) if request.keeps_files => None,
        loaded => loaded.context("with --keep-files it can be closed all the same")?,
    };
    let mut change = loaded.unwrap_or_else(|| ticket.changes.blank(id, &ticket.claim_key));
    if change.is_accepted() && ticket.task.status == Stage::Ready {
        // It was released again, and it is that further work which is not wanted.
        return ticket.changes.replace(change).await;
    }
    ticket.verify_landings(&mut change).await?;
    if let Some(landing) = change.parts.iter().find_map(|part| part.landing.as_ref()) {
        bail!(
            "task {id} has landed on {} as {}; to undo that, use `git revert`",
            landing.branch,
            landing.commit.short()
        );
    }
    ticket.take_in_worktree(&mut change, tell).await;
    for warning in change.warnings() {
        tell(&format!("warning: {warning}"));
    }
    Ok(change)
}

/// Returns what to tell the person.
async fn close(
    ticket: &Ticket<'_>,
    mut change: Change,
    request: &Request<'_>,
    comment: &str,
    was_in_the_files: bool,
) -> Result<String> {
    let was_rejected = change.is_rejected();
    if !request.keeps_files {
        ticket.changes.note_taken_out(&mut change);
    }
    if !was_rejected {
        change.resolution = Some(Resolution::Rejected);
        change.closed_at = Some(Timestamp::now());
    }
    change.rework = None;
    ticket.changes.save(&mut change).await?;
    ticket.remember_words(request.comment).await;
    ticket.close_with(comment, was_rejected).await?;

    let mut said = format!("Task {} is rejected.", ticket.task.id);
    if was_in_the_files {
        said += " Its edits are out of the working tree.";
    }
    for checkout in change.work().flat_map(|part| &part.lies_in) {
        said += &format!(" Its edits are still in {checkout}.");
    }
    if change
        .work()
        .any(|part| part.is_in_place && part.committed.is_some())
    {
        said += " What was committed of it stays in the history.";
    }
    if !change.is_empty() && !change.is_pruned {
        let config = ticket.changes.config;
        let closed_at = change.closed_at.unwrap_or_default();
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
