//! One revision is checked, shown and landed.

use serde_json::{Value, json};

use crate::support::*;

const CHECKED: &str =
    "isolation: worktree, checks: [{ name: tests, argv: [sh, -c, '! grep -q broken new'] }]";

fn listed(world: &World) -> Value {
    world.json("review")[0].clone()
}

fn change_of(world: &World, id: &str) -> Value {
    world.json(&format!("task show {id}"))["change"].clone()
}

#[test]
fn what_was_listed_lands_or_nothing_and_looking_changes_nothing() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("t", "echo new >new");
    let before = listed(&world);
    assert_eq!(before["edits"], Value::Null);
    world.sh_in_task("1", "rm -rf ./*");

    assert_eq!(world.edits("1"), "+new");
    assert_has(&world.run("task diff 1").ok().stderr, "task amend 1");
    assert_has(&world.run("task diff 1 --edits").ok().stdout, "-new\n");
    let after = listed(&world);
    assert_eq!(
        (&after["revision"], &after["files"]),
        (&before["revision"], &json!(1))
    );
    assert_eq!(
        (&after["edits"]["files"], &after["flags"]),
        (&json!(4), &json!(["edited"]))
    );
    assert_lacks(&world.run("review --list").ok().stdout, "task accept");

    let said = world.run("task accept 1").exits(1).stderr;
    assert_has(&said, "task amend 1");
    assert_has(&said, "--without-edits");
    let said = world.run("task accept 1 --without-edits").ok().stderr;
    assert_eq!(world.sh("git show --format= --name-status"), "A\tnew\n");
    assert_has(&said, "1-api.edits.patch");
    let saved = world.read(world.state("patches/acme/1-api.edits.patch"));
    assert_has(&saved, "-40\n");
}

#[test]
fn a_result_belongs_to_one_revision() {
    let world = World::for_a_night(CHECKED);
    world.did("t", "echo good >new");
    let checked = listed(&world);
    assert_eq!(checked["checks"][0]["revision"], checked["revision"]);
    assert_eq!(checked["revision"], change_of(&world, "1")["revision"]);

    world.sh_in_task("1", "echo broken >new");
    assert_has(text(&listed(&world)["verdict"]), "no check has seen");
    assert_has(&world.run("task amend 1").ok().stdout, "new | 2 +-");
    let amended = listed(&world);
    assert_ne!(amended["revision"], checked["revision"]);
    assert_eq!(
        (&amended["checks"], &amended["edits"]),
        (&json!([]), &Value::Null)
    );
    assert_lacks(text(&amended["verdict"]), "passed");
    assert_lacks(&world.board("").page("/task?id=1"), "tests passed</");

    let accept =
        |revision: &Value| world.run(&format!("task accept 1 --revision {}", text(revision)));
    assert_has(
        &accept(&checked["revision"]).exits(1).stderr,
        text(&amended["revision"]),
    );
    assert_has(
        &accept(&amended["revision"]).exits(1).stderr,
        "the check `tests`",
    );
    assert_has(&world.run("task amend 1").ok().stdout, "no edits");
    assert_eq!(listed(&world)["revision"], amended["revision"]);
}

#[test]
fn edits_that_are_made_while_the_checks_run_are_edits_like_any_others() {
    let world =
        World::for_a_night("isolation: worktree, checks: [{ name: tests, argv: [wait-for-go] }]");
    world.program(
        "bin/wait-for-go",
        "touch ~/held; until [[ -e ~/go ]]; do sleep 0.02; done",
    );
    world.queue("t", "echo new >new");
    let once = world.start_and_hold("once");
    assert_has(
        &world.run("task amend 1").exits(1).stderr,
        "being worked on",
    );
    world.sh_in_task("1", "echo mine >>new");
    world.let_go();
    once.finish().ok();

    world.run("task accept 1").exits(1);
    world.run("task amend 1").ok();
    world.run("task accept 1").ok();
    assert_eq!(world.sh("git show main:new"), "new\nmine\n");
}

#[test]
fn a_rework_takes_edits_in_as_a_revision_of_their_own() {
    let world = World::for_a_night(IN_WORKTREES);
    let id = world.did("t", "echo one >new");
    let number = || {
        let revision = change_of(&world, "1")["revision"].clone();
        text(&revision)
            .rsplit('.')
            .next()
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    let first = number();
    world.sh_in_task(&id, "echo mine >>new");
    world.reworked(&id, "", "echo two >>new");
    assert_eq!(
        (world.edits(&id).as_str(), number()),
        ("+one +mine +two", first + 2)
    );
    assert_lacks(&world.patch(), "+mine");
}

#[test]
fn the_board_lands_neither_a_file_nor_a_title_that_its_page_did_not_show() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("t", "echo new >new");
    let board = world.board("");
    let accept =
        |page: &str, fields: &[_]| board.notice_after(board.submit(page, "/accept", fields));

    let page = board.page("/task?id=1");
    world.sh_in_task("1", "echo unseen >unseen");
    assert_has(&accept(&page, &[]), "That did not work");
    assert_has(&board.page("/task?id=1"), "has edits");
    world.run("task amend 1").ok();
    assert_has(&accept(&page, &[]), "That did not work");

    let page = board.page("/task?id=1");
    world.run("task edit 1 --title Unseen").ok();
    assert_has(&accept(&page, &[]), "That did not work");
    assert_eq!(world.sh("git log -1 --format=%s"), "lines\n");

    world.sh_in_task("1", "echo left >left");
    let page = board.page("/task?id=1");
    assert_has(&accept(&page, &[("skips_edits", "on")]), "is accepted");
    assert_eq!(
        world.sh("git show --format=%s --name-only"),
        "Unseen\n\nnew\nunseen\n"
    );
}

#[test]
fn no_task_runs_on_a_follow_up_of_a_task_that_it_does_not_follow() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("one", "echo one >one");
    world.run("task accept 1").ok();
    world.did("two --after 1", "echo two >two");
    world.run("task accept 2").ok();
    let first = change_of(&world, "1");
    world.reworked("1", "", "echo unreviewed >follow-up");
    assert_ne!(change_of(&world, "1")["id"], first["id"]);

    let three = world.did("three --after 2", "echo $(ls one two follow-up) >three");
    assert_eq!(world.edits(&three), "+one two");
    world.run("task reject 1").ok();
    world.reworked(&three, "--rebase", ":");
    assert_eq!(world.runs()[0]["outcome"], "succeeded");
    world.run("task accept 3").ok();
}

#[test]
fn a_change_that_was_reset_away_is_said_not_to_be_on_its_branch_and_can_be_accepted_again() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("t", "echo new >new");
    assert_eq!(change_of(&world, "1")["state"], "open");
    world.run("task accept 1").ok();
    assert_eq!(change_of(&world, "1")["is_on_its_branch"], true);

    world.sh("git reset -q --keep HEAD~");
    assert_eq!(change_of(&world, "1")["is_on_its_branch"], false);
    let shown = world.run("task show 1").ok().stdout;
    assert_has(&shown, "not on main any more");
    assert_has(&shown, "task accept 1");
    let board = world.board("");
    let page = board.page("/task?id=1");
    assert_has(&page, "any more");
    assert_lacks(&page, "Accepted: it is");
    assert_has(
        &board.notice_after(board.submit(&page, "/accept", &[])),
        "is accepted",
    );
    assert_eq!(world.sh("cat new"), "new\n");
    assert_eq!(change_of(&world, "1")["is_on_its_branch"], true);
}

#[test]
fn the_shell_of_review_shows_its_edits_on_exit_and_asks() {
    for (answer, landed) in [("y", "new\nmine\n"), ("n", "")] {
        let world = World::for_a_night(IN_WORKTREES);
        world.did("t", "echo new >new");
        let mut terminal = world.in_terminal("review");
        terminal.expect("[q]uit? ");
        terminal.press("s");
        terminal.expect("`exit` comes back");
        terminal.press("echo mine >>new; exit\n");
        assert_has(&terminal.expect("[n]o? "), "new | 1 +");
        terminal.press(answer);
        terminal.expect("[q]uit? ");
        terminal.press("a");
        if landed.is_empty() {
            terminal.expect("task amend 1");
        } else {
            terminal.expect("is accepted");
        }
        assert_eq!(world.sh("cat new || true"), landed);
    }
}

#[test]
fn a_change_whose_branch_was_merged_and_deleted_has_still_landed() {
    let world = World::for_a_night(IN_WORKTREES);
    world.sh("git switch -qc feature");
    world.did("t", "echo new >new");
    world.run("task accept 1").ok();
    world.sh("git switch -q main; git merge -q feature; git branch -qd feature");
    assert_eq!(change_of(&world, "1")["is_on_its_branch"], true);
    world.run("task reject 1").exits(1);
}

#[test]
fn a_task_whose_accept_was_undone_goes_on_from_its_change() {
    let world = World::for_a_night(IN_WORKTREES);
    let id = world.did("t", "echo one >new");
    world.run("task accept 1").ok();
    world.sh("git reset -q --keep HEAD~");
    world.reworked(&id, "--rebase", "echo two >>new");
    assert_eq!(world.edits(&id), "+one +two");
}

#[test]
fn amending_a_task_that_failed_its_check_lets_the_one_above_it_start() {
    let world = World::for_a_night(&format!("{CHECKED}, repair_rounds: 0"));
    world.did("lower", "echo broken >new");
    let upper = world.queue("upper --on 1", "cp new copy");
    world.run("once").ok();
    assert_eq!(world.stage(&upper), "ready");

    world.sh_in_task("1", "echo mended >new");
    world.run("task amend 1").ok();
    world.run("once").ok();
    assert_eq!(world.edits(&upper), "+mended");
}
