//! How long to wait after a failure, and time comparisons that allow for a clock that may have been wrong.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::{SignedDuration, Timestamp};

pub const SMALL_CLOCK_STEP: SignedDuration = SignedDuration::from_mins(5);
const MAX_BACKOFF: Duration = Duration::from_mins(30);

/// Whether the timestamp of a past event is further ahead of `now` than routine clock adjustments can explain.
pub fn is_in_the_future(time: Timestamp, now: Timestamp) -> bool {
    time.duration_since(now) > SMALL_CLOCK_STEP
}

/// Whether a past event lies within `span` of now. One that a wrong clock has dated far ahead is not recent.
pub fn is_recent(time: Timestamp, span: Duration) -> bool {
    Timestamp::now().duration_since(time).unsigned_abs() < span
}

/// Zero if `time` has passed.
pub fn time_until(time: Timestamp, now: Timestamp) -> Duration {
    now.duration_until(time).try_into().unwrap_or_default()
}

/// The delay before retry number `strikes + 1`. It starts at `first` and grows exponentially.
pub fn backoff(first: Duration, strikes: u32) -> Duration {
    let pauses = ExponentialBuilder::new()
        .with_min_delay(first)
        .with_max_delay(MAX_BACKOFF)
        .without_max_times();
    pauses
        .build()
        .nth(strikes.min(64) as usize)
        .unwrap_or(MAX_BACKOFF)
}
