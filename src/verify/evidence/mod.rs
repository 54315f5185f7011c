//! The evidence for one check on one revision. Pure functions decide which trial to run next and
//! what the trials show. `docs/verdicts.md` gives the same rules in prose.

mod names;

use std::collections::BTreeMap;

use self::names::{Reports, having};
use super::report::{Test, TestReport, TestStatus};
use super::test_files::TestChanges;
use crate::model::check::{CheckResult, Judgement, Proof, TestCounts, Trial};
use crate::model::terms::Check;
use crate::model::text::one_line;

/// The maximum length of any list of names, so that a run's row stays small.
const MAX_NAMED: usize = 50;
const MAX_RUNS_ON_A_TREE: usize = 5;

/// How one run of a check has ended.
#[derive(Debug, Clone)]
pub struct CheckOutcome {
    pub result: Judgement,
    pub detail: String,
    /// The tail of the check's output, if it did not pass.
    pub output: String,
    pub report: Option<TestReport>,
    /// This is the outcome of `setup`, and the check itself did not run.
    pub is_of_setup: bool,
}

impl CheckOutcome {
    pub fn new(result: Judgement, detail: impl Into<String>) -> Self {
        Self {
            result,
            detail: detail.into(),
            output: String::new(),
            report: None,
            is_of_setup: false,
        }
    }

    pub fn has_passed(&self) -> bool {
        self.result == Judgement::Passed
    }

    pub fn has_failed(&self) -> bool {
        self.result == Judgement::Failed
    }

    /// Explains to a person why the check did not pass.
    pub fn explained(&self) -> String {
        if self.output.is_empty() {
            self.detail.clone()
        } else {
            self.output.trim_end().to_owned()
        }
    }

    /// The result when this run is used as a trial. If `setup` failed, the trial proves nothing.
    fn judgement(&self) -> Judgement {
        if self.is_of_setup {
            Judgement::Unjudged
        } else {
            self.result
        }
    }

    fn failing(&self) -> Vec<String> {
        having(self.report.as_ref(), TestStatus::Failed)
            .take(MAX_NAMED)
            .map(|test| test.name.clone())
            .collect()
    }
}

/// Whether a check looks flaky enough to retry, given its `runs` on one tree: every run had failing
/// tests, no test failed in all of them, and the retry limit is not reached.
pub fn looks_flaky(runs: &[CheckOutcome]) -> bool {
    let failures: Vec<Vec<String>> = runs.iter().map(CheckOutcome::failing).collect();
    let always_fails = |name: &String| failures.iter().all(|names| names.contains(name));
    runs.len() < MAX_RUNS_ON_A_TREE
        && runs.iter().all(CheckOutcome::has_failed)
        && failures.iter().all(|names| !names.is_empty())
        && !failures.iter().flatten().any(always_fails)
}

pub struct CheckEvidence {
    pub first: CheckOutcome,
    pub trials: BTreeMap<Trial, CheckOutcome>,
    /// `None` unless the check is known to run tests, and has passed.
    pub changes: Option<TestChanges>,
    /// The change may have kept the check from running any test.
    pub touches_the_runner: bool,
}

impl CheckEvidence {
    pub fn new(first: CheckOutcome) -> Self {
        Self {
            first,
            trials: BTreeMap::new(),
            changes: None,
            touches_the_runner: false,
        }
    }

    /// The outcome that counts for the revision: the retry if it passed, or else the first run.
    pub fn on_the_revision(&self) -> &CheckOutcome {
        let again = self.trials.get(&Trial::Again);
        again
            .filter(|again| again.has_passed())
            .unwrap_or(&self.first)
    }

    /// Whether the check passed and is known to run tests, so that the change is worth splitting into tests and code.
    pub fn tests_the_change(&self, check: &Check) -> bool {
        let outcome = self.on_the_revision();
        outcome.has_passed() && (outcome.report.is_some() || !check.tests.is_empty())
    }

    /// The outcome that counts for a trial: that of its repeat, if it had one.
    fn last_of(&self, trial: Trial) -> Option<&CheckOutcome> {
        let mut trials = self.trials.iter();
        let repeat = trials.find(|(other, _)| other.repeats() == Some(trial));
        repeat
            .map(|(_, outcome)| outcome)
            .or(self.trials.get(&trial))
    }

    fn with_old_tests(&self) -> Option<&CheckOutcome> {
        self.last_of(Trial::OldTests)
    }

    fn on_the_start(&self) -> Option<&CheckOutcome> {
        let has_only_tests = self
            .changes
            .as_ref()
            .is_some_and(|changes| !changes.touches_code);
        let same_tree = self.with_old_tests().filter(|_| has_only_tests);
        self.last_of(Trial::Before).or(same_tree)
    }

    /// The trial that runs the revision's tests on the start's code. `None` if the change has no code.
    fn trial_without_the_code(&self) -> Option<Trial> {
        let changes = self
            .changes
            .as_ref()
            .filter(|changes| changes.touches_code)?;
        if changes.touches_tests() {
            Some(Trial::Proof)
        } else {
            Some(Trial::Before)
        }
    }

    fn with_new_tests_alone(&self) -> Option<&CheckOutcome> {
        self.last_of(self.trial_without_the_code()?)
    }

    /// The tests that prove nothing, since they have once passed without the change or failed with it.
    fn unreliable_tests(&self) -> impl Iterator<Item = &Test> {
        let trial = self.trial_without_the_code();
        let first_without = trial.and_then(|trial| self.trials.get(&trial));
        let report_without = first_without.and_then(|outcome| outcome.report.as_ref());
        let passed_without = having(report_without, TestStatus::Passed);
        let failed_with = having(self.first.report.as_ref(), TestStatus::Failed);
        passed_without.chain(failed_with)
    }

    fn reports(&self) -> Reports<'_> {
        fn of(outcome: Option<&CheckOutcome>) -> Option<&TestReport> {
            outcome?.report.as_ref()
        }
        let revision = of(Some(self.on_the_revision()));
        let touches_tests = self
            .changes
            .as_ref()
            .is_some_and(TestChanges::touches_tests);
        Reports {
            revision,
            start: of(self.on_the_start()),
            old_tests: if touches_tests {
                of(self.with_old_tests())
            } else {
                revision
            },
            new_tests_alone: of(self.with_new_tests_alone()),
        }
    }

    /// The next trial to run. The order is chosen so that each tree differs least from the previous one.
    pub fn next_trial(&self, check: &Check) -> Option<Trial> {
        let order = [
            Trial::Again,
            Trial::OldTests,
            Trial::OldTestsAgain,
            Trial::Before,
            Trial::BeforeAgain,
            Trial::Proof,
            Trial::ProofAgain,
        ];
        let is_due =
            |trial: &Trial| !self.trials.contains_key(trial) && self.is_wanted(*trial, check);
        order.into_iter().find(is_due)
    }

    pub fn has_dropped_tests(&self) -> bool {
        let tests = self.conclude("").tests;
        tests.is_some_and(|tests| tests.dropped_count > 0)
    }

    /// Records that the worker cannot run the remaining trials. A passing check then stays in doubt.
    pub fn abandon_trials(&mut self, failure: CheckOutcome) {
        let trial = if self.on_the_revision().has_passed() {
            Trial::OldTests
        } else {
            Trial::Before
        };
        self.trials.entry(trial).or_insert(failure);
    }

    fn is_wanted(&self, trial: Trial, check: &Check) -> bool {
        let outcome = self.on_the_revision();
        let has_failed =
            |trial| self.trials.get(&trial).map(CheckOutcome::judgement) == Some(Judgement::Failed);
        let has_names = outcome.report.is_some();
        let changes = self.changes.as_ref();
        match trial {
            Trial::Again => self.first.has_failed(),
            // Even a file that is only added can switch other tests off.
            Trial::OldTests => changes.is_some_and(|changes| {
                !changes.old_files.is_empty() || (has_names && changes.touches_tests())
            }),
            Trial::OldTestsAgain => has_failed(Trial::OldTests),
            Trial::Before if self.on_the_start().is_some() => false,
            Trial::Before if !outcome.has_passed() => outcome.has_failed(),
            Trial::Before => {
                has_names
                    || check.report.is_some()
                    || self.touches_the_runner
                    || has_failed(Trial::Proof)
            }
            Trial::BeforeAgain => has_failed(Trial::Before),
            Trial::Proof => changes.is_some_and(|changes| {
                let may_prove = changes.writes_a_test || self.reports().has_new_tests();
                changes.touches_code && changes.touches_tests() && may_prove
            }),
            // A new test is meant to fail there, so repeating that would cost most tasks a further run.
            Trial::ProofAgain => {
                has_failed(Trial::Proof) && self.reports().do_new_tests_fail_an_old_one()
            }
        }
    }

    pub fn conclude(&self, name: &str) -> CheckResult {
        let outcome = self.on_the_revision();
        let mut result = CheckResult::new(name, outcome.result, outcome.detail.clone());
        result.flaky = self.first.has_failed() && outcome.has_passed();
        result.failing = self.first.failing();
        result.failed_before = match self.on_the_start().map(CheckOutcome::judgement) {
            Some(Judgement::Failed) => Some(true),
            Some(Judgement::Passed) => Some(false),
            Some(Judgement::Unjudged) | None => None,
        };
        // If `setup` fails on the start too, the change is not at fault and no session could repair it.
        if outcome.is_of_setup && self.on_the_start().is_some_and(|start| start.is_of_setup) {
            result.result = Judgement::Unjudged;
        }
        for (trial, outcome) in &self.trials {
            let ending = match outcome.judgement() {
                Judgement::Passed => "it passes".to_owned(),
                Judgement::Failed => outcome.detail.clone(),
                Judgement::Unjudged => format!("it could not be judged: {}", outcome.detail),
            };
            result
                .trials
                .push(one_line(&format!("{}, {ending}", trial.worded()), 400));
        }

        let reports = self.reports();
        let mut tests = reports.counts();
        if outcome.has_passed() {
            let no_changes = TestChanges::default();
            let changes = self.changes.as_ref().unwrap_or(&no_changes);
            (tests.dropped, tests.dropped_count) = first_names(reports.dropped(&changes.sources));
            self.judge_old_tests(changes, &mut result, &mut tests);
            self.judge_proof(changes, &mut result, &mut tests);
        } else {
            (tests.broken, _) = first_names(reports.broken(reports.revision));
        }
        result.tests = (reports.revision.is_some() || tests.dropped_count > 0).then_some(tests);
        result
    }

    fn judge_old_tests(
        &self,
        changes: &TestChanges,
        result: &mut CheckResult,
        tests: &mut TestCounts,
    ) {
        let Some(outcome) = self
            .with_old_tests()
            .filter(|outcome| !outcome.has_passed())
        else {
            return;
        };
        if outcome.judgement() == Judgement::Unjudged {
            result.doubt = Some(one_line(&outcome.detail, 200));
            return;
        }
        let reports = self.reports();
        let mut failing = reports.failing_old_tests();
        let is_explained = if failing.is_empty() {
            // The old tests did not even load, for example because their module has moved.
            reports.revision.is_some() && changes.sources.has_only_moved_or_added()
        } else {
            let dropped = reports.dropped(&changes.sources);
            failing = names::without(failing, dropped.into_iter());
            failing.is_empty()
        };
        (tests.broken, _) = first_names(reports.broken(reports.old_tests));
        if !is_explained {
            (tests.rewritten, _) = first_names(failing);
            let files = if changes.old_files.is_empty() {
                &changes.new_files
            } else {
                &changes.old_files
            };
            result.rewritten = files
                .iter()
                .take(MAX_NAMED)
                .map(|path| one_line(path, 200))
                .collect();
        }
    }

    fn judge_proof(&self, changes: &TestChanges, result: &mut CheckResult, tests: &mut TestCounts) {
        let Some(outcome) = self.with_new_tests_alone() else {
            return;
        };
        let reports = self.reports();
        let has_start_passed = result.failed_before == Some(false);
        match outcome.judgement() {
            Judgement::Unjudged => {}
            Judgement::Passed => {
                let is_only_moved =
                    reports.revision.is_some() && reports.added(&changes.sources).is_empty();
                let has_a_new_test = changes.touches_tests() && !is_only_moved;
                result.proof = has_a_new_test.then_some(Proof::Vacuous);
            }
            Judgement::Failed if reports.revision.is_some() => {
                let fixed = reports.fixed(has_start_passed, &changes.sources);
                let fixed = names::without(fixed, self.unreliable_tests());
                (tests.fixed, tests.fixed_count) = first_names(fixed);
                result.proof = (tests.fixed_count > 0).then_some(Proof::Proven);
            }
            Judgement::Failed => result.proof = has_start_passed.then_some(Proof::Proven),
        }
    }
}

/// The first `MAX_NAMED` names, and the total count.
fn first_names(tests: Vec<&Test>) -> (Vec<String>, usize) {
    let names = tests.iter().take(MAX_NAMED).map(|test| test.name.clone());
    (names.collect(), tests.len())
}

#[cfg(test)]
pub mod simulation;
