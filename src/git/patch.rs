//! Reading a snapshot's patch in pieces, so that memory use does not grow with its size.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};

use super::os;
use crate::model::patch::{LineKind, PatchLine, PatchScanner};
use crate::model::terms::FileEdit;

/// A file with more changed text than this comes in several pieces.
const PIECE_BYTES: usize = 2 << 20;

/// All or part of what a patch does to one file.
#[derive(Default)]
pub struct PatchPiece {
    /// The edit, with its path relative to the repository's top.
    pub change: FileEdit,
    pub is_new: bool,
    /// Whether the next piece belongs to the same file.
    pub has_more: bool,
}

pub struct PatchReader {
    patch: BufReader<File>,
    scanner: PatchScanner,
    /// The piece being collected for the file whose header was read last.
    current: Option<PatchPiece>,
    /// The first byte of a line that was too long to be read at once.
    unfinished: Option<u8>,
}

impl PatchReader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self {
            patch: BufReader::new(file),
            scanner: PatchScanner::default(),
            current: None,
            unfinished: None,
        })
    }

    fn next_piece(&mut self) -> Result<Option<PatchPiece>> {
        let mut line = Vec::new();
        loop {
            line.clear();
            line.extend(self.unfinished.take());
            if self
                .patch
                .by_ref()
                .take(PIECE_BYTES as u64)
                .read_until(b'\n', &mut line)?
                == 0
            {
                return Ok(self.current.take());
            }
            if !line.ends_with(b"\n") {
                self.unfinished = line.first().copied();
            }

            let kind = self.scanner.classify(&line);
            if let PatchLine::FileStart(names) = kind {
                let mut next = PatchPiece::default();
                next.change.path = os(&name(names)).into();
                if let Some(finished) = self.current.replace(next) {
                    return Ok(Some(finished));
                }
            } else if let Some(piece) = &mut self.current {
                piece.add_line(kind, &line);
                if piece.change.added.len() + piece.change.removed.len() >= PIECE_BYTES {
                    return Ok(Some(piece.take_text()));
                }
            }
        }
    }
}

impl Iterator for PatchReader {
    type Item = Result<PatchPiece>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_piece().transpose()
    }
}

impl PatchPiece {
    fn add_line(&mut self, kind: PatchLine<'_>, line: &[u8]) {
        let side = match kind {
            PatchLine::InHunk(LineKind::Added) => &mut self.change.added,
            PatchLine::InHunk(LineKind::Removed) => &mut self.change.removed,
            _ => {
                self.is_new |= line.starts_with(b"new file");
                return;
            }
        };
        side.push_str(&String::from_utf8_lossy(&line[1..]));
    }

    /// Moves the text read so far into a new piece, leaving this one empty.
    fn take_text(&mut self) -> Self {
        let empty = FileEdit {
            path: self.change.path.clone(),
            ..FileEdit::default()
        };
        Self {
            change: std::mem::replace(&mut self.change, empty),
            has_more: true,
            ..*self
        }
    }
}

/// The path in a `diff --git` line. Without renames both names are equal, so the first name is half of the text.
pub fn name(names: &[u8]) -> Vec<u8> {
    let first = &names[..names.len() / 2];
    match first
        .strip_prefix(b"\"a/")
        .and_then(|rest| rest.strip_suffix(b"\""))
    {
        Some(quoted) => unescaped(quoted),
        None => first.get(2..).unwrap_or_default().to_vec(),
    }
}

/// Unquotes a path, if git has quoted it.
pub fn unquoted(path: &[u8]) -> Vec<u8> {
    let quoted = path
        .strip_prefix(b"\"")
        .and_then(|rest| rest.strip_suffix(b"\""));
    quoted.map_or_else(|| path.to_vec(), unescaped)
}

/// Undoes the escapes of git's C-style quotes.
fn unescaped(quoted: &[u8]) -> Vec<u8> {
    let mut name = Vec::new();
    let mut bytes = quoted.iter().copied();
    while let Some(byte) = bytes.next() {
        if byte != b'\\' {
            name.push(byte);
            continue;
        }
        name.push(match bytes.next().unwrap_or(b'\\') {
            first @ b'0'..=b'3' => {
                let digits = [first].into_iter().chain(bytes.by_ref().take(2));
                digits.fold(0, |sum, digit| sum * 8 + (digit & 7))
            }
            b'a' => 0x07,
            b'b' => 0x08,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 0x0b,
            b'f' => 0x0c,
            b'r' => b'\r',
            other => other,
        });
    }
    name
}
