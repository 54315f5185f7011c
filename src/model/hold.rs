//! Holds: why no session may start, and what lifts that.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::clock::is_in_the_future;

/// No pause between tries grows beyond this.
const MAX_BACKOFF: Duration = Duration::from_mins(30);

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HoldReason {
    Stop,
    Disk,
    Billing,
    UsageLimit,
    Budget,
    QuotaReserve,
    Sandbox,
    Login,
    ClaudeUnavailable,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub reason: HoldReason,
    /// When it lifts by itself or, for one that is probed, when the next probe is due.
    pub until: Option<Timestamp>,
    /// What happened, and what to do about it.
    pub detail: String,
}

impl Hold {
    pub fn new(reason: HoldReason, until: Option<Timestamp>, detail: impl Into<String>) -> Self {
        Self {
            reason,
            until,
            detail: detail.into(),
        }
    }

    /// Only a probe that passes lifts it.
    pub fn is_probed(&self) -> bool {
        matches!(
            self.reason,
            HoldReason::Sandbox | HoldReason::Login | HoldReason::ClaudeUnavailable
        )
    }

    /// Waiting alone will not lift it.
    pub fn needs_a_person(&self) -> bool {
        self.until.is_none() || self.is_probed()
    }

    /// The operator asked for the others, by a limit or a pause.
    pub fn is_a_fault(&self) -> bool {
        self.needs_a_person() && self.reason != HoldReason::Stop
    }
}

/// A hold that a session's own report set. The others follow from facts, on each look.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeptHold {
    pub hold: Hold,
    /// How often in a row it was set. It outlives the hold, until a session goes well.
    pub strikes: u32,
    pub lifted: bool,
    /// Stands for the login and the CLI as they were, so that a change is probed at once.
    pub setup: u32,
    #[serde(default)]
    pub set_at: Timestamp,
    /// The one that a probe has to reach.
    #[serde(default)]
    pub model: ModelChoice,
}

/// The model that a probe asks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelChoice {
    #[default]
    Smallest,
    /// As `task.model` has it. `None` leaves the choice to the CLI.
    Configured(Option<String>),
}

impl KeptHold {
    pub fn is_in_force(&self, now: Timestamp) -> bool {
        !self.lifted && (self.hold.is_probed() || !self.has_run_out(now))
    }

    /// Whether its `until` has come, or was worked out by a clock that has since been set back.
    pub fn has_run_out(&self, now: Timestamp) -> bool {
        // Trying too early costs one request, but with paid overage that request is billed.
        let is_misdated =
            is_in_the_future(self.set_at, now) && self.hold.reason != HoldReason::Billing;
        self.hold
            .until
            .is_some_and(|until| until <= now || is_misdated)
    }
}

/// The pause before try number `strikes + 1`.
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

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Window {
    FiveHour,
    Weekly,
}

impl Window {
    pub fn name(self) -> &'static str {
        if self == Self::FiveHour {
            "five-hour"
        } else {
            "weekly"
        }
    }

    pub fn length(self) -> Duration {
        Duration::from_hours(if self == Self::FiveHour { 5 } else { 7 * 24 })
    }
}

/// How much of one of the subscription's windows was used, as the CLI last said.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct QuotaUsage {
    pub window: Window,
    pub percent: f64,
    /// From then on it says nothing.
    pub resets_at: Timestamp,
}
