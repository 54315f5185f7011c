//! Comparing times, on a clock that may have been wrong.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

pub const SMALL_CLOCK_STEP: SignedDuration = SignedDuration::from_mins(5);

/// For the time of something that has happened. A clock that is kept in step moves by less.
pub fn is_in_the_future(time: Timestamp, now: Timestamp) -> bool {
    time.duration_since(now) > SMALL_CLOCK_STEP
}

/// Nothing, for a time that has passed.
pub fn time_until(time: Timestamp, now: Timestamp) -> Duration {
    now.duration_until(time).try_into().unwrap_or_default()
}
