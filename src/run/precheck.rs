//! Asking a job's precheck whether the job has anything to do.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::context::RunContext;
use super::lifecycle::Precheck;
use super::{filing, plan, prepare};
use crate::claude::outcome;
use crate::files::remove_folder;
use crate::jobs::queries::UnusedSlot;
use crate::model::run::{AttemptResult, Outcome, Run};
use crate::process::child::ExitStatus;

/// A precheck should be quick, so it has this limit even if its job's timeout is longer.
const TIME_LIMIT: Duration = Duration::from_mins(5);

pub async fn ask(context: &RunContext<'_>, run: &Run) -> Result<Precheck> {
    if run.plan.work.filing().is_some()
        && context
            .interruptible(filing::is_last_open(context, run))
            .await?
    {
        return Ok(Precheck::NotToRun(UnusedSlot::Skipped));
    }
    if let Some(reason) = filing::obstacle(context, run)? {
        return Ok(Precheck::Failed(
            AttemptResult::failed(reason, Timestamp::now()).into(),
        ));
    }
    let Some(argv) = &run.plan.precheck else {
        return Ok(Precheck::Passed);
    };
    let variables = match plan::variables(context.config(), run) {
        Ok(variables) => variables,
        Err(error) => {
            return Ok(Precheck::Failed(
                AttemptResult::failed(format!("{error:#}"), Timestamp::now()).into(),
            ));
        }
    };
    let time_limit = run.plan.settings.timeout.min(TIME_LIMIT);
    let (spec, environment) =
        prepare::command(context.config(), argv, run, &variables, time_limit)?;
    let exit = context
        .folder
        .precheck()
        .run(&run.id, &spec, &environment, context.parent)
        .await?;

    let attempt_result = outcome::of_command("the precheck", &exit);
    Ok(if exit.is_cancelled() {
        Precheck::Failed(attempt_result.into())
    } else if exit.stop.is_none() && exit.status == ExitStatus::Code(1) {
        Precheck::NotToRun(UnusedSlot::Skipped)
    } else if context.shutdown.is_stopping() {
        Precheck::NotToRun(UnusedSlot::Reopened)
    } else if attempt_result.outcome == Outcome::Succeeded {
        Precheck::Passed
    } else {
        Precheck::Failed(
            AttemptResult {
                outcome: Outcome::Failed,
                ..attempt_result
            }
            .into(),
        )
    })
}

/// Deletes the run's row and folder, which would pile up for a precheck that says no every minute.
pub async fn discard(context: &RunContext<'_>, run: &Run, slot: UnusedSlot) -> Result<()> {
    remove_folder(context.folder.path()).await?;
    context.store().discard_job_run(run, slot).await?;
    if slot == UnusedSlot::Skipped {
        let reason = context.store().reason_to_skip(&run.subject).await;
        tracing::info!("job {} skips this slot, as {reason}", run.subject);
    }
    Ok(())
}
