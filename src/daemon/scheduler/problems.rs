//! Logging a problem when it begins, and not again at each pass for as long as it lasts.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

/// The problems that have been logged, by topic.
#[derive(Clone, Default)]
pub struct Problems(Rc<RefCell<HashMap<String, BTreeSet<String>>>>);

impl Problems {
    /// Makes `present` the topic's problems, and returns those of them that are new.
    pub fn replace(&self, topic: &str, present: BTreeSet<String>) -> Vec<String> {
        let mut topics = self.0.borrow_mut();
        let known = topics.entry(topic.to_owned()).or_default();
        let new = present.difference(known).cloned().collect();
        *known = present;
        new
    }

    /// As [`Self::replace`], with a warning for each new one.
    pub fn warn(&self, topic: &str, present: BTreeSet<String>) {
        for message in self.replace(topic, present) {
            tracing::warn!("{message}");
        }
    }

    /// Adds one to the topic's problems. `true` if it is new.
    pub fn add(&self, topic: &str, message: &str) -> bool {
        let mut topics = self.0.borrow_mut();
        topics
            .entry(topic.to_owned())
            .or_default()
            .insert(message.to_owned())
    }
}
