//! What has become of a task, where its stage does not say.

use maud::{Markup, html};
use serde::Deserialize;

use super::parts::stage_pill;
use crate::model::change::State;
use crate::model::task::Stage;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Fate {
    Accepted,
    Rejected,
    /// Done, with neither an accept nor a reject.
    Closed,
    Proposed,
}

impl Fate {
    pub const ALL: [Self; 4] = [Self::Accepted, Self::Rejected, Self::Closed, Self::Proposed];

    /// `change` is the state of the task's newest change.
    pub fn of(stage: Stage, change: Option<State>) -> Option<Self> {
        match (stage, change) {
            (Stage::Done, Some(State::Accepted)) => Some(Self::Accepted),
            (Stage::Done, Some(State::Rejected)) => Some(Self::Rejected),
            (Stage::Done, _) => Some(Self::Closed),
            (Stage::Review, Some(State::Proposed)) => Some(Self::Proposed),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Accepted => "Accepted",
            Self::Rejected => "Rejected",
            Self::Closed => "Closed",
            Self::Proposed => "Waiting to be merged",
        }
    }

    pub fn tone(self) -> &'static str {
        match self {
            Self::Accepted => "good",
            Self::Rejected => "bad",
            Self::Closed => "plain",
            Self::Proposed => "accent",
        }
    }
}

/// A badge for the task's fate or, while it has none, for its stage.
pub fn fate_pill(stage: Stage, fate: Option<Fate>) -> Markup {
    match fate {
        Some(fate) => html! { span.pill.(fate.tone()) { (fate.name()) } },
        None => stage_pill(stage),
    }
}
