//! Interprets the result of probing the account.

use anyhow::Result;

use super::{Login, Probe};
use crate::claude::outcome;
use crate::claude::recap::Recap;
use crate::model::hold::ModelChoice;
use crate::model::run::{AttemptResult, Outcome};
use crate::model::setback::Setback;

const BARE: &str = "claude starts in bare mode, in which it ignores the login and runs no hooks; \
    set `claude_bin` to a version, or a wrapper, whose `-p` is not bare";

impl Probe<'_> {
    /// Runs the probe. Unless it passes or is cancelled, the result carries a setback that causes a hold.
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
            attempt_result.setback,
            Some(
                Setback::UsageLimit { .. }
                    | Setback::Overage { .. }
                    | Setback::Billing
                    | Setback::Login
            )
        );
        if is_bare || !is_lasting {
            attempt_result.setback = Some(Setback::ClaudeUnavailable);
        }
        Ok((attempt_result, recap))
    }
}
