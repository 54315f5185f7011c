//! A change: a task's revisions, from its first run until it is accepted or rejected. A task that
//! runs again afterwards gets a new one.
//!
//! Its fields are private, and only [`Change::apply`] alters them.

mod event;
mod outlook;
mod proposal;
mod revision;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::event::{Event, Impossible};
pub use self::outlook::Outlook;
pub use self::revision::*;
use super::check::CheckResult;
use super::ids::ObjectId;
use super::pull_request::PullRequest;
use super::terms::Check;
use super::text::{clip, some_of};
use crate::model::ids::{ChangeId, ClaimKey, TaskId};

pub const TRAILER_KEY: &str = "Agent-Worker-Task";
pub const MAX_MESSAGE_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    id: ChangeId,
    claim_key: ClaimKey,
    task: TaskId,
    /// The index of this change among its task's changes, from 0.
    number: u32,
    began_at: Timestamp,
    /// Whether the task's earlier work was discarded when this change began.
    is_a_restart: bool,
    state: State,
    /// When the change entered its current state. `None` while it is `Open` or `Proposed`.
    closed_at: Option<Timestamp>,
    /// Oldest first. Their numbers count from 1.
    revisions: Vec<Revision>,
    /// The commit message that a session or a person wrote last. It outlives revisions, since it is for the whole change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    /// The text for its pull request that a session wrote last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pull_request_text: Option<String>,
    /// Whether the change lands as one commit, whatever commits its sessions have made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_squashed: bool,
    /// The final report of the last run's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    report: Option<String>,
    /// One for each repository in which the change has been proposed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pull_requests: Vec<PullRequest>,
    /// Whether its pull requests have ended, and the task's tracker does not show that yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_tracker_behind: bool,
    /// The last few accepts that were refused on the board, where the person may not have waited for the answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    refused_accepts: Vec<RefusedAccept>,
    /// What a person has asked the next run to do with this change first.
    rework: Option<Rework>,
    /// The trees on which the checks passed. This field and the next four describe the newest revision only.
    passes: Vec<PassedChecks>,
    /// The results of the last `task check`. They override the results of the revision's run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    checks_by_hand: Option<Vec<CheckResult>>,
    /// Why the git hooks refused the last trial commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hook_refusal: Option<String>,
    /// The landing in each repository. A landing is stored before its branch moves, so only the branch
    /// shows whether it really happened.
    landings: BTreeMap<PathBuf, Landing>,
    /// For each repository whose part has been offered to a fleet, whether it could be shared.
    sharing: BTreeMap<PathBuf, Sharing>,
    /// Whether the change's trees have been dropped from the archive.
    is_pruned: bool,
    /// Counts the row's writes, so that a write from a stale copy is refused.
    version: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    #[default]
    Open,
    /// Pull requests have all of the work, and are neither merged nor closed.
    Proposed,
    /// The task is Done, but nobody has accepted or rejected the work.
    Closed,
    Accepted,
    Rejected,
    /// The change was never accepted, and its task has begun another one.
    Discarded,
}

impl State {
    pub fn is_undecided(self) -> bool {
        matches!(self, Self::Open | Self::Proposed | Self::Closed)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rework {
    /// Rebase the change onto the latest commit of its base.
    Rebase,
    /// Discard the change and start from scratch.
    Fresh,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sharing {
    /// The part's git objects are in the store.
    Shared,
    /// Only the worker that made the part has its objects.
    TooLarge,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RefusedAccept {
    pub at: Timestamp,
    pub reason: String,
}

/// A tree that the checks are known to pass on: the revision's own, or one merged with a branch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct PassedChecks {
    tree: ObjectId,
    checks: Vec<Check>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Landing {
    /// The repository, by host and folder. Empty if the landing was made on a remote.
    pub checkout: String,
    pub branch: String,
    /// If the branch was created for this landing, the branch that it was created from.
    pub forked_from: Option<String>,
    /// The parent of the first landed commit.
    pub parent: ObjectId,
    /// The last landed commit. Equal to `parent` if the branch already contained the part.
    pub commit: ObjectId,
}

impl Change {
    /// A task's first change, which has no revision yet.
    pub fn new(id: ChangeId, task: &TaskId, claim_key: &ClaimKey, now: Timestamp) -> Self {
        Self {
            id,
            claim_key: claim_key.to_owned(),
            task: task.to_owned(),
            began_at: now,
            ..Self::default()
        }
    }

    /// The next change of the same task.
    pub fn successor(&self, id: ChangeId, now: Timestamp) -> Self {
        let is_put_away = self.work().any(|part| !part.is_in_place);
        Self {
            number: self.number + 1,
            is_a_restart: !self.is_accepted() && (self.is_a_restart || is_put_away),
            ..Self::new(id, &self.task, &self.claim_key, now)
        }
    }

    /// The change as it is after its row has been written, with the next version number.
    pub fn stored(&self) -> Self {
        Self {
            version: self.version + 1,
            ..self.clone()
        }
    }

    pub fn id(&self) -> &ChangeId {
        &self.id
    }

    pub fn claim_key(&self) -> &ClaimKey {
        &self.claim_key
    }

    pub fn task(&self) -> &TaskId {
        &self.task
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn version(&self) -> u32 {
        self.version
    }

    pub fn began_at(&self) -> Timestamp {
        self.began_at
    }

    pub fn closed_at(&self) -> Option<Timestamp> {
        self.closed_at
    }

    pub fn is_a_restart(&self) -> bool {
        self.is_a_restart
    }

    pub fn is_pruned(&self) -> bool {
        self.is_pruned
    }

    pub fn rework(&self) -> Option<Rework> {
        self.rework
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn is_accepted(&self) -> bool {
        self.state == State::Accepted
    }

    pub fn is_rejected(&self) -> bool {
        self.state == State::Rejected
    }

    pub fn newest(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    /// The id of the newest revision, such as `1a2b3c4d.3`.
    pub fn revision_id(&self) -> String {
        format!("{}.{}", clip(&self.id, 8), self.revisions.len())
    }

    /// The revision with which the run of this id began.
    pub fn revision_before_run(&self, run: &str) -> Option<&Revision> {
        let by_the_run = Cause::Run(run.to_owned());
        let before = self
            .revisions
            .iter()
            .rfind(|revision| revision.cause != by_the_run);
        before.or(self.revisions.first())
    }

    /// The trees of the part's repository before and after the run with this id. `None` if the run was not one of this
    /// change, or if others' edits came in between.
    pub fn trees_around_run(&self, run: &str, part: &Part) -> Option<(&ObjectId, &ObjectId)> {
        let by_the_run = Cause::Run(run.to_owned());
        let is_by_the_run = |revision: &Revision| revision.cause == by_the_run;
        let part_in = |index: usize| {
            let mut parts = self.revisions[index].parts.iter();
            parts.find(|other| other.origin.top == part.origin.top)
        };
        let before = part_in(
            self.revisions
                .iter()
                .position(is_by_the_run)?
                .checked_sub(1)?,
        )?;
        let after = part_in(self.revisions.iter().rposition(is_by_the_run)?)?;
        (before.start == after.start).then_some((&before.result, &after.result))
    }

    pub fn was_made_by(&self, cause: &Cause) -> bool {
        self.newest()
            .is_some_and(|revision| revision.cause == *cause)
    }

    /// The id of the last run whose work the change holds in full.
    pub fn run(&self) -> Option<&str> {
        self.newest()?.run.as_deref()
    }

    pub fn worker(&self) -> Option<&str> {
        self.newest()?.worker.as_deref()
    }

    pub fn summary(&self) -> &str {
        let mut newest_first = self.revisions.iter().rev();
        newest_first
            .find_map(|revision| revision.summary.as_deref())
            .unwrap_or_default()
    }

    /// The last summary of each run, oldest first.
    pub fn summaries(&self) -> Vec<&str> {
        let by_cause = self.revisions.chunk_by(|one, next| one.cause == next.cause);
        let mut summaries: Vec<&str> = by_cause
            .filter_map(|revisions| revisions.last()?.summary.as_deref())
            .collect();
        summaries.dedup();
        summaries
    }

    /// The message that was written for the next commit.
    pub fn message(&self) -> Option<&str> {
        match self.open_pull_requests().next() {
            Some(pull) => pull.message.as_deref(),
            None => self.message.as_deref(),
        }
    }

    pub fn pull_request_text(&self) -> Option<&str> {
        self.pull_request_text.as_deref()
    }

    pub fn is_squashed(&self) -> bool {
        self.is_squashed
    }

    pub fn report(&self) -> Option<&str> {
        self.report.as_deref()
    }

    /// The report, unless the summary is the same text, as it is if the session wrote no journal entry.
    pub fn report_besides_summary(&self) -> Option<&str> {
        self.report().filter(|report| *report != self.summary())
    }

    /// The parts of the newest revision.
    pub fn parts(&self) -> &[Part] {
        self.newest().map_or(&[], |revision| &revision.parts)
    }

    /// The parts that change something.
    pub fn work(&self) -> impl Iterator<Item = &Part> {
        self.newest().into_iter().flat_map(Revision::work)
    }

    pub fn is_empty(&self) -> bool {
        self.work().next().is_none()
    }

    pub fn own_part(&self) -> Option<&Part> {
        self.newest()?.own_part()
    }

    /// The size of what a person has to review.
    pub fn stat(&self) -> Stat {
        let mut sum = Stat::default();
        for part in self.parts() {
            let (_, stat) = self.to_review(part);
            sum.files += stat.files;
            sum.added += stat.added;
            sum.removed += stat.removed;
        }
        sum
    }

    /// The files that a rebase has left in conflict.
    pub fn conflicts(&self) -> Vec<String> {
        let unmerged = self
            .parts()
            .iter()
            .filter_map(|part| part.unmerged.as_ref());
        unmerged
            .flat_map(|unmerged| unmerged.paths.clone())
            .collect()
    }

    /// If sessions have made commits of their own: a sentence that names them, to go with the change's message.
    pub fn note_on_own_commits(&self) -> Option<String> {
        let commits = self.work().flat_map(|part| &part.commits);
        let subjects = some_of(commits.filter_map(|commit| commit.message.lines().next()));
        (!subjects.is_empty() && !self.is_squashed && !self.has_an_open_pull_request()).then(|| {
            format!("Its own commits keep their messages: {subjects}. This one is for what they leave uncommitted, or if they are squashed.")
        })
    }

    /// Names the files to which the change adds a key, if it does.
    pub fn secrets_warning(&self) -> Option<String> {
        let files = some_of(self.parts().iter().flat_map(|part| &part.secrets));
        (!files.is_empty()).then(|| format!("it adds what looks like a secret key to {files}"))
    }

    /// The commit message trailer that names the change's task.
    pub fn trailer(&self) -> String {
        format!("{TRAILER_KEY}: {}", self.task)
    }

    /// Warnings that the change lacks some of the task's work, or includes other people's edits.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for part in self.parts() {
            if !part.left_out.is_empty() {
                let paths = some_of(&part.left_out);
                warnings.push(format!(
                    "task {} also changed {paths}, which its change does not hold",
                    self.task
                ));
            }
            if !part.mixed.is_empty() {
                let paths = some_of(&part.mixed);
                warnings.push(format!(
                    "the change of task {} also holds others' edits to {paths}",
                    self.task
                ));
            }
        }
        warnings
    }

    /// Whether each of `checks`, as it is now defined, has passed on exactly this tree.
    pub fn has_passed(&self, tree: &ObjectId, checks: &[Check]) -> bool {
        let covers = |pass: &PassedChecks, check: &Check| {
            pass.tree == *tree && pass.checks.iter().any(|passed| passed.argv == check.argv)
        };
        checks
            .iter()
            .all(|check| self.passes.iter().any(|pass| covers(pass, check)))
    }

    pub fn checks_by_hand(&self) -> Option<&[CheckResult]> {
        self.checks_by_hand.as_deref()
    }

    /// Newest first.
    pub fn refused_accepts(&self) -> &[RefusedAccept] {
        &self.refused_accepts
    }

    pub fn hook_refusal(&self) -> Option<&str> {
        self.hook_refusal.as_deref()
    }

    /// Whether it has work, and a landing for each part of that.
    pub fn has_all_landings(&self) -> bool {
        !self.is_empty() && self.work().all(|part| self.landing_of(part).is_some())
    }

    pub fn landing_of(&self, part: &Part) -> Option<&Landing> {
        self.landings.get(&part.origin.top)
    }

    /// Where an accepted change landed: in its workplace or, if it changed nothing there, in another repository.
    pub fn landing(&self) -> Option<&Landing> {
        let first = self.work().find_map(|part| self.landing_of(part));
        first.filter(|_| self.is_accepted())
    }

    /// The branch that a part has landed on, or is to be merged into.
    pub fn destination<'a>(&'a self, part: &'a Part) -> Option<&'a String> {
        match self.landing_of(part) {
            Some(landing) if landing.forked_from.is_none() => Some(&landing.branch),
            _ => part.branch.as_ref(),
        }
    }

    pub fn sharing_of(&self, part: &Part) -> Option<Sharing> {
        self.sharing.get(&part.origin.top).copied()
    }

    pub fn links(&self) -> &[Link] {
        self.newest().map_or(&[], |revision| &revision.links)
    }

    /// The links to the changes that were applied below this one, and that must land before it.
    pub fn stacked_on(&self) -> impl Iterator<Item = &Link> {
        self.links().iter().filter(|link| !link.is_in_base)
    }

    /// A link to this change's newest revision.
    pub fn link(&self, is_in_base: bool) -> Link {
        Link {
            claim_key: self.claim_key.clone(),
            task: self.task.clone(),
            change: self.id.clone(),
            revision: self.revisions.len(),
            is_in_base,
        }
    }

    /// Whether this change was discarded, or its work differs from the revision that `link` points to.
    /// Work on a pull request does not count, since that only adds commits to a branch.
    pub fn has_changed_since_link(&self, link: &Link) -> bool {
        let linked = link
            .revision
            .checked_sub(1)
            .and_then(|index| self.revisions.get(index));
        let then = linked
            .into_iter()
            .flat_map(Revision::work)
            .map(|part| &part.result);
        let now = self.work().map(|part| &part.result);
        self.state == State::Discarded || (self.pull_requests.is_empty() && !then.eq(now))
    }
}
