//! Which of a repository's own folders a sandboxed child sees, and which it may write.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use crate::config::location::expand;
use crate::files::{create_folder, untrusted};
use crate::git::{Git, fields, lossy};
use crate::model::terms::GitVerb;
use crate::process::sandbox::mount_plan::MountPlan;
use crate::process::sandbox::mounts::Content;
use crate::process::sandbox::tools::secrets::without_logins;
use crate::process::sandbox::written::{Holding, Written};

pub const NO_CONFIG: &str = "# Reserved by agent-worker while a sandbox is open.\n";
/// A `commondir` that points to the git folder itself. The odd spelling marks it as our placeholder.
const NO_COMMON_FOLDER: &str = "./././.\n";
const MAX_POINTER_BYTES: u64 = 1 << 20;
/// Paths that no session may write, because they name programs or point git to other config or objects.
const CLOSED_TO_SESSIONS: [&str; 7] = [
    "config",
    "gitdir",
    "hooks",
    "info",
    "modules",
    "objects/info",
    "worktrees",
];

/// What a command of the worker's own git has to write in the repository's folder.
#[derive(Clone, Copy)]
pub enum Writes {
    Nothing,
    /// Objects, refs or the index.
    Contents,
    /// Also its submodules and its worktrees.
    Layout,
}

pub struct GitFolders {
    /// `.git`: a folder, or a file that names one.
    entry: PathBuf,
    /// The git folder that holds this worktree's HEAD and index.
    own: PathBuf,
    /// The git folder that holds the objects, refs and config. It differs from `own` only for a linked worktree.
    pub common: PathBuf,
    /// The repository's alternates: the folders from which it borrows objects.
    alternates: Vec<PathBuf>,
}

impl GitFolders {
    /// Locates the folders by reading files, since git itself would obey an untrusted repository's
    /// config. `None` if they cannot be found, or if a child may have redirected them.
    pub fn of(top: &Path, holding: Holding, written: &Written) -> Result<Option<Self>> {
        let entry = top.join(".git");
        let is_owners = holding == Holding::OwnersRepository;
        ensure!(
            !(is_owners && entry.is_symlink()),
            "{} is a link, which no mount can keep from being replaced; use a file with `gitdir: PATH` in its place",
            entry.display()
        );
        let Some((own, common)) = locate(&entry) else {
            return Ok(None);
        };
        let was_open_anyway =
            |folder: &Path| written.nearest_note(folder).is_some() && folder.join("HEAD").is_file();
        let may_be_shown = is_owners || (was_open_anyway(&own) && was_open_anyway(&common));
        if !may_be_shown {
            return Ok(None);
        }
        let mut alternates = Vec::new();
        if is_owners {
            alternates = alternates_of(&common.join("objects"));
        }
        Ok(Some(Self {
            entry,
            own,
            common,
            alternates,
        }))
    }

    pub fn show(&self, mount_plan: &mut MountPlan) {
        for path in [&self.entry, &self.own, &self.common]
            .into_iter()
            .chain(&self.alternates)
        {
            mount_plan.show(path);
        }
    }

    /// Masks credentials in the config files, since a remote's URL or an extra HTTP header may hold a
    /// token. Call it after all other mounts are planned.
    pub fn hide_passwords(&self, mount_plan: &mut MountPlan) {
        let modules = WalkDir::new(self.common.join("modules")).into_iter();
        let modules = modules
            .filter_entry(|entry| entry.file_name() != "objects" && entry.file_name() != "refs");
        let files = modules.flatten().map(walkdir::DirEntry::into_path);
        for file in files.chain([self.common.join("config")]) {
            let Some(config) = file.ends_with("config").then(|| pointer(&file)).flatten() else {
                continue;
            };
            let is_a_header =
                |line: &str| line.trim_start().to_lowercase().starts_with("extraheader");
            let lines: Vec<&str> = config.lines().filter(|line| !is_a_header(line)).collect();
            let mut shown = lines.join("\n");
            if shown.contains('@') {
                shown = without_logins(&shown);
            }
            if !shown.lines().eq(config.lines()) {
                mount_plan.put(file, Content::Text(shown + "\n"));
            }
        }
    }

    /// Makes writable what the allowed `verbs` need. A session may have some, while `setup` and checks have none.
    pub fn open_for(&self, verbs: &[GitVerb], mount_plan: &mut MountPlan) -> Result<()> {
        let lfs = self.common.join("lfs");
        if verbs.contains(&GitVerb::Commit) {
            self.open_head_and_index(mount_plan)?;
            mount_plan.open(&lfs).ok();
        } else if lfs.is_dir() && !lfs.is_symlink() {
            // Even `git status` makes Git LFS write to this folder.
            mount_plan.put(lfs, Content::Temporary);
        }
        for verb in verbs {
            let folders: &[&str] = match verb {
                GitVerb::Commit => &["objects", "refs/heads", "logs/refs/heads"],
                GitVerb::Tag => &["objects", "refs/tags", "logs/refs/tags"],
                GitVerb::Push => &["refs/remotes", "logs/refs/remotes"],
            };
            for name in folders.iter().chain(&["objects/info"]) {
                self.ensure_folder(name)?;
            }
            for name in folders {
                mount_plan.open(&self.common.join(name))?;
            }
            mount_plan.open(&self.common.join("reftable")).ok();
            mount_plan.show(&self.common.join("objects/info"));
        }
        Ok(())
    }

    /// git replaces HEAD and the index through lock files beside them, so their whole folder must be
    /// writable. A commit also locks `packed-refs` in the common folder.
    fn open_head_and_index(&self, mount_plan: &mut MountPlan) -> Result<()> {
        self.ensure_folder("hooks")?;
        for name in ["config", "hooks"] {
            let path = self.common.join(name);
            ensure!(
                path.exists() && !path.is_symlink(),
                "{} is missing or a link, and so cannot be kept from a session that may commit; \
                 put the real thing there, or take `commit` out of `allow_git`",
                path.display()
            );
        }
        if self.own != self.common {
            // Keep the main checkout's HEAD, index and other entries read-only.
            let entries = fs::read_dir(&self.common)?
                .flatten()
                .map(|entry| entry.path());
            for path in entries.filter(|path| !path.ends_with("packed-refs")) {
                mount_plan.show(&path);
            }
        }
        self.open_all_but(&CLOSED_TO_SESSIONS, mount_plan)
    }

    /// Makes the git folders writable, except for `closed`. Also reserves the files that could point
    /// git to another config.
    fn open_all_but(&self, closed: &[&str], mount_plan: &mut MountPlan) -> Result<()> {
        for folder in [&self.common, &self.own] {
            mount_plan.open(folder)?;
            for name in closed {
                mount_plan.show(&folder.join(name));
            }
            mount_plan.put(
                folder.join("commondir"),
                Content::Reserved(NO_COMMON_FOLDER.to_owned()),
            );
            mount_plan.put(
                folder.join("config.worktree"),
                Content::Reserved(NO_CONFIG.to_owned()),
            );
        }
        Ok(())
    }

    /// The real paths of the files that the repository's config includes. For a missing file, the path
    /// up to its first missing component.
    pub async fn included_files(&self, git: &Git) -> Result<Vec<PathBuf>> {
        let config = pointer(&self.common.join("config")).unwrap_or_default();
        if !config.to_lowercase().contains("[include") {
            return Ok(Vec::new());
        }
        let words =
            r"config --local --includes --show-origin -z --get-regexp ^include(if\..*)?\.path$";
        let listing = git.call(words).reply().await?.stdout;
        let fields: Vec<String> = fields(&listing).map(lossy).collect();
        let resolve = |pair: &[String]| {
            let origin = git.top.join(pair[0].strip_prefix("file:")?);
            let (_, written) = pair[1].split_once('\n')?;
            let path = expand(Path::new(written), origin.parent()?).ok()?;
            path.canonicalize().ok().or_else(|| {
                let missing = path.ancestors().take_while(|step| !step.exists()).last()?;
                Some(
                    missing
                        .parent()?
                        .canonicalize()
                        .ok()?
                        .join(missing.file_name()?),
                )
            })
        };
        Ok(fields.chunks_exact(2).filter_map(resolve).collect())
    }

    /// Creates the folder if it is missing, since only an existing path can be mounted.
    fn ensure_folder(&self, name: &str) -> Result<()> {
        let folder = self.common.join(name);
        // With reftable, `refs/heads` is a file.
        if folder.exists() || !untrusted::is_free_of_links(&self.common, Path::new(name)) {
            return Ok(());
        }
        create_folder(&folder)
    }

    /// Grants write access to the worker's own git. It may run a filter or hook that a session wrote,
    /// so what is protected from a session is protected from it too.
    pub fn open_for_the_worker(&self, writes: Writes, mount_plan: &mut MountPlan) -> Result<()> {
        mount_plan.open(&self.common.join("lfs")).ok();
        let mut closed = CLOSED_TO_SESSIONS.to_vec();
        match writes {
            Writes::Nothing => return Ok(()),
            Writes::Contents => {}
            Writes::Layout => closed.retain(|name| ["config", "hooks"].contains(name)),
        }
        self.open_all_but(&closed, mount_plan)
    }
}

/// The alternates of an objects folder: the folders from which it borrows objects.
pub fn alternates_of(objects: &Path) -> Vec<PathBuf> {
    let listed = pointer(&objects.join("info/alternates")).unwrap_or_default();
    listed.lines().map(|line| objects.join(line)).collect()
}

/// The real paths of the worktree's own git folder and of the common one. `entry` is its `.git`.
pub fn locate(entry: &Path) -> Option<(PathBuf, PathBuf)> {
    let own = match pointer(entry) {
        Some(text) => entry.with_file_name(text.strip_prefix("gitdir: ")?),
        None => entry.to_owned(),
    };
    let common = own.join(pointer(&own.join("commondir")).unwrap_or_default());
    own.canonicalize().ok().zip(common.canonicalize().ok())
}

fn pointer(file: &Path) -> Option<String> {
    let text = untrusted::text(file, MAX_POINTER_BYTES)?;
    Some(text.trim_end_matches(['\r', '\n']).to_owned())
}
