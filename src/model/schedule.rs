//! When a job is due. A slot is a time at which its schedule asks for a run.
//!
//! Nothing here counts ticks: each answer follows from the last attempt and the present time. So a
//! restart, a suspend or a step of the clock needs no handling of its own.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

/// A slot late in the day stays due for this long, even after midnight.
const MIN_CATCH_UP: SignedDuration = SignedDuration::from_hours(6);
/// Even with no catch-up, the worker needs a moment to get to a slot.
const MIN_START_WINDOW: Duration = Duration::from_secs(5);
/// An attempt dated further in the future than this was stamped by a wrong clock. Waiting for that time
/// could keep a job from running for years.
const MAX_CLOCK_STEP: SignedDuration = SignedDuration::from_hours(48);

#[derive(Debug, Clone)]
pub enum Rhythm {
    Calendar(Box<Cron>),
    Every(Duration),
}

impl Rhythm {
    pub fn cron(expression: &str) -> Result<Self, croner::CronError> {
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            // By default `30 1,13 * * *` would run twice in autumn's repeated hour.
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        Ok(Self::Calendar(Box::new(parser.parse(expression)?)))
    }
}

#[derive(Debug, Clone)]
pub struct Schedule {
    pub rhythm: Rhythm,
    pub zone: TimeZone,
    pub catch_up: Option<Duration>,
}

/// What the store remembers of a job that has been attempted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct JobHistory {
    pub attempted_at: Timestamp,
    /// The slot that the attempt used up. An interval is counted from here, so it does not drift.
    pub slot: Timestamp,
    /// The latest slot that has expired since the attempt.
    pub missed: Option<Timestamp>,
    /// The attempt did no work, through no fault of the job's, so its slot is still open.
    pub undone: bool,
    /// The latest slot that was used before the clock was set back. It counts as used again once the
    /// clock reaches it, so that a brief jump to 1970 does not run that slot twice.
    pub slot_ahead: Option<Timestamp>,
}

impl JobHistory {
    /// An attempt outside the schedule.
    pub fn at(time: Timestamp) -> Self {
        Self {
            attempted_at: time,
            slot: time,
            missed: None,
            undone: false,
            slot_ahead: None,
        }
    }

    /// The history after the clock was set back: it restarts at `now`, which is earlier than the last attempt.
    fn set_back_to(self, now: Timestamp) -> Self {
        let used_slot = (!self.undone).then_some(self.slot);
        Self {
            slot_ahead: used_slot.max(self.slot_ahead),
            ..Self::at(now)
        }
    }

    /// The history that applies at `now`. It restores `slot_ahead` once a clock that was set back has caught up.
    fn as_of(self, now: Timestamp) -> Self {
        match self.slot_ahead {
            Some(slot) if self.attempted_at < slot && slot <= now => Self::at(slot),
            _ => self,
        }
    }

    /// The history after an attempt at `now` that uses up `slot`.
    pub fn after_attempt(before: Option<Self>, slot: Timestamp, now: Timestamp) -> Self {
        Self {
            slot,
            slot_ahead: before.and_then(|history| history.slot_ahead),
            ..Self::at(now)
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Due {
    No,
    /// Store this history, then run.
    Run(JobHistory),
    /// Store this history, and do not run: a slot has expired, or the clock was set back.
    Note(JobHistory),
}

impl Schedule {
    pub fn due(&self, history: Option<JobHistory>, now: Timestamp) -> Due {
        let tolerated = if matches!(self.rhythm, Rhythm::Every(_)) {
            SignedDuration::ZERO
        } else {
            MAX_CLOCK_STEP
        };
        let history = history.map(|history| history.as_of(now));
        if let Some(history) = history
            && history.attempted_at.duration_since(now) > tolerated
        {
            return Due::Note(history.set_back_to(now));
        }
        let Some(slot) = self.latest(history, now) else {
            return Due::No;
        };
        let unused = match history {
            Some(history) => {
                let is_open =
                    history.attempted_at < slot || (history.undone && history.slot == slot);
                is_open && history.missed.is_none_or(|missed| missed != slot)
            }
            None => self.zone.to_datetime(slot).date() == self.zone.to_datetime(now).date(),
        };
        if !unused {
            Due::No
        } else if self.expiry(slot).is_none_or(|expiry| now < expiry) {
            Due::Run(JobHistory::after_attempt(history, slot, now))
        } else {
            // A job that never ran has no attempt to remember, so the Unix epoch is the placeholder.
            Due::Note(JobHistory {
                missed: Some(slot),
                ..history.unwrap_or(JobHistory::at(Timestamp::UNIX_EPOCH))
            })
        }
    }

    /// A slot that has expired unused since the last attempt, even if no worker was running to record that.
    pub fn missed(&self, history: JobHistory, now: Timestamp) -> Option<Timestamp> {
        let history = history.as_of(now);
        if history.missed.is_some() {
            return history.missed;
        }
        let first_unused = match self.rhythm {
            _ if history.undone => history.slot,
            Rhythm::Every(_) => self.after(history.slot)?,
            Rhythm::Calendar(_) => self.after(history.attempted_at)?,
        };
        (self.expiry(first_unused)? <= now).then_some(first_unused)
    }

    /// The slots after `time`. For an interval job that never ran, the first slot is `time` itself.
    pub fn coming(
        &self,
        history: Option<JobHistory>,
        time: Timestamp,
    ) -> impl Iterator<Item = Timestamp> {
        let history = history.map(|history| history.as_of(time));
        let first = match (&self.rhythm, history) {
            (Rhythm::Every(_), None) => Some(time),
            (Rhythm::Every(_), _) => self.latest(history, time).and_then(|slot| self.after(slot)),
            (Rhythm::Calendar(_), _) => self.after(time),
        };
        std::iter::successors(first, |slot| self.after(*slot))
    }

    fn latest(&self, history: Option<JobHistory>, now: Timestamp) -> Option<Timestamp> {
        match (&self.rhythm, history) {
            (Rhythm::Calendar(cron), _) => Some(
                cron.find_previous_occurrence(&self.whole_second(now)?, true)
                    .ok()?
                    .timestamp(),
            ),
            (Rhythm::Every(_), None) => Some(now),
            (Rhythm::Every(interval), Some(JobHistory { slot, .. })) => {
                let interval = i64::try_from(interval.as_millis()).ok()?.max(1);
                let passed = now.as_millisecond() - slot.as_millisecond();
                Timestamp::from_millisecond(now.as_millisecond() - passed.rem_euclid(interval)).ok()
            }
        }
    }

    fn after(&self, time: Timestamp) -> Option<Timestamp> {
        match &self.rhythm {
            Rhythm::Calendar(cron) => Some(
                cron.find_next_occurrence(&self.whole_second(time)?, false)
                    .ok()?
                    .timestamp(),
            ),
            Rhythm::Every(interval) => time.checked_add(*interval).ok(),
        }
    }

    fn expiry(&self, slot: Timestamp) -> Option<Timestamp> {
        if let Some(catch_up) = self.catch_up {
            return slot.checked_add(catch_up.max(MIN_START_WINDOW)).ok();
        }
        let next_day = slot
            .to_zoned_datetime(self.zone.clone())
            .tomorrow()
            .ok()?
            .start_of_day()
            .ok()?;
        Some(
            next_day
                .timestamp()
                .max(slot.checked_add(MIN_CATCH_UP).ok()?),
        )
    }

    fn whole_second(&self, time: Timestamp) -> Option<jiff::ZonedDateTime> {
        Some(
            Timestamp::from_second(time.as_second())
                .ok()?
                .to_zoned_datetime(self.zone.clone()),
        )
    }
}

#[cfg(test)]
mod tests;
