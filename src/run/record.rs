//! Adding a finished run's work to its task's change.

use anyhow::Result;

use super::Stopping;
use super::context::RunContext;
use crate::change::{Changes, Round};
use crate::files::read_json;
use crate::model::change::{Change, Event, MAX_MESSAGE_BYTES};
use crate::model::journal::Answer;
use crate::model::record::ChangeReport;
use crate::model::run::{Flag, Run};
use crate::model::text::{clip, clip_marked, some_of};
use crate::scrub::Scrubber;
use crate::store;
use crate::verify::inspection::Inspection;

const MAX_REPORT_BYTES: usize = 128 << 10;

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
    let mut events = vec![Event::Revised(revision)];
    events.extend(words_of_the_session(context, run, &change));
    changes.apply(&mut change, events).await?;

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
    found.flags.extend(
        change
            .secrets_warning()
            .map(|reason| (Flag::Secret, reason)),
    );
    if !change.parts().is_empty() {
        found.record.change = report(&changes, &change).await;
    }
    Ok(Some(change).filter(|change| change.run() == Some(&run.id)))
}

/// What the session wrote about its work, for the change to keep after the run's folder is gone.
fn words_of_the_session(context: &RunContext<'_>, run: &Run, change: &Change) -> Vec<Event> {
    let report = context.folder.last_report(&run.attempts);
    let report = report.map(|report| clip_marked(report.trim(), MAX_REPORT_BYTES));
    let mut events = vec![Event::Reported(report)];

    let account = context.folder.account().unwrap_or_default();
    let for_the_public = |text: Option<String>| {
        let text = text.filter(|text| !text.trim().is_empty())?;
        let scrubber = Scrubber::for_the_public(context.config(), Some(run));
        Some(scrubber.clean(clip(&text, MAX_MESSAGE_BYTES)))
    };
    if let Some(mut pull) = change.own_pull_request().cloned() {
        for Answer { comment, text } in account.answers {
            if let Some(exchange) = comment
                .checked_sub(1)
                .and_then(|index| pull.exchanges.get_mut(index))
            {
                exchange.answer = for_the_public(Some(text));
            }
        }
        events.push(Event::Followed(pull.into()));
    }
    events.extend(for_the_public(account.commit_message).map(Event::MessageWritten));
    events.extend(for_the_public(account.pull_request).map(Event::PullRequestWritten));
    events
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
