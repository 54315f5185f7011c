//! The worktree in which a workplace's checks and git hooks run. No session writes to it.
//!
//! It is a separate repository that borrows the checkout's objects. It holds no work that the
//! archive lacks, so it can be removed at any time.
//!
//! | In the workplace's folder | What it is |
//! |---|---|
//! | `1/REPO` | The worktree. Its path never changes |
//! | `1/.notes` | The worker's own index of the worktree, which no check can reach |
//! | `1.lock` | Held by whoever uses the worktree, and by the keeper of each child there |
//! | `2`, `3`, … | Spare worktrees for when the first is busy, removed after use |

mod clean;
mod git_folder;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep};

use self::git_folder::GitFolder;
use super::commit::CommitDraft;
use super::config::GitConfig;
use super::sandbox::trust;
use super::worktree::populate;
use super::{Git, Repository};
use crate::files::{create_folder, entries, remove_folder, write_plain};
use crate::model::change::Commit;
use crate::model::ids::ObjectId;
use crate::process::parent::WaitContext;

const RETRY: Duration = Duration::from_millis(100);

pub struct CheckWorktree {
    slot: Slot,
    top: PathBuf,
    checkout: Repository,
    git_folder: GitFolder,
}

/// The place for one worktree, with its lock.
struct Slot {
    folder: PathBuf,
    lock: Arc<File>,
    is_spare: bool,
}

/// Which of a workplace's check worktrees is wanted.
#[derive(Clone, Copy)]
pub enum WorktreeChoice {
    /// The main worktree, which has the caches. Falls back to a spare if it is still busy after this long.
    Warm(Duration),
    /// A spare, in which nothing has run.
    Fresh,
}

/// Where the check worktree's HEAD points.
pub enum Head<'a> {
    /// A new commit of the files.
    Committed,
    /// The parent commit, with the files staged for a commit that runs these hooks.
    Staged { hooks: &'a Path },
}

impl Slot {
    /// `None` if the slot is already locked.
    fn try_take(place: &Path, number: u32) -> Result<Option<Self>> {
        create_folder(place)?;
        let path = place.join(format!("{number}.lock"));
        let cannot = || format!("cannot lock {}", path.display());
        let lock = File::create(&path).with_context(cannot)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked.with_context(cannot)?,
        }
        Ok(Some(Self {
            folder: place.join(number.to_string()),
            lock: lock.into(),
            is_spare: number > 1,
        }))
    }

    async fn take(place: &Path, which: WorktreeChoice, parent: &WaitContext) -> Result<Self> {
        let (mut number, patience) = match which {
            WorktreeChoice::Warm(patience) => (1, patience),
            WorktreeChoice::Fresh => (2, Duration::ZERO),
        };
        parent.expect(patience);
        let deadline = Instant::now() + patience;
        loop {
            if let Some(slot) = Self::try_take(place, number)? {
                return Ok(slot);
            }
            if Instant::now() < deadline && !parent.is_cancelled() {
                sleep(RETRY).await;
            } else {
                number += 1;
            }
        }
    }

    fn notes(&self) -> PathBuf {
        self.folder.join(".notes")
    }

    fn last_used(&self) -> Option<std::time::SystemTime> {
        self.notes().join("used").metadata().ok()?.modified().ok()
    }

    fn note_use(&self) -> Result<()> {
        create_folder(&self.notes())?;
        write_plain(&self.notes().join("used"), "now")
    }
}

impl CheckWorktree {
    /// Locks one of the check worktrees in `place`, which is the workplace's folder for them.
    pub async fn take(
        place: &Path,
        checkout: &Repository,
        config: &GitConfig,
        which: WorktreeChoice,
        parent: &WaitContext,
    ) -> Result<Self> {
        let slot = Slot::take(place, which, parent).await?;
        let last_used = slot.last_used();
        slot.note_use()?;
        // Start afresh if the clock was set back, since build tools would see old artefacts as newer
        // than any source. A spare exists already only if a killed process left it behind.
        if last_used > slot.last_used() || (slot.is_spare && last_used.is_some()) {
            remove_folder(&slot.folder).await?;
            slot.note_use()?;
        }
        let name = checkout.top().file_name().unwrap_or_default();
        let top = slot.folder.join(name);
        create_folder(&top)?;
        Ok(Self {
            git_folder: GitFolder::like(checkout, config, top.join(".git")).await?,
            slot,
            top,
            checkout: checkout.clone(),
        })
    }

    /// Releases the worktree. A spare is removed, or pruned later if that fails.
    pub async fn give_back(self) {
        if self.slot.is_spare {
            remove_folder(&self.slot.folder).await.ok();
        } else {
            self.slot.note_use().ok();
        }
    }

    /// Removes the spares that a killed process left in `place`, and the main worktree if it was unused for `age`.
    pub async fn prune(place: &Path, age: Duration) -> Result<()> {
        let number_of = |path: PathBuf| path.file_name()?.to_str()?.parse().ok();
        for number in entries(place).filter_map(number_of) {
            let Some(slot) = Slot::try_take(place, number)? else {
                continue;
            };
            let unused_for = slot.last_used().and_then(|time| time.elapsed().ok());
            if slot.is_spare || unused_for > Some(age) {
                remove_folder(&slot.folder).await?;
            }
        }
        Ok(())
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    pub fn lock(&self) -> Arc<File> {
        self.slot.lock.clone()
    }

    /// The paths in the checkout's git folder that this worktree's git folder links to or reads objects from.
    pub fn borrowed(&self) -> Vec<PathBuf> {
        self.git_folder.borrowed()
    }

    fn git(&self) -> Git {
        let mut git = self.checkout.git.at(&self.top).as_owner();
        git.read_folders.extend(self.borrowed());
        git
    }

    /// Recreates the git folder, with `tree` on top of `parent`. No working file is written yet.
    pub async fn renew(&self, tree: &ObjectId, parent: &Commit, head: Head<'_>) -> Result<()> {
        self.git_folder.renew(tree, parent, head).await?;
        match self.checkout.git.written() {
            Some(written) => trust::note_new_worktree(written, &self.top, self.checkout.top()),
            None => Ok(()),
        }
    }

    /// Checks out `tree` and removes all other files except the `caches`. Only files that differ are
    /// written, so the next build is incremental.
    pub async fn switch_to(&self, tree: &ObjectId, caches: &[PathBuf]) -> Result<()> {
        let listing = self.checkout.listing(tree).await?;
        let kept = clean::KeptPaths::new(&listing, caches);
        let top = self.top.clone();
        tokio::task::spawn_blocking(move || kept.remove_the_rest(&top)).await??;
        self.write_files(tree).await?;

        let git = self.git();
        populate::fill_submodules(&git, self.checkout.top(), &mut Vec::new()).await?;
        let included = populate::included_files(&self.checkout.git).await?;
        let files = populate::files_at(&self.checkout, included)?;
        populate::copy_missing(&self.checkout, files, &self.top).map(drop)
    }

    /// As [`Self::switch_to`], but the ignored files stay, since hooks need what `setup` has installed.
    pub async fn stage(&self, tree: &ObjectId) -> Result<()> {
        self.write_files(tree).await?;
        let git = self.git();
        git.call("clean --quiet --force -d").run().await.map(drop)
    }

    async fn write_files(&self, tree: &ObjectId) -> Result<()> {
        let notes = self.slot.notes();
        let index = notes.join("index");
        let git = self
            .git()
            .with_writable_folder(&notes)
            .with("GIT_INDEX_FILE", &index);
        let words = format!("read-tree --no-recurse-submodules --reset -u {tree}");
        if git.call(&words).run().await.is_err() {
            // A killed process may have left the index locked or damaged. Without an index, every file is rewritten.
            fs::remove_file(notes.join("index.lock")).ok();
            fs::remove_file(&index).ok();
            git.call(&words).run().await?;
        }
        let copied = fs::copy(&index, self.top.join(".git/index"));
        copied.with_context(|| format!("cannot copy {}", index.display()))?;
        Ok(())
    }

    /// The commit that was just made of `draft`, whose files and message the hooks may have changed.
    pub async fn read_head(&self, draft: CommitDraft) -> Result<CommitDraft> {
        let git = self.git();
        let commit = git.call("cat-file commit HEAD").text().await?;
        let (header, message) = commit.split_once("\n\n").unwrap_or_default();
        let tree = header
            .split_whitespace()
            .nth(1)
            .unwrap_or_default()
            .parse()?;
        self.copy_to_archive(&tree, &draft.tree).await?;
        Ok(CommitDraft {
            tree,
            message: message.to_owned(),
            ..draft
        })
    }

    /// The tree of the tracked files, as a hook has left them after `staged` was checked out.
    pub async fn read_files(&self, staged: &ObjectId) -> Result<ObjectId> {
        let git = self.git().with_writable_folder(&self.top.join(".git"));
        git.call("add --update").run().await?;
        let tree = git.call("write-tree").object_id().await?;
        self.copy_to_archive(&tree, staged).await?;
        Ok(tree)
    }

    async fn copy_to_archive(&self, tree: &ObjectId, known: &ObjectId) -> Result<()> {
        if tree == known {
            return Ok(());
        }
        let revisions = format!("{tree}\n^{known}\n");
        let git = self.git();
        let pack = git.call("pack-objects --revs --quiet --stdout --missing=allow-promisor");
        let pack = pack.input(revisions.as_bytes()).run().await?;
        self.checkout.unpack(&pack).await
    }
}
