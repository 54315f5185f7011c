//! A snapshot as store format 1 saved it: a list of the files that differed from HEAD, with an
//! index and an object store of their own.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::archive::Holder;
use super::ignored::Ignored;
use super::refs::Refs;
use super::snapshot::{Snapshot, index_entries};
use super::status::LeftOut;
use super::trees::Edits;
use super::{RawPath, Repository};
use crate::files::read_json;

#[derive(Deserialize)]
struct Saved {
    refs: Refs,
    settings: Vec<(String, u64)>,
    dirty: BTreeSet<RawPath>,
    left_out: LeftOut,
}

/// Its files are copied into the archive, where they stay as long as a new snapshot's would.
pub async fn read_snapshot(repository: &Repository, folder: &Path) -> Result<Option<Snapshot>> {
    let Some(saved) = read_json::<Saved>(&folder.join("snapshot.json"))? else {
        return Ok(None);
    };
    let repository = repository.with_objects_in(&folder.join("objects"));
    let head = saved.refs.get("HEAD").map(|id| id.parse()).transpose()?;
    let head_tree = repository.tree_of(head.as_ref()).await?;

    let mut edits: Edits = saved
        .dirty
        .iter()
        .map(|path| (path.clone(), None))
        .collect();
    let git = repository
        .private
        .with("GIT_INDEX_FILE", folder.join("index"));
    edits.extend(index_entries(&git).await?);
    let tree = repository.edited_tree(&head_tree, &edits).await?;
    let holder = Holder::new("copying", folder.as_os_str().as_encoded_bytes());
    repository.keep(&holder, &[&tree]).await?;
    repository.archive.release(&holder, &[]);

    Ok(Some(Snapshot {
        head,
        head_tree,
        branch: None,
        stashes: Vec::new(),
        ignored: Ignored::default(),
        lacks_unchecked: true,
        tree,
        refs: saved.refs,
        settings: saved.settings.into_iter().collect(),
        dirty: saved.dirty,
        left_out: saved.left_out,
        mixed: BTreeSet::new(),
        pause: None,
    }))
}
