//! `task edit`, where `trackers.rs` does not cover it.

use serde_json::json;

use crate::support::github::MAINTAINER;
use crate::support::*;

#[test]
fn an_edit_of_a_running_task_counts_from_its_next_run() {
    let world = World::new();
    world.claude("[[ -e ~/began ]] || { touch ~/began; hold; work; limit 7200; }; journal; result");
    world
        .run("task add t --workplace api --ready --body Old. --model opus --max-turns 9")
        .ok();
    let once = world.start_and_hold("once");
    let said = world
        .run("task edit 1 --body New. --model haiku")
        .ok()
        .stdout;
    assert_has(&said, "the edit counts from its next run");
    assert_has(
        &world.run("task hold 1").exits(1).stderr,
        "`agent-worker cancel`",
    );
    world.let_go();
    once.finish().ok();

    // The same run is resumed after the edit.
    world.run("resume --force").ok();
    world.run("once").ok();
    let resumed = &world.calls()[1];
    assert_eq!(resumed.value_of("--model"), Some("opus"));
    assert_lacks(&resumed.prompt, "New.");

    world.run("task release 1").ok();
    world.run("once").ok();
    let calls = world.calls();
    assert_has(&calls[2].prompt, "# t\n\nNew.");
    assert_eq!(
        [
            calls[2].value_of("--model"),
            calls[2].value_of("--max-turns")
        ],
        [Some("haiku"), Some("9")]
    );

    world.write("spec.md", "");
    world.run("task edit 1 --unset model --attach spec.md").ok();
    let shown = world.json("task show 1");
    assert_eq!(
        [&shown["settings"]["model"], &shown["attachments"]],
        [&json!(null), &json!(["spec.md"])]
    );
    world.run("task edit 1 --unset attach").ok();
    assert_eq!(world.json("task show 1")["attachments"], json!([]));
}

#[test]
fn the_editor_saves_what_changed_unless_somebody_else_was_quicker() {
    let mut world = World::new();
    world
        .run("task add 'Fix teh date' --workplace api --body 'In teh test.' --model haiku")
        .ok();
    world.set("EDITOR", "true");
    assert_eq!(
        world.run("task edit 1").ok().stdout,
        "Task 1 is as it was.\n"
    );
    world.set("VISUAL", "sed -i s/teh/the/");
    world.run("task edit 1").ok();
    let shown = world.json("task show 1");
    assert_eq!(
        [&shown["title"], &shown["body"], &shown["settings"]["model"]],
        ["Fix the date", "In the test.", "haiku"]
    );

    world.set(
        "VISUAL",
        "agent-worker task edit 1 --body Theirs.; sed -i s/test/mine/",
    );
    assert_has(
        &world.run("task edit 1").exits(1).stderr,
        "somebody else has edited",
    );
    assert_eq!(world.json("task show 1")["body"], "Theirs.");
    assert_has(
        &world.read(only(files_in(&world.state("drafts")))),
        "In the mine.",
    );
}

#[test]
fn a_task_moves_to_another_workplace_only_with_no_work_left_behind() {
    let world = World::for_a_night(IN_WORKTREES);
    world.folder("root/web");
    let id = world.did("t", "echo new >>lines");
    assert_has(
        &world.run("task edit 1 --workplace web").exits(1).stderr,
        "accept or reject that first",
    );
    world.run("task reject 1").ok();
    world.run("task edit 1 --workplace web").ok();
    world.reworked(&id, "", "touch made");
    assert!(world.path("root/web/made").exists());
}

#[test]
fn a_setting_is_kept_although_no_worker_has_made_a_store_yet_on_github() {
    let mut world = World::new();
    let github = world.on_github("");
    let id = github.ready("t");
    world
        .run(&format!("task edit {id} --max-budget-usd 1"))
        .ok();
    world.run("once");
    assert_eq!(only(world.calls()).value_of("--max-budget-usd"), Some("1"));
}

#[test]
fn github_refuses_another_repo_and_a_cycle_in_the_text() {
    let mut world = World::new();
    world.folder("root/web");
    let github = world.on_github("repos: [acme/api, acme/web]");
    let one = github.ready("one");
    let body = "Blocked by #1 until the schema is settled.";
    world
        .run(&format!(
            "task add two --workplace api --ready --body '{body}'"
        ))
        .ok();
    for (line, complaint) in [
        ("api#1 --workplace web", "transfer the issue"),
        ("api#1 --body 'Builds on #2'", "would make a cycle"),
        ("api#2 --unset after", "a sentence in the task's text"),
    ] {
        assert_has(
            &world.run(&format!("task edit {line}")).exits(2).stderr,
            complaint,
        );
    }

    github.earlier(1, |repos| {
        repos.change(0, MAINTAINER, &json!({ "body": "Blocked by #2" }))
    });
    assert_has(
        &world.run(&format!("why {one}")).ok().stdout,
        "lead round in a cycle",
    );
    world.run("task edit api#1 --unset after").ok();
    assert_eq!(world.json("task show api#1")["after"], json!([]));
}

#[test]
fn notion_moves_a_task_between_projects_and_keeps_a_page_that_is_more_than_text() {
    let mut world = World::new();
    let notion = world.on_notion("");
    let id = notion.ready("t", "Mine.");
    notion.project("Web", json!({ "rich_text": notion::pieces("web") }));
    world.run(&format!("task edit {id} --workplace web")).ok();
    assert_eq!(world.json(&format!("task show {id}"))["workplace"], "web");

    notion.edit(&id, |page| {
        page.blocks
            .push(json!({ "id": "1", "type": "image", "image": {} }))
    });
    let refusal = world
        .run(&format!("task edit {id} --title other --body New."))
        .exits(2)
        .stderr;
    assert_has(&refusal, "edit its text in Notion");
    let shown = world.json(&format!("task show {id}"));
    assert_eq!(
        [
            text(&shown["title"]),
            text(&shown["body"]).lines().next().unwrap(),
            text(&shown["status"])
        ],
        ["t", "Mine.", "ready"]
    );
}

#[test]
fn a_task_that_is_taken_off_its_stack_is_told_that_its_work_still_rests_there() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("One", "echo one >one");
    world.did("Two --on 1", "echo two >two");
    assert_has(
        &world.run("task edit 2 --unset on").ok().stdout,
        "rests on task 1 until `agent-worker task release 2 --rebase`",
    );
    world.reworked("2", "--rebase", "true");
    world.run("task accept 2").ok();
    assert!(!world.path("root/api/one").exists());
}
