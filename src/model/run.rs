//! A run: one execution of a task or job.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::{Uuid, Version};

use super::attempts::Attempts;
use super::change::{Cause, Change};
use super::check::CheckResult;
use super::cost::Cost;
use super::external_failure::ExternalFailure;
use super::outbox::Outbox;
use super::plan::Plan;
use super::record::Record;
use super::terms::GitVerb;
use super::text::clip;
use crate::model::ids::{ClaimKey, TaskId};
use crate::model::plan::Want;

/// Where a run stands. Each phase is stored before the action that it announces is carried out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    /// The run's row exists and locks its task or job. The tracker is untouched. A job's precheck runs in this phase.
    Reserved,
    /// The task is being moved to In progress. No process has started.
    Claimed,
    /// A keeper has been, or is about to be, started.
    Running,
    /// The session was cut short, and is to be resumed. No process is alive.
    Waiting,
    /// The process is gone; outcome and cost are stored.
    Exited,
    /// The journal has been searched, and the worker has decided what it must write there.
    Verified,
    /// The journal entry is dealt with. The task is being handed back.
    Journaled,
    /// No tracker write is pending, and the lock is released.
    Closed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed,
    MaxTurns,
    MaxBudget,
    TimedOut,
    /// The session went silent, and did so again on each resume.
    Stalled,
    Cancelled,
    /// The process vanished and left no result.
    Lost,
    /// No work was done, so the task goes back to Ready.
    NotStarted,
}

/// Something that a reviewer should know, whatever the outcome.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Flag {
    Backfilled,
    ToolsDenied,
    NeedsHuman,
    EvidenceMissing,
    Unwitnessed,
    CheckFailed,
    Unjudged,
    BoundaryCrossed,
    ConflictsLeft,
    TestsDropped,
    TestsRewritten,
    Objection,
    Moved,
    Undelivered,
    HookFailed,
    Secret,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Task,
    Job,
}

/// The explanation of a run's outcome or of one of its flags. It serializes to JSON as its text alone.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Reason {
    /// The flag that it explains, if any.
    #[serde(skip)]
    pub flag: Option<Flag>,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Run {
    /// Also the CLI's session id.
    pub id: String,
    /// Identifies the task or job in the same way on every worker. At most one open run has a given key.
    #[serde(skip)]
    pub claim_key: ClaimKey,
    /// The host and folder that the run uses exclusively while it is under way.
    #[serde(skip)]
    pub checkout: Option<String>,
    /// `None` outside a fleet.
    pub worker: Option<String>,
    pub org: String,
    pub kind: Kind,
    pub subject: String,
    pub title: String,
    pub workplace: PathBuf,
    pub phase: Phase,
    pub outcome: Option<Outcome>,
    pub flags: BTreeSet<Flag>,
    pub reasons: Vec<Reason>,
    /// `None` means that the cost is unknown, not that the run was free.
    pub cost: Option<Cost>,
    pub model: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    #[serde(flatten)]
    pub record: Record,
    #[serde(skip)]
    pub plan: Plan,
    #[serde(skip)]
    pub attempts: Attempts,
    #[serde(skip)]
    pub outbox: Outbox,
    /// Counts the row's writes, so that a write from a stale copy is refused.
    #[serde(skip)]
    pub revision: u32,
}

impl Run {
    pub fn new(
        id: String,
        org: &str,
        kind: Kind,
        subject: &str,
        title: &str,
        now: Timestamp,
    ) -> Self {
        Self {
            id,
            claim_key: ClaimKey::default(),
            checkout: None,
            worker: None,
            org: org.to_owned(),
            kind,
            subject: subject.to_owned(),
            title: title.to_owned(),
            workplace: PathBuf::new(),
            phase: Phase::Reserved,
            outcome: None,
            flags: BTreeSet::new(),
            reasons: Vec::new(),
            cost: None,
            model: None,
            started_at: now,
            ended_at: None,
            record: Record::default(),
            plan: Plan::default(),
            attempts: Attempts::default(),
            outbox: Outbox::default(),
            revision: 0,
        }
    }

    pub fn short_id(&self) -> &str {
        clip(&self.id, 8)
    }

    /// What a person calls the run's task or job, such as `task 4`.
    pub fn name(&self) -> String {
        format!("{} {}", self.kind, self.subject)
    }

    /// The folder in which the run's processes work.
    pub fn folder(&self) -> &Path {
        self.record.worktree.as_deref().unwrap_or(&self.workplace)
    }

    /// The run's own folder, followed by every other folder that its session is given.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        let given = self.given_folders().map(PathBuf::as_path);
        [self.folder()].into_iter().chain(given)
    }

    /// The folders that the session is given besides the run's own.
    pub fn given_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.plan
            .further_workplaces
            .iter()
            .chain(&self.plan.settings.add_dirs)
    }

    /// Whether the run may still have a process running: its session or its checks.
    pub fn is_under_way(&self) -> bool {
        self.phase < Phase::Exited || (self.phase == Phase::Exited && !self.attempts.inspected)
    }

    /// The name that the run's git commands record in reflogs. `None` if the run may commit, since git
    /// would use the name for the committer too.
    pub fn git_signature(&self) -> Option<String> {
        let may_commit = self.plan.terms.guard.allow_git.contains(&GitVerb::Commit);
        (!may_commit).then(|| format!("agent-worker run {}", self.short_id()))
    }

    /// The CLI's id for the session of the attempt with this number.
    pub fn session_of(&self, attempt: u32) -> String {
        match self.attempts.of_readers.get(&attempt) {
            Some(round) => readers_session(&self.id, *round),
            None => self.id.clone(),
        }
    }

    /// The CLI's id for the session of the next attempt.
    pub fn next_session(&self) -> String {
        match self.attempts.consultation {
            Some(_) => readers_session(&self.id, self.record.repairs),
            None => self.id.clone(),
        }
    }

    /// Whether the author's session would be resumed if there were something to fix.
    pub fn may_be_repaired(&self) -> bool {
        self.outcome == Some(Outcome::Succeeded)
            && self.record.repairs < self.plan.terms.repair_rounds
    }

    pub fn want(&self) -> Want {
        if self.plan.is_planning {
            return Want::PlanningSession;
        }
        self.plan.work.want()
    }

    pub fn is_command(&self) -> bool {
        self.plan.work.is_command()
    }

    pub fn has_a_session(&self) -> bool {
        self.plan.work.has_a_session()
    }

    /// The id of the task, for a task's run.
    pub fn task(&self) -> TaskId {
        self.subject.as_str().into()
    }

    pub fn is_of_task(&self, org: &str, id: &TaskId) -> bool {
        self.kind == Kind::Task && self.org == org && self.subject == **id
    }

    pub fn flag(&mut self, flag: Flag, text: String) {
        self.flags.insert(flag);
        self.add_reason(Reason {
            flag: Some(flag),
            text,
        });
    }

    /// Brings the run up to date with `change`. Drops the results that concern an older revision than
    /// the newest, and applies the results of any later `task check`.
    pub fn as_of(mut self, change: &Change) -> Self {
        let has_no_revision = self.record.change.is_none() && !change.was_made_by(&Cause::Amend);
        if !has_no_revision && !change.was_made_by(&Cause::Run(self.id.clone())) {
            self.replace_checks(&[]);
            self.record.findings.clear();
            self.record.second_opinion = None;
            self.record.change = None;
            self.unflag(&[Flag::Objection, Flag::ConflictsLeft]);
        }
        if let Some(results) = change.checks_by_hand() {
            self.replace_checks(results);
        }
        self.unflag(&[Flag::HookFailed, Flag::Secret]);
        if let Some(warning) = change.secrets_warning() {
            self.flag(Flag::Secret, warning);
        }
        if let Some(refusal) = change.hook_refusal() {
            self.flag(Flag::HookFailed, refusal.to_owned());
        }
        self
    }

    fn replace_checks(&mut self, results: &[CheckResult]) {
        let old = std::mem::replace(&mut self.record.checks, results.to_vec());
        self.unflag(&[Flag::CheckFailed, Flag::TestsDropped, Flag::TestsRewritten]);
        // A run can be `Unjudged` for reasons other than checks, so remove only the reasons that the old checks gave.
        for (flag, text) in old.iter().flat_map(CheckResult::flags) {
            self.reasons.retain(|reason| reason.text != text);
            if self.reasons.iter().all(|reason| reason.flag != Some(flag)) {
                self.flags.remove(&flag);
            }
        }
        for (flag, text) in results.iter().flat_map(CheckResult::flags) {
            self.flag(flag, text);
        }
    }

    fn unflag(&mut self, flags: &[Flag]) {
        self.flags.retain(|flag| !flags.contains(flag));
        self.reasons
            .retain(|reason| reason.flag.is_none_or(|flag| !flags.contains(&flag)));
    }

    /// Adds a reason that explains no flag.
    pub fn remark(&mut self, text: String) {
        self.add_reason(Reason { flag: None, text });
    }

    /// Skips duplicates, so that a limit which is hit every hour for days cannot grow the row.
    fn add_reason(&mut self, reason: Reason) {
        if !self.reasons.contains(&reason) {
            self.reasons.push(reason);
        }
    }

    pub fn joined_reasons(&self, separator: &str) -> String {
        let texts: Vec<&str> = self
            .reasons
            .iter()
            .map(|reason| reason.text.as_str())
            .collect();
        texts.join(separator)
    }

    /// Why the run needs a person, the main cause first. What only happened on the way, such as a usage limit that has
    /// lifted since, comes last or not at all.
    pub fn trouble(&self) -> String {
        let (of_flags, remarks): (Vec<_>, Vec<_>) = self
            .reasons
            .iter()
            .partition(|reason| reason.flag.is_some());
        let causes = remarks.into_iter().rev().filter(|_| self.failed());
        let texts: Vec<&str> = causes.chain(of_flags).map(|reason| &*reason.text).collect();
        if texts.is_empty() {
            return self.explained();
        }
        texts.join("; ")
    }

    /// Whether the run failed. It did not if it was cancelled or never started because a person moved the task.
    pub fn failed(&self) -> bool {
        match self.outcome {
            None | Some(Outcome::Succeeded) => false,
            Some(Outcome::NotStarted | Outcome::Cancelled) => !self.flags.contains(&Flag::Moved),
            Some(_) => true,
        }
    }

    /// The cost, such as `$0.42`. `None` if the run had no session, or only its tokens are known.
    pub fn dollars(&self) -> Option<String> {
        Some(format!("${:.2}", self.cost?.usd?))
    }

    /// The outcome, or the phase while there is none, with any flags.
    pub fn standing(&self) -> String {
        let state = self
            .outcome
            .map_or_else(|| self.phase.to_string(), |outcome| outcome.to_string());
        let flags: Vec<_> = self.flags.iter().map(Flag::to_string).collect();
        match self.outcome {
            _ if flags.is_empty() => state,
            // That the session ended normally does not make work that fails its checks a success.
            Some(Outcome::Succeeded) => format!("flagged ({})", flags.join(", ")),
            _ => format!("{state} ({})", flags.join(", ")),
        }
    }

    /// The text of `standing`, followed by the reasons.
    pub fn explained(&self) -> String {
        if self.reasons.is_empty() {
            self.standing()
        } else {
            format!("{}: {}", self.standing(), self.joined_reasons("; "))
        }
    }
}

/// The id of the reader's session, which differs for each `round`. Only readers' sessions have UUID version 8.
fn readers_session(run_id: &str, round: u32) -> String {
    let own = Uuid::try_parse(run_id).unwrap_or_default().as_u128() ^ u128::from(round);
    uuid::Builder::from_u128(own)
        .with_version(Version::Custom)
        .into_uuid()
        .to_string()
}

/// Whether the session with this id gave a second opinion.
pub fn is_a_readers_session(id: Uuid) -> bool {
    id.get_version() == Some(Version::Custom)
}

/// How an attempt ended.
#[derive(Debug, Clone, PartialEq)]
pub struct AttemptResult {
    pub outcome: Outcome,
    pub reason: Option<String>,
    /// Set where the task is not to blame. It overrides the outcome.
    pub external_failure: Option<ExternalFailure>,
    pub worked: bool,

    pub ran: Duration,
    /// The cost of the whole run so far.
    pub cost: Option<Cost>,
    pub model: Option<String>,
    pub ended_at: Timestamp,
}

impl AttemptResult {
    pub fn new(outcome: Outcome, reason: Option<String>, ended_at: Timestamp) -> Self {
        Self {
            outcome,
            reason,
            external_failure: None,
            worked: false,
            ran: Duration::ZERO,
            cost: None,
            model: None,
            ended_at,
        }
    }

    pub fn failed(reason: String, now: Timestamp) -> Self {
        Self::new(Outcome::Failed, Some(reason), now)
    }

    /// For a run that is cancelled while it has no process.
    pub fn cancelled(now: Timestamp) -> Self {
        Self::new(
            Outcome::Cancelled,
            Some("it was cancelled on request".to_owned()),
            now,
        )
    }

    /// For a run that an external failure keeps from starting.
    pub fn of_external_failure(
        external_failure: ExternalFailure,
        reason: String,
        now: Timestamp,
    ) -> Self {
        Self {
            external_failure: Some(external_failure),
            ..Self::new(Outcome::NotStarted, Some(reason), now)
        }
    }
}
