//! Telling the other workers of a fleet that this one is alive.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinHandle;

use crate::config::member;
use crate::limits::admission;
use crate::run::Resources;
use crate::store::fleet::Beat;

/// Or one poll, if that is shorter.
const BEAT_INTERVAL: Duration = Duration::from_secs(30);
const BEATS_MISSED: u32 = 4;
/// With a very short poll, a busy host must still not look silent.
const MIN_PATIENCE: Duration = Duration::from_secs(3);

/// It beats for as long as it is kept, so also through a long session. A beat that fails is not
/// reported, since the pass reports the store.
pub struct Presence {
    resources: Rc<Resources>,
    beating: JoinHandle<()>,
}

impl Presence {
    /// `None` outside a fleet. The first beat comes before any claim.
    pub async fn start(resources: &Rc<Resources>) -> Option<Self> {
        if !resources.store.is_shared() {
            return None;
        }
        beat(resources, false).await.ok();
        let beating = tokio::task::spawn_local(beat_for_good(resources.clone()));
        Some(Self {
            resources: resources.clone(),
            beating,
        })
    }

    pub async fn sign_off(self) {
        self.beating.abort();
        beat(&self.resources, true).await.ok();
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.beating.abort();
    }
}

fn interval(resources: &Resources) -> Duration {
    resources.config.poll.min(BEAT_INTERVAL)
}

async fn beat_for_good(resources: Rc<Resources>) {
    loop {
        tokio::time::sleep(interval(&resources)).await;
        beat(&resources, false).await.ok();
    }
}

async fn beat(resources: &Resources, stopped: bool) -> Result<()> {
    let Resources { config, store, .. } = resources;
    let beat = Beat {
        host: member::host(),
        orgs: config.orgs.iter().map(|org| org.name.clone()).collect(),
        holds: admission::read(config, store).await?.holds,
        stopped,
    };
    let patience = (interval(resources) * BEATS_MISSED).max(MIN_PATIENCE);
    store.beat(&beat, patience).await
}
