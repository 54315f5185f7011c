//! The config, the store and the trackers, which nearly every command and step needs together.

use std::cell::OnceCell;
use std::collections::HashMap;

use crate::config::{Config, Org};
use crate::model::control::{self, Control, Wording};
use crate::store::Store;
use crate::tracker::{self, Tracker};

/// Immutable. The daemon makes a new one at a reload, and a live run keeps the one that it has.
pub struct Resources {
    pub config: Config,
    pub store: Store,
    /// How messages name the controls that they advise.
    pub wording: Wording,
    /// The trackers by org name, each opened on its first use.
    trackers: HashMap<String, OnceCell<Box<dyn Tracker>>>,
}

impl Resources {
    pub fn new(config: Config, store: Store) -> Self {
        let names = config.orgs.iter().map(|org| org.name.clone());
        let trackers = names.map(|name| (name, OnceCell::new())).collect();
        Self {
            config,
            store,
            wording: control::as_command,
            trackers,
        }
    }

    pub fn control(&self, control: Control<'_>) -> String {
        (self.wording)(control)
    }

    /// `org` must belong to this config.
    pub fn tracker(&self, org: &Org) -> &dyn Tracker {
        let open = || tracker::open(org, &self.store);
        self.trackers[&org.name].get_or_init(open).as_ref()
    }
}
