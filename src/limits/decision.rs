//! The admission decision: whether a session or a command may start now.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::config::limits::Limits;
use crate::model::hold::{Hold, HoldReason, KeptHold, QuotaUsage, Window};
use crate::model::plan::Want;

pub const DAY: Duration = Duration::from_hours(24);
pub const WEEK: Duration = Duration::from_hours(7 * 24);

#[derive(Debug, Clone, Default)]
pub struct Circumstances {
    pub is_paused: bool,
    /// The fullest of the disks that a run writes to, and its free gigabytes.
    pub free_space: Option<(String, f64)>,
    /// The suggested fix, if `claude` is missing.
    pub claude_missing: Option<String>,
    /// What to do, if the config uses the sandbox and bubblewrap is missing or the base URL cannot be forwarded.
    pub sandbox_obstacle: Option<String>,
    pub kept: Vec<KeptHold>,
    pub readings: Vec<QuotaUsage>,
    /// The time and the amount in dollars of each expense. Newest first.
    pub spending: Vec<(Timestamp, f64)>,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("sessions are on hold ({}): {}", .0.reason, .0.detail)]
    Held(Hold),
    #[error("it is outside `task_hours`")]
    OutsideHours(Timestamp),
}

impl Refusal {
    pub fn until(&self) -> Option<Timestamp> {
        match self {
            Self::Held(hold) => hold.until,
            Self::OutsideHours(opening) => Some(*opening),
        }
    }

    pub fn is_a_fault(&self) -> bool {
        matches!(self, Self::Held(hold) if hold.is_a_fault())
    }
}

#[derive(Debug, Clone)]
pub struct Admission {
    /// The holds in force. Those that a probe may lift come last.
    pub holds: Vec<Hold>,
    task_hours_open: Option<Timestamp>,
}

impl Admission {
    pub fn decide(limits: &Limits, facts: &Circumstances, zone: &TimeZone, now: Timestamp) -> Self {
        let mut holds: Vec<Hold> = facts
            .kept
            .iter()
            .filter(|kept| kept.is_in_force(now))
            .map(|kept| kept.hold.clone())
            .collect();
        if facts.is_paused {
            holds.push(Hold::new(
                HoldReason::Stop,
                None,
                "the worker is paused; run `agent-worker resume`",
            ));
        }
        if let Some((folder, free)) = facts
            .free_space
            .as_ref()
            .filter(|(_, free)| *free < limits.min_free_gb)
        {
            let detail = format!(
                "the disk of {folder} has {free:.1} GB free, which is under `min_free_gb`; make room"
            );
            holds.push(Hold::new(HoldReason::Disk, None, detail));
        }
        for (reason, missing) in [
            (HoldReason::ClaudeUnavailable, &facts.claude_missing),
            (HoldReason::Sandbox, &facts.sandbox_obstacle),
        ] {
            if let Some(fix) = missing {
                holds.retain(|hold| hold.reason != reason);
                holds.push(Hold::new(reason, None, fix));
            }
        }
        for (key, cap, span) in [
            ("daily_usd", limits.daily_usd, DAY),
            ("weekly_usd", limits.weekly_usd, WEEK),
        ] {
            holds.extend(cap.and_then(|cap| over_budget(key, cap, span, &facts.spending, now)));
        }
        for QuotaUsage {
            window,
            percent,
            resets_at,
        } in facts
            .readings
            .iter()
            .filter(|reading| now < reading.resets_at)
        {
            let reserve = if *window == Window::FiveHour {
                limits.five_hour_percent
            } else {
                limits.weekly_percent
            };
            if let Some(reserve) = reserve.filter(|reserve| percent >= reserve) {
                let detail = format!(
                    "{percent:.0}% of the quota is used, and `{window}_percent` is {reserve}"
                );
                holds.push(Hold::new(
                    HoldReason::QuotaReserve,
                    Some(*resets_at),
                    detail,
                ));
            }
        }
        holds.sort_by_key(|hold| hold.reason);
        Self {
            holds,
            task_hours_open: limits
                .task_hours
                .and_then(|hours| hours.next_opening(zone, now)),
        }
    }

    pub fn refusal(&self, want: Want) -> Option<Refusal> {
        let stops = |hold: &&Hold| {
            want != Want::Command || matches!(hold.reason, HoldReason::Stop | HoldReason::Disk)
        };
        let held = self.holds.iter().find(stops).cloned().map(Refusal::Held);
        held.or(self
            .task_hours_open
            .filter(|_| want == Want::TaskSession)
            .map(Refusal::OutsideHours))
    }
}

/// The budget hold, if spending has reached `cap`. It lifts when enough has aged out of `span` to get below the cap.
fn over_budget(
    key: &str,
    cap: f64,
    span: Duration,
    spending: &[(Timestamp, f64)],
    now: Timestamp,
) -> Option<Hold> {
    let within = spending.iter().filter(|(time, _)| now < *time + span);
    let mut sum = 0.0;
    let (time, _) = within.clone().find(|(_, usd)| {
        sum += usd;
        sum >= cap
    })?;
    let spent: f64 = within.map(|(_, usd)| usd).sum();
    Some(Hold::new(
        HoldReason::Budget,
        Some(*time + span),
        format!("${spent:.2} is spent, and `{key}` is {cap}"),
    ))
}

#[cfg(test)]
mod tests {
    use jiff::civil::Time;

    use super::*;
    use crate::config::limits::Hours;

    fn at(hour: i64) -> Timestamp {
        Timestamp::from_second(hour * 3600).unwrap()
    }

    fn until(limits: &Limits, facts: &Circumstances, hour: i64) -> Option<Timestamp> {
        Admission::decide(limits, facts, &TimeZone::UTC, at(hour))
            .refusal(Want::TaskSession)?
            .until()
    }

    #[test]
    fn a_budget_lifts_when_enough_has_left_its_window() {
        let facts = Circumstances {
            spending: vec![(at(9), 3.0), (at(5), 3.0), (at(1), 3.0)],
            ..Default::default()
        };
        let limits = Limits {
            daily_usd: Some(5.0),
            ..Limits::default()
        };
        assert_eq!(
            [10, 28, 29].map(|hour| until(&limits, &facts, hour)),
            [Some(at(29)), Some(at(29)), None]
        );
        assert_eq!(until(&Limits::default(), &facts, 10), None);
    }

    #[test]
    fn a_reading_lapses_at_its_reset() {
        let readings = vec![QuotaUsage {
            window: Window::Weekly,
            percent: 70.0,
            resets_at: at(50),
        }];
        let (facts, limits) = (
            Circumstances {
                readings,
                ..Default::default()
            },
            Limits {
                weekly_percent: Some(70.0),
                ..Limits::default()
            },
        );
        assert_eq!(
            [49, 50].map(|hour| until(&limits, &facts, hour)),
            [Some(at(50)), None]
        );
    }

    #[test]
    fn task_hours_may_span_midnight() {
        let hours = Hours {
            opens: Time::constant(22, 0, 0, 0),
            closes: Time::constant(7, 0, 0, 0),
        };
        let limits = Limits {
            task_hours: Some(hours),
            ..Limits::default()
        };
        let openings = [6, 7, 21, 22].map(|hour| until(&limits, &Circumstances::default(), hour));
        assert_eq!(openings, [None, Some(at(22)), Some(at(22)), None]);
    }
}
