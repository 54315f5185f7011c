//! Changing the files of a checkout from one tree to another. Only the files that differ are read
//! or written, and neither the index nor HEAD is touched.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::snapshot::read_files;
use super::trees::Edits;
use super::{Repository, lossy, os};
use crate::model::object_id::ObjectId;

impl Repository {
    /// `tree`, with the files at these paths as they are on the disk, ignored or not. `in_tree` has
    /// what the tree has at each.
    pub async fn as_on_disk(&self, tree: &ObjectId, in_tree: &Edits) -> Result<ObjectId> {
        let mut edits = read_files(self, in_tree).await?;
        edits.retain(|path, entry| in_tree.get(path) != Some(entry));
        self.edited_tree(tree, &edits).await
    }

    /// Whether a file may be missing from the disk with no one having deleted it.
    pub async fn is_sparse(&self) -> Result<bool> {
        let value = self
            .git
            .call("config --bool core.sparseCheckout")
            .found()
            .await?;
        Ok(value.is_some_and(|value| value == "true"))
    }

    /// It changes nothing if a file that it would replace is not as `from` has it, so it never
    /// destroys what no tree holds.
    pub async fn switch_files(&self, from: &ObjectId, to: &ObjectId) -> Result<()> {
        if from == to {
            return Ok(());
        }
        let old = self.edits_between(to, from).await?;
        self.ensure_room_beside(&old)?;
        let old_files = self.tree_of_files(&old).await?;
        let new_files = self.changed_files(from, to).await?;

        let index = self.scratch_index()?;
        let git = index.git.as_owner().about_to_write(&old);
        let read = "read-tree --no-recurse-submodules";
        git.call(&format!("{read} {old_files}")).run().await?;
        // It exits with 1 for a file that has changed, which the next call then names.
        git.call("update-index -q --refresh").reply().await?;
        let switch = git.call(&format!("{read} -m -u {old_files} {new_files}"));
        let switched = switch.run().await.map(drop);
        switched.context("a file has changed meanwhile")
    }

    /// Fails if something that `from` does not hold is where `to` needs a file. git would overwrite
    /// it, if it is ignored.
    pub async fn ensure_room(&self, from: &ObjectId, to: &ObjectId) -> Result<()> {
        self.ensure_room_beside(&self.edits_between(to, from).await?)
    }

    /// `old` has what is to be replaced at each path, if anything is.
    fn ensure_room_beside(&self, old: &Edits) -> Result<()> {
        for (path, _) in old.iter().filter(|(_, entry)| entry.is_none()) {
            let obstacle = obstacle_to(self.top(), Path::new(&os(path)), old);
            ensure!(
                obstacle.is_none(),
                "{} in {} is in the way, and is not in git; move it away",
                obstacle.unwrap_or_default(),
                self.top().display()
            );
        }
        Ok(())
    }
}

/// A file at `path`, below it, or in the place of one of its folders, that `old` does not hold.
fn obstacle_to(top: &Path, path: &Path, old: &Edits) -> Option<String> {
    let is_file = |path: &&Path| {
        top.join(path)
            .symlink_metadata()
            .is_ok_and(|file| !file.is_dir())
    };
    let is_held = |path: &Path| {
        old.get(path.as_os_str().as_bytes())
            .is_some_and(Option::is_some)
    };
    let name = |path: &Path| lossy(path.as_os_str().as_bytes());

    // The highest one counts, since all below a link lies elsewhere.
    let above = path
        .ancestors()
        .filter(|folder| !folder.as_os_str().is_empty());
    if let Some(file) = above.filter(is_file).last() {
        return (!is_held(file)).then(|| name(file));
    }
    let below = WalkDir::new(top.join(path)).into_iter().flatten();
    below
        .filter(|entry| !entry.file_type().is_dir())
        .filter_map(|entry| Some(entry.path().strip_prefix(top).ok()?.to_owned()))
        .find(|file| !is_held(file))
        .map(|file| name(&file))
}
