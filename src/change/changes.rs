//! An org's changes: storing them, and finding their repositories and worktrees.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, anyhow};
use jiff::Timestamp;

use crate::config::{Config, Org, Rules};
use crate::git::archive::Holder;
use crate::git::merge::Difference;
use crate::git::show::DiffOptions;
use crate::git::snapshot::Snapshot;
use crate::git::worktree::{Worktree, folder_name, unused_patch_path};
use crate::git::{Repositories, Repository};
use crate::model::change::{Cause, Change, Event, Origin, Part, Revision, SessionCommit};
use crate::model::ids::{ClaimKey, ObjectId, TaskId};
use crate::model::terms::Terms;
use crate::process::parent::WaitContext;
use crate::resources::Resources;
use crate::store::Store;
use crate::tracker::Tracker;

/// The changes of one org's tasks.
pub struct Changes<'a> {
    pub resources: &'a Resources,
    pub org: &'a Org,
    repositories: Rc<Repositories>,
}

impl<'a> Changes<'a> {
    pub fn config(&self) -> &'a Config {
        &self.resources.config
    }

    pub fn store(&self) -> &'a Store {
        &self.resources.store
    }

    pub fn tracker(&self) -> &'a dyn Tracker {
        self.resources.tracker(self.org)
    }

    pub fn new(resources: &'a Resources, org: &'a Org, parent: WaitContext) -> Self {
        Self::among(
            resources,
            org,
            Repositories::new(&resources.config, parent).into(),
        )
    }

    /// Like `new`, but shares `repositories` with other callers.
    pub fn among(resources: &'a Resources, org: &'a Org, repositories: Rc<Repositories>) -> Self {
        Self {
            resources,
            org,
            repositories,
        }
    }

    /// A task's first change, which is not yet stored.
    pub fn blank(&self, task: &TaskId, claim_key: &ClaimKey) -> Change {
        Change::new(new_id().into(), task, claim_key, Timestamp::now())
    }

    /// Applies the events and stores the result. Any trees that the events refer to must already be in the archive.
    pub async fn apply(
        &self,
        change: &mut Change,
        events: impl IntoIterator<Item = Event>,
    ) -> Result<()> {
        let mut next = change.clone();
        for event in events {
            next = next.apply(event, Timestamp::now())?;
        }
        let packs = self.packs_to_share(&mut next).await?;
        if next != *change || change.version() == 0 {
            self.store()
                .save_changes(&self.org.name, &[(&next, &packs)])
                .await?;
            *change = next.stored();
        }
        Ok(())
    }

    /// Applies the events to the stored version of `change`. A person may have closed its task during a slow check.
    pub async fn apply_to_stored(
        &self,
        change: &Change,
        events: impl IntoIterator<Item = Event>,
    ) -> Result<()> {
        let stored = self.store().change(change.claim_key()).await?;
        let mut newest = stored.unwrap_or_else(|| change.clone());
        self.apply(&mut newest, events).await
    }

    /// Begins the task's next change.
    pub async fn supersede(&self, old: &Change) -> Result<Change> {
        let now = Timestamp::now();
        let new = old.successor(new_id().into(), now);
        let old = old.apply(Event::Superseded, now)?;
        self.store()
            .save_changes(&self.org.name, &[(&old, &[]), (&new, &[])])
            .await?;
        Ok(new.stored())
    }

    /// A copy of `earlier`, from which this worker builds the next revision.
    pub fn next_revision(&self, earlier: Option<&Revision>, cause: Cause) -> Revision {
        Revision {
            cause,
            summary: None,
            worker: self.store().worker().map(str::to_owned),
            ..earlier.cloned().unwrap_or_default()
        }
    }

    pub async fn open(&self, top: &Path) -> Result<Repository> {
        self.repositories.open(top).await
    }

    /// The origin of a part. `folder` is a folder that the task is given, in the repository at `top`.
    pub fn origin(&self, top: &Path, folder: &Path, is_own: bool) -> Origin {
        let name = self.config().workplace_name(self.org, folder);
        Origin {
            top: top.to_owned(),
            workplace: name.filter(|name| !name.is_empty()),
            is_own,
        }
    }

    /// This worker's path to the folder that the task was given.
    pub fn folder_of(&self, part: &Part) -> Result<PathBuf> {
        self.folder_of_origin(&part.origin)
    }

    fn folder_of_origin(&self, origin: &Origin) -> Result<PathBuf> {
        match &origin.workplace {
            Some(name) => self
                .config()
                .workplace(self.org, name)
                .map_err(|reason| anyhow!(reason)),
            None => Ok(origin.top.clone()),
        }
    }

    /// The terms that are now configured for the part's workplace.
    pub fn terms_of(&self, part: &Part) -> &'a Terms {
        &self.rules_of(&part.origin).terms
    }

    pub fn rules_of(&self, origin: &Origin) -> &'a Rules {
        let folder = self
            .folder_of_origin(origin)
            .unwrap_or_else(|_| origin.top.clone());
        self.config().rules(self.org, &folder)
    }

    /// This worker's checkout of the part's repository, which may lack the part's trees.
    pub async fn checkout_of(&self, part: &Part) -> Result<Repository> {
        self.open(&self.top_of(part)?).await
    }

    /// The folder of this worker's checkout of the part's repository.
    pub fn top_of(&self, part: &Part) -> Result<PathBuf> {
        let folder = self.folder_of(part)?;
        let top = self.config().repository_of(&folder);
        top.ok_or_else(|| anyhow!("{} is no git checkout; clone it there", folder.display()))
    }

    /// The index of the part that belongs to the repository at `top`.
    pub fn position_in(&self, parts: &[Part], top: &Path) -> Option<usize> {
        let is_of_it = |part: &Part| self.top_of(part).is_ok_and(|own| own == top);
        parts.iter().position(is_of_it)
    }

    /// The part that belongs to the repository at `top`, unless it is empty.
    pub fn work_in<'p>(&self, parts: &'p [Part], top: &Path) -> Option<&'p Part> {
        let part = &parts[self.position_in(parts, top)?];
        Some(part).filter(|part| !part.is_empty())
    }

    /// This worker's checkout of the part's repository, in which its trees can be read.
    pub async fn repository_of(&self, change: &Change, part: &Part) -> Result<Repository> {
        change.require_kept()?;
        let repository = self.checkout_of(part).await?;
        self.ensure_archived(&repository, change, part).await?;
        Ok(repository)
    }

    /// A repository from which to read the part's trees. Falls back to the archive if there is no checkout.
    pub async fn reader_of(&self, change: &Change, part: &Part) -> Result<Repository> {
        change.require_kept()?;
        if self.top_of(part).is_ok() {
            return self.repository_of(change, part).await;
        }
        let archive = self.repositories.archive_of(&part.result).await?;
        self.ensure_archived(&archive, change, part).await?;
        Ok(archive)
    }

    /// Prints what a person has to review or, with `is_whole`, also what the change's pull requests have already.
    pub async fn show(
        &self,
        change: &Change,
        is_whole: bool,
        options: DiffOptions,
        output: &mut dyn Write,
    ) -> Result<()> {
        for part in change.work() {
            let folder = prefix_in_patch(change, part);
            if options == DiffOptions::Stat && !folder.is_empty() {
                writeln!(output, "{folder}")?;
            }
            let reader = self.reader_of(change, part).await?;
            let shown = if is_whole {
                difference(part)
            } else {
                difference_to_review(change, part)
            };
            reader.show(shown, options, &folder, output).await?;
        }
        Ok(())
    }

    /// The worktree that a task would have of the repository at `top`, whether or not it exists.
    pub fn worktree(&self, task: &TaskId, top: &Path) -> Option<Worktree> {
        let worktrees = self.config().state.resolved()?.worktrees(&self.org.name);
        Some(Worktree::of(&worktrees, top, task))
    }

    /// The worktree in which the newest revision was made, if this worker has it.
    pub fn worktree_of(&self, change: &Change) -> Option<Worktree> {
        let part = change.own_part().filter(|part| !part.is_in_place)?;
        let is_ours = change.worker().is_none() || change.worker() == self.store().worker();
        let worktree = self.worktree(change.task(), &self.top_of(part).ok()?)?;
        (is_ours && worktree.is_ready()).then_some(worktree)
    }

    /// Saves `difference` in the org's patches folder, under a name that ends with `suffix`, and returns the path.
    pub(super) async fn save_patch(
        &self,
        change: &Change,
        part: &Part,
        repository: &Repository,
        difference: Difference<'_>,
        suffix: &str,
    ) -> Result<PathBuf> {
        let name = folder_name(change.task(), &part.origin.top) + suffix;
        let patch = unused_patch_path(&self.config().state.patches(&self.org.name), &name)?;
        repository
            .write_patch(difference.from, difference.to, &patch)
            .await?;
        let payloads = repository
            .add_payloads(part.payloads.clone(), difference)
            .await?;
        repository
            .save_beside_patch(payloads.as_ref(), &patch)
            .await?;
        Ok(patch)
    }

    /// Saves an undecided change as patches, for a task that restarts from scratch.
    pub async fn save_as_patches(&self, change: &Change) -> Result<()> {
        for part in change.work() {
            let reader = self.reader_of(change, part).await?;
            let patch = self
                .save_patch(change, part, &reader, difference(part), "")
                .await?;
            tracing::info!(
                "the earlier work of task {} is now {}",
                change.task(),
                patch.display()
            );
        }
        Ok(())
    }
}

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub(super) fn holder(change: &Change) -> Holder {
    Holder::new("change", change.id().as_bytes())
}

/// The prefix for the part's paths in a patch: its repository's name, unless all work is in the task's workplace.
pub fn prefix_in_patch(change: &Change, part: &Part) -> String {
    if part.origin.is_own && change.work().all(|part| part.origin.is_own) {
        return String::new();
    }
    format!("{}/", part.name())
}

/// The part's whole diff, from its start to its result.
pub fn difference(part: &Part) -> Difference<'_> {
    Difference {
        from: &part.start,
        to: &part.result,
    }
}

/// See [`Change::to_review`].
pub fn difference_to_review<'a>(change: &Change, part: &'a Part) -> Difference<'a> {
    Difference {
        from: change.to_review(part).0,
        to: &part.result,
    }
}

/// The piece of a part that a branch lacks, and the commits that sessions made of that piece.
pub struct Unlanded<'a> {
    pub difference: Difference<'a>,
    pub commits: &'a [SessionCommit],
}

pub async fn unlanded<'a>(
    repository: &Repository,
    part: &'a Part,
    tip: &ObjectId,
) -> Result<Unlanded<'a>> {
    if let Some(committed) = &part.committed
        && repository.history_contains(tip, &committed.head).await?
    {
        let difference = Difference {
            from: &committed.tree,
            to: &part.result,
        };
        return Ok(Unlanded {
            difference,
            commits: &[],
        });
    }
    Ok(Unlanded {
        difference: difference(part),
        commits: &part.commits,
    })
}

/// The piece of a part that the checkout's HEAD lacks.
pub(super) async fn still_to_land<'a>(
    repository: &Repository,
    part: &'a Part,
    now: &Snapshot,
) -> Result<Difference<'a>> {
    match &now.head {
        Some(head) => Ok(unlanded(repository, part, head).await?.difference),
        None => Ok(difference(part)),
    }
}
