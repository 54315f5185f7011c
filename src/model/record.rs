//! What a reviewer may want to know of a run, beyond its outcome.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::change::{Outlook, Stat};
use super::check::CheckResult;
use super::cost::Cost;
use super::finding::Finding;
use super::object_id::ObjectId;
use super::traffic::Traffic;

/// It is stored as one JSON column, since no query looks inside.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub worktree: Option<PathBuf>,
    /// The start of the session's own account.
    pub summary: Option<String>,
    pub not_covered: Vec<String>,
    pub question: Option<String>,
    pub claims: Vec<Claim>,
    pub checks: Vec<CheckResult>,
    pub repairs: u32,
    pub second_opinion: Option<Opinion>,
    /// That opinion's, the blocking ones first.
    pub findings: Vec<Finding>,
    /// `None` where no diff was recorded.
    pub diff: Option<DiffStat>,
    /// The task's whole change, as this run left it.
    pub change: Option<ChangeReport>,
    pub denied_tools: BTreeSet<String>,
    /// What the guard refused or warned of.
    pub refusals: Vec<String>,
    pub guard: BTreeMap<String, Tally>,
    /// Each rule that was broken and each check that failed at any time, as `rule NAME` or `check
    /// NAME`.
    pub tripped: BTreeSet<String>,
    /// The steers and signals that reached the session while it ran.
    pub steered: Vec<String>,
    /// If it ran in a sandbox.
    pub hosts: Option<Traffic>,
}

/// A command that the session says it verified its work with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub command: String,
    /// Why the session's own tool calls do not bear it out. `None` if they do.
    pub doubt: Option<String>,
}

/// The last second opinion on a run's work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Opinion {
    pub state: OpinionState,
    /// Of all of the run's readings. It is a part of the run's.
    pub cost: Option<Cost>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OpinionState {
    Given,
    /// Its session did not read to the end.
    Failed,
    /// The author has worked on since, and that was not read.
    Outdated,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DiffStat {
    pub files: usize,
    pub added: usize,
    pub removed: usize,
    /// The first of the files, for memory.
    pub paths: Vec<String>,
    /// The first of the files that were uncommitted before the run, and how many there were.
    pub inherited: Vec<String>,
    pub inherited_count: usize,
    /// Changed, and not in the patch: very large files, and nested repositories.
    pub left_out: Vec<String>,
    /// The first of the ignored files that were written in a worktree, and how many there are.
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
    /// In the task's workplace.
    pub branch: Option<String>,
    pub base: Option<ObjectId>,
    /// The tasks whose changes lie between the base and this one.
    pub on: Vec<String>,
    pub outlook: Outlook,
}

/// One rule's verdicts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub upheld: u64,
    pub broken: u64,
    pub warned: u64,
    pub unjudged: u64,
}
