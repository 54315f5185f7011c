//! What is particular to GitHub: labels, pages and quotas.

use serde_json::json;

use crate::support::faults::{Fault, WRITE_FAULTS};
use crate::support::github::repos::Repos;
use crate::support::github::*;
use crate::support::*;

pub fn set_up(keys: &str) -> (World, Github) {
    let mut world = World::new();
    let github = world.on_github(keys);
    (world, github)
}

pub fn titles_run(world: &World) -> Vec<String> {
    world
        .runs()
        .iter()
        .rev()
        .map(|run| text(&run["title"]).to_owned())
        .collect()
}

#[test]
fn the_queue_spans_repos_and_pages_and_holds_no_pull_request() {
    let (world, github) =
        set_up("repos: ['https://github.com/acme/api.git', 'git@github.com:acme/web']");
    world.folder("root/web");
    for _ in 0..7 {
        let at = github.labelled("a pull request", MAINTAINER, MAINTAINER);
        github.earlier(0, |repos| repos.issues[at].is_pull_request = true);
    }
    github.ready("on the third page");
    github.earlier(1, |repos| {
        for (title, body) in [
            ("urgent", None),
            ("blocked", Some("- blocked by: #1, api#8.")),
        ] {
            let at = repos.open(REPOS[1], MAINTAINER, title, body);
            ["Agent:Ready", "Priority: 1", "bug"]
                .iter()
                .for_each(|label| _ = repos.label(at, MAINTAINER, label, true));
        }
    });
    assert_eq!(
        world.json("task show web#2")["after"],
        json!(["acme/web#1", "acme/api#8"])
    );
    (0..3).for_each(|_| _ = world.run("once").ok());
    assert_eq!(titles_run(&world), ["urgent", "on the third page"]);
    assert_eq!(world.calls()[0].cwd, world.path("root/web"));
    assert_eq!(
        github.issue(8).labels,
        ["Priority: 1", "bug", "agent:review"]
    );
    world.run("task show api#1").exits(2);
    assert_has(
        &world.run("task add t --workplace other").exits(2).stderr,
        "not one of the org's `repos`",
    );
}

#[test]
fn an_idle_poll_costs_no_quota_even_in_a_new_process() {
    let (world, github) = set_up("");
    world.run("once").ok();
    let spent = |github: &Github| std::mem::take(&mut github.server().service.spent);
    assert!(spent(&github) > 0);
    github.server().take_requests();
    world.run("once").ok();
    assert_eq!(github.server().take_requests().len(), 1);
    assert_eq!(spent(&github), 0);

    // Nor does a task that is passed over at each poll.
    github.labelled("t", STRANGER, STRANGER);
    world.configure(&format!(
        "poll_seconds: 0.02\norgs: [{}]",
        github.org("acme", "")
    ));
    let daemon = world.daemon();
    daemon.wait_for("applied its label");
    spent(&github);
    github.server().take_requests();
    wait_until("it has polled often", || {
        github.server().requests.len() > 20
    });
    assert_eq!(spent(&github), 0);
    assert!(
        github
            .server()
            .take_requests()
            .iter()
            .all(|request| request.starts_with("GET"))
    );
}

#[test]
fn both_rate_limits_are_obeyed_across_processes() {
    let reset = (jiff::Timestamp::now().as_second() + 1800).to_string();
    let limits = [
        (
            vec![
                ("x-ratelimit-remaining", "0"),
                ("x-ratelimit-reset", &reset),
            ],
            "API rate limit exceeded",
        ),
        (
            vec![("retry-after", "120")],
            "You have exceeded a secondary rate limit",
        ),
        (vec![], "You have exceeded a secondary rate limit"),
    ];
    for (headers, message) in limits {
        let (world, github) = set_up("");
        github.ready("t");
        let headers = headers
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        github.server().service.limit = Some((headers, message));
        (0..2).for_each(|_| {
            assert_has(
                &world.run("once").exits(1).stderr,
                "GitHub asks for no requests until",
            )
        });
        assert_eq!(github.server().requests.len(), 1);
    }
}

#[test]
fn whichever_write_fails_the_task_runs_once_and_ends_with_one_label_and_two_comments() {
    let writes = [
        "[\"agent:in-progress",
        "labels/agent%3Aready",
        "**Journal",
        "Receipt of",
        "[\"agent:review",
        "labels/agent%3Ain",
    ];
    std::thread::scope(|scope| {
        for fault in WRITE_FAULTS.into_iter().chain([Fault::Throttled(0)]) {
            scope.spawn(move || {
                for write in writes {
                    let (world, github) = set_up("");
                    github.ready("t");
                    github.fail(write, fault);
                    world.run("once").ok();
                    let ended = (
                        world.calls().len(),
                        github.comments().len(),
                        github.issue(0).labels,
                    );
                    assert_eq!(
                        ended,
                        (1, 2, vec!["agent:review".to_owned()]),
                        "{fault:?} on {write}"
                    );
                    assert!(github.server().planned.is_empty(), "{write} was never sent");
                }
            });
        }
    });
}

#[test]
fn entries_with_no_issue_of_their_own_share_one_that_is_no_task() {
    let (world, github) = set_up("");
    world.job(
        "nightly",
        "kind: claude\nat: '03:00'\nenabled: true\nprompt: Look.",
    );
    (0..2).for_each(|_| _ = world.run("once --job nightly").ok());
    let at = github.labelled("deleted", MAINTAINER, MAINTAINER);
    std::fs::remove_dir_all(world.path("jobs")).unwrap();
    world.claude("hold; journal; result");
    let once = world.start_and_hold("once");
    github.earlier(0, |repos| repos.issues[at].gone = Some(410));
    world.let_go();
    once.finish().exits(3);
    assert_eq!(github.server().service.issues.len(), 2);
    assert_eq!(world.json("task list"), json!([]));
    assert_eq!(
        world
            .entries()
            .iter()
            .filter(|entry| entry["task"].is_null())
            .count(),
        3
    );
    assert_eq!(
        (text(&world.runs()[0]["phase"]), &world.runs()[0]["flags"]),
        ("closed", &json!(["moved", "undelivered"]))
    );
}

#[test]
fn an_enterprise_server_and_an_apps_token_work_too() {
    let (world, github) = set_up("");
    github.earlier(0, |repos| {
        (repos.base, repos.viewer) = (format!("{}/api/v3", repos.base), "app[bot]".into())
    });
    world.configure(&format!("orgs: [{}]", github.org("acme", "")));
    let id = world.ready("t");
    github.earlier(0, |_| ());
    world.run("once").ok();
    assert_eq!(
        (&world.stage(&id)[..], &only(world.entries())["draft"]),
        ("review", &json!(false))
    );
    assert!(
        github
            .server()
            .take_requests()
            .contains(&"POST /api/graphql".to_owned())
    );
}

#[test]
fn set_up_mistakes_are_named() {
    let (mut world, github) = set_up("repos: [acme/api, acme/hidden]");
    github.earlier(0, |repos: &mut Repos| repos.roles.remove(WORKER));
    let said = world.run("doctor").exits(1).stdout;
    [
        "cannot write to acme/api",
        "acme/hidden is missing, or hidden",
    ]
    .iter()
    .for_each(|part| assert_has(&said, part));
    assert_has(
        &world
            .run("task add t --workplace api --ready")
            .exits(1)
            .stderr,
        "GitHub dropped its labels",
    );
    world.set("GITHUB_TOKEN", "a-token-that-has-expired");
    assert_has(
        &world.run("task list").exits(1).stderr,
        "put a valid token in GITHUB_TOKEN",
    );
    let mistakes = [
        ("tracker: github", "needs `repos`"),
        ("repos: [api]", "with its owner"),
        ("repos: [a/api, b/API]", "same name"),
        ("tracker: notion, repos: [a/b]", "`repos` does nothing"),
    ];
    for (keys, cause) in mistakes {
        world.configure(&format!("orgs: [{{ name: acme, {keys} }}]"));
        assert_has(&world.run("status").exits(2).stderr, cause);
    }
}

mod needs_postgres {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL: run scripts/test.sh"]
    fn workers_that_call_the_org_differently_exclude_each_other() {
        let (github, mut one) = (Github::new(), World::on(shared_server(), ""));
        let mut other = one.beside("");
        for (world, org, keys) in [
            (&mut one, "acme", ""),
            (&mut other, "ours", "repos: [acme/api]"),
        ] {
            world.set("GITHUB_TOKEN", TOKEN);
            world.configure(&format!(
                "poll_seconds: 0.02\norgs: [{}]",
                github.org(org, keys)
            ));
        }
        (0..6).for_each(|_| _ = github.ready("t"));
        let _daemons = [one.daemon(), other.daemon()];
        wait_until("all are in review", || {
            (0..6).all(|at| github.issue(at).labels == ["agent:review"])
        });
        assert_eq!(
            (
                one.calls().len() + other.calls().len(),
                github.comments().len()
            ),
            (6, 12)
        );
    }
}

mod needs_node {
    use super::*;

    #[test]
    #[ignore = "needs GitHub's API description: run scripts/test.sh"]
    fn the_check_against_the_description_finds_a_misfit() {
        let (world, github) = set_up("");
        let at = github.labelled("t", STRANGER, MAINTAINER);
        github.earlier(5, |repos| {
            repos.change(at, "app[bot]", &json!({ "title": "u", "body": "v" }))
        });
        ["doctor", "mirror"]
            .iter()
            .for_each(|command| _ = world.run(command));
        assert_eq!(github.check_against_spec(), Ok(()));
        github.server().service.exchanges[0]["reply"]["private"] = json!("yes");
        assert_has(
            &github.check_against_spec().unwrap_err(),
            "private must be boolean",
        );
    }
}
