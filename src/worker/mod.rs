//! The loop, and the I/O around the lifecycle's decisions.

pub mod control;
mod drive;
mod launch;
pub mod log;
mod pass;
pub mod preview;
mod progress;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};

use self::control::Control;
pub use self::pass::Pass;
use crate::config::{Config, Org};
use crate::model::run::Run;
use crate::store::Store;
use crate::tracker::{self, Tracker};

pub struct Worker {
    config: Config,
    store: Store,
    trackers: HashMap<String, Box<dyn Tracker>>,
    control: Control,
    /// Whether a person is watching, who would like to see progress.
    attended: bool,
    /// The standing problems already logged, by topic.
    warned: RefCell<HashMap<String, BTreeSet<String>>>,
}

impl Worker {
    pub fn new(config: Config, store: Store, control: Control, attended: bool) -> Self {
        let trackers = config.orgs.iter().map(|org| (org.name.clone(), tracker::open(org, &store))).collect();
        Self { config, store, trackers, control, attended, warned: RefCell::default() }
    }

    fn tracker(&self, org: &Org) -> &dyn Tracker {
        self.trackers[&org.name].as_ref()
    }

    fn org_of(&self, run: &Run) -> Result<&Org> {
        self.config.find_org(&run.org).with_context(|| {
            format!(
                "its org `{}` is not in {}; put it back, so that the run can be settled",
                run.org,
                self.config.path.display()
            )
        })
    }
}
