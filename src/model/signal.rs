//! Signals: standing guidance that fades.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::text::one_line;

pub const MAX_SIGNAL_CHARS: usize = 500;
const MAX_LINE_BYTES: usize = 2000;

/// In the order in which a session is told them.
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
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SignalKind {
    /// A rule; it never fades
    Decree,
    /// Something to steer away from; it fades over 60 days
    Redirect,
    /// Where attention should go; it fades over 30 days
    Focus,
    /// Something that has worked; it fades over 90 days
    Pattern,
    /// A way of working; it never fades
    Philosophy,
}

#[derive(Debug, Clone)]
pub struct Signal {
    pub id: i64,
    pub kind: SignalKind,
    pub text: String,
    /// The initial strength, before any fading.
    pub strength: f64,
    pub created_at: Timestamp,
}

impl Signal {
    /// The fraction of the signal's lifetime that is left, and that lifetime in days. `None` if it never fades.
    fn fading(&self, now: Timestamp) -> Option<(f64, f64)> {
        let life = match self.kind {
            SignalKind::Decree | SignalKind::Philosophy => return None,
            SignalKind::Focus => 30.0,
            SignalKind::Redirect => 60.0,
            SignalKind::Pattern => 90.0,
        };
        Some((
            (1.0 - now.duration_since(self.created_at).as_secs_f64() / 86_400.0 / life)
                .clamp(0.0, 1.0),
            life,
        ))
    }

    /// The strength at `now`. It decays linearly.
    pub fn strength_at(&self, now: Timestamp) -> f64 {
        self.strength * self.fading(now).map_or(1.0, |(share, _)| share)
    }

    pub fn days_left(&self, now: Timestamp) -> Option<u32> {
        self.fading(now)
            .map(|(share, life)| (share * life).ceil() as u32)
    }

    pub fn is_live(&self, now: Timestamp) -> bool {
        self.strength_at(now) > 0.0
    }

    pub fn worded(&self) -> String {
        format!("[{}] {}", self.kind, one_line(&self.text, MAX_SIGNAL_CHARS))
    }
}

/// The live signals as one line, sorted by kind and then by strength. Those that do not fit are only counted.
pub fn condense(signals: &[Signal], now: Timestamp) -> Option<String> {
    let mut live: Vec<&Signal> = signals
        .iter()
        .filter(|signal| signal.is_live(now))
        .collect();
    live.sort_by(|a, b| {
        a.kind
            .cmp(&b.kind)
            .then(b.strength_at(now).total_cmp(&a.strength_at(now)))
    });
    let mut line = "Standing guidance from the operator:".to_owned();
    for (index, signal) in live.iter().enumerate() {
        if index > 0 && line.len() + signal.worded().len() > MAX_LINE_BYTES {
            return Some(format!("{line} (and {} more)", live.len() - index));
        }
        line = format!("{line} {}", signal.worded());
    }
    Some(line).filter(|_| !live.is_empty())
}
