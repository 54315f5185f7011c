//! From an empty workspace to a first run, and what `doctor` says on the way.

use serde_json::json;

use crate::doctor::healthy;
use crate::support::faults::Fault;
use crate::support::notion::workspace::{Source, new_id};
use crate::support::notion::{Notion, TOKEN, pieces};
use crate::support::*;

#[test]
fn init_takes_an_empty_workspace_to_a_first_run() {
    let (mut world, notion) = (healthy(), Notion::empty(TOKEN));
    world.set("NOTION_TOKEN", TOKEN);
    world.configure(&format!("orgs: [{}]", notion.org("acme", "")));
    assert_has(
        &world.run("doctor").ok().stdout,
        "warn  org acme: NOTION_TOKEN is set, but there is no",
    );

    let init = format!(
        "init --notion https://app.notion.com/p/Team-{}",
        notion.home.replace('-', "")
    );
    notion.fail("Priority", Fault::AppliedWithNoReply);
    assert_has(&world.run(&init).exits(1).stderr, "safe to run this again");
    world.run(&init).ok();
    assert_eq!(notion.server().service.sources.len(), 4);
    assert_has(&world.run(&init).exits(2).stderr, "already exists");
    assert_has(&world.run("doctor").ok().stdout, "notion tracker");

    assert_has(
        &world.run("task add t --workplace api").exits(2).stderr,
        "no Project leads to the repo `api`",
    );
    ["One", "Two"]
        .iter()
        .for_each(|title| _ = notion.project(title, json!({ "rich_text": pieces("api") })));
    assert_has(
        &world.run("task add t --workplace api").exits(2).stderr,
        r#"["One","Two"]"#,
    );
    let id = world
        .run("task add t --workplace two --ready --priority 2")
        .ok()
        .stdout;
    world.claude("journal; result");
    wait_until("the task has run", || {
        world.run("once").ok().stdout.contains("cost")
    });
    assert_eq!(notion.status(id.trim()), "Review");
}

#[test]
fn doctor_names_each_fix_and_writes_nothing() {
    let mut world = healthy();
    let notion = world.on_notion("");
    let fails =
        |world: &World, finding: &str| assert_has(&world.run("doctor").exits(1).stdout, finding);
    notion.project("Lost", json!({ "rich_text": pieces("gone") }));
    notion.ready("t", "");
    assert_has(
        &world.run("doctor").ok().stdout,
        "will be skipped: the workplace `gone` does not exist",
    );
    assert!(!world.path(".local").exists());

    for (keys, finding) in [
        (
            "status: { ready: Go }",
            "has no option `Go` (it has: Not started, Ready",
        ),
        (
            "status: { property: Priority }",
            "the column `Priority` of `Tasks` is of type number; make it status or select",
        ),
        ("log: { session: Run }", "`Log` has no column `Run`"),
        (
            "status: { redy: Go }",
            "_schema.md:4: unknown key `redy`; the nearest known key is `ready`",
        ),
        (
            "api_url: http://elsewhere",
            "_schema.md:4: unknown key `api_url`",
        ),
    ] {
        notion.bind(&world, "agent-context", keys);
        fails(&world, finding);
    }
    notion.bind(&world, "agent-context", "");
    world.set("NOTION_TOKEN", "another-token");
    fails(&world, "put a valid token in NOTION_TOKEN");
    world.env.remove("NOTION_TOKEN");
    fails(&world, "NOTION_TOKEN is not set");
    assert!(
        notion
            .server()
            .take_requests()
            .iter()
            .all(|request| request.starts_with("GET") || request.contains("/query"))
    );
}

#[test]
fn an_unshared_database_is_named_and_its_empty_relation_is_never_written_back() {
    for (database, column) in [
        ("Projects", "`Project` of `Tasks`"),
        ("Solutions", "`Solution` of `Projects`"),
    ] {
        let mut world = healthy();
        let notion = world.on_notion("");
        let id = notion.ready("t", "");
        notion.server().service.titled(database).shared = false;
        assert_has(
            &world.run("doctor").exits(1).stdout,
            &format!("the database that {column} relates to is not shared"),
        );
        assert_has(&world.run("once").ok().stderr, "share");
        world.run(&format!("task done {id}")).ok();
        world.run(&format!("task release {id}")).ok();

        notion.server().service.titled(database).shared = true;
        world.claude("journal; result");
        wait_until("the task has run", || {
            world.run("once").ok().stdout.contains("cost")
        });
    }
}

#[test]
fn either_id_works_and_a_real_choice_is_put_to_the_user() {
    let (world, notion) = crate::notion::team();
    let database = notion.server().service.titled("Tasks").database.clone();
    let second = Source {
        id: new_id(),
        database,
        title: "Archive".into(),
        columns: Default::default(),
        shared: true,
    };
    notion.server().service.sources.push(second);
    let (id, source) = (notion.ready("t", ""), notion.source("Tasks"));
    assert_has(
        &world.run("once").exits(1).stderr,
        &format!("put the id of one in its place: {source} for `Tasks`, or"),
    );

    let bind = |tasks: &str| {
        world.write(
            "root/agent-context/_schema.md",
            format!(
                "---\ntracker: {tasks}\nactivity_log: {}\n---",
                notion.link("Log")
            ),
        );
    };
    bind(&notion.home);
    assert_has(
        &world.run("once").exits(1).stderr,
        "paste the database's own link",
    );
    bind(&source.replace('-', ""));
    world.run("once").ok();
    assert_eq!(notion.status(&id), "Review");
}

#[test]
fn init_leaves_a_teams_own_database_of_the_same_title_alone() {
    let (world, notion) = crate::notion::team();
    std::fs::remove_file(world.path("root/agent-context/_schema.md")).unwrap();
    assert_has(
        &world
            .run(&format!("init --notion {}", notion.home))
            .exits(1)
            .stderr,
        "already has another `Tasks`",
    );
    assert!(!world.path("root/agent-context/_schema.md").exists());
}
