//! The contents (payloads) of Git LFS files. A tree holds only pointers, and `git lfs prune` deletes any payload that
//! no commit points to. So the payloads are kept in a separate tree, named by their hashes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::merge::Difference;
use super::trees::{TreeEdits, TreeEntry};
use super::{Repository, lossy};
use crate::model::ids::ObjectId;

const HASH_LINE: &str = "^oid sha256:[0-9a-f]{64}$";

fn payload_path(objects: &Path, hash: &str) -> Option<PathBuf> {
    let folder = objects.join(hash.get(..2)?).join(hash.get(2..4)?);
    Some(folder.join(hash))
}

impl Repository {
    fn lfs_objects(&self) -> PathBuf {
        self.common_folder.join("lfs/objects")
    }

    /// Returns the `payloads` tree, extended with the payloads of the files that `difference` changes.
    pub async fn add_payloads(
        &self,
        payloads: Option<ObjectId>,
        difference: Difference<'_>,
    ) -> Result<Option<ObjectId>> {
        if !self.lfs_objects().exists() {
            return Ok(payloads);
        }
        let files = self.changed_files(difference.from, difference.to).await?;
        let search = self
            .private
            .call("grep --no-color --no-line-number --no-column -h -a -E");
        let lines = search.arg(HASH_LINE).arg(files.to_string()).found().await?;

        let mut edits = TreeEdits::new();
        for line in lines.unwrap_or_default().lines() {
            let hash = line.trim_start_matches("oid sha256:");
            if let Some(path) =
                payload_path(&self.lfs_objects(), hash).filter(|path| path.is_file())
            {
                let store = self.private.call("hash-object -w --no-filters").arg(path);
                let entry = TreeEntry {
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

    /// Writes any missing `payloads` to the repository's LFS store.
    pub async fn restore_payloads(&self, payloads: Option<&ObjectId>) -> Result<()> {
        self.write_payloads(payloads, &self.lfs_objects()).await
    }

    /// A patch holds only pointers, so the `payloads` go to a folder beside it.
    pub async fn save_beside_patch(&self, payloads: Option<&ObjectId>, patch: &Path) -> Result<()> {
        self.write_payloads(payloads, &patch.with_extension("lfs"))
            .await
    }

    /// Writes the payloads to `objects`, in the folder layout of Git LFS.
    async fn write_payloads(&self, payloads: Option<&ObjectId>, objects: &Path) -> Result<()> {
        let Some(payloads) = payloads else {
            return Ok(());
        };
        let nothing = self.tree_of(None).await?;
        for (hash, entry) in self.edits_between(&nothing, payloads).await? {
            let missing = payload_path(objects, &lossy(&hash)).filter(|path| !path.exists());
            let (Some(path), Some(TreeEntry { object, .. })) = (missing, entry) else {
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
