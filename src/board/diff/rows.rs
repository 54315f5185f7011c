//! The lines of a patch's hunks, with their numbers.

use std::io::{self, BufRead, Read};

use crate::model::text::printable;

/// Bytes of a line beyond this limit are counted but not shown.
const MAX_LINE_BYTES: u64 = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    /// The line that opens a hunk.
    Hunk,
    Kept,
    Added,
    Removed,
    /// Git's remark that a file does not end with a line feed.
    Remark,
}

impl Kind {
    /// Classifies a line of a hunk by its first byte.
    pub fn of(line: &[u8]) -> Self {
        match line.first() {
            Some(b'@') => Self::Hunk,
            Some(b'+') => Self::Added,
            Some(b'-') => Self::Removed,
            Some(b'\\') => Self::Remark,
            _ => Self::Kept,
        }
    }

    pub fn is_in_old(self) -> bool {
        matches!(self, Self::Kept | Self::Removed)
    }

    pub fn is_in_new(self) -> bool {
        matches!(self, Self::Kept | Self::Added)
    }
}

/// The numbers that the next line has in the old file and in the new one.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Numbers {
    pub old: usize,
    pub new: usize,
}

impl Numbers {
    pub fn pass(&mut self, line: &[u8]) {
        let kind = Kind::of(line);
        if kind == Kind::Hunk {
            // As in `@@ -12,3 +14,5 @@`.
            let text = String::from_utf8_lossy(line);
            let mut starts = text.split(' ').skip(1).map(|range| {
                let start = range.split(',').next().unwrap_or_default();
                start.trim_start_matches(['-', '+']).parse().unwrap_or(0)
            });
            self.old = starts.next().unwrap_or(0);
            self.new = starts.next().unwrap_or(0);
        }
        self.old += usize::from(kind.is_in_old());
        self.new += usize::from(kind.is_in_new());
    }
}

pub struct Row {
    pub kind: Kind,
    pub old: Option<usize>,
    pub new: Option<usize>,
    /// The line without its diff prefix and line ending. Characters that could reorder or hide text are escaped.
    pub text: String,
    pub ends_with_return: bool,
    pub bytes_left_out: usize,
}

/// Reads the next line into `line`, cut to `MAX_LINE_BYTES` and without its line feed. Returns the uncut length, or 0
/// at the end of the patch.
pub fn read_line(patch: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<usize> {
    line.clear();
    let mut length = patch.take(MAX_LINE_BYTES).read_until(b'\n', line)?;
    if line.pop_if(|last| *last == b'\n').is_none() {
        length += patch.skip_until(b'\n')?;
    }
    Ok(length)
}

/// Parses `piece` into rows. It must lie within one file's hunks.
pub fn read(mut piece: impl BufRead, mut numbers: Numbers) -> io::Result<Vec<Row>> {
    let mut rows = Vec::new();
    let mut line = Vec::new();
    loop {
        let length = read_line(&mut piece, &mut line)?;
        if length == 0 {
            return Ok(rows);
        }
        let kind = Kind::of(&line);
        let bytes_left_out = length.saturating_sub(line.len() + 1);
        let ends_with_return = line.pop_if(|last| *last == b'\r').is_some();
        let text = match kind {
            Kind::Hunk => &line[..],
            _ => line.get(1..).unwrap_or_default(),
        };
        rows.push(Row {
            kind,
            old: kind.is_in_old().then_some(numbers.old),
            new: kind.is_in_new().then_some(numbers.new),
            text: printable(&String::from_utf8_lossy(text)),
            ends_with_return,
            bytes_left_out,
        });
        numbers.pass(&line);
    }
}
