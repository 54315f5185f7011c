//! The config keys that `init` suggests for a checkout, based on its top-level files.

use std::path::Path;

use serde_json::{Value, json};

use crate::files::text_file;

const MARKERS: [&str; 11] = [
    "Cargo.toml",
    "go.mod",
    "package.json",
    "uv.lock",
    "poetry.lock",
    "pyproject.toml",
    "requirements.txt",
    "pom.xml",
    "build.gradle.kts",
    "build.gradle",
    "Makefile",
];
const REPORT: Option<&str> = Some("junit.xml");
const BUN_REPORTER: &[&str] = &["--reporter=junit", "--reporter-outfile=junit.xml"];
const NODE_REPORTERS: &str = "NODE_OPTIONS=--test-reporter=spec --test-reporter-destination=stdout \
    --test-reporter=junit --test-reporter-destination=junit.xml";

#[derive(Default)]
pub struct Suggestion {
    /// The file that identifies the kind of project.
    marker: &'static str,
    caches: &'static [&'static str],
    setup: &'static [&'static str],
    check: Vec<&'static str>,
    report: Option<&'static str>,
    /// Globs for test files. Only needed if the check does not report its tests by name.
    tests: &'static [&'static str],
}

/// Returns `None` if the kind of project is unknown, or there is nothing to suggest.
pub fn for_checkout(checkout: &Path) -> Option<Suggestion> {
    let marker = MARKERS
        .into_iter()
        .find(|name| checkout.join(name).exists())?;
    let found = Suggestion {
        marker,
        ..suggestion(checkout, marker)
    };
    (found.has_a_check() || !found.setup.is_empty()).then_some(found)
}

impl Suggestion {
    pub fn has_a_check(&self) -> bool {
        !self.check.is_empty()
    }

    pub fn drop_keys_of_worktrees(&mut self) {
        (self.caches, self.setup) = (&[], &[]);
    }

    /// The YAML of the entry `name` of an org's `workplaces`, with no indent.
    pub fn workplace_entry(&self, name: &str) -> String {
        let Self {
            marker,
            caches,
            setup,
            check,
            report,
            tests,
        } = self;
        // A JSON string is valid YAML, whatever characters it holds.
        let list = |words: &[&str]| {
            let quoted: Vec<String> = words.iter().map(|word| json!(word).to_string()).collect();
            format!("[{}]", quoted.join(", "))
        };
        let mut lines = format!(
            "# Suggested for its {marker}. Read these, since they run unattended.\n{}:\n",
            json!(name)
        );
        if !caches.is_empty() {
            lines += &format!(
                "  # These ignored folders are kept from one task to the next.\n  caches: {}\n",
                list(caches)
            );
        }
        if !setup.is_empty() {
            lines += &format!(
                "  # This runs in each new worktree, and before the checks.\n  setup: {}\n",
                list(setup)
            );
        }
        if !check.is_empty() {
            lines += "  # These run after each session, and before a change lands.\n  checks:\n";
            lines += &format!("    - name: tests\n      argv: {}\n", list(check));
        }
        if let Some(report) = report {
            lines += "      # From this the worker reads each test by name.\n";
            lines += &format!("      report: {}\n", json!(report));
        }
        if !tests.is_empty() {
            lines += "      # Have it write JUnit XML and name that as `report`, to get each test by name.\n";
            lines += &format!("      tests: {}\n", list(tests));
        }
        lines
    }
}

fn suggestion(checkout: &Path, marker: &str) -> Suggestion {
    let with_pytest = |setup, pytest: &[&'static str]| Suggestion {
        setup,
        check: [pytest, &["--junitxml=junit.xml"]].concat(),
        report: REPORT,
        ..Suggestion::default()
    };
    // A Python venv cannot be cached, since it holds the path of the worktree that made it.
    let in_venv = [".venv/bin/python", "-m", "pytest"];
    let wrapper_or = |wrapper, program| {
        if checkout.join(wrapper).exists() {
            wrapper
        } else {
            program
        }
    };
    match marker {
        "Cargo.toml" => Suggestion {
            caches: &["target"],
            check: vec!["cargo", "test", "--workspace", "--no-fail-fast"],
            ..Suggestion::default()
        },
        "go.mod" => Suggestion {
            check: vec!["go", "test", "./..."],
            ..Suggestion::default()
        },
        "package.json" => for_node(checkout),
        "pom.xml" => Suggestion {
            check: vec![
                wrapper_or("./mvnw", "mvn"),
                "--batch-mode",
                "--fail-at-end",
                "test",
            ],
            report: Some("**/surefire-reports/TEST-*.xml"),
            ..Suggestion::default()
        },
        "build.gradle.kts" | "build.gradle" => Suggestion {
            check: vec![
                wrapper_or("./gradlew", "gradle"),
                "--no-daemon",
                "--continue",
                "test",
            ],
            report: Some("**/test-results/**/TEST-*.xml"),
            ..Suggestion::default()
        },
        "Makefile" => for_make(checkout),
        "uv.lock" => with_pytest(&["uv", "sync", "--locked"], &["uv", "run", "pytest"]),
        "poetry.lock" => with_pytest(&["poetry", "install"], &["poetry", "run", "pytest"]),
        "pyproject.toml" => with_pytest(
            &[
                "sh",
                "-c",
                "python3 -m venv .venv && .venv/bin/pip install --editable . pytest",
            ],
            &in_venv,
        ),
        _ => with_pytest(
            &[
                "sh",
                "-c",
                "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt pytest",
            ],
            &in_venv,
        ),
    }
}

fn for_make(checkout: &Path) -> Suggestion {
    let recipes = text_file::read(&checkout.join("Makefile")).unwrap_or_default();
    let targets: Vec<&str> = recipes
        .lines()
        .filter_map(|line| Some(line.split_once(':')?.0.trim_end()))
        .collect();
    let target = ["test", "check"]
        .into_iter()
        .find(|target| targets.contains(target));
    Suggestion {
        check: target
            .map(|target| vec!["make", target])
            .unwrap_or_default(),
        tests: &["test/", "tests/"],
        ..Suggestion::default()
    }
}

/// `node_modules` is not cached, since no package manager would notice an edit inside it.
fn for_node(checkout: &Path) -> Suggestion {
    let has = |name: &str| checkout.join(name).exists();
    let setup: &[&str] = if has("pnpm-lock.yaml") {
        &["pnpm", "install", "--frozen-lockfile"]
    } else if has("bun.lock") || has("bun.lockb") {
        &["bun", "install", "--frozen-lockfile"]
    } else if has("yarn.lock") {
        &["yarn", "install", "--frozen-lockfile"]
    } else if has("package-lock.json") {
        &["npm", "ci"]
    } else {
        &["npm", "install", "--no-package-lock"]
    };
    let mut suggestion = Suggestion {
        setup,
        ..Suggestion::default()
    };
    let manifest = text_file::read(&checkout.join("package.json")).unwrap_or_default();
    let manifest: Value = serde_json::from_str(&manifest).unwrap_or_default();
    let script = manifest["scripts"]["test"].as_str();
    if setup[0] == "bun" && script.is_none() {
        suggestion.check = [&["bun", "test"], BUN_REPORTER].concat();
        suggestion.report = REPORT;
        return suggestion;
    }
    // `npm init` writes a test that always fails.
    let Some(script) = script.filter(|script| !script.contains("no test specified")) else {
        return suggestion;
    };

    let has_jest_junit = manifest["devDependencies"].get("jest-junit").is_some();
    let manager = setup[0];
    match reporting_check(manager, script, has_jest_junit) {
        Some(check) => (suggestion.check, suggestion.report) = (check, REPORT),
        None => {
            (suggestion.check, suggestion.tests) =
                (vec![manager, "run", "test"], &["test/", "tests/"])
        }
    }
    suggestion
}

/// The command that runs the test `script` so that it writes `junit.xml`, if its runner can.
fn reporting_check(
    manager: &'static str,
    script: &str,
    has_jest_junit: bool,
) -> Option<Vec<&'static str>> {
    // A package manager passes arguments to the script's last command only.
    let last_command = script.rsplit(['&', '|', ';']).next()?;
    let runs = |word: &str| last_command.split_whitespace().any(|other| other == word);
    let flags: &[&str] = if runs("vitest") {
        &[
            "--reporter=default",
            "--reporter=junit",
            "--outputFile.junit=junit.xml",
        ]
    } else if runs("jest") && has_jest_junit {
        &["--reporters=default", "--reporters=jest-junit"]
    } else if last_command.trim_start().starts_with("bun test") {
        BUN_REPORTER
    } else if runs("mocha") {
        &["--reporter=xunit", "--reporter-option=output=junit.xml"]
    } else if runs("--test") && !script.contains("--test-reporter") {
        return Some(vec!["env", NODE_REPORTERS, manager, "run", "test"]);
    } else {
        return None;
    };
    let separator: &[&str] = if manager == "npm" { &["--"] } else { &[] };
    Some([&[manager, "run", "test"], separator, flags].concat())
}
