//! Landing several tasks: which go together, and the commands that the product suggests for that.

use serde_json::json;

use crate::support::*;

#[test]
fn the_advice_for_a_stack_has_all_of_it_and_keeps_the_flags() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("one", "touch one");
    world.did("two --on 1", "touch two");
    world.did("three --on 2", "touch three");
    let refusal = world.run("task accept 3 --branch all").exits(1).stderr;
    assert_eq!(
        world.follow_advice(&refusal),
        ["task accept 1 2 3 --branch all"]
    );
}

#[test]
fn the_advice_leaves_out_a_task_that_the_persons_own_edits_are_in_the_way_of() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("one", "echo one >>lines");
    world.did("two", "touch two");
    world.did("three --on 1", "touch three");
    world.sh("sed -i 1d lines");
    let listed = world.run("review").ok().stdout;
    assert_has(&listed, "Task 1 cannot land: ");
    assert_eq!(world.follow_advice(&listed), ["task accept 2"]);
}

#[test]
fn a_refused_accept_names_the_rival_and_suggests_only_what_lands() {
    let world = World::for_a_night(IN_WORKTREES);
    for name in ["one", "two", "three"] {
        world.did(name, &format!("echo {name} >>lines"));
    }
    world.did("four", "touch four");
    assert_eq!(world.json("review")[2]["conflicts_with"], json!(["1"]));
    let refusal = world.run("task accept 1 2 3 4").exits(1).stderr;
    assert_has(
        &refusal,
        "task 2 cannot land: it conflicts with task 1 in lines",
    );
    assert_eq!(
        world.follow_advice(&refusal),
        ["task accept 1 4", "task release 2 3 --rebase"]
    );
}

#[test]
fn one_more_night_lands_all_the_tasks_that_conflict_with_each_other() {
    let world = World::for_a_night(IN_WORKTREES);
    for name in ["one", "two", "three"] {
        let id = world.did(name, &format!("echo {name} >>lines"));
        world.script(&id, "sed -i '/^[<=>]/d' lines");
    }
    world.run("task edit 3 --model haiku").ok();
    let listed = world.run("review").ok().stdout;
    assert_eq!(listed.matches("not with 1").count(), 2, "{listed}");
    assert_eq!(
        world.follow_advice(&listed),
        ["task accept 1", "task release 2 3 --rebase"]
    );
    assert_eq!(world.json("task show 3")["settings"]["model"], "haiku");

    world.run("once").ok();
    world.run("once").ok();
    let listed = world.run("review").ok().stdout;
    assert_eq!(world.follow_advice(&listed), ["task accept 2 3"]);
    assert_eq!(world.sh("tail -4 lines"), "40\none\ntwo\nthree\n");
}

#[test]
fn a_rebase_stacks_only_the_tasks_that_conflict_and_keeps_a_stack_whole() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("one", "echo one >>lines");
    world.did("two", "touch two");
    world.did("three --on 2", "echo three >>lines");
    world.did("four", "sed -i 1d lines");
    world.run("task release 1 2 3 4 --rebase").ok();
    let on = ["1", "2", "3", "4"].map(|id| world.json(&format!("task show {id}"))["on"].clone());
    assert_eq!(json!(on), json!([null, "1", "2", null]));
}

#[test]
fn a_rebase_puts_no_task_on_one_that_waits_for_it() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("one", "echo one >>lines");
    world.did("two", "echo two >>lines");
    world.run("task edit 1 --after 2").ok();
    world.run("task release 1 2 --rebase").ok();
    assert_eq!(world.json("task show 2")["on"], json!(null));
}
