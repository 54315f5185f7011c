//! Which of a repository's own folders a sandboxed child sees, and which it may write.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::files::untrusted;
use crate::model::terms::GitVerb;
use crate::process::sandbox::mounts::Content;
use crate::process::sandbox::view::View;
use crate::process::sandbox::written::{Holding, Written};

const MAX_POINTER_BYTES: u64 = 64 << 10;
/// Each of these names programs, or leads git to other config or objects.
const NEVER_OPEN: [&str; 7] = [
    "config",
    "gitdir",
    "hooks",
    "info",
    "modules",
    "objects/info",
    "worktrees",
];

pub struct GitFolders {
    /// `.git`: a folder, or a file that names one.
    entry: PathBuf,
    /// With its HEAD and its index.
    own: PathBuf,
    /// With the objects, the refs and the config. It is another only for a linked worktree.
    pub common: PathBuf,
    /// The folders from which it borrows objects.
    lenders: Vec<PathBuf>,
}

impl GitFolders {
    /// They are read from the files, since git itself would obey a doubtful repository. `None` if
    /// they cannot be found, or a child may have had them lead elsewhere.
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
            |folder: &Path| written.note_around(folder).is_some() && folder.join("HEAD").is_file();
        let may_be_shown = is_owners || (was_open_anyway(&own) && was_open_anyway(&common));
        if !may_be_shown {
            return Ok(None);
        }
        let objects = common.join("objects");
        let listed = pointer(&objects.join("info/alternates"))
            .filter(|_| is_owners)
            .unwrap_or_default();
        let lenders = listed.lines().map(|line| objects.join(line)).collect();
        Ok(Some(Self {
            entry,
            own,
            common,
            lenders,
        }))
    }

    pub fn show(&self, view: &mut View) {
        for path in [&self.entry, &self.own, &self.common]
            .into_iter()
            .chain(&self.lenders)
        {
            view.show(path);
        }
    }

    /// For a session, and for `setup` and checks with no verb.
    pub fn open_for(&self, verbs: &[GitVerb], view: &mut View) -> Result<()> {
        let lfs = self.common.join("lfs");
        if verbs.contains(&GitVerb::Commit) {
            self.open_head_and_index(view)?;
            view.open(&lfs).ok();
        } else if lfs.is_dir() && !lfs.is_symlink() {
            // Even `git status` stores what it has read there.
            view.put(lfs, Content::Temporary);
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
                view.open(&self.common.join(name))?;
            }
            view.open(&self.common.join("reftable")).ok();
            view.show(&self.common.join("objects/info"));
        }
        Ok(())
    }

    /// git replaces both by way of a lock file beside them, so their whole folder must be open.
    fn open_head_and_index(&self, view: &mut View) -> Result<()> {
        if self.own == self.common {
            self.ensure_folder("hooks")?;
            let config = self.common.join("config");
            ensure!(
                config.is_file() && !config.is_symlink(),
                "{} is no plain file, and so cannot be kept from a session that may commit; use `isolation: worktree`",
                config.display()
            );
        }
        view.open(&self.own)?;
        for name in NEVER_OPEN {
            view.show(&self.own.join(name));
        }
        view.put(
            self.own.join("commondir"),
            Content::Reserved(".\n".to_owned()),
        );
        view.put(
            self.own.join("config.worktree"),
            Content::Reserved(String::new()),
        );
        Ok(())
    }

    /// A mount needs something to be there.
    fn ensure_folder(&self, name: &str) -> Result<()> {
        let folder = self.common.join(name);
        // With reftable, `refs/heads` is a file.
        if folder.exists() || !untrusted::is_free_of_links(&self.common, Path::new(name)) {
            return Ok(());
        }
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))
    }

    /// For the worker's own git, where it `writes` to the repository.
    pub fn open_for_the_worker(&self, writes: bool, view: &mut View) -> Result<()> {
        view.open(&self.common.join("lfs")).ok();
        if writes {
            view.open(&self.own)?;
            view.open(&self.common)?;
            view.show(&self.common.join("config"));
            view.show(&self.common.join("hooks"));
        }
        Ok(())
    }
}

/// The real paths of its own folder and of the common one.
fn locate(entry: &Path) -> Option<(PathBuf, PathBuf)> {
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
