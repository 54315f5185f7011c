//! What Notion does that one would not guess.

use serde_json::{Value, json};

use crate::notion::team;
use crate::support::faults::{Fault, QUICK_API};
use crate::support::notion::workspace::{new_id, this_minute};
use crate::support::*;

const ENTRY: &str = r#""Session":{"rich_text""#;

fn block(kind: &str, content: Value) -> Value {
    json!({ "object": "block", "id": new_id(), "type": kind, kind: content })
}

fn words(text: &str) -> Value {
    json!({ "type": "text", "plain_text": text })
}

#[test]
fn a_page_with_no_title_is_called_untitled() {
    let mut world = World::new().with_scripts();
    let notion = world.on_notion("");
    world.configure(&format!("orgs: [{}]", notion.org("acme", IN_WORKTREES)));
    let id = notion.ready("", "Spell out the first line.");
    world.script(&id, "sed -i 1s/.*/one/ lines");
    wait_until("it has run", || {
        world.run("once").ok();
        world.stage(&id) == "review"
    });
    assert_has(&world.board("").page("/tasks"), "<bdi>Untitled</bdi></a>");
    world.run(&format!("task accept {id}")).ok();
    assert_eq!(world.sh("git log -1 --format=%s").trim(), "Untitled");
}

#[test]
fn a_text_arrives_as_it_was_written() {
    let (world, _notion) = team();
    let text = "Run this:\n\n\n\n```sh\n  grep -E '^a|b\\.$' <in >out\n\n\techo ${HOME} [x] *~\n```\n\nNot <br> nor \\*.";
    let long = format!("{text}{}\n\nThe end.", "x".repeat(60_000));
    let entry = json!({ "summary": "Use `a[0]`,\nnot $a." }).to_string();
    world.write("entry", entry);
    world.claude(r#"tool journal "$(<~/entry)"; result"#);
    for text in [text, &long] {
        let add = [
            "task",
            "add",
            "Title",
            "--workplace",
            "api",
            "--ready",
            "--body",
            text,
        ];
        let id = run(&mut world.command(&add)).ok().stdout;
        wait_until("it has run", || {
            world.run("once").ok();
            world.stage(id.trim()) == "review"
        });
        assert_has(&world.calls().pop().unwrap().prompt, text);
    }
    assert_has(
        crate::support::text(&world.json("journal list")[0]["body"]),
        "Use `a[0]`,\nnot $a.",
    );
}

#[test]
fn a_page_of_rich_blocks_arrives_with_its_code_and_its_bookmarks() {
    let (world, notion) = team();
    world.claude("journal; result");
    let id = notion.ready("t", "");
    let code =
        json!({ "type": "text", "plain_text": r"a\*b<br>", "annotations": { "code": true } });
    notion.edit(&id, |page| {
        page.blocks = vec![
            block(
                "heading_1",
                json!({ "rich_text": [words("Costs $5 <net>")] }),
            ),
            block(
                "paragraph",
                json!({ "rich_text": [words("Match\n"), code, words(r" in C:\[x]")] }),
            ),
            block("code", json!({ "rich_text": [words("echo \\$a\n<br>")] })),
            block(
                "bookmark",
                json!({ "url": "https://example.org/spec", "caption": [words("The spec")] }),
            ),
            block("embed", json!({ "url": "https://example.org/board" })),
        ];
    });
    world.run("once").ok();
    let prompt = only(world.calls()).prompt;
    assert_has(
        &prompt,
        "# Costs $5 <net>\nMatch\n`a\\*b<br>` in C:\\[x]\n```bash\necho \\$a\n<br>\n```\n\
         https://example.org/spec The spec\nhttps://example.org/board",
    );
    assert_lacks(&prompt, "This text is cut");
}

#[test]
fn a_comments_links_and_the_comments_on_blocks_reach_the_next_session() {
    let (world, notion) = team();
    world.claude("journal; result");
    let id = notion.ready("t", "Use the old parser.");
    world.run("once").ok();
    let comment = |pieces: Value| json!({ "object": "comment", "id": new_id(), "created_time": this_minute(), "rich_text": pieces });
    let link =
        json!({ "type": "text", "plain_text": "this page", "href": "https://example.org/how" });
    let mut paragraph = String::new();
    notion.edit(&id, |page| {
        page.comments.push(comment(json!([words("Follow "), link])));
        paragraph = text(&page.blocks[0]["id"]).to_owned();
    });
    let inline = vec![comment(json!([words("No, the new one.")]))];
    notion
        .server()
        .service
        .inline_comments
        .insert(paragraph, inline);
    notion.set_status(&id, "Ready");
    world.run("once").ok();
    let prompt = world.calls().pop().unwrap().prompt;
    assert_has(&prompt, "Follow [this page](https://example.org/how)");
    assert_has(&prompt, "On \"Use the old parser.\": No, the new one.");
}

#[test]
fn doctor_finds_an_integration_that_may_not_comment() {
    let (world, notion) = team();
    notion.server().service.lacks_comments = true;
    assert_has(
        &world.run("doctor").exits(1).stdout,
        "read and insert comments",
    );
    notion.server().service.lacks_comments = false;

    world.claude("journal; result");
    notion.ready("t", "");
    notion.fail("POST /v1/comments", Fault::Refused(403));
    world.run("once").exits(3);
    assert_has(&world.run("doctor").exits(1).stdout, "POST comments");
}

#[test]
fn a_write_that_was_saved_despite_its_503_is_not_made_again() {
    let (world, notion) = team();
    // No query shows it in time.
    let org = notion
        .org("acme", "")
        .replace("api_lag_seconds: 0.4", "api_lag_seconds: 0");
    world.configure(&format!("orgs: [{org}]"));
    world.claude("journal; result");
    notion.ready("t", "");
    notion.server().service.saves_and_fails = Some(ENTRY);
    world.run("once").ok();
    assert_eq!(notion.rows("Log").len(), 1);
}

mod slow {
    use super::*;

    #[test]
    fn with_the_default_times_a_write_that_takes_most_of_a_minute_is_made_once() {
        let (world, notion) = team();
        let org = notion
            .org("acme", "")
            .replace(QUICK_API, "api_requests_per_minute: 6000");
        world.configure(&format!("orgs: [{org}]"));
        world.claude("journal; result");
        notion.ready("t", "");
        notion.fail(ENTRY, Fault::AppliedAfter(55));
        assert!(world.command(&["once"]).output().unwrap().status.success());
        let requests = notion.server().requests.clone();
        let writes = requests
            .iter()
            .filter(|(_, request)| request.body.to_string().contains(ENTRY));
        assert_eq!((writes.count(), notion.rows("Log").len()), (1, 1));
    }
}
