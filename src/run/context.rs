//! The context that all steps of one run share. It is built once.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Shutdown;
use crate::change::Changes;
use crate::claude::folder::RunFolder;
use crate::config::{Config, Org};
use crate::git::Repositories;
use crate::memory::OrgMemory;
use crate::model::run::Run;
use crate::process::parent::WaitContext;
use crate::resources::Resources;
use crate::store::Store;
use crate::tracker::Tracker;

/// How long each git call may still take after a run is cancelled, so that its diff can be recorded.
pub const GIT_GRACE: Duration = Duration::from_secs(10);

pub struct RunContext<'a> {
    pub resources: &'a Resources,
    pub folder: RunFolder,
    pub parent: &'a WaitContext,
    pub shutdown: &'a Shutdown,
    /// Their git calls get `GIT_GRACE` after a cancellation, so that a cancelled run's work is recorded.
    pub repositories: Rc<Repositories>,
    org_name: String,
    /// `None` if the org was removed from the config. The run's process is still waited for, and its cost
    /// stored.
    org: Option<(&'a Org, &'a dyn Tracker)>,
    /// Whether a stopping worker still finishes this run.
    is_current: Cell<bool>,
}

impl<'a> RunContext<'a> {
    pub fn config(&self) -> &'a Config {
        &self.resources.config
    }

    pub fn store(&self) -> &'a Store {
        &self.resources.store
    }

    pub fn new(
        resources: &'a Resources,
        run: &Run,
        parent: &'a WaitContext,
        shutdown: &'a Shutdown,
    ) -> Self {
        let org = resources.config.find_org(&run.org);
        Self {
            resources,
            folder: RunFolder::of(&resources.config.state, &run.id),
            parent,
            shutdown,
            repositories: Repositories::new(&resources.config, parent.with_grace(GIT_GRACE)).into(),
            org_name: run.org.clone(),
            org: org.map(|org| (org, resources.tracker(org))),
            is_current: Cell::new(false),
        }
    }

    pub fn org(&self) -> Result<&'a Org> {
        Ok(self.org_and_tracker()?.0)
    }

    pub fn tracker(&self) -> Result<&'a dyn Tracker> {
        Ok(self.org_and_tracker()?.1)
    }

    pub fn changes(&self) -> Result<Changes<'a>> {
        let repositories = self.repositories.clone();
        Ok(Changes::among(self.resources, self.org()?, repositories))
    }

    pub fn memory(&self) -> Result<OrgMemory<'a>> {
        let org = self.org()?;
        Ok(OrgMemory {
            resources: self.resources,
            org,
        })
    }

    fn org_and_tracker(&self) -> Result<(&'a Org, &'a dyn Tracker)> {
        self.org.with_context(|| {
            let (name, path) = (&self.org_name, self.resources.config.path.display());
            format!(
                "its org `{name}` is not in {path}; put it back, so that the run can be settled"
            )
        })
    }

    /// Checks the run's folder too, since `cancel` leaves its mark there just before the worker notices.
    pub fn is_cancelled(&self) -> bool {
        self.parent.is_cancelled() || self.folder.is_cancelled()
    }

    /// Marks the run as one that a stopping worker still finishes.
    pub fn make_current(&self) {
        self.is_current.set(true);
    }

    /// Awaits a step that starts no child, and that a stopping worker may therefore abort.
    pub async fn interruptible<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        if self.is_current.get() {
            self.shutdown.with_grace(step).await
        } else {
            self.shutdown.unless_stopping(step).await
        }
    }
}
