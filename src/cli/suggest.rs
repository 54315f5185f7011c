//! The keys that `init` suggests for a checkout, by the files at its top.

use std::path::Path;

use serde_json::{Value, json};

use crate::files::text_file;

const MARKERS: [&str; 7] = [
    "Cargo.toml",
    "go.mod",
    "package.json",
    "uv.lock",
    "poetry.lock",
    "pyproject.toml",
    "requirements.txt",
];
const NODE_REPORTERS: &str = "NODE_OPTIONS=--test-reporter=spec --test-reporter-destination=stdout \
    --test-reporter=junit --test-reporter-destination=junit.xml";

#[derive(Default)]
struct Suggestion {
    caches: &'static [&'static str],
    setup: &'static [&'static str],
    check: Vec<&'static str>,
    /// Whether the check writes `junit.xml`.
    has_a_report: bool,
    /// Only for a check that names no tests.
    tests: &'static [&'static str],
}

/// The lines of an org's `workplaces`, or none for a kind of project that is not known.
pub fn workplace_keys(checkout: &Path, name: &str) -> String {
    let Some(marker) = MARKERS
        .into_iter()
        .find(|name| checkout.join(name).exists())
    else {
        return String::new();
    };
    let Suggestion {
        caches,
        setup,
        check,
        has_a_report,
        tests,
    } = suggestion(checkout, marker);
    // JSON is YAML too, whatever a name holds.
    let list = |words: &[&str]| {
        let quoted: Vec<String> = words.iter().map(|word| json!(word).to_string()).collect();
        format!("[{}]", quoted.join(", "))
    };
    let mut lines = format!(
        "    # Suggested for its {marker}. Read these, since they run unattended.\n    workplaces:\n      {}:\n",
        json!(name)
    );
    if !caches.is_empty() {
        lines += &format!(
            "        # These ignored folders are kept from one task to the next.\n        caches: {}\n",
            list(caches)
        );
    }
    if !setup.is_empty() {
        lines += &format!(
            "        # This runs in each new worktree, and before the checks.\n        setup: {}\n",
            list(setup)
        );
    }
    if !check.is_empty() {
        lines +=
            "        # These run after each session, and before a change lands.\n        checks:\n";
        lines += &format!(
            "          - name: tests\n            argv: {}\n",
            list(&check)
        );
    }
    if has_a_report {
        lines += "            # From this the worker reads each test by name.\n            report: junit.xml\n";
    }
    if !tests.is_empty() {
        lines += "            # Have it write JUnit XML and name that as `report`, to get each test by name.\n";
        lines += &format!("            tests: {}\n", list(tests));
    }
    lines
}

/// `marker` is the file that tells the kind of project.
fn suggestion(checkout: &Path, marker: &str) -> Suggestion {
    let with_pytest = |setup, pytest: &[&'static str]| Suggestion {
        setup,
        check: [pytest, &["--junitxml=junit.xml"]].concat(),
        has_a_report: true,
        ..Suggestion::default()
    };
    // A Python environment is no cache, since it holds the path of the worktree that made it.
    let in_venv = [".venv/bin/python", "-m", "pytest"];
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

/// `node_modules` is no cache, since no package manager notices an edit in there.
fn for_node(checkout: &Path) -> Suggestion {
    let has = |name: &str| checkout.join(name).exists();
    let setup: &[&str] = if has("pnpm-lock.yaml") {
        &["pnpm", "install", "--frozen-lockfile"]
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
    // `npm init` writes a test that always fails.
    let script = manifest["scripts"]["test"].as_str();
    let Some(script) = script.filter(|script| !script.contains("no test specified")) else {
        return suggestion;
    };

    let has_jest_junit = manifest["devDependencies"].get("jest-junit").is_some();
    let manager = setup[0];
    match reporting_check(manager, script, has_jest_junit) {
        Some(check) => (suggestion.check, suggestion.has_a_report) = (check, true),
        None => {
            (suggestion.check, suggestion.tests) = (vec![manager, "test"], &["test/", "tests/"])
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
    } else if runs("mocha") {
        &["--reporter=xunit", "--reporter-option=output=junit.xml"]
    } else if runs("--test") && !script.contains("--test-reporter") {
        return Some(vec!["env", NODE_REPORTERS, manager, "test"]);
    } else {
        return None;
    };
    let separator: &[&str] = if manager == "npm" { &["--"] } else { &[] };
    Some([&[manager, "run", "test"], separator, flags].concat())
}
