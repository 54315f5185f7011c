//! What the worker tells systemd. Without systemd, all of this does nothing.
//!
//! The loop says before each step how long that step may take. The watchdog is fed only within
//! that time, so it is fed through an hour-long session, and starves if a step never returns.

use std::time::Duration;

use sd_notify::NotifyState;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::control::{Control, Wish};
use crate::model::text::{one_line, printable};
use crate::process::parent::{Deadline, Deadlines, Parent};

/// How much longer systemd is asked to wait for a stop, again and again while a run drains.
const EXTENSION: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Watchdog {
    deadlines: Deadlines,
    deadline: Deadline,
}

impl Watchdog {
    pub fn start(control: &Control) -> Self {
        let deadlines = Deadlines::default();
        if let Some(period) = sd_notify::watchdog_enabled() {
            spawn_local(repeat(period / 3, deadlines.clone(), || tell(&[NotifyState::Watchdog])));
        }
        let control = control.clone();
        let watched = deadlines.clone();
        spawn_local(async move {
            control.wished(Wish::Drain).await;
            tell(&[NotifyState::Stopping]);
            repeat(EXTENSION / 3, watched, || tell(&[NotifyState::ExtendTimeoutUsec(EXTENSION.as_micros() as u32)]))
                .await;
        });
        Self { deadline: deadlines.add(), deadlines }
    }

    /// The loop is alive, and its next step may take `time`.
    pub fn expect(&self, time: Duration) {
        self.deadline.expect(time);
    }

    pub fn parent(&self) -> Parent {
        Parent::new(Default::default(), self.deadline.clone())
    }

    pub fn is_on_time(&self) -> bool {
        self.deadlines.are_met()
    }

    pub fn ready(&self) {
        tell(&[NotifyState::Ready]);
    }

    pub fn status(&self, text: &str) {
        // One line, or a task's title could add assignments of its own to the message.
        tell(&[NotifyState::Status(&printable(&one_line(text, 300)))]);
    }
}

async fn repeat(period: Duration, deadlines: Deadlines, beat: impl Fn()) {
    loop {
        if deadlines.are_met() {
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
        let deadlines = Deadlines::default();
        let deadline = deadlines.add();
        deadline.expect(Duration::from_hours(1));
        let beats = Cell::new(0);
        let beating = repeat(Duration::from_mins(1), deadlines, || beats.set(beats.get() + 1));
        tokio::time::timeout(Duration::from_hours(3), beating).await.unwrap_err();
        assert_eq!(beats.get(), 65);
    }
}
