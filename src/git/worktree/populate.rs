//! Giving a new worktree what its checkout has beyond the commit: submodules and uncommitted files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::Worktree;
use crate::files::untrusted::is_free_of_links;
use crate::files::{create_folder, read_json, remove_folder, write_json, write_plain};
use crate::git::command::FETCH_LIMIT;
use crate::git::snapshot::index_entries;
use crate::git::{Git, RawPath, Repository, fields, os};
use crate::process::sandbox::tools::secrets::without_logins;

const INCLUDE_FILE: &str = ".worktreeinclude";
/// The Claude CLI reads these in any folder, along with everything inside a `.claude`.
const INSTRUCTION_FILES: [&str; 5] = [
    ".claude",
    ".mcp.json",
    "AGENTS.md",
    "CLAUDE.local.md",
    "CLAUDE.md",
];
/// The Claude CLI keeps its own worktrees here.
const CLI_WORKTREES: &str = ".claude/worktrees";

/// The note that lists the files which were copied in.
const COPIED: &str = "copied.json";

impl Repository {
    /// The files that the worker has copied into this worktree. They belong to the checkout's owner and
    /// may hold secrets, so no snapshot reads them.
    pub fn copied_files(&self) -> Result<BTreeSet<RawPath>> {
        let Some(notes) = &self.notes else {
            return Ok(BTreeSet::new());
        };
        Ok(read_json(&notes.join(COPIED))?.unwrap_or_default())
    }
}

impl Worktree {
    pub fn note_copied(&self, paths: &BTreeSet<RawPath>) -> Result<()> {
        write_json(&self.notes().join(COPIED), paths)
    }

    /// Populates submodules and copies in the checkout's files, except the task's `own`. Returns a
    /// message for each submodule that could not be populated.
    pub(super) async fn populate(
        &self,
        checkout: &Repository,
        own: &BTreeSet<RawPath>,
    ) -> Result<Vec<String>> {
        let mut remarks = Vec::new();
        let git = checkout.git.at(&self.path).without_hooks();
        fill_submodules(&git, &self.repository, &mut remarks).await?;

        let mut files = self.files_to_copy(checkout).await?;
        files.retain(|name| !own.contains(name.as_os_str().as_encoded_bytes()));
        self.note_copied(&copy_missing(checkout, files, &self.path)?)?;
        Ok(remarks)
    }

    /// The checkout's uncommitted instruction files, and those that `.worktreeinclude` names, relative to its top.
    pub async fn files_to_copy(&self, checkout: &Repository) -> Result<Vec<PathBuf>> {
        let status = checkout.git.quick_status().await?;
        let uncommitted = status
            .dirty
            .iter()
            .filter(|(_, in_head)| in_head.is_none())
            .map(|(path, _)| path);
        let mut wanted: Vec<PathBuf> = uncommitted
            .chain(&status.ignored)
            .map(|path| os(path).into())
            .collect();
        wanted.retain(|path| {
            path.iter()
                .any(|name| INSTRUCTION_FILES.iter().any(|known| name == *known))
        });
        wanted.extend(included_files(&checkout.git).await?);
        files_at(checkout, wanted)
    }
}

/// Copies those of the checkout's `files` that the worktree at `top` lacks, and returns them.
pub fn copy_missing(
    checkout: &Repository,
    files: Vec<PathBuf>,
    top: &Path,
) -> Result<BTreeSet<RawPath>> {
    let mut copied = BTreeSet::new();
    for name in files {
        let (from, to) = (checkout.top().join(&name), top.join(&name));
        if to.symlink_metadata().is_err() && is_free_of_links(top, &name) {
            fs::create_dir_all(to.parent().unwrap_or(&to))
                .and_then(|()| fs::copy(&from, &to))
                .with_context(|| format!("cannot copy {}", from.display()))?;
            copied.insert(name.into_os_string().into_encoded_bytes());
        }
    }
    Ok(copied)
}

/// Expands `paths` in the checkout to the files at or below them, following symlinks.
pub fn files_at(checkout: &Repository, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let (top, written) = (checkout.top(), checkout.git.written());
    // A symlink made by a sandboxed child must not get it a copy of a file that it could not read itself.
    let leads_out = |path: &Path| {
        let stays_within = path.canonicalize().is_ok_and(|real| real.starts_with(top));
        !stays_within && written.is_some_and(|written| written.crosses_untrusted_link(path))
    };
    paths.retain(|path| {
        !path
            .ancestors()
            .any(|folder| folder.ends_with(CLI_WORKTREES))
    });
    let mut files = Vec::new();
    for path in paths {
        let entries = WalkDir::new(top.join(path)).follow_links(true).into_iter();
        let entries = entries.filter_entry(|entry| {
            !entry.path().ends_with(CLI_WORKTREES) && !leads_out(entry.path())
        });
        for file in entries
            .flatten()
            .filter(|entry| entry.file_type().is_file())
        {
            files.push(file.path().strip_prefix(top)?.to_owned());
        }
    }
    Ok(files)
}

impl Git {
    /// The ignored `.env` files of a checkout that a worktree would not get.
    pub async fn uncopied_env_files(&self) -> Result<Vec<String>> {
        let included = included_files(self).await?;
        let ignored = self
            .status()
            .await?
            .ignored
            .into_iter()
            .map(|path| PathBuf::from(os(&path)));
        let is_for_settings = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            (name == ".env" || name.starts_with(".env.")) && self.top.join(path).is_file()
        };
        let left = ignored.filter(|path| is_for_settings(path) && !included.contains(path));
        Ok(left
            .map(|path| path.to_string_lossy().into_owned())
            .collect())
    }
}

/// The files that `.worktreeinclude` names and git ignores.
pub async fn included_files(checkout: &Git) -> Result<Vec<PathBuf>> {
    if !checkout.top.join(INCLUDE_FILE).is_file() {
        return Ok(Vec::new());
    }
    let words = format!("ls-files -z --others --ignored --exclude-from={INCLUDE_FILE}");
    let named = checkout.call(&words).run().await?;
    // It exits with 1 if none is ignored.
    let ignored = checkout
        .call("check-ignore -z --stdin")
        .input(&named)
        .reply()
        .await?;
    Ok(fields(&ignored.stdout)
        .map(|path| os(path).into())
        .collect())
}

/// Clones each submodule that is populated in `original` from that local copy. This needs no network,
/// and writes nothing to the repository's config.
pub async fn fill_submodules(git: &Git, original: &Path, remarks: &mut Vec<String>) -> Result<()> {
    if !git.top.join(".gitmodules").exists() {
        return Ok(());
    }
    let git_folder = PathBuf::from(git.call("rev-parse --absolute-git-dir").text().await?);
    for (path, entry) in index_entries(git).await? {
        let Some(entry) = entry.filter(|entry| entry.is_submodule()) else {
            continue;
        };
        let path = PathBuf::from(os(&path));
        let source = original.join(&path);
        if !source.join(".git").exists() {
            continue;
        }
        let inner = git.at(&git.top.join(&path));
        let module = git_folder.join("modules").join(&path);
        // The check worktree is repopulated for each tree, and a check may have changed the submodule's `.git`.
        remove_folder(&inner.top.join(".git")).await?;
        if module.join("index").exists() {
            write_plain(
                &inner.top.join(".git"),
                [b"gitdir: ", module.as_os_str().as_encoded_bytes()].concat(),
            )?;
        } else {
            remove_folder(&inner.top).await?;
            create_folder(&inner.top)?;
            clone(&source, &inner, &module).await?;
        }
        if let Err(error) = check_out(&inner, &entry.object).await {
            remarks.push(format!(
                "the submodule {} could not be filled: {error:#}",
                path.display()
            ));
            remove_folder(&inner.top).await?;
            create_folder(&inner.top)?;
            continue;
        }
        inner
            .call("clean --quiet --force --force -dx")
            .run()
            .await?;
        Box::pin(fill_submodules(&inner, &source, remarks)).await?;
    }
    Ok(())
}

async fn clone(source: &Path, submodule: &Git, git_folder: &Path) -> Result<()> {
    let modules = git_folder.parent().unwrap_or(git_folder);
    let original = submodule
        .at(source)
        .with_writable_folder(&submodule.top)
        .with_writable_folder(modules);
    remove_folder(git_folder).await?;
    create_folder(modules)?;
    let call = original
        .call("clone --quiet --no-checkout --origin=origin --separate-git-dir")
        .arg(git_folder);
    call.arg("--").arg(source).arg(&submodule.top).run().await?;

    // Replace the clone's `origin`, so that a push can never reach the owner's local copy.
    let call = match original
        .call("config --get remote.origin.url")
        .found()
        .await?
    {
        Some(url) => submodule
            .call("config -- remote.origin.url")
            .arg(without_logins(&url)),
        None => submodule.call("config --remove-section remote.origin"),
    };
    call.run().await.map(drop)
}

async fn check_out(submodule: &Git, commit: &str) -> Result<()> {
    let words = format!("checkout --quiet --force --no-recurse-submodules --detach {commit}");
    if submodule.call(&words).run().await.is_ok() {
        return Ok(());
    }
    // The base may be ahead of the checkout.
    let git = submodule.unattended();
    git.call("fetch --quiet --no-recurse-submodules origin")
        .within(FETCH_LIMIT)
        .run()
        .await?;
    submodule.call(&words).run().await.map(drop)
}
