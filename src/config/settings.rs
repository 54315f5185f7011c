//! The settings of one session.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;

use super::location::expand;
use super::yaml::{Amount, Count, Filled, Word};

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "camelCase", ascii_case_insensitive)]
pub enum PermissionMode {
    AcceptEdits,
    Auto,
    BypassPermissions,
    Default,
    DontAsk,
    Manual,
    Plan,
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub model: Option<String>,
    pub allowed_tools: Vec<String>,
    pub add_dirs: Vec<PathBuf>,
    pub permission_mode: PermissionMode,
    pub max_turns: u32,
    pub max_budget_usd: Option<f64>,
    pub timeout: Duration,
    pub tool_timeout: Duration,
    pub stall: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: None,
            allowed_tools: Vec::new(),
            add_dirs: Vec::new(),
            permission_mode: PermissionMode::AcceptEdits,
            max_turns: 100,
            max_budget_usd: None,
            timeout: Duration::from_mins(120),
            tool_timeout: Duration::from_mins(30),
            stall: Duration::from_mins(15),
        }
    }
}

/// A `task:` block as it is written.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SettingsFile {
    pub model: Option<Filled>,
    pub allowed_tools: Option<Vec<Filled>>,
    pub add_dirs: Option<Vec<Filled>>,
    pub permission_mode: Option<Word<PermissionMode>>,
    pub max_turns: Option<Count<1>>,
    pub max_budget_usd: Option<Amount>,
    pub timeout_minutes: Option<Amount>,
    pub tool_timeout_minutes: Option<Amount>,
    pub stall_minutes: Option<Amount>,
}

impl SettingsFile {
    /// These keys laid over `below`, one by one. A list replaces the list below it.
    pub fn over(self, below: Settings, base: &Path) -> Result<Settings> {
        let add_dirs = match self.add_dirs {
            Some(dirs) => dirs.iter().map(|dir| expand(Path::new(&dir.0), base)).collect::<Result<_>>()?,
            None => below.add_dirs,
        };
        Ok(Settings {
            model: self.model.map(|model| model.0).or(below.model),
            allowed_tools: self
                .allowed_tools
                .map_or(below.allowed_tools, |tools| tools.into_iter().map(|tool| tool.0).collect()),
            add_dirs,
            permission_mode: self.permission_mode.map_or(below.permission_mode, |mode| mode.0),
            max_turns: self.max_turns.map_or(below.max_turns, |turns| turns.0),
            max_budget_usd: self.max_budget_usd.map(|usd| usd.0).or(below.max_budget_usd),
            timeout: self.timeout_minutes.map_or(below.timeout, Amount::minutes),
            tool_timeout: self.tool_timeout_minutes.map_or(below.tool_timeout, Amount::minutes),
            stall: self.stall_minutes.map_or(below.stall, Amount::minutes),
        })
    }
}
