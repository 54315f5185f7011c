//! The links by which a child finds the owner's files through its own home folder.
//!
//! Each link points to the path at which the file is mounted. The links are created inside the sandbox, with the
//! child's own rights, so nothing that an earlier child left in the home folder can redirect a write outside.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::io::{FdFlags, fcntl_setfd};

use super::{CLAUDE_FOLDER, HOME};
use crate::files::{entries, read_json, remove_folder_now, untrusted, write_json};

/// The file in the sandbox that lists the [`HomeLinks`] to create.
pub const WANTED: &str = "/sandbox/links.json";
/// The file that lists the links created for earlier children.
const MADE: &str = "/sandbox/home/.links.json";
const MAX_LIST_BYTES: u64 = 16 << 20;

/// Maps each link's path to its target.
pub type HomeLinks = BTreeMap<PathBuf, PathBuf>;

/// Lists what is installed in `folder`. Each item gets its own link, so that a child can install others beside it.
pub fn installed_in(folder: &Path) -> Vec<PathBuf> {
    let has_one_for_each_tool = folder.ends_with("installs") || folder.ends_with("candidates");
    let mut installed = Vec::new();
    // A tool's lock file has to be the child's own.
    for entry in entries(folder).filter(|entry| !entry.ends_with(".lock")) {
        let has_packages = entry.ends_with("site-packages") || entry.join("site-packages").is_dir();
        let is_nested = has_one_for_each_tool || has_packages;
        if is_nested && entry.is_dir() && !entry.is_symlink() {
            installed.extend(installed_in(&entry));
        } else {
            installed.push(entry);
        }
    }
    installed
}

/// Creates the links. Runs inside the sandbox, before the child starts.
pub fn make() -> Result<()> {
    let Some(wanted) = read_json::<HomeLinks>(Path::new(WANTED))? else {
        return Ok(());
    };
    let earlier: BTreeSet<PathBuf> =
        untrusted::json(Path::new(MADE), MAX_LIST_BYTES).unwrap_or_default();
    let mut made = earlier.clone();
    // Remove stale links only if no other child, which may still need them, holds a shared lock on this home.
    let home = File::open(HOME)?;
    if home.try_lock().is_ok() {
        for place in earlier
            .iter()
            .filter(|place| !wanted.contains_key(*place) && place.is_symlink())
        {
            fs::remove_file(place).ok();
        }
        made.clear();
    }
    made.extend(
        wanted
            .keys()
            .filter(|place| !place.starts_with(CLAUDE_FOLDER))
            .cloned(),
    );
    for (place, target) in &wanted {
        link(place, target, earlier.contains(place)).with_context(|| {
            format!(
                "cannot link {}; delete this org's folders in `sandbox/homes` and `sandbox/check-homes`, in the state folder",
                place.display()
            )
        })?;
    }
    if made != earlier {
        write_json(Path::new(MADE), &made)?;
    }
    home.lock_shared()?;
    fcntl_setfd(&home, FdFlags::empty())?;
    std::mem::forget(home);
    Ok(())
}

/// Links `place` to `target`. If `place` `was_a_link`, anything in the way is a child's and is deleted. Otherwise it
/// may be the owner's, and is renamed.
fn link(place: &Path, target: &Path, was_a_link: bool) -> io::Result<()> {
    // In the CLI's folder, `place` may already resolve to `target` through a linked parent folder.
    let leads_there = || {
        place
            .canonicalize()
            .ok()
            .is_some_and(|real| target.canonicalize().ok() == Some(real))
    };
    if fs::read_link(place).is_ok_and(|found| found == target) || leads_there() {
        return Ok(());
    }
    match place.symlink_metadata() {
        Ok(_) if !was_a_link => fs::rename(place, place.with_added_extension("set-aside"))?,
        Ok(found) if found.is_dir() => remove_folder_now(place)?,
        Ok(_) => fs::remove_file(place)?,
        Err(_) => {}
    }
    fs::create_dir_all(place.parent().unwrap_or(place))?;
    match symlink(target, place) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}
