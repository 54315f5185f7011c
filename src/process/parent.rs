//! The context of whichever part of the worker waits for a child: a token that cancels the child, and a deadline by
//! which that part must make progress.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// How much longer than its announced time any step may take.
const SLACK: Duration = Duration::from_mins(5);

/// A default `WaitContext` is never cancelled, and no watchdog checks its deadline.
#[derive(Clone, Default)]
pub struct WaitContext {
    cancellation: CancellationToken,
    /// How long a child may go on after the cancellation.
    grace: Duration,
    deadline: Deadline,
}

impl WaitContext {
    pub fn new(cancellation: CancellationToken, deadline: Deadline) -> Self {
        Self {
            cancellation,
            grace: Duration::ZERO,
            deadline,
        }
    }

    /// A copy that delays cancellation by `grace`, for children whose work is needed even if the run is cancelled.
    pub fn with_grace(&self, grace: Duration) -> Self {
        Self {
            grace,
            ..self.clone()
        }
    }

    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// Whether the work is cancelled with no grace period, so that no child should be started.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled() && self.grace.is_zero()
    }

    /// Returns when a running child must be stopped: after the cancellation and the grace period.
    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
        sleep(self.grace).await;
    }

    /// Notes progress. The next step may take `time`.
    pub fn expect(&self, time: Duration) {
        self.deadline.expect(time);
    }
}

/// When one part of the worker must next have made progress.
#[derive(Clone)]
pub struct Deadline(Rc<Cell<Instant>>);

impl Default for Deadline {
    fn default() -> Self {
        Self(Rc::new(Cell::new(Instant::now() + SLACK)))
    }
}

impl Deadline {
    /// Notes progress. The next step may take `time`.
    pub fn expect(&self, time: Duration) {
        self.0.set(Instant::now() + time + SLACK);
    }
}

/// The deadlines of all parts of the worker. Each applies until its [`Deadline`] is dropped.
#[derive(Clone, Default)]
pub struct Deadlines(Rc<RefCell<Vec<Weak<Cell<Instant>>>>>);

impl Deadlines {
    pub fn add(&self) -> Deadline {
        let deadline = Deadline::default();
        let mut all = self.0.borrow_mut();
        all.retain(|other| other.strong_count() > 0);
        all.push(Rc::downgrade(&deadline.0));
        deadline
    }

    pub fn are_met(&self) -> bool {
        let all = self.0.borrow();
        all.iter()
            .filter_map(Weak::upgrade)
            .all(|deadline| Instant::now() < deadline.get())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_part_that_is_overdue_counts_however_lively_the_others_are() {
        let deadlines = Deadlines::default();
        let lively = deadlines.add();
        let stuck = deadlines.add();
        stuck.expect(Duration::from_hours(1));

        sleep(Duration::from_mins(64)).await;
        lively.expect(Duration::ZERO);
        assert!(deadlines.are_met());

        sleep(Duration::from_mins(2)).await;
        lively.expect(Duration::ZERO);
        assert!(!deadlines.are_met());

        drop(stuck);
        assert!(deadlines.are_met());
    }
}
