//! The `task` commands, and the order of the queue.

use serde_json::json;

use crate::support::*;

#[test]
fn tasks_run_by_priority_then_age_and_only_when_released() {
    let world = World::new();
    for options in [
        "--ready",
        "--priority 1",
        "--ready --priority 2",
        "--ready --priority 1",
        "--ready --priority 2",
    ] {
        world
            .run(&format!("task add t --workplace api {options}"))
            .ok();
    }
    (0..5).for_each(|_| _ = world.run("once").ok());
    let order: Vec<_> = world
        .runs()
        .iter()
        .rev()
        .map(|run| text(&run["subject"]).to_owned())
        .collect();
    assert_eq!(order, ["4", "3", "5", "1"]);
    assert_eq!(world.stage("2"), "unreleased");
}

#[test]
fn a_task_waits_until_the_one_before_it_is_done() {
    let world = World::new();
    world.ready("first");
    world
        .run("task add second --workplace api --ready --after 1 --priority 1")
        .ok();
    world.run("once").ok();
    world.run("once").ok();
    assert_eq!([world.stage("1"), world.stage("2")], ["review", "ready"]);
    world.run("task done 1").ok();
    world.run("once").ok();
    assert_eq!(world.stage("2"), "review");
}

#[test]
fn a_reviewed_task_can_be_released_again() {
    let world = World::new();
    world.run("task add t --workplace api").ok();
    for _ in 0..2 {
        world.run("task release 1").ok();
        world.run("once").ok();
    }
    assert_eq!(
        (
            world.json("task show 1")["runs"].as_array().unwrap().len(),
            world.entries().len()
        ),
        (2, 2)
    );
    let listed = world.json("task list");
    assert_eq!(
        (&listed[0]["id"], &listed[0]["title"], &listed[0]["status"]),
        (&json!("1"), &json!("t"), &json!("review"))
    );
}

#[test]
fn a_body_file_is_read_as_people_save_it() {
    let world = World::new();
    world.write("body.md", "\u{feff}- one\r\n- 二\r\n");
    world
        .run("task add t --workplace api --body-file body.md")
        .ok();
    assert_eq!(world.json("task show 1")["body"], "- one\n- 二\n");
}

#[test]
fn bad_task_input_is_refused_and_adds_nothing() {
    let world = World::new();
    world.write("big.md", "x".repeat((1 << 20) + 1));
    for (line, complaint) in [
        ("task add ' ' --workplace api", "a title needs"),
        (
            "task add t --workplace api --body-file big.md",
            "limit of 1 MiB",
        ),
        (
            "task add t --workplace api --body-file absent.md",
            "cannot read absent.md",
        ),
        ("task add t --workplace api --after 9", "no task `9`"),
        ("task add t --workplace api --priority 0", "--priority"),
        (
            "task add t --workplace api --org nobody",
            "has no org `nobody`; it has: acme",
        ),
        ("task show 99999999999999999999", "there is no task"),
        ("task done \"1' OR 1=1\"", "there is no task"),
    ] {
        assert_has(&world.run(line).exits(2).stderr, complaint);
    }
    assert_eq!(world.json("task list"), json!([]));
    world.configure("orgs: [a, b]");
    assert_has(
        &world.run("task add t --workplace api").exits(2).stderr,
        "pick one with --org: a, b",
    );
}
