//! What a run cost, at the list prices that the CLI reports.

use std::fmt;
use std::ops::Add;

use serde::{Deserialize, Serialize};

/// The CLI's price for an input token of its default Opus model. Used when the real price is unknown.
const ASSUMED_USD_PER_TOKEN: f64 = 4e-6;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cost {
    /// `None` where only the tokens are known.
    pub usd: Option<f64>,
    pub turns: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
}

/// What a session's transcript says that it used.
#[derive(Debug, Clone, Copy, Default)]
pub struct Transcribed {
    /// The token totals of the session's replies. Replies carry no price.
    pub replies: Cost,
    /// The running total that the CLI last saved.
    pub saved: Option<Cost>,
}

impl Cost {
    /// All tokens expressed as input tokens, using the ratios of the list prices.
    fn weight(&self) -> f64 {
        let Self {
            input_tokens,
            output_tokens,
            cache_read_tokens,
            cache_write_tokens,
            ..
        } = *self;
        input_tokens as f64
            + 5.0 * output_tokens as f64
            + 0.1 * cache_read_tokens as f64
            + 2.0 * cache_write_tokens as f64
    }

    /// The dollars to charge against a budget. An unpriced cost is estimated from its tokens, not taken as free.
    pub fn budgeted(&self) -> f64 {
        self.usd.unwrap_or(self.weight() * ASSUMED_USD_PER_TOKEN)
    }

    /// A session's cost, from what each of its attempts reported.
    ///
    /// Each report is a running total, so only the last one counts. A killed attempt is missing from
    /// every total, so its tokens are priced at the rate of the run's other tokens.
    pub fn of_session(
        reports: &[Option<Self>],
        transcript: impl FnOnce() -> Transcribed,
    ) -> Option<Self> {
        let (mut earlier, mut running) = (Self::default(), None::<Self>);
        for report in reports.iter().flatten() {
            // A total that is lower than the previous one has restarted from zero.
            earlier = earlier
                + running
                    .filter(|running| report.usd < running.usd)
                    .unwrap_or_default();
            running = Some(*report);
        }
        let turns = reports.iter().flatten().map(|report| report.turns).sum();
        let reported = running.map(|running| Self {
            turns,
            ..earlier + running
        });
        if reports.iter().all(Option::is_some) {
            return reported;
        }
        let Transcribed { replies, saved } = transcript();
        let priced = reported
            .into_iter()
            .chain(saved)
            .max_by(|one, other| one.budgeted().total_cmp(&other.budgeted()));
        let cost = match priced {
            Some(priced) if priced.weight() >= replies.weight() => priced,
            Some(priced) if priced.weight() > 0.0 => Self {
                usd: priced
                    .usd
                    .map(|usd| usd * replies.weight() / priced.weight()),
                ..replies
            },
            _ => replies,
        };
        Some(Self {
            turns: turns.max(replies.turns),
            ..cost
        })
        .filter(|cost| *cost != Self::default())
    }

    /// The sum of two sessions' costs. If only one has a price, the other is estimated as it is for a budget.
    pub fn with_another_session(self, other: Self) -> Self {
        let sum = self + other;
        Self {
            usd: sum.usd.map(|_| self.budgeted() + other.budgeted()),
            ..sum
        }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            usd: self.usd.into_iter().chain(other.usd).reduce(f64::add),
            turns: self.turns.saturating_add(other.turns),
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cache_read_tokens: self
                .cache_read_tokens
                .saturating_add(other.cache_read_tokens),
            cache_write_tokens: self
                .cache_write_tokens
                .saturating_add(other.cache_write_tokens),
        }
    }
}

/// The cost line without its `cost: ` prefix. Users' scripts parse it, so the format must not change.
impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let usd = self
            .usd
            .map_or_else(|| "unpriced".to_owned(), |usd| format!("${usd:.4}"));
        let Self {
            turns,
            input_tokens,
            output_tokens,
            cache_read_tokens,
            ..
        } = self;
        write!(
            f,
            "{usd} turns={turns} in={input_tokens} out={output_tokens} cache_read={cache_read_tokens}"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unpriced_session_is_not_free_beside_a_priced_one() {
        let priced = Cost {
            usd: Some(1.0),
            ..Cost::default()
        };
        let unpriced = Cost {
            output_tokens: 100_000,
            ..Cost::default()
        };
        assert!(priced.with_another_session(unpriced).budgeted() > 1.0);
        assert_eq!(unpriced.with_another_session(unpriced).usd, None);
    }
}
