//! What signals ask of the worker.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wish {
    Work,
    /// Finish the current run, and start no other.
    Drain,
    /// End the current run too, keeping its cost and record.
    Interrupt,
}

/// A step was given up because the worker is stopping. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("the worker is stopping, and its next start goes on from here")]
pub struct Stopping;

#[derive(Clone)]
pub struct Control(watch::Receiver<Wish>);

impl Control {
    /// From now on, the first SIGTERM or SIGINT drains and any further one interrupts.
    pub fn listen() -> Result<Self> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let (sender, receiver) = watch::channel(Wish::Work);
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
                let (wish, news) = match *sender.borrow() {
                    Wish::Work => {
                        (Wish::Drain, "stopping once the current run is finished; signal again to interrupt it")
                    }
                    Wish::Drain | Wish::Interrupt => (Wish::Interrupt, "interrupting the current run"),
                };
                tracing::info!("{news}");
                sender.send_replace(wish);
            }
        });
        Ok(Self(receiver))
    }

    pub fn is_stopping(&self) -> bool {
        *self.0.borrow() > Wish::Work
    }

    pub fn is_interrupted(&self) -> bool {
        *self.0.borrow() == Wish::Interrupt
    }

    /// Returns once `wish`, or more, has been asked.
    pub async fn wished(&self, wish: Wish) {
        self.0.clone().wait_for(|asked| *asked >= wish).await.ok();
    }
}
