//! Notifications and the heartbeat. They are tasks beside the loop, so they never hold up a run.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::{Mutex, Notify};
use tokio::time::{sleep, timeout};

use super::watchdog::Watchdog;
use crate::config::Config;
use crate::model::hold::backoff;
use crate::report::item::{Item, ItemKind};
use crate::report::notify::{self, Message};
use crate::report::situation::Situation;
use crate::store::Store;
use crate::store::notices::NoticeKind;

/// A tracker that fails for less than this wakes nobody.
const PASSING_FAULT: Duration = Duration::from_mins(5);
/// After so many failures in a round, a channel's other items wait for the next.
const MAX_FAILURES: usize = 3;
const FIRST_RETRY: Duration = Duration::from_secs(2);
/// During a long run the loop asks for no looks, and a hold or an outage may still begin.
const LOOK_INTERVAL: Duration = Duration::from_mins(5);
/// Or one poll, if that is shorter.
const HEARTBEAT_INTERVAL: Duration = Duration::from_mins(1);
/// How long a worker that is ending waits for its last deliveries.
const LAST_CALL: Duration = Duration::from_secs(12);

pub struct Notifier {
    config: RefCell<Rc<Config>>,
    store: Store,
    asked: Notify,
    /// Held for a round, so that no two send the same item.
    turn: Mutex<()>,
    is_healthy: Cell<bool>,
}

impl Notifier {
    pub fn start(config: &Rc<Config>, store: &Store) -> Rc<Self> {
        let (config, store) = (RefCell::new(config.clone()), store.clone());
        let notifier =
            Rc::new(Self { config, store, asked: Notify::new(), turn: Mutex::new(()), is_healthy: Cell::new(true) });
        tokio::task::spawn_local(notifier.clone().deliver_for_good());
        notifier
    }

    fn config(&self) -> Rc<Config> {
        self.config.borrow().clone()
    }

    pub fn configure(&self, config: &Rc<Config>) {
        self.config.replace(config.clone());
    }

    /// The inbox may have changed.
    pub fn look(&self) {
        self.asked.notify_one();
    }

    /// After each pass: whether it could use the store.
    pub fn report_health(&self, is_healthy: bool) {
        self.is_healthy.set(is_healthy);
        self.look();
    }

    /// What fails now is tried again by the next worker to start.
    pub async fn finish(&self) {
        timeout(LAST_CALL, self.round()).await.ok();
    }

    async fn deliver_for_good(self: Rc<Self>) {
        self.asked.notified().await;
        loop {
            let mut strikes = 0;
            while !self.round().await {
                sleep(backoff(FIRST_RETRY, strikes).min(LOOK_INTERVAL)).await;
                strikes += 1;
            }
            if self.config().notify.is_empty() {
                self.asked.notified().await
            } else {
                _ = timeout(LOOK_INTERVAL, self.asked.notified()).await
            }
        }
    }

    /// `false` if something is left to try again.
    async fn round(&self) -> bool {
        let (_turn, config) = (self.turn.lock().await, self.config());
        // A store that fails is the pass's to report, and silences the heartbeat.
        config.notify.is_empty() || self.deliver(&config).await.unwrap_or(false)
    }

    async fn deliver(&self, config: &Config) -> Result<bool> {
        let (mut items, notified) =
            (Situation::read(config, &self.store).await?.inbox().await?, self.store.notified().await?);
        // Each worker tells of its own runs and holds.
        items.retain(|item| {
            item.kind != ItemKind::NotifyFailing
                && item.worker.as_deref().is_none_or(|worker| self.store.worker() == Some(worker))
        });
        // Once an item has cleared, the same problem is news again.
        for (channel, key) in notified.iter().filter(|(_, key)| items.iter().all(|item| item.key() != *key)) {
            self.store.set_notified(channel, key, false).await?;
        }
        let is_due = |item: &&Item| item.failing_since.is_none_or(|since| since + PASSING_FAULT < Timestamp::now());
        let mut is_done = true;
        for channel in &config.notify {
            let (name, mut failures) = (channel.name(), Vec::new());
            for item in items.iter().filter(is_due).filter(|item| !notified.contains(&(name.clone(), item.key()))) {
                match Message::about(item, config).send(channel, config).await {
                    Ok(()) => self.store.set_notified(&name, &item.key(), true).await?,
                    Err(error) => failures.push(format!("{error:#}")),
                }
                if failures.len() == MAX_FAILURES {
                    break;
                }
            }
            if !self.store.notices_of(NoticeKind::NotifyFailing, "").await?.contains_key(&name) {
                failures.first().into_iter().for_each(|failure| tracing::warn!("{failure}; it will be tried again"));
            }
            is_done &= failures.is_empty();
            self.store.set_notice(NoticeKind::NotifyFailing, "", &name, failures.pop()).await?;
        }
        Ok(is_done)
    }

    /// Pings for as long as the store works and the loop is not overdue, so also through a long session.
    pub async fn beat_for_good(self: Rc<Self>, watchdog: Watchdog) {
        let mut was_heard = true;
        loop {
            let config = self.config();
            if config.heartbeat_url_env.is_none() {
                return;
            }
            if watchdog.is_on_time() {
                was_heard = self.beat(was_heard).await;
            }
            sleep(config.poll.min(HEARTBEAT_INTERVAL)).await;
        }
    }

    /// `false` if the ping failed, which is logged only if `was_heard`.
    pub async fn beat(&self, was_heard: bool) -> bool {
        let config = self.config();
        let Some(name) = config.heartbeat_url_env.as_ref().filter(|_| self.is_healthy.get()) else { return was_heard };
        let pinged = notify::ping(name).await;
        pinged.as_ref().err().filter(|_| was_heard).into_iter().for_each(|error| tracing::warn!("{error:#}"));
        pinged.is_ok()
    }
}
