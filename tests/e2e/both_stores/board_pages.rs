//! What the board's pages say.

use crate::support::board::between;
use crate::support::faults::Fault;
use crate::support::*;

#[test]
fn a_proposals_text_workplace_and_author_come_before_its_button() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did(
        "Parent",
        r#"tool propose_task '{"title":"Tidy up","body":"Remove the cache."}'"#,
    );
    let board = world.board("");
    let overview = board.page("/");
    assert_lacks(&overview, "/release");
    assert_has(&overview, r#"href="/task?org=acme&amp;id=2""#);
    let page = board.page("/task?org=acme&id=2");
    let before_the_button = page.split(r#"action="/release""#).next().unwrap();
    for part in [
        "Remove the cache.",
        "<dt>Workplace</dt><dd>api",
        "<dt>Author</dt><dd>The session of",
        "Parent",
    ] {
        assert_has(before_the_button, part);
    }
    assert_has(
        between(&board.page("/task?id=1"), r#"id="proposals""#, "</section>"),
        "id=2",
    );
}

#[test]
fn all_that_logs_prints_is_on_the_board_a_page_at_a_time() {
    let world = World::new();
    world.shell_job(
        "noisy",
        "every_minutes: 60",
        "echo first error; seq 1500; seq 100 | sed s/^/warning/ >&2; exit 1",
    );
    world.run("once");
    let id = text(&world.only_run()["id"]).to_owned();
    let board = world.board("");
    let mut page = board.page(&format!("/runs/{id}"));
    assert_has(&page, "Lines 1102 to 1601 of 1601");
    let link = |page: &str, label: &str| {
        let (before, _) = page.split_once(&format!("\">{label}</a>"))?;
        Some(before.rsplit('"').next().unwrap().to_owned())
    };
    let (mut next, mut lines) = (link(&page, "First"), String::new());
    while let Some(address) = next {
        page = board.page(&address);
        let spans = between(&page, "<pre", "</pre>").split("</span>");
        lines.extend(spans.map(|span| span.rsplit('>').next().unwrap()));
        next = link(&page, "Later");
    }
    assert_eq!(lines, world.run("logs").stdout);
    board.page(&format!("/runs/{id}/log?from={}", usize::MAX));

    std::fs::remove_dir_all(world.state(&format!("runs/{id}"))).unwrap();
    assert_has(&board.page(&format!("/runs/{id}")), "are gone from");
}

#[test]
fn a_failed_prechecks_output_is_on_its_runs_page() {
    let world = World::new();
    world.shell_job(
        "guarded",
        "every_minutes: 60\nprecheck: [sh, -c, 'echo no such disk >&2; exit 9']",
        "true",
    );
    world.run("once");
    let page = world
        .board("")
        .page(&format!("/runs/{}", text(&world.only_run()["id"])));
    assert_has(
        between(&page, r#"id="log""#, "</section>"),
        "stderr: no such disk",
    );
}

#[test]
fn each_of_sixty_tasks_in_review_can_be_reached() {
    let world = World::new();
    let list: String = (1..=61)
        .map(|number| format!("- Number {number}\n"))
        .collect();
    world.write("list.md", list);
    let list = world.path("list.md");
    run(&mut world.command(&[
        "task",
        "add",
        "--workplace",
        "api",
        "--from",
        list.to_str().unwrap(),
    ]))
    .ok();
    world.edit_store("UPDATE tasks SET status = 'review'");
    world.run("task done 61").ok();
    let board = world.board("");
    let overview = board.page("/");
    assert_has(&overview, "<h1>60 to review</h1>");
    assert_has(&overview, "/tasks?status=review");
    let first = board.page("/tasks?status=review");
    let second = board.page(between(
        between(&first, "Page 1</span>", "</nav>"),
        "href=\"",
        "\"",
    ));
    let both = first + &second;
    for number in 1..=61 {
        let times = both.matches(&format!(">Number {number}<")).count();
        assert_eq!(times, usize::from(number <= 60), "{number}");
    }
    assert_has(&board.page("/tasks?q=NUMBER+61"), ">Number 61<");
    assert_has(&board.page("/tasks?status=done"), ">Number 61<");
    assert_has(
        &board.page(&format!("/tasks?page={}", usize::MAX)),
        "No task is here",
    );
}

#[test]
fn a_long_summary_is_whole_and_keeps_its_structure() {
    let world = World::for_a_night(IN_WORKTREES);
    let summary = format!(r"{}\n\n- first\n- the very last", "word ".repeat(240));
    let id = world.did("Title", &format!("echo 41 >>lines; summary='{summary}'"));
    let run = text(&world.only_run()["id"]).to_owned();
    let board = world.board("");
    let task = format!("/task?id={id}");
    for address in [&task, &format!("/runs/{run}")] {
        assert_has(&board.page(address), "<li>the very last</li>");
    }
    std::fs::remove_dir_all(world.state(&format!("runs/{run}"))).unwrap();
    assert_has(&board.page(&task), "<li>the very last</li>");
}

#[test]
fn a_tracker_that_refuses_is_shown_with_no_daemon_on_github() {
    let mut world = World::new();
    let _github = world.on_github("");
    world.set("GITHUB_TOKEN", "made-up-and-revoked");
    let board = world.board("");
    wait_until("the board has asked the tracker", || {
        let page = board.page("/");
        assert_lacks(&page, "All is well");
        page.contains("tracker failing")
    });
    assert_has(
        between(&board.page("/"), r#"id="inbox""#, "</section>"),
        "401",
    );
    assert_has(&board.page("/tasks"), "401");
}

#[test]
fn a_history_that_could_not_be_listed_is_named_on_the_next_visit_too_on_github() {
    let mut world = World::new();
    let github = world.on_github("");
    let board = world.board("");
    wait_until("the board has the open tasks", || {
        !board.page("/").contains("has not answered yet")
    });
    github.fail("state=closed", Fault::Refused(422));
    assert_has(&board.page("/tasks"), "This cannot be shown");
    assert_has(&board.page("/tasks"), "This cannot be shown");
}

#[test]
fn a_tasks_text_is_searched_on_github_too() {
    let mut world = World::new();
    let _github = world.on_github("");
    for arguments in ["First --body 'Mind the zebra.'", "Second"] {
        world
            .run(&format!("task add {arguments} --workplace api"))
            .ok();
    }
    let board = world.board("");
    wait_until("it is found", || {
        board.page("/tasks?q=zebra").contains(">First<")
    });
    assert_lacks(&board.page("/tasks?q=zebra"), ">Second<");
}

#[test]
fn the_weeks_cost_a_checks_output_and_a_jobs_older_runs_are_there() {
    let world = World::for_a_night(
        "repair_rounds: 0, checks: [{ name: test, argv: [sh, -c, 'echo expected 3; exit 1'] }]",
    );
    let id = world.did("Title", "echo 41 >>lines");
    world.shell_job(
        "sync",
        "every_minutes: 60",
        "touch ~/held; until test -e ~/go; do sleep 0.02; done",
    );
    let worker = world.start_and_hold("once");
    let board = world.board("");
    let overview = board.page("/");
    assert_has(&overview, "<dt>7 days</dt><dd>$0.42 in 1 session");
    assert_has(
        between(&overview, r#"<text class="amount""#, "</text>"),
        ">0.4",
    );
    let chart = between(&overview, r#"id="timetable""#, "</section>");
    assert_has(chart, r#"<circle class="busy""#);
    assert_lacks(chart, r#"<circle class="good""#);
    world.let_go();
    worker.finish().ok();
    assert_has(
        between(
            &board.page(&format!("/task?id={id}")),
            r#"class="check" open"#,
            "</details>",
        ),
        "expected 3\n",
    );

    world.edit_store(
        "WITH RECURSIVE hours (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM hours WHERE n < 55)
         INSERT INTO runs (id, claim_key, worker, org, kind, subject, title, workplace, phase, outcome, started_at, plan)
         SELECT 'old' || n, '', worker, org, kind, subject, title, workplace, phase, outcome, started_at - n * 3600000, '{}'
         FROM runs, hours WHERE kind = 'job'",
    );
    assert_has(chart, "/runs?job=sync");
    assert_has(&board.page("/runs?job=sync"), "page=2");
    assert_has(&board.page("/runs?job=sync&page=2"), "/runs/old55");
}

#[test]
fn a_stack_is_shown_from_each_of_its_tasks() {
    let world = World::new();
    for arguments in ["Bottom", "Middle --on 1", "Top --on 2", "Later --after 2"] {
        world
            .run(&format!("task add {arguments} --workplace api"))
            .ok();
    }
    let page = world.board("").page("/task?id=2");
    let stack = between(&page, r#"id="stack""#, "</section>");
    let titles: Vec<&str> = stack
        .split("<bdi>")
        .skip(1)
        .map(|rest| rest.split('<').next().unwrap())
        .collect();
    assert_eq!(titles, ["Bottom", "Middle", "Top", "Later"]);
}
