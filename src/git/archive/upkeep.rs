//! Archive maintenance: finding damaged packs and collecting garbage.
//!
//! `git gc` is not used: it stops at the first missing object, and a partial clone lacks many.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Archive, DOUBTFUL, KEPT};
use crate::files::{create_folder, entries, files_below, write_plain};
use crate::git::Git;
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;

const COLLECTION_INTERVAL: Duration = Duration::from_hours(24);
/// Files younger than this are not collected, since a user's command may still be using them.
const GRACE: Duration = Duration::from_hours(12);
const DAMAGED: &str = "damaged";

/// Detects a truncated pack. An intact one ends with the checksum that is in its file name.
fn is_cut_short(pack: &Path) -> bool {
    let name = pack.file_stem().unwrap_or_default().to_string_lossy();
    let (Some(checksum), Ok(file)) = (name.strip_prefix("pack-"), File::open(pack)) else {
        return false;
    };
    let mut end = vec![0; checksum.len() / 2];
    let length = file.metadata().map_or(0, |file| file.len());
    let start = length.saturating_sub(end.len() as u64);
    file.read_exact_at(&mut end, start).ok();
    end.iter()
        .map(|byte| format!("{byte:02x}"))
        .collect::<String>()
        != checksum
}

fn packs_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(folder).filter(|path| path.extension().is_some_and(|kind| kind == "pack"))
}

/// The time since the file was modified. `None` if that is unknown or in the future.
fn age(path: &Path) -> Option<Duration> {
    path.symlink_metadata()
        .ok()?
        .modified()
        .ok()?
        .elapsed()
        .ok()
}

impl Archive {
    fn pack_folder(&self) -> PathBuf {
        self.objects().join("pack")
    }

    /// All damaged packs, including those already set aside.
    pub fn damaged_packs(&self) -> Vec<PathBuf> {
        let in_use = packs_in(&self.pack_folder()).filter(|pack| is_cut_short(pack));
        in_use.chain(packs_in(&self.0.join(DAMAGED))).collect()
    }

    /// If a pack is damaged, no tree counts as kept afterwards, so each is copied again when it is next needed.
    pub(super) fn set_damaged_packs_aside(&self) -> Result<()> {
        for pack in packs_in(&self.pack_folder()).filter(|pack| is_cut_short(pack)) {
            for tree in files_below(&self.0.join(KEPT), |_| false).flatten() {
                let name = tree.path().strip_prefix(self.0.join(KEPT))?;
                move_file(tree.path(), &self.0.join(DOUBTFUL).join(name))?;
            }
            for file in ["idx", "rev", "pack"].map(|kind| pack.with_extension(kind)) {
                move_file(
                    &file,
                    &self
                        .0
                        .join(DAMAGED)
                        .join(file.file_name().unwrap_or_default()),
                )?;
            }
        }
        Ok(())
    }

    /// Removes unreferenced objects, at most once a day. No run may be open, since no ref keeps a run's snapshots.
    pub async fn collect_garbage(
        &self,
        environment: &Environment,
        parent: &WaitContext,
    ) -> Result<()> {
        let mark = self.0.join("collected");
        if !mark.exists() {
            return write_plain(&mark, "");
        }
        if age(&mark).is_some_and(|age| age < COLLECTION_INTERVAL) {
            return Ok(());
        }
        write_plain(&mark, "")?;
        self.set_damaged_packs_aside()?;

        let mut trees = String::new();
        for folder in [KEPT, DOUBTFUL].map(|name| self.0.join(name)) {
            for tree in files_below(&folder, |_| false).filter(|_| folder.exists()) {
                trees += &format!("{}\n", tree?.file_name().display());
            }
        }
        let git = Git::new(&self.0, environment, parent).with("GIT_DIR", &self.0);
        let list = git.call("rev-list --objects --missing=allow-any --ignore-missing --stdin");
        let objects = list.input(trees.as_bytes()).run().await?;
        let pack = git.call("pack-objects --quiet --non-empty --delta-base-offset");
        let name = pack
            .arg(self.pack_folder().join("pack"))
            .input(&objects)
            .text()
            .await?;

        // git refreshes the mtime of a pack or loose object whenever it is asked to write an object that is in it.
        let new_pack = self.pack_folder().join(format!("pack-{name}.pack"));
        for file in files_below(&self.objects(), |_| false).flatten() {
            let dated_by = match file.path().extension() {
                Some(_) => file.path().with_extension("pack"),
                None => file.path().to_owned(),
            };
            let is_old = !dated_by.exists() || age(&dated_by).is_some_and(|age| age > GRACE);
            if is_old && dated_by != new_pack {
                // A file that cannot be removed costs only disk space.
                fs::remove_file(file.path()).ok();
            }
        }
        Ok(())
    }
}

/// A missing source is not an error, since another process may just have moved it.
fn move_file(from: &Path, to: &Path) -> Result<()> {
    create_folder(to.parent().unwrap_or(to))?;
    let moved =
        fs::rename(from, to).or_else(|error| if from.exists() { Err(error) } else { Ok(()) });
    moved.with_context(|| format!("cannot move {}", from.display()))
}
