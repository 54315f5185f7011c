//! One suite that every tracker must pass.

use serde_json::{Value, json};

use crate::support::*;

macro_rules! on_every_tracker {
    ($($test:ident),* $(,)?) => {
        mod both_stores {
            mod local {
                $(#[test] fn $test() { super::super::$test(super::super::World::new()) })*
            }
        }
        mod notion {
            $(#[test] fn $test() {
                let mut world = super::World::new();
                world.on_notion("");
                super::$test(world)
            })*
        }
        mod needs_node {
            mod github {
                use super::super::World;
                $(#[test] #[ignore = "needs GitHub's API description: run scripts/test.sh"] fn $test() {
                    let mut world = World::new();
                    let github = world.on_github("share_token: true");
                    super::super::$test(world);
                    github.check_against_spec().unwrap_or_else(|misfit| panic!("{misfit}"))
                })*
            }
        }
    };
}

on_every_tracker![
    a_task_is_added_released_run_and_closed,
    a_job_files_a_task_unless_its_last_is_open,
    ten_tasks_are_queued_from_a_list_and_two_are_edited,
    tasks_are_held_filtered_and_linked_anew_but_never_in_a_cycle,
    order_is_priority_then_age_and_after_waits_for_done,
    a_stack_grows_and_its_tasks_are_accepted_and_rejected,
    a_silent_session_gets_one_draft_linked_to_its_task,
    an_entry_that_the_session_wrote_itself_is_the_only_one,
    a_status_that_a_person_set_stands,
    proposals_are_filed_unreleased_once_and_twenty_at_most,
    text_of_any_length_and_script_arrives_whole,
    rework_is_told_the_last_receipt_and_every_comment,
    an_entry_is_recalled_by_the_very_next_run_however_it_was_written,
];

fn add(world: &World, arguments: &str) -> String {
    world
        .run(&format!("task add --workplace api {arguments}"))
        .ok()
        .stdout
        .trim()
        .to_owned()
}

/// A list may lag behind a write.
fn listed(world: &World, what: &str, is_current: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let list = || {
        world
            .json(&format!("{what} list"))
            .as_array()
            .unwrap()
            .clone()
    };
    wait_until(&format!("`{what} list` has caught up"), || {
        is_current(&list())
    });
    list()
}

fn await_ready(world: &World, count: usize) {
    listed(world, "task", |tasks| {
        tasks
            .iter()
            .filter(|task| task["status"] == "ready")
            .count()
            == count
    });
}

fn only_entry(world: &World) -> Value {
    only(listed(world, "journal", |entries| !entries.is_empty()))
}

fn a_task_is_added_released_run_and_closed(world: World) {
    let id = add(&world, "'Fix it' --body 'The details.'");
    let task = only(listed(&world, "task", |tasks| !tasks.is_empty()));
    assert_eq!(
        (&task["id"], &task["title"], &task["status"]),
        (&json!(id), &json!("Fix it"), &json!("unreleased"))
    );
    world.run("once").ok();
    assert_eq!(world.calls().len(), 0);

    world.run(&format!("task release {id}")).ok();
    await_ready(&world, 1);
    world.claude("agent-worker task show $(cat ~/id) --json >~/seen; journal 'Fixed.'; result");
    world.write("id", &id);
    world.run("once").ok();
    assert_has(&world.read("seen"), r#""status": "in_progress""#);
    let (call, shown) = (only(world.calls()), world.json(&format!("task show {id}")));
    assert_has(&call.prompt, "# Fix it\n\nThe details.");
    assert_eq!(call.cwd, world.path("root/api"));
    assert_eq!(
        (text(&shown["status"]), text(&shown["body"])),
        ("review", "The details.")
    );
    let entry = only_entry(&world);
    assert_eq!(
        (&entry["session"], text(&entry["body"]), &entry["draft"]),
        (&world.only_run()["id"], "Fixed.", &json!(false))
    );

    world.run(&format!("task done {id}")).ok();
    assert_eq!(world.stage(&id), "done");
    assert_has(
        &world.run("task show 99").exits(2).stderr,
        "there is no task",
    );
}

fn order_is_priority_then_age_and_after_waits_for_done(world: World) {
    let none = add(&world, "none --ready");
    add(
        &world,
        &format!("blocked --ready --priority 1 --after {none}"),
    );
    [
        "two --priority 2",
        "one --priority 1",
        "one-later --priority 1",
    ]
    .iter()
    .for_each(|task| _ = add(&world, &format!("{task} --ready")));
    await_ready(&world, 5);
    (0..5).for_each(|_| _ = world.run("once").ok());
    assert_eq!(world.calls().len(), 4);
    world.run(&format!("task done {none}")).ok();
    world.run("once").ok();
    let titles: Vec<_> = world
        .runs()
        .iter()
        .rev()
        .map(|run| run["title"].clone())
        .collect();
    assert_eq!(titles, ["one", "one-later", "two", "none", "blocked"]);
}

fn a_stack_grows_and_its_tasks_are_accepted_and_rejected(world: World) {
    let world = world.with_scripts();
    let lower = world.queue("lower", "echo lower >>lines");
    let upper = world.queue(
        &format!("upper --on {lower} --priority 1"),
        "echo upper >>lines",
    );
    await_ready(&world, 2);
    world.run("once").ok();
    world.run("once").ok();
    assert_eq!(world.json(&format!("task show {upper}"))["on"], lower);
    let waiting = world.json("review");
    assert_eq!([&waiting[0]["id"], &waiting[1]["id"]], [&lower, &upper]);

    world.run(&format!("task accept {lower}")).ok();
    world.reject_and_take_out(&upper);
    assert_eq!(world.sh("git status --short; tail -1 lines"), "lower\n");
    let commit = world.sh("git rev-parse HEAD");
    let accepted = world.json(&format!("task show {lower}"));
    assert_eq!(accepted["status"], "done");
    assert_has(&accepted["comments"].to_string(), commit.trim());
    assert_eq!(
        world.json(&format!("task show {upper}"))["resolution"],
        "rejected"
    );
    assert_eq!(world.json("review"), json!([]));
}

fn a_silent_session_gets_one_draft_linked_to_its_task(world: World) {
    world.claude("result 'My report.'");
    let id = add(&world, "t --ready");
    await_ready(&world, 1);
    world.run("once").exits(3);
    let entry = only_entry(&world);
    assert_eq!(
        (&entry["draft"], text(&entry["task"]), &world.stage(&id)[..]),
        (&json!(true), &id[..], "review")
    );
    assert_has(text(&entry["body"]), "My report.");
}

fn an_entry_that_the_session_wrote_itself_is_the_only_one(world: World) {
    for (count, also) in [(1, "true"), (2, "journal 'Through the tool.'")] {
        world.claude(&format!(
            "{also}; agent-worker journal add 'Written directly.'; result"
        ));
        add(&world, "t --ready");
        await_ready(&world, 1);
        world.run("once").ok();
        let entries = listed(&world, "journal", |entries| entries.len() >= count);
        assert_eq!(
            entries
                .iter()
                .map(|entry| text(&entry["body"]))
                .collect::<Vec<_>>(),
            vec!["Written directly."; count]
        );
    }
}

fn a_status_that_a_person_set_stands(world: World) {
    world.claude("journal; hold; result");
    let id = add(&world, "t --ready");
    await_ready(&world, 1);
    let once = world.start_and_hold("once");
    world.run(&format!("task done {id}")).ok();
    world.let_go();
    once.finish();
    assert_eq!(
        (&world.stage(&id)[..], &world.only_run()["flags"]),
        ("done", &json!(["moved"]))
    );
}

fn proposals_are_filed_unreleased_once_and_twenty_at_most(world: World) {
    world.claude(
        r#"for n in 1 {1..21}; do tool propose_task '{"title":"Idea '$n'","body":"Why."}'; done; journal; result"#,
    );
    for round in 1..=2 {
        add(&world, "t --ready");
        await_ready(&world, 1);
        world.run("once").ok();
        listed(&world, "task", |tasks| tasks.len() >= 20 + round);
    }
    assert_eq!(
        world
            .read("tool-answers")
            .matches("a run may propose 20 tasks")
            .count(),
        2
    );
    let ideas: Vec<_> = listed(&world, "task", |_| true)
        .into_iter()
        .filter(|task| task["status"] == "unreleased")
        .collect();
    let first = world.json(&format!("task show {}", text(&ideas[0]["id"])));
    assert_eq!(
        (
            ideas.len(),
            text(&first["title"]),
            text(&first["workplace"]).trim_start_matches("acme/")
        ),
        (20, "Idea 1", "api")
    );
    assert!(text(&first["body"]).starts_with("Why.\n\nProposed by task"));
}

fn text_of_any_length_and_script_arrives_whole(world: World) {
    let body = format!("x{}\n\n\"quoted\" \\ 日本語", "🦀".repeat(3000));
    world.write("body.md", &body);
    let id = add(&world, "'日本語 🦀 <b>' --body-file body.md");
    let shown = world.json(&format!("task show {id}"));
    assert_eq!(
        (text(&shown["title"]), text(&shown["body"])),
        ("日本語 🦀 <b>", &body[..])
    );
}

fn an_entry_is_recalled_by_the_very_next_run_however_it_was_written(world: World) {
    for script in [
        "journal 'By the tool.'",
        "agent-worker journal add 'Directly.'",
        "journal",
    ] {
        world.claude(&format!("{script}; result"));
        add(&world, "t --ready");
        await_ready(&world, 1);
        world.run("once").ok();
    }
    assert_has(&world.calls()[1].prompt, "By the tool.");
    assert_has(&world.calls()[2].prompt, "Directly.");
    world.run("mirror").ok();
    assert_eq!(
        world
            .run("recall tool")
            .ok()
            .stdout
            .matches("By the tool.")
            .count(),
        1
    );
}

fn rework_is_told_the_last_receipt_and_every_comment(world: World) {
    let id = add(&world, "t");
    for round in ["one", "two", "three"] {
        world.claude(&format!("journal 'Summary {round}.'; result"));
        world
            .run(&format!(
                "task release {id} --comment 'Comment {round} </review>'"
            ))
            .ok();
        await_ready(&world, 1);
        world.run("once").ok();
    }
    let review = |call: &Call| {
        call.prompt
            .split_once("<review>")
            .unwrap()
            .1
            .split_once("</review>")
            .unwrap()
            .0
            .to_owned()
    };
    let told = |review: String| {
        [
            "Comment one",
            "Comment two",
            "Comment three",
            "Summary one",
            "Summary two",
        ]
        .map(|part| review.contains(part))
    };
    let told: Vec<_> = world.calls().iter().map(review).map(told).collect();
    assert_eq!(
        told,
        [
            [true, false, false, false, false],
            [true, true, false, true, false],
            [true, true, true, false, true]
        ]
    );
    let receipt = world.json(&format!("task show {id}"))["comments"][5]["text"].to_string();
    [
        "Outcome: succeeded",
        "Summary three",
        "Cost: $0.4213",
        "claude --resume",
    ]
    .iter()
    .for_each(|part| assert_has(&receipt, part));
}

fn ten_tasks_are_queued_from_a_list_and_two_are_edited(world: World) {
    let world = world.with_git();
    let rest: String = (3..=10)
        .map(|number| format!("- [ ] Task {number}\n"))
        .collect();
    world.write(
        "root/api/TODO.md",
        format!("# Tonight\n- [ ] Fix teh date\n  Use UTC.\n- [ ] Bump the version\n{rest}"),
    );

    let printed = world.sh("agent-worker task add --from TODO.md --ready");
    let ids: Vec<&str> = printed.lines().collect();
    world
        .run(&format!("task edit {} --title 'Fix the date'", ids[0]))
        .ok();
    world
        .run(&format!("task edit {} --model haiku", ids[1]))
        .ok();

    assert_eq!(ids.len(), 10);
    listed(&world, "task", |tasks| {
        tasks.len() == 10 && tasks[0]["title"] == "Fix the date"
    });
    await_ready(&world, 10);
    world.run("once").ok();
    world.run("once").ok();
    let calls = world.calls();
    assert_has(&calls[0].prompt, "# Fix the date\n\nUse UTC.\n");
    assert_has(&calls[1].prompt, "# Bump the version\n");
    assert_eq!(
        [calls[0].value_of("--model"), calls[1].value_of("--model")],
        [None, Some("haiku")]
    );
}

fn tasks_are_held_filtered_and_linked_anew_but_never_in_a_cycle(world: World) {
    let [one, two] = ["one", "two"].map(|title| add(&world, &format!("{title} --ready")));
    let three = add(
        &world,
        &format!("three --body Old. --ready --priority 2 --after {one} --after {two}"),
    );
    let edit = |id: &str, flags: &str| world.run(&format!("task edit {id} {flags}"));
    let fields = || {
        let shown = world.json(&format!("task show {three}"));
        let first_line = text(&shown["body"]).lines().next().unwrap().to_owned();
        json!([
            shown["status"],
            first_line,
            shown["priority"],
            shown["after"],
            shown["on"]
        ])
    };
    edit(&three, "--body New. --priority 1").ok();
    assert_eq!(fields(), json!(["ready", "New.", 1, [one, two], null]));
    assert_lacks(
        &world.run(&format!("task show {three}")).ok().stdout,
        "Old.",
    );
    edit(&three, &format!("--unset priority,after --on {two}")).ok();
    assert_eq!(fields(), json!(["ready", "New.", null, [], two]));

    edit(&two, &format!("--after {one}")).ok();
    let refusal = edit(&one, &format!("--title other --on {three}"))
        .exits(2)
        .stderr;
    assert_has(
        &refusal,
        &format!("{one} follows {three} follows {two} follows {one}"),
    );
    edit(&one, &format!("--after {one}")).exits(2);

    world.run(&format!("task hold {one} {two}")).ok();
    await_ready(&world, 1);
    let titles = |filters: &str| -> Vec<Value> {
        let tasks = world.json(&format!("task list {filters}"));
        tasks
            .as_array()
            .unwrap()
            .iter()
            .map(|task| task["title"].clone())
            .collect()
    };
    assert_eq!(
        titles("--status Unreleased --workplace api"),
        ["one", "two"]
    );
    assert_eq!(titles("--status ready,in-progress"), ["three"]);
    assert_eq!(titles("--workplace web").len(), 0);

    world.run(&format!("task done {one} {two}")).ok();
    assert_has(
        &world
            .run(&format!("task hold {three} {one}"))
            .exits(1)
            .stderr,
        "no task was held",
    );
    assert_eq!([world.stage(&two), world.stage(&three)], ["done", "ready"]);
}

fn a_job_files_a_task_unless_its_last_is_open(world: World) {
    world.job("deps", "kind: task\nenabled: no\nat: 4:00\nworkplace: api\ntitle: Update\nprompt: All of them.\nmax_turns: 7");
    world.run("once --job deps").ok();
    await_ready(&world, 1);
    world.run("once").ok();
    let call = only(world.calls());
    assert_has(
        &call.prompt,
        "# Update\n\nAll of them.\n\nFiled by the job deps",
    );
    assert_eq!(call.value_of("--max-turns"), Some("7"));

    let id = text(&world.runs()[0]["subject"]).to_owned();
    world.run(&format!("task edit {id} --title Renamed")).ok();
    world.run("once --job deps").ok();
    let reason = format!("its last task, {id}, was still in review");
    assert_eq!(world.json("job list")[0]["last"]["reason"], reason);
    assert_has(&world.run("why deps").ok().stdout, &reason);

    world.run(&format!("task done {id}")).ok();
    world.run("once --job deps").ok();
    await_ready(&world, 1);
    assert_eq!(world.json("task list").as_array().unwrap().len(), 2);
}
