//! Running the checks and the git hooks on a task's newest revision, at a person's request.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::Tell;
use super::decision::{Selection, ensure_no_run_in};
use super::ticket::Ticket;
use crate::claude::folder::RunFolder;
use crate::git::Repository;
use crate::git::check_worktree::WorktreeChoice;
use crate::git::merge::Difference;
use crate::model::assessment;
use crate::model::change::{Change, Event, Part};
use crate::model::check::Judgement;
use crate::model::text::some_of;
use crate::verify::{CheckContext, CheckRunner, HookVerdict, Trees, Verified};

/// Checks the selected tasks, and passes each verdict to `say`. Fails if a hook fails or any check raises a flag.
pub async fn check(selection: &Selection<'_>, say: Tell<'_>, tell: Tell<'_>) -> Result<()> {
    // Release the lock at once: checks are slow, and other tasks may be accepted or rejected meanwhile.
    let (_, tickets) = selection.lock(tell).await?;
    let mut failed = Vec::new();
    for ticket in &tickets {
        let logs = tempfile::tempdir()?;
        if !check_one(ticket, RunFolder::at(logs.path().to_owned()), say, tell).await? {
            failed.push(&ticket.task.id);
        }
    }
    if !failed.is_empty() {
        bail!("task {} needs a look before it lands", some_of(failed));
    }
    Ok(())
}

/// Builds the context in which a person's command runs checks and hooks on a part of this task's change.
pub(super) async fn check_context<'a>(
    ticket: &Ticket<'a>,
    part: &Part,
    logs: RunFolder,
    tell: Tell<'a>,
) -> Result<CheckContext<'a>> {
    let changes = &ticket.changes;
    let checkout = changes.checkout_of(part).await?;
    let task = ticket.task.id.clone();
    let announce = Box::new(move |what: &str| tell(&format!("Running {what} for task {task}.")));
    let workplace = changes.folder_of(part)?;
    let mut context = CheckContext::for_a_person(
        changes.config(),
        ticket.org,
        &workplace,
        Some(&checkout),
        logs,
        announce,
    )
    .await?;
    if !part.origin.is_own {
        context.terms.setup = None;
    }
    Ok(context)
}

/// Checks one task. Returns whether the hooks passed and no check raised a flag.
async fn check_one(
    ticket: &Ticket<'_>,
    logs: RunFolder,
    say: Tell<'_>,
    tell: Tell<'_>,
) -> Result<bool> {
    let (changes, id) = (&ticket.changes, &ticket.task.id);
    let change = ticket.change().await?;
    let change =
        change.with_context(|| format!("task {id} has not run, so it has nothing to check"))?;
    change.require_work_in_progress()?;
    let (part, checkout, trees) = open(ticket, &change).await?;
    if let Some(edits) = ticket.edits(&change, tell).await? {
        tell(&format!("warning: {}", ticket.edits_warning(&edits)));
    }
    let is_in_place = part.is_in_place && changes.terms_of(part).setup.is_none();
    let mut in_place = None;
    if is_in_place {
        ensure_no_run_in(changes.resources, checkout.top()).await?;
        tell(&format!(
            "Task {id} ran in place, so its checks see your files as they are, and its verdict stays."
        ));
        let context = check_context(ticket, part, logs.clone(), tell).await?;
        let mut runner = CheckRunner::in_place(context, &changes.folder_of(part)?);
        let verified = runner.verify_in_place().await;
        runner.finish().await;
        in_place = Some(verified?);
    }

    let hooks = try_hooks(ticket, &change, tell).await?;
    let config = checkout.git().config().await?;
    let context = check_context(ticket, part, logs, tell).await?;
    let choice = WorktreeChoice::Warm(Duration::ZERO);
    let mut runner = CheckRunner::in_check_worktree(context, &checkout, &config, choice).await?;
    let verified = match in_place {
        Some(verified) => Ok(verified),
        None => runner.verify_revision(&checkout, &trees, false).await,
    };
    runner.finish().await;
    let mut verified = verified?;
    record(ticket, &change, &mut verified).await?;

    for (result, outcome) in verified.results.iter().zip(&verified.outcomes) {
        if result.result != Judgement::Passed {
            tell(&format!(
                "The check `{}`: {}",
                result.name,
                outcome.explained()
            ));
        }
    }
    let mut phrases = assessment::of_checks(&verified.results);
    match hooks {
        HookVerdict::Passed => {}
        HookVerdict::Formatted(_) => phrases.extend(hooks.refusal()),
        HookVerdict::Refused(_) => phrases.push("the git hooks failed".to_owned()),
    }
    say(&format!(
        "Task {id}, revision {}: {}",
        change.revision_id(),
        phrases.join("; ")
    ));
    Ok(matches!(hooks, HookVerdict::Passed)
        && verified
            .results
            .iter()
            .all(|result| result.flags().is_empty()))
}

/// The change's part in its own workplace, with that repository and the trees to check.
async fn open<'c>(
    ticket: &Ticket<'_>,
    change: &'c Change,
) -> Result<(&'c Part, Repository, Trees)> {
    let (changes, id) = (&ticket.changes, &ticket.task.id);
    let part = change
        .own_part()
        .with_context(|| format!("task {id} had no session in a git checkout"))?;
    let checkout = changes.repository_of(change, part).await?;
    let mut trees = Trees::of(&checkout, part).await?;
    // git may have pruned a start commit that is on no branch, such as the base commit of a stacked task.
    if checkout
        .commit(&trees.start.id.to_string())
        .await?
        .is_none()
    {
        let head = checkout
            .commit("HEAD")
            .await?
            .context("the checkout has no commit")?;
        trees.start = checkout
            .detached_commit(&trees.start.tree, &head, "The task's start")
            .await?;
    }
    Ok((part, checkout, trees))
}

/// Makes a trial commit of the newest revision, and stores the result.
pub(super) async fn try_hooks(
    ticket: &Ticket<'_>,
    change: &Change,
    tell: Tell<'_>,
) -> Result<HookVerdict> {
    if change.own_part().is_none_or(Part::is_empty) {
        return Ok(HookVerdict::Passed);
    }
    let (part, checkout, trees) = open(ticket, change).await?;
    let config = checkout.git().config().await?;
    let mut verdict = HookVerdict::Passed;
    if let Some(hooks) = checkout.commit_hooks(&config) {
        let logs = tempfile::tempdir()?;
        let context =
            check_context(ticket, part, RunFolder::at(logs.path().to_owned()), tell).await?;
        let writer = ticket.commit_writer(change, ticket.last_run().await?.as_ref());
        let choice = WorktreeChoice::Warm(Duration::ZERO);
        let mut runner =
            CheckRunner::in_check_worktree(context, &checkout, &config, choice).await?;
        let tried = runner
            .try_revision(&checkout, &writer, part, &trees, &hooks)
            .await;
        runner.finish().await;
        verdict = tried?;
    }
    match &verdict {
        HookVerdict::Passed => {}
        HookVerdict::Formatted(to) => {
            let from = &trees.result;
            let patch = checkout.patch_text(Difference { from, to }).await?;
            tell(&format!(
                "The git hooks change its files, which an accept will ask about:\n{patch}"
            ));
        }
        HookVerdict::Refused(outcome) => tell(&format!(
            "A hook has refused the commit. {}",
            outcome.explained()
        )),
    }
    let hooked = Event::Hooked {
        revision: change.revision_id(),
        refusal: verdict.refusal(),
    };
    ticket.changes.apply_to_stored(change, [hooked]).await?;
    Ok(verdict)
}

async fn record(ticket: &Ticket<'_>, checked: &Change, verified: &mut Verified) -> Result<()> {
    let Some(part) = checked.own_part().filter(|_| verified.tree.is_some()) else {
        return Ok(());
    };
    let revision = checked.revision_id();
    let passed = verified.name_revision(&revision, &ticket.changes.terms_of(part).checks);
    let results = verified.results.clone();
    let events = [Event::Checked { revision, results }]
        .into_iter()
        .chain(passed);
    ticket.changes.apply_to_stored(checked, events).await
}
