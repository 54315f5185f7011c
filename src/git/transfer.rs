//! Copying objects out of the archive, and into it.

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::{Git, Repository};
use crate::model::change::Commit;
use crate::model::ids::ObjectId;

impl Repository {
    /// A pack of the objects that are in `trees` but not in `except`.
    pub async fn pack(
        &self,
        trees: &[&ObjectId],
        except: Option<&ObjectId>,
    ) -> Result<NamedTempFile> {
        let wanted = trees.iter().map(|tree| format!("{tree}\n"));
        let revisions: String = wanted
            .chain(except.map(|tree| format!("^{tree}\n")))
            .collect();
        let mut pack = NamedTempFile::new_in(self.archive.path())
            .context("cannot make a file in the archive")?;
        self.private
            .call("pack-objects --revs --quiet --stdout --missing=allow-promisor")
            .input(revisions.as_bytes())
            .run_into(&mut pack, u64::MAX)
            .await?;
        Ok(pack)
    }

    /// Adds a pack's objects to the archive. They are garbage-collected unless their trees are then kept.
    pub async fn unpack(&self, pack: &[u8]) -> Result<()> {
        self.private
            .call("index-pack --stdin")
            .input(pack)
            .run()
            .await
            .map(drop)
    }

    /// Copies the objects of `tree` to the checkout's repository, which must already have the tree `known`.
    pub async fn export(&self, tree: &ObjectId, known: &ObjectId) -> Result<()> {
        if tree == known {
            return Ok(());
        }
        let pack = self.pack(&[tree], Some(known)).await?;
        let git = self.git.as_owner();
        git.call("unpack-objects -q")
            .input_from(pack.path())
            .run()
            .await
            .map(drop)
    }

    /// Commits `tree` in the checkout's repository, without pointing any ref at the commit.
    pub async fn detached_commit(
        &self,
        tree: &ObjectId,
        parent: &Commit,
        message: &str,
    ) -> Result<Commit> {
        self.export(tree, &parent.tree).await?;
        let git = self.git.as_owner();
        Ok(Commit {
            id: git.commit_tree(tree, &[&parent.id], message).await?,
            tree: tree.clone(),
        })
    }
}

impl Git {
    /// Creates an unsigned commit under the worker's name.
    pub(super) async fn commit_tree(
        &self,
        tree: &ObjectId,
        parents: &[&ObjectId],
        message: &str,
    ) -> Result<ObjectId> {
        let mut git = self.clone();
        for role in ["AUTHOR", "COMMITTER"] {
            git = git.with(&format!("GIT_{role}_NAME"), "agent-worker");
            git = git.with(&format!("GIT_{role}_EMAIL"), "");
        }
        let parents: String = parents.iter().map(|id| format!("-p {id} ")).collect();
        let words = format!("commit-tree --no-gpg-sign {parents}{tree}");
        git.call(&words).input(message.as_bytes()).object_id().await
    }
}
