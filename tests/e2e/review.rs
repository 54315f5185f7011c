//! `review`: the list, and stepping through it on a real terminal.

use serde_json::json;

use crate::support::*;

const KEYS: &str = "[q]uit? ";

#[test]
fn the_list_has_each_waiting_task_with_its_diffstat_checks_flags_and_conflicts() {
    let check = "repair_rounds: 0, checks: [{ name: tests, argv: [test, '!', -e, broken] }]";
    let world = World::for_a_night(&format!("{IN_WORKTREES}, {check}"));
    world.did("good", "echo good >good");
    world.did("broken", "touch broken");
    world.did("late", "sed -i s/^1$/LATE/ lines");
    world.did("closed", "echo closed >closed");
    world.did("above --on 1 --priority 1", "echo above >>good");
    world.run("task done 4").ok();
    world.sh("sed -i s/^1$/MINE/ lines; git commit -qam mine");

    assert_eq!(
        world.run("review").ok().stdout,
        "\
ID  CHANGE         MERGES              FLAGS               TITLE         VERDICT
2   1 file, +0 -0  yes                 check_failed        broken        tests failed, and passed before the change
3   1 file, +1 -1  conflicts in lines                      late          tests passed; could not count tests
1   1 file, +1 -0  yes                                     good          tests passed; could not count tests
4   1 file, +1 -0  yes                 closed, not landed  closed        tests passed; could not count tests
5   1 file, +1 -0  yes                                     (on 1) above  tests passed; could not count tests

To land those with no flag and no conflict: agent-worker task accept 1 5
Then, to have the conflicts resolved: agent-worker task release 3 --rebase
"
    );
    let revision = &world.json("task show 3")["change"]["revision"];
    assert_eq!(
        world.json("review")[1],
        json!({
            "id": "3", "org": "acme", "title": "late", "status": "review", "outcome": "succeeded",
            "files": 1, "added": 1, "removed": 1, "flags": [], "on": null,
            "verdict": "tests passed; could not count tests", "revision": revision, "edits": null,
            "checks": [{
                "name": "tests", "result": "passed", "detail": "", "revision": revision,
                "failed_before": null, "proof": null, "trials": [], "rewritten": [],
                "tests": null, "failing": [], "flaky": false, "doubt": null,
            }],
            "mergeable": false, "conflicts": ["lines"], "conflicts_with": [], "pull_request": null, "steps": null,
        })
    );
    assert_eq!(world.json("review")[0]["flags"], json!(["check_failed"]));
}

#[test]
fn in_place_a_task_merges_if_it_does_after_those_that_ran_before_it() {
    let world = World::for_a_night(IN_PLACE);
    world.did("one", "echo one >>lines");
    world.did("two", "echo two >>lines");
    assert_has(&world.run("review").ok().stdout, "task accept 1 2\n");
    assert_has(
        &world.run("task accept 2").exits(1).stderr,
        "accept their task first",
    );
    world.run("task accept 2 1").ok();
}

#[test]
fn on_a_terminal_one_key_each_shows_the_diff_accepts_rejects_sends_back_or_skips() {
    let mut world = World::for_a_night(IN_WORKTREES);
    let long_summary = format!("echo one >one; summary='{}THE END'", "word ".repeat(300));
    world.did("one --body 'What was asked.'", &long_summary);
    world.did("two", "echo two >two");
    world.did("three", "echo three >one");
    world.did("four", "echo four >four");
    world.set("PAGER", "cat");
    world.set("SHELL", "/bin/sh");
    world.set("PS1", "shell> ");

    let mut terminal = world.in_terminal("review");
    let first = terminal.expect(KEYS);
    for part in ["Task 1 (1 of 4): one", "What was asked.", "word THE END"] {
        assert_has(&first, part);
    }
    terminal.press("xd");
    assert_has(&terminal.expect(KEYS), "+one");
    terminal.press("s");
    terminal.expect("shell> ");
    terminal.press("\x03");
    terminal.expect("shell> ");
    terminal.press("echo by hand >>one; exit\n");
    terminal.expect("[n]o? ");
    terminal.press("y");
    assert_has(&terminal.expect(KEYS), "1 file, +2 -0");
    terminal.press("a");
    assert_has(&terminal.expect(KEYS), "Task 1 is accepted");

    terminal.press("r");
    terminal.expect("goes back): ");
    terminal.press("\x04");
    terminal.expect(KEYS);
    terminal.press("r");
    terminal.expect("goes back): ");
    terminal.press("Not wanted.\n");

    assert_has(&terminal.expect(KEYS), "no, conflicts in one");
    terminal.press("a");
    assert_has(&terminal.expect(KEYS), "task 3 cannot land");
    terminal.press("b");
    terminal.expect("goes back): ");
    terminal.press("Keep both.\n");
    assert_has(&terminal.expect(KEYS), "first moves its change");
    terminal.press("n");
    assert_has(&terminal.exits(0), "That was the last one.");

    assert_eq!(world.sh("git show HEAD:one"), "one\nby hand\n");
    assert_eq!(
        ["1", "2", "3", "4"].map(|id| world.stage(id)),
        ["done", "done", "ready", "review"]
    );
    assert_has(
        &world.run("task show 2").ok().stdout,
        "Rejected: Not wanted.",
    );
    assert_has(&world.run("task show 3").ok().stdout, "Keep both.");

    assert_lacks(&world.in_terminal("review --list").exits(0), KEYS);
    let mut terminal = world.in_terminal("review");
    terminal.expect(KEYS);
    terminal.press("q");
    terminal.exits(0);
}

#[test]
fn on_a_terminal_no_key_decides_on_a_run_that_was_not_shown() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("one", "echo seen >one");
    let mut terminal = world.in_terminal("review");
    terminal.expect(KEYS);
    world.reworked("1", "", "echo unseen >one");

    for keys in ["a", "r", "b"] {
        terminal.press(keys);
        if keys != "a" {
            terminal.expect("goes back): ");
            terminal.press("Why not.\n");
        }
        let said = terminal.expect(KEYS);
        assert_has(&said, "task 1 has run again since it was shown");
        assert_has(&said, "Task 1 (1 of 1)");
        assert_eq!(world.stage("1"), "review");
        world.reworked("1", "", "echo more >>one");
    }
    terminal.press("q");
    terminal.exits(0);
}

mod needs_faketime {
    use super::*;

    #[test]
    #[ignore = "needs libfaketime: run scripts/test.sh"]
    fn a_closed_task_is_listed_for_a_week_and_an_old_one_in_review_stays_in_the_digest() {
        let mut world = World::for_a_night(IN_PLACE);
        world.did("closed", "echo closed >closed");
        world.did("waiting", "echo waiting >waiting");
        world.run("task done 1").ok();
        assert!(
            world
                .run("status")
                .ok()
                .stdout
                .starts_with("1 task waits for review\n  2  waiting")
        );

        world.set_clock("+6d");
        assert_eq!(world.json("review").as_array().unwrap().len(), 2);
        world.set_clock("+8d");
        assert_eq!(
            only(world.json("review").as_array().unwrap().clone())["id"],
            "2"
        );
        assert_has(
            &world.run("digest").ok().stdout,
            "Still waiting for review\n\n- Task 2, **waiting**",
        );
        world.run("task accept 1").ok();
    }
}
