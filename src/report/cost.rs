//! What the sessions cost, summed.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::history::Sum;
use crate::model::cost::Cost;
use crate::model::text::counted;
use crate::resources::Resources;

pub const LIST_PRICES: &str =
    "Dollars are list prices, as the CLI reports them. A subscription is not billed by them.";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, strum::Display, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum By {
    Day,
    Org,
    Job,
    Task,
    Model,
    Worker,
}

#[derive(Debug, Default, Serialize)]
pub struct CostRow {
    pub key: String,
    pub runs: u64,
    /// How many of `runs` have an unknown cost, and so are not counted in `usd`.
    pub unpriced_runs: u64,
    #[serde(flatten)]
    pub cost: Cost,
    /// The share of input tokens that was read from the cache.
    pub cache_hit_share: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct CostReport {
    pub by: By,
    pub since: Timestamp,
    /// Sorted by date for `By::Day`, and otherwise by cost, highest first.
    pub rows: Vec<CostRow>,
    pub total: CostRow,
    pub note: &'static str,
}

impl CostRow {
    fn add(&mut self, sum: &Sum) {
        (self.runs, self.unpriced_runs, self.cost) = (
            self.runs + sum.runs,
            self.unpriced_runs + sum.runs - sum.priced_runs,
            self.cost + sum.cost,
        );
        let Cost {
            input_tokens,
            cache_read_tokens,
            cache_write_tokens,
            ..
        } = self.cost;
        let input = input_tokens as f64 + cache_read_tokens as f64 + cache_write_tokens as f64;
        self.cache_hit_share = (input > 0.0).then(|| cache_read_tokens as f64 / input);
    }

    pub fn usd(&self) -> f64 {
        self.cost.usd.unwrap_or_default()
    }

    /// As in `$1.20 in 3 sessions, 1 of them unpriced`.
    pub fn worded(&self) -> String {
        let unpriced = if self.unpriced_runs > 0 {
            format!(", {} of them unpriced", self.unpriced_runs)
        } else {
            String::new()
        };
        format!(
            "${:.2} in {}{unpriced}",
            self.usd(),
            counted(self.runs as usize, "session")
        )
    }
}

pub async fn report(
    resources: &Resources,
    by: By,
    org: Option<&str>,
    since: Timestamp,
) -> Result<CostReport> {
    let (zone, now) = (resources.config.zone(), Timestamp::now());
    // The store groups days by a fixed UTC offset, so query each period between clock changes separately.
    let changes = zone
        .following(since)
        .map(|change| change.timestamp())
        .take_while(|time| by == By::Day && *time < now);
    let bounds: Vec<Timestamp> = [since]
        .into_iter()
        .chain(changes)
        .chain([Timestamp::MAX])
        .collect();
    let (mut rows, mut total) = (
        BTreeMap::<String, CostRow>::new(),
        CostRow {
            key: "total".to_owned(),
            ..CostRow::default()
        },
    );
    for span in bounds.windows(2) {
        let offset_ms = i64::from(zone.to_offset(span[0]).seconds()) * 1000;
        for sum in resources
            .store
            .cost_sums(&by.to_string(), org, span[0]..span[1], offset_ms)
            .await?
        {
            let key = match by {
                By::Day => date(&sum.key).unwrap_or_default(),
                By::Worker if sum.key.is_empty() => resources
                    .config
                    .identity
                    .clone()
                    .unwrap_or_else(|| "worker".to_owned()),
                _ => sum.key.clone(),
            };
            rows.entry(key.clone())
                .or_insert_with(|| CostRow {
                    key,
                    ..CostRow::default()
                })
                .add(&sum);
            total.add(&sum);
        }
    }
    let mut rows: Vec<CostRow> = rows.into_values().collect();
    if by != By::Day {
        rows.sort_by(|one, other| other.usd().total_cmp(&one.usd()));
    }
    Ok(CostReport {
        by,
        since,
        rows,
        total,
        note: LIST_PRICES,
    })
}

fn date(day_number: &str) -> Option<String> {
    Some(
        TimeZone::UTC
            .to_datetime(Timestamp::from_second(day_number.parse::<i64>().ok()? * 86_400).ok()?)
            .date()
            .to_string(),
    )
}
