//! The two stages of a worker's shutdown: stop, then interrupt.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

/// How long a stopping worker waits on the tracker for each step of a run that it is finishing.
const STOP_GRACE: Duration = Duration::from_secs(20);
/// The wait after an interrupt: long enough to write the run's cost to a shared store.
const INTERRUPT_GRACE: Duration = Duration::from_secs(1);

/// A step was aborted because the worker is stopping. This does not count as a failure.
#[derive(Debug, thiserror::Error)]
#[error("the worker is stopping, and its next start goes on from here")]
pub struct Stopping;

#[derive(Clone, Default)]
pub struct Shutdown {
    /// Finish the live runs, and start no other.
    pub stop: CancellationToken,
    /// End the live runs too, keeping their cost and record. It comes after `stop`.
    pub interrupt: CancellationToken,
}

impl Shutdown {
    pub fn is_stopping(&self) -> bool {
        self.stop.is_cancelled()
    }

    /// Awaits a step that may wait on a tracker or on the database. A stopping worker aborts it at once,
    /// and recovers as it would from a crash.
    pub async fn unless_stopping<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        give_up_at(self.stop.cancelled(), step).await
    }

    /// Like [`Self::unless_stopping`], but the step gets a grace period first.
    pub async fn with_grace<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let out_of_patience = async {
            self.stop.cancelled().await;
            timeout(STOP_GRACE, self.interrupt.cancelled()).await.ok();
            sleep(INTERRUPT_GRACE).await;
        };
        give_up_at(out_of_patience, step).await
    }
}

async fn give_up_at<T>(
    limit: impl Future<Output = ()>,
    step: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        done = step => done,
        () = limit => Err(Stopping.into()),
    }
}
