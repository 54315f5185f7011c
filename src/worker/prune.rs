//! Removing old run folders. The runs' rows, and with them the cost history, stay.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::Worker;
use crate::session::folder::RunFolder;

/// A job that runs every minute would otherwise leave tens of thousands of folders.
const KEPT_PER_JOB: u32 = 200;

impl Worker {
    pub async fn prune(&self) {
        // A store that cannot be read has been reported by the pass.
        let Ok(open_runs) = self.store.open_runs().await else { return };
        for entry in fs::read_dir(self.config.state.runs()).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let age =
                entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > self.config.keep_runs)
                && uuid::Uuid::try_parse(&name).is_ok()
                && !open_runs.iter().any(|run| run.id == name)
            {
                remove(&entry.path());
            }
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
