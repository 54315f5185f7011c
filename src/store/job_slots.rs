//! How a run's row identifies the slot of its job.

use super::{Statement, sql};
use crate::model::ids::ClaimKey;
use crate::model::run::Run;

/// The owner of a slot that the whole fleet shares.
pub const FLEET: &str = "*";

pub fn claim_key(worker: &str, job: &str) -> ClaimKey {
    format!("job:{worker}:{job}").into()
}

/// The owner of the `jobs` row that holds the run's slot: a worker's name, or `FLEET`.
pub fn owner_of_slot(run: &Run) -> &str {
    let is_shared = run.claim_key == claim_key(FLEET, &run.subject);
    if is_shared {
        FLEET
    } else {
        run.worker.as_deref().unwrap_or_default()
    }
}

/// Gives the run's slot back.
pub fn reopening(run: &Run) -> Statement {
    sql!(
        "UPDATE jobs SET undone = 1 WHERE worker = $1 AND name = $2",
        owner_of_slot(run),
        run.subject
    )
}
