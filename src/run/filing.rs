//! A job that files a task.

use anyhow::{Context, Result};

use super::context::RunContext;
use crate::kill_point;
use crate::model::extras::Extras;
use crate::model::ids::TaskId;
use crate::model::run::Run;
use crate::model::task::{NewTask, Stage};
use crate::tracker::Tracker;

/// How many of the newest tasks with the same title are read to find one that this run already filed.
const MAX_SAME_TITLE_TASKS: usize = 3;

/// Why the task could never run, if so. Such a task would stay open and cause every later slot to be
/// skipped. This is not checked in a fleet, where another worker may have the checkout.
pub fn obstacle(context: &RunContext<'_>, run: &Run) -> Result<Option<String>> {
    let Some(filing) = run
        .plan
        .work
        .filing()
        .filter(|_| context.store().worker().is_none())
    else {
        return Ok(None);
    };
    let missing = context
        .config()
        .workplace(context.org()?, &filing.workplace)
        .err();
    Ok(missing.map(|why| {
        format!("no task was filed, as {why}; or correct the job's `workplace`, which is a checkout's folder name")
    }))
}

/// Whether the task that the job filed last is still open. If so, that is noted as the reason for
/// skipping the slot.
pub async fn is_last_open(context: &RunContext<'_>, run: &Run) -> Result<bool> {
    let last = match context.store().last_filed(&run.org, &run.subject).await? {
        Some(id) => context.tracker()?.task(&id).await?,
        None => None,
    };
    let open = last.filter(|task| task.status != Stage::Done);
    let reason = open.map(|task| {
        format!(
            "its last task, {}, was still {}",
            task.id,
            task.status.worded()
        )
    });
    context
        .store()
        .note_reason_to_skip(&run.subject, reason.as_deref())
        .await;
    Ok(reason.is_some())
}

/// Files the task. Each step is safe to repeat. The store's record is written last, and tells the
/// lifecycle that all steps are done.
pub async fn file(context: &RunContext<'_>, run: &Run) -> Result<()> {
    let filing = run
        .plan
        .work
        .filing()
        .context("the run has no task to file")?;
    let tracker = context.tracker()?;
    let credit = format!("Filed by the job {}, in run {}.", run.subject, run.id);
    let extras = Extras {
        settings: filing.settings.clone(),
        ..Extras::default()
    };
    let task = NewTask {
        title: filing.title.clone(),
        body: format!("{}\n\n{credit}", filing.text.trim()),
        workplace: filing.workplace.clone(),
        // No worker may see the task as Ready before its settings are stored.
        ready: filing.ready && extras.is_empty(),
        ..NewTask::default()
    };
    let is_a_repeat = run.outbox.sends > 1;
    let added = if is_a_repeat {
        find(tracker, &task.title, &run.id).await?
    } else {
        None
    };
    let id = match added {
        Some(id) => id,
        None => tracker.add(&task).await?,
    };
    kill_point::pass();
    if !extras.is_empty() {
        context
            .store()
            .keep_extras(&run.org, &id, &tracker.claim_key(&id), &extras)
            .await?;
        let is_unreleased = tracker
            .task(&id)
            .await?
            .is_some_and(|task| task.status == Stage::Unreleased);
        if filing.ready && is_unreleased {
            tracker
                .move_task(&id, Stage::Unreleased, Stage::Ready)
                .await?;
        }
    }
    context.store().note_filed(run, &id).await?;
    tracing::info!("job {} has filed task {id}", run.subject);
    Ok(())
}

async fn find(tracker: &dyn Tracker, title: &str, run_id: &str) -> Result<Option<TaskId>> {
    for task in tracker
        .tasks_titled(title)
        .await?
        .into_iter()
        .rev()
        .take(MAX_SAME_TITLE_TASKS)
    {
        if tracker.text(&task.id).await?.contains(run_id) {
            return Ok(Some(task.id));
        }
    }
    Ok(None)
}
