//! Reading a patch that a snapshot wrote, one file at a time.

use std::fs::File;
use std::io::{BufRead, BufReader, Split};
use std::path::Path;

use anyhow::{Context, Result};

use super::os;
use crate::model::terms::FileEdit;

#[derive(Default)]
pub struct FilePatch {
    /// Its path starts at the repository's top.
    pub change: FileEdit,
    pub is_new: bool,
    is_in_a_hunk: bool,
}

pub struct Reader {
    lines: Split<BufReader<File>>,
    /// The file whose header has been read.
    current: Option<FilePatch>,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self {
            lines: BufReader::new(file).split(b'\n'),
            current: None,
        })
    }

    fn next_file(&mut self) -> Result<Option<FilePatch>> {
        for line in &mut self.lines {
            let line = line?;
            if let Some(names) = line.strip_prefix(b"diff --git ") {
                let mut next = FilePatch::default();
                next.change.path = os(&name(names)).into();
                if let Some(finished) = self.current.replace(next) {
                    return Ok(Some(finished));
                }
            } else if let Some(file) = &mut self.current {
                file.add_line(&line);
            }
        }
        Ok(self.current.take())
    }
}

impl Iterator for Reader {
    type Item = Result<FilePatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_file().transpose()
    }
}

impl FilePatch {
    fn add_line(&mut self, line: &[u8]) {
        let side = match line.first() {
            Some(b'+') if self.is_in_a_hunk => &mut self.change.added,
            Some(b'-') if self.is_in_a_hunk => &mut self.change.removed,
            _ => {
                self.is_in_a_hunk |= line.starts_with(b"@@");
                self.is_new |= line.starts_with(b"new file");
                return;
            }
        };
        side.push_str(&String::from_utf8_lossy(&line[1..]));
        side.push('\n');
    }
}

/// With no renames, the two names are alike, so the first is the first half.
fn name(names: &[u8]) -> Vec<u8> {
    let first = &names[..names.len() / 2];
    match first
        .strip_prefix(b"\"a/")
        .and_then(|rest| rest.strip_suffix(b"\""))
    {
        Some(quoted) => unescaped(quoted),
        None => first.get(2..).unwrap_or_default().to_vec(),
    }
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
