//! What a run's sessions have cost so far: the author's, and each that gave a second opinion.

use std::collections::BTreeMap;

use super::context::RunContext;
use crate::claude::install::claude_folder;
use crate::claude::recap::Recap;
use crate::claude::transcript::Transcript;
use crate::model::cost::Cost;
use crate::model::run::Run;
use crate::process::environment::Environment;

/// The run's total cost. `latest` is the recap of its last attempt, which saves reading that output again.
pub fn of_run(context: &RunContext<'_>, run: &Run, latest: &Recap) -> Option<Cost> {
    sum(context, run, 1..=run.attempts.count, Some(latest))
}

pub fn of_readers(context: &RunContext<'_>, run: &Run) -> Option<Cost> {
    sum(context, run, run.attempts.of_readers.keys().copied(), None)
}

pub fn of_session(context: &RunContext<'_>, run: &Run, session: &str) -> Option<Cost> {
    let attempts = (1..=run.attempts.count).filter(|number| run.session_of(*number) == session);
    sum(context, run, attempts, None)
}

/// Sums the attempts by session, since each session reports its own running total.
fn sum(
    context: &RunContext<'_>,
    run: &Run,
    attempts: impl Iterator<Item = u32>,
    latest: Option<&Recap>,
) -> Option<Cost> {
    let mut reports: BTreeMap<String, Vec<Option<Cost>>> = BTreeMap::new();
    for number in attempts {
        let report = match latest.filter(|_| number == run.attempts.count) {
            Some(latest) => latest.cost,
            None => Recap::of(&context.folder.attempt(number)).cost,
        };
        reports
            .entry(run.session_of(number))
            .or_default()
            .push(report);
    }
    let costs = reports.iter().filter_map(|(session, reports)| {
        Cost::of_session(reports, || {
            let folder = claude_folder(&Environment::new(context.config()));
            let transcript = folder.and_then(|folder| Transcript::find(&folder, session));
            transcript.map(Transcript::usage).unwrap_or_default()
        })
    });
    costs.reduce(Cost::with_another_session)
}
