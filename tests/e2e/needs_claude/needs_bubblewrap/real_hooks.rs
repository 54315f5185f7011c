//! A night of five tasks under real hook managers, through the real CLI and in the sandbox.

use serde_json::json;

use crate::support::model::{Model, Turn, bash, call, say};
use crate::support::*;

fn journal_with(message: &str) -> Turn {
    call(
        "mcp__worker__journal",
        json!({ "summary": "Added it.", "commit_message": message }),
    )
}

/// Runs five tasks, and the one command that `review` then suggests.
fn land_a_night(world: &World) {
    for number in 1..=5 {
        world.queue(&format!("'Add part {number}'"), "");
    }
    for _ in 1..=5 {
        world.run("once").ok();
    }
    let listed = world.run("review").ok().stdout;
    assert!(
        listed.ends_with(": agent-worker task accept 1 2 3 4 5\n"),
        "{listed}"
    );
    world.run("task accept 1 2 3 4 5").ok();
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
#[ignore = "needs the real CLI and bubblewrap: run scripts/test.sh"]
fn five_tasks_land_at_the_first_try_under_husky_with_commitlint_and_lint_staged() {
    let mut turns = Vec::new();
    for number in 1..=5 {
        turns.push(bash(&format!(
            "echo 'export const part={number}' >part{number}.js"
        )));
        if number == 2 {
            turns.extend([journal_with("Added part 2."), say("Done.")]);
        }
        turns.extend([
            journal_with(&format!("feat: add part {number}")),
            say("Done."),
        ]);
    }
    let model = Model::start(turns);
    let (packages, node) = (
        std::env::var("TEST_HUSKY").unwrap(),
        std::env::var("TEST_NODE").unwrap(),
    );
    let readable = json!([std::env::var("TEST_CLAUDE").unwrap(), packages, node]);
    let keys = format!(
        "isolation: worktree, setup: [ln, -sfn, {packages}/node_modules, node_modules],
         checks: [{{ name: format, argv: [node_modules/.bin/prettier, --check, '*.js'] }}]"
    );
    let world =
        World::real_in_the_sandbox(&model, &format!("read: {readable}"), &World::org(&keys));
    std::os::unix::fs::symlink(node, world.path("bin/node")).unwrap();
    let package = json!({
        "commitlint": { "extends": ["@commitlint/config-conventional"] },
        "lint-staged": { "*.js": "prettier --write" },
    });
    world.write("root/api/package.json", package.to_string());
    world.sh(&format!(
        r#"ln -s {packages}/node_modules; echo node_modules >>.gitignore; echo 'export {{}};' >index.js
        node_modules/.bin/husky; echo lint-staged >.husky/pre-commit; echo 'commitlint --edit "$1"' >.husky/commit-msg
        git add .; git commit -qm 'build: add hooks'"#
    ));

    land_a_night(&world);
    assert_eq!(
        world.sh("git log -1 --format=%s HEAD~3; cat part2.js"),
        "feat: add part 2\nexport const part = 2;\n"
    );
    assert_has(
        &model
            .turns()
            .iter()
            .map(ToString::to_string)
            .collect::<String>(),
        "type may not be empty",
    );
}

mod needs_precommit {
    use super::*;

    const CONFIG: &str = "repos:
- repo: local
  hooks: [{ id: black, name: black, entry: black, language: system, types: [python] }]
";

    #[test]
    #[ignore = "needs the real CLI, bubblewrap, pre-commit and black: run scripts/test.sh"]
    fn five_tasks_land_at_the_first_try_under_pre_commit_with_black() {
        let turns = (1..=5).flat_map(|number| {
            let write = bash(&format!("echo 'part=[ {number} ]' >part{number}.py"));
            [
                write,
                journal_with(&format!("Add part {number}")),
                say("Done."),
            ]
        });
        let model = Model::start(Vec::from_iter(turns));
        let readable = json!([std::env::var("TEST_CLAUDE").unwrap()]);
        let keys = "isolation: worktree, checks: [{ name: format, argv: [black, --check, .] }]";
        let world =
            World::real_in_the_sandbox(&model, &format!("read: {readable}"), &World::org(keys));
        world.write("root/api/.pre-commit-config.yaml", CONFIG);
        world.sh("git add .; git commit -qm 'Add hooks'; pre-commit install");

        land_a_night(&world);
        assert_eq!(world.sh("cat part5.py"), "part = [5]\n");
        assert!(world.runs().iter().all(|run| run["repairs"] == 0));
    }
}
