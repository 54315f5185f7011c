//! The worker's metrics, in the Prometheus text format.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use strum::VariantNames;

use super::cost::{self, By};
use super::item::ItemKind;
use super::situation::Situation;
use crate::model::hold::HoldReason;
use crate::model::text::printable;

#[derive(Serialize)]
pub struct Metric {
    name: String,
    help: &'static str,
    samples: Vec<Sample>,
}

#[derive(Serialize)]
struct Sample {
    labels: BTreeMap<&'static str, String>,
    value: f64,
}

fn sample<const N: usize>(labels: [(&'static str, &dyn ToString); N], value: f64) -> Sample {
    Sample {
        labels: labels
            .into_iter()
            .map(|(name, value)| (name, value.to_string()))
            .collect(),
        value,
    }
}

fn metric(name: &str, help: &'static str, samples: impl IntoIterator<Item = Sample>) -> Metric {
    Metric {
        name: format!("agent_worker_{name}"),
        help,
        samples: samples.into_iter().collect(),
    }
}

impl Situation<'_> {
    pub async fn metrics(&self) -> Result<Vec<Metric>> {
        let (status, outcomes) = (self.status().await?, self.store().outcome_counts().await?);
        let costs = cost::report(self.resources, By::Org, None, Timestamp::UNIX_EPOCH)
            .await?
            .rows;
        let tokens = costs.iter().flat_map(|cost::CostRow { key, cost, .. }| {
            let counts = [
                ("input", cost.input_tokens),
                ("output", cost.output_tokens),
                ("cache_read", cost.cache_read_tokens),
                ("cache_write", cost.cache_write_tokens),
            ];
            counts.map(|(kind, count)| sample([("org", key), ("kind", &kind)], count as f64))
        });
        let items = |kind: &&str| {
            sample(
                [("kind", kind)],
                status
                    .attention
                    .iter()
                    .filter(|item| item.kind.to_string() == *kind)
                    .count() as f64,
            )
        };
        let held = |reason: &&str| {
            sample(
                [("reason", reason)],
                status
                    .holds
                    .iter()
                    .any(|hold| hold.reason.to_string() == *reason)
                    .into(),
            )
        };
        let tasks = status.queues.iter().flat_map(|(org, queue)| {
            queue
                .iter()
                .map(move |(stage, count)| sample([("org", org), ("stage", stage)], *count as f64))
        });
        let attempted = self.jobs.jobs.iter().filter_map(|job| {
            Some(sample(
                [("name", &job.name)],
                self.timetable.history(&job.name)?.attempted_at.as_second() as f64,
            ))
        });
        Ok(vec![
            metric(
                "up",
                "Whether a worker holds the state folder.",
                [sample([], status.worker.is_some().into())],
            ),
            metric(
                "running",
                "Whether a run's process is alive.",
                [sample([], status.current.is_some().into())],
            ),
            metric(
                "attention_items",
                "Items in the inbox.",
                ItemKind::VARIANTS.iter().map(items),
            ),
            metric(
                "hold",
                "Whether this hold is in force.",
                HoldReason::VARIANTS.iter().map(held),
            ),
            metric("tasks", "Open tasks, as last seen.", tasks),
            metric(
                "runs_total",
                "Closed runs.",
                outcomes.iter().map(|count| {
                    sample(
                        [
                            ("org", &count.org),
                            ("kind", &count.kind),
                            ("outcome", &count.outcome),
                        ],
                        count.runs as f64,
                    )
                }),
            ),
            metric(
                "cost_usd_total",
                "Cost at list prices.",
                costs
                    .iter()
                    .map(|row| sample([("org", &row.key)], row.usd())),
            ),
            metric(
                "unpriced_runs_total",
                "Sessions whose cost is unknown.",
                costs
                    .iter()
                    .map(|row| sample([("org", &row.key)], row.unpriced_runs as f64)),
            ),
            metric("tokens_total", "Tokens used.", tokens),
            metric(
                "quota_used_ratio",
                "The subscription's quota, as last read.",
                status
                    .quota
                    .iter()
                    .map(|reading| sample([("window", &reading.window)], reading.percent / 100.0)),
            ),
            metric(
                "job_last_attempt_timestamp_seconds",
                "When a job was last tried.",
                attempted,
            ),
        ])
    }
}

impl std::fmt::Display for Metric {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            name,
            help,
            samples,
        } = self;
        write!(
            f,
            "# HELP {name} {help}\n# TYPE {name} {}",
            if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            }
        )?;
        for Sample { labels, value } in samples {
            let escaped = |text: &str| {
                printable(text)
                    .replace('\\', "\\\\")
                    .replace('"', "\\\"")
                    .replace('\n', "\\n")
            };
            let labels: Vec<String> = labels
                .iter()
                .map(|(label, text)| format!("{label}=\"{}\"", escaped(text)))
                .collect();
            write!(
                f,
                "\n{name}{} {value}",
                if labels.is_empty() {
                    String::new()
                } else {
                    format!("{{{}}}", labels.join(","))
                }
            )?;
        }
        Ok(())
    }
}
