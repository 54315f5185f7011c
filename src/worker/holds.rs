//! Asking for admission, and setting and lifting the holds that sessions report.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::Worker;
use crate::contract::verdict;
use crate::model::admission::{Refusal, Want};
use crate::model::hold::{HoldReason, KeptHold};
use crate::model::run::Verdict;
use crate::model::setback::{Progress, Setback};
use crate::process::environment::Environment;
use crate::readiness::admission;
use crate::session::install::find_claude;
use crate::session::probe::{Probe, login_fix, setup_mark};
use crate::session::recap::Recap;

/// Or one poll, if that is shorter.
const FIRST_PROBE: Duration = Duration::from_mins(1);

impl Worker {
    /// A hold is probed only when something wants to start, and nothing else is in its way.
    pub(super) async fn admit(&self, want: Want) -> Result<Result<(), Refusal>> {
        let ask = async || anyhow::Ok(admission::read(&self.config, &self.store).await?.refusal(want));
        let mut refusal = ask().await?;
        if let Some(Refusal::Held(hold)) = &refusal
            && let Some(kept) = self.kept(hold.reason).await?.filter(|kept| hold.is_probed() && kept.hold == *hold)
            && (hold.until <= Some(Timestamp::now()) || kept.setup != setup_mark(&self.config))
        {
            self.probe_login(kept).await?;
            refusal = ask().await?;
        }
        self.refusals.borrow_mut().extend(refusal.clone());
        Ok(refusal.map_or(Ok(()), Err))
    }

    async fn probe_login(&self, kept: KeptHold) -> Result<()> {
        let environment = Environment::new(&self.config);
        let claude = find_claude(&self.config, &environment).map_err(anyhow::Error::msg)?;
        let probe = Probe { claude: &claude, environment: &environment, parent: &self.watchdog.parent() };
        let (exit, recap) = probe.tiny_session(self.config.limits.allow_overage).await?;
        let mut verdict = verdict::of_session(&exit, &recap, None);
        if recap.ending.is_none() {
            verdict.setback =
                verdict.setback.filter(|setback| *setback != Setback::Vanished).or(Some(Setback::ClaudeUnavailable));
        }
        let found = self.set_hold(&verdict, &recap, Progress { worked: false, has_resumes_left: false }).await?;
        if found != Some(kept.hold.reason) {
            tracing::info!("the {} hold is lifted", kept.hold.reason);
            self.store.keep_hold(&KeptHold { lifted: true, ..kept }).await?;
        }
        Ok(())
    }

    /// Stores what a session has shown about the login. It comes before the run's own row, so that no
    /// crash can leave a task Ready again with no hold in its way.
    pub(super) async fn learn_from(&self, verdict: &Verdict, recap: &Recap, progress: Progress) -> Result<()> {
        for reading in &recap.symptoms.readings {
            self.store.add_reading(*reading, verdict.ended_at).await?;
        }
        if self.set_hold(verdict, recap, progress).await?.is_none() && verdict.setback.is_none() {
            for kept in self.store.kept_holds().await?.iter().filter(|kept| !kept.is_in_force(Timestamp::now())) {
                self.store.drop_hold(kept.hold.reason).await?;
            }
        }
        Ok(())
    }

    async fn set_hold(&self, verdict: &Verdict, recap: &Recap, progress: Progress) -> Result<Option<HoldReason>> {
        let said = verdict.reason.clone().unwrap_or_default();
        let described = verdict.setback.map(|setback| match setback {
            Setback::Login => (setback, format!("{said}; {}", login_fix(&self.config))),
            Setback::Billing => (setback, format!("{said}; mend that, then run `agent-worker resume`")),
            _ => (setback, said),
        });
        let Some((setback, detail)) = recap.symptoms.billing().or(described) else { return Ok(None) };
        let Some(reason) = setback.hold_reason(progress) else { return Ok(None) };
        let strikes = self.kept(reason).await?.map_or(0, |kept| kept.strikes);
        let hold = setback.hold(reason, detail, strikes, self.config.poll.min(FIRST_PROBE), Timestamp::now());
        self.store
            .keep_hold(&KeptHold {
                hold: hold.clone(),
                strikes: strikes + 1,
                lifted: false,
                setup: setup_mark(&self.config),
            })
            .await?;
        // One alert, however many probes and restarts it takes.
        match (strikes, admission::explain(&self.config, &Refusal::Held(hold))) {
            (0, alert) => tracing::error!("{alert}"),
            (_, news) => tracing::info!("{news}"),
        }
        Ok(Some(reason))
    }

    /// Alerts once to each hold that no session has reported.
    pub(super) async fn announce(&self, refusals: &[Refusal]) -> Result<()> {
        let kept = if refusals.is_empty() { Vec::new() } else { self.store.kept_holds().await? };
        let mut announced = self.announced.borrow_mut();
        let holds =
            refusals.iter().filter_map(|refusal| if let Refusal::Held(hold) = refusal { Some(hold) } else { None });
        announced.retain(|reason| holds.clone().any(|hold| hold.reason == *reason));
        for hold in holds.filter(|hold| announced.insert(hold.reason)) {
            let text = admission::explain(&self.config, &Refusal::Held(hold.clone()));
            if hold.reason == HoldReason::Stop || kept.iter().any(|kept| kept.hold == *hold) {
                tracing::info!("{text}");
            } else {
                tracing::error!("{text}");
            }
        }
        Ok(())
    }

    async fn kept(&self, reason: HoldReason) -> Result<Option<KeptHold>> {
        Ok(self.store.kept_holds().await?.into_iter().find(|kept| kept.hold.reason == reason))
    }
}
