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
use crate::model::error::bad_input;
use crate::model::hold::HoldReason;
use crate::model::run::{Phase, Run};
use crate::model::signal::{MAX_SIGNAL_CHARS, Signal, SignalKind};
use crate::model::task::{MAX_COMMENT_BYTES, Stage, Task};
use crate::process::tree;
use crate::store::Store;
use crate::tracker::Tracker;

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

pub struct Operator<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
}

impl Operator<'_> {
    /// Lifts the pause and the holds. A usage limit that is in force stays unless `force` is set,
    /// since the limit would still apply.
    pub async fn resume(&self, force: bool) -> Result<String> {
        let (Self { config, store }, stop_file) = (self, self.config.state.stop_file());
        match fs::remove_file(&stop_file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            removed => removed.with_context(|| format!("cannot remove {}", stop_file.display()))?,
        }
        for kept in store.kept_holds().await? {
            if force
                || kept.hold.reason != HoldReason::UsageLimit
                || !kept.is_in_force(Timestamp::now())
            {
                store.drop_hold(kept.hold.reason).await?;
            }
        }
        for org in &config.orgs {
            for broken in store.broken_workplaces(&org.name).await? {
                store
                    .forget_broken_workplace(&org.name, &broken.path)
                    .await?;
            }
        }
        if force {
            store.expire_quota_usage().await?;
            spending::ignore_future_spending(store).await?;
        }
        config.state.wake_daemon();
        let holds = admission::read(config, store).await?.holds.into_iter();
        Ok(holds.fold("Resumed.".to_owned(), |said, hold| {
            format!(
                "{said}\nBut {}",
                admission::explain(config, &Refusal::Held(hold))
            )
        }))
    }

    /// Cancels the run whose id starts with `prefix`. Without `prefix`, cancels the live run, or else the waiting one.
    pub async fn cancel(&self, prefix: Option<&str>) -> Result<String> {
        let run = match prefix {
            Some(prefix) => self.store.find_run(prefix).await?,
            None => self
                .unfinished_runs()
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
        self.end(&run).await?;
        Ok(format!(
            "Run {} is asked to end. Its cost and its files are kept.",
            run.short_id()
        ))
    }

    /// Sends `text` to the current session. With `shown`, fails unless that session belongs to the run with that id.
    pub async fn steer(&self, text: &str, shown: Option<&str>) -> Result<String> {
        if text.trim().is_empty() || text.len() > MAX_STEER_BYTES {
            return Err(bad_input!(
                "a steer needs 1 to {MAX_STEER_BYTES} bytes of text"
            ));
        }
        let run = self.unfinished_session().await?;
        if shown.is_some_and(|id| run.as_ref().is_none_or(|run| run.id != id)) {
            bail!("that session is not under way any more, so nothing was sent");
        }
        let run = run.ok_or_else(|| {
            bad_input!("no session is under way; `agent-worker signal add` reaches later ones")
        })?;
        if run.attempts.consultation.is_some() {
            return Err(bad_input!(
                "the session of run {} has ended, and its second opinion takes no steer; send the task back with a comment once it is in Review",
                run.short_id()
            ));
        }
        RunFolder::of(&self.config.state, &run.id)
            .steer(&uuid::Uuid::new_v4().to_string(), text.trim())?;
        Ok(format!(
            "Run {} gets it after its next tool call.",
            run.short_id()
        ))
    }

    pub async fn add_signal(
        &self,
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
        let signal = self
            .store
            .add_signal(&org.name, kind, text.trim(), strength)
            .await?;
        if let Some(run) = self
            .unfinished_session()
            .await?
            .filter(|run| run.org == org.name && strength > 0.0)
        {
            RunFolder::of(&self.config.state, &run.id).pass_on(&signal)?;
        }
        Ok(signal)
    }

    /// The runs under way, starting with the one that a person most likely means.
    async fn unfinished_runs(&self) -> Result<Vec<Run>> {
        let mut runs = self.store.open_runs().await?;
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

    async fn unfinished_session(&self) -> Result<Option<Run>> {
        let runs = self.unfinished_runs().await?;
        Ok(runs.into_iter().find(|run| run.has_a_session()))
    }

    async fn end(&self, run: &Run) -> Result<()> {
        if self.store.elsewhere(run).is_some() {
            return self.store.ask_to_cancel(run).await;
        }
        RunFolder::of(&self.config.state, &run.id).cancel()?;
        self.config.state.wake_daemon();
        Ok(())
    }

    pub async fn move_task(
        &self,
        org: &Org,
        tracker: &dyn Tracker,
        task: &Task,
        to: Stage,
        comment: Option<&str>,
    ) -> Result<String> {
        let claim_key = tracker.claim_key(&task.id);
        let open_run = self
            .store
            .all_open_runs()
            .await?
            .into_iter()
            .find(|run| run.claim_key == claim_key);
        if let (Some(run), Stage::InProgress, Stage::Ready) = (&open_run, task.status, to) {
            return Err(bad_input!(
                "task {0} is being worked on by run {1}; `agent-worker cancel {1}` ends that",
                task.id,
                run.short_id()
            ));
        }
        // Post the comment before the move, so that a worker that wakes immediately sees it.
        if let Some(text) = checked_comment(comment)? {
            self.store.note_comment(&claim_key).await?;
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
        self.store.note_stage(&org.name, &task.id, Some(to)).await?;
        // End the run now, rather than when the worker next polls the tracker.
        if let Some(run) = open_run.filter(|run| run.phase == Phase::Running && to == Stage::Done) {
            self.end(&run).await?;
        }
        self.config.state.wake_daemon();
        Ok(format!("Task {} is {}.", task.id, to.worded()))
    }
}
