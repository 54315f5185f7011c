//! The settings of one session.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "camelCase")]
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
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
