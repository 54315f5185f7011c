//! Which parts of the owner's build tools a sandbox gets.
//!
//! One rule covers every tool. A variable, or a file or folder in the home folder or an XDG folder, belongs to a tool
//! if it is named after that tool. A sandbox gets the tool's settings without their secrets, and whatever the tool has
//! installed. Caches are not shared.
//!
//! The rule goes by name because a file's content cannot reliably tell a secret from a setting.

mod files;
pub mod programs;
mod registries;
pub mod secrets;

use std::path::{Path, PathBuf};

pub use self::files::Carried;
pub use self::registries::registries_of_commands;
use super::HOME;
use crate::config::Config;
use crate::process::environment::Environment;

/// The known tools. The program of each `setup` and check also counts as a tool.
const NAMES: &str = "android ant asdf bun bundle cabal cargo ccache cmake composer conan conda corepack dart deno \
    dotnet flutter fnm gem ghcup go goenv gradle hatch hex java jdk jenv julia m2 mamba maven mise mix node nodenv \
    npm nuget nvm opam pdm perl php pip pipenv pipx pixi playwright pnpm poetry pub puppeteer pyenv pypoetry python \
    rbenv ruby rust rustc rustup rye sbt sccache sdkman stack swiftly tool-versions tox uv volta yarn zig";
/// Programs that never count as build tools, since their files are personal. git's config is copied separately.
const NOT_BUILD_TOOLS: [&str; 9] = [
    "bash", "curl", "env", "fish", "git", "sh", "ssh", "test", "zsh",
];
/// General variables that hold no secret, and are passed unchanged.
const GENERAL: &str = "CC CFLAGS CXX CXXFLAGS DO_NOT_TRACK LANG LANGUAGE LDFLAGS LD_LIBRARY_PATH LOGNAME NO_COLOR \
    PATH PKG_CONFIG_PATH SHELL TERM TZ USER";
/// A variable whose name contains one of these applies to every tool, or is a switch of the CLI.
const SHARED: &str = "_CA_BUNDLE _CAINFO SSL_CERT_ TELEMETRY";
const SHARED_PREFIXES: &str = "LC_ DISABLE_ MCP_ CLAUDE_CODE_DISABLE_ CLAUDE_CODE_MAX_";
/// Variables that name a folder which tools write to. So does any variable with `CACHE` in its name.
const WRITTEN_FOLDERS: &str = "CARGO_HOME GOPATH GRADLE_USER_HOME XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME";
/// With one of these, cargo would build every worktree in one folder.
pub const CARGO_FOLDERS: [&str; 3] = [
    "CARGO_TARGET_DIR",
    "CARGO_BUILD_TARGET_DIR",
    "CARGO_BUILD_BUILD_DIR",
];

fn is_listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

/// Whether `program` is one of the known tools, regardless of the config.
pub fn is_known(program: &str) -> bool {
    is_listed(NAMES, program)
}

pub struct BuildTools<'a> {
    environment: &'a Environment,
    /// Pairs of an owner's folder and the child's replacement for it, innermost folder first.
    moves: Vec<(PathBuf, PathBuf)>,
}

/// The names of the programs that a config's `setup` and checks start.
pub fn named_in(config: &Config) -> Vec<String> {
    let all_rules = config.orgs.iter().flat_map(|org| org.all_rules());
    let programs = all_rules.flat_map(|rules| rules.terms.installed_programs());
    let names = programs.filter_map(|program| program.rsplit('/').next());
    let tools = names.filter(|name| !name.is_empty() && !NOT_BUILD_TOOLS.contains(name));
    tools.map(str::to_lowercase).collect()
}

impl<'a> BuildTools<'a> {
    /// `environment` is the one outside the sandbox.
    pub fn of(environment: &'a Environment) -> Self {
        let mut tools = Self {
            environment,
            moves: Vec::new(),
        };
        let home = tools.home();
        let mut moves = Vec::new();
        for (name, value) in tools.variables() {
            let is_written =
                is_listed(WRITTEN_FOLDERS, name) || name.to_uppercase().contains("CACHE");
            let is_in_home = home.is_some_and(|home| Path::new(value).starts_with(home));
            if is_written && value.starts_with('/') && !is_in_home {
                moves.push((value.into(), format!("{HOME}/.elsewhere{value}").into()));
            }
        }
        moves.extend(home.map(|home| (home.components().collect(), HOME.into())));
        tools.moves = moves;
        tools
    }

    fn home(&self) -> Option<&'a Path> {
        let home = Path::new(self.environment.get("HOME")?);
        home.parent().map(|_| home)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let of_the_config = self
            .environment
            .worker_paths
            .iter()
            .flat_map(|all| &all.tools);
        NAMES.split(' ').chain(of_the_config.map(String::as_str))
    }

    /// Whether `name` is a tool's name, perhaps with a suffix as in `npmrc`, `bunfig.toml` or `python-version`.
    pub fn is_named_after_a_tool(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        let mut endings = self.names().filter_map(|tool| name.strip_prefix(tool));
        endings.any(|ending| {
            let is_a_new_word = !ending.starts_with(char::is_alphabetic);
            is_a_new_word || ending.starts_with("rc") || ending.starts_with("fig")
        })
    }

    /// Whether the variable `name` belongs to a build tool. The worker's service gets these variables too.
    pub fn owns_variable(&self, name: &str) -> bool {
        // As in `GOPROXY`.
        let is_one_word = !name.contains('_')
            && self
                .names()
                .any(|tool| name.to_lowercase().starts_with(tool));
        is_one_word
            || self.is_named_after_a_tool(name)
            || is_listed(GENERAL, name)
            || is_listed(WRITTEN_FOLDERS, name)
            || SHARED.split(' ').any(|part| name.contains(part))
            || SHARED_PREFIXES
                .split(' ')
                .any(|start| name.starts_with(start))
    }

    fn variables(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let all = self.environment.variables().iter();
        let texts = all.filter_map(|(name, value)| name.to_str().zip(value.to_str()));
        texts.filter(|(name, _)| self.owns_variable(name) && !CARGO_FOLDERS.contains(name))
    }

    /// The tools' variables, with the values that they have in the sandbox. One whose whole value
    /// is secret is left out.
    pub fn variables_inside(&self) -> impl Iterator<Item = (&'a str, String)> {
        self.variables().filter_map(|(name, value)| {
            let inside = if name == "PATH" && value.contains("..") {
                let folders = std::env::join_paths(programs::folders(self.environment)).ok()?;
                folders.into_string().ok()?
            } else if is_listed(GENERAL, name) {
                value.to_owned()
            } else {
                self.with_sandbox_paths(&secrets::clean_setting(name, value)?)
            };
            Some((name, inside))
        })
    }

    /// Whether a variable of a tool must stay out of any file that others may read.
    pub fn is_secret(name: &str, value: &str) -> bool {
        !is_listed(GENERAL, name) && secrets::clean_setting(name, value).as_deref() != Some(value)
    }

    /// Where the child's tools look for the owner's `path`. `None` if the sandbox does not relocate it.
    pub fn place_of(&self, path: &Path) -> Option<PathBuf> {
        let mut moves = self.moves.iter();
        moves.find_map(|(outside, inside)| Some(inside.join(path.strip_prefix(outside).ok()?)))
    }

    /// Rewrites the owner's folders in `text` to the child's, so that a cache named in a setting is the child's own.
    fn with_sandbox_paths(&self, text: &str) -> String {
        let is_in_a_name = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        let mut text = text.to_owned();
        for (outside, inside) in &self.moves {
            let (outside, inside) = (outside.to_string_lossy(), inside.to_string_lossy());
            let starts: Vec<usize> = text
                .rmatch_indices(&*outside)
                .map(|(start, _)| start)
                .collect();
            for start in starts {
                let end = start + outside.len();
                if !text[..start].ends_with(is_in_a_name) && !text[end..].starts_with(is_in_a_name)
                {
                    text.replace_range(start..end, &inside);
                }
            }
        }
        text
    }
}
