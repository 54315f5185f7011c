//! What a check's result is worth: whether it failed before, and whether its tests prove anything.

use serde_json::{Value, json};

use crate::support::*;

const CHECK: &str = "checks: [{ name: tests, argv: [run-tests], tests: [tests/] }]";
const MEND: &str = "echo 2 >value; echo 'grep -x 2 value' >tests/new";

/// Each file in `tests` is a line of shell. The check notes in `~/ran` the commit that it has run on.
pub fn project(keys: &str) -> World {
    let world = World::for_a_night(&format!("{CHECK}, {keys}"));
    let check = r#"git log -1 --format=%s >>~/ran; for test in tests/*; do sh "$test" || { echo "$test is red" >&2; exit 1; }; done"#;
    world.program("bin/run-tests", check);
    world.sh("mkdir tests; echo 1 >value; echo 'test -s value' >tests/old; echo build >.gitignore; git add .; git commit -qm tests");
    world
}

fn last_check(world: &World) -> Value {
    world.runs()[0]["checks"][0].clone()
}

/// Those on the task's start.
fn starts_tried(world: &World) -> usize {
    let ran = world.lines("ran");
    ran.iter()
        .filter(|subject| ["tests", "broken"].contains(&subject.as_str()))
        .count()
}

fn last_prompt(world: &World) -> String {
    world.calls().pop().unwrap().prompt
}

/// For a session that is resumed, whose prompt names no task.
pub fn one_session(world: &World, lines: &str) {
    world.claude(&format!("{lines}\njournal; result"));
}

#[test]
fn a_check_that_the_change_broke_is_told_from_one_that_failed_before() {
    let world = project(IN_WORKTREES);
    one_session(&world, ": >value");
    world.did("breaks", "");
    assert_eq!(last_check(&world)["failed_before"], false);
    assert_has(
        &last_prompt(&world),
        "This check passed before the task began",
    );
    assert_has(
        &world.receipt(),
        "Verdict: tests failed, and passed before the change\n",
    );
    assert_eq!(starts_tried(&world), 1, "not again after the repair");

    world.sh("echo false >tests/broken; git add .; git commit -qm broken");
    one_session(&world, "echo 2 >value");
    world.did("innocent", "");
    let run = &world.runs()[0];
    assert_eq!(run["checks"][0]["failed_before"], true);
    assert_eq!(
        (&run["flags"], &run["repairs"]),
        (&json!(["check_failed"]), &json!(1))
    );
    assert_has(
        &last_prompt(&world),
        "This check failed before the task began too",
    );
    assert_has(
        text(&world.json(&format!("runs {}", text(&run["id"])))["receipt"]),
        "Tried: tests: on the task's start, it exited with code 1: tests/broken is red",
    );
}

#[test]
fn tasks_on_one_broken_base_make_one_item() {
    let world = project("isolation: worktree, repair_rounds: 0");
    world.sh("echo false >tests/broken; git add .; git commit -qm broken");
    for title in ["one", "two", "three"] {
        world.did(title, &format!("touch {title}"));
    }
    world.did(
        "asks",
        r#"touch four; tool journal '{"summary":"s","needs_human":"Which?"}'; result; exit"#,
    );
    let items = world.json("status")["attention"].clone();
    let kinds: Vec<&str> = items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| text(&item["kind"]))
        .collect();
    assert_eq!(kinds, ["question", "flagged_run"]);
    assert_has(
        text(&items[1]["detail"]),
        "the check `tests` fails on the base",
    );
    assert_has(text(&items[1]["detail"]), "tasks 1, 2, 3 ");

    // Another command may well pass there.
    world.set_org("isolation: worktree, repair_rounds: 0, checks: [{ name: tests, argv: [test, '!', -e, five] }]");
    world.did("five", "touch five");
    assert_eq!(last_check(&world)["failed_before"], false);
}

#[test]
fn a_test_proves_a_change_only_if_it_fails_without_it() {
    let world = project(IN_WORKTREES);
    let before = world.all_of_checkout() + &world.sh("git count-objects");
    let proven = world.did("proven", MEND);
    assert_eq!(last_check(&world)["proof"], "proven");
    assert_has(
        &world.run("logs").ok().stdout,
        "-- check tests, with only the change's test files\nstderr: tests/new is red",
    );
    assert_eq!(
        world.sh_in_task(&proven, "cat value; git status --short"),
        "2\n M value\n?? tests/new\n"
    );

    world.did("vacuous", "echo 2 >value; echo true >tests/new");
    assert_eq!(last_check(&world)["proof"], "vacuous");
    for lines in ["echo 2 >value", "echo true >tests/new"] {
        world.did("one-sided", lines);
        assert_eq!(last_check(&world)["proof"], Value::Null);
    }
    assert!(world.runs().iter().all(|run| run["flags"] == json!([])));
    assert_eq!(
        world.lines("ran").len(),
        4 + 2 + 1,
        "the revisions, two proofs, and the start once"
    );
    assert_eq!(
        world.all_of_checkout() + &world.sh("git count-objects"),
        before
    );
}

#[test]
fn an_old_test_that_was_made_to_pass_is_flagged_by_name() {
    let world = project(IN_WORKTREES);
    for (lines, flags) in [
        (": >value; echo true >tests/old", json!(["tests_rewritten"])),
        (
            ": >value; rm tests/old; echo true >tests/other",
            json!(["tests_rewritten"]),
        ),
        (
            "echo 2 >value; echo 'helper() { true; }' >>tests/old; echo '. tests/old; helper' >tests/new",
            json!([]),
        ),
        (
            "echo 2 >value; echo 'grep -x 2 value' >>tests/old",
            json!([]),
        ),
    ] {
        world.did("t", lines);
        assert_eq!(world.runs()[0]["flags"], flags, "{lines}");
    }
    assert_eq!(
        world.runs()[2]["checks"][0]["rewritten"],
        json!(["tests/old"])
    );
    assert_has(
        &world.run("review").stdout,
        "the tests that were in tests/old now fail",
    );
}

#[test]
fn the_whole_change_is_tried_after_rework_and_only_its_own_in_a_stack() {
    let world = project(IN_WORKTREES);
    let id = world.did("code", "echo 2 >value");
    world.reworked(&id, "", "echo 'grep -x 2 value' >tests/new");
    assert_eq!(last_check(&world)["proof"], "proven");
    world.did(
        &format!("above --on {id}"),
        "touch other; echo 'grep -x 2 value' >tests/newer",
    );
    assert_eq!(last_check(&world)["proof"], "vacuous");
}

#[test]
fn a_trial_that_cannot_be_judged_gives_no_proof_and_says_why() {
    let world = project(IN_WORKTREES);
    world.set_org("isolation: worktree, checks: [{ name: tests, argv: [sh, -c, ./runner], tests: ['tests/*'] }]");
    world.did("t", "echo true >runner; chmod +x runner; touch tests/new");
    assert_eq!(last_check(&world)["proof"], Value::Null);
    assert_has(
        &world.receipt(),
        "with only the change's test files, it could not be judged: it exited with code 127",
    );

    world.set_org(&format!(
        "isolation: worktree, {CHECK}, setup: [sh, -c, 'test ! -e tests/new || grep -x 2 value']"
    ));
    world.did("t", MEND);
    let run = &world.runs()[0];
    assert_eq!(
        (&run["checks"][0]["proof"], &run["flags"]),
        (&Value::Null, &json!([]))
    );
    assert_has(
        text(&run["checks"][0]["trials"][0]),
        "could not be judged: `setup` exited with code 1",
    );
}

#[test]
fn a_start_that_could_not_be_judged_is_tried_again_for_the_next_task() {
    let world = project("isolation: worktree, repair_rounds: 0");
    world.program(
        "bin/run-tests",
        "[[ ! -e new && ! -e ~/warm ]] && touch ~/warm && exit 127; exit 1",
    );
    for failed_before in [Value::Null, json!(true)] {
        world.did("t", "touch new");
        assert_eq!(last_check(&world)["failed_before"], failed_before);
    }
}

#[test]
fn with_no_names_a_start_that_was_broken_proves_nothing() {
    let world = project(IN_WORKTREES);
    world.sh("echo 'grep -x 2 value' >tests/old; git commit -qam broken");
    world.did("t", "echo 2 >value; echo true >tests/new");
    assert_eq!(last_check(&world)["proof"], Value::Null);
    assert_has(
        &world.receipt(),
        "Verdict: tests passed; it failed before the change; could not count tests\n",
    );
}

#[test]
fn in_place_nothing_is_tried() {
    let world = project("isolation: none, repair_rounds: 0");
    world.did("t", MEND);
    assert_eq!(last_check(&world)["proof"], Value::Null);
    world.did("t", ": >value");
    assert_eq!(last_check(&world)["failed_before"], Value::Null);
    assert_eq!(world.lines("ran").len(), 2);
}

#[test]
fn trials_share_the_caches_of_the_checks_and_never_pass_on_anothers_artefact() {
    let world = project("isolation: worktree, caches: [build]");
    // As make does, it builds only what is older than its source.
    let build = "mkdir -p build; echo >>build/uses; wc -l <build/uses >>~/uses; [ build/value -nt value ] || cp value build/";
    world.program(
        "bin/run-tests",
        &format!("{build}; for test in tests/*; do sh $test || exit; done"),
    );
    let id = world.did(
        "t",
        "echo 2 >value; echo 'grep -x 2 build/value' >>tests/old",
    );
    world.did(
        "t",
        "echo 2 >value; echo 'grep -x 2 build/value' >tests/new",
    );
    assert_eq!(
        last_check(&world)["proof"],
        "proven",
        "the last trial had built the result"
    );
    assert_eq!(world.lines("uses"), ["1", "2", "3", "4", "5", "6"]);
    assert_eq!(world.edits(&id), "+grep -x 2 build/value -1 +2");
}

#[test]
fn the_globs_of_a_workplace_within_a_repository_start_there() {
    let world = project(IN_WORKTREES);
    world.sh("mkdir web; git mv tests value web/; git commit -qm moved");
    let id = world
        .run("task add t --workplace api/web --ready")
        .ok()
        .stdout;
    world.script(id.trim(), MEND);
    world.run("once").ok();
    assert_eq!(last_check(&world)["proof"], "proven");
}

#[test]
fn a_cancel_ends_a_trial() {
    let world = project(IN_WORKTREES);
    world.program(
        "bin/run-tests",
        "grep -x 2 value || { touch ~/held; sleep 600; }",
    );
    world.queue("t", MEND);
    let worker = world.start("once");
    world.wait_for_file("held");
    world
        .run(&format!("cancel {}", text(&world.only_run()["id"])))
        .ok();
    worker.finish();
    let check = last_check(&world);
    assert_eq!(
        (text(&check["result"]), &check["proof"]),
        ("passed", &Value::Null)
    );
}

#[test]
fn review_and_the_digest_put_first_what_needs_a_close_look() {
    let world = project(IN_WORKTREES);
    world.did("proven", MEND);
    world.did("vacuous", "touch other; echo true >tests/more");
    let below = world.did("below", "touch below");
    world.did(
        &format!("rewritten --on {below}"),
        ": >value; echo true >tests/old",
    );
    let listed = world.json("review");
    let titles: Vec<&str> = listed
        .as_array()
        .unwrap()
        .iter()
        .map(|task| text(&task["title"]))
        .collect();
    assert_eq!(titles, ["below", "rewritten", "vacuous", "proven"]);
    let verdict = "tests passed; the new test fails without the change; could not count tests";
    assert_eq!(listed[3]["verdict"], verdict);

    let digest = world.run("digest").stdout;
    let tasks = digest.split_once("## Tasks").unwrap().1;
    let places = ["**rewritten**", "**vacuous**", "**proven**", verdict]
        .map(|words| tasks.find(words).unwrap());
    assert!(places.is_sorted(), "{digest}");
}

#[test]
fn a_pass_stays_in_doubt_if_the_old_tests_cannot_be_tried() {
    let world =
        project("isolation: worktree, setup: [sh, -c, 'test -s value || test ! -e tests/old']");
    world.did(
        "t",
        ": >value; mv tests/old tests/new; echo true >tests/new",
    );
    assert_eq!(world.only_run()["flags"], json!(["unjudged"]));
    assert_has(
        &world.receipt(),
        "could not be tried with the tests as they were",
    );
}

#[test]
fn with_no_names_a_failing_test_that_is_mended_by_itself_is_flagged() {
    let world = project(IN_WORKTREES);
    world.sh(": >value; git commit -qam broken");
    world.did("t", "echo true >tests/old");
    assert_eq!(world.only_run()["flags"], json!(["tests_rewritten"]));
}
