//! Pings the operator's dead man's switch while the worker is healthy.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::process::parent::Deadlines;
use crate::report::notify;
use crate::resources::Resources;
use crate::store::Store;
use crate::store::notices::NoticeKind;

/// The time between pings. A shorter poll interval replaces it.
const INTERVAL: Duration = Duration::from_mins(1);

pub struct Heartbeat {
    deadlines: Deadlines,
    is_store_working: Rc<Cell<bool>>,
    beating: Option<JoinHandle<()>>,
}

impl Heartbeat {
    pub fn new(deadlines: &Deadlines) -> Self {
        Self {
            deadlines: deadlines.clone(),
            is_store_working: Rc::new(Cell::new(true)),
            beating: None,
        }
    }

    /// Starts or restarts the pings as a background task, so they continue during a long session.
    pub fn start(&mut self, Resources { config, store, .. }: &Resources) {
        if let Some(earlier) = self.beating.take() {
            earlier.abort();
        }
        let Some(variable) = config.heartbeat_url_env.clone() else {
            return;
        };
        let interval = config.poll.min(INTERVAL);
        let deadlines = self.deadlines.clone();
        let store = store.clone();
        let is_store_working = self.is_store_working.clone();
        self.beating = Some(tokio::task::spawn_local(async move {
            let mut was_heard = None;
            loop {
                if deadlines.are_met() && is_store_working.get() {
                    was_heard = Some(ping(&variable, &store, was_heard).await);
                }
                sleep(interval).await;
            }
        }));
    }

    pub fn note_store(&self, is_working: bool) {
        self.is_store_working.set(is_working);
    }

    pub async fn beat_once(&self, Resources { config, store, .. }: &Resources) {
        if let Some(variable) = &config.heartbeat_url_env
            && self.is_store_working.get()
        {
            ping(variable, store, None).await;
        }
    }
}

/// Returns whether the ping succeeded. The log and the inbox are updated only when that result changes.
async fn ping(variable: &str, store: &Store, was_heard: Option<bool>) -> bool {
    let failure = notify::ping(variable, store)
        .await
        .err()
        .map(|error| format!("{error:#}"));
    let is_heard = failure.is_none();
    if was_heard != Some(is_heard) {
        if let Some(failure) = &failure {
            tracing::warn!("{failure}");
        }
        // The pass reports store failures.
        store
            .set_notice(NoticeKind::NotifyFailing, "", notify::HEARTBEAT, failure)
            .await
            .ok();
    }
    is_heard
}
