//! What SIGTERM and SIGINT ask of the worker.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::run::Shutdown;

/// Installs the handlers. The first signal stops the worker after its current run, and a second interrupts the run.
pub fn listen() -> Result<Shutdown> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let shutdown = Shutdown::default();
    let asked = shutdown.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if asked.is_stopping() {
                tracing::info!("interrupting the current run");
                asked.interrupt.cancel();
            } else {
                tracing::info!(
                    "stopping once the current run is finished; signal again to interrupt it"
                );
                asked.stop.cancel();
            }
        }
    });
    Ok(shutdown)
}
