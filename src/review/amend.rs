//! Amending a change by hand: its files, which makes the next revision, or its commit message.

use anyhow::{Context, Result, bail, ensure};

use super::decision::Selection;
use super::{Tell, check};
use crate::git::show::DiffOptions;
use crate::model::change::{Event, MAX_MESSAGE_BYTES};
use crate::model::control::TaskAction;
use crate::model::error::bad_input;
use crate::process::parent::WaitContext;
use crate::verify::HookVerdict;

/// Amends the selected tasks. Each result goes to `say` as soon as it is known.
pub async fn amend(selection: &Selection<'_>, say: Tell<'_>, tell: Tell<'_>) -> Result<()> {
    let (_lock, tickets) = selection.lock(tell).await?;
    for ticket in tickets {
        let (changes, id) = (&ticket.changes, &ticket.task.id);
        let change = changes.store().change(&ticket.claim_key).await?;
        let mut change =
            change.with_context(|| format!("task {id} has not run, so it has nothing to amend"))?;
        ticket.verify_landings(&mut change).await?;
        change.require_work_in_progress()?;
        change.require_not_landed()?;
        ensure!(
            changes.worktree_of(&change).is_some(),
            "task {id} has no worktree here, and only edits in one can be taken in; \
             {} gives it another run",
            ticket.control(TaskAction::SendBack)
        );
        changes
            .renew_filters(&change, &WaitContext::default())
            .await?;

        let mut stat = Vec::new();
        // If the edits cannot be read, go on: the revision may be damaged, and amending repairs it.
        if let Ok(Some(edits)) = changes.edits(&change).await {
            edits.show(DiffOptions::Stat, &mut stat).await?;
        }
        let before = change.revision_id();
        let last_run = ticket.last_run().await?.map(|run| run.id);
        changes.amend(&mut change, last_run.as_deref()).await?;
        if change.revision_id() == before {
            say(&format!(
                "Task {id} has no edits, and stays at revision {before}."
            ));
            continue;
        }
        say(&format!(
            "{}Task {id} is now at revision {} ({}), which no check or hook has seen; {} runs them.",
            String::from_utf8_lossy(&stat),
            change.revision_id(),
            change.stat(),
            ticket.control(TaskAction::Check)
        ));
    }
    Ok(())
}

/// Replaces the commit message of the selected task, and runs the git hooks on it.
pub async fn reword(
    selection: &Selection<'_>,
    message: &str,
    say: Tell<'_>,
    tell: Tell<'_>,
) -> Result<()> {
    let (lock, tickets) = selection.lock(tell).await?;
    let is_of_a_valid_length = (1..=MAX_MESSAGE_BYTES).contains(&message.trim().len());
    if tickets.len() != 1 || !is_of_a_valid_length {
        return Err(bad_input!(
            "a commit message is for one task, and takes 1 byte to 16 KiB of text"
        ));
    }
    let ticket = &tickets[0];
    let id = &ticket.task.id;
    let change = ticket.change().await?.filter(|change| !change.is_empty());
    let mut change =
        change.with_context(|| format!("task {id} has changed nothing, so it gets no commit"))?;
    ticket.verify_landings(&mut change).await?;
    change.require_not_landed()?;
    let reworded = Event::Reworded(message.trim().to_owned());
    ticket.changes.apply(&mut change, [reworded]).await?;
    say(&format!("Task {id} has its new commit message."));
    drop(lock);
    if let HookVerdict::Refused(_) = check::try_hooks(ticket, &change, tell).await? {
        bail!("the git hooks refuse the commit of task {id}");
    }
    Ok(())
}
