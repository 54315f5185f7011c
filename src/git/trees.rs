//! Building and comparing trees, with no working tree and no index. The cost depends on the size of the
//! difference, not on that of the repository.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::{RawPath, Repository, fields, lossy, quoted};
use crate::model::ids::ObjectId;

pub(super) const MAX_PATCH_BYTES: u64 = 4 << 30;
/// `fast-import` needs a ref to build on. It is reset at the end, and so never written.
const SCRATCH_REF: &str = "refs/scratch";

/// What a tree has at one path.
#[derive(Debug, Clone, PartialEq)]
pub struct TreeEntry {
    pub mode: String,
    pub object: String,
}

/// Maps each path to its new entry. `None` removes the path.
pub type TreeEdits = BTreeMap<RawPath, Option<TreeEntry>>;

/// All that a tree has, by path.
pub type TreeListing = BTreeMap<RawPath, TreeEntry>;

impl TreeEntry {
    pub fn is_a_plain_file(&self) -> bool {
        self.mode.starts_with("100")
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }

    /// `None` for the mode `000000`, which is how git writes a missing entry.
    pub fn parse(mode: &[u8], object: &[u8]) -> Option<Self> {
        (mode != b"000000").then(|| Self {
            mode: lossy(mode),
            object: lossy(object),
        })
    }
}

impl Repository {
    /// The commit's tree, or the empty tree for `None`, as in a repository with no commit yet.
    pub async fn tree_of(&self, commit: Option<&ObjectId>) -> Result<ObjectId> {
        let Some(commit) = commit else {
            let make = || self.private.call("mktree").object_id();
            return self.empty_tree.get_or_try_init(make).await.cloned();
        };
        if let Some(tree) = self.cache.trees.borrow().get(commit) {
            return Ok(tree.clone());
        }
        let words = format!("rev-parse --verify {commit}^{{tree}}");
        self.private.call(&words).object_id().await
    }

    pub async fn listing(&self, tree: &ObjectId) -> Result<Rc<TreeListing>> {
        if let Some((known, listing)) = &*self.cache.last_listing.borrow()
            && known == tree
        {
            return Ok(listing.clone());
        }
        let words = format!("ls-tree -r -z {tree}");
        let mut listing = TreeListing::new();
        for record in fields(&self.private.call(&words).run().await?) {
            // `MODE TYPE OBJECT<tab>PATH`
            let parts: Vec<&[u8]> = record.splitn(4, |byte| b" \t".contains(byte)).collect();
            ensure!(parts.len() == 4, "git listed `{}` as a file", lossy(record));
            let entry = TreeEntry::parse(parts[0], parts[2]);
            listing.extend(entry.map(|entry| (parts[3].to_vec(), entry)));
        }
        let listing = Rc::new(listing);
        self.cache
            .last_listing
            .replace(Some((tree.clone(), listing.clone())));
        Ok(listing)
    }

    /// The contents of the `entries` that are UTF-8 text of at most `max_bytes`, keyed by object id.
    pub async fn texts(
        &self,
        entries: &[&TreeEntry],
        max_bytes: usize,
    ) -> Result<BTreeMap<String, String>> {
        let mut texts = BTreeMap::new();
        let files = entries.iter().filter(|entry| !entry.is_submodule());
        let objects: String = files.map(|entry| format!("{}\n", entry.object)).collect();
        if objects.is_empty() {
            return Ok(texts);
        }
        let call = self
            .private
            .call("cat-file --batch-check=%(objectname):%(objectsize)");
        let sizes = call.input(objects.as_bytes()).text().await?;
        let mut wanted = Vec::new();
        for (object, size) in sizes.lines().filter_map(|line| line.split_once(':')) {
            wanted.push((object, size.parse::<usize>()?));
        }
        wanted.retain(|(_, size)| *size <= max_bytes);

        let objects: String = wanted
            .iter()
            .map(|(object, _)| format!("{object}\n"))
            .collect();
        // git prints each object as an empty line, the content and a newline.
        let call = self.private.call("cat-file --batch=");
        let contents = call.input(objects.as_bytes()).run().await?;
        let mut start = 1;
        for (object, size) in wanted {
            let content = contents
                .get(start..start + size)
                .context("git cut a file short")?;
            if let Ok(text) = str::from_utf8(content) {
                texts.insert(object.to_owned(), text.to_owned());
            }
            start += size + 2;
        }
        Ok(texts)
    }

    /// An entry like `other`, with this content.
    pub async fn entry_with(&self, other: &TreeEntry, content: &str) -> Result<TreeEntry> {
        let call = self.private.call("hash-object -w --no-filters --stdin");
        Ok(TreeEntry {
            mode: other.mode.clone(),
            object: call.input(content.as_bytes()).text().await?,
        })
    }

    pub async fn edited_tree(&self, tree: &ObjectId, edits: &TreeEdits) -> Result<ObjectId> {
        if edits.is_empty() {
            return Ok(tree.clone());
        }
        if let Some(result) = self.cache.edited_tree(tree, edits) {
            return Ok(result);
        }
        let mut script = scratch_commit(1, None, tree);
        // Removals come first, since a folder may take the place of a file.
        for (path, _) in edits.iter().filter(|(_, entry)| entry.is_none()) {
            script += &format!("D {}\n", quoted(path));
        }
        for (path, entry) in edits {
            if let Some(TreeEntry { mode, object }) = entry {
                script += &format!("M {mode} {object} {}\n", quoted(path));
            }
        }
        script += "\nls :1 \"\"\n";
        let answer = self.import(script).await?;
        let id = answer.split_whitespace().nth(2);
        let result = id.context("git did not name the new tree")?.parse()?;
        self.cache.note_edited_tree(tree, edits, &result);
        Ok(result)
    }

    pub(super) async fn import(&self, mut script: String) -> Result<String> {
        script += &format!("reset {SCRATCH_REF}\n\ndone\n");
        let git = self.in_archive();
        git.call("fast-import --quiet --done")
            .input(script.as_bytes())
            .text()
            .await
    }

    /// The edits that turn `from` into `to`.
    pub async fn edits_between(&self, from: &ObjectId, to: &ObjectId) -> Result<TreeEdits> {
        if from == to {
            return Ok(TreeEdits::new());
        }
        let pair = (from.clone(), to.clone());
        if let Some(edits) = self.cache.edits.borrow().get(&pair) {
            return Ok(edits.clone());
        }
        let words = format!("diff-tree -r -z --no-renames {from} {to}");
        let (forward, backward) = parse_edits(&self.private.call(&words).run().await?)?;
        let mut known = self.cache.edits.borrow_mut();
        known.insert(pair, forward.clone());
        known.insert((to.clone(), from.clone()), backward);
        Ok(forward)
    }

    /// `tree`, with these paths as they are in `source`.
    pub async fn with_paths_from(
        &self,
        tree: &ObjectId,
        source: &ObjectId,
        paths: &[RawPath],
    ) -> Result<ObjectId> {
        if paths.is_empty() {
            return Ok(tree.clone());
        }
        let mut edits = self.edits_between(tree, source).await?;
        let paths: BTreeSet<&RawPath> = paths.iter().collect();
        edits.retain(|path, _| paths.contains(path));
        self.edited_tree(tree, &edits).await
    }

    pub(super) async fn tree_of_files(&self, files: &TreeEdits) -> Result<ObjectId> {
        self.edited_tree(&self.tree_of(None).await?, files).await
    }

    /// A tree of only the files in `to` that differ from `from`.
    pub(super) async fn changed_files(&self, from: &ObjectId, to: &ObjectId) -> Result<ObjectId> {
        self.tree_of_files(&self.edits_between(from, to).await?)
            .await
    }

    /// The changed lines of all files, binary or not, in a file of the archive's folder, where there is room for it.
    pub async fn temporary_patch(
        &self,
        from: &ObjectId,
        to: &ObjectId,
    ) -> Result<tempfile::NamedTempFile> {
        let mut patch = tempfile::NamedTempFile::new_in(self.archive.path())
            .context("cannot make a file in the archive")?;
        let words = format!(
            "diff-tree -r -p -U0 --text --no-renames --no-ext-diff --no-textconv {from} {to}"
        );
        self.private
            .call(&words)
            .run_into(&mut patch, MAX_PATCH_BYTES)
            .await?;
        Ok(patch)
    }

    /// Atomically writes the patch from one tree to the other.
    pub async fn write_patch(&self, from: &ObjectId, to: &ObjectId, path: &Path) -> Result<()> {
        let failure = || format!("cannot write {}", path.display());
        let mut draft =
            tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path)).with_context(failure)?;
        if from != to {
            let words = format!(
                "diff-tree -r -p --binary --no-renames --no-ext-diff --no-textconv {from} {to}"
            );
            self.private
                .call(&words)
                .run_into(&mut draft, MAX_PATCH_BYTES)
                .await?;
            draft.as_file().sync_data().with_context(failure)?;
        }
        draft.persist(path).with_context(failure)?;
        Ok(())
    }
}

/// Parses git's raw diff format into the edits and their inverse.
pub(super) fn parse_edits(listing: &[u8]) -> Result<(TreeEdits, TreeEdits)> {
    let mut fields = fields(listing);
    let mut forward = TreeEdits::new();
    let mut backward = TreeEdits::new();
    while let Some((record, path)) = fields.next().zip(fields.next()) {
        // `:OLD_MODE NEW_MODE OLD_OBJECT NEW_OBJECT STATUS`
        let parts: Vec<&[u8]> = record.split(|byte| *byte == b' ').collect();
        ensure!(
            parts.len() == 5,
            "git listed `{}` as a difference",
            lossy(record)
        );
        ensure!(
            parts[4] != b"U",
            "{} is in conflict; finish or abort that merge first",
            lossy(path)
        );
        let old_mode = parts[0].strip_prefix(b":").unwrap_or_default();
        forward.insert(path.to_vec(), TreeEntry::parse(parts[1], parts[3]));
        backward.insert(path.to_vec(), TreeEntry::parse(old_mode, parts[2]));
    }
    Ok((forward, backward))
}

/// A `fast-import` script that commits `tree`. Later commands refer to the commit by `mark`.
pub(super) fn scratch_commit(mark: usize, parent_mark: Option<usize>, tree: &ObjectId) -> String {
    let mut script = format!("reset {SCRATCH_REF}\n\ncommit {SCRATCH_REF}\nmark :{mark}\n");
    script += "committer agent-worker <> 0 +0000\ndata 0\n";
    if let Some(parent) = parent_mark {
        script += &format!("from :{parent}\n");
    }
    script + &format!("M 040000 {tree} \"\"\n")
}
