//! A finished run in one plain line, and how closely a person should look at it.

use super::record::{CheckResult, Judgement, OpinionState, Proof, Record};
use super::run::{Flag, Outcome, Run};
use super::text::{counted, some_of};

/// What needs the most comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Care {
    /// It failed or is flagged.
    Close,
    /// Its tests prove nothing, or the second opinion has remarks.
    Some,
    Usual,
}

/// The line has words of its own for these.
const WORDED: [Flag; 3] = [Flag::CheckFailed, Flag::TestsRewritten, Flag::Objection];

pub fn care(run: &Run) -> Care {
    let proves_little = |check: &CheckResult| {
        check.proof == Some(Proof::Vacuous) || check.failed_before == Some(true)
    };
    if run.outcome != Some(Outcome::Succeeded) || !run.flags.is_empty() {
        Care::Close
    } else if run.record.checks.iter().any(proves_little) || !run.record.findings.is_empty() {
        Care::Some
    } else {
        Care::Usual
    }
}

/// Empty while the run has no outcome, and if it never started.
pub fn line(run: &Run) -> String {
    let record = &run.record;
    let mut parts = Vec::new();
    match run.outcome {
        None | Some(Outcome::NotStarted) => return String::new(),
        Some(Outcome::Succeeded) => {}
        Some(outcome) => parts.push(format!("the session ended as {outcome}")),
    }
    if record
        .change
        .as_ref()
        .is_some_and(|change| change.stat.files == 0)
    {
        parts.push("nothing changed".to_owned());
    }
    if record.checks.is_empty() {
        parts.push("no check ran".to_owned());
    }
    parts.extend(record.checks.iter().flat_map(of_check));
    parts.extend(of_opinion(record));
    let others = run.flags.iter().filter(|flag| !WORDED.contains(flag));
    let others: Vec<String> = others.map(Flag::to_string).collect();
    if !others.is_empty() {
        parts.push(format!("flagged {}", others.join(", ")));
    }
    parts.join("; ")
}

fn of_check(check: &CheckResult) -> Vec<String> {
    let result = match (check.result, check.failed_before) {
        (Judgement::Passed, _) => "passed",
        (Judgement::Unjudged, _) => "could not be judged",
        (Judgement::Failed, None) => "failed",
        (Judgement::Failed, Some(true)) => "failed, as before the change",
        (Judgement::Failed, Some(false)) => "failed, and passed before the change",
    };
    let mut parts = vec![format!("{} {result}", check.name)];
    parts.extend(check.proof.map(|proof| match proof {
        Proof::Proven if check.failed_before == Some(true) => {
            "it failed before the change, with or without the new test".to_owned()
        }
        Proof::Proven => "the new test fails without the change".to_owned(),
        Proof::Vacuous => "the new test passes without the change too".to_owned(),
    }));
    if !check.rewritten.is_empty() {
        parts.push(format!(
            "the tests that were in {} now fail",
            some_of(&check.rewritten)
        ));
    }
    parts
}

fn of_opinion(record: &Record) -> Option<String> {
    let objections = record
        .findings
        .iter()
        .filter(|finding| finding.blocking)
        .count();
    let mut words = match (record.second_opinion.as_ref()?.state, objections) {
        (OpinionState::Given, 0) => "no objections".to_owned(),
        (OpinionState::Given, _) => counted(objections, "objection"),
        (OpinionState::Failed | OpinionState::Outdated, 0) => "no second opinion".to_owned(),
        (OpinionState::Failed, _) => format!(
            "{}, and the second opinion is unfinished",
            counted(objections, "objection")
        ),
        (OpinionState::Outdated, _) => format!(
            "{} not known to be mended",
            counted(objections, "objection")
        ),
    };
    if record.findings.len() > objections {
        words += &format!(
            ", {}",
            counted(record.findings.len() - objections, "remark")
        );
    }
    Some(words)
}
