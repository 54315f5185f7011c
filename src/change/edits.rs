//! Edits: how a task's worktree differs from its newest revision. Viewing them does not alter the change.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Changes;
use super::record::{finalize_part, note_left_out};
use super::rounds::follow_head;
use crate::git::merge::Difference;
use crate::git::sandbox::SandboxRequest;
use crate::git::show::DiffOptions;
use crate::git::snapshot::Snapshot;
use crate::git::{Repository, lossy};
use crate::model::change::{Cause, Change, Event, Part, Stat};
use crate::model::ids::ObjectId;
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;

pub struct Edits {
    pub stat: Stat,
    repository: Repository,
    part: Part,
    files: ObjectId,
}

impl Edits {
    fn difference(&self) -> Difference<'_> {
        Difference {
            from: &self.part.result,
            to: &self.files,
        }
    }

    pub async fn patch_text(&self) -> Result<String> {
        self.repository.patch_text(self.difference()).await
    }

    pub async fn show(&self, options: DiffOptions, output: &mut dyn Write) -> Result<()> {
        self.repository
            .show(self.difference(), options, "", output)
            .await
    }
}

/// A change's worktree as it is now.
pub struct WorktreeSnapshot {
    repository: Repository,
    /// The part of the newest revision that was made in this worktree.
    part: Part,
    start: Snapshot,
    pub files: Snapshot,
}

impl Changes<'_> {
    /// Snapshots the change's worktree, in which no run may be under way. `None` if this worker has no
    /// worktree for the newest revision.
    pub async fn snapshot_worktree(&self, change: &Change) -> Result<Option<WorktreeSnapshot>> {
        let (Some(worktree), Some(part)) = (self.worktree_of(change), change.own_part()) else {
            return Ok(None);
        };
        let repository = self.open(&worktree.path).await?;
        let start = worktree.start()?;
        // After damage to the archive, the worktree may be all that is left.
        let is_whole = self
            .ensure_archived(&repository, change, part)
            .await
            .is_ok();
        let last = if is_whole { &part.result } else { &start.tree };
        let files = start.take_again(&repository, last).await?;
        Ok(Some(WorktreeSnapshot {
            repository,
            part: part.clone(),
            start,
            files,
        }))
    }

    /// Refreshes the git config that the worktree is read with, from the owner's current filters and `sandbox.read`.
    pub async fn renew_filters(&self, change: &Change, parent: &WaitContext) -> Result<()> {
        let (Some(worktree), Some(part)) = (self.worktree_of(change), change.own_part()) else {
            return Ok(());
        };
        let sandbox = &self.terms_of(part).sandbox;
        let sandbox_request = SandboxRequest::new(self.config(), self.org, sandbox, &worktree.path);
        sandbox_request
            .renew_git_config(&Environment::new(self.config()), parent)
            .await
    }

    /// The edits in the change's worktree. `None` if there are none.
    pub async fn edits(&self, change: &Change) -> Result<Option<Edits>> {
        let current = self.snapshot_worktree(change).await?;
        let Some(WorktreeSnapshot {
            repository,
            part,
            files,
            ..
        }) = current.filter(|current| current.files.tree != current.part.result)
        else {
            return Ok(None);
        };
        let mut edits = Edits {
            stat: Stat::default(),
            repository,
            part,
            files: files.tree,
        };
        edits.stat = edits.repository.stat(edits.difference()).await?;
        Ok(Some(edits))
    }

    /// Saves the edits as a patch that applies to the newest revision, and returns its path.
    pub async fn save_edits(&self, change: &Change, edits: &Edits) -> Result<PathBuf> {
        self.save_patch(
            change,
            &edits.part,
            &edits.repository,
            edits.difference(),
            ".edits",
        )
        .await
    }

    /// Puts the worktree's files back as they were `before`. Returns the patch that has what was undone, if anything was.
    pub async fn restore(
        &self,
        change: &Change,
        before: &WorktreeSnapshot,
    ) -> Result<Option<PathBuf>> {
        let WorktreeSnapshot {
            repository,
            part,
            files,
            ..
        } = before;
        let now = self.snapshot_worktree(change).await?;
        let Some(now) = now.filter(|now| now.files.tree != files.tree) else {
            return Ok(None);
        };
        let written = Difference {
            from: &files.tree,
            to: &now.files.tree,
        };
        let patch = self
            .save_patch(change, part, repository, written, ".setup")
            .await?;
        repository.switch_files(written.to, written.from).await?;
        Ok(Some(patch))
    }

    /// Records the worktree's current files as the next revision, unless that would equal the newest
    /// one. The revision holds all the work of `last_run`, even work that was not recorded at the time.
    pub async fn amend(&self, change: &mut Change, last_run: Option<&str>) -> Result<()> {
        let Some(WorktreeSnapshot {
            repository,
            mut part,
            start,
            files,
        }) = self.snapshot_worktree(change).await?
        else {
            return Ok(());
        };
        part.result = files.tree.clone();
        let terms = self.terms_of(&part);
        follow_head(&repository, &mut part, &files, terms).await?;
        let held = repository.edits_between(&part.start, &part.result).await?;
        part.left_out.retain(|name| {
            !held
                .keys()
                .any(|path| Path::new(&lossy(path)).starts_with(name))
        });
        note_left_out(&mut part, start.changed_and_left_out(&files));
        finalize_part(&repository, change, &mut part).await?;

        let run = last_run.or(change.run()).map(str::to_owned);
        if change.own_part() == Some(&part) && change.run() == run.as_deref() {
            return Ok(());
        }
        self.revise_own_part(change, Cause::Amend, part, run).await
    }

    /// Called after `setup` has run in a worktree that had no edits. What `setup` wrote is not the
    /// task's work, so the next revision has it in its start as well as in its result.
    pub async fn absorb_setup_output(&self, change: &mut Change) -> Result<()> {
        let current = self.snapshot_worktree(change).await?;
        let Some(WorktreeSnapshot {
            repository,
            mut part,
            files,
            ..
        }) = current.filter(|current| current.files.tree != current.part.result)
        else {
            return Ok(());
        };
        let written = Difference {
            from: &part.result,
            to: &files.tree,
        };
        let start = repository.merge(written, &part.start).await?;
        part.start = repository
            .with_paths_from(&start.tree, &part.start, &start.conflicts)
            .await?;
        part.result = files.tree;
        finalize_part(&repository, change, &mut part).await?;
        let run = change.run().map(str::to_owned);
        self.revise_own_part(change, Cause::Setup, part, run).await
    }

    /// Adds a revision that holds the work of `run`, with `part` replacing the part of the task's own workplace.
    pub async fn revise_own_part(
        &self,
        change: &mut Change,
        cause: Cause,
        part: Part,
        run: Option<String>,
    ) -> Result<()> {
        let mut revision = self.next_revision(change.newest(), cause);
        revision.parts.retain(|other| !other.origin.is_own);
        revision.parts.insert(0, part);
        revision.run = run;
        self.apply(change, [Event::Revised(revision)]).await
    }
}
