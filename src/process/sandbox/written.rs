//! Notes on the folders that a sandboxed child could write.
//!
//! What lies in one is that child's to choose, long after it has ended: a link may lead anywhere,
//! and a repository's config may name any program. A note is made before the child starts, so no
//! crash can lose it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::config::state::StateDir;
use crate::files::{create_folder, hashed_name, read_json, write_json};

/// As many as Linux follows.
const MAX_LINKS: u32 = 40;

#[derive(Debug, Clone)]
pub struct Written(StateDir);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holding {
    /// A repository whose config and hooks no child could ever write.
    OwnersRepository,
    /// A repository that a child may have made.
    DoubtfulRepository,
    /// It was in no repository. One that is there and has no note may be a child's.
    PlainFolder,
    /// The same, but each repository that children have left in it has a note of its own.
    SurveyedFolder,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WrittenNote {
    /// It is known from where the note lies.
    #[serde(skip)]
    pub folder: PathBuf,
    pub holding: Holding,
}

impl Written {
    pub fn of(state: &StateDir) -> Self {
        Self(state.clone())
    }

    /// Where the note on `folder` lies, and whatever else is kept with it.
    pub fn place_of(&self, folder: &Path) -> PathBuf {
        let name = self.0.name_of(folder).as_os_str().as_encoded_bytes();
        self.0.written().join(hashed_name(name))
    }

    /// A note that cannot be read stands for the worst.
    pub fn note_on(&self, folder: &Path) -> Option<WrittenNote> {
        let holding = match read_json::<WrittenNote>(&self.place_of(folder).join("note.json")) {
            Ok(note) => note?.holding,
            Err(_) => Holding::DoubtfulRepository,
        };
        Some(WrittenNote {
            folder: folder.to_owned(),
            holding,
        })
    }

    /// On the nearest folder that `path` is, or is in.
    pub fn note_around(&self, path: &Path) -> Option<WrittenNote> {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        real.ancestors().find_map(|folder| self.note_on(folder))
    }

    /// `folder` is a real path.
    pub fn add(&self, folder: &Path, holding: Holding) -> Result<()> {
        let note = WrittenNote {
            folder: folder.to_owned(),
            holding,
        };
        if self.note_on(folder).as_ref() == Some(&note) {
            return Ok(());
        }
        let place = self.place_of(folder);
        create_folder(&place)?;
        write_json(&place.join("note.json"), &note)
    }

    /// For a folder that is gone. A note that stays costs only time.
    pub fn forget(&self, folder: &Path) {
        fs::remove_dir_all(self.place_of(folder)).ok();
    }

    /// Whether following `path` takes a link that a child could have made.
    pub fn has_a_link_on(&self, path: &Path) -> bool {
        self.has_a_link_within(path, MAX_LINKS)
    }

    fn has_a_link_within(&self, path: &Path, links_left: u32) -> bool {
        path.ancestors().any(|step| {
            let Some((target, folder)) = fs::read_link(step).ok().zip(step.parent()) else {
                return false;
            };
            links_left == 0
                || self.note_around(folder).is_some()
                || self.has_a_link_within(&folder.join(target), links_left - 1)
        })
    }
}
