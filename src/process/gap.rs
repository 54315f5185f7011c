//! Where a saved stream has had its middle left out.
//!
//! The keeper moves the stream's tail towards the start of the file, so file offsets do not stay valid. A note beside
//! the file lets a reader find its place again. The note is empty during a move, so a read is valid if the note is the
//! same before and after it.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How many times a reader tries before it gives up. A move takes a few milliseconds.
const MAX_GAP_READS: u32 = 20;
const LOOK_INTERVAL: Duration = Duration::from_millis(5);

/// The file holds the head, a marker line and the tail. The default is a file with nothing left
/// out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub head_bytes: u64,
    pub marker_bytes: u64,
    pub left_out_bytes: u64,
}

/// Where in the file a reader continues.
pub enum Place {
    Head {
        offset: u64,
        bytes_to_go: u64,
    },
    /// The reader's next bytes have been left out.
    Marker,
    Tail {
        offset: u64,
    },
}

impl Gap {
    /// The gap in the file `saved`. `None` while its tail is being moved.
    pub fn of(saved: &Path) -> Option<Self> {
        match fs::read(note(saved)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Some(Self::default()),
            read => serde_json::from_slice(&read.ok()?).ok(),
        }
    }

    /// Like [`Self::of`], but waits briefly for a move to finish.
    pub fn once_settled(saved: &Path) -> Option<Self> {
        for _ in 0..MAX_GAP_READS {
            if let Some(gap) = Self::of(saved) {
                return Some(gap);
            }
            std::thread::sleep(LOOK_INTERVAL);
        }
        None
    }

    pub fn announce_move(saved: &Path) -> io::Result<()> {
        fs::write(note(saved), "")
    }

    pub fn publish(&self, saved: &Path) -> io::Result<()> {
        fs::write(note(saved), serde_json::to_vec(self)?)
    }

    /// The offset in the file at which the tail begins.
    pub fn tail_offset(&self) -> u64 {
        self.head_bytes.saturating_add(self.marker_bytes)
    }

    /// How many bytes of the stream came before the tail.
    pub fn tail_position(&self) -> u64 {
        self.head_bytes.saturating_add(self.left_out_bytes)
    }

    /// `position` is an offset in the whole stream, including the bytes that were left out.
    pub fn place_of(&self, position: u64) -> Place {
        if position < self.head_bytes {
            return Place::Head {
                offset: position,
                bytes_to_go: self.head_bytes - position,
            };
        }
        match position.checked_sub(self.tail_position()) {
            None => Place::Marker,
            Some(into_tail) => Place::Tail {
                offset: self.tail_offset().saturating_add(into_tail),
            },
        }
    }
}

fn note(saved: &Path) -> PathBuf {
    saved.with_extension("gap")
}
