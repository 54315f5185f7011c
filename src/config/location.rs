//! Where the config file and the state folder are, and how written paths become absolute.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::yaml::Name;
use crate::model::error::bad_input;

pub const CONFIG_VAR: &str = "AGENT_WORKER_CONFIG";
pub const IDENTITY_VAR: &str = "AGENT_WORKER_IDENTITY";

#[derive(Debug, Clone)]
pub struct Location {
    pub path: PathBuf,
    pub identity: Option<String>,
}

impl Location {
    /// If either flag is given, both environment variables are ignored, so that two identities are never mixed.
    pub fn find(mut path: Option<PathBuf>, mut identity: Option<String>) -> Result<Self> {
        if path.is_none() && identity.is_none() {
            path = env::var_os(CONFIG_VAR)
                .filter(|path| !path.is_empty())
                .map(PathBuf::from);
            identity = env::var(IDENTITY_VAR).ok().filter(|name| !name.is_empty());
        }
        if let Some(name) = &identity {
            Name::try_from(name.clone()).map_err(|cause| bad_input!("bad identity: {cause}"))?;
        }
        let path = match path {
            Some(path) => expand(&path, &env::current_dir().unwrap_or_default())
                .map_err(|error| bad_input!("{error}"))?,
            None => config_home()?.join(format!(
                "agent-worker/{}.yaml",
                identity.as_deref().unwrap_or("config")
            )),
        };
        Ok(Self { path, identity })
    }

    pub fn default_state_dir(&self) -> Result<PathBuf> {
        let name = self.identity.as_ref().map_or_else(
            || "agent-worker".into(),
            |name| format!("agent-worker-{name}"),
        );
        Ok(xdg("XDG_STATE_HOME", ".local/state")?.join(name))
    }
}

pub fn home() -> Result<PathBuf> {
    env::home_dir().ok_or_else(|| bad_input!("cannot tell the home folder; set HOME"))
}

pub fn config_home() -> Result<PathBuf> {
    xdg("XDG_CONFIG_HOME", ".config")
}

fn xdg(variable: &str, in_home: &str) -> Result<PathBuf> {
    match env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
    {
        Some(path) => Ok(path),
        None => Ok(home()?.join(in_home)),
    }
}

/// The ways in which people write their home folder at the start of a path.
const HOME_NAMES: [&str; 3] = ["~", "$HOME", "${HOME}"];

/// The error for a path that only a shell could expand.
#[derive(Debug, thiserror::Error)]
#[error(
    "in `{0}`, only a leading `~` or `$HOME` would be expanded; write the rest of the path out"
)]
struct Unexpanded(String);

/// Expands `~` and `$HOME`, and resolves a relative path against `base`.
pub fn expand(path: &Path, base: &Path) -> Result<PathBuf> {
    let literal: PathBuf = base.join(path).components().collect();
    let written = path.to_string_lossy();
    // Use an existing path literally, even with a `$` in its name, since it may hold somebody's store.
    if !path.starts_with("~") && needs_a_shell(&written) && literal.exists() {
        return Ok(literal);
    }
    let in_home = HOME_NAMES
        .iter()
        .find_map(|name| path.strip_prefix(name).ok());
    let full: PathBuf = match in_home {
        Some(rest) => home()?.join(rest).components().collect(),
        None => literal,
    };
    if needs_a_shell(&in_home.unwrap_or(path).to_string_lossy()) && !full.exists() {
        return Err(Unexpanded(written.into_owned()).into());
    }
    Ok(full)
}

/// Whether `written` refers to a variable, or to another user's home folder.
fn needs_a_shell(written: &str) -> bool {
    let is_a_name =
        |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphabetic() || "_{".contains(c));
    written.starts_with('~') || written.split('$').skip(1).any(is_a_name)
}

/// Adds the file name and line number to an error from [`expand`]. `text` is the content of `file`.
pub(super) fn with_line(error: anyhow::Error, file: &Path, text: &str) -> anyhow::Error {
    let Some(fault) = error.downcast_ref::<Unexpanded>() else {
        return error;
    };
    let line = text.lines().position(|line| line.contains(&fault.0));
    bad_input!("{}:{}: {fault}", file.display(), line.unwrap_or(0) + 1)
}

/// Like [`expand`], but leaves a bare name to be looked up on `PATH`.
pub fn expand_program(program: &str, base: &Path) -> Result<PathBuf> {
    if program.contains('/') {
        expand(Path::new(program), base)
    } else {
        Ok(program.into())
    }
}
