//! Removing old run folders and finished worktrees. The runs' rows, and with them the cost history, stay.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Result;

use super::Worker;
use crate::checkout::worktree::Worktree;
use crate::config::Org;
use crate::model::run::Kind;
use crate::model::task::Stage;
use crate::process::environment::Environment;
use crate::session::folder::RunFolder;

/// A job that runs every minute would otherwise leave tens of thousands of folders.
const KEPT_PER_JOB: u32 = 200;

impl Worker {
    pub(super) async fn prune(&self) {
        // A store that cannot be read has been reported by the pass.
        let Ok(open_runs) = self.store.open_runs().await else { return };
        self.retire_worktrees(|_| true).await;
        for entry in fs::read_dir(self.config.state.runs()).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let age =
                entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > self.config.keep_runs)
                && uuid::Uuid::try_parse(&name).is_ok()
                && !open_runs.iter().any(|run| run.id == name)
                && !self.is_awaited(&name).await
            {
                remove(&entry.path());
            }
        }
    }

    /// Whether the run is of a task that is not Done, or of which that cannot be told.
    async fn is_awaited(&self, id: &str) -> bool {
        match self.store.run(id).await {
            Ok(Some(run)) if run.kind == Kind::Task => match self.config.find_org(&run.org) {
                Some(org) => !matches!(self.stage(org, &run.subject).await, Ok(None | Some(Stage::Done))),
                None => true,
            },
            found => found.is_err(),
        }
    }

    async fn stage(&self, org: &Org, task: &str) -> Result<Option<Stage>> {
        Ok(self.step(false, self.tracker(org).task(task)).await?.map(|task| task.status))
    }

    pub(super) async fn retire_worktrees(&self, of: impl Fn(&Org) -> bool) {
        for org in self.config.orgs.iter().filter(|org| of(org)) {
            let mut complaints = BTreeSet::new();
            for worktree in Worktree::all(&self.config.state.worktrees(&org.name)) {
                let is_free = self
                    .store
                    .open_runs()
                    .await
                    .is_ok_and(|open| !open.iter().any(|run| run.is_of_task(&org.name, &worktree.task)));
                if !is_free || !matches!(self.stage(org, &worktree.task).await, Ok(Some(Stage::Done))) {
                    continue;
                }
                match worktree
                    .retire(
                        &self.config.state.patches(&org.name),
                        &Environment::new(&self.config),
                        &self.watchdog.parent(),
                    )
                    .await
                {
                    Ok(patch) => patch.iter().for_each(|patch| {
                        tracing::info!("the worktree of task {} is now {}", worktree.task, patch.display())
                    }),
                    Err(error) => {
                        _ = complaints.insert(format!("the worktree {} is kept: {error:#}", worktree.path.display()))
                    }
                }
            }
            self.warn_once(&format!("worktrees of {}", org.name), complaints);
        }
    }

    pub(super) async fn prune_job(&self, name: &str) -> Result<()> {
        if let Some(id) = self.store.job_run_before(name, KEPT_PER_JOB).await? {
            remove(RunFolder::of(&self.config.state, &id).path());
        }
        Ok(())
    }
}

fn remove(folder: &Path) {
    if let Err(error) = fs::remove_dir_all(folder)
        && folder.exists()
    {
        tracing::warn!("cannot remove the old run folder {}: {error}", folder.display());
    }
}
