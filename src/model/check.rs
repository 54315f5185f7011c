//! The result of a check on a revision, and the flags and verdict phrases derived from it.

use serde::{Deserialize, Serialize};

use super::run::Flag;
use super::text::{and_more, counted, one_line, some_of};

/// The most test names that a verdict shows in one list.
const MAX_NAMED: usize = 3;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub name: String,
    pub result: Judgement,
    pub detail: String,
    /// `None` if the check reported no individual tests.
    #[serde(default)]
    pub tests: Option<TestCounts>,
    /// The first few tests that failed on the revision, including those that failed only once.
    #[serde(default)]
    pub failing: Vec<String>,
    /// The check failed, and then passed on the same files.
    #[serde(default)]
    pub flaky: bool,
    /// Whether the check fails on the files from before the task. `None` if it was not run there.
    #[serde(default)]
    pub failed_before: Option<bool>,
    /// For a check that passed: whether any test depends on the change.
    #[serde(default)]
    pub proof: Option<Proof>,
    /// A description of how each trial of the check ended.
    #[serde(default)]
    pub trials: Vec<String>,
    /// The files in which the change touches tests, if the check fails with the old versions of those tests.
    #[serde(default)]
    pub rewritten: Vec<String>,
    /// Why the check could not be run with the old versions of the tests.
    #[serde(default)]
    pub doubt: Option<String>,
    /// The id of the revision that was checked. `None` if the run recorded none.
    #[serde(default)]
    pub revision: Option<String>,
}

/// A check's test totals. The lists of names are truncated.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TestCounts {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    /// Tests that fail without the change and pass with it.
    pub fixed: Vec<String>,
    pub fixed_count: usize,
    /// Tests that fail with the change's code and did not fail before.
    pub broken: Vec<String>,
    /// Tests that ran before the change and no longer run.
    pub dropped: Vec<String>,
    pub dropped_count: usize,
    /// Tests that pass only in the version that the change rewrote.
    pub rewritten: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Judgement {
    Passed,
    Failed,
    Unjudged,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Proof {
    /// A test fails without the change.
    Proven,
    Vacuous,
}

impl CheckResult {
    pub fn new(name: &str, result: Judgement, detail: String) -> Self {
        Self {
            name: name.to_owned(),
            result,
            detail,
            tests: None,
            failing: Vec::new(),
            flaky: false,
            failed_before: None,
            proof: None,
            trials: Vec::new(),
            rewritten: Vec::new(),
            doubt: None,
            revision: None,
        }
    }

    /// Whether the check already failed before the change, and the change is not known to break any further test.
    pub fn fails_as_before(&self) -> bool {
        let has_broken_none = self
            .tests
            .as_ref()
            .is_none_or(|tests| tests.broken.is_empty());
        self.result == Judgement::Failed && self.failed_before == Some(true) && has_broken_none
    }

    /// The flags that this result raises, each with its reason.
    pub fn flags(&self) -> Vec<(Flag, String)> {
        let check = format!("the check `{}`", self.name);
        let tests = self.tests.clone().unwrap_or_default();
        let mut flags = Vec::new();
        match self.result {
            Judgement::Passed => {}
            Judgement::Failed => flags.push((
                Flag::CheckFailed,
                format!("{check} failed: {}", one_line(&self.detail, 200)),
            )),
            Judgement::Unjudged => flags.push((
                Flag::Unjudged,
                format!("{check} could not judge: {}", self.detail),
            )),
        }
        if tests.dropped_count > 0 {
            let names = first_of(&tests.dropped, tests.dropped_count);
            flags.push((
                Flag::TestsDropped,
                format!("{check} no longer runs {names}"),
            ));
        }
        if !self.rewritten.is_empty() {
            let files = some_of(&self.rewritten);
            flags.push((
                Flag::TestsRewritten,
                format!("{check} fails with the tests that were in {files}"),
            ));
        }
        if let Some(doubt) = &self.doubt {
            flags.push((
                Flag::Unjudged,
                format!("{check} could not be tried with the tests as they were: {doubt}"),
            ));
        }
        flags
    }

    /// The phrases that this result adds to a verdict.
    pub fn phrases(&self) -> Vec<String> {
        let tests = self.tests.clone().unwrap_or_default();
        let mut phrases = vec![self.headline(&tests)];
        if self.flaky {
            let subject = if self.failing.is_empty() {
                "it".to_owned()
            } else {
                first_of(&self.failing, self.failing.len())
            };
            phrases.push(format!("flaky: {subject} failed at first"));
        }
        phrases.extend(self.proof_phrase(&tests));
        if !tests.rewritten.is_empty() {
            let names = first_of(&tests.rewritten, tests.rewritten.len());
            phrases.push(format!("the old version of {names} now fails"));
        } else if !self.rewritten.is_empty() {
            phrases.push(format!(
                "the tests that were in {} now fail",
                some_of(&self.rewritten)
            ));
        }
        phrases
    }

    fn headline(&self, tests: &TestCounts) -> String {
        let name = &self.name;
        match self.result {
            Judgement::Unjudged => format!("{name} could not be judged"),
            Judgement::Passed if tests.dropped_count > 0 => {
                let verb = if tests.dropped_count == 1 {
                    "does"
                } else {
                    "do"
                };
                let names = first_of(&tests.dropped, tests.dropped_count);
                format!(
                    "{name} passed, but {} that ran before no longer {verb}: {names}",
                    tests.dropped_count
                )
            }
            Judgement::Passed if self.tests.is_none() => format!("{name} passed"),
            Judgement::Passed if name == "tests" => {
                format!("{} passed", counted(tests.passed, "test"))
            }
            Judgement::Passed => format!("{name}: {} passed", counted(tests.passed, "test")),
            Judgement::Failed if self.failed_before == Some(true) && !tests.broken.is_empty() => {
                format!(
                    "{name} failed, and the change broke {}",
                    first_of(&tests.broken, tests.broken.len())
                )
            }
            Judgement::Failed => {
                let before = match self.failed_before {
                    None => "",
                    Some(true) => ", as before the change",
                    Some(false) => ", and passed before the change",
                };
                let mut headline = format!("{name} failed{before}");
                if !self.failing.is_empty() {
                    headline += &format!(": {}", first_of(&self.failing, tests.failed));
                }
                headline
            }
        }
    }

    fn proof_phrase(&self, tests: &TestCounts) -> Option<String> {
        let is_flagged = tests.dropped_count > 0 || !self.rewritten.is_empty();
        if tests.fixed_count > 0 {
            let verb = if tests.fixed_count == 1 {
                "fails"
            } else {
                "fail"
            };
            return Some(format!(
                "{} {verb} without the change",
                first_of(&tests.fixed, tests.fixed_count)
            ));
        }
        let phrase = match self.proof {
            _ if self.result != Judgement::Passed => return None,
            _ if self.failed_before == Some(true) && !is_flagged => "it failed before the change",
            Some(Proof::Proven) => "the new test fails without the change",
            Some(Proof::Vacuous) => "the new test passes without the change too",
            None => return None,
        };
        Some(phrase.to_owned())
    }
}

/// Lists the first few `names`. `count` is the total, since `names` may already be truncated.
fn first_of(names: &[String], count: usize) -> String {
    let shown: Vec<String> = names
        .iter()
        .take(MAX_NAMED)
        .map(|name| one_line(name, 80))
        .collect();
    and_more(&shown, count.saturating_sub(shown.len()))
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Trial {
    /// On the revision, after a failure there.
    Again,
    /// On the files from before the task.
    Before,
    /// `Before` again, after it failed.
    BeforeAgain,
    /// On the files from before the task, plus the change's tests.
    Proof,
    /// `Proof` again, after a test failed there that passes on the start.
    ProofAgain,
    /// On the revision, with the tests from before the task.
    OldTests,
    /// `OldTests` again, after it failed.
    OldTestsAgain,
}

impl Trial {
    /// The trial whose failure this one tries again.
    pub fn repeats(self) -> Option<Self> {
        match self {
            Self::BeforeAgain => Some(Self::Before),
            Self::ProofAgain => Some(Self::Proof),
            Self::OldTestsAgain => Some(Self::OldTests),
            Self::Again | Self::Before | Self::Proof | Self::OldTests => None,
        }
    }

    /// Describes the trial, in words that follow a check's name.
    pub fn worded(self) -> &'static str {
        match self {
            Self::Again => "run again",
            Self::Before => "on the task's start",
            Self::BeforeAgain => "again on the task's start",
            Self::Proof => "with only the change's test files",
            Self::ProofAgain => "again with only the change's test files",
            Self::OldTests => "with the test files as they were",
            Self::OldTestsAgain => "again with the test files as they were",
        }
    }
}
