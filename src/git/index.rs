//! Reading and updating what the user has staged in a checkout.

use anyhow::Result;

use super::Repository;
use super::trees::{TreeEntry, parse_edits};
use crate::model::ids::ObjectId;

impl Repository {
    /// The index as a tree. Fails if the index has a conflict.
    pub async fn staged_tree(&self, head_tree: &ObjectId) -> Result<ObjectId> {
        let words =
            format!("diff-index --cached -z --no-renames --ita-invisible-in-index {head_tree}");
        let (edits, _) = parse_edits(&self.private.call(&words).run().await?)?;
        self.edited_tree(head_tree, &edits).await
    }

    /// Applies the diff between `from` and `to` to the index, leaving other entries alone. The
    /// repository must have `head_tree`.
    pub async fn restage(
        &self,
        from: &ObjectId,
        to: &ObjectId,
        head_tree: &ObjectId,
    ) -> Result<()> {
        let edits = self.edits_between(from, to).await?;
        if edits.is_empty() {
            return Ok(());
        }
        // An index that names objects which only the archive has would break the owner's `git gc`.
        self.export(to, head_tree).await?;

        let nothing = "0".repeat(to.to_string().len());
        let mut lines = Vec::new();
        // Removals come first, since a folder may take the place of a file.
        let (removals, others): (Vec<_>, Vec<_>) =
            edits.iter().partition(|(_, entry)| entry.is_none());
        for (path, entry) in removals.into_iter().chain(others) {
            let what = match entry {
                Some(TreeEntry { mode, object }) => format!("{mode} {object}\t"),
                None => format!("0 {nothing}\t"),
            };
            lines.extend([what.as_bytes(), path, b"\0"].concat());
        }
        let git = self.git.as_owner();
        git.call("update-index -z --replace --index-info")
            .input(&lines)
            .run()
            .await?;
        // Without this, the new entries look modified to git's plumbing.
        git.call("update-index -q --refresh")
            .reply()
            .await
            .map(drop)
    }
}
