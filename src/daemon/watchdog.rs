//! What the worker tells systemd. Without systemd, all of this does nothing.
//!
//! Before each step, the main loop and each run declare how long the step may take. The watchdog is fed
//! only while no step is overdue. So it is fed throughout an hour-long session, but fires if a step
//! hangs.

use std::time::Duration;

use sd_notify::NotifyState;
use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::model::text::{one_line, printable};
use crate::process::parent::Deadlines;
use crate::run::Shutdown;

/// The extension of systemd's stop timeout, which is requested repeatedly while a run finishes.
const EXTENSION: Duration = Duration::from_secs(60);

pub fn start(deadlines: &Deadlines, shutdown: &Shutdown) {
    if let Some(period) = sd_notify::watchdog_enabled() {
        let feed = || tell(NotifyState::Watchdog);
        spawn_local(repeat(period / 3, deadlines.clone(), feed));
    }
    spawn_local(extend_the_stop(deadlines.clone(), shutdown.clone()));
}

pub fn tell_ready() {
    tell(NotifyState::Ready);
}

pub fn tell_status(text: &str) {
    // One line, or a task's title could add assignments of its own to the message.
    tell(NotifyState::Status(&printable(&one_line(text, 300))));
}

async fn extend_the_stop(deadlines: Deadlines, shutdown: Shutdown) {
    shutdown.stop.cancelled().await;
    tell(NotifyState::Stopping);
    let extend = || tell(NotifyState::ExtendTimeoutUsec(EXTENSION.as_micros() as u32));
    repeat(EXTENSION / 3, deadlines, extend).await;
}

async fn repeat(period: Duration, deadlines: Deadlines, beat: impl Fn()) {
    loop {
        if deadlines.are_met() {
            beat();
        }
        sleep(period).await;
    }
}

/// Errors are ignored: a lost message is either repeated by the next one, or systemd acts on its absence.
fn tell(state: NotifyState<'_>) {
    sd_notify::notify(&[state]).ok();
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
        let beating = repeat(Duration::from_mins(1), deadlines, || {
            beats.set(beats.get() + 1)
        });
        tokio::time::timeout(Duration::from_hours(3), beating)
            .await
            .unwrap_err();
        assert_eq!(beats.get(), 65);
    }
}
