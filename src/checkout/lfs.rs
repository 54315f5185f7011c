//! The contents of Git LFS files. A tree holds only pointers to them, and `git lfs prune` deletes
//! those that no commit points to. So they are kept in a tree of their own, named by their hashes.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::merge::Difference;
use super::trees::{Edits, Entry};
use super::{Repository, lossy};
use crate::model::object_id::ObjectId;

const HASH_LINE: &str = "^oid sha256:[0-9a-f]{64}$";

impl Repository {
    fn payload_path(&self, hash: &str) -> Option<PathBuf> {
        let objects = self.common_folder.join("lfs/objects");
        Some(
            objects
                .join(hash.get(..2)?)
                .join(hash.get(2..4)?)
                .join(hash),
        )
    }

    /// `payloads`, with those of the files that `difference` changes.
    pub async fn add_payloads(
        &self,
        payloads: Option<ObjectId>,
        difference: Difference<'_>,
    ) -> Result<Option<ObjectId>> {
        if !self.common_folder.join("lfs/objects").exists() {
            return Ok(payloads);
        }
        let files = self.changed_files(difference.from, difference.to).await?;
        let search = self
            .private
            .call("grep --no-color --no-line-number --no-column -h -a -E");
        let lines = search.arg(HASH_LINE).arg(files.to_string()).found().await?;

        let mut edits = Edits::new();
        for line in lines.unwrap_or_default().lines() {
            let hash = line.trim_start_matches("oid sha256:");
            if let Some(path) = self.payload_path(hash).filter(|path| path.is_file()) {
                let store = self.private.call("hash-object -w --no-filters").arg(path);
                let entry = Entry {
                    mode: "100644".to_owned(),
                    object: store.text().await?,
                };
                edits.insert(hash.into(), Some(entry));
            }
        }
        if edits.is_empty() {
            return Ok(payloads);
        }
        let known = match payloads {
            Some(tree) => tree,
            None => self.tree_of(None).await?,
        };
        self.edited_tree(&known, &edits).await.map(Some)
    }

    /// Gives the repository those of the `payloads` that it lacks.
    pub async fn restore_payloads(&self, payloads: Option<&ObjectId>) -> Result<()> {
        let Some(payloads) = payloads else {
            return Ok(());
        };
        let nothing = self.tree_of(None).await?;
        for (hash, entry) in self.edits_between(&nothing, payloads).await? {
            let missing = self
                .payload_path(&lossy(&hash))
                .filter(|path| !path.exists());
            let (Some(path), Some(Entry { object, .. })) = (missing, entry) else {
                continue;
            };
            let failure = || format!("cannot write {}", path.display());
            let folder = path.parent().unwrap_or(&path);
            fs::create_dir_all(folder).with_context(failure)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder).with_context(failure)?;
            let read = self.private.call(&format!("cat-file blob {object}"));
            read.run_into(&mut draft, u64::MAX).await?;
            draft.persist(&path).with_context(failure)?;
        }
        Ok(())
    }
}
