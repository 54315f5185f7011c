//! The part of the worker that waits for a child. It can cancel the child, and it has a deadline
//! by which it must have made progress.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// What any step may take beyond the time that it announces.
const SLACK: Duration = Duration::from_mins(5);

/// The default one is never cancelled, and no watchdog looks at its deadline.
#[derive(Clone, Default)]
pub struct Parent {
    cancellation: CancellationToken,
    /// How long a child may go on after the cancellation.
    grace: Duration,
    deadline: Deadline,
}

impl Parent {
    pub fn new(cancellation: CancellationToken, deadline: Deadline) -> Self {
        Self {
            cancellation,
            grace: Duration::ZERO,
            deadline,
        }
    }

    /// The same parent, for children whose work is wanted even of a cancelled run.
    pub fn with_grace(&self, grace: Duration) -> Self {
        Self {
            grace,
            ..self.clone()
        }
    }

    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// Whether there is no point in starting a child.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled() && self.grace.is_zero()
    }

    /// Returns when a child that is live now is to be stopped.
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

/// The deadlines of all parts of the worker. Each counts for as long as its part keeps it.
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
