//! The `task:` block, the same keys in a job file, and the `second_opinion:` block.

use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::location::expand;
use super::yaml::{Amount, Count, Filled, Switch, Word};
use crate::model::settings::{PermissionMode, Settings};
use crate::model::terms::SecondOpinion;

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
    /// The turns that a run may take, over all of its attempts.
    #[schemars(extend("default" = 100))]
    pub max_turns: Option<Count<1>>,
    /// For one run. The CLI checks it after each reply, so a session can overshoot.
    pub max_budget_usd: Option<Amount>,
    /// Running time, without time spent waiting.
    #[schemars(extend("default" = 120))]
    pub timeout_minutes: Option<Amount>,
    /// How long one Bash call may take.
    #[schemars(extend("default" = 30))]
    pub tool_timeout_minutes: Option<Amount>,
    /// How long a session may be silent before it is interrupted and resumed.
    #[schemars(extend("default" = 15))]
    pub stall_minutes: Option<Amount>,
}

impl SettingsFile {
    /// Overrides `below` with each key that is set. Lists are replaced, not merged.
    pub fn over(self, below: Settings, base: &Path) -> Result<Settings> {
        let add_dirs = match self.add_dirs {
            Some(dirs) => dirs
                .iter()
                .map(|dir| expand(Path::new(&dir.0), base))
                .collect::<Result<_>>()?,
            None => below.add_dirs,
        };
        Ok(Settings {
            model: self.model.map(|model| model.0).or(below.model),
            allowed_tools: self.allowed_tools.map_or(below.allowed_tools, |tools| {
                tools.into_iter().map(|tool| tool.0).collect()
            }),
            add_dirs,
            permission_mode: self
                .permission_mode
                .map_or(below.permission_mode, |mode| mode.0),
            max_turns: self.max_turns.map_or(below.max_turns, |turns| turns.0),
            max_budget_usd: self
                .max_budget_usd
                .map(|usd| usd.0)
                .or(below.max_budget_usd),
            timeout: self.timeout_minutes.map_or(below.timeout, Amount::minutes),
            tool_timeout: self
                .tool_timeout_minutes
                .map_or(below.tool_timeout, Amount::minutes),
            stall: self.stall_minutes.map_or(below.stall, Amount::minutes),
        })
    }
}

/// A fresh session that reads a task's work once its checks have passed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "second_opinion")]
pub(super) struct SecondOpinionFile {
    /// `false` turns the org's second opinion off for a workplace.
    #[schemars(extend("default" = true))]
    enabled: Option<Switch>,
    /// The model that reads the work. Unset: the task's.
    model: Option<Filled>,
    /// For each reading. It also counts towards the task's own.
    max_budget_usd: Option<Amount>,
}

impl SecondOpinionFile {
    /// Overrides `below` with each key that is set. Returns `None` for `enabled: false`.
    pub fn over(self, below: Option<SecondOpinion>) -> Option<SecondOpinion> {
        let below = below.unwrap_or_default();
        let is_enabled = self.enabled.is_none_or(|enabled| enabled.0);
        is_enabled.then(|| SecondOpinion {
            model: self.model.map(|model| model.0).or(below.model),
            max_budget_usd: self
                .max_budget_usd
                .map(|usd| usd.0)
                .or(below.max_budget_usd),
        })
    }
}
