//! Choosing what a sandboxed child sees of the machine.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::mounts::{Content, Mount};
use super::written::Written;
use super::{CLAUDE_FOLDER, HOME, toolchains};
use crate::config::Config;
use crate::config::location::{config_home, home};
use crate::process::environment::Environment;
use crate::process::{OWN_NAME, own_path};

const SYSTEM: [&str; 12] = [
    "/bin",
    "/etc",
    "/gnu/store",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/opt",
    "/sbin",
    "/snap",
    "/usr",
];
/// Only root can read most of these, but a worker may be root.
const SYSTEM_SECRETS: [&str; 9] = [
    "/etc/agent-worker",
    "/etc/credstore",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/letsencrypt",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssh",
    "/etc/ssl/private",
];
/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The worker's own places, which stay out of sight even inside a folder that is shown.
#[derive(Debug)]
pub struct Surroundings {
    state: PathBuf,
    hidden: Vec<PathBuf>,
    pub written: Written,
}

impl Surroundings {
    pub fn of(config: &Config) -> Self {
        let mut hidden = vec![config.path.clone()];
        hidden.extend(config.jobs_dir.clone());
        hidden.extend(config.claude_config_dir.clone());
        hidden.extend(config_home().map(|folder| folder.join("agent-worker")));
        hidden.extend(
            home()
                .iter()
                .flat_map(|folder| [".claude", ".claude.json"].map(|name| folder.join(name))),
        );
        hidden.extend(SYSTEM_SECRETS.map(PathBuf::from));
        // Either may be given on purpose, but must not come along with `/opt` or `/usr`.
        let in_system = |folder: &PathBuf| SYSTEM.iter().any(|system| folder.starts_with(system));
        let folders = home().into_iter().chain([config.root.clone()]);
        hidden.extend(
            folders
                .filter_map(|folder| folder.canonicalize().ok())
                .filter(in_system),
        );
        Self {
            state: config.state.path().to_owned(),
            hidden,
            written: Written::of(&config.state),
        }
    }

    /// The real paths of those that lie below `folder`, other than the state folder.
    pub fn settings_in(&self, folder: &Path) -> Vec<PathBuf> {
        let real = self
            .hidden
            .iter()
            .filter_map(|path| path.canonicalize().ok());
        real.filter(|path| path.starts_with(folder) && path != folder)
            .collect()
    }

    /// Its own, and those that other identities have beside it.
    fn state_folders(&self) -> impl Iterator<Item = PathBuf> {
        let beside = self
            .state
            .parent()
            .and_then(|folder| fs::read_dir(folder).ok());
        let is_an_identitys = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(OWN_NAME))
                && path.join("runs").is_dir()
        };
        let beside = beside
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        beside.filter(is_an_identitys).chain([self.state.clone()])
    }
}

pub struct View<'a> {
    mounts: Vec<Mount>,
    /// They are shown last, where nothing else has decided on their folders.
    toolchains: Vec<PathBuf>,
    /// Hidden, with all that is in them.
    barred: Vec<PathBuf>,
    written: &'a Written,
}

impl<'a> View<'a> {
    /// The system, the toolchains on the `environment`'s PATH, this program, and a home that is
    /// empty and in memory.
    pub fn basic(surroundings: &'a Surroundings, environment: &Environment) -> Result<Self> {
        let mut view = Self::further(surroundings);
        view.toolchains = toolchains::parts(environment);
        for path in SYSTEM {
            view.show(Path::new(path));
        }
        for path in surroundings
            .hidden
            .iter()
            .cloned()
            .chain(surroundings.state_folders())
        {
            view.hide(&path);
        }
        view.show(own_path()?);
        // The CLI's folder is a mount for every child, so that none can put a link in its place.
        for folder in ["/tmp", "/var/tmp", HOME, CLAUDE_FOLDER] {
            view.put(folder, Content::Temporary);
        }
        Ok(view)
    }

    /// With nothing in it, for adding to the mounts of another.
    pub fn further(surroundings: &'a Surroundings) -> Self {
        Self {
            mounts: Vec::new(),
            toolchains: Vec::new(),
            barred: Vec::new(),
            written: &surroundings.written,
        }
    }

    pub fn into_mounts(mut self) -> Vec<Mount> {
        // PATH may lead into the child's own checkout, or into another org's.
        for path in std::mem::take(&mut self.toolchains) {
            let real = path.canonicalize().unwrap_or_default();
            let is_decided = |mount: &Mount| {
                mount.at == real
                    || (mount.content == Content::Writable && real.starts_with(&mount.at))
            };
            if !self.is_barred(&real) && !self.mounts.iter().any(is_decided) {
                self.show(&path);
            } else if real != path && !self.written.has_a_link_on(&path) {
                self.put(path, Content::Link(real));
            }
        }
        self.mounts
    }

    pub fn put(&mut self, at: impl Into<PathBuf>, content: Content) {
        let at = at.into();
        self.mounts.push(Mount { at, content });
    }

    /// Read-only. What is missing, or is behind a link that a child may have made, is left out.
    pub fn show(&mut self, path: &Path) {
        self.bind(path, Content::Readable).ok();
    }

    /// Returns its real path.
    pub fn open(&mut self, path: &Path) -> Result<PathBuf> {
        self.bind(path, Content::Writable)
    }

    /// Hides a folder of which no part is to be shown.
    pub fn bar(&mut self, path: &Path) {
        self.hide(path);
        self.barred.extend(path.canonicalize());
    }

    pub fn is_barred(&self, real: &Path) -> bool {
        self.barred.iter().any(|folder| real.starts_with(folder))
    }

    fn hide(&mut self, path: &Path) {
        match path.canonicalize() {
            Ok(real) if real.is_dir() => self.put(real, Content::HiddenFolder),
            Ok(real) => self.put(real, Content::HiddenFile),
            Err(_) => {}
        }
    }

    /// With each link on the way to it, and with its packages if npm has installed it.
    pub fn show_program(&mut self, program: &Path) {
        let target = |link: &PathBuf| {
            Some(
                link.parent()?
                    .canonicalize()
                    .ok()?
                    .join(fs::read_link(link).ok()?),
            )
        };
        for step in std::iter::successors(Some(program.to_owned()), target).take(MAX_LINKS) {
            let folder = step.parent().and_then(|folder| folder.canonicalize().ok());
            let Some((folder, name)) = folder.zip(step.file_name()) else {
                continue;
            };
            self.show(&folder.join(name));
            if let Some(packages) = folder
                .ancestors()
                .filter(|above| above.ends_with("node_modules"))
                .last()
            {
                self.show(packages);
            }
        }
        self.show(program);
    }

    fn bind(&mut self, path: &Path, content: Content) -> Result<PathBuf> {
        let real = self.real_path(path)?;
        if real != path {
            self.put(path, Content::Link(real.clone()));
        }
        self.put(&real, content);
        Ok(real)
    }

    /// A child could have made a link lead anywhere, so none is followed where one could write.
    pub fn real_path(&self, path: &Path) -> Result<PathBuf> {
        let real = path
            .canonicalize()
            .with_context(|| format!("cannot find {}", path.display()))?;
        if real != path && self.written.has_a_link_on(path) {
            bail!(
                "{} leads through a link that a session could have made; name the folder itself",
                path.display()
            );
        }
        Ok(real)
    }
}
