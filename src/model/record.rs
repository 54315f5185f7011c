//! What a reviewer may want to know of a run, beyond its outcome.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::change::{Outlook, Stat};
use super::check::CheckResult;
use super::cost::Cost;
use super::finding::Finding;
use super::ids::ObjectId;
use super::traffic::Traffic;
use crate::model::ids::TaskId;

/// Stored as one JSON column, since no query looks inside it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub worktree: Option<PathBuf>,
    /// The beginning of the session's own summary.
    pub summary: Option<String>,
    pub not_covered: Vec<String>,
    pub question: Option<String>,
    /// The tasks that the session proposed. For a plan, its steps.
    pub proposals: Vec<ProposedTask>,
    pub claims: Vec<Claim>,
    pub checks: Vec<CheckResult>,
    pub repairs: u32,
    pub second_opinion: Option<Opinion>,
    /// The findings of the second opinion, the blocking ones first.
    pub findings: Vec<Finding>,
    /// `None` where no diff was recorded.
    pub diff: Option<DiffStat>,
    /// The task's whole change, as this run left it.
    pub change: Option<ChangeReport>,
    pub denied_tools: BTreeSet<String>,
    /// What the guard refused or warned of.
    pub refusals: Vec<String>,
    pub guard: BTreeMap<String, Tally>,
    /// Each rule that was broken and each check that failed at any point, as `rule NAME` or `check NAME`.
    pub tripped: BTreeSet<String>,
    /// The steers and signals that reached the session while it ran.
    pub steered: Vec<String>,
    /// The hosts that the run reached or was refused. `None` if it ran without a sandbox.
    pub hosts: Option<Traffic>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProposedTask {
    pub title: String,
    /// `None` until it is filed.
    pub id: Option<TaskId>,
}

impl ProposedTask {
    pub fn worded(&self) -> String {
        match &self.id {
            Some(id) => format!("task {id}, {}", self.title),
            None => format!("{} (not filed)", self.title),
        }
    }
}

impl Record {
    pub fn filed_proposals(&self) -> impl Iterator<Item = &TaskId> {
        self.proposals.iter().flat_map(|proposal| &proposal.id)
    }
}

/// A command that the session says it verified its work with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub command: String,
    /// Why the session's tool calls do not support the claim. `None` if they do.
    pub doubt: Option<String>,
}

/// The last second opinion on a run's work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Opinion {
    pub state: OpinionState,
    /// The cost of all the run's second opinions. It is included in the run's cost.
    pub cost: Option<Cost>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OpinionState {
    Given,
    /// The reader's session did not finish the review.
    Failed,
    /// The author has done more work since, which was not reviewed.
    Outdated,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DiffStat {
    pub files: usize,
    pub added: usize,
    pub removed: usize,
    /// The first few changed files, for the org's memory.
    pub paths: Vec<String>,
    /// The first few files that were uncommitted before the run. `inherited_count` is the total.
    pub inherited: Vec<String>,
    pub inherited_count: usize,
    /// Paths that changed but are not in the patch: very large files and nested repositories.
    pub left_out: Vec<String>,
    /// The first few ignored files that were written in a worktree. `ignored_count` is the total.
    pub ignored: Vec<String>,
    pub ignored_count: usize,
}

impl DiffStat {
    pub fn stat(&self) -> Stat {
        Stat {
            files: self.files,
            added: self.added,
            removed: self.removed,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChangeReport {
    #[serde(flatten)]
    pub stat: Stat,
    /// The id of the revision.
    #[serde(default)]
    pub revision: Option<String>,
    /// The branch that the change started from in the task's workplace.
    pub branch: Option<String>,
    pub base: Option<ObjectId>,
    /// The tasks whose changes lie between the base and this one.
    pub on: Vec<TaskId>,
    pub outlook: Outlook,
}

/// How many times the guard reached each ruling for one rule.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub upheld: u64,
    pub broken: u64,
    pub warned: u64,
    pub unjudged: u64,
}
