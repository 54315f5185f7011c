//! Telling the other workers of a fleet that this one is alive.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinHandle;

use crate::config::member;
use crate::limits::admission;
use crate::resources::Resources;
use crate::store::fleet::Beat;

/// The time between beats. A shorter poll interval replaces it.
const BEAT_INTERVAL: Duration = Duration::from_secs(30);
const BEATS_MISSED: u32 = 4;
/// The minimum timeout, so that a busy host with a very short poll interval does not look silent.
const MIN_BEAT_TIMEOUT: Duration = Duration::from_secs(3);

/// Sends beats in the background until it is dropped, including during a long session. A failed beat is
/// not reported, since the pass reports store failures.
pub struct Presence {
    resources: Rc<Resources>,
    beating: JoinHandle<()>,
}

impl Presence {
    /// Returns `None` outside a fleet. Sends the first beat before returning, so it precedes any claim.
    pub async fn start(resources: &Rc<Resources>) -> Option<Self> {
        if !resources.store.is_shared() {
            return None;
        }
        beat(resources, false).await.ok();
        let beating = tokio::task::spawn_local(beat_forever(resources.clone()));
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

async fn beat_forever(resources: Rc<Resources>) {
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
        holds: admission::read(resources).await?.holds,
        stopped,
    };
    let patience = (interval(resources) * BEATS_MISSED).max(MIN_BEAT_TIMEOUT);
    store.beat(&beat, patience).await
}
