//! Notion at its worst.

use std::time::Duration;

use crate::notion::team;
use crate::support::faults::{Fault, WRITE_FAULTS};
use crate::support::*;

const CLAIM: &str = r#"{"name":"In progress"}"#;
const ENTRY: &str = r#""Session":{"rich_text""#;
const PROPOSAL: &str = r#"{"name":"Not started"}"#;
const HAND_BACK: &str = r#"{"name":"Review"}"#;

#[test]
fn a_request_that_hangs_is_given_up_and_looked_for() {
    let (world, notion) = team();
    world.configure(&format!(
        "orgs: [{}]",
        notion.org("acme", "api_timeout_seconds: 2")
    ));
    notion.ready("t", "");
    notion.fail(ENTRY, Fault::Hangs);
    assert_has(&world.run("once").ok().stderr, "no answer came in time");
    assert_eq!(notion.rows("Log").len(), 1);
}

#[test]
fn while_notion_is_down_writes_wait_and_other_orgs_are_served() {
    let (world, notion) = team();
    world.configure(&format!(
        "orgs: [{}, other]",
        notion.org("acme", "layer: agent-context")
    ));
    ["root/acme/api", "root/other/api"]
        .iter()
        .for_each(|folder| _ = world.folder(folder));
    world.claude("hold; journal; result");
    let id = notion.ready("t", "");
    world
        .run("task add local --org other --workplace api --ready")
        .ok();
    let once = world.start_and_hold("once");
    notion.server().always = Some((String::new(), Fault::NotApplied));
    world.let_go();
    assert_has(&once.finish().exits(1).stdout, "cost: $0.4213");
    assert_eq!(world.stage("1"), "review");
    world.run("once").exits(1);
    assert_has(
        &world.run("status").ok().stdout,
        "is exited: cannot tell whether the session journaled: Notion answered 502",
    );

    notion.server().always = None;
    world.run("once").ok();
    assert_eq!(
        (&notion.status(&id)[..], world.calls().len()),
        ("Review", 2)
    );
    assert_eq!(
        only(notion.rows("Log"))["properties"]["Status"]["select"]["name"],
        "Final"
    );
    assert_eq!(
        world.json("status")["attention"].as_array().unwrap().len(),
        0
    );
}

#[test]
fn retry_after_is_obeyed_in_place_if_short_and_across_restarts_if_long() {
    let (world, notion) = team();
    notion.fail("/query", Fault::Throttled(2));
    world.run("once").ok();
    let times: Vec<_> = notion
        .server()
        .requests
        .iter()
        .rev()
        .map(|(at, _)| *at)
        .collect();
    assert!(times[0] - times[1] >= Duration::from_millis(1990));

    notion.ready("t", "");
    notion.fail(ENTRY, Fault::Throttled(7200));
    world.run("once").exits(1);
    notion.server().take_requests();
    assert_has(
        &world.run("once").exits(1).stderr,
        "Notion asks for no requests until",
    );
    assert_eq!(
        (notion.server().take_requests().len(), world.calls().len()),
        (0, 1)
    );
    assert_has(&world.run("status").ok().stdout, "owed write");
}

#[test]
fn a_trashed_task_or_project_gives_a_reason_and_no_loop() {
    let (world, notion) = team();
    world.claude("hold; journal; result");
    let id = notion.ready("t", "");
    let once = world.start_and_hold("once");
    notion.edit(&id, |page| page.in_trash = true);
    world.let_go();
    assert_has(&once.finish().stderr, "the task was removed");
    assert_eq!(
        (text(&world.only_run()["phase"]), notion.rows("Log").len()),
        ("closed", 1)
    );

    notion.ready("orphan", "");
    notion.edit(text(&notion.rows("Projects")[0]["id"]), |page| {
        page.in_trash = true
    });
    assert_has(
        &world.run("once").ok().stderr,
        "its Project is in the trash, or not shared",
    );
    assert_eq!(world.runs().len(), 1);
}

#[test]
fn a_refused_proposal_or_receipt_does_not_hold_up_the_hand_back() {
    let (world, notion) = team();
    world.claude(r#"tool propose_task '{"title":"Idea","body":""}'; journal; result"#);
    let id = notion.ready("t", "");
    notion.fail(PROPOSAL, Fault::Refused(403));
    notion.fail("/comments", Fault::Refused(403));
    assert_has(
        &world.run("once").exits(3).stderr,
        "a proposed task was not filed: Notion answered 403",
    );
    assert_eq!(notion.status(&id), "Review");
}

#[test]
fn a_column_that_changes_type_is_read_again() {
    let (world, notion) = team();
    world.run("once").ok();
    let options =
        notion.server().service.titled("Tasks").columns["Status"]["status"]["options"].clone();
    notion.column(
        "Tasks",
        "Status",
        serde_json::json!({ "select": { "options": options } }),
    );
    let id = notion.ready("t", "");
    world.run("once").ok();
    assert_eq!(notion.status(&id), "Review");
}

#[test]
fn a_renamed_option_is_noticed_and_never_made_again() {
    let (world, notion) = team();
    let select = |names: [&str; 5]| serde_json::json!({ "select": { "options": names.map(|name| serde_json::json!({ "name": name })) } });
    notion.column(
        "Tasks",
        "Status",
        select(["Not started", "Ready", "In progress", "Review", "Done"]),
    );
    world.run("once").ok();
    notion.column(
        "Tasks",
        "Status",
        select(["Not started", "Ready", "Doing", "Review", "Done"]),
    );
    let id = notion.ready("t", "");
    assert_has(
        &world.run("once").exits(1).stderr,
        "has no option `In progress`",
    );
    assert_eq!(notion.status(&id), "Ready");
}

#[test]
fn a_task_that_cannot_be_read_whole_stays_ready_and_blocks_nothing() {
    let (world, notion) = team();
    let ids = [
        notion.ready("no project", ""),
        notion.ready("no text", ""),
        notion.ready("fine", ""),
    ];
    notion.fail(
        text(&notion.rows("Solutions")[0]["id"]),
        Fault::Refused(403),
    );
    notion.fail("/children", Fault::Refused(400));
    assert_eq!(
        world
            .run("once")
            .ok()
            .stderr
            .matches("cannot be read whole")
            .count(),
        2
    );
    assert_eq!(
        ids.map(|id| notion.status(&id)),
        ["Ready", "Ready", "Review"]
    );
}

#[test]
fn a_journal_that_takes_no_entry_costs_two_sessions_at_most_and_starves_no_job() {
    for fault in [Fault::Refused(401), Fault::NotApplied] {
        let mut world = World::new();
        let notion = world.on_notion("poll_seconds: 0.05");
        let ids: Vec<_> = (0..4).map(|_| notion.ready("t", "")).collect();
        notion.server().always = Some((ENTRY.into(), fault));
        world.shell_job("tick", "every_minutes: 0.002", "echo >>~/ticks");
        let _daemon = world.daemon();
        wait_until("the job has kept its pace", || {
            world.lines("ticks").len() > 15 && world.calls().len() >= 2
        });
        assert_eq!(world.calls().len(), 2);
        notion.server().always = None;
        wait_until("all are in review", || {
            ids.iter().all(|id| notion.status(id) == "Review")
        });
        assert_eq!(notion.rows("Log").len(), 4);
    }
}

mod slow {
    use super::*;

    #[test]
    fn a_long_draft_is_split_and_completed_after_a_fault() {
        for fault in WRITE_FAULTS {
            let (world, notion) = team();
            let report = format!("x{}", "🦀é".repeat(170_000));
            world.write("report", &report);
            world.claude(r#"result "$(cat ~/report)""#);
            notion.ready("t", "");
            notion.fail("PATCH /v1/blocks", fault);
            world.run("once").exits(3);
            let written = notion.text_of(&only(notion.rows("Log")));
            assert!(
                written.starts_with(&report) && written.matches('🦀').count() == 170_000,
                "{fault:?}"
            );
            assert_eq!(written.matches("Outcome:").count(), 1);
        }
    }

    #[test]
    fn each_write_may_fail_in_each_way_and_is_made_once() {
        for fault in WRITE_FAULTS.into_iter().chain([Fault::Throttled(0)]) {
            let (world, notion) = team();
            world.claude(r#"tool propose_task '{"title":"Idea","body":""}'; journal; result"#);
            let id = notion.ready("t", "");
            [CLAIM, ENTRY, PROPOSAL, "POST /v1/comments", HAND_BACK]
                .iter()
                .for_each(|write| notion.fail(write, fault));
            world.run("once").ok();
            assert_eq!(notion.server().planned, []);
            let counts = (
                world.calls().len(),
                notion.rows("Log").len(),
                notion.rows("Tasks").len(),
            );
            assert_eq!(
                (&notion.status(&id)[..], counts),
                ("Review", (1, 1, 2)),
                "{fault:?}"
            );

            notion.edit(&id, |page| assert_eq!(page.comments.len(), 1, "{fault:?}"));

            notion.fail(PROPOSAL, fault);
            let added = world.run("task add another --workplace api").ok().stdout;
            assert_eq!(
                (
                    notion.rows("Tasks").len(),
                    text(&notion.rows("Tasks")[2]["id"])
                ),
                (3, added.trim()),
                "{fault:?}"
            );
        }
    }
}
