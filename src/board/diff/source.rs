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
use crate::change::{Changes, difference_to_review, prefix_in_patch};
use crate::claude::folder::RunFolder;
use crate::git::show::DiffOptions;
use crate::model::change::Change;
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

/// The query of a [`Diff`]'s URL: either a run, or a task and a revision id.
#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Which {
    run: Option<String>,
    org: String,
    task: TaskId,
    version: String,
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
    pub async fn of_change(visit: &Visit, changes: &Changes<'_>, change: &Change) -> Result<Self> {
        let read = async {
            let mut patch = Patch::default();
            for part in change.work() {
                let file = tempfile::tempfile().context("cannot make a file for the patch")?;
                let mut output = BufWriter::new(file);
                let reader = changes.reader_of(change, part).await?;
                reader
                    .show(
                        difference_to_review(change, part),
                        DiffOptions::Readable,
                        "",
                        &mut output,
                    )
                    .await?;
                patch.add(output.into_inner()?, &prefix_in_patch(change, part))?;
            }
            Ok(patch)
        };
        let query = [
            ("org", &*changes.org.name),
            ("task", change.task()),
            ("version", &change.revision_id()),
        ];
        // Less of a revision is shown until it is sent to its pull request.
        let size = change.stat().to_string();
        let query = [&query[..], &[("size", &size)]].concat();
        let recent = &visit.board.patches;
        recent.get_or_read(address("/diff", &query), read).await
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
                patch.add(file, &prefix)?;
            }
            Ok(patch)
        };
        let recent = &visit.board.patches;
        recent
            .get_or_read(address("/diff", &[("run", &run.id)]), read)
            .await
    }

    pub async fn find(visit: &Visit, which: &Which) -> Result<Self> {
        let resources = &visit.resources;
        if let Some(id) = &which.run {
            return Self::of_run(visit, &resources.store.find_run(id).await?).await;
        }
        let org = visit.org(&which.org)?;
        let claim_key = resources.tracker(org).claim_key(&which.task);
        let change = resources.store.change(&claim_key).await?;
        let change = change
            .filter(|change| change.revision_id() == which.version)
            .ok_or_else(|| {
                bad_input!("The change is another by now. Load the task's page again.")
            })?;
        let changes = Changes::new(resources, org, WaitContext::default());
        Self::of_change(visit, &changes, &change).await
    }
}
