//! Adding a finished run's work to its task's change, and then what its checks have shown of that.

use anyhow::Result;

use super::Stopping;
use super::context::RunContext;
use crate::change::{Changes, Round};
use crate::files::read_json;
use crate::model::change::{Change, Event};
use crate::model::lifecycle::Inspection;
use crate::model::object_id::ObjectId;
use crate::model::record::{ChangeReport, CheckResult, Judgement};
use crate::model::run::{Flag, Run};
use crate::model::text::some_of;
use crate::store;

/// What git cannot do is a remark, and only the store's failure is an error.
pub async fn revision(
    context: &RunContext<'_>,
    round: &Round<'_>,
    found: &mut Inspection,
) -> Result<Option<Change>> {
    let run = round.run;
    let changes = context.changes()?;
    let stored = context.store.change(&run.claim_key).await?;
    let mut change = stored.unwrap_or_else(|| changes.blank(&run.subject, &run.claim_key));
    let revision = match changes.revision_after(&change, round).await {
        Ok(revision) => revision,
        Err(_) if context.shutdown.interrupt.is_cancelled() => return Err(Stopping.into()),
        Err(error) if store::is_at_fault(&error) => return Err(error),
        Err(error) => {
            let remark = format!("its work could not be added to the task's change: {error:#}");
            found.flags.push((Flag::Unjudged, remark));
            return Ok(None);
        }
    };
    changes
        .apply(&mut change, [Event::Revised(revision)])
        .await?;

    let remarks: Option<Vec<String>> = read_json(&context.folder.remarks()).unwrap_or_default();
    found.remarks.extend(remarks.unwrap_or_default());
    let conflicts = change.conflicts();
    if !conflicts.is_empty() {
        let reason = format!(
            "the rebase's conflicts in {} are not resolved",
            some_of(&conflicts)
        );
        found.flags.push((Flag::ConflictsLeft, reason));
    }
    if !change.parts().is_empty() {
        found.record.change = report(&changes, &change).await;
    }
    Ok(Some(change).filter(|change| change.run() == Some(&run.id)))
}

/// The `results` are those of the run's checks on the newest revision, whose files were this `tree`.
pub async fn checks(
    context: &RunContext<'_>,
    run: &Run,
    change: &Change,
    tree: &ObjectId,
    results: &mut [CheckResult],
) -> Result<()> {
    let mut checks = Vec::new();
    for (check, result) in run.plan.terms.checks.iter().zip(results) {
        result.revision = Some(change.revision_id());
        if result.result == Judgement::Passed {
            checks.push(check.clone());
        }
    }
    // They may have passed because of what no tree holds.
    if checks.is_empty()
        || change
            .own_part()
            .is_none_or(|part| !part.left_out.is_empty())
    {
        return Ok(());
    }
    let passed = Event::Passed {
        revision: change.revision_id(),
        tree: tree.clone(),
        checks,
    };
    // A person may have closed the task while they ran.
    let mut change = context
        .store
        .change(&run.claim_key)
        .await?
        .unwrap_or_else(|| change.clone());
    context.changes()?.apply(&mut change, [passed]).await
}

async fn report(changes: &Changes<'_>, change: &Change) -> Option<ChangeReport> {
    let own = change.own_part();
    Some(ChangeReport {
        stat: change.stat(),
        revision: Some(change.revision_id()),
        branch: own.and_then(|part| part.branch.clone()),
        base: own.and_then(|part| Some(part.base.as_ref()?.id.clone())),
        on: change
            .stacked_on()
            .map(|lower| lower.task.clone())
            .collect(),
        outlook: changes.outlooks(&[change]).await.pop()?,
    })
}
