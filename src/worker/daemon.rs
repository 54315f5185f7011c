//! The loop of `run`: a pass, then a sleep until there is a reason for the next.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use super::control::Wish;
use super::wake_up::WakeUp;
use super::{Pass, Worker};
use crate::config::job::Jobs;
use crate::config::location::Location;
use crate::config::{self, Config};
use crate::files::write_plain;
use crate::model::admission::Refusal;
use crate::model::run::{Outcome, Phase};
use crate::model::schedule::time_until;
use crate::model::text::duration;
use crate::readiness::admission;
use crate::store::Unreachable;

const PRUNE_INTERVAL: Duration = Duration::from_hours(6);
/// Or one poll, if that is shorter.
const RECONNECT_INTERVAL: Duration = Duration::from_secs(5);

impl Worker {
    /// Returns when a signal asks it to stop. No failure of a pass ends it.
    pub async fn serve(mut self, location: &Location) -> Result<()> {
        let (wake_up, mut hangup) = (WakeUp::new()?, signal(SignalKind::hangup())?);
        // A database that is away, as just after a boot, is waited for.
        let jobs = match self.load_jobs().await {
            Err(error) if error.is::<Unreachable>() => Jobs::load(&self.config),
            loaded => loaded?.0,
        };
        // Without it a crash would go unnoticed, which is no reason to refuse to work.
        write_plain(&self.config.state.daemon_mark(), "").ok();
        tracing::info!(
            "ready, with {} jobs and {} orgs from {}",
            jobs.jobs.len(),
            self.config.orgs.len(),
            location.path.display()
        );
        drop(jobs);
        self.watchdog.ready();
        let start_heart =
            |worker: &Self| tokio::task::spawn_local(worker.notifier.clone().beat_for_good(worker.watchdog.clone()));
        let mut heart = start_heart(&self);
        let mut prune_at = Instant::now();
        let mut refused_config = None;
        while !self.control.is_stopping() {
            wake_up.watch(&self.config);
            let pass = self.pass().await;
            let rest = rest_after(&pass, self.config.poll, Timestamp::now());
            if !rest.is_zero() {
                self.watchdog.status(&self.idle_status(&pass, refused_config.as_deref()).await);
                if Instant::now() >= prune_at {
                    self.prune().await;
                    prune_at = Instant::now() + PRUNE_INTERVAL;
                }
            }
            self.watchdog.expect(rest);
            tokio::select! {
                           biased;
                           () = self.control.wished(Wish::Drain) => {}
                           _ = hangup.recv() => {
                               refused_config = self.reload(location).await;
                               std::mem::replace(&mut heart, start_heart(&self)).abort();
                           }
                           slept = wake_up.sleep(rest) => slept?,
            () = self.store.news() => {}
                       }
        }
        std::fs::remove_file(self.config.state.daemon_mark()).ok();
        self.notifier.finish().await;
        self.sign_off().await;
        tracing::info!("stopped");
        Ok(())
    }

    /// Returns why the new config was refused, if it was.
    async fn reload(&mut self, location: &Location) -> Option<String> {
        let usable = |config: Config| {
            ensure!(config.state == self.config.state, "a change of `state_dir` needs a restart");
            ensure!(config.store_url_env == self.config.store_url_env, "a change of `store_url_env` needs a restart");
            Ok(config)
        };
        match config::load(location).and_then(usable) {
            Ok(config) => {
                self.configure(config).await;
                tracing::info!("reloaded {}", location.path.display());
                None
            }
            Err(error) => {
                tracing::error!("the last good config stays in use: {error:#}");
                Some(format!("{error:#}"))
            }
        }
    }

    async fn idle_status(&self, pass: &Pass, refused_config: Option<&str>) -> String {
        let holds = admission::read(&self.config, &self.store).await.into_iter().flat_map(|admission| admission.holds);
        let until = |time| format!(" until {}", self.config.local_time(time));
        let mut parts = vec!["idle".to_owned()];
        parts.extend(
            holds.map(|hold| format!("on hold ({}){}", hold.reason, hold.until.map(until).unwrap_or_default())),
        );
        parts.extend(
            pass.next_job.iter().map(|(slot, name)| format!("next: job {name} at {}", self.config.local_time(*slot))),
        );
        parts.push(format!("looking for tasks every {}", duration(self.config.poll)));
        parts.extend(refused_config.map(|cause| format!("reload refused: {cause}")));
        parts.extend(pass.errors.first().cloned());
        parts.join("; ")
    }
}

/// No rest while there is work. A run that could not start is no work, or the loop would spin on it.
fn rest_after(pass: &Pass, poll: Duration, now: Timestamp) -> Duration {
    if pass.runs.iter().any(|run| run.phase == Phase::Closed && run.outcome != Some(Outcome::NotStarted)) {
        return Duration::ZERO;
    }
    let until = |time| time_until(time, now);
    let lifts = pass
        .refusals
        .iter()
        .filter_map(Refusal::until)
        .chain(pass.runs.iter().filter_map(|run| run.attempts.resume_at));
    // A session that met a hold has refused nothing yet, so one more pass finds out until when.
    let undone = pass
        .runs
        .iter()
        .any(|run| run.outcome == Some(Outcome::NotStarted) && run.failed())
        .then_some(now + Duration::from_secs(1));
    let times = lifts.filter(|time| *time > now).chain(undone).chain(pass.next_job.as_ref().map(|(slot, _)| *slot));
    times.map(until).chain(pass.lost_store.then_some(RECONNECT_INTERVAL)).fold(poll, Duration::min)
}
