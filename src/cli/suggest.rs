//! The keys that `init` suggests for a checkout, by the files at its top.

use std::path::Path;

use serde_json::{Value, json};

use crate::files::text_file;

#[derive(Default)]
struct Suggestion {
    caches: &'static [&'static str],
    setup: &'static [&'static str],
    check: Vec<&'static str>,
}

/// The lines of an org's `workplaces`, or none for a kind of project that is not known.
pub fn workplace_keys(checkout: &Path, name: &str) -> String {
    let Some((
        marker,
        Suggestion {
            caches,
            setup,
            check,
        },
    )) = suggestion(checkout)
    else {
        return String::new();
    };
    // JSON is YAML too, whatever a name holds.
    let list = |words: &[&str]| {
        format!(
            "[{}]",
            words
                .iter()
                .map(|word| json!(word).to_string())
                .collect::<Vec<_>>()
                .join(", ")
        )
    };
    let mut lines = format!(
        "    # Suggested for its {marker}. Read these, since they run unattended.\n    workplaces:\n      {}:\n",
        json!(name)
    );
    if !caches.is_empty() {
        lines += &format!(
            "        # These ignored folders pass from one worktree to the next.\n        caches: {}\n",
            list(caches)
        );
    }
    if !setup.is_empty() {
        lines += &format!(
            "        # This runs in each new worktree.\n        setup: {}\n",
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
        lines += "            # Its test files, to find out whether a task's new tests prove its change.\n";
        lines += &format!("            tests: {}\n", list(test_files(marker)));
    }
    lines
}

/// With the file that tells the kind of project.
fn suggestion(checkout: &Path) -> Option<(&'static str, Suggestion)> {
    let has = |name: &str| checkout.join(name).exists();
    let markers = [
        "Cargo.toml",
        "go.mod",
        "package.json",
        "uv.lock",
        "poetry.lock",
        "pyproject.toml",
        "requirements.txt",
    ];
    let marker = markers.into_iter().find(|marker| has(marker))?;
    let of = |setup, check: &[&'static str]| Suggestion {
        setup,
        check: check.to_vec(),
        ..Suggestion::default()
    };
    // A Python environment is no cache, since it holds the path of the worktree that made it.
    let pytest = [".venv/bin/python", "-m", "pytest"];
    let suggestion = match marker {
        "Cargo.toml" => Suggestion {
            caches: &["target"],
            ..of(&[], &["cargo", "test"])
        },
        "go.mod" => of(&[], &["go", "test", "./..."]),
        "package.json" => for_node(checkout),
        "uv.lock" => of(&["uv", "sync", "--locked"], &["uv", "run", "pytest"]),
        "poetry.lock" => of(&["poetry", "install"], &["poetry", "run", "pytest"]),
        "pyproject.toml" => of(
            &[
                "sh",
                "-c",
                "python3 -m venv .venv && .venv/bin/pip install --editable . pytest",
            ],
            &pytest,
        ),
        _ => of(
            &[
                "sh",
                "-c",
                "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt pytest",
            ],
            &pytest,
        ),
    };
    Some((marker, suggestion))
}

/// Where that kind of project usually has them.
fn test_files(marker: &str) -> &'static [&'static str] {
    match marker {
        "Cargo.toml" => &["**/tests/**"],
        "go.mod" => &["**/*_test.go", "**/testdata/**"],
        "package.json" => &["test/", "tests/", "**/__tests__/**", "**/*.{test,spec}.*"],
        _ => &["tests/", "**/test_*.py", "**/conftest.py"],
    }
}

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
    let manifest = text_file::read(&checkout.join("package.json")).unwrap_or_default();
    let manifest: Value = serde_json::from_str(&manifest).unwrap_or_default();
    // `npm init` writes a test that always fails.
    let has_tests = manifest["scripts"]["test"]
        .as_str()
        .is_some_and(|script| !script.contains("no test specified"));
    let check = if has_tests {
        vec![setup[0], "test"]
    } else {
        Vec::new()
    };
    Suggestion {
        caches: &["node_modules"],
        setup,
        check,
    }
}
