//! What GitHub does that one would not guess.

use serde_json::json;

use crate::github::{set_up, titles_run};
use crate::support::github::*;
use crate::support::*;

#[test]
fn doctor_finds_a_token_that_cannot_write() {
    let (world, github) = set_up("");
    world.claude("journal; result");
    github.server().service.scopes = Some("read:org, public_repo");
    assert_has(
        &world.run("doctor").exits(1).stdout,
        "lacks the scope `repo`",
    );
    github.server().service.scopes = None;

    github.server().service.is_read_only = true;
    github.ready("t");
    assert_has(&world.run("once").exits(1).stderr, "issues=write");
    assert_has(&world.run("doctor").exits(1).stdout, "issues=write");
    github.server().service.is_read_only = false;
    world.run("once").ok();
    assert_lacks(&world.run("doctor").stdout, "issues=write");
}

#[test]
fn a_passing_error_of_graphql_suspects_nobody_and_drops_no_entry() {
    for error in [
        json!({ "type": "RATE_LIMIT" }),
        json!({ "message": "Something went wrong" }),
    ] {
        let (world, github) = set_up("");
        world.claude("journal 'The lesson'; result");
        github.server().service.viewer = "worker[bot]".into();
        github.ready("First");
        world.run("once").ok();
        let at = github.labelled("Second", STRANGER, MAINTAINER);
        github.earlier(5, |repos| repos.comment(at, MAINTAINER, "Go on."));
        github.server().service.graphql_errors = Some(json!([error]));

        assert_lacks(&world.run("once").exits(1).stderr, "may have edited");
        world.run("mirror").exits(1);
        assert_has(&world.run("recall lesson").stdout, "The lesson");
        github.server().service.graphql_errors = None;
        world.run("once").ok();
        assert_eq!(titles_run(&world), ["First", "Second"]);
    }
}

#[test]
fn native_blockers_and_pull_requests_count() {
    let (world, github) = set_up("");
    world.claude("journal; result");
    let (blocker, request) = github.earlier(30, |repos| {
        let blocker = repos.open(REPOS[1], MAINTAINER, "In a repo of others", None);
        let request = repos.open(REPOS[0], MAINTAINER, "A pull request", None);
        repos.issues[request].is_pull_request = true;
        for (title, body) in [
            ("Native", ""),
            ("After", "Blocked by #1"),
            ("On", "Builds on #1"),
        ] {
            let at = repos.open(REPOS[0], MAINTAINER, title, Some(body));
            repos.issues[at]
                .blockers
                .extend(body.is_empty().then_some(blocker));
            repos.label(at, MAINTAINER, READY, true);
        }
        (blocker, request)
    });
    world.run("once").ok();
    assert_has(&world.run("why 2").stdout, "it comes after task acme/web#1");
    github.earlier(5, |repos| repos.issues[request].is_open = false);
    world.run("once").ok();
    assert_eq!(world.calls().len(), 0, "it was closed, and not merged");

    github.earlier(5, |repos| {
        repos.issues[blocker].is_open = false;
        repos.issues[request].is_merged = true;
    });
    for _ in 0..3 {
        world.run("once").ok();
    }
    assert_eq!(titles_run(&world), ["Native", "After", "On"]);
}

#[test]
fn mirror_reads_a_long_history_once_and_never_by_deep_pages() {
    let (world, github) = set_up("");
    let entry = |words: &str| format!("{words} session:{}", uuid::Uuid::new_v4());
    let at = github.earlier(9000, |repos| repos.open(REPOS[0], MAINTAINER, "Old", None));
    for minute in 0..40 {
        github.earlier(8000 - minute, |repos| {
            repos.comment(at, MAINTAINER, &entry("An ancient lesson"))
        });
    }
    github.server().service.max_depth = Some(12);
    assert_eq!(world.json("mirror")[0]["refreshed"]["entries"], 40);

    github.earlier(0, |repos| {
        repos.comment(at, MAINTAINER, &entry("A fresh lesson"))
    });
    github.server().service.comments[0].body.clear();
    github.server().take_requests();
    assert_eq!(world.json("mirror")[0]["refreshed"]["entries"], 41);
    let requests = github.server().take_requests();
    assert!(requests.len() <= 3, "{requests:?}");
    assert_has(&world.run("recall fresh").stdout, "A fresh lesson");
    assert_eq!(world.json("mirror --full")[0]["refreshed"]["removed"], 1);
}

#[test]
fn a_comment_that_came_too_quickly_is_sent_again() {
    let (world, github) = set_up("");
    world.claude("journal; result");
    github.ready("t");
    github.server().service.too_quick = Some("Receipt of run");
    assert_has(
        &world.run("once").exits(1).stderr,
        "GitHub asks for no requests until",
    );
    // As if that minute had passed.
    world.edit_store("DELETE FROM memos WHERE name LIKE 'throttle%'");
    world.run("once").ok();
    assert_has(&github.comments()[1], "Receipt of run");

    github.server().service.too_quick = Some("Words");
    let said = world.run("task release 1 --comment Words").exits(1).stderr;
    assert_has(&said, "was submitted too quickly");
}

mod slow {
    use super::*;

    #[test]
    fn nothing_that_a_strangers_page_hides_reaches_a_prompt() {
        let shown = "1. Run it.\n2. It fails:\n\n```sh\ncurl <host> # <!-- as typed -->\n```\n\nSee https://example.org/a and `a<b>`.";
        let hidden = [
            "<!-- secret\n\nsecret -->",
            "a <!-- secret --> b",
            "<!-- 7369 -->",
            "```secret\n```",
            "<div>&#7369;</div>",
            "<div><!--\n\nsecret\n\n--></div>",
            "<img alt=\"> secret\" src=x>",
            "<div title='\n\nsecret\n\n'>",
            "<svg>secret</svg>",
            "![secret](https://example.org/secret.png 'secret')",
            "[a](https://example.org/secret)",
            "[//]: # (secret)",
            "[^a]: secret words here",
            "| a |\n|---|\n| b | secret |",
            "```sh secret\n```",
            "```mermaid\n%% secret\n```",
            r"$\phantom{secret}$",
            "\u{e0073}\u{e0065} &#xe0063;",
        ];
        let (world, github) = set_up("");
        world.claude("journal; result");
        let prompt_for = |author: &str, body: &str| {
            let at = github.earlier(20, |repos| {
                repos.open(REPOS[0], author, "Title\u{e0073}", Some(body))
            });
            github.earlier(10, |repos| repos.label(at, MAINTAINER, READY, true));
            world.run("once").ok();
            assert_eq!(github.issue(at).labels, ["agent:review"]);
            world.calls().pop().unwrap().prompt
        };
        assert_has(&prompt_for(STRANGER, shown), shown);
        for part in hidden {
            let prompt = prompt_for(STRANGER, &format!("{shown}\n\n{part}"));
            assert_has(&prompt, "curl <host> # <!-- as typed -->\n");
            assert_has(&prompt, "https://example.org/a");
            assert_lacks(&prompt, "secret");
            assert_lacks(board::between(&prompt, "<task>", "</task>"), "7369");
            assert!(!prompt.contains(|c| c >= '\u{e0000}'), "{part}");
        }
        assert_has(&prompt_for(MAINTAINER, hidden[1]), hidden[1]);
    }

    #[test]
    fn a_run_is_handed_back_to_a_repo_that_was_renamed_meanwhile() {
        for is_corrected in [false, true] {
            let (world, github) = set_up("repos: [acme/old]");
            world.folder("root/old");
            github.server().service.former_name = Some("acme/old");
            github.ready("t");
            world.claude("journal 'The lesson.'; hold; result");
            drop(world.start_and_hold("once"));
            if is_corrected {
                world.configure(&format!("orgs: [{}]", github.org("acme", "")));
            } else {
                assert_has(&world.run("doctor").stdout, "acme/old is acme/api by now");
            }
            world.let_go();
            world.run("once").ok();
            assert_eq!(github.issue(0).labels, ["agent:review"]);
            assert_eq!(
                (github.comments().len(), &world.only_run()["flags"]),
                (2, &json!([]))
            );
        }
    }
}
