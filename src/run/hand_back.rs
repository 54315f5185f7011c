//! A run's tracker calls: reading and moving its task, and writing its entry and its receipt.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::context::RunContext;
use super::entry;
use super::{filing, proposals};
use crate::claude::folder::RunFolder;
use crate::model::ids::TaskId;
use crate::model::journal::{Entry, JournalFilter};
use crate::model::outbox::Owed;
use crate::model::run::Run;
use crate::model::task::Stage;
use crate::resources::Resources;
use crate::scrub::Scrubber;
use crate::verify::receipt;

/// The proposal that the tracker has just been found to have: its index, and its task.
pub type Filed = Option<(usize, TaskId)>;

/// `None` if the task is gone.
pub async fn read_stage(context: &RunContext<'_>, run: &Run) -> Result<Option<Stage>> {
    let task = context.tracker()?.task(&run.task()).await?;
    let stage = task.map(|task| task.status);
    note_stage(context, run, stage).await?;
    Ok(stage)
}

/// `false` if the tracker refused, because the task had left `from`.
pub async fn move_task(
    context: &RunContext<'_>,
    run: &Run,
    from: Stage,
    to: Stage,
) -> Result<bool> {
    let is_moved = context.tracker()?.move_task(&run.task(), from, to).await?;
    note_stage(context, run, Some(to)).await?;
    Ok(is_moved)
}

/// Caches the stage for `status`, which queries only the embedded tracker.
async fn note_stage(context: &RunContext<'_>, run: &Run, stage: Option<Stage>) -> Result<()> {
    if context.org()?.is_local() {
        return Ok(());
    }
    context
        .store()
        .note_stage(&run.org, &run.task(), stage)
        .await
}

/// Whether the session has written its entry to the tracker itself.
pub async fn has_entry(context: &RunContext<'_>, run: &Run) -> Result<bool> {
    let heads = context
        .tracker()?
        .entry_heads(JournalFilter::OfSession(&run.id))
        .await;
    let Some(head) = heads
        .context("cannot tell whether the session journaled")?
        .pop()
    else {
        return Ok(false);
    };
    remember(context, run, head).await;
    Ok(true)
}

pub async fn has_arrived(
    context: &RunContext<'_>,
    run: &Run,
    owed: Owed,
    filed: &mut Filed,
) -> Result<bool> {
    let tracker = context.tracker()?;
    match owed {
        Owed::Account | Owed::Draft => {
            let entry = scrubber(context, run)
                .await?
                .entry(entry_for(context, run, owed));
            tracker.has_whole_entry(&entry).await
        }
        Owed::Filing => context.store().has_filed(&run.id).await,
        Owed::Receipt => {
            let opening = receipt::opening(run);
            let comments = tracker.comments(&run.task()).await?;
            Ok(comments
                .iter()
                .any(|comment| comment.text.contains(&opening)))
        }
        Owed::Proposal(index) => {
            let found = proposals::find(context, run, index).await?;
            *filed = found.map(|id| (index, id));
            Ok(filed.is_some())
        }
    }
}

pub async fn create(
    context: &RunContext<'_>,
    run: &Run,
    owed: Owed,
    filed: &mut Filed,
) -> Result<()> {
    let tracker = context.tracker()?;
    match owed {
        Owed::Account | Owed::Draft => {
            let entry = scrubber(context, run)
                .await?
                .entry(entry_for(context, run, owed));
            // Add the entry to memory first, since a write whose reply is lost is not repeated.
            remember(context, run, entry.clone()).await;
            tracker
                .write_entry(&entry)
                .await
                .context("cannot write the journal entry")
        }
        Owed::Receipt => {
            let scrubber = scrubber(context, run).await?;
            let text = receipt::scrubbed(run, context.config(), &scrubber);
            tracker.comment(&run.task(), &text).await
        }
        Owed::Filing => filing::file(context, run).await,
        Owed::Proposal(index) => {
            let id = proposals::file(context, run, index).await?;
            *filed = Some((index, id));
            Ok(())
        }
    }
}

pub(super) async fn scrubber(context: &RunContext<'_>, run: &Run) -> Result<Scrubber> {
    Ok(Scrubber::for_tracker(context.config(), context.tracker()?, run).await)
}

/// Stores an entry that could not be written to the tracker. The copy in the run's folder is pruned eventually.
pub async fn keep_entry(resources: &Resources, run: &Run) -> Result<Entry> {
    let entry = entry_in(
        &RunFolder::of(&resources.config.state, &run.id),
        run,
        Owed::Account,
    );
    let entry = Scrubber::new(&resources.config).entry(entry);
    resources.store.put_entry(&run.org, &entry).await?;
    Ok(entry)
}

/// Adds the entry to the org's memory. A failure never stops a run, and the next `mirror` picks the entry up.
pub async fn remember(context: &RunContext<'_>, run: &Run, entry: Entry) {
    let remembered = async { context.memory()?.remember(entry).await };
    if let Err(error) = remembered.await {
        tracing::warn!(
            "the entry of run {} is not yet in the mirror: {error:#}",
            run.short_id()
        );
    }
}

fn entry_for(context: &RunContext<'_>, run: &Run, owed: Owed) -> Entry {
    entry_in(&context.folder, run, owed)
}

fn entry_in(folder: &RunFolder, run: &Run, owed: Owed) -> Entry {
    if owed == Owed::Account
        && let Some(account) = folder.account()
    {
        return entry::from_account(run, &account, Timestamp::now());
    }
    let report = folder.last_report(&run.attempts);
    entry::draft(run, &report.unwrap_or_default(), Timestamp::now())
}
