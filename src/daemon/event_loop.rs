//! The daemon's loop: it waits for a reason to wake, and makes a pass.

use std::fs::File;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::Instant;

use super::heartbeat::Heartbeat;
use super::notifier::Notifier;
use super::presence::Presence;
use super::scheduler::{Ended, Scheduler, SchedulerPass};
use super::wake_up::{WakeReason, WakeUp};
use super::{log, signals, status_line, watchdog};
use crate::config::location::Location;
use crate::config::{self, Config};
use crate::files::write_plain;
use crate::model::text::counted;
use crate::process::parent::{Deadline, Deadlines};
use crate::resources::Resources;
use crate::run::Shutdown;
use crate::store::Access;
use crate::upgrade;

const PRUNE_INTERVAL: Duration = Duration::from_hours(6);

/// What a single pass may start.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    All,
    /// Only this job, whatever its schedule says.
    Job(&'a str),
    /// Only a plan of this org.
    PlanOf(&'a str),
}

pub struct Daemon {
    resources: Rc<Resources>,
    scheduler: Scheduler,
    shutdown: Shutdown,
    /// The main loop's watchdog deadline. Each run has its own.
    deadline: Deadline,
    wake_up: WakeUp,
    notifier: Rc<Notifier>,
    heartbeat: Heartbeat,
    presence: Option<Presence>,
    /// `None` for `once`, which does not reload.
    hangup: Option<Signal>,
    /// The config file as it was when it was last loaded or refused.
    config_text: Option<Vec<u8>>,
    /// Why the last reload was refused.
    refused_config: Option<String>,
    /// Something has happened that the last pass may not have seen.
    is_pass_wanted: bool,
    _lock: File,
}

impl Daemon {
    /// Locks the state folder for `command`, and starts the log.
    pub async fn start(config: Config, command: &str, cost_on_stdout: bool) -> Result<Self> {
        let lock = config.state.take_lock(command)?;
        log::start(&config.state, cost_on_stdout);
        let resources = upgrade::open_store(config, Access::Serve).await?;
        let resources = Rc::new(resources);
        let shutdown = signals::listen()?;
        let deadlines = Deadlines::default();
        watchdog::start(&deadlines, &shutdown);
        Ok(Self {
            scheduler: Scheduler::new(&resources, &shutdown, &deadlines),
            shutdown,
            deadline: deadlines.add(),
            wake_up: WakeUp::new()?,
            notifier: Notifier::start(&resources),
            heartbeat: Heartbeat::new(&deadlines),
            presence: Presence::start(&resources).await,
            hangup: None,
            config_text: std::fs::read(&resources.config.path).ok(),
            refused_config: None,
            is_pass_wanted: false,
            resources,
            _lock: lock,
        })
    }

    /// Makes one pass.
    pub async fn once(mut self, scope: Scope<'_>) -> Result<SchedulerPass> {
        self.wake_up.watch(&self.resources.config);
        match scope {
            Scope::All => self.scheduler.begin_pass().await,
            Scope::Job(name) => self.scheduler.begin_pass_for_job(name).await?,
            Scope::PlanOf(org) => self.scheduler.begin_pass_for_plan(org).await?,
        }
        self.work_while(Scheduler::is_busy).await?;
        let mut pass = self.end_pass().await;
        // If a job that was asked for by name is refused, report the refusal as an error.
        if matches!(scope, Scope::Job(_)) && pass.runs.is_empty() {
            pass.errors
                .extend(pass.refusals.first().map(ToString::to_string));
        }
        self.scheduler.begin_pruning();
        self.work_while(Scheduler::is_busy).await?;
        tokio::join!(
            self.notifier.finish(),
            self.heartbeat.beat_once(&self.resources)
        );
        self.sign_off().await;
        Ok(pass)
    }

    /// Runs passes until a signal stops the daemon. A failed pass does not end the loop.
    pub async fn serve(mut self) -> Result<()> {
        self.hangup = Some(signal(SignalKind::hangup())?);
        self.announce_ready().await?;
        let mut prune_at = Instant::now();
        while !self.shutdown.is_stopping() {
            self.is_pass_wanted = false;
            self.wake_up.watch(&self.resources.config);
            self.scheduler.begin_pass().await;
            self.work_while(Scheduler::is_in_a_pass).await?;
            let pass = self.end_pass().await;
            let rest = pass.rest(self.resources.config.poll, Timestamp::now());
            if rest.is_zero() {
                continue;
            }
            self.wake_up.set_timer(rest)?;
            let refused_config = self.refused_config.as_deref();
            watchdog::tell_status(&status_line::idle(&self.resources, &pass, refused_config).await);
            if Instant::now() >= prune_at {
                self.scheduler.begin_pruning();
                prune_at = Instant::now() + PRUNE_INTERVAL;
            }
            self.rest().await;
        }
        self.work_while(Scheduler::is_busy).await?;
        std::fs::remove_file(self.resources.config.state.daemon_marker_file()).ok();
        self.notifier.finish().await;
        self.sign_off().await;
        tracing::info!("stopped");
        Ok(())
    }

    async fn announce_ready(&mut self) -> Result<()> {
        let jobs = self.scheduler.count_jobs().await?;
        let config = &self.resources.config;
        // The mark only serves to detect a crash, so the daemon starts even if it cannot be written.
        write_plain(&config.state.daemon_marker_file(), "").ok();
        tracing::info!(
            "ready, with {} and {} from {}",
            counted(jobs, "job"),
            counted(config.orgs.len(), "org"),
            config.path.display()
        );
        watchdog::tell_ready();
        self.heartbeat.start(&self.resources);
        Ok(())
    }

    /// Advances the scheduler and handles events while `condition` holds.
    async fn work_while(&mut self, condition: fn(&Scheduler) -> bool) -> Result<()> {
        loop {
            self.scheduler.advance().await;
            if !condition(&self.scheduler) {
                return Ok(());
            }
            if let Some(run) = self.scheduler.current_run() {
                watchdog::tell_status(&status_line::running(run, self.scheduler.pass()));
            }
            self.wake_up
                .set_timer(self.scheduler.time_until_next_poll())?;
            if self.next_event().await.is_some() {
                self.scheduler.poll_during_turn().await;
            }
        }
    }

    /// Sleeps until the timer fires, or something else calls for a pass.
    async fn rest(&mut self) {
        let stop = self.shutdown.stop.clone();
        while !self.is_pass_wanted && !stop.is_cancelled() {
            if self.next_event().await.is_some() {
                return;
            }
        }
    }

    /// Waits for one event. Returns its cause if the caller should check for new work or cancellations.
    async fn next_event(&mut self) -> Option<WakeReason> {
        self.deadline.expect(self.resources.config.poll);
        let is_stopping = self.shutdown.is_stopping();
        let cause = tokio::select! {
            biased;
            ending = self.scheduler.next_ending() => {
                let ended = self.scheduler.note(ending).await;
                if ended != Ended::NoRun {
                    self.notifier.look();
                }
                (ended == Ended::RunAlongside).then_some(WakeReason::Change)
            }
            () = self.shutdown.stop.cancelled(), if !is_stopping => None,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => {
                self.reload().await;
                Some(WakeReason::Change)
            }
            cause = self.wake_up.wait() => Some(cause),
            () = self.resources.store.news() => Some(WakeReason::Change),
        };
        if cause.is_some() && self.hangup.is_some() && self.read_config() != self.config_text {
            self.reload().await;
        }
        self.is_pass_wanted |= cause == Some(WakeReason::Change);
        self.deadline.expect(Duration::ZERO);
        cause
    }

    async fn end_pass(&mut self) -> SchedulerPass {
        let pass = self.scheduler.end_pass().await;
        self.heartbeat.note_store(!pass.has_store_failed);
        self.notifier.look();
        pass
    }

    fn read_config(&self) -> Option<Vec<u8>> {
        std::fs::read(&self.resources.config.path).ok()
    }

    /// Reloads the config. A live run keeps the config that it started with.
    async fn reload(&mut self) {
        self.config_text = self.read_config();
        self.is_pass_wanted = true;
        match reloaded(&self.resources.config) {
            Ok(config) => {
                self.resources = Rc::new(Resources::new(config, self.resources.store.clone()));
                self.scheduler.reload(&self.resources);
                self.notifier.reload(&self.resources);
                self.heartbeat.start(&self.resources);
                self.wake_up.watch(&self.resources.config);
                self.presence = Presence::start(&self.resources).await;
                self.refused_config = None;
                tracing::info!("reloaded {}", self.resources.config.path.display());
            }
            Err(error) => {
                tracing::error!("the last good config stays in use: {error:#}");
                self.refused_config = Some(format!("{error:#}"));
            }
        }
    }

    async fn sign_off(self) {
        if let Some(presence) = self.presence {
            presence.sign_off().await;
        }
    }
}

fn reloaded(old: &Config) -> Result<Config> {
    let new = config::load(&Location {
        path: old.path.clone(),
        identity: old.identity.clone(),
    })?;
    ensure!(
        new.state == old.state,
        "a change of `state_dir` needs a restart"
    );
    ensure!(
        new.store_url_env == old.store_url_env,
        "a change of `store_url_env` needs a restart"
    );
    Ok(new)
}
