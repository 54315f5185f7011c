//! A run: one execution of a task or job.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::admission::Want;
use super::cost::Cost;
use super::record::Record;
use super::setback::Setback;
use super::terms::Terms;
use super::text::clip;

/// Where a run stands. Each is stored before the effect that it announces.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    /// The row exists and locks its subject. The tracker is untouched.
    Reserved,
    /// The task is being moved to In progress. No process has started.
    Claimed,
    /// A keeper has been, or is about to be, started.
    Running,
    /// The session was cut short, and is to be resumed. No process is alive.
    Waiting,
    /// The process is gone; outcome and cost are stored.
    Exited,
    /// The journal was searched, and it is settled what the worker owes it.
    Verified,
    /// The journal is in order. The task is being handed back.
    Journaled,
    /// Nothing is owed, and the lock is free.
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
    /// It went silent, and did so again on each resume.
    Stalled,
    Cancelled,
    /// The process vanished and left no result.
    Lost,
    /// No work was done, so the task goes back to Ready.
    NotStarted,
}

/// Something that a reviewer should know, whatever the outcome.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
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
    Moved,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Task,
    Job,
}

/// Something that the worker has to create on the tracker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owed {
    /// The session's own words, left through the `journal` tool.
    Account,
    Draft,
    /// The task that the session proposed at this index.
    Proposal(usize),
    Receipt,
}

impl Owed {
    /// Whether the hand-back waits for it for as long as it takes.
    pub fn is_required(self) -> bool {
        matches!(self, Self::Account | Self::Draft)
    }
}

/// The lifecycle's own bookkeeping. It is stored as one JSON column, since no query looks inside.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// How many keepers were launched. It names the latest one's folder.
    pub attempt: u32,
    /// Whether any attempt called a tool.
    pub worked: bool,
    /// The running time of all attempts.
    pub ran: Duration,
    /// How many of `max_resumes` are used.
    pub resumes: u32,
    pub resume_at: Option<Timestamp>,
    /// Why the next attempt resumes the session. With none, it starts one.
    pub interruption: Option<String>,
    /// What the next attempt is to mend, in place of going on.
    pub repair: Option<String>,
    /// Whether the finished work has been held against the terms.
    pub inspected: bool,
    pub terms: Terms,
    /// When the cost last grew.
    pub spent_at: Option<Timestamp>,
    pub add_dirs: Vec<PathBuf>,
    pub job_file: Option<PathBuf>,
    /// The run is a plain command, with no session and no journal.
    pub command: bool,
    /// Why the job's precheck failed, in which case the job itself never starts.
    pub failed_precheck: Option<String>,
    /// A person has taken the run from its worker, which must leave it alone.
    pub abandoned: bool,
    /// In the order in which they are written.
    pub owed: Vec<Owed>,
    /// How often the first of them was sent.
    pub sends: u32,
    /// When this phase last sent a tracker write whose fate may be unknown.
    pub sent_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Run {
    /// Also the CLI's session id.
    pub id: String,
    /// Names its task or job the same way for every worker. Only one open run has it.
    #[serde(skip)]
    pub claim_key: String,
    /// The host and folder that it keeps to itself while it is under way.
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
    /// Why the outcome and flags are what they are, in words.
    pub reasons: Vec<String>,
    /// `None` is unpriced, which is not the same as free.
    pub cost: Option<Cost>,
    pub model: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    #[serde(flatten)]
    pub record: Record,
    #[serde(skip)]
    pub ledger: Ledger,
    /// Counts the row's writes, so that a write from a stale copy is refused.
    #[serde(skip)]
    pub revision: u32,
}

impl Run {
    pub fn new(id: String, org: &str, kind: Kind, subject: &str, title: &str, now: Timestamp) -> Self {
        Self {
            id,
            claim_key: String::new(),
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
            ledger: Ledger::default(),
            revision: 0,
        }
    }

    pub fn short_id(&self) -> &str {
        clip(&self.id, 8)
    }

    /// Where its processes run.
    pub fn folder(&self) -> &Path {
        self.record.worktree.as_deref().unwrap_or(&self.workplace)
    }

    /// Whether a process of it may yet run: its session, or its checks.
    pub fn is_under_way(&self) -> bool {
        self.phase < Phase::Exited || (self.phase == Phase::Exited && !self.ledger.inspected)
    }

    pub fn want(&self) -> Want {
        match (self.kind, self.ledger.command) {
            (Kind::Task, _) => Want::TaskSession,
            (Kind::Job, false) => Want::JobSession,
            (Kind::Job, true) => Want::Command,
        }
    }

    pub fn is_of_task(&self, org: &str, id: &str) -> bool {
        self.kind == Kind::Task && self.org == org && self.subject == id
    }

    pub fn flag(&mut self, flag: Flag, reason: String) {
        self.flags.insert(flag);
        if !self.reasons.contains(&reason) {
            self.reasons.push(reason);
        }
    }

    /// A task that a person took away is nobody's failure.
    pub fn failed(&self) -> bool {
        match self.outcome {
            None | Some(Outcome::Succeeded) => false,
            Some(Outcome::NotStarted | Outcome::Cancelled) => !self.flags.contains(&Flag::Moved),
            Some(_) => true,
        }
    }

    /// The outcome, or the phase while there is none, with any flags.
    pub fn standing(&self) -> String {
        let state = self.outcome.map_or_else(|| self.phase.to_string(), |outcome| outcome.to_string());
        let flags: Vec<_> = self.flags.iter().map(Flag::to_string).collect();
        if flags.is_empty() { state } else { format!("{state} ({})", flags.join(", ")) }
    }

    /// Its standing, with the reasons.
    pub fn explained(&self) -> String {
        if self.reasons.is_empty() {
            self.standing()
        } else {
            format!("{}: {}", self.standing(), self.reasons.join("; "))
        }
    }
}

/// The judgement on a process that has ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub outcome: Outcome,
    pub reason: Option<String>,
    /// Set where the task is not to blame. It overrides the outcome.
    pub setback: Option<Setback>,
    pub worked: bool,

    pub ran: Duration,
    /// Of the whole run so far.
    pub cost: Option<Cost>,
    pub model: Option<String>,
    pub ended_at: Timestamp,
}

impl Verdict {
    pub fn new(outcome: Outcome, reason: Option<String>, ended_at: Timestamp) -> Self {
        Self { outcome, reason, setback: None, worked: false, ran: Duration::ZERO, cost: None, model: None, ended_at }
    }
}
