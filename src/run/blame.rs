//! Decides whether a failure is the task's or the Claude account's.
//!
//! The wording of API errors changes, so it is not relied on. If a session fails before the model's first
//! answer, or on a request to the model, a probe calls the configured model without any of the task's
//! input. If the probe fails too, the task is not to blame.

use anyhow::Result;

use super::Stopping;
use super::context::RunContext;
use super::login;
use crate::claude::install::find_claude;
use crate::claude::probe::Probe;
use crate::claude::recap::Recap;
use crate::model::external_failure::{ExternalFailure, RunProgress};
use crate::model::hold::ModelChoice;
use crate::model::run::{AttemptResult, Outcome, Run};

/// What is known of an attempt that has ended.
pub struct Attempt<'a> {
    pub recap: &'a Recap,
    pub progress: RunProgress,
    /// The session had a copy of a stored login, which it could not refresh.
    pub had_a_copy: bool,
}

impl Attempt<'_> {
    /// Whether the session's copy of the login may have expired. A probe makes the CLI refresh the original.
    fn may_have_a_stale_login(&self, attempt_result: &AttemptResult) -> bool {
        attempt_result.external_failure == Some(ExternalFailure::Login)
            && self.had_a_copy
            && self.progress.has_resumes_left
    }

    fn is_in_doubt(&self, attempt_result: &AttemptResult) -> bool {
        let symptoms = &self.recap.symptoms;
        let RunProgress {
            worked,
            has_resumes_left,
        } = self.progress;
        match attempt_result.external_failure {
            None => {
                let has_failed =
                    attempt_result.outcome == Outcome::Failed && symptoms.dead_server.is_none();
                has_failed && (!symptoms.has_answered || symptoms.ended_in_api_error())
            }
            Some(ExternalFailure::ApiFailure | ExternalFailure::Stall) => {
                !has_resumes_left && !worked && !symptoms.has_answered
            }
            Some(ExternalFailure::UsageLimit { resets_at: None }) => !symptoms.has_answered,
            // Either symptom may mean that the CLI started in bare mode.
            Some(_) if symptoms.is_unguarded || symptoms.not_logged_in => true,
            Some(_) => self.may_have_a_stale_login(attempt_result),
        }
    }
}

/// Corrects `attempt_result` if a probe shows it to be wrong. Returns the probed model if the probe failed.
pub async fn assign(
    context: &RunContext<'_>,
    run: &Run,
    attempt: &Attempt<'_>,
    attempt_result: &mut AttemptResult,
) -> Result<Option<ModelChoice>> {
    if !attempt.is_in_doubt(attempt_result) {
        return Ok(None);
    }
    let environment = login::environment(context, run);
    let Ok(claude) = find_claude(context.config(), &environment) else {
        attempt_result.external_failure = Some(ExternalFailure::ClaudeUnavailable);
        return Ok(None);
    };
    let probe = Probe {
        claude: &claude,
        environment: &environment,
        parent: context.parent,
    };
    let rules = context.config().rules(context.org()?, &run.workplace);
    let model = ModelChoice::Configured(rules.task.model.clone());
    let (found, _) = probe
        .judge(&model, context.config().limits.allow_overage)
        .await?;
    if context.shutdown.interrupt.is_cancelled() {
        return Err(Stopping.into());
    }
    if found.external_failure.is_some() {
        (attempt_result.external_failure, attempt_result.reason) =
            (found.external_failure, found.reason);
        return Ok(Some(model));
    }
    match attempt_result.external_failure {
        _ if attempt.may_have_a_stale_login(attempt_result) => {
            attempt_result.external_failure = Some(ExternalFailure::Vanished);
            attempt_result.reason = Some("its login had to be refreshed".to_owned());
        }
        // The service is up, so no other task is held. This run is retried while it has resumes left.
        Some(ExternalFailure::UsageLimit { .. } | ExternalFailure::ApiFailure) => {
            attempt_result.external_failure = attempt
                .progress
                .has_resumes_left
                .then_some(ExternalFailure::ApiFailure);
        }
        _ => {}
    }
    Ok(None)
}
