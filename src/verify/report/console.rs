//! Parses test results from the console output of `cargo test` and `go test`.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::{Test, TestReport, TestStatus};
use crate::model::text::pattern;

static CARGO_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^running \d+ tests?$"));
/// A test's child process may print in the middle of this line.
static CARGO_TEST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"test (\S.*?) \.\.\. (ignored|FAILED)?"));
/// Stripped from test names. A doctest's line number changes with any edit above it.
static CARGO_NOISE: LazyLock<Regex> = LazyLock::new(|| pattern(r" \(line \d+\)| - should panic$"));
static GO_TEST: LazyLock<Regex> = LazyLock::new(|| pattern(r"--- (PASS|FAIL|SKIP): (\S+) \("));
static GO_PACKAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:ok|FAIL) *\t(\S+)"));

/// Adjusts the command's flags so that cargo or go prints the name of each test.
pub fn with_test_name_flags(argv: &[String]) -> Vec<String> {
    let mut argv = argv.to_vec();
    let Some(position) = argv.iter().take(3).position(|word| word == "test") else {
        return argv;
    };
    let program = Path::new(&argv[0]).to_owned();
    if program.ends_with("cargo") {
        argv.retain(|word| word != "-q" && word != "--quiet");
    } else if program.ends_with("go") && !argv.iter().any(|word| word == "-v" || word == "-json") {
        argv.insert(position + 1, "-v".to_owned());
    }
    argv
}

/// `None` unless the output is from cargo or go, and names each test.
pub fn from_console(output: &str) -> Option<TestReport> {
    let output = ::console::strip_ansi_codes(output);
    let found: Vec<Vec<Test>> = [of_cargo(&output), of_go(&output)]
        .into_iter()
        .flatten()
        .collect();
    (!found.is_empty()).then(|| TestReport {
        tests: found.concat(),
    })
}

fn of_cargo(output: &str) -> Option<Vec<Test>> {
    #[derive(PartialEq)]
    enum Section {
        Outside,
        Results,
        /// What the tests have printed, and then the names of those that failed.
        Details,
    }
    let mut section = Section::Outside;
    let mut tests: Vec<Test> = Vec::new();
    let mut first_of_binary = 0;
    let mut listed = BTreeSet::new();
    let mut has_begun = false;
    for line in output.lines() {
        if section != Section::Details && CARGO_START.is_match(line) {
            (section, has_begun) = (Section::Results, true);
            first_of_binary = tests.len();
        } else if line.starts_with("test result: ") {
            // With one test thread, a test's own output can come between its name and its result.
            for test in &mut tests[first_of_binary..] {
                if line.contains("FAILED") && listed.contains(&test.name) {
                    test.status = TestStatus::Failed;
                }
            }
            if tests.len() == first_of_binary
                && section != Section::Outside
                && !line.contains(" 0 passed; 0 failed")
            {
                // Tests ran but none was named, so cargo was in quiet mode.
                return None;
            }
            section = Section::Outside;
        } else if section != Section::Outside && (line == "failures:" || line == "successes:") {
            section = Section::Details;
            listed.clear();
        } else if section == Section::Details {
            listed.insert(CARGO_NOISE.replace_all(line.trim(), "").into_owned());
        } else if section == Section::Results {
            tests.extend(CARGO_TEST.captures_iter(line).map(|found| {
                let status = match found.get(2).map(|word| word.as_str()) {
                    Some("ignored") => TestStatus::Skipped,
                    Some(_) => TestStatus::Failed,
                    None => TestStatus::Passed,
                };
                Test::new("", &CARGO_NOISE.replace_all(&found[1], ""), status)
            }));
        }
    }
    has_begun.then_some(tests)
}

fn of_go(output: &str) -> Option<Vec<Test>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Event {
        action: String,
        package: String,
        test: String,
    }
    let status = |word: &str| match &*word.to_lowercase() {
        "pass" => Some(TestStatus::Passed),
        "fail" => Some(TestStatus::Failed),
        "skip" => Some(TestStatus::Skipped),
        _ => None,
    };
    // Without `-v`, go names only the tests that fail.
    if !output.contains("=== RUN ") {
        return None;
    }
    let mut tests = Vec::new();
    let mut first_of_package = 0;
    for line in output.lines() {
        if line.starts_with('{') {
            if let Ok(event) = serde_json::from_str::<Event>(line) {
                tests.extend(
                    status(&event.action)
                        .map(|status| Test::new(&event.package, &event.test, status)),
                );
            }
        } else if let Some(found) = GO_TEST.captures(line) {
            tests.extend(status(&found[1]).map(|status| Test::new("", &found[2], status)));
        } else if let Some(found) = GO_PACKAGE.captures(line) {
            for test in &mut tests[first_of_package..] {
                *test = Test::new(&found[1], &test.name, test.status);
            }
            first_of_package = tests.len();
        }
    }
    Some(tests)
}
