//! What all parts of a worker share.

use std::collections::HashMap;
use std::rc::Rc;

use crate::config::{Config, Org};
use crate::store::Store;
use crate::tracker::{self, Tracker};

/// It never changes. A reload makes a new one, and a live run goes on with the one that it has.
pub struct Resources {
    pub config: Config,
    pub store: Store,
    /// By the org's name.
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

    /// `org` must be one of this config's.
    pub fn tracker(&self, org: &Org) -> &dyn Tracker {
        self.trackers[&org.name].as_ref()
    }
}
