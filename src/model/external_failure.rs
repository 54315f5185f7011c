//! ExternalFailures are failures that are not the task's fault. This is the one exhaustive table of responses to them.
//!
//! A session that fails at its task is not an external failure. Its run is journaled and handed to Review, with no retry.

use std::time::Duration;

use jiff::Timestamp;

use super::clock::backoff;
use super::hold::{Hold, HoldReason};
use super::run::Outcome;

/// No subscription window is longer than this, so a later reset time must be wrong.
const MAX_RESET: Duration = Duration::from_hours(8 * 24);
const FIRST_LIMIT_PAUSE: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExternalFailure {
    UsageLimit {
        resets_at: Option<Timestamp>,
    },
    Overage {
        resets_at: Option<Timestamp>,
    },
    /// The session was billed per use.
    Billing,
    Login,
    ClaudeUnavailable,
    /// bubblewrap failed, so the session never ran.
    NoSandbox,
    Stall,
    ApiFailure,
    /// The session's keeper was killed, or its output could not be saved.
    Vanished,
    /// The CLI has nothing to resume, since the last attempt ended before it had saved anything.
    NoConversation,
    /// The worktree could not be made, or its `setup` failed.
    BrokenWorkplace,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recovery {
    /// Nothing was done, so the task goes back to Ready and a job keeps its slot.
    Undo,
    /// Resume once the hold has lifted. This does not count against `max_resumes`.
    AwaitHold,
    Resume {
        pause: bool,
    },
    StartAfresh,
    GiveUp(Outcome),
}

/// How far a run has got.
#[derive(Debug, Clone, Copy)]
pub struct RunProgress {
    pub worked: bool,
    pub has_resumes_left: bool,
}

impl ExternalFailure {
    pub fn response(
        self,
        RunProgress {
            worked,
            has_resumes_left,
        }: RunProgress,
    ) -> Recovery {
        let resume = |pause, outcome| {
            if has_resumes_left {
                Recovery::Resume { pause }
            } else {
                Recovery::GiveUp(outcome)
            }
        };
        match self {
            Self::UsageLimit { .. }
            | Self::Overage { .. }
            | Self::Billing
            | Self::Login
            | Self::ClaudeUnavailable
            | Self::NoSandbox => {
                if worked {
                    Recovery::AwaitHold
                } else {
                    Recovery::Undo
                }
            }
            Self::Stall => resume(true, Outcome::Stalled),
            Self::ApiFailure => resume(true, Outcome::Failed),
            Self::Vanished => resume(false, Outcome::Lost),
            Self::NoConversation if worked => Recovery::GiveUp(Outcome::Lost),
            Self::NoConversation => Recovery::StartAfresh,
            Self::BrokenWorkplace => Recovery::Undo,
        }
    }

    pub fn hold_reason(self, progress: RunProgress) -> Option<HoldReason> {
        match self {
            Self::UsageLimit { .. } => Some(HoldReason::UsageLimit),
            Self::Overage { .. } | Self::Billing => Some(HoldReason::Billing),
            Self::Login => Some(HoldReason::Login),
            Self::ClaudeUnavailable => Some(HoldReason::ClaudeUnavailable),
            Self::NoSandbox => Some(HoldReason::Sandbox),
            // An outage that outlasts one task's resumes must not fail the whole queue.
            Self::ApiFailure => {
                (!progress.has_resumes_left).then_some(HoldReason::ClaudeUnavailable)
            }
            Self::Stall | Self::Vanished | Self::NoConversation | Self::BrokenWorkplace => None,
        }
    }

    /// Builds the hold for this external failure. `strikes` is how many times in a row it was set before.
    pub fn hold(
        self,
        reason: HoldReason,
        detail: String,
        strikes: u32,
        first_probe: Duration,
        now: Timestamp,
    ) -> Hold {
        let until = match self {
            Self::UsageLimit { resets_at } | Self::Overage { resets_at } => Some(match resets_at {
                Some(time) if time > now => time.min(now + MAX_RESET),
                _ => now + backoff(FIRST_LIMIT_PAUSE, strikes),
            }),
            Self::Billing => None,
            _ => Some(now + backoff(first_probe, strikes)),
        };
        Hold {
            reason,
            until,
            detail,
        }
    }
}
