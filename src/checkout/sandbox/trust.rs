//! Telling a repository that is its owner's from one that a sandboxed child may have made.
//!
//! No child can write the config of a repository that was there before it. But it can make one in
//! a plain folder, and git would obey that one's config.

use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use crate::process::sandbox::written::{Holding, Written};

/// How far below a plain folder its checkouts are looked for: as in `<org>/<repo>`.
const DEPTH: usize = 2;

fn has_a_repository(folder: &Path) -> bool {
    folder.join(".git").symlink_metadata().is_ok()
}

/// The folder itself if it is a checkout. A job may also run in a folder of checkouts, and
/// `add_dirs` may name one.
pub fn checkouts_in(folder: &Path) -> Vec<PathBuf> {
    let depth = if has_a_repository(folder) { 0 } else { DEPTH };
    let below = WalkDir::new(folder).max_depth(depth).into_iter().flatten();
    let folders = below
        .filter(|entry| entry.file_type().is_dir())
        .map(walkdir::DirEntry::into_path);
    folders.filter(|folder| has_a_repository(folder)).collect()
}

/// Of the repository at `top`, which is a real path.
pub fn holding_of(written: &Written, top: &Path) -> Holding {
    let Some(note) = written.note_around(top) else {
        return Holding::OwnersRepository;
    };
    let depth = top
        .strip_prefix(&note.folder)
        .map_or(usize::MAX, |rest| rest.components().count());
    match note.holding {
        Holding::OwnersRepository if depth == 0 => Holding::OwnersRepository,
        Holding::SurveyedFolder if depth <= DEPTH => Holding::OwnersRepository,
        _ => Holding::DoubtfulRepository,
    }
}

/// Before a child may write `folder`. Returns all that now have a note.
pub fn note_as_written(written: &Written, folder: &Path) -> Result<Vec<PathBuf>> {
    let mut noted = note_checkouts(written, folder)?;
    if !has_a_repository(folder) {
        written.add(folder, Holding::PlainFolder)?;
        noted.push(folder.to_owned());
    }
    Ok(noted)
}

/// After the children that could write `folder` have ended.
pub fn survey(written: &Written, folder: &Path) -> Result<()> {
    let is_plain = || {
        written
            .note_on(folder)
            .is_some_and(|note| note.holding == Holding::PlainFolder)
    };
    if is_plain() {
        note_checkouts(written, folder)?;
    }
    if is_plain() {
        written.add(folder, Holding::SurveyedFolder)?;
    }
    Ok(())
}

fn note_checkouts(written: &Written, folder: &Path) -> Result<Vec<PathBuf>> {
    let checkouts = checkouts_in(folder);
    for top in &checkouts {
        written.add(top, holding_of(written, top))?;
    }
    Ok(checkouts)
}

/// A new worktree is as doubtful as its repository, whatever was at its path before.
pub fn note_new_worktree(written: &Written, worktree: &Path, repository: &Path) -> Result<()> {
    let worktree = worktree.canonicalize()?;
    written.forget(&worktree);
    let holding = holding_of(written, repository);
    if holding_of(written, &worktree) != holding {
        written.add(&worktree, holding)?;
    }
    Ok(())
}
