//! What the worker tells systemd. Without systemd, all of this does nothing.
//!
//! The loop says before each step how long that step may take. The watchdog is fed only within
//! that time, so it is fed through an hour-long session, and starves if a step never returns.

use std::time::Duration;

use sd_notify::NotifyState;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::control::{Control, Wish};
use crate::model::text::{one_line, printable};

/// What any step may take beyond the time that it announces.
const SLACK: Duration = Duration::from_mins(5);
/// How much longer systemd is asked to wait for a stop, again and again while a run drains.
const EXTENSION: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Watchdog {
    overdue_at: watch::Sender<Instant>,
}

impl Watchdog {
    pub fn start(control: &Control) -> Self {
        let (overdue_at, overdue) = watch::channel(Instant::now() + SLACK);
        if let Some(period) = sd_notify::watchdog_enabled() {
            tokio::spawn(repeat(period / 3, overdue.clone(), || tell(&[NotifyState::Watchdog])));
        }
        let control = control.clone();
        tokio::spawn(async move {
            control.wished(Wish::Drain).await;
            tell(&[NotifyState::Stopping]);
            repeat(EXTENSION / 3, overdue, || tell(&[NotifyState::ExtendTimeoutUsec(EXTENSION.as_micros() as u32)]))
                .await;
        });
        Self { overdue_at }
    }

    /// The loop is alive, and its next step may take `time`.
    pub fn expect(&self, time: Duration) {
        self.overdue_at.send_replace(Instant::now() + time + SLACK);
    }

    pub fn is_on_time(&self) -> bool {
        Instant::now() < *self.overdue_at.borrow()
    }

    pub fn ready(&self) {
        tell(&[NotifyState::Ready]);
    }

    pub fn status(&self, text: &str) {
        // One line, or a task's title could add assignments of its own to the message.
        tell(&[NotifyState::Status(&printable(&one_line(text, 300)))]);
    }
}

async fn repeat(period: Duration, overdue_at: watch::Receiver<Instant>, beat: impl Fn()) {
    loop {
        if Instant::now() < *overdue_at.borrow() {
            beat();
        }
        sleep(period).await;
    }
}

/// A notice that is lost is repeated by the next one, or acted on by systemd.
fn tell(states: &[NotifyState<'_>]) {
    sd_notify::notify(states).ok();
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn beats_last_as_long_as_the_step_was_announced_to() {
        let (watchdog, beats) = (Watchdog { overdue_at: watch::Sender::new(Instant::now()) }, Cell::new(0));
        watchdog.expect(Duration::from_hours(1));
        let beating = repeat(Duration::from_mins(1), watchdog.overdue_at.subscribe(), || beats.set(beats.get() + 1));
        tokio::time::timeout(Duration::from_hours(3), beating).await.unwrap_err();
        assert_eq!(beats.get(), 65);
    }
}
