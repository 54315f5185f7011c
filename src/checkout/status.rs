//! How a checkout differs from its HEAD, from one `git status`.

use std::collections::BTreeSet;

use anyhow::Result;

use super::trees::{Edits, Entry};
use super::{Git, RawPath, fields, lossy, os};
use crate::model::object_id::ObjectId;

/// A larger file is named, and not read.
const MAX_FILE_BYTES: u64 = 50 << 20;

/// Very large files and nested repositories, each with its size and time, to tell whether it has
/// changed.
pub type LeftOut = BTreeSet<(RawPath, String)>;

#[derive(Default)]
pub struct Status {
    /// `None` before the first commit.
    pub head: Option<ObjectId>,
    /// `None` if HEAD is detached.
    pub branch: Option<String>,
    /// Each path that differs, with what HEAD has there.
    pub dirty: Edits,
    pub left_out: LeftOut,
    /// A folder that is ignored as a whole ends with a slash.
    pub ignored: BTreeSet<RawPath>,
}

/// One path in the listing.
struct Line<'a> {
    path: &'a [u8],
    in_head: Option<Entry>,
    is_repository: bool,
}

impl Git {
    pub(super) async fn status(&self) -> Result<Status> {
        let words = "status --porcelain=v2 -z --branch --no-ahead-behind --untracked-files=all \
                     --ignored=matching --no-renames";
        let listing = self.call(words).run().await?;
        let mut status = Status::default();
        for record in fields(&listing) {
            if let Some(head) = record.strip_prefix(b"# branch.oid ") {
                status.head = lossy(head).parse().ok();
            }
            if let Some(branch) = record.strip_prefix(b"# branch.head ") {
                status.branch = (branch != b"(detached)").then(|| lossy(branch));
            }
            if let Some(path) = record.strip_prefix(b"! ") {
                status.ignored.insert(path.to_vec());
            }
            let Some(line) = parse(record) else { continue };
            match self.top.join(os(line.path)).symlink_metadata() {
                Ok(file) if line.is_repository || file.len() > MAX_FILE_BYTES => {
                    let stamp = format!("{} {:?}", file.len(), file.modified().ok());
                    status.left_out.insert((line.path.to_vec(), stamp));
                }
                _ => {
                    // A file that was taken out of the index is listed again as untracked.
                    let known = status.dirty.entry(line.path.to_vec()).or_default();
                    *known = known.take().or(line.in_head);
                }
            }
        }
        Ok(status)
    }
}

fn parse(record: &[u8]) -> Option<Line<'_>> {
    if let Some(path) = record.strip_prefix(b"? ") {
        return Some(Line {
            path,
            in_head: None,
            is_repository: path.ends_with(b"/"),
        });
    }
    // Which fields hold HEAD's mode, HEAD's object and the path: of a changed file, and of one that
    // is in conflict.
    let (mode, object, path) = match record.first()? {
        b'1' => (3, 6, 8),
        b'u' => (4, 8, 10),
        _ => return None,
    };
    let parts: Vec<&[u8]> = record.splitn(path + 1, |byte| *byte == b' ').collect();
    Some(Line {
        path: parts.get(path)?,
        in_head: Entry::parse(parts[mode], parts[object]),
        is_repository: parts[2].starts_with(b"S"),
    })
}
