//! The hosts that a sandbox's child processes reached, and those that the sandbox refused.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::network::HostDenial;

/// The limit on each list in [`Traffic`], since a child can make up any number of names.
const MAX_LISTED_HOSTS: usize = 30;

/// The hosts that child processes asked for, each written as a `sandbox.hosts` entry.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    pub reached: BTreeSet<String>,
    pub refused: BTreeSet<String>,
    /// The reason for each refusal.
    denials: BTreeMap<String, HostDenial>,
    /// Whether a list was truncated.
    pub is_cut: bool,
}

impl Traffic {
    pub fn note_reached(&mut self, entry: String) {
        if self.reached.len() < MAX_LISTED_HOSTS {
            self.reached.insert(entry);
        } else {
            self.is_cut |= !self.reached.contains(&entry);
        }
    }

    pub fn note_refused(&mut self, entry: String, denial: HostDenial) {
        if self.refused.len() < MAX_LISTED_HOSTS {
            self.refused.insert(entry.clone());
            self.denials.insert(entry, denial);
        } else {
            self.is_cut |= !self.refused.contains(&entry);
        }
    }

    /// Lists the refused hosts, each with how to allow it.
    pub fn refusals(&self) -> String {
        let each: Vec<String> = self
            .denials
            .iter()
            .map(|(entry, denial)| denial.explain(entry))
            .collect();
        each.join(", ")
    }

    /// The refusals as a suffix for a failure message, since they may explain the failure. Empty if there were none.
    pub fn refusals_suffix(&self) -> String {
        if self.refused.is_empty() {
            return String::new();
        }
        format!(" after the sandbox refused {}", self.refusals())
    }

    pub fn add(&mut self, other: Self) {
        self.is_cut |= other.is_cut;
        for entry in other.reached {
            self.note_reached(entry);
        }
        for (entry, denial) in other.denials {
            self.note_refused(entry, denial);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_names_crowds_out_no_refusal() {
        let mut traffic = Traffic::default();
        (0..1000).for_each(|number| traffic.note_reached(format!("{number}.test")));
        traffic.note_refused("example.com".to_owned(), HostDenial::NotListed);
        assert_eq!(
            (traffic.reached.len(), traffic.refused.len()),
            (MAX_LISTED_HOSTS, 1)
        );
        assert!(traffic.is_cut);
    }
}
