//! `task accept --pr`, with the real `gh` against a stand-in for GitHub's GraphQL API.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::http::{self, Response};
use crate::support::*;

/// What `gh` has asked to be created, in order.
type Created = Arc<Mutex<Vec<Value>>>;

fn address(number: usize) -> String {
    format!("http://github.localhost/acme/api/pull/{number}")
}

fn answer(body: &Value, created: &mut Vec<Value>) -> Value {
    let query = body["query"].as_str().unwrap_or_default();
    let variables = &body["variables"];
    if query.contains("createPullRequest") {
        created.push(variables["input"].clone());
        let new = json!({ "id": "PR", "url": address(created.len()) });
        return json!({ "createPullRequest": { "pullRequest": new } });
    }
    if query.contains("pullRequests(") {
        let numbered = (1..).zip(created.iter());
        let open = numbered.filter(|(_, known)| known["headRefName"] == variables["headRefName"]);
        let nodes: Vec<Value> = open
            .map(|(number, known)| {
                json!({
                    "number": number, "url": address(number), "state": "OPEN",
                    "baseRefName": known["baseRefName"], "headRefName": known["headRefName"],
                })
            })
            .collect();
        return json!({ "repository": { "pullRequests": { "nodes": nodes } } });
    }
    let repository = json!({
        "id": "REPO", "name": "api", "owner": { "login": "acme" },
        "viewerPermission": "WRITE", "defaultBranchRef": { "name": "main" },
    });
    if query.contains("repo_000") {
        return json!({ "viewer": { "login": "test" }, "repo_000": repository });
    }
    json!({ "repository": repository })
}

/// `gh` speaks plain HTTP to `github.localhost` alone, and the stand-in is its proxy. Pushes go to
/// the world's own remote.
fn with_github() -> (World, Created) {
    let mut world = World::for_a_night(IN_WORKTREES);
    let created = Created::default();
    let shared = created.clone();
    let proxy = http::serve(move |request| {
        let data = answer(&request.body, &mut shared.lock().unwrap());
        Some(Response::json(200, &json!({ "data": data })))
    });
    world.set("http_proxy", &proxy);
    world.set("GH_HOST", "github.localhost");
    world.set("GH_TOKEN", "made-up-token");
    world.set("GH_NO_UPDATE_NOTIFIER", "1");
    world.sh(
        "git remote set-url origin http://github.localhost/acme/api.git
              git remote set-url --push origin ~/remote.git",
    );
    (world, created)
}

fn heads_and_bases(created: &Created) -> Vec<String> {
    let worded = |new: &Value| {
        format!(
            "{} into {}",
            text(&new["headRefName"]),
            text(&new["baseRefName"])
        )
    };
    created.lock().unwrap().iter().map(worded).collect()
}

#[test]
fn with_no_gh_it_pushes_and_shows_what_the_remote_said_and_a_refused_push_changes_nothing() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("t", "echo one >>lines");
    world.sh("ln -s /usr/bin/git ~/bin/git");
    let accept = || {
        let mut command = world.command(&["task", "accept", "1", "--pr", "--branch", "night"]);
        run(command.env("PATH", world.path("bin")))
    };

    world.program(
        "remote.git/hooks/pre-receive",
        "#!/bin/sh\necho Not today; exit 1",
    );
    let before = world.all_of_checkout();
    assert_has(&accept().exits(1).stderr, "remote: Not today");
    assert_eq!(
        (world.all_of_checkout(), world.stage("1")),
        (before, "review".into())
    );

    world.program(
        "remote.git/hooks/pre-receive",
        "#!/bin/sh\necho Open a merge request here",
    );
    assert_has(&accept().ok().stderr, "remote: Open a merge request here");
    assert_eq!(
        world.sh("git -C ~/remote.git log --format=%s main..night"),
        "t\n"
    );
    assert_eq!(world.stage("1"), "done");
}

mod needs_gh {
    use super::*;

    #[test]
    #[ignore = "needs gh: run scripts/test.sh"]
    fn each_task_gets_a_pull_request_with_its_verdict_and_a_stack_gets_a_stack() {
        let (world, created) = with_github();
        world.did("'Fix $(the) date'", "echo one >>lines");
        world.did("two --on 1", "echo two >>lines");
        world.did("three --on 2", "echo three >>lines");
        assert_has(&world.run("task accept 2 1 --pr").ok().stdout, &address(2));
        world.run("task accept 3 --pr").ok();

        assert_eq!(
            heads_and_bases(&created),
            [
                "task/1-fix-the-date into main",
                "task/2-two into task/1-fix-the-date",
                "task/3-three into task/2-two"
            ]
        );
        let first = created.lock().unwrap()[0].clone();
        assert_eq!(
            json!([first["title"], first["body"]]),
            json!(["Fix $(the) date", "Summary of 1.\n\nVerdict: no check ran"])
        );
        assert_eq!(
            world.sh(
                "git -C ~/remote.git log --format=%s main..task/3-three; git log -1 --format=%s"
            ),
            "three\ntwo\nFix $(the) date\nlines\n"
        );
        assert_has(
            text(&world.json("task show 1")["comments"][1]["text"]),
            &address(1),
        );
    }

    #[test]
    #[ignore = "needs gh: run scripts/test.sh"]
    fn it_has_the_commits_subject_and_the_template_as_the_session_filled_it_in() {
        let (world, created) = with_github();
        world.write("root/api/.github/PULL_REQUEST_TEMPLATE.md", "## Why\n");
        world.claude(
            r###"touch "new$RANDOM"
            tool journal '{"summary":"s","commit_message":"feat: new","pull_request":"## Why\nFor @team."}'; result"###,
        );
        world.did("one", "");
        world.did("two", "");
        assert_has(&world.calls()[0].prompt, "<pull-request>\n## Why\n");
        assert_has(&world.run("task show 1").ok().stdout, "For @team.");
        world.run("task accept 1 --pr").ok();
        world.run("task accept 2 --pr --message 'fix: mine'").ok();

        let created = created.lock().unwrap();
        assert_eq!(
            created[0]["body"],
            "## Why\nFor @\u{200b}team.\n\nVerdict: no check ran"
        );
        assert_eq!(
            [&created[0]["title"], &created[1]["title"]],
            ["feat: new", "fix: mine"]
        );
    }

    #[test]
    #[ignore = "needs gh: run scripts/test.sh"]
    fn a_pull_request_that_is_killed_at_each_point_is_opened_once() {
        let (world, created) = with_github();
        world.did("t", "echo one >>lines");
        let points = world.at_each_kill_point(|point| {
            created.lock().unwrap().clear();
            let was_killed = world.is_killed_at(point, "task accept 1 --pr");
            assert_has(&world.run("task accept 1 --pr").ok().stdout, &address(1));
            assert_eq!(
                heads_and_bases(&created),
                ["task/1-t into main"],
                "point {point}"
            );
            assert_eq!(
                world.sh("git -C ~/remote.git log --format=%s main..task/1-t"),
                "t\n"
            );
            was_killed
        });
        assert!(points > 6, "it has more than {points} kill points");
    }

    #[test]
    #[ignore = "needs gh: run scripts/test.sh"]
    fn the_board_opens_a_pull_request() {
        let (world, created) = with_github();
        world.did("Title", "echo one >>lines");
        let board = world.board("");
        let page = board.page("/task?id=1");
        let sent = board.submit(&page, "/accept", &[("to", "pull_request")]);
        assert_has(&board.notice_after(sent), &address(1));
        assert_eq!(heads_and_bases(&created), ["task/1-title into main"]);
    }

    #[test]
    #[ignore = "needs gh: run scripts/test.sh"]
    fn a_pull_request_and_its_commit_hold_no_key_and_no_local_path() {
        let (world, created) = with_github();
        world.did(
            "Title",
            r#"echo one >>lines; summary="AKIAMADEUP0123456789 was in $PWD/lines""#,
        );
        world.run("task accept 1 --pr").ok();
        let body = text(&created.lock().unwrap()[0]["body"]).to_owned();
        for sent in [body, world.sh("git log -1 --format=%B task/1-title")] {
            assert_has(&sent, "[redacted] was in lines");
            assert_lacks(&sent, "/tmp");
        }
    }
}
