//! A checkout's repository, together with the archive into which the worker writes.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::archive::{Archive, Holder};
use super::cache::GitCache;
use super::worktree::notes_on;
use super::{Git, lossy, os, quoted};
use crate::config::state::StateDir;
use crate::model::ids::ObjectId;
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;

#[derive(Clone)]
pub struct Repository {
    /// Runs git as the checkout's owner would, without the archive.
    pub(super) git: Git,
    /// Like `git`, but also sees the archive's objects, and writes new objects there.
    pub private: Git,
    /// `.git`, which all of its worktrees share.
    pub(super) common_folder: PathBuf,
    pub archive: Archive,
    /// Computed on first use.
    pub(super) empty_tree: OnceCell<ObjectId>,
    pub(super) cache: Rc<GitCache>,
    /// The notes folder, if this is one of the worker's worktrees.
    pub(super) notes: Option<PathBuf>,
}

/// A temporary git index, which is deleted on drop.
pub struct ScratchIndex {
    pub git: Git,
    _folder: TempDir,
}

impl Repository {
    pub async fn open(git: Git, state: &StateDir) -> Result<Self> {
        let words = "rev-parse --show-object-format --path-format=absolute --git-common-dir";
        let answer = git.call(words).run().await?;
        let mut lines = answer.trim_ascii_end().splitn(2, |byte| *byte == b'\n');
        let (object_format, common_folder) = lines
            .next()
            .zip(lines.next())
            .context("git did not name its folder")?;
        let common_folder = PathBuf::from(os(common_folder));
        let archive = Archive::create(state, &lossy(object_format))?;
        let private = git
            .with_archive_access(&archive)
            .with("GIT_OBJECT_DIRECTORY", archive.objects())
            .with(ALTERNATES, alternates(&[&common_folder.join("objects")]))
            // Otherwise reverting a folder rename would also move the files that others added to it.
            .with_config(FOLDER_RENAMES, "false");
        let is_the_workers = state
            .resolved()
            .is_some_and(|state| git.top.starts_with(state.path()));
        Ok(Self {
            notes: is_the_workers.then(|| notes_on(&git.top)),
            git,
            private,
            common_folder,
            archive,
            empty_tree: OnceCell::new(),
            cache: Rc::default(),
        })
    }

    /// The archive alone, which is enough to read the kept trees of any repository.
    pub async fn of_archive(
        state: &StateDir,
        tree: &ObjectId,
        environment: &Environment,
        parent: &WaitContext,
    ) -> Result<Self> {
        let archive = Archive::create(state, tree.object_format())?;
        let git = Git::new(archive.path(), environment, parent).with("GIT_DIR", archive.path());
        Self::open(git, state).await
    }

    pub fn top(&self) -> &Path {
        &self.git.top
    }

    /// Whether the two share their branches, as worktrees of one repository do.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.common_folder == other.common_folder
    }

    pub fn git(&self) -> &Git {
        &self.git
    }

    pub fn scratch_index(&self) -> Result<ScratchIndex> {
        let folder = tempfile::tempdir_in(self.archive.path())
            .context("cannot make a folder in the archive")?;
        let git = self
            .private
            .with_writable_folder(folder.path())
            .with("GIT_INDEX_FILE", folder.path().join("index"))
            .with_config("core.sparseCheckout", "false");
        Ok(ScratchIndex {
            git,
            _folder: folder,
        })
    }

    /// The same repository, set up for merging onto a branch. As in plain git, adding a file to a
    /// folder that the other side has renamed is a conflict.
    pub fn with_directory_rename_conflicts(&self) -> Self {
        Self {
            private: self.private.with_config(FOLDER_RENAMES, "conflict"),
            ..self.clone()
        }
    }

    /// git that sees the same objects as `private`, and writes new ones to another folder.
    pub(super) fn writing_objects_to(&self, folder: &Path) -> Git {
        let own = self.common_folder.join("objects");
        self.private
            .with_writable_folder(folder)
            .with("GIT_OBJECT_DIRECTORY", folder)
            .with(ALTERNATES, alternates(&[&self.archive.objects(), &own]))
    }

    /// For commands that write refs, which must go to the archive and not to the checkout.
    pub(super) fn in_archive(&self) -> Git {
        self.private.with("GIT_DIR", self.archive.path())
    }

    fn archive_alone(&self) -> Git {
        self.git
            .with_archive_access(&self.archive)
            .with("GIT_DIR", self.archive.path())
    }

    pub fn keeps(&self, holder: &Holder, trees: &[&ObjectId]) -> bool {
        let kept = self.archive.kept_by(holder);
        trees.iter().all(|tree| kept.contains(tree))
    }

    /// Copies the missing objects of these trees into the archive, and keeps them until `holder` is
    /// released. Only the first call for a repository is slow.
    pub async fn keep(&self, holder: &Holder, trees: &[&ObjectId]) -> Result<()> {
        let latest = Holder::new("latest", self.common_folder.as_os_str().as_encoded_bytes());
        let mut known = self.archive.kept_by(&latest);
        known.extend(self.archive.kept_by(holder));
        if trees.iter().any(|tree| !known.contains(tree)) {
            let wanted = trees.iter().map(|tree| format!("{tree}\n"));
            let spared = known.iter().map(|tree| format!("^{tree}\n"));
            let revisions: String = wanted.chain(spared).collect();
            // A partial clone lacks the blobs that it has never needed.
            self.private
                .call("pack-objects --revs --quiet --non-empty --window=0 --missing=allow-promisor")
                .arg(self.archive.objects().join("pack/pack"))
                .input(revisions.as_bytes())
                .run()
                .await?;
            // Remove the loose objects that are now in the pack.
            self.archive_alone()
                .call("prune-packed --quiet")
                .run()
                .await?;
        }
        for tree in trees {
            self.archive.hold(holder, tree)?;
            self.archive.hold(&latest, tree)?;
        }
        self.archive.release(&latest, trees);
        Ok(())
    }
}

const FOLDER_RENAMES: &str = "merge.directoryRenames";
const ALTERNATES: &str = "GIT_ALTERNATE_OBJECT_DIRECTORIES";

fn alternates(folders: &[&Path]) -> String {
    let folders = folders
        .iter()
        .map(|folder| quoted(folder.as_os_str().as_encoded_bytes()));
    folders.collect::<Vec<_>>().join(":")
}
