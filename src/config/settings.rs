//! The settings of one session.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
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

/// The settings of a session.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "task")]
pub(super) struct SettingsFile {
    /// Unset: the CLI's, which varies with the login.
    pub model: Option<Filled>,
    /// Tools or rules that need no approval, such as `Bash` or `Bash(cargo test:*)`.
    #[schemars(extend("default" = []))]
    pub allowed_tools: Option<Vec<Filled>>,
    /// Further folders that the session may use.
    #[schemars(extend("default" = []))]
    pub add_dirs: Option<Vec<Filled>>,
    /// The CLI's permission mode.
    #[schemars(extend("default" = "acceptEdits"))]
    pub permission_mode: Option<Word<PermissionMode>>,
    /// Over all of a run's attempts.
    #[schemars(extend("default" = 100))]
    pub max_turns: Option<Count<1>>,
    /// For one run. The CLI checks it after each reply, so a session can overshoot.
    pub max_budget_usd: Option<Amount>,
    /// Running time, without time spent waiting.
    #[schemars(extend("default" = 120))]
    pub timeout_minutes: Option<Amount>,
    /// For one Bash call.
    #[schemars(extend("default" = 30))]
    pub tool_timeout_minutes: Option<Amount>,
    /// How long a session may be silent before it is interrupted and resumed.
    #[schemars(extend("default" = 15))]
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
