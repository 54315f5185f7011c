//! `--pr` on a remote that is on no known forge.

use crate::support::*;

const SQUASH: &str =
    "rm -rf ~/other; git clone -q ~/remote.git ~/other; cd ~/other; git merge -q --squash";

fn state(world: &World, id: &str) -> String {
    text(&world.json(&format!("task show {id}"))["change"]["state"]).to_owned()
}

#[test]
fn a_branch_that_the_remote_has_is_not_replaced() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("t", "echo one >>lines");
    world.sh("git clone -q ~/remote.git ~/other; cd ~/other
              git commit -q --allow-empty -m theirs; git push -q origin HEAD:night");
    world.run("task accept 1 --pr --branch night").exits(1);
    let newest = world.sh("git -C ~/remote.git log -1 --format=%s night");
    assert_eq!(newest, "theirs\n");
}

#[test]
fn it_pushes_and_shows_what_the_remote_said_and_a_refused_push_changes_nothing() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("t", "echo one >>lines");
    world.program("bin/gh", "echo 'gh auth login' >&2; exit 1");
    world.sh("git remote set-url origin git@gitlab.example:acme/api.git; git remote set-url --push origin ~/remote.git");

    world.program(
        "remote.git/hooks/pre-receive",
        "#!/bin/sh\necho Not today; exit 1",
    );
    let before = world.all_of_checkout();
    assert_has(
        &world
            .run("task accept 1 --pr --branch night")
            .exits(1)
            .stderr,
        "remote: Not today",
    );
    assert_eq!(
        (world.all_of_checkout(), state(&world, "1")),
        (before, "open".into())
    );

    world.program(
        "remote.git/hooks/pre-receive",
        "#!/bin/sh\necho Open a merge request here",
    );
    assert_has(
        &world.run("task accept 1 --pr --branch night").ok().stderr,
        "remote: Open a merge request here",
    );
    assert_eq!(
        world.sh("git -C ~/remote.git log --format=%s main..night"),
        "t\n"
    );
    assert_eq!(
        (world.stage("1"), state(&world, "1")),
        ("review".into(), "proposed".into())
    );
}

#[test]
fn its_trailer_on_the_trunk_accepts_a_task_unless_that_commit_is_about_other_files() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("a", "echo one >>lines");
    world.did("b", "touch two");
    world.run("task accept 1 2 --pr --branch night").ok();
    world.reworked("2", "--comment 'Fill it.'", "echo two >two");
    world.run("task accept 2").ok();
    world.sh("git clone -q ~/remote.git ~/other; cd ~/other; touch theirs; git add .; git commit -qm Theirs -m 'Agent-Worker-Task: 1'; git push -q");
    world.run("once").ok();
    assert_eq!(state(&world, "1"), "proposed");

    let commit = world.sh(&format!(
        "{SQUASH} origin/night >&2; git commit -q --no-edit; git push -q; git rev-parse HEAD"
    ));
    world.run("once").ok();
    for id in ["1", "2"] {
        let task = world.json(&format!("task show {id}"));
        assert_eq!(
            [text(&task["resolution"]), text(&task["commit"])],
            ["accepted", commit.trim()]
        );
    }
    assert_eq!(world.sh("git show origin/main:two"), "two\n");
}

#[test]
fn after_a_squash_with_edits_and_no_trailer_task_done_lets_the_task_above_land() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("a", "seq 100 110 >>lines");
    world.run("task accept 1 --pr").ok();
    world.did("b --on 1", "echo two >>lines");
    world.sh(&format!("{SQUASH} origin/task/1-a; sed -i s/^103$/edited/ lines; git commit -qam Squashed; git push -q"));
    world.run("task done 1").ok();
    assert_eq!(state(&world, "1"), "accepted");
    assert_has(&world.run("task accept 2").exits(1).stderr, "pull first");
    world.sh("git pull -q origin main");
    world.run("task accept 2").ok();
    assert_eq!(world.sh("git show --format= | grep '^[+-][^+-]'"), "+two\n");
}

#[test]
fn the_rework_of_a_task_that_ran_in_place_gets_a_worktree() {
    let world = World::for_a_night(IN_PLACE);
    world.did("t", "echo one >>lines");
    world.apply_as_told(&world.run("task accept 1 --pr").ok().stdout);
    world.reworked("1", "", "echo two >>lines");
    world.reworked("1", "--fresh", "echo three >>lines");
    world.run("task accept 1").ok();
    assert_eq!(
        world.sh("git status --short; git -C ~/remote.git show task/1-t:lines | tail -2"),
        "one\nthree\n"
    );
    assert_has(
        &world.run("task reject 1").ok().stdout,
        "origin/task/1-t stays as it is",
    );
}
