//! An inbox item: one thing that needs a person.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::run::{Kind, Run};
use crate::model::text::one_line;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::Display,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ItemKind {
    DaemonDown,
    Hold,
    TrackerFailing,
    OwedWrite,
    UnsettledRun,
    SilentWorker,
    BrokenWorkplace,
    Question,
    FailedRun,
    FlaggedRun,
    PullRequest,
    StrandedTask,
    BlockedTask,
    ParkedTask,
    SkippedTask,
    StarvedTask,
    KeptWorktree,
    FailedJob,
    MissedJob,
    BrokenJob,
    DeadMemory,
    NotifyFailing,
}

impl ItemKind {
    /// The preposition before "task" or "job" in a heading, for kinds whose name has neither word.
    /// Without them, "failed run 3" would read as if 3 were the run's id.
    fn subject_preposition(self) -> Option<&'static str> {
        match self {
            Self::Question => Some("from"),
            Self::FailedRun | Self::FlaggedRun | Self::PullRequest | Self::UnsettledRun => {
                Some("of")
            }
            Self::OwedWrite => Some("for"),
            Self::SilentWorker => Some("on"),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Item {
    pub kind: ItemKind,
    pub org: String,
    pub subject: String,
    pub title: String,
    pub detail: String,
    /// The command to run next.
    pub next: String,
    pub run: Option<String>,
    /// In a fleet, the worker that the item is about.
    pub worker: Option<String>,
    /// The kind of the run that the item is about, if any.
    #[serde(skip)]
    pub run_kind: Option<Kind>,
    /// When the problem began. Set only for problems that often clear up by themselves.
    #[serde(skip)]
    pub failing_since: Option<Timestamp>,
}

impl Item {
    pub fn new(
        kind: ItemKind,
        org: &str,
        subject: &str,
        detail: impl Into<String>,
        next: &str,
    ) -> Self {
        let (org, subject, next) = (
            org.to_owned(),
            subject.to_owned(),
            format!("agent-worker {next}"),
        );
        Self {
            kind,
            org,
            subject,
            title: String::new(),
            detail: detail.into(),
            next,
            run: None,
            worker: None,
            run_kind: None,
            failing_since: None,
        }
    }

    pub(super) fn about(run: &Run, kind: ItemKind, detail: String, next: &str) -> Self {
        let title = if run.kind == Kind::Task {
            run.title.clone()
        } else {
            String::new()
        };
        Self {
            title,
            run: Some(run.id.clone()),
            worker: run.worker.clone(),
            run_kind: Some(run.kind),
            ..Self::new(kind, &run.org, &run.subject, detail, next)
        }
    }

    /// Identifies the problem for as long as it lasts. A job that fails every hour keeps one key.
    pub fn key(&self) -> String {
        // A question that a job repeats keeps one key, but a different question gets a new one.
        if self.kind == ItemKind::Question && self.run_kind == Some(Kind::Job) {
            return format!(
                "{} {} {} {}",
                self.kind,
                self.org,
                self.subject,
                one_line(&self.detail, 200)
            );
        }
        let is_about_a_run = matches!(
            self.kind,
            ItemKind::Question | ItemKind::FailedRun | ItemKind::FlaggedRun
        );
        let run = self
            .run
            .as_deref()
            .filter(|_| is_about_a_run && self.run_kind == Some(Kind::Task));
        format!(
            "{} {} {} {}",
            self.kind,
            self.org,
            self.subject,
            run.unwrap_or_default()
        )
    }

    /// As in `failed run of task 3 "Upgrade the parser"`.
    pub fn heading(&self) -> String {
        let mut words = vec![self.kind.to_string().replace('_', " ")];
        if let Some(preposition) = self.kind.subject_preposition()
            && let Some(noun) = self.run_kind
        {
            words.push(format!("{preposition} {noun}"));
        }
        if !self.subject.is_empty() {
            words.push(self.subject.clone());
        }
        if !self.title.is_empty() {
            words.push(format!("\"{}\"", one_line(&self.title, 72)));
        }
        words.join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_with_no_title_is_still_a_task() {
        let run = Run::new(
            "0123".into(),
            "acme",
            Kind::Task,
            "7",
            "",
            Timestamp::UNIX_EPOCH,
        );
        let item = Item::about(&run, ItemKind::FailedRun, String::new(), "runs");
        assert_eq!(item.heading(), "failed run of task 7");
        assert!(item.key().ends_with("0123"));
    }
}
