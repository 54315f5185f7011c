//! An org's memory: passes what earlier sessions learned on to the next one. Maintaining it costs no tokens.

mod excerpt;
mod external;
mod fate;
pub mod health;
mod index;
mod layer;
mod loops;
mod mirror;
mod ranking;
pub mod recall;
mod sessions;
mod signals;
mod sweep;
mod waste;
mod words;

use crate::config::{Config, Org};
use crate::resources::Resources;
use crate::store::Store;
use crate::tracker::Tracker;

/// One org's memory.
pub struct OrgMemory<'a> {
    pub resources: &'a Resources,
    pub org: &'a Org,
}

impl OrgMemory<'_> {
    pub fn config(&self) -> &Config {
        &self.resources.config
    }

    pub fn store(&self) -> &Store {
        &self.resources.store
    }

    pub fn tracker(&self) -> &dyn Tracker {
        self.resources.tracker(self.org)
    }
}
