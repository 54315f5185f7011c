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
use crate::model::external_failure::{ExternalFailure, RunProgress};
use crate::model::hold::{HoldReason, KeptHold, ModelChoice};
use crate::model::plan::Want;
use crate::model::run::{AttemptResult, Outcome};
use crate::process::environment::Environment;
use crate::process::helper::Cancelled;
use crate::process::parent::WaitContext;
use crate::process::sandbox::trial;
use crate::resources::Resources;

/// The delay before a hold's first probe. A shorter poll interval replaces it.
const FIRST_PROBE: Duration = Duration::from_mins(1);
const PROBE_PROGRESS: RunProgress = RunProgress {
    worked: false,
    has_resumes_left: false,
};

/// The sandbox is tested once per process, which keeps a machine without a working one from claiming
/// anything. If it breaks later, the session that runs into the failure sets the hold.
static WAS_SANDBOX_TRIED: AtomicBool = AtomicBool::new(false);

/// Decides whether `want` may start. A hold is probed only here, and only if nothing else blocks the start.
pub async fn admit(
    resources: &Resources,
    want: Want,
    parent: &WaitContext,
) -> Result<Result<(), Refusal>> {
    if want != Want::Command
        && resources.config.uses_the_sandbox()
        && !WAS_SANDBOX_TRIED.swap(true, Ordering::Relaxed)
    {
        try_sandbox(resources, parent).await?;
    }
    let Some(refusal) = current_refusal(resources, want).await? else {
        return Ok(Ok(()));
    };
    let Some(kept) = due_for_a_probe(resources, &refusal).await? else {
        return Ok(Err(refusal));
    };
    if kept.hold.reason == HoldReason::Sandbox {
        try_sandbox(resources, parent).await?;
    } else {
        probe_login(resources, kept, parent).await?;
    }
    Ok(current_refusal(resources, want).await?.map_or(Ok(()), Err))
}

async fn current_refusal(resources: &Resources, want: Want) -> Result<Option<Refusal>> {
    Ok(admission::read(resources).await?.refusal(want))
}

async fn due_for_a_probe(resources: &Resources, refusal: &Refusal) -> Result<Option<KeptHold>> {
    let Refusal::Held(hold) = refusal else {
        return Ok(None);
    };
    let Some(kept) = kept(resources, hold.reason).await? else {
        return Ok(None);
    };
    if !hold.is_probed() || kept.hold != *hold {
        return Ok(None);
    }
    let is_time = kept.has_run_out(Timestamp::now());
    let has_setup_changed = kept.setup != setup_fingerprint(&resources.config)
        || model_for(resources, &kept) != kept.model;
    Ok((is_time || has_setup_changed).then_some(kept))
}

/// The model to probe with: the one that was refused, as long as the config still names it.
fn model_for(resources: &Resources, kept: &KeptHold) -> ModelChoice {
    let all_rules = resources.config.orgs.iter().flat_map(|org| org.all_rules());
    let mut models = all_rules.map(|rules| ModelChoice::Configured(rules.task.model.clone()));
    models
        .find(|model| *model == kept.model)
        .unwrap_or_default()
}

/// Tests the sandbox, and sets or lifts its hold.
async fn try_sandbox(resources: &Resources, parent: &WaitContext) -> Result<()> {
    let environment = Environment::new(&resources.config);
    // A missing bubblewrap is a hold of its own, which is not stored and ends once it is installed.
    let tried =
        if resources.config.uses_the_sandbox() && trial::find_bubblewrap(&environment).is_ok() {
            trial::attempt(&environment, parent).await
        } else {
            Ok(())
        };
    match (tried, kept(resources, HoldReason::Sandbox).await?) {
        (Err(error), _) if !error.is::<Cancelled>() => {
            let attempt_result = AttemptResult::of_external_failure(
                ExternalFailure::NoSandbox,
                format!("{error:#}"),
                Timestamp::now(),
            );
            set_hold(
                resources,
                &attempt_result,
                &Recap::default(),
                PROBE_PROGRESS,
                ModelChoice::Smallest,
            )
            .await
            .map(drop)
        }
        (Ok(()), Some(kept)) if !kept.lifted => lift(resources, kept).await,
        _ => Ok(()),
    }
}

async fn lift(resources: &Resources, kept: KeptHold) -> Result<()> {
    tracing::info!("the {} hold is lifted", kept.hold.reason);
    let lifted = KeptHold {
        lifted: true,
        ..kept
    };
    resources.store.keep_hold(&lifted).await
}

async fn probe_login(resources: &Resources, kept: KeptHold, parent: &WaitContext) -> Result<()> {
    let environment = Environment::new(&resources.config);
    let claude = find_claude(&resources.config, &environment).map_err(anyhow::Error::msg)?;
    let probe = Probe {
        claude: &claude,
        environment: &environment,
        parent,
    };
    let model = model_for(resources, &kept);
    let (attempt_result, recap) = probe
        .judge(&model, resources.config.limits.allow_overage)
        .await?;
    if attempt_result.outcome == Outcome::Cancelled && attempt_result.external_failure.is_none() {
        return Ok(());
    }
    let found = set_hold(resources, &attempt_result, &recap, PROBE_PROGRESS, model).await?;
    if found != Some(kept.hold.reason) {
        lift(resources, kept).await?;
    }
    Ok(())
}

/// Stores the quota usage and any hold that a session has reported. This comes before the run's row is
/// written, so that a crash cannot leave the task Ready again without the hold.
pub async fn learn_from(
    resources: &Resources,
    attempt_result: &AttemptResult,
    recap: &Recap,
    progress: RunProgress,
    model: ModelChoice,
) -> Result<()> {
    for reading in &recap.symptoms.readings {
        resources
            .store
            .add_reading(*reading, attempt_result.ended_at)
            .await?;
    }
    let hold = set_hold(resources, attempt_result, recap, progress, model).await?;
    if hold.is_none() && attempt_result.external_failure.is_none() {
        drop_ended_holds(resources).await?;
    }
    Ok(())
}

/// Drops the holds that have ended. They are kept for their failure count until a session goes well.
async fn drop_ended_holds(resources: &Resources) -> Result<()> {
    for kept in resources.store.kept_holds().await? {
        if !kept.is_in_force(Timestamp::now()) {
            resources.store.drop_hold(kept.hold.reason).await?;
        }
    }
    Ok(())
}

async fn set_hold(
    resources: &Resources,
    attempt_result: &AttemptResult,
    recap: &Recap,
    progress: RunProgress,
    model: ModelChoice,
) -> Result<Option<HoldReason>> {
    let found = recap
        .symptoms
        .billing()
        .or_else(|| failure_with_its_fix(resources, attempt_result));
    let Some((external_failure, detail)) = found else {
        return Ok(None);
    };
    let Some(reason) = external_failure.hold_reason(progress) else {
        return Ok(None);
    };
    let strikes = kept(resources, reason)
        .await?
        .map_or(0, |kept| kept.strikes);
    let first_probe = resources.config.poll.min(FIRST_PROBE);
    let hold = external_failure.hold(reason, detail, strikes, first_probe, Timestamp::now());
    let kept = KeptHold {
        hold: hold.clone(),
        strikes: strikes + 1,
        lifted: false,
        setup: setup_fingerprint(&resources.config),
        set_at: Timestamp::now(),
        model,
    };
    resources.store.keep_hold(&kept).await?;

    // Log an error only the first time, however many probes and restarts follow.
    let news = admission::explain(&resources.config, &Refusal::Held(hold));
    if strikes == 0 {
        tracing::error!("{news}");
    } else {
        tracing::info!("{news}");
    }
    Ok(Some(reason))
}

fn failure_with_its_fix(
    resources: &Resources,
    attempt_result: &AttemptResult,
) -> Option<(ExternalFailure, String)> {
    let external_failure = attempt_result.external_failure?;
    let said = attempt_result.reason.clone().unwrap_or_default();
    let detail = match external_failure {
        ExternalFailure::Login => format!("{said}; {}", login_fix(&resources.config)),
        ExternalFailure::Billing => format!("{said}; fix that, then run `agent-worker resume`"),
        _ => said,
    };
    Some((external_failure, detail))
}

async fn kept(resources: &Resources, reason: HoldReason) -> Result<Option<KeptHold>> {
    let all = resources.store.kept_holds().await?;
    Ok(all.into_iter().find(|kept| kept.hold.reason == reason))
}
