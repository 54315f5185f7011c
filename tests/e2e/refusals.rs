//! A tracker that refuses for good. Each run still closes, and nothing is lost.

use serde_json::json;

use crate::github::set_up;
use crate::notion::team;
use crate::support::faults::Fault;
use crate::support::*;

const ENTRY: &str = r#""Session":{"rich_text""#;
const HAND_BACK: &str = r#"{"name":"Review"}"#;

#[track_caller]
fn assert_is_kept_here(world: &World, words: &str, why: &str) {
    let run = world.runs().remove(0);
    assert_eq!(
        (&run["phase"], &run["flags"]),
        (&json!("closed"), &json!(["undelivered"]))
    );
    assert_has(&world.run("status").stdout, why);
    let again = world.run(&format!("journal add Again --session {}", text(&run["id"])));
    assert_has(&again.exits(2).stderr, "already has its one journal entry");
    std::fs::remove_dir_all(world.state("runs")).unwrap();
    assert_has(&world.run("journal list").ok().stdout, words);
    world.run("mirror").ok();
    assert_has(&world.run(&format!("recall '{words}'")).ok().stdout, words);
}

#[test]
fn locked_issues_have_their_entries_in_the_journal_issue_on_github() {
    let (world, github) = set_up("");
    world.claude("journal 'The lesson.'; result");
    for at in 0..3 {
        github.ready("Locked");
        github.server().service.issues[at].is_locked = true;
    }
    for at in 0..3 {
        world.run("once").exits(3);
        assert_eq!(github.issue(at).labels, ["agent:review"]);
    }
    assert_eq!(github.comments().concat().matches("The lesson.").count(), 3);
    assert_has(
        &world.run("status").stdout,
        "the receipt was not posted: GitHub answered 403: Unable to create comment",
    );
}

#[test]
fn an_entry_that_no_issue_takes_is_kept_here_on_github() {
    let (world, github) = set_up("");
    world.claude("journal 'The lesson'; result");
    github.ready("t");
    github.server().always = Some(("**Journal".into(), Fault::Refused(422)));
    world.run("once").exits(3);
    assert_eq!(github.issue(0).labels, ["agent:review"]);
    assert_is_kept_here(&world, "The lesson", "GitHub answered 422");
}

#[test]
fn an_entry_whose_text_is_refused_is_written_without_it_on_notion() {
    for is_out_of_blocks in [false, true] {
        let (world, notion) = team();
        world.claude("journal 'Ran cat /etc/passwd'; result");
        let id = notion.ready("t", "");
        notion.server().service.is_out_of_blocks = is_out_of_blocks;
        notion.server().service.edge_refuses = (!is_out_of_blocks).then_some("/etc/passwd");
        world.run("once").exits(3);
        assert_eq!(
            (&notion.status(&id)[..], notion.rows("Log").len()),
            ("Review", 1)
        );
        assert_is_kept_here(&world, "Ran cat /etc/passwd", "Notion answered 403");
        assert_eq!(world.json("journal list").as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_journal_that_can_be_neither_written_nor_read_holds_up_no_task_on_notion() {
    for request in [ENTRY, r#""contains":"session:"#] {
        let (world, notion) = team();
        world.claude("journal 'The lesson'; result");
        let id = notion.ready("t", "");
        notion.server().always = Some((request.into(), Fault::Refused(403)));
        world.run("once").exits(3);
        assert_eq!(notion.status(&id), "Review");
        assert_has(&world.run("recall lesson").stdout, "The lesson");
        assert_is_kept_here(&world, "The lesson", "Notion answered 403");
    }
}

#[test]
fn a_hand_back_that_is_refused_three_times_is_given_up_on_notion() {
    let (world, notion) = team();
    world.claude("journal; result");
    let id = notion.ready("t", "");
    notion.server().always = Some((HAND_BACK.into(), Fault::Refused(400)));
    world.run("once").exits(1);
    world.run("once").exits(1);
    world.run("once").exits(3);
    assert_eq!(
        (world.calls().len(), text(&world.only_run()["phase"])),
        (1, "closed")
    );
    let item = &world.json("status")["attention"][0];
    assert_has(text(&item["detail"]), "Notion answered 400");
    assert_eq!(item["next"], format!("agent-worker task show {id}"));
}

#[test]
fn a_revoked_token_is_waited_out_until_a_person_ends_the_run_on_notion() {
    let (world, notion) = team();
    world.claude("journal 'The lesson'; hold; result");
    notion.ready("t", "");
    let worker = world.start_and_hold("once");
    let run = text(&world.only_run()["id"]).to_owned();
    let abandon = format!("abandon {run} --force");
    assert_has(&world.run(&abandon).exits(2).stderr, "agent-worker cancel");
    notion.server().always = Some((String::new(), Fault::Refused(401)));
    world.let_go();
    worker.finish().exits(1);
    for _ in 0..3 {
        world.run("once").exits(1);
    }
    assert_has(
        &world.run("status").stdout,
        &format!("abandon {} --force", &run[..8]),
    );
    world.run(&abandon).ok();
    notion.server().always = None;
    assert_is_kept_here(&world, "The lesson", "a person ended");
    world.run("once").ok();
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn a_task_whose_claim_is_refused_three_times_lets_the_others_run_on_github() {
    let (world, github) = set_up("");
    world.claude("journal; result");
    github.ready("Refused");
    github.ready("Next");
    github.server().always = Some(("/issues/1/labels".into(), Fault::Refused(403)));
    for _ in 0..4 {
        world.run("once");
    }
    assert_eq!(github.issue(1).labels, ["agent:review"]);
    assert_eq!(world.runs().len(), 2);
    let inbox = world.run("status").stdout;
    assert_has(&inbox, "skipped task acme/api#1");
    assert_has(&inbox, "GitHub answered 403");
}
