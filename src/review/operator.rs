//! Commands with which a person controls the worker, from the command line or the board. Most
//! return the message to show.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use crate::claude::folder::RunFolder;
use crate::config::{Config, Org};
use crate::files::write_plain;
use crate::limits::decision::Refusal;
use crate::limits::{admission, spending};
use crate::model::control::Control;
use crate::model::error::bad_input;
use crate::model::hold::HoldReason;
use crate::model::run::{Phase, Run};
use crate::model::signal::{MAX_SIGNAL_CHARS, Signal, SignalKind};
use crate::model::task::{MAX_COMMENT_BYTES, Stage, Task};
use crate::process::tree;
use crate::resources::Resources;

/// The CLI truncates hook output that is longer than this.
const MAX_STEER_BYTES: usize = 8000;

/// Pauses the worker. It does not use the store, so that it works even when little else does.
pub fn pause(config: &Config) -> Result<String> {
    config.state.create()?;
    write_plain(&config.state.stop_file(), "")?;
    Ok("Paused: a run that is under way finishes, and nothing else starts.".to_owned())
}

/// Fails inside a session, which can run this program but must not release its own tasks or lift its own hold.
/// Clearing its environment does not help a session, since it is still a descendant of its keeper.
pub fn require_a_person(config: &Path, verb: &str) -> Result<()> {
    if tree::is_in_a_session(config) {
        return Err(bad_input!(
            "`{verb}` belongs to a person, and does not work from inside a session"
        ));
    }
    Ok(())
}

/// Trims the comment and checks its length. `None` if it is blank.
pub(super) fn checked_comment(comment: Option<&str>) -> Result<Option<&str>> {
    let text = comment.map(str::trim).filter(|text| !text.is_empty());
    if text.is_some_and(|text| text.len() > MAX_COMMENT_BYTES) {
        return Err(bad_input!(
            "the comment is over the limit of {} KiB; shorten it",
            MAX_COMMENT_BYTES >> 10
        ));
    }
    Ok(text)
}

/// Lifts the pause and the holds. A usage limit that is in force stays unless `force` is set,
/// since the limit would still apply.
pub async fn resume(resources: &Resources, force: bool) -> Result<String> {
    let stop_file = resources.config.state.stop_file();
    match fs::remove_file(&stop_file) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        removed => removed.with_context(|| format!("cannot remove {}", stop_file.display()))?,
    }
    for kept in resources.store.kept_holds().await? {
        if force
            || kept.hold.reason != HoldReason::UsageLimit
            || !kept.is_in_force(Timestamp::now())
        {
            resources.store.drop_hold(kept.hold.reason).await?;
        }
    }
    for org in &resources.config.orgs {
        for broken in resources.store.broken_workplaces(&org.name).await? {
            resources
                .store
                .forget_broken_workplace(&org.name, &broken.path)
                .await?;
        }
    }
    if force {
        resources.store.expire_quota_usage().await?;
        spending::ignore_future_spending(&resources.store).await?;
    }
    resources.config.state.wake_daemon();
    let holds = admission::read(resources).await?.holds.into_iter();
    Ok(holds.fold("Resumed.".to_owned(), |said, hold| {
        format!(
            "{said}\nBut {}",
            admission::explain(&resources.config, &Refusal::Held(hold))
        )
    }))
}

/// Cancels the run whose id starts with `prefix`. Without `prefix`, cancels the live run, or else the waiting one.
pub async fn cancel(resources: &Resources, prefix: Option<&str>) -> Result<String> {
    let run = match prefix {
        Some(prefix) => resources.store.find_run(prefix).await?,
        None => unfinished_runs(resources)
            .await?
            .into_iter()
            .next()
            .ok_or_else(|| bad_input!("no run is under way, so there is nothing to cancel"))?,
    };
    if !run.is_under_way() {
        return Err(bad_input!(
            "run {} has already ended: {}",
            run.short_id(),
            run.standing()
        ));
    }
    end(resources, &run).await?;
    Ok(format!(
        "The run of {} is asked to end. Its cost and its files are kept.",
        run.name()
    ))
}

/// Sends `text` to the current session. With `shown`, fails unless that session belongs to the run with that id.
pub async fn steer(resources: &Resources, text: &str, shown: Option<&str>) -> Result<String> {
    if text.trim().is_empty() || text.len() > MAX_STEER_BYTES {
        return Err(bad_input!(
            "a steer needs 1 to {MAX_STEER_BYTES} bytes of text"
        ));
    }
    let run = unfinished_session(resources).await?;
    if shown.is_some_and(|id| run.as_ref().is_none_or(|run| run.id != id)) {
        bail!("that session is not under way any more, so nothing was sent");
    }
    let run = run.ok_or_else(|| {
        bad_input!("no session is under way; `agent-worker signal add` reaches later ones")
    })?;
    let obstacle = match run.phase {
        _ if run.plan.is_planning => Some("only plans, and takes no steer"),
        _ if run.attempts.consultation.is_some() => {
            Some("has ended, and its second opinion takes no steer")
        }
        Phase::Exited | Phase::Verified | Phase::Journaled => {
            Some("has ended, and its work is being checked")
        }
        _ => None,
    };
    if let Some(obstacle) = obstacle {
        return Err(bad_input!(
            "the session of {} {obstacle}; send the task back with a comment once it is in Review",
            run.name()
        ));
    }
    RunFolder::of(&resources.config.state, &run.id)
        .steer(&uuid::Uuid::new_v4().to_string(), text.trim())?;
    Ok(format!(
        "The session of {} gets it after its next tool call.",
        run.name()
    ))
}

pub async fn add_signal(
    resources: &Resources,
    org: &Org,
    kind: SignalKind,
    text: &str,
    strength: f64,
) -> Result<Signal> {
    if text.trim().is_empty() || text.chars().count() > MAX_SIGNAL_CHARS {
        return Err(bad_input!(
            "a signal needs 1 to {MAX_SIGNAL_CHARS} characters; put longer guidance in the org's layer"
        ));
    }
    let signal = resources
        .store
        .add_signal(&org.name, kind, text.trim(), strength)
        .await?;
    if let Some(run) = unfinished_session(resources)
        .await?
        .filter(|run| run.org == org.name && strength > 0.0)
    {
        RunFolder::of(&resources.config.state, &run.id).pass_on(&signal)?;
    }
    Ok(signal)
}

/// The runs under way, starting with the one that a person most likely means.
async fn unfinished_runs(resources: &Resources) -> Result<Vec<Run>> {
    let mut runs = resources.store.open_runs().await?;
    runs.retain(Run::is_under_way);
    runs.sort_by_key(|run| {
        (
            run.phase == Phase::Waiting,
            run.plan.alongside,
            run.phase != Phase::Running,
        )
    });
    Ok(runs)
}

async fn unfinished_session(resources: &Resources) -> Result<Option<Run>> {
    let runs = unfinished_runs(resources).await?;
    Ok(runs.into_iter().find(|run| run.has_a_session()))
}

async fn end(resources: &Resources, run: &Run) -> Result<()> {
    if resources.store.elsewhere(run).is_some() {
        return resources.store.ask_to_cancel(run).await;
    }
    RunFolder::of(&resources.config.state, &run.id).cancel()?;
    resources.config.state.wake_daemon();
    Ok(())
}

pub async fn move_task(
    resources: &Resources,
    org: &Org,
    task: &Task,
    to: Stage,
    comment: Option<&str>,
) -> Result<String> {
    let tracker = resources.tracker(org);
    let claim_key = tracker.claim_key(&task.id);
    let open_run = resources
        .store
        .all_open_runs()
        .await?
        .into_iter()
        .find(|run| run.claim_key == claim_key);
    if let (Some(run), Stage::InProgress, Stage::Ready) = (&open_run, task.status, to) {
        return Err(bad_input!(
            "task {0} is being worked on by run {1}; {2} ends that",
            task.id,
            run.short_id(),
            resources.control(Control::Cancel(run.short_id()))
        ));
    }
    // Post the comment before the move, so that a worker that wakes immediately sees it.
    if let Some(text) = checked_comment(comment)? {
        resources.store.note_comment(&claim_key).await?;
        tracker
            .comment(&task.id, text)
            .await
            .context("cannot post the comment, so the task was left as it is")?;
    }
    if task.status != to && !tracker.move_task(&task.id, task.status, to).await? {
        bail!(
            "task {} left {} just now; look at it, and try again",
            task.id,
            task.status
        );
    }
    if to == Stage::Ready && !matches!(task.status, Stage::Unreleased | Stage::Review) {
        tracker.renew_release(&task.id).await?;
    }
    resources
        .store
        .note_stage(&org.name, &task.id, Some(to))
        .await?;
    // End the run now, rather than when the worker next polls the tracker.
    if let Some(run) = open_run.filter(|run| run.phase == Phase::Running && to == Stage::Done) {
        end(resources, &run).await?;
    }
    resources.config.state.wake_daemon();
    Ok(format!("Task {} is {}.", task.id, to.worded()))
}
