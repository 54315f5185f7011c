//! The mounts that make up a sandbox's file system, and a safe order in which to mount them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub at: PathBuf,
    pub content: Content,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// The host's file or folder at the same path.
    Readable,
    Writable,
    /// The host's file or folder at this other path.
    ReadableFrom(PathBuf),
    WritableFrom(PathBuf),
    /// A folder in memory.
    Temporary,
    /// A read-only folder that holds only the mounts below it. Like `HiddenFile`, it is skipped
    /// where there is nothing to hide.
    HiddenFolder,
    HiddenFile,
    Link(PathBuf),
    /// The host's file, read-only. If the host has none, a placeholder with this text exists while the child runs, so
    /// that the child cannot create the file.
    Reserved(String),
    /// A read-only file with this text, which holds no secret.
    Text(String),
    /// A copy of this stored login, with no refresh token.
    Login(PathBuf),
    /// A copy of a JSON file that keeps only the values at these key paths.
    Excerpt {
        from: PathBuf,
        keys: Vec<Vec<String>>,
    },
}

impl Content {
    /// Whether this mount exposes the host's files at their own paths.
    fn exposes_host_files(&self) -> bool {
        matches!(self, Self::Readable | Self::Writable)
    }
}

/// Sorts the mounts so that outer ones come first, and drops those that would change nothing. Of
/// two mounts at the same path, the later wins.
pub fn arrange(wanted: &[Mount]) -> Vec<Mount> {
    let by_path: BTreeMap<&Path, &Content> = wanted
        .iter()
        .map(|mount| (mount.at.as_path(), &mount.content))
        .collect();
    let mut arranged: Vec<Mount> = Vec::new();
    for (at, content) in by_path {
        let outer = arranged
            .iter()
            .rfind(|outer| at.starts_with(&outer.at))
            .cloned();
        if is_needless(content, outer.as_ref().map(|outer| &outer.content)) {
            continue;
        }
        arranged.extend(outer.iter().flat_map(|outer| anchors(outer, at)));
        arranged.push(Mount {
            at: at.to_owned(),
            content: content.clone(),
        });
    }
    arranged
}

fn is_needless(content: &Content, outer: Option<&Content>) -> bool {
    let is_in_sight = outer.is_some_and(Content::exposes_host_files);
    match content {
        Content::Readable => outer == Some(&Content::Readable),
        Content::HiddenFolder | Content::HiddenFile => !is_in_sight,
        Content::Link(_) => is_in_sight || matches!(outer, Some(Content::Link(_))),
        _ => false,
    }
}

/// A mount cannot be renamed, but a writable folder above it can, and a child could then put its
/// own files at the mount's path. So the folders between `outer` and `at` become mounts too.
fn anchors(outer: &Mount, at: &Path) -> Vec<Mount> {
    let mut between: Vec<&Path> = at
        .ancestors()
        .skip(1)
        .take_while(|folder| *folder != outer.at)
        .collect();
    between.reverse();
    let (content, count) = match outer.content {
        Content::Writable => (Content::Writable, between.len()),
        Content::Temporary => (Content::HiddenFolder, 1),
        _ => return Vec::new(),
    };
    let anchor = |folder: &Path| Mount {
        at: folder.to_owned(),
        content: content.clone(),
    };
    between.into_iter().take(count).map(anchor).collect()
}

#[cfg(test)]
mod tests {
    use super::Content::*;
    use super::*;

    fn mounts(list: &[(&str, Content)]) -> Vec<Mount> {
        let mount = |(at, content): &(&str, Content)| Mount {
            at: at.into(),
            content: content.clone(),
        };
        list.iter().map(mount).collect()
    }

    #[test]
    fn only_what_would_be_in_sight_is_hidden_and_what_is_given_below_it_stays() {
        let wanted = mounts(&[
            ("/opt/state/worktree", Writable),
            ("/opt/state", HiddenFolder),
            ("/home/config", HiddenFile),
            ("/opt/tool", Readable),
            ("/opt/state/tool", Readable),
            ("/opt", Readable),
        ]);
        let expected = mounts(&[
            ("/opt", Readable),
            ("/opt/state", HiddenFolder),
            ("/opt/state/tool", Readable),
            ("/opt/state/worktree", Writable),
        ]);
        assert_eq!(arrange(&wanted), expected);
    }

    #[test]
    fn no_folder_on_the_way_to_a_mount_can_be_renamed() {
        let wanted = mounts(&[
            ("/tmp", Temporary),
            ("/tmp/home/root", Writable),
            ("/tmp/home/root/org/api/.git", Readable),
            ("/tmp/home/root/org/web/.git", Readable),
        ]);
        let expected = mounts(&[
            ("/tmp", Temporary),
            ("/tmp/home", HiddenFolder),
            ("/tmp/home/root", Writable),
            ("/tmp/home/root/org", Writable),
            ("/tmp/home/root/org/api", Writable),
            ("/tmp/home/root/org/api/.git", Readable),
            ("/tmp/home/root/org/web", Writable),
            ("/tmp/home/root/org/web/.git", Readable),
        ]);
        assert_eq!(arrange(&wanted), expected);
    }
}
