//! A run's tracker calls: reading and moving its task, and writing its entry, receipt and proposals.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::context::RunContext;
use super::entry;
use super::filing;
use crate::claude::folder::RunFolder;
use crate::model::journal::{Entry, JournalFilter, token};
use crate::model::outbox::Owed;
use crate::model::run::{Kind, Run};
use crate::model::task::{NewTask, PROPOSAL_CREDIT, Stage};
use crate::resources::Resources;
use crate::scrub::Scrubber;
use crate::tracker::add_with_workplace_fallback;
use crate::verify::receipt;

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

pub async fn has_arrived(context: &RunContext<'_>, run: &Run, owed: Owed) -> Result<bool> {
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
            let Some(proposed) = proposal(context, run, index).await? else {
                return Ok(true);
            };
            let namesakes = tracker.tasks_titled(&proposed.title).await?;
            Ok(namesakes.iter().any(|task| task.status != Stage::Done))
        }
    }
}

pub async fn create(context: &RunContext<'_>, run: &Run, owed: Owed) -> Result<()> {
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
            // A nightly job tends to propose the same thing each night.
            let is_open_already = has_arrived(context, run, owed).await?;
            if !is_open_already && let Some(task) = proposal(context, run, index).await? {
                add_with_workplace_fallback(task, async |task| tracker.add(task).await).await?;
            }
            Ok(())
        }
    }
}

async fn scrubber(context: &RunContext<'_>, run: &Run) -> Result<Scrubber> {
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

async fn proposal(context: &RunContext<'_>, run: &Run, index: usize) -> Result<Option<NewTask>> {
    let Some(proposal) = context.folder.proposals().into_iter().nth(index) else {
        return Ok(None);
    };
    let workplace = context
        .config()
        .workplace_name(context.org()?, &run.workplace);
    let credit = format!(
        "{PROPOSAL_CREDIT}{} {}, in {}",
        run.kind,
        run.subject,
        token(&run.id)
    );
    let scrubber = scrubber(context, run).await?;
    Ok(Some(NewTask {
        title: scrubber.clean(&proposal.title),
        body: format!("{}\n\n{credit}", scrubber.clean(proposal.body.trim())),
        workplace: workplace.unwrap_or_default(),
        beside: (run.kind == Kind::Task).then(|| run.task()),
        is_proposal: true,
        ..NewTask::default()
    }))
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
