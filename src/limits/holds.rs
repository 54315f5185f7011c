//! Asking for admission, and setting and lifting the holds that sessions report.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::admission;
use super::decision::Refusal;
use crate::claude::install::find_claude;
use crate::claude::probe::{Probe, login_fix, setup_fingerprint};
use crate::claude::recap::Recap;
use crate::config::Config;
use crate::model::hold::{HoldReason, KeptHold, ModelChoice};
use crate::model::plan::Want;
use crate::model::run::{AttemptResult, Outcome};
use crate::model::setback::{RunProgress, Setback};
use crate::process::environment::Environment;
use crate::process::helper::Cancelled;
use crate::process::parent::Parent;
use crate::process::sandbox::trial;
use crate::store::Store;

/// The delay before a hold's first probe. A shorter poll interval replaces it.
const FIRST_PROBE: Duration = Duration::from_mins(1);
const PROBE_PROGRESS: RunProgress = RunProgress {
    worked: false,
    has_resumes_left: false,
};

/// The sandbox is tested once per process, which keeps a machine without a working one from claiming
/// anything. If it breaks later, the session that runs into the failure sets the hold.
static WAS_SANDBOX_TRIED: AtomicBool = AtomicBool::new(false);

pub struct Holds<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
}

impl Holds<'_> {
    /// Decides whether `want` may start. A hold is probed only here, and only if nothing else blocks the start.
    pub async fn admit(&self, want: Want, parent: &Parent) -> Result<Result<(), Refusal>> {
        if want != Want::Command
            && self.config.uses_the_sandbox()
            && !WAS_SANDBOX_TRIED.swap(true, Ordering::Relaxed)
        {
            self.try_sandbox(parent).await?;
        }
        let Some(refusal) = self.refusal(want).await? else {
            return Ok(Ok(()));
        };
        let Some(kept) = self.due_for_a_probe(&refusal).await? else {
            return Ok(Err(refusal));
        };
        if kept.hold.reason == HoldReason::Sandbox {
            self.try_sandbox(parent).await?;
        } else {
            self.probe_login(kept, parent).await?;
        }
        Ok(self.refusal(want).await?.map_or(Ok(()), Err))
    }

    async fn refusal(&self, want: Want) -> Result<Option<Refusal>> {
        Ok(admission::read(self.config, self.store)
            .await?
            .refusal(want))
    }

    async fn due_for_a_probe(&self, refusal: &Refusal) -> Result<Option<KeptHold>> {
        let Refusal::Held(hold) = refusal else {
            return Ok(None);
        };
        let Some(kept) = self.kept(hold.reason).await? else {
            return Ok(None);
        };
        if !hold.is_probed() || kept.hold != *hold {
            return Ok(None);
        }
        let is_time = kept.has_run_out(Timestamp::now());
        let has_setup_changed =
            kept.setup != setup_fingerprint(self.config) || self.model_for(&kept) != kept.model;
        Ok((is_time || has_setup_changed).then_some(kept))
    }

    /// The model to probe with: the one that was refused, as long as the config still names it.
    fn model_for(&self, kept: &KeptHold) -> ModelChoice {
        let all_rules = self.config.orgs.iter().flat_map(|org| org.all_rules());
        let mut models = all_rules.map(|rules| ModelChoice::Configured(rules.task.model.clone()));
        models
            .find(|model| *model == kept.model)
            .unwrap_or_default()
    }

    /// Tests the sandbox, and sets or lifts its hold.
    async fn try_sandbox(&self, parent: &Parent) -> Result<()> {
        let environment = Environment::new(self.config);
        // A missing bubblewrap is a hold of its own, which is not stored and ends once it is installed.
        let tried =
            if self.config.uses_the_sandbox() && trial::find_bubblewrap(&environment).is_ok() {
                trial::attempt(&environment, parent).await
            } else {
                Ok(())
            };
        match (tried, self.kept(HoldReason::Sandbox).await?) {
            (Err(error), _) if !error.is::<Cancelled>() => {
                let verdict = AttemptResult::of_setback(
                    Setback::NoSandbox,
                    format!("{error:#}"),
                    Timestamp::now(),
                );
                self.set_hold(
                    &verdict,
                    &Recap::default(),
                    PROBE_PROGRESS,
                    ModelChoice::Smallest,
                )
                .await
                .map(drop)
            }
            (Ok(()), Some(kept)) if !kept.lifted => self.lift(kept).await,
            _ => Ok(()),
        }
    }

    async fn lift(&self, kept: KeptHold) -> Result<()> {
        tracing::info!("the {} hold is lifted", kept.hold.reason);
        let lifted = KeptHold {
            lifted: true,
            ..kept
        };
        self.store.keep_hold(&lifted).await
    }

    async fn probe_login(&self, kept: KeptHold, parent: &Parent) -> Result<()> {
        let environment = Environment::new(self.config);
        let claude = find_claude(self.config, &environment).map_err(anyhow::Error::msg)?;
        let probe = Probe {
            claude: &claude,
            environment: &environment,
            parent,
        };
        let model = self.model_for(&kept);
        let (verdict, recap) = probe
            .judge(&model, self.config.limits.allow_overage)
            .await?;
        if verdict.outcome == Outcome::Cancelled && verdict.setback.is_none() {
            return Ok(());
        }
        let found = self
            .set_hold(&verdict, &recap, PROBE_PROGRESS, model)
            .await?;
        if found != Some(kept.hold.reason) {
            self.lift(kept).await?;
        }
        Ok(())
    }

    /// Stores the quota usage and any hold that a session has reported. This comes before the run's row is
    /// written, so that a crash cannot leave the task Ready again without the hold.
    pub async fn learn_from(
        &self,
        verdict: &AttemptResult,
        recap: &Recap,
        progress: RunProgress,
        model: ModelChoice,
    ) -> Result<()> {
        for reading in &recap.symptoms.readings {
            self.store.add_reading(*reading, verdict.ended_at).await?;
        }
        let hold = self.set_hold(verdict, recap, progress, model).await?;
        if hold.is_none() && verdict.setback.is_none() {
            self.drop_ended_holds().await?;
        }
        Ok(())
    }

    /// Drops the holds that have ended. They are kept for their failure count until a session goes well.
    async fn drop_ended_holds(&self) -> Result<()> {
        for kept in self.store.kept_holds().await? {
            if !kept.is_in_force(Timestamp::now()) {
                self.store.drop_hold(kept.hold.reason).await?;
            }
        }
        Ok(())
    }

    async fn set_hold(
        &self,
        verdict: &AttemptResult,
        recap: &Recap,
        progress: RunProgress,
        model: ModelChoice,
    ) -> Result<Option<HoldReason>> {
        let found = recap
            .symptoms
            .billing()
            .or_else(|| self.setback_with_its_fix(verdict));
        let Some((setback, detail)) = found else {
            return Ok(None);
        };
        let Some(reason) = setback.hold_reason(progress) else {
            return Ok(None);
        };
        let strikes = self.kept(reason).await?.map_or(0, |kept| kept.strikes);
        let first_probe = self.config.poll.min(FIRST_PROBE);
        let hold = setback.hold(reason, detail, strikes, first_probe, Timestamp::now());
        let kept = KeptHold {
            hold: hold.clone(),
            strikes: strikes + 1,
            lifted: false,
            setup: setup_fingerprint(self.config),
            set_at: Timestamp::now(),
            model,
        };
        self.store.keep_hold(&kept).await?;

        // Log an error only the first time, however many probes and restarts follow.
        let news = admission::explain(self.config, &Refusal::Held(hold));
        if strikes == 0 {
            tracing::error!("{news}");
        } else {
            tracing::info!("{news}");
        }
        Ok(Some(reason))
    }

    fn setback_with_its_fix(&self, verdict: &AttemptResult) -> Option<(Setback, String)> {
        let setback = verdict.setback?;
        let said = verdict.reason.clone().unwrap_or_default();
        let detail = match setback {
            Setback::Login => format!("{said}; {}", login_fix(self.config)),
            Setback::Billing => format!("{said}; mend that, then run `agent-worker resume`"),
            _ => said,
        };
        Some((setback, detail))
    }

    async fn kept(&self, reason: HoldReason) -> Result<Option<KeptHold>> {
        let all = self.store.kept_holds().await?;
        Ok(all.into_iter().find(|kept| kept.hold.reason == reason))
    }
}
