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

#[test]
fn a_key_among_the_added_lines_is_flagged_and_not_pushed_until_the_person_says_so() {
    let key = format!("ghp_{}", "MADEUP012".repeat(4));
    let world = World::for_a_night(&format!("{IN_WORKTREES}, guard: {{ allow_git: [commit] }}"));
    world.sh(&format!(
        "echo {key}x >fixture; git add .; git commit -qm fixture; git push -q origin main"
    ));
    world.did("file", &format!("echo {} >new", key.replace("012", "345")));
    world.reworked("1", "", "touch other");
    let in_history =
        format!("echo {key} >new; git add .; git commit -qm one; echo >new; git commit -qam two");
    world.did("history", &in_history);
    world.did(
        "message",
        &format!(
            "git mv fixture moved; git commit -qm 'Use {key}'; touch rest; message='And {key}'"
        ),
    );

    let flags = || {
        let listed = world.json("review");
        let flags = listed
            .as_array()
            .unwrap()
            .iter()
            .map(|task| task["flags"].to_string());
        flags.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(flags(), r#"["secret"] ["secret"] []"#);
    for id in ["1", "2"] {
        assert_has(
            &world.run(&format!("task accept {id} --pr")).exits(1).stderr,
            "key to new",
        );
    }
    assert_eq!(world.sh("git -C ~/remote.git branch"), "* main\n");
    assert_lacks(&world.run("task show 1").stdout, "MADEUP");

    world.sh_in_task("1", "rm new");
    world.run("task amend 1").ok();
    assert_eq!(flags(), r#"["amended"] ["secret"] []"#);
    world.run("task accept 3").ok();
    assert_eq!(
        world.sh("git log -2 --format=%s"),
        "And [redacted]\nUse [redacted]\n"
    );
    world.run("task accept 2 --pr --with-secrets").ok();
    assert_has(&world.sh("git -C ~/remote.git branch"), "task/2");
}

#[test]
fn no_push_sends_a_key_of_a_task_that_was_accepted_earlier_whatever_file_it_is_in() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did(
        "one",
        &format!(r"printf '\0 ghp_{}' >binary", "MADEUP012".repeat(4)),
    );
    assert_has(&world.run("task accept 1").ok().stderr, "secret key");
    world.did("two", "touch two");
    assert_has(
        &world.run("task accept 2 --pr").exits(1).stderr,
        "key to binary",
    );
    assert_eq!(
        world.sh("git branch; git -C ~/remote.git branch"),
        "* main\n* main\n"
    );
    assert_eq!(world.stage("2"), "review");
}
