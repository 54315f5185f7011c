//! `runs`, `logs`, `status`, and what a terminal is shown.

use serde_json::json;

use crate::support::*;

const CALLS_BASH: &str = r#"echo '{"type":"assistant","message":{"id":"1","content":[{"type":"tool_use","name":"Bash","input":{"command":"make"}}]}}'"#;

#[test]
fn a_run_is_found_by_the_start_of_its_id() {
    let world = World::new();
    world.ready("first");
    world.ready("second");
    world.run("once").ok();
    world.run("once").ok();
    let newest = only(world.json("runs --limit 1").as_array().unwrap().clone());
    assert_eq!(newest["title"], "second");
    let shown = world.json(&format!("runs {}", text(&newest["id"])[..8].to_uppercase()));
    let phases: Vec<_> = shown["timeline"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| text(&step["phase"]))
        .collect();
    assert_eq!(
        phases,
        [
            "reserved",
            "claimed",
            "running",
            "exited",
            "verified",
            "journaled",
            "closed"
        ]
    );
    assert_has(&world.run("runs ''").exits(2).stderr, "several runs");
    assert_has(&world.run("logs %").exits(2).stderr, "there is no run");
}

#[test]
fn logs_follow_a_live_run_to_its_end() {
    let world = World::new();
    world.claude(&format!(
        "{CALLS_BASH}; hold; echo grumble >&2; journal; result 'The end.'"
    ));
    world.ready("t");
    let once = world.start_and_hold("once");
    let logs = world.start("logs -f");
    logs.wait_for("> Bash make");
    world.let_go();
    let said = logs.finish().ok().stdout;
    assert_has(&said, "-- session ended: completed The end.");
    assert_has(&said, "stderr: grumble");
    once.finish().ok();
}

#[test]
fn once_shows_progress_on_a_terminal() {
    let mut world = World::new();
    world.set("TERM", "xterm");
    world.claude(&format!("{CALLS_BASH}; hold; journal; result"));
    world.ready("t");
    let once = Running::start(world.other_command("script").args([
        "-qec",
        "agent-worker once",
        "/dev/null",
    ]));
    once.wait_for("s · turn 1 · Bash");
    world.let_go();
    once.finish().ok();
}

#[test]
fn status_lists_a_flagged_run_until_its_task_leaves_review() {
    let world = World::new();
    world.claude("result");
    world.ready("t");
    world.run("once").exits(3);
    let status = world.json("status");
    assert_eq!(
        (&status["current"], &status["holds"]),
        (&json!(null), &json!([]))
    );
    assert_eq!(
        (
            &status["attention"][0]["kind"],
            &status["attention"][0]["subject"]
        ),
        (&json!("flagged_run"), &json!("1"))
    );
    world.run("task done 1").ok();
    assert_has(&world.run("status").ok().stdout, "All is well");
}

#[test]
fn nobodys_text_can_act_on_the_terminal() {
    let world = World::new();
    world.claude(r"printf '\033[2J\n' >&2; result '\u001b]0;title\u0007'");
    world.ready("\x1b[31mred");
    for line in [
        "once --dry-run",
        "once",
        "task list",
        "task show 1",
        "runs",
        "logs",
        "journal list",
    ] {
        let ran = world.run(line);
        let said = ran.stdout + &ran.stderr;
        assert!(
            said.contains("\\u{1b}") && !said.contains('\x1b'),
            "{line}: {said}"
        );
    }
}

#[test]
fn logs_show_setup_and_checks_and_a_failed_check_gives_its_words() {
    let world = World::for_a_night(
        "isolation: worktree, setup: [echo, installed], repair_rounds: 0, \
         checks: [{ name: tests, argv: [runner] }, { name: lint, argv: [sh, -c, 'runner >&2'] }]",
    );
    let rule = "=".repeat(40);
    world.program(
        "bin/runner",
        &format!("echo 'E assert 1 == 2'; echo '{rule} 1 failed in 0.1s {rule}'; exit 1"),
    );
    world.did("t", "echo new >>lines");
    let checks = &world.only_run()["checks"];
    assert!(
        text(&checks[0]["detail"]).ends_with(": 1 failed in 0.1s"),
        "{checks}"
    );
    assert!(
        text(&checks[1]["detail"]).ends_with(": E assert 1 == 2 1 failed in 0.1s"),
        "{checks}"
    );
    let log = world.run("task logs 1").ok().stdout;
    assert!(log.starts_with("-- setup\ninstalled\n"), "{log}");
    assert_has(&log, "-- check tests, failed\nE assert 1 == 2\n");
    assert_has(&log, "-- check lint, failed\nstderr: E assert 1 == 2\n");
}
