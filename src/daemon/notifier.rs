//! Sends inbox items to the operator from a background task, so that sending never delays a run.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::{Mutex, Notify};
use tokio::time::{sleep, timeout};

use crate::config::notify::Channel;
use crate::model::clock::backoff;
use crate::report::item::{Item, ItemKind};
use crate::report::notify::Notification;
use crate::report::situation::Situation;
use crate::resources::Resources;
use crate::store::notices::NoticeKind;

/// A tracker outage shorter than this causes no notification.
const MIN_OUTAGE_TO_NOTIFY: Duration = Duration::from_mins(5);
/// After this many failures in one round, the channel's remaining items wait for the next round.
const MAX_FAILURES: usize = 3;
const FIRST_RETRY: Duration = Duration::from_secs(2);
/// How often the inbox is checked unprompted. A hold or an outage may begin during a long run,
/// when the main loop requests no checks.
const LOOK_INTERVAL: Duration = Duration::from_mins(5);
/// How long an exiting worker waits for its last deliveries.
const FINAL_DELIVERY_TIMEOUT: Duration = Duration::from_secs(12);

pub struct Notifier {
    resources: RefCell<Rc<Resources>>,
    asked: Notify,
    /// Held during a round of deliveries, so that two rounds never send the same item.
    round: Mutex<()>,
}

impl Notifier {
    pub fn start(resources: &Rc<Resources>) -> Rc<Self> {
        let notifier = Rc::new(Self {
            resources: RefCell::new(resources.clone()),
            asked: Notify::new(),
            round: Mutex::new(()),
        });
        tokio::task::spawn_local(notifier.clone().deliver_forever());
        notifier
    }

    pub fn reload(&self, resources: &Rc<Resources>) {
        self.resources.replace(resources.clone());
    }

    /// Requests a round of deliveries, since the inbox may have changed.
    pub fn look(&self) {
        self.asked.notify_one();
    }

    /// Makes one last round of deliveries. The next worker to start retries those that fail.
    pub async fn finish(&self) {
        timeout(FINAL_DELIVERY_TIMEOUT, self.deliver_round())
            .await
            .ok();
    }

    async fn deliver_forever(self: Rc<Self>) {
        self.asked.notified().await;
        loop {
            let mut strikes = 0;
            while !self.deliver_round().await {
                sleep(backoff(FIRST_RETRY, strikes).min(LOOK_INTERVAL)).await;
                strikes += 1;
            }
            let has_channels = !self.resources.borrow().config.notify.is_empty();
            tokio::select! {
                () = self.asked.notified() => {}
                () = sleep(LOOK_INTERVAL), if has_channels => {}
            }
        }
    }

    /// Returns `false` if a delivery needs a retry.
    async fn deliver_round(&self) -> bool {
        let _round = self.round.lock().await;
        let resources = self.resources.borrow().clone();
        // A store failure is reported by the pass, and also stops the heartbeat.
        resources.config.notify.is_empty() || deliver(&resources).await.unwrap_or(false)
    }
}

/// Returns `false` if a delivery needs a retry.
async fn deliver(resources: &Resources) -> Result<bool> {
    let Resources { config, store, .. } = resources;
    let mut items = Situation::read(resources).await?.inbox().await?;
    // Each worker notifies only about its own runs and holds.
    let is_ours = |item: &Item| {
        item.worker
            .as_deref()
            .is_none_or(|worker| store.worker() == Some(worker))
    };
    items.retain(|item| item.kind != ItemKind::NotifyFailing && is_ours(item));

    // Forget items that have cleared, so that a problem which comes back is sent again.
    let keys: BTreeSet<String> = items.iter().map(Item::key).collect();
    let notified = store.notified().await?;
    for (channel, key) in notified.iter().filter(|(_, key)| !keys.contains(key)) {
        store.set_notified(channel, key, false).await?;
    }

    items.retain(|item| {
        item.failing_since
            .is_none_or(|since| since + MIN_OUTAGE_TO_NOTIFY < Timestamp::now())
    });
    let mut is_done = true;
    for channel in &config.notify {
        let news = items
            .iter()
            .filter(|item| !notified.contains(&(channel.name(), item.key())));
        is_done &= deliver_to(channel, news, resources).await?;
    }
    Ok(is_done)
}

async fn deliver_to(
    channel: &Channel,
    items: impl Iterator<Item = &Item>,
    resources: &Resources,
) -> Result<bool> {
    let Resources { config, store, .. } = resources;
    let name = channel.name();
    let mut failures = Vec::new();
    for item in items {
        match Notification::about(item, config)
            .send(channel, resources)
            .await
        {
            Ok(()) => store.set_notified(&name, &item.key(), true).await?,
            Err(error) => failures.push(format!("{error:#}")),
        }
        if failures.len() == MAX_FAILURES {
            break;
        }
    }
    let was_failing = store
        .notices_of(NoticeKind::NotifyFailing, "")
        .await?
        .contains_key(&name);
    if !was_failing && let Some(failure) = failures.first() {
        tracing::warn!("{failure}; it will be tried again");
    }
    let is_done = failures.is_empty();
    store
        .set_notice(NoticeKind::NotifyFailing, "", &name, failures.pop())
        .await?;
    Ok(is_done)
}
