//! Reading format 1 snapshots: a list of the files that differed from HEAD, with their own index and
//! object store. A run's work was a patch on top of the snapshot.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::files::{create_folder, files_below, read_json, write_atomically};
use crate::git::snapshot::{Snapshot, index_entries};
use crate::git::{RawPath, Repository};
use crate::model::ids::ObjectId;

pub fn is_in(folder: &Path) -> bool {
    folder.join("snapshot.json").exists()
}

/// Reads a format 1 snapshot and copies its objects into the archive. Its `branch` is `None`: format 1 had none.
pub async fn read(repository: &Repository, folder: &Path) -> Result<Snapshot> {
    let mut saved: Value =
        read_json(&folder.join("snapshot.json"))?.context("its snapshot is gone")?;
    let objects = folder.join("objects");
    for file in files_below(&objects, |_| false).flatten() {
        let copy = repository
            .archive
            .objects()
            .join(file.path().strip_prefix(&objects)?);
        if !copy.exists() {
            create_folder(copy.parent().unwrap_or(&copy))?;
            write_atomically(&copy, &fs::read(file.path())?)?;
        }
    }

    let head: Option<ObjectId> = serde_json::from_value(saved["refs"]["HEAD"].clone())?;
    let head_tree = repository.tree_of(head.as_ref()).await?;
    let dirty: BTreeSet<RawPath> = serde_json::from_value(saved["dirty"].clone())?;
    let git = repository
        .private
        .with("GIT_INDEX_FILE", folder.join("index"));
    let mut edits = index_entries(&git).await?;
    for path in dirty {
        edits.entry(path).or_default();
    }
    let settings: Vec<(String, Value)> = serde_json::from_value(saved["settings"].clone())?;

    saved["tree"] = json!(repository.edited_tree(&head_tree, &edits).await?);
    saved["head"] = json!(head);
    saved["head_tree"] = json!(head_tree);
    saved["settings"] = Value::Object(settings.into_iter().collect());
    saved["stashes"] = json!([]);
    saved["ignored"] = json!({ "paths": [] });
    saved["mixed"] = json!([]);
    Ok(serde_json::from_value(saved)?)
}

/// Format 1 skipped files marked `assume-unchanged` or `skip-worktree`. This adds them as they are now,
/// so that the owner's edits are not mistaken for a run's.
pub async fn add_unread_files(start: &mut Snapshot, checkout: &Repository) -> Result<()> {
    let listing = checkout.git().call("ls-files -v -z").run().await?;
    let mut unread = Vec::new();
    for record in listing.split(|byte| *byte == 0) {
        if let [b'S' | b'a'..=b'z', b' ', path @ ..] = record {
            unread.push(path.to_vec());
        }
    }
    let now = Snapshot::take(checkout, None).await?;
    start.tree = checkout
        .with_paths_from(&start.tree, &now.tree, &unread)
        .await?;
    Ok(())
}

/// Guesses the snapshot's branch: the only one that pointed at its HEAD, or else the one checked out now.
pub async fn branch_of(start: &Snapshot, checkout: &Repository) -> Result<Option<String>> {
    let head = start.refs.get("HEAD");
    let at_head = start.refs.iter().filter(|(_, id)| Some(*id) == head);
    let names: Vec<&str> = at_head
        .filter_map(|(name, _)| name.strip_prefix("refs/heads/"))
        .collect();
    match names[..] {
        [only] => Ok(Some(only.to_owned())),
        _ => checkout.current_branch().await,
    }
}

/// Applies a run's patch to `tree`, and returns the resulting tree.
pub async fn patched(repository: &Repository, tree: &ObjectId, patch: &Path) -> Result<ObjectId> {
    let index = repository.scratch_index()?;
    index.git.call(&format!("read-tree {tree}")).run().await?;
    let apply = index
        .git
        .call("apply --cached --allow-empty --whitespace=nowarn");
    apply.input_from(patch).run().await?;
    index.git.call("write-tree").object_id().await
}
