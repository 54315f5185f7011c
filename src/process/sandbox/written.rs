//! Notes on the folders that a sandboxed child could write.
//!
//! The contents of such a folder stay untrusted long after the child has ended: a link may point anywhere, and a
//! repository's config may name any program. The note is written before the child starts, so no crash can lose it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::config::state::StateDir;
use crate::files::{create_folder, hashed_name, read_json, write_json};

/// The most symlinks that Linux follows in one path.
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
    /// A folder that was in no repository. A repository found in it that has no note may be a child's.
    PlainFolder,
    /// Like `PlainFolder`, but each repository that children have left in it has its own note.
    SurveyedFolder,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WrittenNote {
    /// Not stored, since the note's location is derived from it.
    #[serde(skip)]
    pub folder: PathBuf,
    pub holding: Holding,
}

impl Written {
    pub fn of(state: &StateDir) -> Self {
        Self(state.clone())
    }

    /// The directory that holds the note on `folder`, and any files kept with that note.
    pub fn place_of(&self, folder: &Path) -> PathBuf {
        let name = self.0.name_of(folder).as_os_str().as_encoded_bytes();
        self.0.written().join(hashed_name(name))
    }

    /// An unreadable note counts as the least trusted kind.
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

    /// The note on `path`, or else on its nearest ancestor that has one.
    pub fn nearest_note(&self, path: &Path) -> Option<WrittenNote> {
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

    /// Removes the note on a deleted folder. Errors are ignored, since a stale note costs only time.
    pub fn forget(&self, folder: &Path) {
        fs::remove_dir_all(self.place_of(folder)).ok();
    }

    /// Whether resolving `path` follows a link that a child could have made.
    pub fn crosses_untrusted_link(&self, path: &Path) -> bool {
        self.crosses_untrusted_link_within(path, MAX_LINKS)
    }

    fn crosses_untrusted_link_within(&self, path: &Path, links_left: u32) -> bool {
        path.ancestors().any(|step| {
            let Some((target, folder)) = fs::read_link(step).ok().zip(step.parent()) else {
                return false;
            };
            links_left == 0
                || self.nearest_note(folder).is_some()
                || self.crosses_untrusted_link_within(&folder.join(target), links_left - 1)
        })
    }
}
