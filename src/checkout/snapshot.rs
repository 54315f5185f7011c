//! A checkout as it was at one time, and the patch from there to now.
//!
//! A snapshot is the commit at HEAD and the few files that differ from it, kept in an index and an
//! object store of our own. So it costs one `git status`, however large the repository is.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::refs::Refs;
use super::{Git, os};
use crate::files::{read_json, write_json, write_plain};

/// A larger file is named, and not read.
const MAX_FILE_BYTES: u64 = 50 << 20;
const MAX_PATCH_BYTES: u64 = 4 << 30;

type RawPath = Vec<u8>;

#[derive(Serialize, Deserialize)]
struct Saved {
    refs: Refs,
    git_folder: PathBuf,
    settings: Settings,
    dirty: BTreeSet<RawPath>,
    /// With their size and time, to tell whether they have changed.
    left_out: BTreeSet<(RawPath, String)>,
}

pub struct Snapshot {
    git: Git,
    folder: PathBuf,
    saved: Saved,
}

pub struct Comparison {
    pub refs: Refs,
    pub left_out: Vec<String>,
}

/// What differs from HEAD: for each path, HEAD's mode and object, if it has it.
struct Differences {
    dirty: BTreeMap<RawPath, Option<String>>,
    left_out: BTreeSet<(RawPath, String)>,
}

impl Git {
    async fn status(&self) -> Result<Differences> {
        let listed = self
            .run(
                "status --porcelain=v2 -z --untracked-files=all --no-renames",
                &[],
                &[],
            )
            .await?;
        let mut status = Differences {
            dirty: BTreeMap::new(),
            left_out: BTreeSet::new(),
        };
        for record in listed.split(|byte| *byte == 0) {
            // How many fields come before the path, and which of them are HEAD's mode and object.
            let (count, in_head) = match record.first() {
                Some(b'1') => (8, Some((3, 6))),
                Some(b'u') => (10, Some((4, 8))),
                Some(b'?') => (1, None),
                _ => continue,
            };
            let fields: Vec<&[u8]> = record.splitn(count + 1, |byte| *byte == b' ').collect();
            let Some(path) = fields.get(count) else {
                continue;
            };
            let file = self.top.join(os(path)).symlink_metadata().ok();
            let is_repository =
                path.ends_with(b"/") || (in_head.is_some() && fields[2].starts_with(b"S"));
            if let Some(file) = file.filter(|file| is_repository || file.len() > MAX_FILE_BYTES) {
                status.left_out.insert((
                    path.to_vec(),
                    format!("{} {:?}", file.len(), file.modified().ok()),
                ));
            } else {
                let entry = in_head.and_then(|(mode, object)| entry(fields[mode], fields[object]));
                let known = status.dirty.entry(path.to_vec()).or_default();
                *known = known.take().or(entry);
            }
        }
        Ok(status)
    }
}

fn entry(mode: &[u8], object: &[u8]) -> Option<String> {
    (mode != b"000000").then(|| {
        format!(
            "{} {}",
            String::from_utf8_lossy(mode),
            String::from_utf8_lossy(object)
        )
    })
}

/// The config and each hook, with a mark of its content.
type Settings = BTreeSet<(String, u64)>;

fn settings(git_folder: &Path) -> Settings {
    let hooks = fs::read_dir(git_folder.join("hooks"))
        .into_iter()
        .flatten()
        .flatten();
    let names = hooks
        .map(|hook| format!("hooks/{}", hook.file_name().display()))
        .filter(|name| !name.ends_with(".sample"));
    let marked = |name: String| {
        let content = Some(git_folder.join(&name))
            .filter(|path| path.is_file())
            .and_then(|path| fs::read(path).ok());
        (
            name,
            BuildHasherDefault::<DefaultHasher>::new().hash_one(content),
        )
    };
    names.chain(["config".to_owned()]).map(marked).collect()
}

fn lossy(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}

impl Snapshot {
    pub async fn take(git: &Git, folder: &Path) -> Result<()> {
        fs::remove_dir_all(folder).ok();
        fs::create_dir_all(folder.join("objects/info"))
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let (status, refs, git_folder) = tokio::try_join!(
            git.status(),
            git.refs(),
            git.run(
                "rev-parse --path-format=absolute --git-common-dir",
                &[],
                &[]
            )
        )?;
        let git_folder = PathBuf::from(os(git_folder.trim_ascii_end()));
        write_plain(
            &folder.join("objects/info/alternates"),
            git_folder.join("objects").as_os_str().as_encoded_bytes(),
        )?;
        let saved = Saved {
            refs,
            settings: settings(&git_folder),
            git_folder,
            dirty: status.dirty.keys().cloned().collect(),
            left_out: status.left_out,
        };
        let snapshot = Self {
            git: git.clone(),
            folder: folder.to_owned(),
            saved,
        };
        // HEAD's entries go in first for their modes, which a file system may not keep.
        snapshot.enter("index", &status.dirty).await?;
        snapshot.read_files("index", status.dirty.keys()).await?;
        write_json(&folder.join("snapshot.json"), &snapshot.saved)
    }

    pub fn open(git: &Git, folder: &Path) -> Result<Option<Self>> {
        Ok(read_json(&folder.join("snapshot.json"))?.map(|saved| Self {
            git: git.clone(),
            folder: folder.to_owned(),
            saved,
        }))
    }

    pub fn refs(&self) -> &Refs {
        &self.saved.refs
    }

    /// Those of the repository's config and hooks that have changed since.
    pub fn changed_settings(&self) -> BTreeSet<String> {
        settings(&self.saved.git_folder)
            .symmetric_difference(&self.saved.settings)
            .map(|(name, _)| format!(".git/{name}"))
            .collect()
    }

    /// What was uncommitted when it was taken.
    pub fn inherited(&self) -> Vec<String> {
        self.saved
            .dirty
            .iter()
            .chain(self.saved.left_out.iter().map(|(path, _)| path))
            .map(|path| lossy(path))
            .collect()
    }

    /// Writes the patch from the snapshot to the checkout as it is.
    pub async fn compare(&self, patch: &Path) -> Result<Comparison> {
        let (status, refs) = tokio::try_join!(self.git.status(), self.git.refs())?;
        // Each path that may have changed, with its entry in the snapshot's HEAD.
        let mut touched = status.dirty;
        touched.extend(self.committed(refs.get("HEAD")).await?);
        let unread = || {
            self.saved
                .left_out
                .iter()
                .chain(&status.left_out)
                .map(|(path, _)| path)
        };
        unread().for_each(|path| _ = touched.remove(path));
        touched.retain(|path, _| !self.saved.dirty.contains(path));

        let (index, work) = (self.folder.join("index"), self.folder.join("work"));
        ["work", "work.lock"]
            .iter()
            .for_each(|name| _ = fs::remove_file(self.folder.join(name)));
        if index.exists() {
            fs::copy(&index, &work)?;
            // git trusts a file's time only if the index is newer, so the copy must not look newer.
            File::options()
                .write(true)
                .open(&work)?
                .set_modified(index.metadata()?.modified()?)?;
        }
        self.enter("work", &touched).await?;
        let before = self.own("work").text("write-tree").await?;
        let skipped: BTreeSet<_> = unread().collect();
        self.read_files(
            "work",
            touched
                .keys()
                .chain(&self.saved.dirty)
                .filter(|path| !skipped.contains(path)),
        )
        .await?;

        let mut draft = tempfile::NamedTempFile::new_in(patch.parent().unwrap_or(patch))?;
        let words = format!(
            "diff-index --cached -p --binary --no-renames --no-ext-diff --no-textconv {before} --"
        );
        self.own("work")
            .run_into(&words, &[], &[], &mut draft, MAX_PATCH_BYTES)
            .await?;
        draft.as_file().sync_data()?;
        draft
            .persist(patch)
            .with_context(|| format!("cannot write {}", patch.display()))?;
        let changed: BTreeSet<_> = status
            .left_out
            .symmetric_difference(&self.saved.left_out)
            .map(|(path, _)| lossy(path))
            .collect();
        Ok(Comparison {
            refs,
            left_out: changed.into_iter().collect(),
        })
    }

    /// What differs between the snapshot's HEAD and this one.
    async fn committed(&self, head: Option<&String>) -> Result<Vec<(RawPath, Option<String>)>> {
        let old = self.saved.refs.get("HEAD");
        if old == head {
            return Ok(Vec::new());
        }
        let empty = self.git.text("hash-object -t tree /dev/null").await?;
        let words = format!(
            "diff-tree -r -z --no-renames {} {}",
            old.unwrap_or(&empty),
            head.unwrap_or(&empty)
        );
        let listed = self.git.run(&words, &[], &[]).await?;
        let records: Vec<&[u8]> = listed.split(|byte| *byte == 0).collect();
        let change = |pair: &[&[u8]]| {
            let fields: Vec<&[u8]> = pair[0]
                .strip_prefix(b":")?
                .split(|byte| *byte == b' ')
                .collect();
            Some((pair[1].to_vec(), entry(fields.first()?, fields.get(2)?)))
        };
        Ok(records.chunks_exact(2).filter_map(change).collect())
    }

    fn own(&self, index: &str) -> Git {
        self.git
            .with("GIT_INDEX_FILE", self.folder.join(index))
            .with("GIT_OBJECT_DIRECTORY", self.folder.join("objects"))
    }

    async fn enter(&self, index: &str, entries: &BTreeMap<RawPath, Option<String>>) -> Result<()> {
        let records = entries.iter().filter_map(|(path, entry)| {
            Some([entry.as_ref()?.as_bytes(), b"\t", path, b"\0"].concat())
        });
        self.update(index, "--index-info", records.flatten().collect())
            .await
    }

    async fn read_files(&self, index: &str, paths: impl Iterator<Item = &RawPath>) -> Result<()> {
        // git will not be given a folder, or a path through a link. Where a file was, they mean
        // that it is gone.
        let is_file = |path: &&RawPath| {
            let path = self.git.top.join(os(path));
            path.symlink_metadata().is_ok_and(|file| !file.is_dir())
                && path
                    .parent()
                    .is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real == folder))
        };
        let (files, gone): (Vec<_>, Vec<_>) = paths.partition(is_file);
        let joined = |paths: Vec<&RawPath>| {
            paths
                .into_iter()
                .flat_map(|path| [path.as_slice(), b"\0"].concat())
                .collect()
        };
        self.update(index, "--force-remove --stdin", joined(gone))
            .await?;
        self.update(index, "--add --remove --replace --stdin", joined(files))
            .await
    }

    async fn update(&self, index: &str, how: &str, input: Vec<u8>) -> Result<()> {
        if !input.is_empty() {
            self.own(index)
                .run(&format!("update-index -z {how}"), &[], &input)
                .await?;
        }
        Ok(())
    }
}
