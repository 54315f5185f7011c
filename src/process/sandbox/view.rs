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
use crate::process::own_path;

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
    hidden: Vec<PathBuf>,
    pub written: Written,
}

impl Surroundings {
    pub fn of(config: &Config) -> Self {
        let mut hidden = vec![config.state.path().to_owned(), config.path.clone()];
        hidden.extend(config.jobs_dir.clone());
        hidden.extend(config.claude_config_dir.clone());
        hidden.extend(config_home().map(|folder| folder.join("agent-worker")));
        hidden.extend(home().map(|folder| folder.join(".claude")));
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
            hidden,
            written: Written::of(&config.state),
        }
    }
}

pub struct View<'a> {
    mounts: Vec<Mount>,
    written: &'a Written,
}

impl<'a> View<'a> {
    /// The system, the toolchains on the `environment`'s PATH, this program, and a home that is
    /// empty and in memory.
    pub fn basic(surroundings: &'a Surroundings, environment: &Environment) -> Result<Self> {
        let mut view = Self::further(surroundings);
        for path in SYSTEM
            .iter()
            .map(PathBuf::from)
            .chain(toolchains::parts(environment))
        {
            view.show(&path);
        }
        for path in &surroundings.hidden {
            view.hide(path);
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
            written: &surroundings.written,
        }
    }

    pub fn into_mounts(self) -> Vec<Mount> {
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

    pub fn hide(&mut self, path: &Path) {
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
