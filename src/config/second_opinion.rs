//! The `second_opinion:` block of an org or a workplace.

use schemars::JsonSchema;
use serde::Deserialize;

use super::yaml::{Amount, Filled, Switch};
use crate::model::terms::SecondOpinion;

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
