//! Logging each hold that has turned something away, once for as long as it lasts.

use std::collections::HashMap;

use super::problems::Problems;
use crate::limits::admission;
use crate::limits::decision::Refusal;
use crate::model::hold::HoldReason;
use crate::run::Resources;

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
        // A hold that a session reported had its alert then, and a pause needs none.
        let kept = resources.store.kept_holds().await.unwrap_or_default();
        if hold.reason == HoldReason::Stop || kept.iter().any(|kept| kept.hold == *hold) {
            tracing::info!("{text}");
        } else {
            tracing::error!("{text}");
        }
    }
}
