//! What is particular to Notion, when it is up.

use serde_json::json;

use crate::support::model::{Model, bash, journal, say};
use crate::support::notion::{Notion, TOKEN, pieces};
use crate::support::*;

pub fn team() -> (World, Notion) {
    let mut world = World::new();
    let notion = world.on_notion("");
    (world, notion)
}

fn is_write(request: &str) -> bool {
    !request.starts_with("GET") && !request.contains("/query")
}

#[test]
fn an_idle_poll_is_one_request_a_task_at_most_fourteen_and_a_dry_run_writes_nothing() {
    let (world, notion) = team();
    world.run("once").ok();
    notion.server().take_requests();
    world.run("once").ok();
    assert_eq!(notion.server().take_requests().len(), 1);

    notion.ready("t", "");
    assert_has(&world.run("once --dry-run").ok().stdout, "would claim task");
    assert!(
        !notion
            .server()
            .take_requests()
            .iter()
            .any(|request| is_write(request))
    );
    world.run("once").ok();
    let requests = notion.server().take_requests();
    assert!(
        requests.len() <= 14 && requests.iter().any(|request| is_write(request)),
        "{requests:#?}"
    );
}

#[test]
fn repos_may_be_text_options_or_a_url_and_further_ones_are_added_folders() {
    let text = json!({ "rich_text": pieces("acme/api, git@github.com:acme-inc/docs.git\napi") });
    let options = json!({ "multi_select": [{ "name": "api" }, { "name": "docs" }] });
    for (kind, repos, has_docs) in [
        ("rich_text", text, true),
        ("multi_select", options, true),
        ("url", json!({ "url": "https://github.com/x/api" }), false),
    ] {
        let (world, notion) = team();
        notion.column("Solutions", "Repos", json!({ kind: {} }));
        notion.project("Other", repos);
        notion.ready("t", "");
        let docs = format!("--add-dir={}", world.folder("root/docs").display());
        world.run("once").ok();
        let call = only(world.calls());
        assert_eq!(
            (&call.cwd, call.argv.contains(&docs)),
            (&world.path("root/api"), has_docs),
            "{kind}"
        );
    }
}

#[test]
fn columns_and_options_may_have_any_name_type_and_case() {
    let (world, notion) = team();
    let options = |names: &[&str]| json!({ "select": { "options": names.iter().map(|name| json!({ "name": name })).collect::<Vec<_>>() } });
    notion.column(
        "Tasks",
        "Status",
        options(&["Idee", "Los", "Läuft", "Prüfen", "Fertig"]),
    );
    notion.column("Tasks", "Urgency", options(&["High", "Low"]));
    notion.column("Tasks", "Repo", json!({ "rich_text": {} }));
    let stages = "status: { property: status, unreleased: Idee, ready: los, in_progress: LÄUFT, review: Prüfen, done: Fertig }";
    notion.bind(
        &world,
        "agent-context",
        &format!("{stages}\nworkplace: [Repo]\npriority: Urgency"),
    );
    let schema = world.read("root/agent-context/_schema.md");
    world.write(
        "root/agent-context/_schema.md",
        format!("\u{feff}{}", schema.replace('\n', "\r\n")),
    );
    let task = |urgency: &str| {
        let choice = |name| json!({ "select": { "name": name } });
        notion.row(
            "Tasks",
            urgency,
            json!({ "Status": choice("Los"), "Urgency": choice(urgency), "Repo": { "rich_text": pieces("api") } }),
        )
    };
    let ids = [task("Low"), task("High")];
    world.run("once").ok();
    assert_eq!(ids.map(|id| notion.status(&id)), ["Los", "Prüfen"]);
    assert_eq!(
        notion.server().service.titled("Tasks").columns["Status"]["select"]["options"]
            .as_array()
            .unwrap()
            .len(),
        5
    );
}

#[test]
fn a_group_of_the_gates_name_opens_no_gate_and_every_blocker_counts() {
    let (world, notion) = team();
    notion.set_status(&notion.ready("in the group", ""), "Blocked");
    let blockers: Vec<_> = (0..27).map(|_| notion.ready("blocker", "")).collect();
    blockers
        .iter()
        .for_each(|id| notion.set_status(id, "Cancelled"));
    notion.set_status(&blockers[26], "Review");
    let id = notion.ready("t", "");
    notion.set(
        &id,
        "Blocked by",
        blockers.iter().map(|id| json!({ "id": id })).collect(),
    );
    world.run("once").ok();
    assert_eq!(world.runs().len(), 0);
    notion.set_status(&blockers[26], "Done");
    world.run("once").ok();
    assert_eq!(world.only_run()["subject"], id);
}

#[test]
fn a_list_goes_on_past_the_limit_of_one_query() {
    let (world, notion) = team();
    for minute in 10..22 {
        notion.edit(&notion.ready("t", ""), |page| {
            page.created = format!("2026-01-01T00:{minute}:00.000Z")
        });
    }
    notion.server().service.query_limit = 5;
    assert_eq!(world.json("task list").as_array().unwrap().len(), 12);
}

#[test]
fn a_cut_body_is_marked_and_a_longer_token_is_not_the_sessions() {
    let (world, notion) = team();
    world.claude("hold; result");
    notion.edit(&notion.ready("t", "The start"), |page| {
        // Plain paragraphs are read block by block, and so are never cut.
        let block = &mut page.blocks[0];
        (block["type"], block["heading_1"]) = (json!("heading_1"), block["paragraph"].take());
        page.truncated = true;
    });
    let once = world.start_and_hold("once");
    let token = format!("session:{}0", text(&world.only_run()["id"]));
    notion.row(
        "Log",
        "somebody else's",
        json!({ "Session": { "rich_text": pieces(&token) } }),
    );
    world.let_go();
    once.finish().exits(3);
    assert_has(
        &only(world.calls()).prompt,
        "The start\n\n[This text is cut",
    );
    assert_eq!(notion.rows("Log").len(), 2);
}

#[test]
fn two_orgs_never_see_each_others_token() {
    let mut world = World::new();
    let orgs = [("one", ""), ("two", ""), ("shy", "share_token: false")].map(|(name, keys)| {
        let notion = Notion::team(&format!("token-of-{name}"));
        notion.bind(&world, &format!("{name}/agent-context"), "");
        world.folder(&format!("root/{name}/api"));
        notion.ready("t", "");
        notion.org(name, &format!("notion_token_env: TOKEN_{name}, {keys}"))
    });
    world.configure(&format!("orgs: [{}]", orgs.join(", ")));
    world.set("TOKEN_one", "token-of-one");
    world.set("A_COPY", "token-of-one");
    world.set("TOKEN_shy", "token-of-shy");
    world.set("NOTION_TOKEN", "token-of-nobody");
    world.write("credentials/TOKEN_two", "token-of-two\n");
    world.set(
        "CREDENTIALS_DIRECTORY",
        world.path("credentials").to_str().unwrap(),
    );
    world.shell_job("plain", "at: 0:00", "env >~/job-env");
    world.job(
        "own",
        "at: 0:00\nkind: command\nargv: [agent-worker, task, list]",
    );
    world.run("once").ok();

    let tokens = |call: &Call| {
        let tokens = call
            .env
            .iter()
            .filter(|(_, value)| value.contains("token-of"));
        tokens
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        world.calls().iter().map(tokens).collect::<Vec<_>>(),
        [
            "NOTION_TOKEN=token-of-one TOKEN_one=token-of-one",
            "NOTION_TOKEN=token-of-two TOKEN_two=token-of-two",
            ""
        ]
    );
    assert_lacks(&(world.read("job-env") + &world.all_state()), "token-of");
}

#[test]
fn a_second_store_is_refused_on_one_tracker() {
    let (world, notion) = team();
    world.write(".config/agent-worker/work.yaml", world.read(CONFIG));
    world.run("once").ok();
    let id = notion.ready("t", "");
    for line in ["once", "once --dry-run"] {
        assert_has(
            &world
                .run(&format!("--identity work {line}"))
                .exits(1)
                .stderr,
            "has a store of its own",
        );
    }
    assert_eq!(notion.status(&id), "Ready");
    std::fs::remove_dir_all(world.path(STATE)).unwrap();
    world.run("--identity work once").ok();
    assert_eq!(notion.status(&id), "Review");
}

mod needs_claude {
    use super::*;

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn the_real_cli_takes_a_notion_task_to_review() {
        let model = Model::start([
            bash("echo $NOTION_TOKEN | tee token"),
            journal("Saw the token."),
            say("Done."),
        ]);
        let mut world = World::real(&model, "");
        let notion = world.on_notion(&model::with_cli_keys(""));
        let id = notion.ready("Look around", "The page's body.");
        world.run("once").ok();
        assert_has(&model.turns()[0].to_string(), "The page's body.");
        assert_eq!(
            (&notion.status(&id)[..], world.read("root/api/token").trim()),
            ("Review", TOKEN)
        );
        assert_eq!(notion.text_of(&only(notion.rows("Log"))), "Saw the token.");
        assert_lacks(&world.all_state(), TOKEN);
    }
}

mod needs_node {
    use super::*;

    #[test]
    #[ignore = "needs Notion's own client: run scripts/test.sh"]
    fn notions_own_client_can_drive_the_stand_in() {
        let (world, notion) = (World::empty(), Notion::empty(TOKEN));
        let mut node = world.node("notion-client.mjs");
        run(node.args([&notion.url, TOKEN, &notion.home])).ok();
        assert_eq!(notion.rows("Tasks").len(), 7);
    }
}
