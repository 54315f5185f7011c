//! The operator's files, parsed into typed values, and the places that they name.

mod file;
pub mod location;
mod lock;
pub mod settings;
pub mod state;
pub mod text_file;
pub mod variables;
pub mod workplace;
mod yaml;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

pub use self::file::load;
use self::settings::Settings;
use self::state::StateDir;
use crate::model::error::bad_input;

/// The config file with its defaults applied and its paths made absolute.
#[derive(Debug)]
pub struct Config {
    pub path: PathBuf,
    pub identity: Option<String>,
    pub root: PathBuf,
    pub state: StateDir,
    /// A bare name is looked up on `PATH` at each spawn.
    pub claude_bin: PathBuf,
    pub claude_config_dir: Option<PathBuf>,
    pub recall_timeout: Duration,
    pub env: BTreeMap<String, String>,
    /// Never empty.
    pub orgs: Vec<Org>,
}

#[derive(Debug)]
pub struct Org {
    pub name: String,
    pub tracker: TrackerKind,
    /// Why this tracker was chosen, for `doctor`.
    pub tracker_reason: String,
    /// The org's `recall_argv`, else `<agent_ctx_bin> recall`.
    pub recall_argv: Option<Vec<String>>,
    pub task: Settings,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum TrackerKind {
    Local,
}

impl Config {
    pub fn find_org(&self, name: &str) -> Option<&Org> {
        self.orgs.iter().find(|org| org.name.eq_ignore_ascii_case(name))
    }

    /// The org that `--org` names, or the only one.
    pub fn org(&self, name: Option<&str>) -> Result<&Org> {
        let names = || self.orgs.iter().map(|org| org.name.as_str()).collect::<Vec<_>>().join(", ");
        match (name, self.orgs.as_slice()) {
            (None, [only]) => Ok(only),
            (None, _) => Err(bad_input!("there are several orgs; pick one with --org: {}", names())),
            (Some(name), _) => self
                .find_org(name)
                .ok_or_else(|| bad_input!("{} has no org `{name}`; it has: {}", self.path.display(), names())),
        }
    }

    /// The org that `--org` names, or all of them.
    pub fn orgs(&self, name: Option<&str>) -> Result<Vec<&Org>> {
        match name {
            Some(_) => Ok(vec![self.org(name)?]),
            None => Ok(self.orgs.iter().collect()),
        }
    }
}
