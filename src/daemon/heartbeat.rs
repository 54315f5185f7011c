//! Pinging the operator's dead-man service, for as long as all is well.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::config::Config;
use crate::process::parent::Deadlines;
use crate::report::notify;

/// Or one poll, if that is shorter.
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

    /// Pings from now on as `config` says, so also through a long session.
    pub fn start(&mut self, config: &Config) {
        if let Some(earlier) = self.beating.take() {
            earlier.abort();
        }
        let Some(variable) = config.heartbeat_url_env.clone() else {
            return;
        };
        let interval = config.poll.min(INTERVAL);
        let deadlines = self.deadlines.clone();
        let is_store_working = self.is_store_working.clone();
        self.beating = Some(tokio::task::spawn_local(async move {
            let mut was_heard = true;
            loop {
                if deadlines.are_met() && is_store_working.get() {
                    was_heard = ping(&variable, was_heard).await;
                }
                sleep(interval).await;
            }
        }));
    }

    pub fn note_store(&self, is_working: bool) {
        self.is_store_working.set(is_working);
    }

    pub async fn beat_once(&self, config: &Config) {
        if let Some(variable) = &config.heartbeat_url_env
            && self.is_store_working.get()
        {
            ping(variable, true).await;
        }
    }
}

/// Whether it was heard. Of failures in a row, only the first is logged.
async fn ping(variable: &str, was_heard: bool) -> bool {
    let pinged = notify::ping(variable).await;
    if was_heard && let Err(error) = &pinged {
        tracing::warn!("{error:#}");
    }
    pinged.is_ok()
}
