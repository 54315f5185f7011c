//! The person's shell in a task's folder, with what the task needs in order to build and run.

use std::fs::File;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result, ensure};

use super::ticket::Ticket;
use super::{Tell, check};
use crate::claude::folder::RunFolder;
use crate::process::environment::Environment;
use crate::process::foreground::Foreground;
use crate::verify::{self, CheckRunner};

/// Runs `command` in the task's folder, or the person's shell if that is empty.
pub async fn open(ticket: &Ticket<'_>, command: &[String], tell: Tell<'_>) -> Result<ExitStatus> {
    ensure!(
        ticket.run_under_way().await?.is_none(),
        "task {} is being worked on; `agent-worker task logs {} -f` follows that",
        ticket.task.id,
        ticket.quoted_id()
    );
    let folder = ticket.folder().await?;
    let _hold = warm_up(ticket, &folder, tell).await?;

    let environment = Environment::inherited();
    let (program, arguments) = match command.split_first() {
        Some((program, arguments)) => (program.into(), arguments.to_vec()),
        None => (
            environment.get("SHELL").unwrap_or("/bin/sh").into(),
            Vec::new(),
        ),
    };
    let way_back = if command.is_empty() {
        " `exit` comes back."
    } else {
        ""
    };
    tell(&format!(
        "In {}, outside the sandbox: what you run of the session's code can reach all that you can.{way_back}",
        folder.display()
    ));
    let child = Foreground {
        program,
        arguments,
        cwd: &folder,
        environment: &environment,
    };
    child.attach(None).await
}

/// Moves the caches back to the task's worktree, and runs `setup` there. No run takes them while the returned lock is held.
async fn warm_up(ticket: &Ticket<'_>, folder: &Path, tell: Tell<'_>) -> Result<Option<File>> {
    let changes = &ticket.changes;
    let change = ticket.change().await?.unwrap_or_default();
    let (Some(worktree), Some(part)) = (changes.worktree_of(&change), change.own_part()) else {
        return Ok(None);
    };
    let terms = changes.terms_of(part);
    if terms.caches.is_empty() {
        return Ok(None);
    }
    let hold = worktree.hold()?;
    worktree.begin_setup().await?;
    let remark = changes
        .pass_caches_to(&worktree, &changes.folder_of(part)?, &terms.caches)
        .await?;
    if let Some(remark) = remark {
        tell(&format!("warning: {remark}"));
    }
    if worktree.is_setup_due() && terms.setup.is_some() {
        // `setup` may overwrite the person's edits, and a kill would keep them from being restored.
        if let Some(edits) = changes.edits(&change).await? {
            changes.save_edits(&change, &edits).await?;
        }
        let before = changes
            .snapshot_worktree(&change)
            .await?
            .context("its worktree is gone")?;
        let logs = tempfile::tempdir()?;
        let logs = RunFolder::at(logs.path().to_owned());
        let mut context = check::check_context(ticket, part, logs.clone(), tell).await?;
        verify::prepare_environment(&mut context.environment, changes.config(), true);
        let mut runner = CheckRunner::in_place(context, folder);
        let failure = runner.run_setup(&logs.setup()).await;
        runner.finish().await;
        if let Some(patch) = changes.restore(&change, &before).await? {
            tell(&format!(
                "`setup` changed files that git does not ignore. That is undone, and saved as {}.",
                patch.display()
            ));
        }
        if let Some(failure) = failure? {
            tell(&format!("warning: {}", failure.explained()));
            return Ok(Some(hold));
        }
    }
    worktree.end_setup().await?;
    Ok(Some(hold))
}
