//! Logs each hold that has kept something from starting, once per hold rather than once per pass.

use std::collections::HashMap;

use super::problems::Problems;
use crate::limits::admission;
use crate::limits::decision::Refusal;
use crate::model::hold::HoldReason;
use crate::resources::Resources;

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
