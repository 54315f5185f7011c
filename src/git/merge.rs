//! Merging trees, with no working tree and no index.

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::trees::{TreeEdits, scratch_commit};
use super::{RawPath, Repository, fields, lossy};
use crate::model::change::Commit;
use crate::model::ids::ObjectId;
use crate::model::text::some_of;

/// The first git version that can merge without a working tree.
pub const OLDEST_GIT: (u32, u32) = (2, 38);
const MERGES_AT_ONCE: usize = 4;

/// The difference between two trees, which a merge applies to a third.
#[derive(Clone, Copy, PartialEq)]
pub struct Difference<'a> {
    pub from: &'a ObjectId,
    pub to: &'a ObjectId,
}

impl Difference<'_> {
    pub fn reversed(self) -> Self {
        Self {
            from: self.to,
            to: self.from,
        }
    }
}

pub struct Merged {
    /// A text file that is in conflict has git's markers in it.
    pub tree: ObjectId,
    pub conflicts: Vec<RawPath>,
}

impl Merged {
    /// The conflicting paths, formatted for a message.
    pub fn named_conflicts(&self) -> String {
        some_of(self.conflicts.iter().map(|path| lossy(path)))
    }

    pub fn is_clean(&self) -> bool {
        self.conflicts.is_empty()
    }

    pub fn clean(tree: &ObjectId) -> Self {
        Self {
            tree: tree.clone(),
            conflicts: Vec::new(),
        }
    }
}

/// A difference, and the tree to apply it to.
pub type Merge<'a> = (Difference<'a>, &'a ObjectId);

/// The outcome of a merge for which git is not needed.
fn trivial((Difference { from, to }, onto): Merge<'_>) -> Option<Merged> {
    if onto == from || onto == to {
        Some(Merged::clean(to))
    } else if from == to {
        Some(Merged::clean(onto))
    } else {
        None
    }
}

impl Repository {
    /// Applies `difference` to the tree `onto` with a three-way merge.
    pub async fn merge(&self, difference: Difference<'_>, onto: &ObjectId) -> Result<Merged> {
        let mut merged = self.merge_each(&[(difference, onto)]).await?;
        merged.pop().context("git made no merge")
    }

    /// Runs several merges as a batch, which is much faster than one after another.
    pub async fn merge_each(&self, merges: &[Merge<'_>]) -> Result<Vec<Merged>> {
        // Before version 2.45, git merges only commits.
        let mut script = String::new();
        for (Difference { from, to }, onto) in
            merges.iter().filter(|merge| trivial(**merge).is_none())
        {
            script += &scratch_commit(1, None, from);
            script += &scratch_commit(2, Some(1), onto);
            script += &scratch_commit(3, Some(1), to);
            script += "\nget-mark :2\nget-mark :3\n";
        }
        let listing = if script.is_empty() {
            String::new()
        } else {
            self.import(script).await?
        };
        let commits: Vec<&str> = listing.lines().collect();
        let mut pairs = commits.chunks(2);

        let mut calls = Vec::new();
        for merge in merges {
            let known = trivial(*merge);
            let pair = if known.is_none() { pairs.next() } else { None };
            calls.push(async move {
                match known {
                    Some(merged) => Ok(merged),
                    None => {
                        self.merge_commits(pair.context("git named too few commits")?)
                            .await
                    }
                }
            });
        }
        stream::iter(calls)
            .buffered(MERGES_AT_ONCE)
            .try_collect()
            .await
    }

    /// A commit of `tree` that is only in the archive. It tells a merge which history the tree includes.
    pub async fn commit_for_merging(
        &self,
        tree: &ObjectId,
        parents: &[&ObjectId],
    ) -> Result<Commit> {
        let mut parents = parents.to_vec();
        parents.sort();
        parents.dedup();
        Ok(Commit {
            id: self.private.commit_tree(tree, &parents, "merge\n").await?,
            tree: tree.clone(),
        })
    }

    /// The newest commit that both have in their history. Either may be only in the archive.
    pub async fn merge_base(&self, one: &ObjectId, other: &ObjectId) -> Result<Commit> {
        let id = self
            .private
            .call(&format!("merge-base {one} {other}"))
            .found()
            .await?;
        let id = id.context("the two branches have no commit in common")?;
        self.commit(&id).await?.context("git named no commit")
    }

    /// Merges `base` into `head`, as `git merge` would. `squashed` are commits whose work `base` has without having
    /// them in its history. They count as common history, so that only the rest of `head` is applied to `base`.
    pub async fn merge_base_into(
        &self,
        head: &Commit,
        base: &Commit,
        squashed: &[ObjectId],
    ) -> Result<Merged> {
        let parents = Vec::from_iter([&base.id].into_iter().chain(squashed));
        let base = self.commit_for_merging(&base.tree, &parents).await?;
        let merging = self.with_directory_rename_conflicts();
        merging
            .merge_commits(&[&base.id.to_string(), &head.id.to_string()])
            .await
    }

    /// The edits that apply `work` to the tree `files`, limited to the files that contain no part of `work` yet.
    pub async fn missing_from(&self, work: Difference<'_>, files: &ObjectId) -> Result<TreeEdits> {
        let with_it = self.merge(work, files).await?;
        let mut missing = self.edits_between(files, &with_it.tree).await?;
        missing.retain(|path, _| !with_it.conflicts.contains(path));
        if missing.is_empty() {
            return Ok(missing);
        }
        // If reverting `work` changes a file, part of it is already there. Applying it again might duplicate a line.
        let without = self.merge(work.reversed(), files).await?;
        let present = self.edits_between(files, &without.tree).await?;
        missing.retain(|path, _| !present.contains_key(path));
        Ok(missing)
    }

    /// The files changed by the difference that contain conflict markers from one of the worker's merges.
    pub async fn files_with_markers(
        &self,
        Difference { from, to }: Difference<'_>,
    ) -> Result<Vec<RawPath>> {
        let files = self.changed_files(from, to).await?.to_string();
        // The commit id distinguishes our markers from those in, say, a manual about merging.
        let search = self.private.call("grep --no-color -l -z -a -E");
        let listing = search
            .arg("^(<{7,}|>{7,}) [0-9a-f]{40}")
            .arg(&files)
            .reply()
            .await?;
        if !listing.has_code(0) && !listing.has_code(1) {
            return Err(listing.failure());
        }
        // Each is listed as `TREE:PATH`.
        let paths = fields(&listing.stdout).filter_map(|name| name.get(files.len() + 1..));
        Ok(paths.map(<[u8]>::to_vec).collect())
    }

    async fn merge_commits(&self, commits: &[&str]) -> Result<Merged> {
        let commits = commits.join(" ");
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
        let mut conflicts: Vec<RawPath> = fields.map(<[u8]>::to_vec).collect();
        // git names no file for some conflicts, such as a folder that was split in two.
        if reply.has_code(1) && conflicts.is_empty() {
            conflicts.push(b".".to_vec());
        }
        Ok(Merged {
            tree: lossy(tree).parse()?,
            conflicts,
        })
    }
}
