//! Reading a patch that a snapshot wrote, one file at a time.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result};

use super::os;
use crate::model::terms::Change;

#[derive(Default)]
pub struct FilePatch {
    /// Its path starts at the repository's top.
    pub change: Change,
    pub is_new: bool,
    in_hunk: bool,
}

pub fn read(path: &Path, mut take: impl FnMut(FilePatch)) -> Result<()> {
    let mut current: Option<FilePatch> = None;
    for line in
        BufReader::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?)
            .split(b'\n')
    {
        let line = line?;
        if let Some(names) = line.strip_prefix(b"diff --git ") {
            let change = Change {
                path: os(&name(names)).into(),
                ..Change::default()
            };
            current
                .replace(FilePatch {
                    change,
                    ..FilePatch::default()
                })
                .into_iter()
                .for_each(&mut take);
        } else if let Some(file) = &mut current {
            let side = match line.first() {
                Some(b'+') if file.in_hunk => &mut file.change.added,
                Some(b'-') if file.in_hunk => &mut file.change.removed,
                _ => {
                    file.in_hunk |= line.starts_with(b"@@");
                    file.is_new |= line.starts_with(b"new file");
                    continue;
                }
            };
            side.extend([String::from_utf8_lossy(&line[1..]).as_ref(), "\n"]);
        }
    }
    current.into_iter().for_each(take);
    Ok(())
}

/// With no renames, the two names are alike, so the first is the first half.
fn name(names: &[u8]) -> Vec<u8> {
    let first = &names[..names.len() / 2];
    let Some(quoted) = first
        .strip_prefix(b"\"a/")
        .and_then(|rest| rest.strip_suffix(b"\""))
    else {
        return first.get(2..).unwrap_or_default().to_vec();
    };
    let (mut name, mut bytes) = (Vec::new(), quoted.iter().copied());
    while let Some(byte) = bytes.next() {
        name.push(
            match (byte, (byte == b'\\').then(|| bytes.next()).flatten()) {
                (_, Some(digit @ b'0'..=b'3')) => bytes
                    .by_ref()
                    .take(2)
                    .fold(digit - b'0', |sum, digit| sum << 3 | (digit & 7)),
                (_, Some(letter)) => b"abtnvfr"
                    .iter()
                    .position(|own| *own == letter)
                    .map_or(letter, |at| at as u8 + 7),
                (byte, None) => byte,
            },
        );
    }
    name
}
