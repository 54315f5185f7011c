//! The snapshots of the repositories that a run is given, from which its diff is made.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::context::RunContext;
use crate::checkout::snapshot::Snapshot;
use crate::checkout::{Git, Repository};
use crate::contract::inspection::Comparison;
use crate::model::run::Run;
use crate::process::environment::Environment;

/// How long each call of git may still take for a run that is cancelled, whose diff is wanted too.
const GIT_GRACE: Duration = Duration::from_secs(10);

/// One of a run's repositories.
pub struct Place {
    pub top: PathBuf,
    /// Among the run's folders. Its own is the first.
    position: usize,
}

pub fn places(context: &RunContext<'_>, run: &Run) -> Vec<Place> {
    let top = run
        .folder()
        .canonicalize()
        .ok()
        .and_then(|folder| context.config.repository_of(&folder));
    top.map(|top| Place { top, position: 0 })
        .into_iter()
        .collect()
}

/// Before the first attempt. A run can do without its diff.
pub async fn take(context: &RunContext<'_>, run: &Run) {
    for place in places(context, run) {
        if let Err(error) = place.take(context).await {
            tracing::warn!(
                "run {} will have no diff of {}: {error:#}",
                run.short_id(),
                place.top.display()
            );
        }
    }
}

impl Place {
    async fn open(&self, context: &RunContext<'_>) -> Result<Repository> {
        let environment = Environment::new(context.config);
        let git = Git::new(
            &self.top,
            &environment,
            &context.parent.with_grace(GIT_GRACE),
        );
        Repository::open(git, &context.config.state).await
    }

    async fn take(&self, context: &RunContext<'_>) -> Result<()> {
        let repository = self.open(context).await?;
        Snapshot::take(&repository, None)
            .await?
            .save(&context.folder.snapshot(self.position))
    }

    async fn start(&self, context: &RunContext<'_>, repository: &Repository) -> Result<Snapshot> {
        let start = Snapshot::open(repository, &context.folder.snapshot(self.position)).await?;
        start.context("no snapshot could be taken before the run")
    }

    /// Writes the patch from the run's start to now.
    pub async fn compare(&self, context: &RunContext<'_>) -> Result<Comparison> {
        let repository = self.open(context).await?;
        let start = self.start(context, &repository).await?;
        let end = Snapshot::take(&repository, Some(&start)).await?;
        let patch = context.folder.patch_of(self.position);
        repository
            .write_patch(&start.tree, &end.tree, &patch)
            .await?;
        Ok(Comparison {
            repository,
            is_own: self.position == 0,
            start,
            end,
            patch,
        })
    }
}
