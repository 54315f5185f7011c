//! The tasks whose pull requests are open, as far as the store knows. They are in Review, but wait for no decision.

use anyhow::Result;
use serde::Serialize;

use super::item::{Item, ItemKind};
use crate::config::Org;
use crate::model::change::Change;
use crate::model::ids::TaskId;
use crate::model::pull_request::{CiCheck, Comment, Exchange, PullRequest, PullState};
use crate::model::run::Kind;
use crate::model::task::Stage;
use crate::model::text::shell_word;
use crate::store::Store;

const MAX_IN_REVIEW: u32 = 1000;

#[derive(Debug, Serialize)]
pub struct Proposed {
    pub id: TaskId,
    pub org: String,
    pub title: String,
    pub pull_requests: Vec<ShownPullRequest>,
}

/// A pull request, as the JSON of commands has it.
#[derive(Debug, Serialize)]
pub struct ShownPullRequest {
    pub number: Option<u64>,
    pub url: Option<String>,
    /// Its URL or, if it has none, its branch.
    #[serde(skip)]
    pub name: String,
    pub state: PullState,
    pub branch: String,
    pub base: String,
    pub summary: String,
    pub rounds: u32,
    pub needs_a_person: Option<String>,
    pub checks: Vec<CiCheck>,
    pub open_comments: Vec<Comment>,
    pub answers: Vec<Exchange>,
}

impl ShownPullRequest {
    pub fn of(pull: &PullRequest) -> Self {
        let status = pull.status.as_ref();
        let state_of_branch = if pull.has_ended {
            PullState::Merged
        } else {
            PullState::Open
        };
        Self {
            number: status.map(|status| status.number),
            url: status.map(|status| status.url.clone()),
            name: pull.name(),
            state: status.map_or(state_of_branch, |status| status.state),
            branch: pull.route.head.name.clone(),
            base: pull.route.base.name.clone(),
            summary: pull.summary(),
            rounds: pull.rounds,
            needs_a_person: pull.needs_a_person.clone(),
            checks: status
                .map(|status| status.ci.checks.clone())
                .unwrap_or_default(),
            open_comments: pull.open_comments().cloned().collect(),
            answers: pull.exchanges.clone(),
        }
    }
}

pub async fn list(store: &Store, org: &Org) -> Result<Vec<Proposed>> {
    let changes = store.proposed_changes(&org.name).await?;
    if changes.is_empty() {
        return Ok(Vec::new());
    }
    let in_review = store
        .known_tasks(&org.name, Stage::Review, MAX_IN_REVIEW)
        .await?;
    let listed = |change: &Change| {
        let task = in_review.iter().find(|task| task.id == *change.task())?;
        Some(Proposed {
            id: task.id.clone(),
            org: org.name.clone(),
            title: task.title.clone(),
            pull_requests: change
                .pull_requests()
                .iter()
                .map(ShownPullRequest::of)
                .collect(),
        })
    };
    Ok(changes.iter().filter_map(listed).collect())
}

impl Proposed {
    /// Its one inbox item, if any of its pull requests needs a person.
    pub fn item(&self) -> Option<Item> {
        let worded = |pull: &ShownPullRequest| {
            Some(format!("{}: {}", pull.name, pull.needs_a_person.as_ref()?))
        };
        let reasons: Vec<String> = self.pull_requests.iter().filter_map(worded).collect();
        let next = format!("task show {}", shell_word(&self.id));
        (!reasons.is_empty()).then(|| Item {
            title: self.title.clone(),
            run_kind: Some(Kind::Task),
            ..Item::new(
                ItemKind::PullRequest,
                &self.org,
                &self.id,
                reasons.join(". "),
                &next,
            )
        })
    }
}
