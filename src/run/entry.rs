//! The journal entry that the worker writes for a run.

use jiff::Timestamp;

use crate::model::journal::{Account, Entry};
use crate::model::run::{Kind, Run};

/// The entry in the session's own words, as given to the `journal` tool.
pub fn from_account(run: &Run, account: &Account, now: Timestamp) -> Entry {
    from_text(run, account.body(), now)
}

/// A Draft, for a session that wrote no entry: its report, and how the run ended.
pub fn draft(run: &Run, report: &str, now: Timestamp) -> Entry {
    let report = if report.trim().is_empty() {
        "The session left no report."
    } else {
        report.trim()
    };
    let body = format!(
        "{report}\n\nOutcome: {}\n- {}",
        run.standing(),
        run.joined_reasons("\n- ")
    );
    Entry {
        draft: true,
        ..from_text(run, body, now)
    }
}

pub fn from_text(run: &Run, body: String, now: Timestamp) -> Entry {
    let task = (run.kind == Kind::Task).then(|| run.subject.clone());
    Entry {
        task,
        ..Entry::new(&run.id, &run.title, body, now)
    }
}

#[cfg(test)]
mod tests;
