//! The lines of a patch's hunks, with their numbers.

use std::io::{self, BufRead, Read};

use crate::model::patch::{LineKind, LineNumbers};
use crate::model::text::printable;

/// Bytes of a line beyond this limit are counted but not shown.
const MAX_LINE_BYTES: u64 = 10_000;

pub struct DiffRow {
    pub kind: LineKind,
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
pub fn read(mut piece: impl BufRead, mut numbers: LineNumbers) -> io::Result<Vec<DiffRow>> {
    let mut rows = Vec::new();
    let mut line = Vec::new();
    loop {
        let length = read_line(&mut piece, &mut line)?;
        if length == 0 {
            return Ok(rows);
        }
        let kind = LineKind::of(&line);
        let bytes_left_out = length.saturating_sub(line.len() + 1);
        let ends_with_return = line.pop_if(|last| *last == b'\r').is_some();
        let text = match kind {
            LineKind::Hunk => &line[..],
            _ => line.get(1..).unwrap_or_default(),
        };
        rows.push(DiffRow {
            kind,
            old: kind.is_in_old().then_some(numbers.old),
            new: kind.is_in_new().then_some(numbers.new),
            text: printable(&String::from_utf8_lossy(text)),
            ends_with_return,
            bytes_left_out,
        });
        numbers.advance(&line);
    }
}
