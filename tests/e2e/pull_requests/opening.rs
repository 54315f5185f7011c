//! Opening a pull request, taking one up, and how one ends.

use serde_json::json;

use crate::support::forge::{COLLEAGUE, Team};
use crate::support::*;

super::on_every_forge![
    a_task_is_done_when_its_pull_request_is_merged_and_rejected_when_that_is_closed,
    a_draft_has_the_commits_subject_the_filled_template_and_the_verdict_and_nothing_private,
    a_forks_pull_request_opens_in_the_repository_that_it_was_forked_from,
    a_pull_request_that_a_person_opened_is_taken_up,
];

fn a_task_is_done_when_its_pull_request_is_merged_and_rejected_when_that_is_closed(team: &Team) {
    let Team { world, forge } = team;
    team.propose("'Parse the date'", "echo one >>lines");
    team.propose("two", "touch two");
    world.queue("three --after 1", "cp lines seen");
    assert_eq!(
        (team.night(), team.state("1")),
        (0, "review proposed".into())
    );
    let (task, status) = (world.json("task show 1"), world.json("status"));
    assert_eq!(
        json!([task["resolution"], task["change"]["pull_request"]["number"]]),
        json!([null, 1])
    );
    assert_eq!(
        json!([
            status["in_review"],
            status["queues"]["acme"]["review"],
            world.json("review")
        ]),
        json!([[], 0, []])
    );
    let url = text(&forge.pull(1)["html_url"]).to_owned();
    assert_has(text(&task["comments"][1]["text"]), &url);
    assert_has(&world.run("review").ok().stdout, &url);
    assert_has(&world.run("why 1").ok().stdout, "open; no checks");
    assert_has(
        &world.run("recall 'Parse the date'").ok().stdout,
        "pull request that is not merged",
    );

    team.colleague_pushes("task/1-parse-the-date", "sed -i s/one/uno/ lines");
    forge.merge(1, "squash", true);
    forge.comment(2, COLLEAGUE, "We need no second file.");
    team.configure("rounds: 0", "");
    assert_eq!(team.night(), 1);
    forge.set_open(2, false);
    team.night();
    assert_eq!(
        [team.state("1"), team.state("2")],
        ["done accepted", "done rejected"]
    );
    let task = world.json("task show 1");
    assert_eq!(
        json!([task["commit"], task["change"]["is_on_its_branch"]]),
        json!([team.tip("main"), true])
    );
    assert_has(&world.edits("3"), "+uno");
    assert_has(
        &world.run("recall 'second file'").ok().stdout,
        "rejected this task",
    );
    assert_eq!(world.sh("git log --format=%s main"), "lines\nfirst\n");

    forge.set_open(2, true);
    world.run("task accept 2").ok();
    assert_eq!(team.state("2"), "review proposed");
}

fn a_draft_has_the_commits_subject_the_filled_template_and_the_verdict_and_nothing_private(
    team: &Team,
) {
    let Team { world, forge } = team;
    world.did(
        "'Fix $(the) date'",
        r#"echo one >>lines; summary="AKIAMADEUP0123456789 was in $PWD/lines""#,
    );
    let board = world.board("");
    let sent = board.submit(
        &board.page("/task?id=1"),
        "/accept",
        &[("to", "pull_request")],
    );
    assert_has(&board.notice_after(sent), text(&forge.pull(1)["html_url"]));
    let pull = forge.pull(1);
    assert_eq!(
        json!([pull["title"], pull["body"]]),
        json!([
            "Fix $(the) date",
            "[redacted] was in lines\n\nVerdict: no check ran"
        ])
    );
    assert_has(
        &team.as_colleague("git log -1 origin/task/1-fix-the-date"),
        "[redacted] was in lines",
    );

    world.write("root/api/.github/PULL_REQUEST_TEMPLATE.md", "## Why\n");
    world.claude(
        r###"touch "new$RANDOM"
        tool journal '{"summary":"s","commit_message":"feat: new","pull_request":"## Why\nFor @team."}'; result"###,
    );
    team.propose("two", "");
    assert_has(&team.last_prompt(), "<pull-request>\n## Why\n");
    let pull = forge.pull(2);
    assert_eq!(
        json!([pull["title"], pull["body"]]),
        json!([
            "feat: new",
            "## Why\nFor @\u{200b}team.\n\nVerdict: no check ran"
        ])
    );

    team.configure("draft: true", "");
    world.did("three", "");
    world.run("task accept 3 --pr --message 'fix: mine'").ok();
    assert!(text(&forge.pull(3)["title"]).ends_with("fix: mine"));
    assert_eq!(
        json!([forge.pull(2)["draft"], forge.pull(3)["draft"]]),
        json!([false, true])
    );
    assert_lacks(
        &world.sh("cat ~/.local/state/agent-worker/*.db* | tr -d '\\0' | tr -cd '[:print:]'"),
        "made-up-",
    );
}

fn a_forks_pull_request_opens_in_the_repository_that_it_was_forked_from(team: &Team) {
    let Team { world, forge } = team;
    let upstream = world.sh("git remote get-url origin");
    let quoted = |url: &str| shlex::try_quote(url.trim()).unwrap().into_owned();
    world.sh(&format!(
        "git remote set-url origin {}",
        quoted(&forge.fork())
    ));
    team.propose("one", "echo one >>lines");
    world.sh(&format!(
        "git remote add upstream {}; git fetch -q upstream; git branch -qu upstream/main",
        quoted(&upstream)
    ));
    team.propose("two", "touch two");
    for number in [1, 2] {
        let pull = forge.pull(number);
        assert_eq!(
            [
                &pull["head"]["repo"]["full_name"],
                &pull["base"]["repo"]["full_name"]
            ],
            ["worker/api", "acme/api"]
        );
    }
    assert_eq!(team.as_colleague("git branch -r --list 'origin/task*'"), "");

    team.colleague_pushes("main", "echo theirs >>lines");
    wait_until("the forge sees the conflict", || {
        forge.pull(1)["mergeable"] == false
    });
    world.script("1", "sed -i '/^[<=>]/d' lines");
    assert_eq!(team.night(), 1);
    world.run("task accept 1").ok();
    forge.merge(1, "squash", false);
    team.night();
    assert_eq!(team.state("1"), "done accepted");
    assert_eq!(
        team.as_colleague("git show origin/main:lines | tail -2"),
        "theirs\none\n"
    );
}

fn a_pull_request_that_a_person_opened_is_taken_up(team: &Team) {
    let Team { world, forge } = team;
    team.as_colleague("git push -q origin main:mine main:other main:stable");
    team.colleague_pushes("mine", "echo one >>lines");
    team.colleague_pushes("other", "touch other");
    team.colleague_pushes("stable", "touch stable");
    forge.open("mine", "main", "My own");
    forge.open("other", "main", "Another");
    team.configure("", IN_PLACE);
    let before = world.sh("git branch; git status --short");

    world.run("task add --pull-request 1 --workplace api").ok();
    assert_eq!(
        (team.night(), team.state("1")),
        (0, "review proposed".into())
    );
    assert_eq!(world.json("task show 1")["title"], "My own");
    assert_has(
        &world
            .run("task add --pull-request 1 --workplace api")
            .exits(2)
            .stderr,
        "task 1 has",
    );
    assert_has(
        &world
            .run("task add --pull-request 9 --workplace api")
            .exits(1)
            .stderr,
        "pull request 9 of acme/api",
    );
    team.check("mine", "failure");
    world.script("1", "sed -i s/one/two/ lines");
    world.queue("'Say why' --pull-request 2", "echo why >>other");
    assert_eq!((team.night(), team.night()), (1, 1));
    world.run("task accept 1 2").ok();
    assert_eq!([team.shown_by(1), team.shown_by(2)], ["+two", "+why"]);
    assert_eq!(world.sh("git branch; git status --short"), before);

    assert_has(
        &world
            .run("task add t --base nowhere --workplace api")
            .exits(2)
            .stderr,
        "`nowhere`",
    );
    team.propose("three --base stable", "echo fixed >>stable");
    assert_eq!(
        (team.shown_by(3), &forge.pull(3)["base"]["ref"]),
        ("+fixed".into(), &json!("stable"))
    );
}
