//! A one-line verdict on a finished run, and how closely a person should review it.

use super::check::{CheckResult, Judgement, Proof};
use super::record::{OpinionState, Record};
use super::run::{Flag, Outcome, Run};
use super::text::counted;

/// How much attention a run needs from its reviewer. The most urgent level sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Care {
    /// The run did not succeed, or is flagged.
    Close,
    /// Its tests prove nothing or are flaky, or the second opinion has remarks.
    Some,
    Usual,
}

/// The flags that the verdict describes with phrases of their own, instead of listing them by name.
const FLAGS_WITH_OWN_PHRASE: [Flag; 4] = [
    Flag::CheckFailed,
    Flag::TestsDropped,
    Flag::TestsRewritten,
    Flag::Objection,
];

pub fn care(run: &Run) -> Care {
    let proves_little = |check: &CheckResult| {
        let is_proven = check.tests.is_some() && check.proof == Some(Proof::Proven);
        check.flaky
            || check.proof == Some(Proof::Vacuous)
            || (check.failed_before == Some(true) && !is_proven)
    };
    if run.outcome != Some(Outcome::Succeeded) || !run.flags.is_empty() {
        Care::Close
    } else if run.record.checks.iter().any(proves_little) || !run.record.findings.is_empty() {
        Care::Some
    } else {
        Care::Usual
    }
}

/// The run's verdict. Empty if the run has no outcome yet, or never started.
pub fn line(run: &Run) -> String {
    let record = &run.record;
    let mut parts = Vec::new();
    match run.outcome {
        None | Some(Outcome::NotStarted) => return String::new(),
        Some(Outcome::Succeeded) => {}
        Some(outcome) => parts.push(format!("the session ended as {outcome}")),
    }
    if run.plan.is_planning {
        parts.push(match record.proposals.len() {
            0 => "a plan with no steps yet".to_owned(),
            steps => format!("a plan of {}", counted(steps, "step")),
        });
    } else {
        if record
            .change
            .as_ref()
            .is_some_and(|change| change.stat.files == 0)
        {
            parts.push("nothing changed".to_owned());
        }
        parts.extend(of_checks(&record.checks));
    }
    parts.extend(of_opinion(record));
    let others = run
        .flags
        .iter()
        .filter(|flag| !FLAGS_WITH_OWN_PHRASE.contains(flag));
    let others: Vec<String> = others.map(Flag::to_string).collect();
    if !others.is_empty() {
        parts.push(format!("flagged {}", others.join(", ")));
    }
    parts.join("; ")
}

pub fn of_checks(checks: &[CheckResult]) -> Vec<String> {
    let mut phrases: Vec<String> = checks.iter().flat_map(CheckResult::phrases).collect();
    let has_passed = |check: &CheckResult| check.result == Judgement::Passed;
    if checks.is_empty() {
        phrases.push("no check ran".to_owned());
    } else if checks
        .iter()
        .all(|check| has_passed(check) && check.tests.is_none())
    {
        phrases.push("could not count tests".to_owned());
    }
    phrases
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
        (OpinionState::Outdated, _) => {
            format!("{} not known to be fixed", counted(objections, "objection"))
        }
    };
    if record.findings.len() > objections {
        words += &format!(
            ", {}",
            counted(record.findings.len() - objections, "remark")
        );
    }
    Some(words)
}
