//! What the board's forms do.

use crate::support::board::between;
use crate::support::*;

#[test]
fn a_script_needs_only_the_org_and_the_task() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("First", "echo 41 >>lines");
    world.did("Second", "echo 0 >new");
    world.run("task add Third --workplace api").ok();
    let board = world.board("");
    let post = |address: &str, id: &str, more: &[(&str, &str)]| {
        let answer = board.post(address, &[&[("org", "acme"), ("task", id)], more].concat());
        assert_eq!(answer.header("location"), "/");
        board.notice_after(answer)
    };
    assert_has(&post("/approve", "3", &[]), "That did not work");
    post("/approve", "1", &[]);
    post("/send-back", "2", &[("comment", "One\r\ntwo")]);
    post("/release", "3", &[]);
    assert_eq!(
        ["1", "2", "3"].map(|id| world.stage(id)),
        ["done", "ready", "ready"]
    );
    assert_eq!(world.json("task show 2")["comments"][1]["text"], "One\ntwo");
    assert_eq!(world.sh("git log --format=%s -1"), "lines\n");
    assert_has(&board.page("/live"), r#"id="live""#);
}

#[test]
fn a_form_that_is_sent_twice_takes_effect_once() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("First", "echo 41 >>lines");
    let board = world.board("");
    let (task, new) = (board.page("/task?id=1"), board.page("/task/new"));
    for _ in 0..2 {
        let sent = board.submit(&task, "/send-back", &[("comment", "Again.")]);
        assert_has(&board.notice_after(sent), "Task 1 is ready.");
        let added = board.submit(&new, "/add", &[("title", "New"), ("workplace", "api")]);
        assert_has(&board.notice_after(added), "Task 2 is added.");
    }
    assert_eq!(
        world.json("task show 1")["comments"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_eq!(world.json("task list").as_array().unwrap().len(), 2);
}

#[test]
fn no_decision_is_taken_on_a_run_that_was_not_shown() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("First", "echo 41 >>lines");
    let board = world.board("");
    let stale = board.page("/task?id=1");
    let old = text(&world.only_run()["id"]).to_owned();
    world.reworked("1", "", "echo 42 >>lines");
    let newer = format!("/runs/{}", text(&world.runs()[0]["id"]));
    for action in ["/accept", "/reject", "/send-back"] {
        let answer = board.submit(&stale, action, &[("comment", "Words.")]);
        assert_has(&board.notice_after(answer), &newer);
    }
    let answer = board.post("/approve", &[("org", "acme"), ("task", "1"), ("run", &old)]);
    assert_has(&board.notice_after(answer), &newer);
    assert_eq!(world.stage("1"), "review");
    let steer = board.post("/steer", &[("run", &old), ("text", "Stop.")]);
    assert_has(&board.notice_after(steer), "nothing was sent");
}

#[test]
fn a_text_that_has_changed_since_it_was_shown_is_neither_released_nor_overwritten() {
    let world = World::new();
    world
        .run("task add Title --workplace api --body Harmless")
        .ok();
    let board = world.board("");
    let (task, form) = (
        board.page("/task?id=1"),
        board.page("/task/edit?org=acme&id=1"),
    );
    world.run("task edit 1 --body Other").ok();
    assert_has(
        &board.notice_after(board.submit(&task, "/release", &[])),
        "read it again",
    );
    let refused = board.submit(
        &form,
        "/edit",
        &[("title", "Title"), ("body", "Mine"), ("workplace", "api")],
    );
    assert_has(&refused.body, "is not as this form first showed it");
    assert_has(&refused.body, "Mine</textarea>");
    assert_eq!(world.stage("1"), "unreleased");
    assert_has(&world.run("task show 1").stdout, "Other");
}

#[test]
fn a_task_is_added_with_its_order_and_limits_or_refused_with_all_that_was_typed() {
    let world = World::new();
    let board = world.board("");
    let add = |fields: &[(&str, &str)]| {
        let all = [
            &[
                ("title", "Title"),
                ("body", "One\r\ntwo"),
                ("workplace", "api"),
            ],
            fields,
        ]
        .concat();
        board.submit(&board.page("/task/new"), "/add", &all)
    };
    assert_has(
        &board.notice_after(add(&[("ready", "yes")])),
        "no worker is running",
    );
    for (field, value, why) in [
        ("priority", "first", "Priority: write a whole number"),
        ("model", "--help", "Model: write one word"),
        ("max_budget_usd", "NaN", "Dollars: "),
        ("after", "1, 77", "77"),
    ] {
        let page = add(&[(field, value)]).body;
        assert_has(between(&page, r#"class="callout bad"#, "</p>"), why);
        assert_has(&page, &format!(r#"name="{field}" value="{value}""#));
    }
    board.notice_after(add(&[
        ("on", "1"),
        ("priority", " 2 "),
        ("model", "haiku"),
        ("timeout_minutes", "5"),
    ]));
    let shown = world.run("task show 2").stdout;
    for part in ["One\ntwo", "haiku", "5 min"] {
        assert_has(&shown, part);
    }
    let task = world.json("task show 2");
    assert_eq!(
        (text(&task["on"]), task["priority"].as_u64()),
        ("1", Some(2))
    );
}

#[test]
fn a_change_that_conflicts_is_offered_a_rebase() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("Title", "sed -i 1s/.*/theirs/ lines");
    world.sh("sed -i 1s/.*/mine/ lines; git commit -qam mine");
    let board = world.board("");
    let page = board.page("/task?id=1");
    assert_has(&page, "It conflicts with its branch in <bdi>lines");
    assert_has(&page, r#"value="rebase" checked"#);
    assert_has(
        &board.notice_after(board.submit(&page, "/accept", &[])),
        "That did not work",
    );
    let sent = board.submit(&page, "/send-back", &[("comment", ""), ("start", "rebase")]);
    assert_has(
        &board.notice_after(sent),
        "first moves its change onto its branch",
    );
}

#[test]
fn an_accept_that_fails_after_its_page_was_left_is_told_on_the_next() {
    let check = "checks: [{ name: test, argv: [sh, -c, 'while test -e ~/slow; do sleep 0.05; done; test ! -e later'] }]";
    let world = World::for_a_night(&format!("{IN_WORKTREES}, {check}"));
    world.did("Title", "echo 41 >>lines");
    world.sh("touch later ~/slow; git add .; git commit -qm later");
    let board = world.board("");
    let sent = board.submit(&board.page("/task?id=1"), "/accept", &[]);
    assert_has(sent.header("location"), "/actions/");
    world.sh("rm ~/slow");
    wait_until("a page tells of it", || {
        board.page("/").contains("That did not work")
    });
}

#[test]
fn undoing_a_send_back_that_a_worker_has_taken_cancels_its_run_and_keeps_the_change() {
    let world = World::for_a_night(IN_WORKTREES);
    let id = world.did("Title", "echo 41 >>lines");
    world.script(&id, "hold");
    world.run("task release 1").ok();
    let worker = world.start_and_hold("once");
    let board = world.board("");
    let undone = board.post("/take-back", &[("org", "acme"), ("task", &id)]);
    assert_has(&board.notice_after(undone), "is asked to end");
    worker.finish();
    board.notice_after(board.submit(&board.page("/task?id=1"), "/accept", &[]));
    assert_eq!(world.sh("tail -1 lines"), "41\n");
}

#[test]
fn a_comment_on_an_earlier_rounds_line_says_so() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("Title", "echo '```' >>lines");
    world.reworked("1", "", "sed -i 41d lines; echo new >other");
    let board = world.board("");
    let note = r#"[{"path":"lines","round":1,"first":41,"last":41,"is_of_old":false,"quote":"+```","text":"Keep it."}]"#;
    board.notice_after(board.submit(
        &board.page("/task?id=1&round=1"),
        "/send-back",
        &[("notes", note)],
    ));
    assert_eq!(
        world.json("task show 1")["comments"][2]["text"],
        "In `lines`, line 41, as it was before the last session:\n````diff\n+```\n````\nKeep it."
    );
}
