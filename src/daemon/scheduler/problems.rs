//! Logs a problem once when it begins, rather than on every pass.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

/// The problems that have been logged, by topic.
#[derive(Clone, Default)]
pub struct Problems(Rc<RefCell<HashMap<String, BTreeSet<String>>>>);

impl Problems {
    /// Replaces the topic's problems with `present`, and returns the new ones.
    pub fn replace(&self, topic: &str, present: BTreeSet<String>) -> Vec<String> {
        let mut topics = self.0.borrow_mut();
        let known = topics.entry(topic.to_owned()).or_default();
        let new = present.difference(known).cloned().collect();
        *known = present;
        new
    }

    /// Like [`Self::replace`], but logs a warning for each new problem.
    pub fn warn(&self, topic: &str, present: BTreeSet<String>) {
        for message in self.replace(topic, present) {
            tracing::warn!("{message}");
        }
    }

    /// Adds a problem to the topic. Returns `true` if it is new.
    pub fn add(&self, topic: &str, message: &str) -> bool {
        let mut topics = self.0.borrow_mut();
        topics
            .entry(topic.to_owned())
            .or_default()
            .insert(message.to_owned())
    }
}
