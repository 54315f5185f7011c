//! Time comparisons that allow for a clock that may have been wrong.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

pub const SMALL_CLOCK_STEP: SignedDuration = SignedDuration::from_mins(5);

/// Whether the timestamp of a past event is further ahead of `now` than routine clock adjustments can explain.
pub fn is_in_the_future(time: Timestamp, now: Timestamp) -> bool {
    time.duration_since(now) > SMALL_CLOCK_STEP
}

/// Zero if `time` has passed.
pub fn time_until(time: Timestamp, now: Timestamp) -> Duration {
    now.duration_until(time).try_into().unwrap_or_default()
}
