//! After a session: the inspection, the checks, and what a repeated failure leaves behind.

use anyhow::Result;
use jiff::Timestamp;

use super::checks::FinishedWork;
use super::context::RunContext;
use super::hooks::HookTrial;
use super::{
    Stopping, checks, hooks, opinion, others, plan, record, sandbox, snapshots, workplace,
};
use crate::change::Comparison;
use crate::change::Round;
use crate::claude::install::claude_folder;
use crate::claude::transcript::Transcript;
use crate::files::remove_folder;
use crate::git::refs::ignore_landed_moves;
use crate::model::change::Landing;
use crate::model::check::{CheckResult, Judgement};
use crate::model::run::Kind;
use crate::model::run::{Outcome, Run};
use crate::model::signal::SignalKind;
use crate::process::environment::Environment;
use crate::store::Store;
use crate::verify::inspection::Inspection;
use crate::verify::inspection::Inspector;

const TRIPS_FOR_A_SIGNAL: usize = 3;
/// How many of an org's recent runs are searched for repeated trips.
const RUNS_CONSIDERED: u32 = 200;

pub async fn work(context: &RunContext<'_>, run: &Run) -> Result<Inspection> {
    if run.attempts.count == 0 {
        return Ok(Inspection {
            record: run.record.clone(),
            ..Inspection::default()
        });
    }
    if let Some(consultation) = &run.attempts.consultation {
        return Ok(opinion::conclude(context, run, consultation));
    }
    clear_leftovers(context, run).await?;
    let mut work = examine(context, run).await?;
    let is_cancelled = run.outcome == Some(Outcome::Cancelled);
    let mut trial = HookTrial::default();
    if let Some(change) = work.change.as_ref().filter(|_| !is_cancelled) {
        trial = hooks::run(context, run, change).await;
    }
    if trial.has_formatted {
        // The hooks' edits are judged like the session's, since a session can configure the hooks.
        work = examine(context, run).await?;
    }
    let git_config = trial.git_config.take();
    if let Some(change) = &work.change {
        trial.record(context, change, &mut work.inspection).await?;
    }
    if run.plan.terms.checks.is_empty() || is_cancelled {
        forget_passes(&mut work.inspection.record.checks);
    } else {
        checks::run(context, run, &mut work, git_config).await?;
    }
    opinion::ask_if_due(run, &mut work.inspection);
    Ok(work.inspection.conclude())
}

/// Compares the run's files with their start, judges the difference, and records it as a revision.
async fn examine(context: &RunContext<'_>, run: &Run) -> Result<FinishedWork> {
    let mut policy = workplace::policy(context, run);
    if run.plan.terms.guard.has_a_covenant() {
        let child_setup = sandbox::confine(context, run, &Environment::new(context.config())).await;
        policy.child_setup = child_setup.map_err(|error| format!("{error:#}"));
    }
    let (mut comparisons, lost_in_original) = if run.plan.is_planning {
        // It can write nothing, so whatever has changed meanwhile is its owner's doing.
        Default::default()
    } else {
        // Each of these reads all the files of a different checkout, so they run concurrently.
        tokio::join!(
            snapshots::compare_all(context, run),
            others::losses_in_original(context, run)
        )
    };
    let has_failed = lost_in_original.is_incomplete || comparisons.iter().any(Result::is_err);
    if has_failed && context.shutdown.interrupt.is_cancelled() {
        // git was interrupted. Stop here, so that the next start records the diff instead of losing it.
        return Err(Stopping.into());
    }
    for comparison in comparisons.iter_mut().flatten() {
        ignore_accepted_landings(context.store(), run, comparison).await?;
    }
    let mut inspector = Inspector::examine(run, &context.folder, &policy, &comparisons).await;
    let lost_in_place = others::losses_in_place(context, run, &comparisons).await;
    if lost_in_place.is_incomplete && context.shutdown.interrupt.is_cancelled() {
        return Err(Stopping.into());
    }
    lost_in_place.add_to(&mut inspector.found);
    lost_in_original.add_to(&mut inspector.found);
    let worktree = plan::own_worktree(context.config(), run);
    let own = comparisons
        .iter()
        .flatten()
        .find(|comparison| comparison.is_own);
    let mut written_outside_tree = Vec::new();
    if let (Some(worktree), Some(own)) = (&worktree, own) {
        let written = worktree
            .written_outside_tree(&own.repository, &own.end.tree)
            .await;
        written_outside_tree.extend(written.iter().flatten().cloned());
        inspector.name_ignored(written);
    }
    let mut change = None;
    if run.kind == Kind::Task {
        let round = Round {
            run,
            comparisons: &comparisons,
            written_outside_tree: &written_outside_tree,
        };
        change = record::revision(context, &round, &mut inspector.found).await?;
    }
    // If this fails, a repository that the owner adds there later is merely treated with more caution.
    sandbox::request(context, run)
        .and_then(|request| request.survey())
        .ok();
    let found = &mut inspector.found;
    found.record.hosts = sandbox::traffic(context, run);
    found.remarks.extend(failed_hooks(context, run));
    Ok(FinishedWork {
        inspection: inspector.found,
        change,
        in_place: own
            .filter(|_| worktree.is_none())
            .map(|own| own.end.tree.clone()),
        written_outside_tree,
    })
}

fn failed_hooks(context: &RunContext<'_>, run: &Run) -> Vec<String> {
    let folder = claude_folder(&Environment::new(context.config()));
    let transcript = folder.and_then(|folder| Transcript::find(&folder, &run.id));
    let failed = transcript.iter().flat_map(Transcript::failed_hooks);
    let worded = |(command, said)| format!("the hook `{command}` did not run to its end: {said}");
    failed.map(worded).collect()
}

/// Marks passed checks as unjudged. They predate a cancelled repair, so they never saw the current files.
fn forget_passes(checks: &mut [CheckResult]) {
    for check in checks {
        if check.result == Judgement::Passed {
            let detail = "the run was cancelled before it ran again".to_owned();
            *check = CheckResult::new(&check.name, Judgement::Unjudged, detail);
        }
    }
}

/// Cancels and awaits any checks that a killed worker left running. Also removes the output of earlier
/// trials, since those might not run again.
async fn clear_leftovers(context: &RunContext<'_>, run: &Run) -> Result<()> {
    for child in context.folder.live_children() {
        child.cancel();
        child.wait(&run.id, context.parent).await?;
    }
    for (index, trial) in run.plan.terms.possible_trials() {
        remove_folder(context.folder.trial(index, trial).path()).await?;
    }
    Ok(())
}

/// Discounts the refs moved by tasks that a person accepted during the run, which are not the run's doing.
async fn ignore_accepted_landings(
    store: &Store,
    run: &Run,
    comparison: &mut Comparison,
) -> Result<()> {
    if comparison.start.refs == comparison.end.refs {
        return Ok(());
    }
    let changes = store.changes_open_since(run.started_at).await?;
    let mut landings: Vec<&Landing> = Vec::new();
    for change in &changes {
        landings.extend(change.work().filter_map(|part| change.landing_of(part)));
    }
    ignore_landed_moves(&mut comparison.start.refs, &comparison.end.refs, &landings);
    Ok(())
}

/// Adds a `redirect` signal for each rule or check that has now tripped in several runs. The signal's
/// text is fixed, so that nothing a session wrote becomes guidance for the next.
pub async fn redirect_after_repeated_trips(store: &Store, run: &Run) -> Result<()> {
    for what in &run.record.tripped {
        let memo = format!("redirected {} {what}", run.org);
        let last_redirect: Timestamp = store.memo(&memo).await.unwrap_or_default();
        let has_tripped =
            |other: &&Run| other.started_at > last_redirect && other.record.tripped.contains(what);
        let recent = store.recent_runs(Some(&run.org), RUNS_CONSIDERED).await?;
        if recent.iter().filter(has_tripped).count() < TRIPS_FOR_A_SIGNAL {
            continue;
        }
        let text = format!(
            "The {what} has tripped in {TRIPS_FOR_A_SIGNAL} runs. \
             Find out what it asks for before you start, and keep to that."
        );
        let now = Timestamp::now();
        let signals = store.signals(&run.org).await?;
        if !signals
            .iter()
            .any(|signal| signal.text == text && signal.is_live(now))
        {
            store
                .add_signal(&run.org, SignalKind::Redirect, &text, 1.0)
                .await?;
            store.save_memo(&memo, &now).await;
        }
    }
    Ok(())
}
