//! What all parts of a worker share.

use std::collections::HashMap;
use std::rc::Rc;

use crate::config::{Config, Org};
use crate::store::Store;
use crate::tracker::{self, Tracker};

/// Immutable. A reload creates a new instance, and a live run keeps the one that it has.
pub struct Resources {
    pub config: Config,
    pub store: Store,
    /// The trackers, keyed by org name.
    trackers: HashMap<String, Box<dyn Tracker>>,
}

impl Resources {
    pub fn new(config: Config, store: Store) -> Rc<Self> {
        let open = |org: &Org| (org.name.clone(), tracker::open(org, &store));
        let trackers = config.orgs.iter().map(open).collect();
        Rc::new(Self {
            config,
            store,
            trackers,
        })
    }

    /// `org` must belong to this config.
    pub fn tracker(&self, org: &Org) -> &dyn Tracker {
        self.trackers[&org.name].as_ref()
    }
}
