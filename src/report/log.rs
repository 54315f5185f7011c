//! The parts of a run's log, for `logs` and the board.

use anyhow::{Result, ensure};

use crate::claude::folder::RunFolder;
use crate::claude::readable::describe;
use crate::model::run::{Kind, Run};
use crate::process::folder::ChildFolder;
use crate::process::lines::{LineChunk, plain};

/// The output of one of a run's processes.
pub struct LogPart {
    pub role: LogRole,
    pub heading: Option<String>,
    pub child: ChildFolder,
    /// Whether the output is plain text rather than a session's events.
    pub is_command: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LogRole {
    Precheck,
    Setup,
    Attempt,
    /// Holds the check's index among the run's checks.
    Check(usize),
    Trial,
}

/// Fails if the run's folder has been pruned.
pub fn require_folder(run: &Run, folder: &RunFolder) -> Result<()> {
    ensure!(
        run.attempts.count == 0 || folder.path().exists(),
        "the files of run {} are gone from {}",
        run.short_id(),
        folder.path().display()
    );
    Ok(())
}

/// The log parts that precede the checks (precheck, setup and attempts), as far as they have started.
pub fn of_work(run: &Run, folder: &RunFolder) -> Vec<LogPart> {
    let mut parts = Vec::new();
    // A job that has not started has nothing to show but its precheck.
    if run.kind == Kind::Job && run.attempts.count == 0 {
        parts.push(LogPart {
            role: LogRole::Precheck,
            heading: None,
            child: folder.precheck(),
            is_command: true,
        });
    }
    parts.extend(LogPart::if_begun(
        LogRole::Setup,
        "setup".to_owned(),
        folder.setup(),
    ));
    let is_a_readers = |number| run.attempts.of_readers.contains_key(&number);
    for number in 1..=run.attempts.count {
        let heading = match (is_a_readers(number - 1), is_a_readers(number)) {
            (false, true) => Some("second opinion".to_owned()),
            (true, false) => Some("the session, resumed".to_owned()),
            _ => None,
        };
        parts.push(LogPart {
            role: LogRole::Attempt,
            heading,
            child: folder.attempt(number),
            is_command: run.is_command(),
        });
    }
    parts
}

/// The log parts of the git hooks, the checks and their trials. After a repair, these show the latest execution.
pub fn of_checks(run: &Run, folder: &RunFolder) -> Vec<LogPart> {
    let checks = &run.plan.terms.checks;
    let mut parts = Vec::from_iter(LogPart::if_begun(
        LogRole::Trial,
        "git hooks".to_owned(),
        folder.hooks(),
    ));
    for (index, check) in checks.iter().enumerate() {
        let heading = match run.record.checks.get(index) {
            Some(ended) => format!("check {}, {}", check.name, ended.result),
            None => format!("check {}", check.name),
        };
        parts.extend(LogPart::if_begun(
            LogRole::Check(index),
            heading,
            folder.check(index),
        ));
    }
    for (index, trial) in run.plan.terms.possible_trials() {
        let heading = format!("check {}, {}", checks[index].name, trial.worded());
        parts.extend(LogPart::if_begun(
            LogRole::Trial,
            heading,
            folder.trial(index, trial),
        ));
    }
    parts
}

impl LogPart {
    fn if_begun(role: LogRole, heading: String, child: ChildFolder) -> Option<Self> {
        child.stdout().exists().then_some(Self {
            role,
            heading: Some(heading),
            child,
            is_command: true,
        })
    }

    pub fn heading_line(&self) -> Option<String> {
        self.heading.as_ref().map(|heading| format!("-- {heading}"))
    }

    pub fn stdout_lines(&self, piece: &LineChunk<'_>) -> Vec<String> {
        if self.is_command {
            vec![text(piece)]
        } else if piece.whole {
            describe(piece.bytes)
        } else {
            vec![format!(
                "-- {} bytes of an overlong line",
                piece.bytes.len()
            )]
        }
    }
}

pub fn stderr_line(piece: &LineChunk<'_>) -> String {
    format!("stderr: {}", text(piece))
}

pub fn text(piece: &LineChunk<'_>) -> String {
    plain(piece.bytes).trim_end().to_owned()
}
