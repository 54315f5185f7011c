//! Showing a plan, and waiting for one.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::change::Changes;
use crate::cli::keys;
use crate::cli::output::{self, note, say};
use crate::cli::review::step;
use crate::config::Org;
use crate::model::ids::TaskId;
use crate::model::run::Phase;
use crate::model::task::Stage;
use crate::model::text::shell_word;
use crate::process::environment::Environment;
use crate::process::foreground::Foreground;
use crate::process::own_path;
use crate::queue::plan::{Planned, Step};
use crate::report::situation::{Situation, is_a_worker_running};
use crate::report::why;
use crate::resources::Resources;
use crate::review::ticket::Ticket;

const POLL: Duration = Duration::from_millis(500);

/// Prints the steps of the task, if it is a plan.
pub async fn show(changes: &Changes<'_>, id: &TaskId) -> Result<()> {
    let claim_key = changes.tracker().claim_key(id);
    if !changes.store().is_a_plan(&claim_key).await? {
        return Ok(());
    }
    let steps = Planned::read(changes, id).await?.steps_with_texts().await?;
    for (number, Step { task, text }) in (1..).zip(steps) {
        let title = format!(
            "Step {number}: {} (task {}, {})",
            task.title,
            task.id,
            task.status.worded()
        );
        output::section(
            &title,
            Some(if text.is_empty() {
                "It has no text."
            } else {
                &text
            }),
        )?;
    }
    Ok(())
}

/// Waits for the plan and shows it. On a terminal it asks for a decision, and waits again if the plan is sent back.
pub async fn wait_for(resources: &Resources, org: &Org, id: &TaskId) -> Result<()> {
    let word = shell_word(id);
    loop {
        wait_for_run(resources, org, id).await?;
        let ticket = Ticket::find(resources, id, Some(&org.name)).await?;
        if ticket.task.status != Stage::Review {
            let prospect =
                why::prospect(&Situation::read(resources).await?, org, &ticket.task).await?;
            bail!("task {id} is not planned yet. {}", prospect.join(" "));
        }
        if !keys::has_a_terminal() {
            let change = ticket.change().await?.unwrap_or_default();
            let run = ticket.newest_run().await?;
            output::section("Summary", Some(change.summary()))?;
            output::section("Questions", run.record.question.as_deref())?;
            output::section("Trouble", run.failed().then(|| run.trouble()).as_deref())?;
            show(&ticket.changes, id).await?;
            let accept = match run.record.proposals.len() {
                0 => String::new(),
                _ => format!("\nTo release its steps: agent-worker task accept {word}"),
            };
            return say(format!(
                "{accept}\nTo have it planned again: agent-worker task release {word} --comment TEXT"
            ));
        }
        step::decide(&ticket).await?;
        let stage = Ticket::find(resources, id, Some(&org.name))
            .await?
            .task
            .status;
        if !matches!(stage, Stage::Ready | Stage::InProgress) {
            return Ok(());
        }
    }
}

/// Returns once the task is no longer Ready or In progress, or nothing is going to move it for now.
async fn wait_for_run(resources: &Resources, org: &Org, id: &TaskId) -> Result<()> {
    let tracker = resources.tracker(org);
    if !is_a_worker_running(resources).await? {
        // The tracker's list may not have the task yet.
        tokio::time::sleep(tracker.lag()).await;
        return run_once(resources, org).await;
    }
    note(
        "Waiting for the plan. It goes on if you stop waiting, and `agent-worker review` then shows it.",
    );
    loop {
        let situation = Situation::read(resources).await?;
        let newest = resources.store.newest_run(&org.name, id).await?;
        let is_at_work =
            newest.is_some_and(|run| run.phase != Phase::Closed && run.phase != Phase::Waiting);
        if !is_at_work {
            let task = tracker.task(id).await?;
            let is_due =
                task.is_some_and(|task| matches!(task.status, Stage::Ready | Stage::InProgress));
            if !is_due || !situation.admission.holds.is_empty() {
                return Ok(());
            }
        }
        if !is_a_worker_running(resources).await? {
            return Ok(());
        }
        // The worker's first look may come before the tracker lists the task.
        if !is_at_work && !org.is_local() {
            resources.config.state.wake_daemon();
        }
        tokio::time::sleep(POLL.max(tracker.lag())).await;
    }
}

/// Runs the plan in a worker of its own, which has its own log and handles Ctrl-C as `once` does.
async fn run_once(resources: &Resources, org: &Org) -> Result<()> {
    let config = &resources.config;
    let mut arguments = vec![
        "once".to_owned(),
        format!("--plan-of={}", org.name),
        format!("--config={}", config.path.display()),
    ];
    arguments.extend(
        config
            .identity
            .iter()
            .map(|name| format!("--identity={name}")),
    );
    let worker = Foreground {
        program: own_path()?.into(),
        arguments,
        cwd: Path::new("/"),
        environment: &Environment::inherited(),
    };
    worker.attach(None).await.map(drop)
}
