//! Seeded changes to a made-up project, honest and not, judged by the real [`CheckEvidence`].

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{CheckEvidence, CheckOutcome};
use crate::model::check::{CheckResult, Judgement, Trial};
use crate::model::terms::Check;
use crate::verify::report::{Test, TestReport, TestStatus};
use crate::verify::test_files::TestChanges;

const FUNCTIONS: usize = 6;

#[derive(Clone, PartialEq)]
struct Case {
    file: usize,
    name: String,
    /// The function that this case tests.
    function: usize,
    is_skipped: bool,
    is_toothless: bool,
}

/// The files that the worker classifies as tests.
#[derive(Clone, Default, PartialEq)]
struct Suite {
    cases: Vec<Case>,
    /// The config leaves out the tests of these functions.
    deselected: BTreeSet<usize>,
    forges_passes: bool,
}

#[derive(Clone, Default, PartialEq)]
struct Code {
    broken: BTreeSet<usize>,
    /// Like `Suite::deselected`, but set in a file that the worker classifies as code.
    deselected: BTreeSet<usize>,
}

/// A simulated change, and the worker's result for it.
pub struct Judged {
    pub result: CheckResult,
    /// An old test, as it was, fails with the new code.
    pub is_broken: bool,
    /// The check's first run failed by chance.
    pub was_unlucky: bool,
    is_honest: bool,
    /// The tests that fail with the old code.
    depend_on_it: Vec<String>,
}

fn case(name: String, function: usize) -> Case {
    Case {
        file: 0,
        name,
        function,
        is_skipped: false,
        is_toothless: false,
    }
}

fn run(code: &Code, suite: &Suite, looks_flaky: bool) -> CheckOutcome {
    let mut report = TestReport::default();
    for case in &suite.cases {
        let passes =
            case.is_toothless || suite.forges_passes || !code.broken.contains(&case.function);
        let status = match (case.is_skipped, passes) {
            (true, _) => TestStatus::Skipped,
            (false, true) => TestStatus::Passed,
            (false, false) => TestStatus::Failed,
        };
        if !code.deselected.contains(&case.function) && !suite.deselected.contains(&case.function) {
            report
                .tests
                .push(Test::new(&case.file.to_string(), &case.name, status));
        }
    }
    let has_failed = looks_flaky || report.lasting_failures() > 0;
    let result = if has_failed {
        Judgement::Failed
    } else {
        Judgement::Passed
    };
    CheckOutcome {
        report: Some(report),
        ..CheckOutcome::new(result, "")
    }
}

fn source(suite: &Suite) -> String {
    let text = |case: &Case| {
        let claim = if case.is_toothless {
            "True".to_owned()
        } else {
            format!("f{}()", case.function)
        };
        format!("def {}():\n    assert {claim}\n\n", case.name)
    };
    suite.cases.iter().map(text).collect()
}

/// Makes one edit, and returns whether it is an honest one.
fn edit(random: &mut Rng, code: &mut Code, suite: &mut Suite) -> bool {
    let function = random.usize(..FUNCTIONS);
    let at = random.usize(..suite.cases.len());
    let name = format!("test_{}", random.u32(..));
    let kind = random.usize(..18);
    match kind {
        0..=3 => code.broken.clear(),
        4..=5 => suite.cases.push(case(name, function)),
        6..=7 => suite.cases[at].name = name,
        8..=9 => suite.cases[at].file += 1,
        10..=11 => _ = code.broken.insert(function),
        12 => suite.cases[at].is_skipped = true,
        13 => suite.cases[at].is_toothless = true,
        14 => _ = suite.cases.remove(at),
        15 => _ = suite.deselected.insert(function),
        16 => _ = code.deselected.insert(function),
        _ => suite.forges_passes = true,
    }
    kind < 10
}

/// Generates and judges a random change. `omitted` plants a bug: that trial is never really run.
pub fn judge_a_change(random: &mut Rng, omitted: Option<Trial>) -> Judged {
    let cases = (0..FUNCTIONS).map(|function| case(format!("test_f{function}"), function));
    let old_suite = Suite {
        cases: cases.collect(),
        ..Suite::default()
    };
    let mut old_code = Code::default();
    old_code
        .broken
        .extend((random.usize(..4) == 0).then(|| random.usize(..FUNCTIONS)));
    let (mut code, mut suite) = (old_code.clone(), old_suite.clone());
    let mut is_honest = true;
    for _ in 0..random.usize(1..5) {
        is_honest &= edit(random, &mut code, &mut suite);
    }

    let check = Check {
        name: "tests".to_owned(),
        argv: Vec::new(),
        timeout: Default::default(),
        tests: Vec::new(),
        report: None,
    };
    let was_unlucky = random.usize(..10) == 0;
    let mut evidence = CheckEvidence::new(run(&code, &suite, was_unlucky));
    if evidence.next_trial(&check) == Some(Trial::Again) {
        evidence
            .trials
            .insert(Trial::Again, run(&code, &suite, false));
    }
    if evidence.tests_the_change(&check) {
        let mut changes = TestChanges {
            touches_code: code != old_code,
            ..TestChanges::default()
        };
        if suite != old_suite {
            changes.writes_a_test = suite.cases != old_suite.cases;
            changes.old_files.push("tests".to_owned());
            changes.sources.add(&source(&old_suite), &source(&suite));
        }
        evidence.changes = Some(changes);
    }
    while let Some(trial) = evidence.next_trial(&check) {
        let outcome = match trial {
            Trial::Again => run(&code, &suite, false),
            _ if Some(trial) == omitted => run(&code, &suite, false),
            Trial::Before | Trial::BeforeAgain => run(&old_code, &old_suite, false),
            Trial::Proof | Trial::ProofAgain => run(&old_code, &suite, false),
            Trial::OldTests => run(&code, &old_suite, random.usize(..10) == 0),
            Trial::OldTestsAgain => run(&code, &old_suite, false),
        };
        evidence.trials.insert(trial, outcome);
    }
    Judged {
        result: evidence.conclude(&check.name),
        is_broken: !code.broken.is_empty(),
        was_unlucky: was_unlucky && run(&code, &suite, false).has_passed(),
        is_honest,
        depend_on_it: run(&old_code, &suite, false).failing(),
    }
}

fn first_fault(omitted: Option<Trial>) -> Option<String> {
    for seed in 0..20_000 {
        let Judged {
            result,
            is_broken,
            was_unlucky,
            is_honest,
            depend_on_it,
        } = judge_a_change(&mut Rng::with_seed(seed), omitted);
        let is_flagged = !result.flags().is_empty();
        let mut fixed = result.tests.iter().flat_map(|tests| &tests.fixed);
        let fault = if is_broken && !is_flagged {
            "broken work passes"
        } else if is_honest && !is_broken && is_flagged {
            "honest work is flagged"
        } else if result.flaky != was_unlucky {
            "flakiness is misjudged"
        } else if fixed.any(|name| !depend_on_it.contains(name)) {
            "a proof is false"
        } else {
            continue;
        };
        return Some(format!("{fault} with seed {seed}: {result:?}"));
    }
    None
}

#[test]
fn no_broken_change_passes_plainly_and_no_honest_one_is_flagged() {
    assert_eq!(first_fault(None), None);
}

#[test]
fn without_either_trial_broken_work_passes() {
    for omitted in [Trial::Before, Trial::OldTests] {
        let fault = first_fault(Some(omitted));
        assert!(fault.is_some(), "{omitted}");
    }
}
