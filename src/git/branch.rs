//! Making and moving a branch, which only `task accept` does.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{Repository, os};
use crate::model::ids::ObjectId;

const REFLOG_MESSAGE: &str = "agent-worker: accept";

impl Repository {
    pub async fn is_a_branch_name(&self, name: &str) -> Result<bool> {
        let check = self
            .git
            .call("check-ref-format")
            .arg(format!("refs/heads/{name}"));
        Ok(check.reply().await?.has_code(0) && !name.starts_with('-') && name != "HEAD")
    }

    /// The folder in which the branch is checked out, if it is.
    pub async fn checkout_of(&self, branch: &str) -> Result<Option<PathBuf>> {
        let call = self.git.call("for-each-ref --format=%(worktreepath)");
        let path = call.arg(format!("refs/heads/{branch}")).run().await?;
        let path = path.trim_ascii_end();
        let path: Option<PathBuf> = (!path.is_empty()).then(|| os(path).into());
        // For a submodule, git names its git folder.
        if path.as_ref() == Some(&self.common_folder) {
            let top = self
                .git
                .at(&self.common_folder)
                .call("rev-parse --show-toplevel")
                .run()
                .await?;
            return Ok(Some(os(top.trim_ascii_end()).into()));
        }
        Ok(path)
    }

    /// Fails during a merge, because a commit on the current branch would become part of that merge.
    pub async fn ensure_no_merge_is_under_way(&self) -> Result<()> {
        ensure!(
            self.commit("MERGE_HEAD").await?.is_none(),
            "a merge is under way in {}; finish or abort it first",
            self.top().display()
        );
        Ok(())
    }

    /// Moves the branch from `old` to `new`, or creates it if `old` is `None`. Fails if the branch is
    /// in any other state. No file is touched.
    pub async fn set_branch(
        &self,
        branch: &str,
        old: Option<&ObjectId>,
        new: &ObjectId,
    ) -> Result<()> {
        let git = self.git.as_owner();
        let call = git
            .call("update-ref -m")
            .arg(REFLOG_MESSAGE)
            .arg(format!("refs/heads/{branch}"));
        let old = old.map(ObjectId::to_string).unwrap_or_default();
        call.arg(new.to_string()).arg(old).run().await.map(drop)
    }

    /// Fast-forwards a branch that is not checked out. Unlike `set_branch`, this fails if the branch is
    /// being rebased or bisected.
    pub async fn fast_forward(&self, branch: &str, new: &ObjectId) -> Result<()> {
        let git = self
            .git
            .as_owner()
            .with("GIT_REFLOG_ACTION", REFLOG_MESSAGE);
        let words = "fetch --quiet --no-tags --no-prune --no-write-fetch-head --no-recurse-submodules \
                     --no-auto-maintenance .";
        git.call(words)
            .arg(format!("{new}:refs/heads/{branch}"))
            .run()
            .await
            .map(drop)
    }

    /// Fails unless the branch is at `old`.
    pub async fn delete_branch(&self, branch: &str, old: &ObjectId) -> Result<()> {
        let git = self.git.as_owner();
        let call = git
            .call("update-ref -d")
            .arg(format!("refs/heads/{branch}"));
        call.arg(old.to_string()).run().await.map(drop)
    }
}
