//! Distinguishing the owner's repositories from those that a sandboxed child may have created.
//!
//! A child cannot write the config of a repository that existed before it started. But it can create a
//! repository in a plain folder, and git would obey that config.

use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use crate::config::Config;
use crate::process::sandbox::written::{Holding, Written};

/// How deep to search a plain folder for checkouts: enough for `<org>/<repo>`.
const DEPTH: usize = 2;

fn has_a_repository(folder: &Path) -> bool {
    folder.join(".git").symlink_metadata().is_ok()
}

/// The checkouts in `folder`, down to [`DEPTH`] and including the folder itself. A job may run in a
/// folder of checkouts, and `add_dirs` may name one.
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
    /// The checkouts in the folder, including the folder itself if it has a repository.
    pub checkouts: Vec<PathBuf>,
    /// `false` for the root, even if it has a repository.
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
            // A repository nested in a worktree is not the owner's.
            checkouts: if is_a_worktree {
                vec![path.clone()]
            } else {
                checkouts_in(&path)
            },
            is_a_checkout: has_a_repository(&path) && !holds_the_root,
            path,
        }
    }

    /// Records the folder and its checkouts before the child starts. Returns the paths that now have a note.
    pub fn note_as_written(&self, written: &Written) -> Result<Vec<PathBuf>> {
        let mut noted = self.note_checkouts(written)?;
        if !self.is_a_checkout {
            written.add(&self.path, Holding::PlainFolder)?;
            noted.push(self.path.clone());
        }
        Ok(noted)
    }

    /// Records the repositories in a plain folder, after the children that could write to it have exited.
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

    /// Notes the innermost checkouts first, since a note makes any repository below it without a note untrusted.
    fn note_checkouts(&self, written: &Written) -> Result<Vec<PathBuf>> {
        let mut tops = self.checkouts.clone();
        tops.retain(|top| self.is_a_checkout || *top != self.path);
        for top in tops.iter().rev() {
            written.add(top, holding_of(written, top))?;
        }
        Ok(tops)
    }
}

/// How far the repository at `top` is trusted. `top` must be a real path.
pub fn holding_of(written: &Written, top: &Path) -> Holding {
    let Some(note) = written.nearest_note(top) else {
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

/// Gives a new worktree the same trust as its repository, whatever was at its path before.
pub fn note_new_worktree(written: &Written, worktree: &Path, repository: &Path) -> Result<()> {
    let worktree = worktree.canonicalize()?;
    written.forget(&worktree);
    let holding = holding_of(written, repository);
    if holding_of(written, &worktree) != holding {
        written.add(&worktree, holding)?;
    }
    Ok(())
}
