//! What the scheduler's own errands work with, and what a claim comes to.

use std::rc::Rc;

use anyhow::Result;

use super::problems::Problems;
use crate::change::Changes;
use crate::config::Org;
use crate::limits::decision::Refusal;
use crate::limits::holds::Holds;
use crate::model::plan::Want;
use crate::model::run::Run;
use crate::process::parent::Parent;
use crate::run::{Resources, Shutdown};

/// A claim or some pruning. It may wait on a tracker or a child, so it is a task of its own.
pub struct PassContext {
    pub resources: Rc<Resources>,
    pub shutdown: Shutdown,
    /// It is cancelled as soon as the worker is stopping.
    pub parent: Parent,
    pub problems: Problems,
}

impl PassContext {
    pub fn changes<'a>(&'a self, org: &'a Org) -> Changes<'a> {
        let Resources { config, store, .. } = &*self.resources;
        Changes::new(config, store, org, self.parent.clone())
    }

    pub async fn admit(&self, want: Want) -> Result<Result<(), Refusal>> {
        let Resources { config, store, .. } = &*self.resources;
        Holds { config, store }.admit(want, &self.parent).await
    }
}

pub enum ClaimResult {
    /// There was nothing to start.
    Nothing,
    Refused(Refusal),
    /// The run is stored, and holds its lock. A task's text was read for that.
    Reserved {
        run: Box<Run>,
        task_text: Option<String>,
    },
}
