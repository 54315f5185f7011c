//! Holds: why no session may start, and what lifts that.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::clock::is_in_the_future;

/// The longest delay between retries.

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
    /// When the hold lifts by itself or, for a probed hold, when the next probe is due.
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

    /// Whether only a successful probe lifts this hold.
    pub fn is_probed(&self) -> bool {
        matches!(
            self.reason,
            HoldReason::Sandbox | HoldReason::Login | HoldReason::ClaudeUnavailable
        )
    }

    /// Whether waiting alone will not lift this hold.
    pub fn needs_a_person(&self) -> bool {
        self.until.is_none() || self.is_probed()
    }

    /// Whether this hold means that something is broken. Other holds come from a limit or from the operator's pause.
    pub fn is_a_fault(&self) -> bool {
        self.needs_a_person() && self.reason != HoldReason::Stop
    }
}

/// A stored hold, set by what a session reported. Other holds are recomputed from the current facts each time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeptHold {
    pub hold: Hold,
    /// How many times in a row the hold was set. The count survives the hold being lifted, until a session goes well.
    pub strikes: u32,
    pub lifted: bool,
    /// A fingerprint of the login and the CLI, so that a change to either triggers a probe at once.
    pub setup: u32,
    #[serde(default)]
    pub set_at: Timestamp,
    /// The model that a probe must reach.
    #[serde(default)]
    pub model: ModelChoice,
}

/// The model that a probe asks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelChoice {
    #[default]
    Smallest,
    /// The value of `task.model`. `None` leaves the choice to the CLI.
    Configured(Option<String>),
}

impl KeptHold {
    pub fn is_in_force(&self, now: Timestamp) -> bool {
        !self.lifted && (self.hold.is_probed() || !self.has_run_out(now))
    }

    /// Whether the hold's `until` has passed, or was computed before the clock was set back.
    pub fn has_run_out(&self, now: Timestamp) -> bool {
        // Trying too early costs one request, but with paid overage that request is billed.
        let is_misdated =
            is_in_the_future(self.set_at, now) && self.hold.reason != HoldReason::Billing;
        self.hold
            .until
            .is_some_and(|until| until <= now || is_misdated)
    }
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
    /// When the window resets. After that, `percent` is out of date.
    pub resets_at: Timestamp,
}
