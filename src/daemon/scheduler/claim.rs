//! The context for the scheduler's own work, and the result of a claim.

use std::rc::Rc;

use anyhow::Result;

use super::problems::Problems;
use crate::change::Changes;
use crate::config::Org;
use crate::limits::decision::Refusal;
use crate::limits::holds;
use crate::model::plan::Want;
use crate::model::run::Run;
use crate::process::parent::WaitContext;
use crate::resources::Resources;
use crate::run::Shutdown;

/// The context for a claim or for pruning. Either may wait on a tracker or a child, so each is a tokio task.
pub struct PassContext {
    pub resources: Rc<Resources>,
    pub shutdown: Shutdown,
    /// Cancelled as soon as the worker begins to stop.
    pub parent: WaitContext,
    pub problems: Problems,
}

impl PassContext {
    pub fn changes<'a>(&'a self, org: &'a Org) -> Changes<'a> {
        Changes::new(&self.resources, org, self.parent.clone())
    }

    pub async fn admit(&self, want: Want) -> Result<Result<(), Refusal>> {
        holds::admit(&self.resources, want, &self.parent).await
    }
}

pub enum ClaimResult {
    /// There was nothing to start.
    Nothing,
    Refused(Refusal),
    /// The run is stored and holds its lock. For a task, `task_text` is the text read for the claim.
    Reserved {
        run: Box<Run>,
        task_text: Option<String>,
    },
}
