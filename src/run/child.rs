//! A run's session or command: waiting for it, and judging it once it has ended.

use std::convert::Infallible;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish};
use jiff::Timestamp;
use tokio::time::sleep;

use super::blame::{self, Attempt};
use super::context::RunContext;
use super::lifecycle::{Child, Policy};
use super::{cost, lifecycle, login, sandbox};
use crate::claude::outcome;
use crate::claude::recap::Recap;
use crate::limits::holds;
use crate::model::external_failure::ExternalFailure;
use crate::model::run::{Kind, Run};
use crate::model::task::Stage;
use crate::model::text::{duration, printable};
use crate::process::folder::{ChildFolder, ChildState};
use crate::process::lines::Tail;

pub async fn probe(context: &RunContext<'_>, run: &Run, policy: Policy) -> Result<Child> {
    let attempt = context.folder.attempt(run.attempts.count);
    let exit = match attempt.state(&run.id).await? {
        ChildState::Unstarted => return Ok(Child::Unstarted),
        ChildState::Alive => return Ok(Child::Alive),
        ChildState::Ended(exit) => exit,
    };
    context.repositories.forget();
    if run.is_command() {
        return Ok(Child::Ended(
            outcome::of_command("the command", &exit).into(),
        ));
    }
    sandbox::bring_transcript_out(context, run);
    let recap = Recap::of(&attempt);
    let mut attempt_result = outcome::of_session(&exit, &recap, context.folder.account().as_ref());
    // A first attempt resumes no conversation, so starting afresh would only repeat the failure.
    if attempt_result.external_failure == Some(ExternalFailure::NoConversation)
        && run.attempts.interruption.is_none()
    {
        attempt_result.external_failure = None;
    }
    attempt_result.cost = cost::of_run(context, run, &recap);

    let progress = lifecycle::progress(run, &attempt_result, policy);
    let sandbox_spec = attempt.spec().and_then(|spec| spec.sandbox);
    let ended = Attempt {
        recap: &recap,
        progress,
        had_a_copy: sandbox_spec.is_some_and(|sandbox_spec| sandbox_spec.login().is_some()),
    };
    let refused_model = blame::assign(context, run, &ended, &mut attempt_result).await?;
    let model = refused_model.unwrap_or_default();
    holds::learn_from(context.resources, &attempt_result, &recap, progress, model).await?;
    Ok(Child::Ended(attempt_result.into()))
}

pub async fn wait(context: &RunContext<'_>, run: &Run) -> Result<()> {
    let attempt = context.folder.attempt(run.attempts.count);
    let is_attended = std::io::stderr().is_terminal();
    tokio::select! {
        ended = attempt.wait(&run.id, context.parent) => ended,
        never = watch_for_interventions(context, run) => match never {},
        never = login::keep_fresh(context, run, &attempt) => match never {},
        () = show(run, &attempt), if is_attended => Ok(()),
    }
}

/// On each poll, forwards new signals and cancels the run if a person has moved its task away. Never returns.
pub async fn watch_for_interventions(context: &RunContext<'_>, run: &Run) -> Infallible {
    while !run.is_command() && !context.parent.is_cancelled() {
        sleep(context.config().poll).await;
        // A failure here is retried at the next poll.
        pass_on_signals(context, run).await.ok();
        if run.kind == Kind::Task && is_taken_away(context, run).await.unwrap_or(false) {
            context.folder.cancel().ok();
            context.parent.cancel();
        }
    }
    std::future::pending().await
}

/// Forwards signals that were added at another worker. A local `signal add` forwards its signal at once.
async fn pass_on_signals(context: &RunContext<'_>, run: &Run) -> Result<()> {
    for signal in context.store().signals(&run.org).await? {
        if signal.created_at > context.store().stamp(run.started_at) {
            context.folder.pass_on(&signal)?;
        }
    }
    Ok(())
}

/// Whether the task is gone or has left In progress. Review does not count, as the session may move it there.
async fn is_taken_away(context: &RunContext<'_>, run: &Run) -> Result<bool> {
    let stage = context
        .tracker()?
        .task(&run.task())
        .await?
        .map(|task| task.status);
    Ok(!matches!(stage, Some(Stage::InProgress | Stage::Review)))
}

const REFRESH: Duration = Duration::from_millis(200);

/// Never returns. Dropping it clears the line.
pub async fn show(run: &Run, attempt: &ChildFolder) {
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    let (mut tail, mut recap) = (Tail::new(attempt.stdout()), Recap::default());
    loop {
        let seconds = Timestamp::now()
            .duration_since(run.started_at)
            .as_secs()
            .max(1)
            .unsigned_abs();
        let mut message = duration(Duration::from_secs(seconds));
        if run.has_a_session() {
            recap.catch_up(&mut tail, false);
            message += &format!(
                " · turn {} · {}",
                recap.replies,
                recap.current_tool.as_deref().unwrap_or("thinking")
            );
        }
        spinner.set_message(printable(&message));
        spinner.tick();
        tokio::time::sleep(REFRESH).await;
    }
}
