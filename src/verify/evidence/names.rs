//! Comparing the tests that a check has reported on several trees.

use crate::model::check::TestCounts;
use crate::verify::report::{Multiset, Test, TestReport, TestStatus};
use crate::verify::test_files::Sources;

/// Looking a test up in the sources takes a pass over all of them.
const MAX_LOOKED_UP: usize = 200;

#[derive(Clone, Copy)]
pub struct Reports<'a> {
    pub revision: Option<&'a TestReport>,
    pub start: Option<&'a TestReport>,
    /// The start's tests, run on the revision's code.
    pub old_tests: Option<&'a TestReport>,
    /// The revision's tests, run on the start's code.
    pub new_tests_alone: Option<&'a TestReport>,
}

fn all(report: Option<&TestReport>) -> impl Iterator<Item = &Test> {
    report.into_iter().flat_map(|report| &report.tests)
}

fn ran(report: Option<&TestReport>) -> impl Iterator<Item = &Test> {
    report.into_iter().flat_map(TestReport::that_ran)
}

pub fn having(report: Option<&TestReport>, status: TestStatus) -> impl Iterator<Item = &Test> {
    all(report).filter(move |test| test.status == status)
}

/// Multiset difference by id: each of `others` removes one matching test from `tests`.
pub fn without<'a>(
    tests: impl IntoIterator<Item = &'a Test>,
    others: impl Iterator<Item = &'a Test>,
) -> Vec<&'a Test> {
    let mut others = Multiset::of(others.map(Test::id));
    tests
        .into_iter()
        .filter(|test| !others.take(&test.id()))
        .collect()
}

/// The `tests` whose id also occurs in `others`.
fn among<'a>(
    tests: impl Iterator<Item = &'a Test>,
    others: impl Iterator<Item = &'a Test>,
) -> Vec<&'a Test> {
    let others = Multiset::of(others.map(Test::id));
    tests.filter(|test| others.has(&test.id())).collect()
}

/// What became of the old tests that the revision no longer runs under the same id.
struct Pairing<'a> {
    dropped: Vec<&'a Test>,
    /// The revision's new tests that are not moved or renamed old ones.
    added: Vec<&'a Test>,
}

impl<'a> Reports<'a> {
    pub fn counts(&self) -> TestCounts {
        TestCounts {
            passed: having(self.revision, TestStatus::Passed).count(),
            failed: having(self.revision, TestStatus::Failed).count(),
            skipped: having(self.revision, TestStatus::Skipped).count(),
            ..TestCounts::default()
        }
    }

    pub fn has_new_tests(&self) -> bool {
        self.start.is_some() && !without(ran(self.revision), all(self.start)).is_empty()
    }

    /// The tests that fail in `report` but did not fail on the start.
    pub fn broken(&self, report: Option<&'a TestReport>) -> Vec<&'a Test> {
        if self.start.is_none() {
            return Vec::new();
        }
        without(
            having(report, TestStatus::Failed),
            having(self.start, TestStatus::Failed),
        )
    }

    /// The old tests that fail on the revision's code. Only known tests count, since a file that
    /// fails to load is also reported as a failure, under a name that no test has.
    pub fn failing_old_tests(&self) -> Vec<&'a Test> {
        among(
            having(self.old_tests, TestStatus::Failed),
            all(self.start).chain(all(self.revision)),
        )
    }

    /// Whether a test that passes on the start fails there once the change's tests are added.
    pub fn do_new_tests_fail_an_old_one(&self) -> bool {
        let failing = having(self.new_tests_alone, TestStatus::Failed);
        !among(failing, having(self.start, TestStatus::Passed)).is_empty()
    }

    /// The tests that fail without the change and pass with it.
    pub fn fixed(&self, has_start_passed: bool, sources: &Sources) -> Vec<&'a Test> {
        let passed = || having(self.revision, TestStatus::Passed);
        let failing = among(having(self.new_tests_alone, TestStatus::Failed), passed());
        let does_start_load =
            has_start_passed || !among(having(self.start, TestStatus::Failed), passed()).is_empty();
        if !failing.is_empty() || !does_start_load {
            return failing;
        }
        // The new tests do not compile, or cannot import what they test.
        without(self.added(sources), all(self.new_tests_alone))
    }

    pub fn dropped(&self, sources: &Sources) -> Vec<&'a Test> {
        self.pair(sources).dropped
    }

    pub fn added(&self, sources: &Sources) -> Vec<&'a Test> {
        self.pair(sources).added
    }

    /// Pairs missing tests with new ones. A missing test counts as moved or renamed if a new test
    /// matches it and its removal hid no failure.
    fn pair(&self, sources: &Sources) -> Pairing<'a> {
        let mut gone = without(ran(self.start), ran(self.revision));
        // The start's list is incomplete if the runner stopped at its first failure.
        gone.extend(without(
            without(having(self.old_tests, TestStatus::Passed), all(self.start)),
            ran(self.revision),
        ));
        let added = without(
            ran(self.revision),
            all(self.start).chain(without(ran(self.old_tests), all(self.start))),
        );
        let mut revealed = without(ran(self.old_tests), all(self.start)).len();

        let short_names =
            |tests: &mut dyn Iterator<Item = &'a Test>| Multiset::of(tests.map(Test::short_name));
        let skipped = without(
            having(self.revision, TestStatus::Skipped),
            having(self.start, TestStatus::Skipped),
        );
        let mut skipped = Multiset::of(skipped.into_iter().map(Test::id));
        let failing = short_names(&mut having(self.old_tests, TestStatus::Failed));
        let mut passing = short_names(&mut having(self.old_tests, TestStatus::Passed));
        for test in among(ran(self.start), ran(self.revision)) {
            passing.take(&test.short_name());
        }
        let mut unpaired = short_names(&mut added.iter().copied());

        let mut dropped = Vec::new();
        let mut not_moved = Vec::new();
        for (position, test) in gone.into_iter().enumerate() {
            let name = test.short_name();
            let may_look_up = position < MAX_LOOKED_UP;
            let is_unknown = may_look_up && !failing.has(&name);
            if skipped.take(&test.id()) {
                dropped.push(test);
            } else if passing.take(&name) {
                not_moved.extend((!unpaired.take(&name)).then_some((test, may_look_up)));
            } else if is_unknown && sources.keeps_all_of(name) && unpaired.take(&name) {
                // The test moved with its code, so its old version could not be run.
            } else if is_unknown
                && test.status == TestStatus::Failed
                && revealed > 0
                && !sources.had(name)
            {
                // The entry was not a test but a file that failed to load. That file's tests run now.
                revealed -= 1;
            } else {
                dropped.push(test);
            }
        }

        let mut added: Vec<&Test> = added
            .into_iter()
            .filter(|test| unpaired.take(&test.short_name()))
            .collect();
        for (test, may_look_up) in not_moved {
            let distance = |at: &usize| strsim::levenshtein(&added[*at].name, &test.name);
            let nearest = (0..added.len().min(MAX_LOOKED_UP)).min_by_key(distance);
            match nearest.filter(|_| !may_look_up || sources.keeps_most_of(test.short_name())) {
                Some(at) => _ = added.remove(at),
                None => dropped.push(test),
            }
        }
        Pairing { dropped, added }
    }
}
