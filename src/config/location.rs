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
    /// Either flag sets both variables aside, so that a flag never gets half of another identity.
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
            Some(path) => expand(&path, &env::current_dir().unwrap_or_default())?,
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

/// Expands `~`, and starts a relative path at `base`.
pub fn expand(path: &Path, base: &Path) -> Result<PathBuf> {
    let full = match path.strip_prefix("~") {
        Ok(rest) => home()?.join(rest),
        Err(_) => base.join(path),
    };
    Ok(full.components().collect())
}

/// As [`expand`], but a bare name is left for `PATH`.
pub fn expand_program(program: &str, base: &Path) -> Result<PathBuf> {
    if program.contains('/') {
        expand(Path::new(program), base)
    } else {
        Ok(program.into())
    }
}
