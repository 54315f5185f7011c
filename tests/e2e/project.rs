//! The project's promises about itself.

use std::fs;
use std::path::Path;

use crate::support::*;

fn sources(folder: &str) -> String {
    let files = files_in(&Path::new(PROJECT).join(folder)).into_iter();
    files
        .filter(|path| path.extension().is_some_and(|kind| kind == "rs"))
        .map(|path| fs::read_to_string(path).unwrap())
        .collect()
}

#[test]
fn every_enforced_or_detected_contract_names_a_test_that_exists() {
    let code = sources("tests") + &sources("src");
    let mut tests: Vec<_> = code
        .split("#[test]")
        .skip(1)
        .filter_map(|test| test.split_once("fn ")?.1.split('(').next())
        .collect();
    for opening in ["on_every_tracker![\n", "on_every_forge![\n"] {
        for suite in code.split(opening).skip(1) {
            tests.extend(suite.split_once(']').unwrap().0.split(',').map(str::trim));
        }
    }
    let contracts = include_str!("../../CONTRACTS.md");
    let rows: Vec<Vec<_>> = contracts
        .lines()
        .map(|line| line.split('|').map(str::trim).collect())
        .collect();
    let promised: Vec<_> = rows
        .iter()
        .filter(|row| matches!(row.get(2), Some(&"enforced" | &"detected")))
        .collect();
    assert!(promised.len() > 10);
    for row in promised {
        for name in row[3].split(", ") {
            assert!(
                tests.contains(&name.trim_matches('`')),
                "no test {name} for: {}",
                row[1]
            );
        }
    }
}

#[test]
fn imports_point_one_way() {
    let library = include_str!("../../src/lib.rs");
    let layers: Vec<_> = library
        .lines()
        .map(|line| line.trim_start_matches("pub "))
        .filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'))
        .collect();
    assert!(layers.len() > 5);
    for (depth, layer) in layers.iter().enumerate() {
        let code = sources(&format!("src/{layer}"));
        for above in &layers[..depth] {
            assert!(
                !code.contains(&format!("crate::{above}")),
                "{layer} uses {above}"
            );
        }
    }
}

#[test]
fn only_accept_moves_a_branch_or_pushes() {
    let source = Path::new(PROJECT).join("src");
    let files_with = |text: &str| -> Vec<String> {
        let mut files = files_in(&source);
        // The guard names git's commands in order to refuse them.
        files.retain(|path| !path.starts_with(source.join("guard")));
        files.retain(|path| fs::read_to_string(path).unwrap().contains(text));
        let name =
            |path: &std::path::PathBuf| path.strip_prefix(&source).unwrap().display().to_string();
        files.iter().map(name).collect()
    };
    assert_eq!(files_with("\"update-ref -"), ["git/branch.rs"]);
    for (call, caller) in [
        (".set_branch(", &["review/accept/advance.rs"][..]),
        (".fast_forward(", &["review/accept/advance.rs"]),
        (".delete_branch(", &["review/accept/pull_request.rs"]),
        (".commit_as_the_person(", &["review/accept/commits.rs"]),
        ("[\"push\"", &["review/accept/pull_request.rs"]),
        (".retarget(status", &["review/accept/pull_request.rs"]),
        (".answer(status", &["review/accept/pull_request.rs"]),
    ] {
        assert_eq!(files_with(call), caller, "{call}");
    }
    for command in [
        "branch",
        "checkout -B",
        "commit ",
        "merge ",
        "push",
        "reset",
        "switch",
        "tag",
    ] {
        let calls = [
            format!("call(\"{command}"),
            format!("call(&format!(\"{command}"),
        ];
        for call in calls {
            assert_eq!(files_with(&call), [""; 0], "{call}");
        }
    }
}

#[test]
fn the_demo_runs_and_leaves_the_users_config_alone() {
    let world = World::empty();
    let mut demo = world.other_command(format!("{PROJECT}/scripts/demo.sh"));
    let said = run(demo
        .env("AGENT_WORKER_BIN", BINARY)
        .env("TMPDIR", world.folder("tmp")))
    .ok()
    .stdout;
    assert_has(&said, "SCRIPTED STAND-IN");
    assert_has(&said, "Open the board with");
    assert_has(&said, "greet.sh misspelt Hello");
    assert_has(&said, "job count-lines  succeeded");
    assert_has(&said, "[Draft] Write a one-line README.md");
    let (_, log) = said.split_once("$ git log").unwrap();
    let (upper, lower) = log.split_once("Agent-Worker-Task: 2").unwrap();
    assert_has(upper, "Write a one-line README.md");
    assert_has(lower, "Agent-Worker-Task: 1");
    assert!(!world.path(".config").exists() && !world.path(".local").exists());
}
