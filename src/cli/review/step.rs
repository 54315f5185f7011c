//! Stepping through the waiting tasks on a terminal, with one key for each thing to do.

use anyhow::Result;
use console::Key;

use super::remarks;
use crate::cli::keys::{ask, ask_for_a_line, confirm};
use crate::cli::output::{self, note, progress, result, say};
use crate::cli::task::editor::EditorDraft;
use crate::cli::{patch, task};
use crate::git::show::DiffOptions;
use crate::model::change::Rework;
use crate::resources::Resources;
use crate::review::decision::Selection;
use crate::review::seen::{Outdated, Seen};
use crate::review::ticket::Ticket;
use crate::review::waiting;
use crate::review::waiting::{Mark, Waiting};
use crate::review::{accept, amend, reject, shell};
use crate::verify::receipt;

const KEYS: &str =
    "[d]iff, [a]ccept, [m]essage, [r]eject, send [b]ack, [s]hell, [n]ext or [q]uit? ";
const KEYS_WITH_NO_CHANGE: &str = "[c]lose, [r]eject, send [b]ack, [s]hell, [n]ext or [q]uit? ";
const KEYS_OF_A_PLAN: &str =
    "[a]ccept and release its steps, send [b]ack, [r]eject, [n]ext or [q]uit? ";
const KEYS_WITH_QUESTIONS: &str = "send [b]ack with answers, [r]eject, [n]ext or [q]uit? ";

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Diff,
    Accept,
    Reword,
    Reject,
    SendBack,
    Shell,
    Skip,
    Quit,
}

/// Whether the person is done with a task.
#[derive(PartialEq)]
enum Turn {
    GoesOn,
    /// The task has changed, and is shown anew.
    BeginsAgain,
    IsOver,
    IsTheLast,
}

pub async fn through(resources: &Resources, listed: Vec<Waiting>) -> Result<()> {
    let count = listed.len();
    for (number, Waiting { id, org, .. }) in (1..).zip(listed) {
        let mut turn = Turn::BeginsAgain;
        while turn == Turn::BeginsAgain {
            // Each decision may change whether the next task merges, or still waits.
            let fresh = waiting::waiting(
                resources,
                resources.config.org(Some(&org))?,
                Some(&id),
                &|_| (),
            )
            .await?;
            let Some(waiting) = fresh.into_iter().find(|task| task.id == id) else {
                break;
            };
            let ticket = Ticket::find(resources, &id, Some(&org)).await?;
            say("")?;
            output::heading(&format!(
                "Task {id} ({number} of {count}): {}",
                waiting.title
            ))?;
            turn = review_one_task(&ticket, &waiting).await?;
        }
        if turn == Turn::IsTheLast {
            return Ok(());
        }
    }
    say("\nThat was the last one.")
}

/// Shows one waiting task, and asks what to do with it.
pub async fn decide(ticket: &Ticket<'_>) -> Result<()> {
    let id = &ticket.task.id;
    let listed = waiting::waiting(ticket.changes.resources, ticket.org, Some(id), &|_| ()).await?;
    match listed.iter().find(|task| task.id == *id) {
        Some(waiting) => review_one_task(ticket, waiting).await.map(drop),
        None => Ok(()),
    }
}

async fn review_one_task(ticket: &Ticket<'_>, waiting: &Waiting) -> Result<Turn> {
    let seen = Seen {
        task: ticket.task.id.clone(),
        stage: ticket.task.status,
        run: ticket.last_run().await?.map(|run| run.id),
        revision: ticket.change().await?.and(waiting.revision.clone()),
        title: waiting.title.clone(),
    };
    describe(ticket, waiting).await?;
    let has_a_change = waiting.stat.files > 0 || waiting.pull_request.is_some();
    let keys = match waiting.steps {
        Some(0) => KEYS_WITH_QUESTIONS,
        Some(_) => KEYS_OF_A_PLAN,
        None if has_a_change => KEYS,
        None => KEYS_WITH_NO_CHANGE,
    };
    loop {
        match act(
            ask(keys, |key| {
                action_of(key, has_a_change, waiting.steps.is_some())
            })?,
            ticket,
            waiting,
            &seen,
        )
        .await
        {
            Ok(Turn::GoesOn) => {}
            Ok(turn) => return Ok(turn),
            Err(error) => {
                note(format!("error: {error:#}"));
                if error.is::<Outdated>() {
                    return Ok(Turn::BeginsAgain);
                }
            }
        }
    }
}

async fn describe(ticket: &Ticket<'_>, waiting: &Waiting) -> Result<()> {
    let text = ticket.tracker.text(&ticket.task.id).await?;
    if !text.trim().is_empty() {
        say(text.trim_end())?;
    }
    let change = ticket.change().await?.unwrap_or_default();
    output::section("Summary", Some(change.summary()))?;
    output::section("Report", change.report_besides_summary())?;
    task::plan::show(&ticket.changes, &ticket.task.id).await?;
    task::show_commit_message(&change, ticket.commit_message(&change).await?)?;
    say("")?;

    let mut fields = vec![
        ("Verdict", waiting.verdict.clone()),
        ("Flags", remarks(waiting).join(", ")),
    ];
    if let Some(run) = ticket.last_run().await? {
        fields.extend(receipt::findings(&run.as_of(&change)));
    }
    fields.extend(
        waiting
            .pull_request
            .iter()
            .map(|name| ("Pushes to", name.clone())),
    );
    fields.push(("Change", change.stat().to_string()));
    fields.extend(
        waiting
            .edits
            .map(|edits| ("Edits", format!("{edits}, not in the change"))),
    );
    fields.extend(
        waiting
            .outlook
            .iter()
            .map(|outlook| ("Merges", outlook.to_string())),
    );
    output::fields(fields)
}

fn action_of(key: Key, has_a_change: bool, is_a_plan: bool) -> Option<Action> {
    match key {
        Key::Char('d') => Some(Action::Diff),
        Key::Char('a') => Some(Action::Accept),
        Key::Char('c') if !has_a_change && !is_a_plan => Some(Action::Accept),
        Key::Char('m') if has_a_change => Some(Action::Reword),
        Key::Char('r') => Some(Action::Reject),
        Key::Char('b') => Some(Action::SendBack),
        Key::Char('s') => Some(Action::Shell),
        Key::Char('n' | ' ') => Some(Action::Skip),
        Key::Char('q' | '\x04') | Key::CtrlC => Some(Action::Quit),
        _ => None,
    }
}

async fn act(action: Action, ticket: &Ticket<'_>, waiting: &Waiting, seen: &Seen) -> Result<Turn> {
    let selection = Selection {
        resources: ticket.changes.resources,
        ids: std::slice::from_ref(&ticket.task.id),
        org: Some(&ticket.org.name),
        seen: std::slice::from_ref(seen),
    };
    match action {
        Action::Diff => {
            let change = ticket.change().await?.unwrap_or_default();
            patch::print(ticket, &change, false, false).await?;
            return Ok(Turn::GoesOn);
        }
        Action::Shell => {
            shell::open(ticket, &[], &result).await?;
            return offer_to_amend(ticket, &selection).await;
        }
        Action::Reword => {
            edit_message(ticket, &selection).await?;
            return Ok(Turn::BeginsAgain);
        }
        Action::Accept if seen.revision.is_none() => {
            ticket.require_as_seen(seen).await?;
            say(ticket.close(&progress).await?)?;
        }
        Action::Accept => {
            let request = accept::AcceptRequest {
                confirm: Some(confirm),
                ..accept::AcceptRequest::default()
            };
            accept::accept(&selection, &request, &result, &progress).await?;
        }
        Action::Reject => {
            let Some(comment) = ask_for_a_line("Why is it rejected?")? else {
                return Ok(Turn::GoesOn);
            };
            let request = reject::RejectRequest {
                comment: Some(&comment),
                keeps_files: false,
            };
            reject::reject(&selection, &request, &result, &progress).await?;
        }
        Action::SendBack => {
            let Some(comment) = ask_for_a_line("What should the next session know?")? else {
                return Ok(Turn::GoesOn);
            };
            let is_behind =
                waiting.mergeable == Some(false) || waiting.flags.contains(&Mark::Stale);
            let change = ticket.change().await?.unwrap_or_default();
            let wants_a_rebase = is_behind && ticket.may_be_rebased(&change);
            let Selection { resources, org, .. } = selection;
            let fresh = Ticket::find(resources, &ticket.task.id, org).await?;
            fresh.require_as_seen(seen).await?;
            say(fresh
                .release(Some(&comment), wants_a_rebase.then_some(Rework::Rebase))
                .await?)?;
        }
        Action::Skip => {}
        Action::Quit => return Ok(Turn::IsTheLast),
    }
    Ok(Turn::IsOver)
}

async fn edit_message(ticket: &Ticket<'_>, selection: &Selection<'_>) -> Result<()> {
    let change = ticket.change().await?.unwrap_or_default();
    let old = ticket.commit_message(&change).await?.unwrap_or_default();
    let (subject, body) = old.split_once('\n').unwrap_or_default();
    let draft = EditorDraft::write(ticket.changes.config(), subject, body.trim()).await?;
    let new = format!("{}\n\n{}", draft.title, draft.body);
    if draft.title.is_empty() || new.trim() == old.trim() {
        return draft.settle(Ok(()));
    }
    let saved = amend::reword(selection, &new, &result, &progress).await;
    draft.settle(saved)
}

async fn offer_to_amend(ticket: &Ticket<'_>, selection: &Selection<'_>) -> Result<Turn> {
    let change = ticket.change().await?.unwrap_or_default();
    let Some(edits) = ticket.edits(&change, &progress).await? else {
        return Ok(Turn::GoesOn);
    };
    let mut stat = Vec::new();
    edits.show(DiffOptions::Stat, &mut stat).await?;
    say(String::from_utf8_lossy(&stat).trim_end())?;
    if confirm("Take these edits into the change")? {
        amend::amend(selection, &result, &progress).await?;
    }
    Ok(Turn::BeginsAgain)
}
