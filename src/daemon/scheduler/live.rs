//! Tracks the runs that have a runner, and forwards cancellation requests to them.

use std::collections::HashMap;

use anyhow::Result;

use super::pass::PassContext;
use crate::claude::folder::RunFolder;
use crate::model::run::Run;
use crate::process::parent::WaitContext;
use crate::resources::Resources;

struct LiveRun {
    /// The run as it was when its runner started.
    run: Run,
    parent: WaitContext,
}

/// The live runs, keyed by run id.
#[derive(Default)]
pub struct LiveRuns(HashMap<String, LiveRun>);

impl LiveRuns {
    pub fn add(&mut self, resources: &Resources, run: &Run, parent: &WaitContext) {
        if folder_of(resources, run).is_cancelled() {
            parent.cancel();
        }
        let live = LiveRun {
            run: run.clone(),
            parent: parent.clone(),
        };
        self.0.insert(run.id.clone(), live);
    }

    pub fn remove(&mut self, run_id: &str) {
        self.0.remove(run_id);
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.0.values().map(|live| &live.run)
    }

    /// Forwards each cancellation request. Returns the abandoned runs that still have a process.
    pub async fn follow_cancellations(&self, resources: &Resources) -> Result<Vec<Run>> {
        for live in self.0.values() {
            if folder_of(resources, &live.run).is_cancelled() {
                live.parent.cancel();
            }
        }
        // Requests made at another worker arrive through the store.
        let store = &resources.store;
        let mut abandoned = Vec::new();
        for id in store.cancellations().await? {
            if let Some(live) = self.0.get(&id) {
                live.parent.cancel();
            }
            if let Some(run) = store.run(&id).await? {
                let folder = folder_of(resources, &run);
                folder.cancel()?;
                if run.attempts.abandoned && folder.live_children().next().is_some() {
                    // The request stays until the process has ended, so that a restart waits too.
                    abandoned.push(run);
                    continue;
                }
            }
            store.drop_cancellation(&id).await?;
        }
        Ok(abandoned)
    }
}

fn folder_of(resources: &Resources, run: &Run) -> RunFolder {
    RunFolder::of(&resources.config.state, &run.id)
}

/// Waits for an abandoned run's processes to end. Nothing else keeps a second session from starting meanwhile.
pub async fn await_abandoned(pass_context: &PassContext, run: &Run) -> Result<()> {
    let Resources { config, store, .. } = &*pass_context.resources;
    tracing::warn!(
        "run {} was abandoned, so its process is ended",
        run.short_id()
    );
    for child in RunFolder::of(&config.state, &run.id).live_children() {
        child.wait(&run.id, &pass_context.parent).await?;
    }
    store.drop_cancellation(&run.id).await
}
