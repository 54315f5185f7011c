//! A worker's part in a fleet: its heartbeat, what other workers ask of it, and abandoning their runs.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::task::JoinHandle;

use super::Worker;
use crate::config::{Config, member};
use crate::model::error::bad_input;
use crate::model::lifecycle;
use crate::model::run::{Phase, Run};
use crate::readiness::admission;
use crate::store::fleet::{Beat, Member};
use crate::store::{Access, Store};

/// Or one poll, if that is shorter.
const BEAT_INTERVAL: Duration = Duration::from_secs(30);
const BEATS_MISSED: u32 = 4;
/// With a very short poll, a busy host must still not look silent.
const MIN_PATIENCE: Duration = Duration::from_secs(3);

async fn beat(config: &Config, store: &Store, stopped: bool) -> Result<()> {
    let report = Beat {
        host: member::host(),
        orgs: config.orgs.iter().map(|org| org.name.clone()).collect(),
        holds: admission::read(config, store).await?.holds,
        stopped,
    };
    store.beat(&report, (config.poll.min(BEAT_INTERVAL) * BEATS_MISSED).max(MIN_PATIENCE)).await
}

/// It beats for as long as it is kept, so also through a long session.
pub struct Heartbeat(JoinHandle<()>);

impl Heartbeat {
    /// The first beat comes before any claim. A store that fails is the pass's to report.
    pub async fn start(config: &Rc<Config>, store: &Store) -> Option<Self> {
        let (config, store) = store.is_shared().then(|| (config.clone(), store.clone()))?;
        beat(&config, &store, false).await.ok();
        Some(Self(tokio::task::spawn_local(async move {
            loop {
                tokio::time::sleep(config.poll.min(BEAT_INTERVAL)).await;
                beat(&config, &store, false).await.ok();
            }
        })))
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Worker {
    pub(super) async fn sign_off(&mut self) {
        if self.heartbeat.take().is_some() {
            beat(&self.config, &self.store, true).await.ok();
        }
    }

    /// An abandoned run's session is waited for, since nothing else would keep a second from starting beside it.
    pub(super) async fn follow_cancellations(&self) -> Result<()> {
        for id in self.store.cancellations().await? {
            if let Some(run) = self.store.run(&id).await? {
                self.folder(&run).cancel()?;
                if run.attempts.abandoned && self.attempt(&run).is_alive() {
                    tracing::warn!("run {} was abandoned, so its process is ended", run.short_id());
                    self.attempt(&run).wait(&run.id, &self.watchdog.parent()).await?;
                }
            }
            self.store.drop_cancellation(&id).await?;
        }
        Ok(())
    }

    /// Settles a silent worker's run in its place. The daemon of this identity may be running meanwhile.
    pub async fn abandon(config: Config, prefix: &str) -> Result<Run> {
        let store = Store::open(&config, Access::Write).await?;
        let mut run = store.find_run(prefix).await?;
        let name = format!("run {}", run.short_id());
        if run.phase == Phase::Closed {
            return Err(bad_input!("{name} is already closed: {}", run.standing()));
        } else if store.is_to_settle(&run) {
            return Err(bad_input!(
                "{name} is this worker's own; `agent-worker cancel` ends it, and `once` or `run` settles it"
            ));
        }
        let is_its = |member: &Member| run.worker.as_ref() == Some(&member.name);
        if let Some(member) =
            store.members().await?.into_iter().find(is_its).filter(|member| member.is_alive && !run.attempts.abandoned)
        {
            return Err(bad_input!(
                "the worker of {name}, {}, is not silent; `agent-worker cancel {}` ends the run",
                member.name,
                run.short_id()
            ));
        }
        let worker = Self::assemble(config, store, None)?;
        worker.org_of(&run).with_context(|| format!("cannot abandon {name} from here"))?;
        let next = lifecycle::abandoned(&run, Timestamp::now());
        worker.store.commit(&mut run, next).await.with_context(|| format!("cannot abandon {name}"))?;
        worker
            .drive(&mut run, true)
            .await
            .with_context(|| format!("{name} is abandoned, and not yet handed back; repeat this command"))?;
        Ok(run)
    }
}
