//! Stepping through the waiting tasks on a terminal, with one key for each thing to do.

use std::io::{self, BufRead, Write};

use anyhow::{Context, Result};
use console::{Key, Term};
use nix::sys::termios::{FlushArg, tcflush};

use super::remarks;
use crate::cli::output::{self, note, progress, result, say};
use crate::cli::patch;
use crate::config::Config;
use crate::contract::receipt;
use crate::model::change::Rework;
use crate::ops::decision::Selection;
use crate::ops::review::{self, Mark, Waiting};
use crate::ops::seen::{Outdated, Seen};
use crate::ops::ticket::Ticket;
use crate::ops::{accept, reject};
use crate::process::environment::Environment;
use crate::process::foreground::Foreground;
use crate::store::Store;

const KEYS: &str = "[d]iff, [a]ccept, [r]eject, send [b]ack, [s]hell, [n]ext or [q]uit? ";

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Diff,
    Accept,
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

pub async fn through(config: &Config, store: &Store, listed: Vec<Waiting>) -> Result<()> {
    let count = listed.len();
    for (number, Waiting { id, org, .. }) in (1..).zip(listed) {
        let mut turn = Turn::BeginsAgain;
        while turn == Turn::BeginsAgain {
            // Each decision may change whether the next task merges, or still waits.
            let fresh = review::waiting(config, store, config.org(Some(&org))?, &|_| ()).await?;
            let Some(waiting) = fresh.into_iter().find(|task| task.id == id) else {
                break;
            };
            let ticket = Ticket::find(config, store, &id, Some(&org)).await?;
            say("")?;
            output::heading(&format!(
                "Task {id} ({number} of {count}): {}",
                waiting.title
            ))?;
            turn = take_turn(&ticket, &waiting).await?;
        }
        if turn == Turn::IsTheLast {
            return Ok(());
        }
    }
    say("\nThat was the last one.")
}

async fn take_turn(ticket: &Ticket<'_>, waiting: &Waiting) -> Result<Turn> {
    let seen = Seen {
        stage: ticket.task.status,
        run: ticket.last_run().await?.map(|run| run.id),
    };
    describe(ticket, waiting).await?;
    loop {
        match act(ask()?, ticket, waiting, &seen).await {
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
    // The list has said why a change cannot be read.
    let change = ticket
        .change(&progress)
        .await
        .unwrap_or_default()
        .unwrap_or_default();
    if !change.summary.is_empty() {
        say("")?;
        output::heading("Summary")?;
        say(&change.summary)?;
    }
    say("")?;

    let mut fields = vec![
        ("Verdict", waiting.verdict.clone()),
        ("Flags", remarks(waiting).join(", ")),
    ];
    if let Some(run) = ticket.last_run().await? {
        fields.extend(receipt::findings(&run));
    }
    fields.push(("Change", change.stat().to_string()));
    fields.extend(
        waiting
            .outlook
            .iter()
            .map(|outlook| ("Merges", outlook.to_string())),
    );
    output::fields(fields)
}

fn ask() -> Result<Action> {
    // A key that was pressed during a long accept must not decide on a task that nobody has seen.
    tcflush(io::stdin(), FlushArg::TCIFLUSH)?;
    prompt(KEYS)?;
    let action = loop {
        let key = Term::stdout().read_key_raw().context("cannot read a key")?;
        break match key {
            Key::Char('d') => Action::Diff,
            Key::Char('a') => Action::Accept,
            Key::Char('r') => Action::Reject,
            Key::Char('b') => Action::SendBack,
            Key::Char('s') => Action::Shell,
            Key::Char('n' | ' ') => Action::Skip,
            Key::Char('q' | '\x04') | Key::CtrlC => Action::Quit,
            _ => continue,
        };
    };
    say("")?;
    Ok(action)
}

fn prompt(text: &str) -> Result<()> {
    write!(io::stdout(), "{text}")?;
    Ok(io::stdout().flush()?)
}

/// `None` if the person has thought better of it.
fn ask_for_a_line(question: &str) -> Result<Option<String>> {
    prompt(&format!("{question} (Ctrl-D goes back): "))?;
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    if line.ends_with('\n') {
        return Ok(Some(line));
    }
    say("")?;
    Ok(None)
}

async fn act(action: Action, ticket: &Ticket<'_>, waiting: &Waiting, seen: &Seen) -> Result<Turn> {
    let selection = Selection {
        config: ticket.changes.config,
        store: ticket.changes.store,
        ids: std::slice::from_ref(&ticket.task.id),
        org: Some(&ticket.org.name),
        seen: Some(seen),
    };
    match action {
        Action::Diff => {
            let change = ticket.change(&progress).await?.unwrap_or_default();
            patch::print(&ticket.changes, &change, false).await?;
            return Ok(Turn::GoesOn);
        }
        Action::Shell => {
            open_shell(ticket).await?;
            return Ok(Turn::GoesOn);
        }
        Action::Accept => {
            accept::accept(&selection, &accept::Request::default(), &result, &progress).await?;
        }
        Action::Reject => {
            let Some(comment) = ask_for_a_line("Why is it rejected?")? else {
                return Ok(Turn::GoesOn);
            };
            let request = reject::Request {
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
            let Selection {
                config, store, org, ..
            } = selection;
            let fresh = Ticket::find(config, store, &ticket.task.id, org).await?;
            fresh.require_as_seen(seen).await?;
            say(fresh
                .release(Some(&comment), is_behind.then_some(Rework::Rebase))
                .await?)?;
        }
        Action::Skip => {}
        Action::Quit => return Ok(Turn::IsTheLast),
    }
    Ok(Turn::IsOver)
}

async fn open_shell(ticket: &Ticket<'_>) -> Result<()> {
    let folder = ticket.folder().await?;
    let environment = Environment::inherited();
    let shell = Foreground {
        program: environment.get("SHELL").unwrap_or("/bin/sh").into(),
        arguments: Vec::new(),
        cwd: &folder,
        environment: &environment,
    };
    say(format!(
        "A shell in {}; `exit` comes back.",
        folder.display()
    ))?;
    shell.attach(None).await?;
    if let Some(change) = ticket.change(&progress).await? {
        output::fields([("Change", change.stat().to_string())])?;
    }
    Ok(())
}
