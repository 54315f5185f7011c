//! What a person sees of the night before it begins.

use serde_json::{Value, json};

use crate::support::*;

/// The ids of the tasks that would run, in their order.
fn forecast(world: &World) -> Vec<String> {
    let mut intents = world.json("once --dry-run")["intents"]
        .as_array()
        .unwrap()
        .clone();
    intents.retain(|intent| !intent["position"].is_null());
    intents.sort_by_key(|intent| intent["position"].as_u64());
    intents
        .iter()
        .map(|intent| text(&intent["subject"]).to_owned())
        .collect()
}

fn risks(world: &World) -> Vec<Value> {
    let preview = world.json("once --dry-run");
    preview["risks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|risk| risk["kind"].clone())
        .collect()
}

#[test]
fn the_forecast_is_the_order_that_the_night_then_takes() {
    let world = World::new();
    world.configure("orgs: [a, b]");
    for (org, flags) in [
        ("a", ""),
        ("a", "--on 1 --priority 1"),
        ("a", "--after 1"),
        ("a", "--priority 2"),
        ("a", "--on 3"),
        ("b", ""),
        ("b", "--on 6"),
        ("a", ""),
    ] {
        world.folder(&format!("root/{org}/api"));
        world
            .run(&format!(
                "task add t --org {org} --workplace api --ready {flags}"
            ))
            .ok();
    }
    let foretold = forecast(&world);
    assert_eq!(foretold, ["4", "6", "1", "7", "2", "8"]);
    let said = world.run("once --dry-run").ok().stdout;
    assert_has(
        &said,
        "5. would later claim task 2 of a, \"t\": it builds on task 1",
    );
    assert_has(
        &said,
        "\nwould not run task 3 of a, \"t\": it comes after task 1",
    );

    (0..6).for_each(|_| _ = world.run("once").ok());
    let runs = world.runs();
    let ran: Vec<&str> = runs.iter().rev().map(|run| text(&run["subject"])).collect();
    assert_eq!(ran, foretold);
}

#[test]
fn the_forecast_and_the_next_task_look_past_the_run_that_is_under_way() {
    let world = World::new();
    world.claude("hold; journal; result");
    world.ready("running");
    world
        .run("task add above --workplace api --ready --on 1")
        .ok();
    world.ready("beside");
    let _once = world.start_and_hold("once");
    assert_eq!(forecast(&world), ["2", "3"]);
    assert_eq!(risks(&world).len(), 0);
    assert_eq!(world.json("status")["next_tasks"][0]["id"], "3");
    world.let_go();
}

#[test]
fn what_could_stop_the_queue_is_named() {
    let world = World::new();
    ["one", "two", "three", "four"]
        .iter()
        .for_each(|title| _ = world.ready(title));
    world.run("once").ok();
    world.configure("limits: { daily_usd: 1, task_hours: 22:00-07:00, five_hour_percent: 80, max_in_review: 3 }");
    assert_eq!(
        risks(&world),
        [
            "no_worker",
            "task_hours",
            "budget",
            "quota_reserve",
            "max_in_review"
        ]
    );
    assert_eq!(forecast(&world), ["2", "3"]);
    let said = world.run("once --dry-run").ok().stdout;
    assert_has(
        &said,
        "$0.58 is left of $1 (`daily_usd`), which is about 2 tasks at $0.42 each",
    );
    assert_has(&said, "acme stops after 2 tasks");
}

#[test]
fn a_dry_run_names_the_worktree_in_which_the_task_then_runs() {
    let world = World::for_a_night(IN_WORKTREES);
    world.queue("t", "");
    let said = world.run("once --dry-run").ok().stdout;
    world.run("once").ok();
    assert_has(
        &said,
        &format!(
            "it runs in {}, a worktree of",
            only(world.calls()).cwd.display()
        ),
    );
}

#[test]
fn a_task_that_waits_for_another_is_not_called_the_next() {
    for is_on_notion in [false, true] {
        let mut world = World::new();
        if is_on_notion {
            world.on_notion("");
        }
        let first = world.run("task add first --workplace api").ok().stdout;
        world
            .run(&format!(
                "task add second --workplace api --ready --after {first}"
            ))
            .ok();
        let reason = format!(
            "it comes after task {}, which is unreleased, not done",
            first.trim()
        );
        wait_until("the task is seen to wait", || {
            if is_on_notion {
                world.run("once").ok();
            }
            let status = world.json("status");
            let tasks = status["waiting_tasks"].as_array().unwrap();
            tasks.iter().any(|task| task["reason"] == reason)
        });
        assert_eq!(world.json("status")["next_tasks"], json!([]));
        assert_has(
            &world.run("status").ok().stdout,
            &format!("second\": {reason}"),
        );
    }
}

#[test]
fn a_task_past_a_full_review_is_left_for_that_reason() {
    let world = World::new();
    world.configure("limits: { max_in_review: 1 }");
    world.ready("One");
    world.ready("Two");
    assert_has(
        &world.run("once --dry-run").ok().stdout,
        "\"Two\": by its turn, Review is full",
    );
}
