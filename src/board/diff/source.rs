//! Finding the patch of a task's whole change, or of one run.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufWriter, ErrorKind};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::index::Patch;
use crate::board::visit::Visit;
use crate::board::{address, locked};
use crate::change::{Changes, difference, difference_to_review, prefix_in_patch};
use crate::claude::folder::RunFolder;
use crate::git::merge::Difference;
use crate::git::show::DiffOptions;
use crate::model::change::{Change, Part};
use crate::model::error::bad_input;
use crate::model::ids::TaskId;
use crate::model::run::Run;
use crate::process::parent::WaitContext;

const MAX_KEPT: usize = 8;

/// A cache of the most recently shown patches, since the browser will soon request their pieces.
#[derive(Default)]
pub struct Recent(Mutex<VecDeque<(String, Arc<Patch>)>>);

/// A patch, with the URL that serves its pieces.
pub struct Diff {
    pub(super) patch: Arc<Patch>,
    pub(super) address: String,
}

/// How much of a change is shown.
pub enum Extent {
    /// All that its pull requests lack.
    ToReview,
    Whole,
    /// The work of the run with this id.
    Run(String),
}

impl Extent {
    fn of<'a>(&self, change: &'a Change, part: &'a Part) -> Option<Difference<'a>> {
        match self {
            Self::ToReview => Some(difference_to_review(change, part)),
            Self::Whole => Some(difference(part)),
            Self::Run(run) => {
                let (from, to) = change.trees_around_run(run, part)?;
                Some(Difference { from, to })
            }
        }
    }
}

/// The query of a [`Diff`]'s URL: a run, or a task and a revision id, or both.
#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Which {
    run: Option<String>,
    org: String,
    task: TaskId,
    version: String,
    whole: bool,
}

impl Recent {
    async fn get_or_read(
        &self,
        address: String,
        read: impl Future<Output = Result<Patch>>,
    ) -> Result<Diff> {
        let kept = locked(&self.0)
            .iter()
            .find(|(its, _)| *its == address)
            .cloned();
        if let Some((_, patch)) = kept {
            return Ok(Diff { patch, address });
        }
        let patch = Arc::new(read.await?);
        let mut recent = locked(&self.0);
        recent.push_front((address.clone(), patch.clone()));
        recent.truncate(MAX_KEPT);
        Ok(Diff { patch, address })
    }
}

impl Diff {
    pub async fn of_change(
        visit: &Visit,
        changes: &Changes<'_>,
        change: &Change,
        extent: Extent,
    ) -> Result<Self> {
        // Less of a revision is shown until it is sent to its pull request.
        let size = change.stat().to_string();
        let version = change.revision_id();
        let mut query = vec![
            ("org", &*changes.org.name),
            ("task", change.task()),
            ("version", &version),
            ("size", &size),
        ];
        let pictures = address("/picture", &query);
        match &extent {
            Extent::ToReview => {}
            Extent::Whole => query.push(("whole", "true")),
            Extent::Run(run) => query.push(("run", run)),
        }
        let read = async {
            let mut patch = Patch::default();
            for (position, part) in change.parts().iter().enumerate() {
                let shown = extent
                    .of(change, part)
                    .context("the change lacks that run")?;
                if shown.from == shown.to {
                    continue;
                }
                let file = tempfile::tempfile().context("cannot make a file for the patch")?;
                let mut output = BufWriter::new(file);
                let reader = changes.reader_of(change, part).await?;
                reader
                    .show(shown, DiffOptions::Readable, "", &mut output)
                    .await?;
                let pictures = format!("{pictures}&part={position}");
                patch.add(
                    output.into_inner()?,
                    &prefix_in_patch(change, part),
                    Some(&pictures),
                )?;
            }
            Ok(patch)
        };
        let recent = &visit.board.patches;
        let diff = recent.get_or_read(address("/diff", &query), read).await;
        match (&diff, &extent) {
            // The run's own patch shows neither renames nor pictures, but it outlasts the change.
            (Err(_), Extent::Run(id)) => {
                Self::of_run(visit, &visit.resources.store.find_run(id).await?).await
            }
            _ => diff,
        }
    }

    /// The diff of one run, which must have ended.
    pub async fn of_run(visit: &Visit, run: &Run) -> Result<Self> {
        visit.resources.store.require_files(run)?;
        let run_folder = RunFolder::of(&visit.resources.config.state, &run.id);
        ensure!(
            run_folder.path().exists(),
            "the patch of run {} is pruned (`keep_runs_days`)",
            run.short_id()
        );
        let read = async {
            let mut patch = Patch::default();
            for (position, folder) in run.folders().enumerate() {
                let path = run_folder.patch_of(position);
                let file = match File::open(&path) {
                    // A folder that is not a repository has no patch.
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    file => file.with_context(|| format!("cannot read {}", path.display()))?,
                };
                let prefix = match position {
                    0 => String::new(),
                    _ => format!("{}/", folder.file_name().unwrap_or_default().display()),
                };
                patch.add(file, &prefix, None)?;
            }
            Ok(patch)
        };
        let recent = &visit.board.patches;
        recent
            .get_or_read(address("/diff", &[("run", &run.id)]), read)
            .await
    }

    pub async fn find(visit: &Visit, which: &Which) -> Result<Self> {
        let extent = match &which.run {
            Some(id) if which.task.is_empty() => {
                return Self::of_run(visit, &visit.resources.store.find_run(id).await?).await;
            }
            Some(id) => Extent::Run(id.clone()),
            None if which.whole => Extent::Whole,
            None => Extent::ToReview,
        };
        let (changes, change) = which.change(visit).await?;
        Self::of_change(visit, &changes, &change, extent).await
    }
}

impl Which {
    pub(super) async fn change<'a>(&self, visit: &'a Visit) -> Result<(Changes<'a>, Change)> {
        let (resources, org) = (&visit.resources, visit.org(&self.org)?);
        let claim_key = resources.tracker(org).claim_key(&self.task);
        let change = resources.store.change(&claim_key).await?;
        let change = change
            .filter(|change| change.revision_id() == self.version)
            .ok_or_else(|| {
                bad_input!("The change is another by now. Load the task's page again.")
            })?;
        Ok((Changes::new(resources, org, WaitContext::default()), change))
    }
}
