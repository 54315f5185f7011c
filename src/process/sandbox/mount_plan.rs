//! Choosing what a sandboxed child sees of the machine.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::links::{self, HomeLinks};
use super::mounts::{Content, Mount};
use super::tools::{self, BuildTools, Carried};
use super::written::Written;
use super::{CLAUDE_FOLDER, HOME, login};
use crate::config::Config;
use crate::config::location::{config_home, home};
use crate::files::entries;
use crate::model::network::Registries;
use crate::process::environment::Environment;
use crate::process::{OWN_NAME, own_path};

const SYSTEM: [&str; 13] = [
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
    // On openSUSE, `/etc/ssl` links into this.
    "/var/lib/ca-certificates",
];
/// Most of these are readable only by root, but a worker may run as root.
const SYSTEM_SECRETS: [&str; 11] = [
    "/etc/agent-worker",
    "/etc/credstore",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/letsencrypt",
    "/etc/pki/CA/private",
    "/etc/pki/tls/private",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssh",
    "/etc/ssl/private",
];
/// The most symlinks that Linux follows in one path.
const MAX_LINKS: usize = 40;

pub fn is_system_path(path: &Path) -> bool {
    SYSTEM.iter().any(|system| path.starts_with(system))
}

/// The worker's own files and folders, which stay hidden even inside a mounted folder.
#[derive(Debug)]
pub struct WorkerPaths {
    state: PathBuf,
    hidden: Vec<PathBuf>,
    /// The real paths of the folders in which the CLI may keep a login.
    claude_folders: Vec<PathBuf>,
    pub written: Written,
    /// The names of the programs that the config's `setup` and checks run.
    pub tools: Vec<String>,
}

impl WorkerPaths {
    pub fn of(config: &Config) -> Self {
        let mut hidden = vec![config.path.clone()];
        hidden.extend(config.jobs_dir.clone());
        hidden.extend(config_home().map(|folder| folder.join("agent-worker")));
        hidden.extend(home().map(|folder| folder.join(".claude.json")));
        let claude_folders = [
            config.claude_config_dir.clone(),
            config.env.get("CLAUDE_CONFIG_DIR").map(PathBuf::from),
            std::env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from),
            home().ok().map(|folder| folder.join(".claude")),
        ];
        let claude_folders = claude_folders.into_iter().flatten();
        let claude_folders: Vec<PathBuf> = claude_folders.flat_map(fs::canonicalize).collect();
        hidden.extend(claude_folders.clone());
        hidden.extend(SYSTEM_SECRETS.map(PathBuf::from));
        // The home and the root may be mounted on purpose, but must not be exposed as part of `/opt` or `/usr`.
        let folders = home().into_iter().chain([config.root.clone()]);
        hidden.extend(
            folders
                .filter_map(|folder| folder.canonicalize().ok())
                .filter(|folder| is_system_path(folder)),
        );
        Self {
            state: config.state.path().to_owned(),
            hidden,
            claude_folders,
            written: Written::of(&config.state),
            tools: tools::named_in(config),
        }
    }

    /// The real paths of the stored logins, each of which may be a link.
    fn logins(&self) -> impl Iterator<Item = PathBuf> {
        let folders = self.claude_folders.iter();
        folders.flat_map(|folder| folder.join(login::FILE).canonicalize())
    }

    fn is_a_login(&self, real: &Path) -> bool {
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(login::FILE) || self.logins().any(|login| login == real)
    }

    /// Whether `real` is a CLI folder, or a path in one that contains a login. Folders further up do not count, since
    /// the CLI's folders are hidden inside them.
    fn holds_a_login(&self, real: &Path) -> bool {
        let mut folders = self.claude_folders.iter();
        folders.any(|folder| {
            folder == real
                || (real.starts_with(folder) && self.logins().any(|login| login.starts_with(real)))
        })
    }

    /// The real paths of the hidden files and folders below `folder`. The state folder is not included.
    pub fn settings_in(&self, folder: &Path) -> Vec<PathBuf> {
        let real = self
            .hidden
            .iter()
            .filter_map(|path| path.canonicalize().ok());
        real.filter(|path| path.starts_with(folder) && path != folder)
            .collect()
    }

    /// This worker's state folder, and those of other identities beside it.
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

pub struct MountPlan<'a> {
    mounts: Vec<Mount>,
    /// The build tools' files. They are mounted last, and only where no other mount takes precedence.
    of_tools: Carried,
    /// Paths that also get a link in the child's home folder.
    granted: Vec<PathBuf>,
    tools: Option<BuildTools<'a>>,
    /// Folders that are hidden together with everything in them.
    barred: Vec<PathBuf>,
    worker_paths: &'a WorkerPaths,
}

impl<'a> MountPlan<'a> {
    /// A plan with the system folders, the programs on the `environment`'s PATH, this program, and an empty tmpfs home.
    pub fn basic(worker_paths: &'a WorkerPaths, environment: &'a Environment) -> Result<Self> {
        let mut mount_plan = Self::further(worker_paths);
        mount_plan.tools = Some(BuildTools::of(environment));
        mount_plan.of_tools.shown = tools::programs::parts(environment);
        for path in SYSTEM {
            mount_plan.show(Path::new(path));
        }
        for path in worker_paths
            .hidden
            .iter()
            .cloned()
            .chain(worker_paths.logins())
            .chain(worker_paths.state_folders())
        {
            mount_plan.hide(&path);
        }
        mount_plan.show(own_path()?);
        // The CLI's folder is a mount point for every child, so that no child can replace it with a link.
        for folder in ["/tmp", "/var/tmp", HOME, CLAUDE_FOLDER] {
            mount_plan.put(folder, Content::Temporary);
        }
        Ok(mount_plan)
    }

    /// An empty plan, for mounts that will be added to those of another plan.
    pub fn further(worker_paths: &'a WorkerPaths) -> Self {
        Self {
            mounts: Vec::new(),
            of_tools: Carried::default(),
            granted: Vec::new(),
            tools: None,
            barred: Vec::new(),
            worker_paths,
        }
    }

    /// Adds the build tools' settings, and everything that the tools have installed.
    pub fn mount_build_tools(&mut self) {
        if let Some(tools) = &self.tools {
            let Carried { settings, shown } = tools.files();
            self.of_tools.settings = settings;
            self.of_tools.shown.extend(shown);
        }
    }

    /// Links `path` into the child's home, where its tools look for it. The caller mounts `path` separately.
    pub fn grant(&mut self, path: &Path) {
        if home().is_ok_and(|home| home == path) {
            // Skip the dot folders, where the child keeps its own caches.
            let is_a_tools = |entry: &PathBuf| {
                entry.is_dir()
                    && entry
                        .file_name()
                        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            };
            self.granted
                .extend(entries(path).filter(|entry| !is_a_tools(entry)));
        } else {
            self.granted.push(path.to_owned());
        }
    }

    /// Whether the child sees the host's own file at `path`.
    fn is_in_sight(&self, path: &Path) -> bool {
        let around = self
            .mounts
            .iter()
            .filter(|mount| path.starts_with(&mount.at));
        let nearest = around.max_by_key(|mount| mount.at.components().count());
        nearest.is_some_and(|mount| {
            matches!(
                mount.content,
                Content::Readable | Content::Writable | Content::Link(_)
            )
        })
    }

    /// The registries that the tools are configured to use in `project`. Call this after the last grant.
    pub fn registries(&self, project: &Path) -> Registries {
        let Some(tools) = &self.tools else {
            return Registries::default();
        };
        let settings = self.of_tools.settings.keys().map(PathBuf::as_path);
        tools.registries(settings, project, |path| self.is_in_sight(path))
    }

    pub fn into_mounts(mut self) -> Vec<Mount> {
        let Carried { settings, shown } = std::mem::take(&mut self.of_tools);
        let mut found = std::mem::take(&mut self.granted);
        let is_whole: Vec<bool> = settings.keys().map(|path| self.is_in_sight(path)).collect();
        for path in shown {
            if !self.mount_tool_path(&path) {
                continue;
            }
            if path.is_dir() && !path.is_symlink() && !tools::programs::is_one_installation(&path) {
                found.extend(links::installed_in(&path));
            } else {
                found.push(path);
            }
        }
        for ((path, text), is_whole) in settings.into_iter().zip(is_whole) {
            let Some(real) = self
                .real_path(&path)
                .ok()
                .filter(|real| !self.is_barred(real))
            else {
                continue;
            };
            // If the original is visible as part of a tool's installation, mount the cleaned copy over it.
            if !is_whole {
                let at = if self.is_in_sight(&path) {
                    &real
                } else {
                    &path
                };
                self.put(at, Content::Text(text));
            }
            found.push(path);
        }
        self.put_links(found);
        self.mounts
    }

    /// Mounts `path` read-only and returns `true`, unless it is barred, writable or has another kind of mount. PATH may
    /// point into the child's own checkout, or into another org's.
    fn mount_tool_path(&mut self, path: &Path) -> bool {
        let Ok(real) = self.real_path(path) else {
            return false;
        };
        let is_decided = |mount: &Mount| {
            let is_open = mount.content == Content::Writable && real.starts_with(&mount.at);
            is_open || (mount.at == real && mount.content != Content::Readable)
        };
        if !self.is_barred(&real) && !self.mounts.iter().any(is_decided) {
            self.show_program(path);
            return true;
        }
        if real != path {
            self.put(path, Content::Link(real));
        }
        false
    }

    fn put_links(&mut self, mut targets: Vec<PathBuf>) {
        let Some(tools) = &self.tools else {
            return;
        };
        let is_the_clis = |place: &Path| {
            Path::new(CLAUDE_FOLDER).starts_with(place)
                || place.starts_with(Path::new(CLAUDE_FOLDER).join("projects"))
                || place.ends_with(login::FILE)
        };
        let mut links = HomeLinks::new();
        targets.sort();
        for target in targets {
            if let Some(place) = tools.place_of(&target).filter(|place| !is_the_clis(place))
                && !place.ancestors().any(|above| links.contains_key(above))
                && target.to_str().is_some()
            {
                links.insert(place, target);
            }
        }
        let list = serde_json::to_string(&links).unwrap_or_default();
        self.put(links::WANTED, Content::Text(list));
    }

    pub fn put(&mut self, at: impl Into<PathBuf>, content: Content) {
        let at = at.into();
        self.mounts.push(Mount { at, content });
    }

    /// Mounts `path` read-only. Skips it if it is missing, or is behind a link that a child may have made.
    pub fn show(&mut self, path: &Path) {
        self.bind(path, Content::Readable).ok();
    }

    /// Mounts `path` writable, and returns its real path.
    pub fn open(&mut self, path: &Path) -> Result<PathBuf> {
        self.bind(path, Content::Writable)
    }

    /// Hides a folder, and records that nothing in it should be mounted. See [`Self::is_barred`].
    pub fn bar(&mut self, path: &Path) {
        self.hide(path);
        self.barred.extend(path.canonicalize());
    }

    pub fn is_barred(&self, real: &Path) -> bool {
        self.barred.iter().any(|folder| real.starts_with(folder))
    }

    pub fn hide(&mut self, path: &Path) {
        match path.canonicalize() {
            Ok(real) if real.is_dir() => self.put(real, Content::HiddenFolder),
            Ok(real) => self.put(real, Content::HiddenFile),
            Err(_) => {}
        }
    }

    /// Mounts `program` read-only, with each link that leads to it and, if npm installed it, its `node_modules`.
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
        ensure!(
            !self.worker_paths.is_a_login(&real),
            "{} holds the login's refresh token, which no session gets",
            path.display()
        );
        if real != path && path.iter().all(|step| step != "..") {
            self.put(path, Content::Link(real.clone()));
        }
        // Mount the entries one by one: a mount that hid the login would vanish when the CLI replaced that file.
        if self.worker_paths.holds_a_login(&real) {
            for entry in entries(&real).filter(|entry| !entry.is_symlink()) {
                self.bind(&entry, content.clone()).ok();
            }
        } else {
            self.put(&real, content);
        }
        Ok(real)
    }

    /// Resolves `path`. Fails on a link in a folder that a child could write, since that link could point anywhere.
    pub fn real_path(&self, path: &Path) -> Result<PathBuf> {
        let real = path
            .canonicalize()
            .with_context(|| format!("cannot find {}", path.display()))?;
        if real != path && self.worker_paths.written.crosses_untrusted_link(path) {
            bail!(
                "{} leads through a link that a session could have made; name the folder itself",
                path.display()
            );
        }
        Ok(real)
    }
}
