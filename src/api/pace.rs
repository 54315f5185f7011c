//! Staying under a service's rate limit.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// Lets `burst` requests go at once, and further ones `interval` apart.
pub struct Pace {
    interval: Duration,
    burst: u32,
    /// When the next request would be due if none had gone early.
    due: Rc<Cell<Instant>>,
}

thread_local! {
    static DUE: RefCell<HashMap<String, Rc<Cell<Instant>>>> = RefCell::default();
}

impl Pace {
    /// All instances with the same `name` share one budget, as two orgs with one token must.
    pub fn new(name: String, interval: Duration, burst: u32) -> Self {
        let due = DUE.with_borrow_mut(|all| {
            all.entry(name)
                .or_insert_with(|| Rc::new(Cell::new(Instant::now())))
                .clone()
        });
        Self {
            interval,
            burst,
            due,
        }
    }

    /// No minute holds more than `count` requests, its burst included.
    pub fn per_minute(name: String, count: u32) -> Self {
        Self::new(
            name,
            Duration::from_mins(1) / (count - count / 6),
            count / 6,
        )
    }

    pub async fn wait(&self) {
        let due = self.due.get().max(Instant::now());
        self.due.set(due + self.interval);
        if let Some(time) = due
            .checked_sub(self.interval * (self.burst - 1))
            .filter(|time| *time > Instant::now())
        {
            sleep_until(time).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn no_minute_holds_more_than_the_limit_and_a_short_burst_is_not_delayed() {
        let (paces, mut times) = (
            [0, 1].map(|_| Pace::per_minute("token".into(), 180)),
            Vec::new(),
        );
        for n in 0..600 {
            paces[n % 2].wait().await;
            times.push(Instant::now());
        }
        assert_eq!(times[29], times[0]);
        assert!(
            times
                .windows(181)
                .all(|span| span[180] - span[0] > Duration::from_mins(1))
        );
    }
}
