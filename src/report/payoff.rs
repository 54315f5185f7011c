//! Whether the work is worth its cost: how many tasks were accepted, rejected or closed, and what they cost.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::config::Config;
use crate::model::ids::ClaimKey;
use crate::model::review::Decision;
use crate::resources::Resources;
use crate::store::reviews::Decided;

pub const HEADINGS: [&str; 5] = [
    "At once",
    "After rework",
    "Rejected",
    "Closed",
    "Per accepted",
];

#[derive(Debug, Default, Serialize)]
pub struct PayoffRow {
    pub key: String,
    pub accepted_at_once: u64,
    pub accepted_after_rework: u64,
    pub rejected: u64,
    /// Done with neither an accept nor a reject.
    pub closed: u64,
    /// The total cost of all runs of these tasks.
    pub usd: f64,
    pub unpriced_runs: u64,
    /// The total cost divided by the accepted tasks, so it includes the cost of those that were not accepted.
    pub usd_per_accepted: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Payoff {
    /// A task counts for the model of its last run.
    pub by_model: Vec<PayoffRow>,
    pub by_workplace: Vec<PayoffRow>,
}

impl PayoffRow {
    fn add(&mut self, task: &Decided) {
        match task.decision {
            Decision::Accepted if task.runs == 1 => self.accepted_at_once += 1,
            Decision::Accepted => self.accepted_after_rework += 1,
            Decision::Rejected | Decision::Discarded => self.rejected += 1,
            Decision::Closed => self.closed += 1,
        }
        self.usd += task.usd.unwrap_or_default();
        self.unpriced_runs += task.runs - task.priced_runs;
        let accepted = self.accepted_at_once + self.accepted_after_rework;
        self.usd_per_accepted = (accepted > 0).then(|| self.usd / accepted as f64);
    }

    /// The row's cells, in the order of [`HEADINGS`].
    pub fn cells(&self) -> [String; 5] {
        let at_least = if self.unpriced_runs > 0 { "over " } else { "" };
        let price = self
            .usd_per_accepted
            .map_or_else(|| "-".to_owned(), |usd| format!("{at_least}${usd:.2}"));
        [
            self.accepted_at_once.to_string(),
            self.accepted_after_rework.to_string(),
            self.rejected.to_string(),
            self.closed.to_string(),
            price,
        ]
    }
}

impl Payoff {
    pub async fn read(resources: &Resources, org: Option<&str>, since: Timestamp) -> Result<Self> {
        // Only a task's last decision counts.
        let decided = resources.store.decided_since(org, since).await?.into_iter();
        let tasks: BTreeMap<ClaimKey, Decided> =
            decided.map(|task| (task.claim_key.clone(), task)).collect();
        let summed = |key_of: &mut dyn FnMut(&Decided) -> String| {
            let mut rows: BTreeMap<String, PayoffRow> = BTreeMap::new();
            for task in tasks.values() {
                rows.entry(key_of(task)).or_default().add(task);
            }
            rows.into_iter()
                .map(|(key, row)| PayoffRow { key, ..row })
                .collect()
        };
        let mut names = BTreeMap::new();
        let mut workplace = |task: &Decided| {
            let name = names
                .entry(task.workplace.clone())
                .or_insert_with(|| workplace_name(&resources.config, task));
            name.clone()
        };
        Ok(Self {
            by_model: summed(&mut |task| {
                task.model.clone().unwrap_or_else(|| "unknown".to_owned())
            }),
            by_workplace: summed(&mut workplace),
        })
    }

    /// The tables, each with the name of its grouping. Empty if no task has been decided on.
    pub fn tables(&self) -> impl Iterator<Item = (&'static str, &[PayoffRow])> {
        let tables = [
            ("Model", &self.by_model[..]),
            ("Workplace", &self.by_workplace[..]),
        ];
        tables.into_iter().filter(|(_, rows)| !rows.is_empty())
    }
}

fn workplace_name(config: &Config, task: &Decided) -> String {
    let name = config
        .find_org(&task.org)
        .and_then(|org| config.workplace_name(org, &task.workplace));
    match name {
        Some(name) if config.orgs.len() > 1 => format!("{}/{name}", task.org),
        Some(name) => name,
        None => task.workplace.display().to_string(),
    }
}
