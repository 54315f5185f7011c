//! What leaves the machine has no secret in it.

use serde_json::json;

use crate::support::*;

const KEY: &str = "AKIAMADEUP0123456789";

/// Each way in which a session's words can leave.
fn say_everywhere(world: &World, words: &str) {
    let account = json!({ "summary": words, "needs_human": words, "not_covered": [words] });
    world.write("account", account.to_string());
    world.write(
        "proposal",
        json!({ "title": words, "body": words }).to_string(),
    );
    world.claude(r#"tool journal "$(<~/account)"; tool propose_task "$(<~/proposal)"; result"#);
}

#[test]
fn a_key_that_a_session_quotes_reaches_neither_notion_nor_a_notification() {
    let mut world = World::new();
    let notion = world.on_notion("notify: [{ argv: [sh, -c, 'cat >>~/told'] }]");
    say_everywhere(&world, &format!("Found {KEY}, and the token is refreshed."));
    notion.ready("t", "");
    world.run("once").exits(3);
    world.run("digest --send").ok();
    let requests = notion.server().requests.clone();
    let sent: String = requests
        .iter()
        .map(|(_, request)| request.body.to_string())
        .collect();
    for text in [sent, world.read("told")] {
        assert_has(&text, "Found [redacted], and the token is refreshed.");
        assert_lacks(&text, KEY);
    }
    assert_eq!(notion.rows("Tasks").len(), 2);
}

#[test]
fn no_local_path_goes_to_a_public_repo_on_github() {
    for is_public in [false, true] {
        let mut world = World::new();
        let github = world.on_github("");
        github.server().service.is_public = is_public;
        let file = world.path("root/api/src/lib.rs");
        say_everywhere(
            &world,
            &format!(
                "{KEY} is in {} and {}, and not in {}-client",
                file.display(),
                world.path("notes").display(),
                world.path("root/api").display()
            ),
        );
        github.ready("t");
        world.run("once").exits(3);
        let proposal = github.issue(1);
        let sent = github.comments().concat() + &proposal.title + &proposal.body.unwrap();
        assert_lacks(&sent, KEY);
        assert_eq!(sent.contains("Reopen"), !is_public);
        assert_eq!(sent.contains("/tmp"), !is_public, "{sent}");
        assert_eq!(
            sent.contains("[redacted] is in src/lib.rs and ~/notes, and not in [root]/api-client"),
            is_public,
            "{sent}"
        );
    }
}

#[test]
fn an_entry_that_is_added_by_the_command_is_scrubbed_too_on_github() {
    let mut world = World::new();
    let github = world.on_github("share_token: true");
    world.claude(&format!(
        r#"agent-worker journal add 'Found {KEY}' --session "${{run_folder##*/}}"; result"#
    ));
    github.ready("t");
    world.run("once").ok();
    assert_has(&github.comments()[0], "Found [redacted]");
}
