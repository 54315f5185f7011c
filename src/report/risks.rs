//! What could stop the queue before morning.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::situation::is_a_worker_running;
use crate::config::{Config, Org};
use crate::limits::decision::{DAY, WEEK};
use crate::limits::spending;
use crate::model::hold::Window;
use crate::model::run::Kind;
use crate::model::text::{counted, shell_word};
use crate::resources::Resources;
use crate::store::Store;
use crate::verify::has_passed_a_rehearsal;

/// How many recent runs are sampled to estimate the usual cost of a task.
const RUNS_SAMPLED: u32 = 50;

#[derive(Debug, Serialize)]
pub struct Risk {
    pub kind: RiskKind,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RiskKind {
    NoWorker,
    TaskHours,
    Budget,
    QuotaReserve,
    MaxInReview,
    Unrehearsed,
}

/// The risk that a workplace where a task would run has never passed a rehearsal.
pub fn workplace_risk(config: &Config, org: &Org, workplace: &Path) -> Option<Risk> {
    let is_untried = config.rules(org, workplace).terms.runs_something()
        && !has_passed_a_rehearsal(config, org, workplace);
    is_untried.then(|| Risk {
        kind: RiskKind::Unrehearsed,
        detail: format!(
            "{} has never passed a rehearsal; run `agent-worker doctor --rehearse {}`",
            workplace.file_name().unwrap_or_default().display(),
            shell_word(&workplace.to_string_lossy())
        ),
    })
}

/// The risks that apply to the whole identity. Holds that are already in force are not included.
pub async fn overnight_risks(resources: &Resources) -> Result<Vec<Risk>> {
    let limits = &resources.config.limits;
    let now = Timestamp::now();
    let mut risks = Vec::new();
    let mut add = |kind, detail| risks.push(Risk { kind, detail });

    if !is_a_worker_running(resources).await? {
        add(RiskKind::NoWorker, NO_WORKER.to_owned());
    }
    if let Some(hours) = limits.task_hours {
        let [opens, closes] = [hours.opens, hours.closes].map(|time| time.strftime("%H:%M"));
        add(
            RiskKind::TaskHours,
            format!("tasks start only from {opens} to {closes} (`task_hours`)"),
        );
    }
    for (key, cap, span) in [
        ("daily_usd", limits.daily_usd, DAY),
        ("weekly_usd", limits.weekly_usd, WEEK),
    ] {
        let Some(cap) = cap else { continue };
        let spent = spending::within(&resources.store, span, now)
            .await?
            .iter()
            .fold(0.0, |sum, (_, usd)| sum + usd);
        if spent >= cap {
            continue;
        }
        let reach = usual_cost(&resources.store).await?.map(|usual| {
            let tasks = ((cap - spent) / usual).ceil() as usize;
            format!(
                ", which is about {} at ${usual:.2} each",
                counted(tasks, "task")
            )
        });
        add(
            RiskKind::Budget,
            format!(
                "${:.2} is left of ${cap} (`{key}`){}",
                cap - spent,
                reach.unwrap_or_default()
            ),
        );
    }
    let readings = resources.store.readings().await?;
    for (window, reserve) in [
        (Window::FiveHour, limits.five_hour_percent),
        (Window::Weekly, limits.weekly_percent),
    ] {
        let Some(reserve) = reserve else { continue };
        let reading = readings
            .iter()
            .find(|reading| reading.window == window && now < reading.resets_at);
        let used = reading.map(|reading| format!(", and {:.0}% is used", reading.percent));
        add(
            RiskKind::QuotaReserve,
            format!(
                "no session starts past {reserve}% of the quota (`{window}_percent`){}",
                used.unwrap_or_default()
            ),
        );
    }
    Ok(risks)
}

pub const NO_WORKER: &str = "no worker is running; start one with `agent-worker run`, or see `agent-worker service install`";

/// What to tell a person who has just released a task that nothing would run.
pub async fn notes_on_release(resources: &Resources) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    if !is_a_worker_running(resources).await? {
        notes.push(format!("note: {NO_WORKER}"));
    }
    if resources.config.state.stop_file().exists() {
        notes.push("note: the worker is paused; run `agent-worker resume`".to_owned());
    }
    Ok(notes)
}

/// The mean cost of recent task runs.
async fn usual_cost(store: &Store) -> Result<Option<f64>> {
    let runs = store.recent_runs(None, RUNS_SAMPLED).await?;
    let of_tasks = runs.iter().filter(|run| run.kind == Kind::Task);
    let costs: Vec<f64> = of_tasks
        .filter_map(|run| run.cost?.usd)
        .filter(|usd| *usd > 0.0)
        .collect();
    Ok((!costs.is_empty()).then(|| costs.iter().sum::<f64>() / costs.len() as f64))
}
