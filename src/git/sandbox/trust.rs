//! Telling a repository that is its owner's from one that a sandboxed child may have made.
//!
//! No child can write the config of a repository that was there before it. But it can make one in
//! a plain folder, and git would obey that one's config.

use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use crate::config::Config;
use crate::process::sandbox::written::{Holding, Written};

/// How far below a plain folder its checkouts are looked for: as in `<org>/<repo>`.
const DEPTH: usize = 2;

fn has_a_repository(folder: &Path) -> bool {
    folder.join(".git").symlink_metadata().is_ok()
}

/// The folder itself if it is a checkout, and those near its top. A job may run in a folder of
/// checkouts, and `add_dirs` may name one.
pub fn checkouts_in(folder: &Path) -> Vec<PathBuf> {
    let below = WalkDir::new(folder).max_depth(DEPTH).into_iter();
    let folders =
        below.filter_entry(|entry| entry.file_type().is_dir() && entry.file_name() != ".git");
    let folders = folders.flatten().map(walkdir::DirEntry::into_path);
    folders.filter(|folder| has_a_repository(folder)).collect()
}

/// A folder that a child may write, by its real path.
pub struct Opened {
    pub path: PathBuf,
    /// Itself too, if it has a repository.
    pub checkouts: Vec<PathBuf>,
    /// The root is none, even if it has a repository.
    is_a_checkout: bool,
}

impl Opened {
    pub fn at(path: PathBuf, config: &Config) -> Self {
        let is_a_worktree = config
            .state
            .resolved()
            .is_some_and(|state| path.starts_with(state.path()));
        let holds_the_root = config
            .root
            .canonicalize()
            .is_ok_and(|root| root.starts_with(&path));
        Self {
            // What is nested in a worktree is not the owner's.
            checkouts: if is_a_worktree {
                vec![path.clone()]
            } else {
                checkouts_in(&path)
            },
            is_a_checkout: has_a_repository(&path) && !holds_the_root,
            path,
        }
    }

    /// Before the child starts. Returns all that now have a note.
    pub fn note_as_written(&self, written: &Written) -> Result<Vec<PathBuf>> {
        let mut noted = self.note_checkouts(written)?;
        if !self.is_a_checkout {
            written.add(&self.path, Holding::PlainFolder)?;
            noted.push(self.path.clone());
        }
        Ok(noted)
    }

    /// After the children that could write it have ended.
    pub fn survey(&self, written: &Written) -> Result<()> {
        let note = written.note_on(&self.path);
        if note.is_none_or(|note| note.holding != Holding::PlainFolder) {
            return Ok(());
        }
        self.note_checkouts(written)?;
        if !self.is_a_checkout {
            written.add(&self.path, Holding::SurveyedFolder)?;
        }
        Ok(())
    }

    /// The innermost first, since a note casts doubt on whatever is below it and has none.
    fn note_checkouts(&self, written: &Written) -> Result<Vec<PathBuf>> {
        let mut tops = self.checkouts.clone();
        tops.retain(|top| self.is_a_checkout || *top != self.path);
        for top in tops.iter().rev() {
            written.add(top, holding_of(written, top))?;
        }
        Ok(tops)
    }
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
