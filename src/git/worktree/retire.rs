//! Removing a worktree, once all that a session or a person wrote in it is saved elsewhere.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Worktree, folder_name, unused_patch_path};
use crate::config::state::StateDir;
use crate::files::{changed_at, create_folder, files_below, read_json, remove_folder, write_json};
use crate::git::archive::Archive;
use crate::git::merge::Difference;
use crate::git::snapshot::Snapshot;
use crate::git::{Git, Repository, os};
use crate::model::ids::ObjectId;
use crate::model::text::some_of;
use crate::process::environment::Environment;
use crate::process::helper::Cancelled;
use crate::process::parent::WaitContext;
use crate::process::sandbox::written::Written;

/// The limit on files that are saved outside the patch. More than this is most likely undeclared build output.
const MAX_SAVED_BYTES: u64 = 50 << 20;

/// Where a worktree's work is saved.
pub struct Saving<'a> {
    pub state: &'a StateDir,
    pub patches: &'a Path,
    /// A tree that is already saved. If the worktree's files match it, no patch is needed.
    pub saved_tree: Option<&'a ObjectId>,
    pub environment: &'a Environment,
    pub parent: &'a WaitContext,
}

pub enum Retired {
    /// Holds the paths of the patch and the folder to which its work was saved, if either was needed.
    Removed(Vec<PathBuf>),
    /// Holds the reason why the worktree was not removed.
    Kept(String),
}

/// Why a worktree is not removed.
#[derive(Default, Serialize, Deserialize)]
struct Kept {
    reason: String,
    /// Removal is retried once one of these paths is gone.
    paths: Vec<PathBuf>,
    /// The worktree could not be read, for instance on a full disk. That may be temporary, so removal
    /// is always retried.
    #[serde(default)]
    may_pass: bool,
}

/// What a worktree holds.
struct Contents {
    repository: Repository,
    start: Snapshot,
    now: Snapshot,
    /// Files that were written, and that no tree holds in full.
    loose_files: Vec<PathBuf>,
}

impl Worktree {
    /// Why the worktree was not removed, if it is being kept.
    pub fn reason_to_keep(&self) -> Option<String> {
        Some(self.kept()?.reason)
    }

    /// Whether the worktree stays until the user deals with it.
    pub fn needs_manual_cleanup(&self) -> bool {
        self.kept().is_some_and(|kept| !kept.may_pass)
    }

    fn kept(&self) -> Option<Kept> {
        let kept: Kept = read_json(&self.notes().join("kept.json")).ok()??;
        let is_there = |path: &PathBuf| self.path.join(path).symlink_metadata().is_ok();
        (self.path.exists() && kept.paths.iter().all(is_there)).then_some(kept)
    }

    /// Call when a task uses the worktree again.
    pub fn forget_reason_to_keep(&self) {
        // Usually the file does not exist.
        fs::remove_file(self.notes().join("kept.json")).ok();
    }

    /// Saves the worktree's work and removes it. After an error, it is left for a later retry.
    pub async fn retire(&self, saving: &Saving<'_>) -> Result<Retired> {
        if let Some(kept) = self.kept().filter(|kept| !kept.may_pass) {
            return Ok(Retired::Kept(kept.reason));
        }
        let git = Git::new(&self.repository, saving.environment, saving.parent);
        self.give_back_caches(&git).await?;
        let mut saved = Vec::new();
        if self.was_used() {
            let contents = match self.examine(saving).await {
                Ok(Ok(contents)) => contents,
                Ok(Err(kept)) => return self.keep(kept),
                Err(error) if error.is::<Cancelled>() => return Err(error),
                Err(error) => {
                    let reason = format!("what it holds cannot be told: {error:#}");
                    return self.keep(Kept {
                        reason,
                        paths: Vec::new(),
                        may_pass: true,
                    });
                }
            };
            self.forget_reason_to_keep();
            saved = self.save(&contents, saving).await?;
            // From here on the worktree may be half removed, so it must no longer count as ready.
            fs::remove_file(self.notes().join("ready"))?;
        }

        let real_path = self.path.canonicalize();
        let removal = git.call("worktree remove --force --force").arg(&self.path);
        if removal.run().await.is_err() {
            remove_folder(&self.path).await?;
        }
        if let Ok(path) = real_path {
            Written::of(saving.state).forget(&path);
        }
        for archive in Archive::all(saving.state) {
            archive.release(&self.holder(), &[]);
        }
        remove_folder(&self.notes()).await?;
        Ok(Retired::Removed(saved))
    }

    fn keep(&self, kept: Kept) -> Result<Retired> {
        write_json(&self.notes().join("kept.json"), &kept)?;
        Ok(Retired::Kept(kept.reason))
    }

    /// Renames a kept worktree, so that its task can have a new one.
    pub async fn set_aside(&self, reason: String, checkout: &Repository) -> Result<PathBuf> {
        let name = self.path.file_name().unwrap_or_default().display();
        let mut aside = self.clone();
        for number in 1.. {
            aside.path.set_file_name(format!("{name}.kept-{number}"));
            if !aside.path.exists() && !aside.notes().exists() {
                break;
            }
        }
        // Write the notes first, so that a crash cannot leave a folder without any.
        create_folder(&aside.notes())?;
        write_json(&aside.notes().join("worktree.json"), &aside)?;
        aside.keep(Kept {
            reason,
            ..Kept::default()
        })?;
        fs::rename(&self.path, &aside.path)
            .with_context(|| format!("cannot move {}", self.path.display()))?;
        // This fails if the repository no longer knows the worktree.
        checkout
            .git
            .call("worktree repair")
            .arg(&aside.path)
            .run()
            .await
            .ok();
        Ok(aside.path)
    }

    async fn examine(&self, saving: &Saving<'_>) -> Result<Result<Contents, Kept>> {
        anyhow::ensure!(self.is_ready(), "it has lost its .git file");
        let git = Git::new(&self.path, saving.environment, saving.parent);
        let repository = Repository::open(git, saving.state).await?;
        let start = self.start()?;
        let last = saving.saved_tree.unwrap_or(&start.tree);
        let now = start.take_again(&repository, last).await?;

        let left_out = start.changed_and_left_out(&now);
        let paths: Vec<PathBuf> = left_out
            .iter()
            .map(PathBuf::from)
            .filter(|path| self.path.join(path).exists())
            .collect();
        if !paths.is_empty() {
            let reason = format!("no patch can hold {}", some_of(left_out));
            return Ok(Err(Kept {
                reason,
                paths,
                may_pass: false,
            }));
        }
        if self.has_commits_in_submodules(&repository).await? {
            let reason = "a submodule may have commits that are nowhere else".to_owned();
            return Ok(Err(Kept {
                reason,
                ..Kept::default()
            }));
        }

        let written = self.written_and_not_held(&repository, &now.tree).await?;
        let loose_files: Vec<PathBuf> = written.iter().map(|path| os(path).into()).collect();
        let size = |path: &PathBuf| {
            self.path
                .join(path)
                .symlink_metadata()
                .map_or(0, |file| file.len())
        };
        if loose_files.iter().map(size).sum::<u64>() > MAX_SAVED_BYTES {
            let paths: Vec<PathBuf> = loose_files
                .into_iter()
                .max_by_key(size)
                .into_iter()
                .collect();
            let reason = format!(
                "over {} MiB of ignored files were written, such as {}; if that is build output, remove it, and add its folder to `caches` for later tasks",
                MAX_SAVED_BYTES >> 20,
                some_of(paths.iter().map(|path| path.to_string_lossy()))
            );
            return Ok(Err(Kept {
                reason,
                paths,
                may_pass: false,
            }));
        }
        Ok(Ok(Contents {
            repository,
            start,
            now,
            loose_files,
        }))
    }

    /// Whether any submodule's HEAD or refs have moved. Such commits would be deleted along with the worktree.
    async fn has_commits_in_submodules(&self, repository: &Repository) -> Result<bool> {
        let git_folder = repository
            .git
            .call("rev-parse --absolute-git-dir")
            .text()
            .await?;
        let ready_at = changed_at(&self.notes().join("ready").metadata()?);
        let modules = Path::new(&git_folder).join("modules");
        let mut files = files_below(&modules, |folder| folder.ends_with("objects")).flatten();
        Ok(files.any(|file| {
            let is_a_ref = file.path().ends_with("HEAD")
                || file
                    .path()
                    .iter()
                    .any(|name| name == "heads" || name == "stash");
            is_a_ref
                && file
                    .path()
                    .symlink_metadata()
                    .is_ok_and(|file| changed_at(&file) > ready_at)
        }))
    }

    /// Saves the work, and returns the paths of the patch and the folder that were created.
    async fn save(&self, contents: &Contents, saving: &Saving<'_>) -> Result<Vec<PathBuf>> {
        let Contents {
            repository,
            start,
            now,
            loose_files,
        } = contents;
        let mut saved = Vec::new();
        let needs_a_patch = now.tree != start.tree && Some(&now.tree) != saving.saved_tree;
        if !needs_a_patch && loose_files.is_empty() {
            return Ok(saved);
        }
        let patch = unused_patch_path(saving.patches, &folder_name(&self.task, &self.repository))?;
        if needs_a_patch {
            repository
                .write_patch(&start.tree, &now.tree, &patch)
                .await?;
            let work = Difference {
                from: &start.tree,
                to: &now.tree,
            };
            let payloads = repository.add_payloads(None, work).await?;
            repository
                .save_beside_patch(payloads.as_ref(), &patch)
                .await?;
            saved.push(patch.clone());
        }
        let folder = patch.with_extension("files");
        for path in loose_files {
            let to = folder.join(path);
            fs::create_dir_all(to.parent().unwrap_or(&to))
                .and_then(|()| fs::rename(self.path.join(path), &to))
                .with_context(|| format!("cannot write {}", to.display()))?;
        }
        saved.extend((!loose_files.is_empty()).then_some(folder));
        fs::File::open(saving.patches)?.sync_all()?;
        Ok(saved)
    }
}
