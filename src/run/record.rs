//! Adding a finished run's work to its task's change.

use anyhow::Result;

use super::Stopping;
use super::context::RunContext;
use crate::change::Changes;
use crate::contract::inspection::Comparison;
use crate::files::{read_json, write_json};
use crate::model::change::Change;
use crate::model::lifecycle::Inspection;
use crate::model::record::ChangeReport;
use crate::model::run::{Flag, Run};
use crate::model::text::some_of;

/// It can be repeated, as after a repair or a crash, since it always starts from the change that
/// the run began with. What git cannot do is a remark, and only the store's failure is an error.
pub async fn change(
    context: &RunContext<'_>,
    run: &Run,
    comparisons: &[Result<Comparison>],
    found: &mut Inspection,
) -> Result<Option<Change>> {
    let changes = context.changes()?;
    let comparisons: Vec<&Comparison> = comparisons.iter().flatten().collect();
    let mut change = match add_run(context, &changes, run, &comparisons, found).await {
        Ok(change) => change,
        Err(_) if context.shutdown.interrupt.is_cancelled() => return Err(Stopping.into()),
        Err(error) => {
            found.remarks.push(format!(
                "its work could not be added to the task's change: {error:#}"
            ));
            return Ok(None);
        }
    };
    if let Some(stored) = context.store.change(&run.claim_key).await? {
        change.revision = stored.revision;
        change.closed_at = stored.closed_at;
    }
    changes.save(&mut change).await?;

    found.remarks.extend(change.remarks.iter().cloned());
    let conflicts = change.conflicts();
    if !conflicts.is_empty() {
        let reason = format!(
            "the rebase's conflicts in {} are not resolved",
            some_of(&conflicts)
        );
        found.flags.push((Flag::ConflictsLeft, reason));
    }
    if !change.parts.is_empty() {
        found.record.change = report(&changes, &change).await;
    }
    Ok(Some(change))
}

async fn add_run(
    context: &RunContext<'_>,
    changes: &Changes<'_>,
    run: &Run,
    comparisons: &[&Comparison],
    found: &Inspection,
) -> Result<Change> {
    let mut change = opening(context, changes, run).await?;
    changes
        .add_run(&mut change, run, &found.record, comparisons)
        .await?;
    if let Some(own) = comparisons.iter().find(|comparison| comparison.is_own)
        && run.plan.is_partial
    {
        changes.complete_old_part(&mut change, &own.start).await?;
    }
    // Work that could not be compared is not in the change yet, and must be found there later.
    let is_recorded = comparisons.iter().any(|comparison| comparison.is_own);
    if is_recorded && !found.record.checks.is_empty() {
        changes.pass_over_worktree(&mut change).await?;
    }
    Ok(change)
}

async fn opening(context: &RunContext<'_>, changes: &Changes<'_>, run: &Run) -> Result<Change> {
    if let Some(change) = read_json(&context.folder.opening())? {
        return Ok(change);
    }
    // The run began in store format 1.
    let earlier = changes.load(&run.subject, &run.claim_key).await?;
    let change = earlier.unwrap_or_else(|| changes.blank(&run.subject, &run.claim_key));
    write_json(&context.folder.opening(), &change)?;
    Ok(change)
}

async fn report(changes: &Changes<'_>, change: &Change) -> Option<ChangeReport> {
    let own = change.own_part();
    Some(ChangeReport {
        stat: change.stat(),
        branch: own.and_then(|part| part.branch.clone()),
        base: own.and_then(|part| Some(part.base.as_ref()?.id.clone())),
        on: change
            .stacked_on()
            .map(|lower| lower.task.clone())
            .collect(),
        outlook: changes.outlooks(&[change]).await.pop()?,
    })
}
