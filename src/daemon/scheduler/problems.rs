//! Logs a problem or a hold once when it begins, rather than on every pass.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use crate::limits::admission;
use crate::limits::decision::Refusal;
use crate::model::hold::HoldReason;
use crate::resources::Resources;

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

const TOPIC: &str = "holds";

pub async fn announce_holds(resources: &Resources, problems: &Problems, refusals: &[Refusal]) {
    let mut holds = HashMap::new();
    for refusal in refusals {
        if let Refusal::Held(hold) = refusal {
            holds.entry(hold.reason.to_string()).or_insert(hold);
        }
    }
    for reason in problems.replace(TOPIC, holds.keys().cloned().collect()) {
        let hold = holds[&reason];
        let text = admission::explain(&resources.config, &Refusal::Held(hold.clone()));
        // A hold that a session reported was logged as an error at the time, and a pause is no error.
        let kept = resources.store.kept_holds().await.unwrap_or_default();
        if hold.reason == HoldReason::Stop || kept.iter().any(|kept| kept.hold == *hold) {
            tracing::info!("{text}");
        } else {
            tracing::error!("{text}");
        }
    }
}
