//! Interprets the result of probing the account.

use anyhow::Result;

use super::{Login, Probe};
use crate::claude::outcome;
use crate::claude::recap::Recap;
use crate::model::external_failure::ExternalFailure;
use crate::model::hold::ModelChoice;
use crate::model::run::{AttemptResult, Outcome};

const BARE: &str = "claude starts in bare mode, in which it ignores the login and runs no hooks; \
    set `claude_bin` to a version, or a wrapper, whose `-p` is not bare";

impl Probe<'_> {
    /// Runs the probe. Unless it passes or is cancelled, the result carries an external failure that causes a hold.
    pub async fn judge(
        &self,
        model: &ModelChoice,
        allow_overage: bool,
    ) -> Result<(AttemptResult, Recap)> {
        let (exit, recap) = self.tiny_session(model, allow_overage).await?;
        let mut attempt_result = outcome::of_session(&exit, &recap, None);
        if exit.is_cancelled()
            || matches!(
                attempt_result.outcome,
                Outcome::Succeeded | Outcome::MaxTurns
            )
        {
            return Ok((attempt_result, recap));
        }
        let is_bare = recap.symptoms.not_logged_in
            && matches!(self.login().await, Ok(Login::Subscription(_)));
        if is_bare {
            attempt_result.reason = Some(BARE.to_owned());
        }
        let is_lasting = matches!(
            attempt_result.external_failure,
            Some(
                ExternalFailure::UsageLimit { .. }
                    | ExternalFailure::Overage { .. }
                    | ExternalFailure::Billing
                    | ExternalFailure::Login
            )
        );
        if is_bare || !is_lasting {
            attempt_result.external_failure = Some(ExternalFailure::ClaudeUnavailable);
        }
        Ok((attempt_result, recap))
    }
}
