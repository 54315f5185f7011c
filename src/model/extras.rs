//! The settings and attachments that a person gives one task, besides its text.
//!
//! They are kept in the store and never on the tracker, where a stranger or a session could edit them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ids::TaskId;
use super::settings::Settings;
use super::text::counted;

pub const MAX_ATTACHMENTS: usize = 20;
pub const MAX_ATTACHMENT_BYTES: u64 = 10 << 20;

#[derive(Debug, Clone, Default)]
pub struct Extras {
    pub settings: TaskSettings,
    pub attachments: Vec<Attachment>,
    /// An edit cannot change this.
    pub planning: Option<Planning>,
}

/// What a task has to do with a plan.
#[derive(Debug, Clone, PartialEq)]
pub enum Planning {
    /// Its session only reads, and proposes the steps.
    Plan,
    /// It is a step of the plan that this task has made.
    StepOf(TaskId),
}

impl Extras {
    pub fn is_empty(&self) -> bool {
        self.settings == TaskSettings::default()
            && self.attachments.is_empty()
            && self.planning.is_none()
    }
}

#[derive(Debug, Clone)]
pub struct Attachment {
    /// A file's name, with no folder.
    pub name: String,
    pub content: Vec<u8>,
}

/// The settings that one task may override. None of them grants a tool or affects `limits`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskSettings {
    pub model: Option<String>,
    pub max_turns: Option<u32>,
    pub max_budget_usd: Option<f64>,
    pub timeout_minutes: Option<f64>,
    /// The branch that it starts from, in place of the workplace's `base`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
}

impl TaskSettings {
    pub fn apply_to(&self, settings: &mut Settings) {
        settings.model = self.model.clone().or(settings.model.take());
        settings.max_turns = self.max_turns.unwrap_or(settings.max_turns);
        settings.max_budget_usd = self.max_budget_usd.or(settings.max_budget_usd);
        if let Some(minutes) = self.timeout_minutes {
            settings.timeout = Duration::from_secs_f64(minutes * 60.0);
        }
    }

    /// Merges two sets of settings. Each field that `self` leaves unset is taken from `older`.
    pub fn over(self, older: Self) -> Self {
        Self {
            model: self.model.or(older.model),
            max_turns: self.max_turns.or(older.max_turns),
            max_budget_usd: self.max_budget_usd.or(older.max_budget_usd),
            timeout_minutes: self.timeout_minutes.or(older.timeout_minutes),
            base: self.base.or(older.base),
        }
    }

    /// The settings as a comma-separated list. Empty if none is set.
    pub fn worded(&self) -> String {
        let parts = [
            self.model.as_ref().map(|model| format!("model {model}")),
            self.max_turns.map(|turns| counted(turns as usize, "turn")),
            self.max_budget_usd.map(|usd| format!("${usd}")),
            self.timeout_minutes.map(|minutes| format!("{minutes} min")),
            self.base.as_ref().map(|base| format!("from {base}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

/// Validates a model name. The name becomes an argument of the CLI, so it must not look like a flag.
pub fn model_name(text: &str) -> Result<String, &'static str> {
    let is_a_word = text.len() <= 200 && text.chars().all(|c| c.is_ascii_graphic());
    if is_a_word && text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(text.to_owned());
    }
    Err("write one word, such as `haiku` or a model's whole name")
}
