//! Tasks' changes: recording them, keeping their trees, and laying one on another.
//!
//! `model::change` has the types. Nothing here moves a branch.

mod adopt;
mod caches;
mod carry;
mod fleet;
mod outlook;
mod prune;
mod record;
mod rounds;
mod stack;
mod take_out;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, anyhow};
use jiff::Timestamp;

pub use self::caches::Pool;
pub use self::stack::Footing;
pub use self::take_out::TakeOut;
use crate::checkout::archive::{Archive, Holder};
use crate::checkout::merge::Difference;
use crate::checkout::show::View;
use crate::checkout::worktree::Worktree;
use crate::checkout::{Repositories, Repository};
use crate::config::{Config, Org};
use crate::model::change::{Change, Origin, Part, SessionCommit};
use crate::model::object_id::ObjectId;
use crate::model::terms::Terms;
use crate::process::parent::Parent;
use crate::store::Store;

/// The changes of one org's tasks.
pub struct Changes<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    pub org: &'a Org,
    repositories: Rc<Repositories>,
}

impl<'a> Changes<'a> {
    pub fn new(config: &'a Config, store: &'a Store, org: &'a Org, parent: Parent) -> Self {
        Self::among(config, store, org, Repositories::new(config, parent).into())
    }

    /// With `repositories` that others open too.
    pub fn among(
        config: &'a Config,
        store: &'a Store,
        org: &'a Org,
        repositories: Rc<Repositories>,
    ) -> Self {
        Self {
            config,
            store,
            org,
            repositories,
        }
    }

    /// A change with nothing in it, which is not yet stored.
    pub fn blank(&self, task: &str, claim_key: &str) -> Change {
        Change {
            id: uuid::Uuid::new_v4().to_string(),
            claim_key: claim_key.to_owned(),
            task: task.to_owned(),
            began_at: Timestamp::now(),
            ..Change::default()
        }
    }

    /// The task's change as it was last recorded. `None` if it has none.
    pub async fn load(&self, task: &str, claim_key: &str) -> Result<Option<Change>> {
        match self.store.change(claim_key).await? {
            Some(change) => Ok(Some(change)),
            None => self.adopt(task, claim_key).await,
        }
    }

    /// Stores it, and lets go of the trees that it no longer names. Those that it does name must
    /// be kept already.
    pub async fn save(&self, change: &mut Change) -> Result<()> {
        let packs = self.packs_to_share(change).await;
        self.store
            .save_change(&self.org.name, change, &packs)
            .await?;
        let wanted = if change.is_pruned {
            Vec::new()
        } else {
            change.trees()
        };
        self.release(change, &wanted);
        Ok(())
    }

    /// Lets go of all of the change's trees but those that are `wanted`.
    fn release(&self, change: &Change, wanted: &[&ObjectId]) {
        for archive in Archive::all(&self.config.state) {
            archive.release(&holder(&change.id), wanted);
        }
    }

    pub async fn open(&self, top: &Path) -> Result<Repository> {
        self.repositories.open(top).await
    }

    /// `folder` is one that a task is given, in the repository at `top`.
    pub fn origin(&self, top: &Path, folder: &Path, is_own: bool) -> Origin {
        let name = self.config.workplace_name(self.org, folder);
        Origin {
            top: top.to_owned(),
            workplace: name.filter(|name| !name.is_empty()),
            is_own,
        }
    }

    /// The folder that the task was given, as this worker has it.
    pub fn folder_of(&self, part: &Part) -> Result<PathBuf> {
        match &part.origin.workplace {
            Some(name) => self
                .config
                .workplace(self.org, name)
                .map_err(|reason| anyhow!(reason)),
            None => Ok(part.origin.top.clone()),
        }
    }

    /// Those that the part's workplace has now.
    pub fn terms_of(&self, part: &Part) -> &'a Terms {
        let folder = self
            .folder_of(part)
            .unwrap_or_else(|_| part.origin.top.clone());
        &self.config.rules(self.org, &folder).terms
    }

    /// This worker's checkout of the part's repository.
    pub fn top_of(&self, part: &Part) -> Result<PathBuf> {
        let folder = self.folder_of(part)?;
        let top = self.config.repository_of(&folder);
        top.ok_or_else(|| anyhow!("{} is no git checkout; clone it there", folder.display()))
    }

    /// Which of its parts is of the repository at `top`.
    pub fn position_in(&self, change: &Change, top: &Path) -> Option<usize> {
        let is_of_it = |part: &Part| self.top_of(part).is_ok_and(|own| own == top);
        change.parts.iter().position(is_of_it)
    }

    /// This worker's checkout of the part's repository, in which its trees can be read.
    pub async fn repository_of(&self, change: &Change, part: &Part) -> Result<Repository> {
        self.ensure_is_kept(change)?;
        let repository = self.open(&self.top_of(part)?).await?;
        self.bring_here(&repository, change, part).await?;
        Ok(repository)
    }

    /// For reading only, which needs no checkout.
    pub async fn reader_of(&self, change: &Change, part: &Part) -> Result<Repository> {
        self.ensure_is_kept(change)?;
        if self.top_of(part).is_ok() {
            return self.repository_of(change, part).await;
        }
        let archive = self.repositories.archive_of(&part.result).await?;
        self.bring_here(&archive, change, part).await?;
        Ok(archive)
    }

    pub async fn show(&self, change: &Change, view: View, output: &mut dyn Write) -> Result<()> {
        for part in change.work() {
            let folder = prefix_in_patch(change, part);
            if view == View::Stat && !folder.is_empty() {
                writeln!(output, "{folder}")?;
            }
            let reader = self.reader_of(change, part).await?;
            reader.show(difference(part), view, &folder, output).await?;
        }
        Ok(())
    }

    fn ensure_is_kept(&self, change: &Change) -> Result<()> {
        anyhow::ensure!(
            !change.is_pruned,
            "the change of task {} is no longer kept (`keep_runs_days`)",
            change.task
        );
        Ok(())
    }

    /// The worktree that a task would have of the repository at `top`, whether or not it exists.
    pub fn worktree(&self, task: &str, top: &Path) -> Option<Worktree> {
        let worktrees = self.config.state.resolved()?.worktrees(&self.org.name);
        Some(Worktree::of(&worktrees, top, task))
    }

    /// The worktree in which the change is being made, if this worker has that.
    pub fn worktree_of(&self, change: &Change) -> Option<Worktree> {
        let part = change.own_part()?;
        let worktree = self.worktree(&change.task, &self.top_of(part).ok()?)?;
        let is_the_one =
            part.worktree.as_ref()?.checkout == self.config.checkout_key(&worktree.path);
        (is_the_one && worktree.is_ready()).then_some(worktree)
    }

    /// The files of that worktree when the change last took them in.
    pub fn tree_of_worktree<'c>(&self, change: &'c Change) -> Option<&'c ObjectId> {
        self.worktree_of(change)?;
        Some(&change.own_part()?.worktree.as_ref()?.tree)
    }

    /// For a change whose task is Done.
    pub async fn note_closed(&self, change: &mut Change) -> Result<()> {
        if change.closed_at.is_some() {
            return Ok(());
        }
        change.closed_at = Some(Timestamp::now());
        change.rework = None;
        self.save(change).await
    }

    /// Puts a blank change in the place of `old`, whose trees are no longer kept.
    pub async fn replace(&self, old: Change) -> Result<Change> {
        let mut change = Change {
            revision: old.revision,
            accepted_before: old.accepted_before.clone(),
            is_a_restart: old.is_a_restart || (!old.is_accepted() && !old.is_empty()),
            ..self.blank(&old.task, &old.claim_key)
        };
        change
            .accepted_before
            .extend(old.is_accepted().then(|| old.id.clone()));
        self.save(&mut change).await?;
        self.release(&old, &[]);
        Ok(change)
    }

    /// Whether the part lies among the files of the checkout at `top`.
    pub fn lies_in(&self, part: &Part, top: &Path) -> bool {
        part.lies_in.contains(&self.config.checkout_key(top))
    }
}

fn holder(change_id: &str) -> Holder {
    Holder::new("change", change_id.as_bytes())
}

/// Of a change that is not all in the task's workplace, each path starts with its repository's name.
pub fn prefix_in_patch(change: &Change, part: &Part) -> String {
    if part.origin.is_own && change.work().all(|part| part.origin.is_own) {
        return String::new();
    }
    format!("{}/", part.name())
}

/// All that a part does.
pub fn difference(part: &Part) -> Difference<'_> {
    Difference {
        from: &part.start,
        to: &part.result,
    }
}

/// What a branch lacks of a part, and the commits that sessions have made of that.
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
        && repository.has_in_history(tip, &committed.head).await?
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
