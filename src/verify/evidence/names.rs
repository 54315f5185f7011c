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
    /// On the revision's code.
    pub old_tests: Option<&'a TestReport>,
    /// On the start's code.
    pub new_tests_alone: Option<&'a TestReport>,
}

fn all(report: Option<&TestReport>) -> impl Iterator<Item = &Test> {
    report.into_iter().flat_map(|report| &report.tests)
}

fn ran(report: Option<&TestReport>) -> impl Iterator<Item = &Test> {
    report.into_iter().flat_map(TestReport::that_ran)
}

fn having(report: Option<&TestReport>, status: TestStatus) -> impl Iterator<Item = &Test> {
    all(report).filter(move |test| test.status == status)
}

/// `tests`, less one for each of the `others` with the same id.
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

/// Those of `tests` whose id one of the `others` has.
fn among<'a>(
    tests: impl Iterator<Item = &'a Test>,
    others: impl Iterator<Item = &'a Test>,
) -> Vec<&'a Test> {
    let others = Multiset::of(others.map(Test::id));
    tests.filter(|test| others.has(&test.id())).collect()
}

/// What became of the tests that ran before, and that the revision does not run under the same id.
struct Pairing<'a> {
    dropped: Vec<&'a Test>,
    /// The revision's new tests that stand for none of them.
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

    /// Those that fail in `report`, and did not on the start.
    pub fn broken(&self, report: Option<&'a TestReport>) -> Vec<&'a Test> {
        if self.start.is_none() {
            return Vec::new();
        }
        without(
            having(report, TestStatus::Failed),
            having(self.start, TestStatus::Failed),
        )
    }

    /// A file that cannot be loaded is reported as a failure too, but under no test's name.
    pub fn failing_as_they_were(&self) -> Vec<&'a Test> {
        among(
            having(self.old_tests, TestStatus::Failed),
            all(self.start).chain(all(self.revision)),
        )
    }

    /// Those that fail without the change, and pass with it.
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

    /// A test that is gone was moved or renamed if a new one can stand for it, and it hid no failure.
    fn pair(&self, sources: &Sources) -> Pairing<'a> {
        let mut gone = without(ran(self.start), ran(self.revision));
        // A runner that stops at its first failure has left the start's list short.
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
                // It has moved with its code, and so could not be tried as it was.
            } else if is_unknown
                && test.status == TestStatus::Failed
                && revealed > 0
                && !sources.had(name)
            {
                // It stood for a file that could not be loaded, whose tests run now.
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
