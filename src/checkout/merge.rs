//! Merging trees, with no working tree and no index.

use anyhow::{Context, Result};

use super::trees::scratch_commit;
use super::{RawPath, Repository, fields, lossy};
use crate::model::object_id::ObjectId;

/// The difference between two trees, which a merge carries over to a third.
#[derive(Clone, Copy)]
pub struct Difference<'a> {
    pub from: &'a ObjectId,
    pub to: &'a ObjectId,
}

pub struct Merged {
    /// A text file that is in conflict has git's markers in it.
    pub tree: ObjectId,
    pub conflicts: Vec<RawPath>,
}

impl Merged {
    fn clean(tree: &ObjectId) -> Self {
        Self {
            tree: tree.clone(),
            conflicts: Vec::new(),
        }
    }
}

impl Repository {
    /// Makes the same `difference` to the tree `onto`.
    pub async fn merge(&self, difference: Difference<'_>, onto: &ObjectId) -> Result<Merged> {
        let Difference { from, to } = difference;
        if onto == from || onto == to {
            return Ok(Merged::clean(to));
        }
        if from == to {
            return Ok(Merged::clean(onto));
        }

        // Before version 2.45, git merges only commits.
        let mut script = scratch_commit(1, None, from);
        script += &scratch_commit(2, Some(1), onto);
        script += &scratch_commit(3, Some(1), to);
        script += "\nget-mark :2\nget-mark :3\n";
        let commits = self.import(script).await?.replace('\n', " ");

        let words = format!("merge-tree --write-tree -z --name-only --no-messages {commits}");
        let reply = self.private.call(&words).reply().await?;
        // Exit 1 is a conflict if a tree was printed, and otherwise a failure.
        let has_merged = reply.has_code(0) || reply.has_code(1);
        if !has_merged || reply.stdout.is_empty() {
            return Err(reply
                .failure()
                .context("cannot merge, which takes git 2.38 or later"));
        }
        let mut fields = fields(&reply.stdout);
        let tree = fields.next().context("git did not name the merged tree")?;
        Ok(Merged {
            tree: lossy(tree).parse()?,
            conflicts: fields.map(<[u8]>::to_vec).collect(),
        })
    }
}
