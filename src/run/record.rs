//! Adding a finished run's work to its task's change.

use anyhow::Result;

use super::Stopping;
use super::context::RunContext;
use crate::change::{Changes, Round};
use crate::files::read_json;
use crate::model::change::{Change, Event};
use crate::model::record::ChangeReport;
use crate::model::run::Flag;
use crate::model::text::some_of;
use crate::store;
use crate::verify::inspection::Inspection;

/// Records the run's work as a revision. A git failure only flags the run, while a store failure is an error.
pub async fn revision(
    context: &RunContext<'_>,
    round: &Round<'_>,
    found: &mut Inspection,
) -> Result<Option<Change>> {
    let run = round.run;
    let changes = context.changes()?;
    let stored = context.store().change(&run.claim_key).await?;
    let mut change = stored.unwrap_or_else(|| changes.blank(&run.task(), &run.claim_key));
    let revision = match changes.revision_after(&change, round).await {
        Ok(revision) => revision,
        Err(_) if context.shutdown.interrupt.is_cancelled() => return Err(Stopping.into()),
        Err(error) if store::is_store_error(&error) => return Err(error),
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
