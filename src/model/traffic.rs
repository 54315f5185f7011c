//! The hosts that a sandbox's children reached, and those that they were refused.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::network::HostDenial;

/// Of each list in [`Traffic`], since a child can make up any number of names.
const MAX_LISTED_HOSTS: usize = 30;

/// The hosts that children asked for, each as `sandbox.hosts` would name it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    pub reached: BTreeSet<String>,
    pub refused: BTreeSet<String>,
    /// Why, for each that was refused.
    denials: BTreeMap<String, HostDenial>,
    /// Whether there were more than are listed.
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

    /// Each with its cure.
    pub fn refusals(&self) -> String {
        let each: Vec<String> = self
            .denials
            .iter()
            .map(|(entry, denial)| denial.explain(entry))
            .collect();
        each.join(", ")
    }

    /// After the words for a failure, which they may explain. Empty if there were none.
    pub fn refusals_as_an_aside(&self) -> String {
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
