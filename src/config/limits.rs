//! The `limits:` block.

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::yaml::{Amount, AmountOrZero, Count, Switch, TimeOfDay, scalar};

#[derive(Debug, Clone, Default)]
pub struct Limits {
    pub daily_usd: Option<f64>,
    pub weekly_usd: Option<f64>,
    pub five_hour_percent: Option<f64>,
    pub weekly_percent: Option<f64>,
    pub task_hours: Option<Hours>,
    pub max_in_review: Option<u32>,
    pub max_resumes: u32,
    pub max_runs_per_task: u32,
    pub min_free_gb: f64,
    pub allow_overage: bool,
}

/// From `opens` until `closes`, which may be on the next day.
#[derive(Debug, Clone, Copy)]
pub struct Hours {
    pub opens: Time,
    pub closes: Time,
}

impl Hours {
    /// When the hours next open, or `None` if they are open at `now`.
    pub fn next_opening(self, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
        let local = zone.to_datetime(now);
        let (has_opened, has_closed) = (local.time() >= self.opens, local.time() >= self.closes);
        let is_open = if self.opens < self.closes {
            has_opened && !has_closed
        } else {
            has_opened || !has_closed
        };
        let day = if has_opened {
            local.date().tomorrow().ok()?
        } else {
            local.date()
        };
        zone.to_timestamp(day.to_datetime(self.opens))
            .ok()
            .filter(|_| !is_open)
    }
}

/// An identity's budgets and bounds.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "limits")]
pub(super) struct LimitsFile {
    /// No session starts once the last 24 hours have cost this much, at list prices. A session that
    /// is under way goes on, so limit each one with `max_budget_usd`.
    daily_usd: Option<Amount>,
    /// No session starts once the last 7 days have cost this much, at list prices.
    weekly_usd: Option<Amount>,
    /// No session starts once this much of the five-hour quota is used. With no reading, nothing is
    /// held.
    five_hour_percent: Option<Percent>,
    /// No session starts once this much of the weekly quota is used.
    weekly_percent: Option<Percent>,
    /// When task sessions may start or resume, as in `22:00-07:00`. Unset: always.
    task_hours: Option<HoursText>,
    /// An org with this many tasks in Review gets no more claims.
    max_in_review: Option<Count<1>>,
    /// How often a run is resumed after a stall, an API failure or a kill. Waiting for a hold does
    /// not count.
    #[schemars(extend("default" = 3))]
    max_resumes: Option<Count<0>>,
    /// How often one task may run in 24 hours. If it is released once more, it is parked.
    #[schemars(extend("default" = 5))]
    max_runs_per_task: Option<Count<1>>,
    /// The free space that a session needs, on the disks of the state folder and of the root.
    #[schemars(extend("default" = 0.2))]
    min_free_gb: Option<AmountOrZero>,
    /// Whether a session may go into paid overage.
    #[schemars(extend("default" = false))]
    allow_overage: Option<Switch>,
}

impl From<LimitsFile> for Limits {
    fn from(file: LimitsFile) -> Self {
        Self {
            daily_usd: file.daily_usd.map(|usd| usd.0),
            weekly_usd: file.weekly_usd.map(|usd| usd.0),
            five_hour_percent: file.five_hour_percent.map(|percent| percent.0),
            weekly_percent: file.weekly_percent.map(|percent| percent.0),
            task_hours: file.task_hours.map(|hours| hours.0),
            max_in_review: file.max_in_review.map(|count| count.0),
            max_resumes: file.max_resumes.map_or(3, |count| count.0),
            max_runs_per_task: file.max_runs_per_task.map_or(5, |count| count.0),
            min_free_gb: file.min_free_gb.map_or(0.2, |gigabytes| gigabytes.0.0),
            allow_overage: file.allow_overage.is_some_and(|allow| allow.0),
        }
    }
}

pub(super) struct Percent(f64);

impl<'de> Deserialize<'de> for Percent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Reject values below 1, which were probably meant as fractions.
        scalar(deserializer, |text| {
            match text.trim_end_matches('%').trim().parse() {
                Ok(percent) if (1.0..=100.0).contains(&percent) => Ok(Self(percent)),
                _ => Err(format!(
                    "`{text}` is not a percentage from 1 to 100, such as 80"
                )),
            }
        })
    }
}

pub(super) struct HoursText(Hours);

impl<'de> Deserialize<'de> for HoursText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| {
            let (opens, closes) = text
                .split_once(['-', '–'])
                .ok_or(format!("`{text}` is not a span such as 22:00-07:00"))?;
            let time = |text: &str| {
                TimeOfDay::parse(&text.trim().replace("24:00", "0:00")).map(|time| time.0)
            };
            Ok(Self(Hours {
                opens: time(opens)?,
                closes: time(closes)?,
            }))
        })
    }
}
