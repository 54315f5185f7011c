//! After a session: the inspection, the checks, and what a repeated failure leaves behind.

use anyhow::Result;
use jiff::Timestamp;

use super::Worker;
use super::control::Wish;
use crate::contract::checks;
use crate::contract::inspection::Inspector;
use crate::model::lifecycle::Inspection;
use crate::model::record::{CheckResult, Judgement};
use crate::model::run::{Outcome, Run};
use crate::model::signal::SignalKind;

const TRIPS_FOR_A_SIGNAL: usize = 3;
/// How many of an org's runs are looked through for them.
const RUNS_CONSIDERED: u32 = 200;

impl Worker {
    pub(super) async fn inspect(&self, run: &Run) -> Result<Inspection> {
        if run.attempts.count == 0 {
            return Ok(Inspection { record: run.record.clone(), ..Inspection::default() });
        }
        let (folder, orders) = (self.folder(run), self.orders(run));
        let mut inspector = Inspector::examine(run, &folder, &orders, self.git(run).as_ref()).await;
        let checks = &run.plan.terms.checks;
        if checks.is_empty() || run.outcome == Some(Outcome::Cancelled) {
            return Ok(inspector.conclude());
        }
        let (environment, mut results, mut outputs) = (self.environment(run).await?, Vec::new(), Vec::new());
        for (index, check) in checks.iter().enumerate() {
            if folder.is_cancelled() || self.control.is_interrupted() {
                results.push(CheckResult {
                    name: check.name.clone(),
                    result: Judgement::Unjudged,
                    detail: "it was cancelled".into(),
                });
                continue;
            }
            let attempt = folder.check(index);
            let cancel_on_request = async {
                self.control.wished(Wish::Interrupt).await;
                attempt.cancel();
                std::future::pending().await
            };
            let parent = self.watchdog.parent();
            let (result, output) = tokio::select! {
                biased;
                checked = checks::run(check, run, &attempt, &environment, &parent) => checked?,
                never = cancel_on_request => never,
            };
            results.push(result);
            outputs.extend(output);
        }
        (inspector.found.record.checks, inspector.found.repair) =
            (results, (!outputs.is_empty()).then(|| outputs.join("\n")));
        Ok(inspector.conclude())
    }

    /// The words are fixed, so that nothing a session wrote becomes guidance for the next.
    pub(super) async fn redirect(&self, run: &Run) -> Result<()> {
        for what in &run.record.tripped {
            let text = format!(
                "The {what} has tripped in {TRIPS_FOR_A_SIGNAL} runs. Find out what it asks for before you start, and keep to that."
            );
            let (memo, now) = (format!("redirected {} {what}", run.org), Timestamp::now());
            let since: Timestamp = self.store.memo(&memo).await.unwrap_or_default();
            let runs = self.store.recent_runs(Some(&run.org), RUNS_CONSIDERED).await?;
            let trips =
                runs.iter().filter(|other| other.started_at > since && other.record.tripped.contains(what)).count();
            if trips >= TRIPS_FOR_A_SIGNAL
                && !self.store.signals(&run.org).await?.iter().any(|signal| signal.text == text && signal.is_live(now))
            {
                self.store.add_signal(&run.org, SignalKind::Redirect, &text, 1.0).await?;
                self.store.keep_memo(&memo, &now).await;
            }
        }
        Ok(())
    }
}
