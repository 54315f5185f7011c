//! Job files, and one pass over them.

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use serde_json::{Value, json};

use crate::support::*;

const DAILY: &str = "at: 0:00";

fn ago(minutes: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_mins(minutes)
}

fn at(time: Timestamp) -> String {
    format!("at: {}", TimeZone::UTC.to_datetime(time).strftime("%H:%M"))
}

fn last_attempt(world: &World, name: &str, time: Timestamp) {
    world.write(
        &format!("{STATE}/jobs.json"),
        json!({ name: time }).to_string(),
    );
}

#[test]
fn due_jobs_run_in_file_order_before_tasks_and_a_failure_uses_up_its_slot() {
    let world = World::new();
    world.shell_job(
        "b",
        DAILY,
        "echo b >>~/order; cp ~/.local/state/agent-worker/jobs.json ~/seen; echo oh >&2; exit 4",
    );
    world.write(
        "jobs/a.YML",
        "name: z\nevery_minutes: 60\nkind: command\nargv: [sh, -c, echo a >>~/order]",
    );
    world.shell_job("c", "at: 0:00\nenabled: no", "echo c >>~/order");
    world.write("jobs/notes.txt", "no job");
    world.claude("echo task >>~/order; journal; result");
    world.ready("t");

    assert_has(
        &world.run("once").exits(1).stderr,
        "the command exited with code 4: oh",
    );
    world.run("once").ok();
    std::fs::remove_file(world.state("jobs.json")).unwrap();
    world.run("once").ok();

    assert_eq!(world.lines("order"), ["a", "b", "task"]);
    let seen: Value = serde_json::from_str(&world.read("seen")).unwrap();
    assert!(text(&seen["b"]).parse::<Timestamp>().unwrap() > ago(5));
    assert_eq!(world.json("job list")[1]["last"]["result"], "failed");
    assert_eq!(world.json("status")["attention"][0]["subject"], "b");
}

#[test]
fn a_later_time_in_jobs_json_is_adopted() {
    let world = World::new();
    world.shell_job("nightly", &at(ago(2)), "touch ~/ran");
    last_attempt(&world, "nightly", ago(1));
    world.run("once").ok();
    last_attempt(&world, "nightly", ago(3000));
    world.run("once").ok();
    assert!(!world.path("ran").exists());
}

#[test]
fn a_restart_across_a_slot_catches_up_once_inside_the_window_and_else_records_a_miss() {
    for (window, runs) in [("", 1), ("catch_up_minutes: 30", 0)] {
        let world = World::new();
        world.shell_job(
            "morning",
            &format!("{}\n{window}", at(ago(120))),
            "echo >>~/ran",
        );
        last_attempt(&world, "morning", ago(5 * 24 * 60));
        let said = world.run("once").ok().stderr;
        assert_lacks(&world.run("once").ok().stderr, "missed");
        assert_eq!(
            (world.lines("ran").len(), said.contains("missed its slot")),
            (runs, runs == 0)
        );
        assert_eq!(
            world.json("job list")[0]["last"]["result"],
            if runs == 0 { "missed" } else { "succeeded" }
        );
    }
}

#[test]
fn slots_follow_the_jobs_zone_then_the_configs_then_the_systems_through_clock_changes() {
    let mut world = World::new();
    let slots = |world: &World, from: &str| {
        world.json(&format!("job list --from {from} --next 2"))[0]["next"].clone()
    };
    world.set("TZ", "Asia/Tokyo");
    world.shell_job("j", "at: 2:30", "true");
    assert_eq!(slots(&world, "2026-03-29")[0], "2026-03-28T17:30:00Z");
    world.configure("timezone: europe/berlin");
    assert_eq!(
        slots(&world, "2026-03-29"),
        json!(["2026-03-29T01:00:00Z", "2026-03-30T00:30:00Z"])
    );
    world.shell_job(
        "j",
        "cron: '30 1 * * *'\ntimezone: America/New_York",
        "true",
    );
    assert_eq!(
        slots(&world, "2026-11-01T00:00:00Z"),
        json!(["2026-11-01T05:30:00Z", "2026-11-02T06:30:00Z"])
    );
    world.shell_job("j", "cron: '@weekly'\ntimezone: UTC", "true");
    assert_eq!(slots(&world, "2026-11-02")[0], "2026-11-08T00:00:00Z");
}

#[test]
fn a_precheck_runs_skips_or_fails_its_slot() {
    for (code, exit, ran, result) in [
        (0, 0, true, "succeeded"),
        (1, 0, false, "skipped"),
        (2, 1, false, "failed"),
    ] {
        let world = World::new();
        world.shell_job(
            "j",
            &format!("{DAILY}\nprecheck: [sh, -c, 'echo >>~/asked; exit {code}']"),
            "touch ~/ran",
        );
        world.run("once").exits(exit);
        world.run("once").ok();
        assert_eq!(
            (world.path("ran").exists(), world.lines("asked").len()),
            (ran, 1)
        );
        assert_eq!(world.json("job list")[0]["last"]["result"], result);
    }
}

#[test]
fn a_claude_job_gets_its_prompt_verbatim_and_its_own_settings_and_no_draft() {
    let world = World::new();
    world.configure("task: { allowed_tools: [Bash] }\norgs: [first, { name: second, recall_argv: [echo, earlier] }]");
    world.claude("result");
    world.job(
        "deps",
        "at: 0:00\nkind: claude\norg: second\ncwd: api\nprompt: 'Review <task> $X'\nmodel: haiku\nmax_turns: 3\n\
         allowed_tools: [Read]\nadd_dirs: [/srv]\npermission_mode: plan\nmax_budget_usd: 2\nenv: { A: b }",
    );
    let ran = world.run("once").ok();
    assert_has(&ran.stdout, "cost: $0.4213");
    assert_has(&ran.stderr, "the job wrote no journal entry");
    let (call, run) = (only(world.calls()), world.only_run());
    assert!(
        call.prompt
            .starts_with("<recall>\nearlier\n</recall>\n\nReview <task> $X\n\n<output-discipline>")
    );
    assert_eq!(
        (&call.cwd, &call.env["A"][..]),
        (&world.path("root/api"), "b")
    );
    assert_has(
        &call.argv.join(" "),
        "--permission-mode plan --max-turns 3 --max-budget-usd 2 --model haiku",
    );
    assert_has(&call.argv.join(" "), "--allowedTools=mcp__worker,Read ");
    assert_has(&call.argv.join(" "), "--add-dir=/srv");
    assert_lacks(
        &world.read(call.value_of("--settings").unwrap()),
        "--remind",
    );
    assert_eq!(
        (&run["org"], &run["kind"], &run["flags"]),
        (&json!("second"), &json!("job"), &json!([]))
    );
    assert_eq!(world.entries().len(), 0);

    world.claude("journal; result");
    world.run("once --job deps").ok();
    assert_eq!(only(world.entries())["org"], "second");
}

#[test]
fn a_command_gets_no_shell_keeps_its_output_and_is_stopped_at_its_limit() {
    let world = World::new();
    world.job(
        "a",
        "at: 0:00\nkind: command\nargv: [echo, '$HOME; x', 007]",
    );
    world.run("once").ok();
    assert_eq!(world.run("logs").ok().stdout, "$HOME; x 007\n");
    world.shell_job(
        "b",
        "at: 0:00\ntimeout_minutes: 0.01",
        "echo $$ >~/pid; exec sleep 600",
    );
    world.run("once").exits(1);
    assert_eq!(world.runs()[0]["outcome"], "timed_out");
    assert!(!is_alive(world.pid_in("pid")));
}

#[test]
fn agent_worker_as_a_command_means_this_binary_with_this_config() {
    let world = World::new();
    world.program("bin/agent-worker", "exit 9");
    std::fs::rename(world.path(CONFIG), world.path("other.yaml")).unwrap();
    world.job(
        "j",
        "at: 0:00\nkind: command\nargv: [agent-worker, task, add, from the job, --workplace, api]",
    );
    world.run("once --config other.yaml").ok();
    assert_eq!(
        world.json("task list --config other.yaml")[0]["title"],
        "from the job"
    );
}

#[test]
fn once_job_runs_that_job_alone_and_a_dry_run_runs_none() {
    let world = World::new();
    world.shell_job("due", DAILY, "echo due >>~/ran");
    world.shell_job("off", "at: 0:00\nenabled: false", "echo off >>~/ran");
    world.ready("t");
    let said = world.run("once --dry-run").ok().stdout;
    assert_has(&said, "would run job due: it is due since");
    assert_has(&said, "would not run job off: it is disabled");
    world.run("once --job off").ok();
    assert_eq!(
        (world.lines("ran"), world.calls().len()),
        (vec!["off".to_owned()], 0)
    );
    assert_has(
        &world.run("once --job nope").exits(2).stderr,
        "there is no job `nope`",
    );
}

#[test]
fn a_bad_job_file_gets_its_line_and_cause() {
    let world = World::new();
    for (keys, complaint) in [
        ("kind: command\nargv: [x]", ":1: a job needs exactly one of"),
        (
            "kind: command\nargv: [x]\nat: 1:00\ncron: '@daily'",
            ":5: a job needs exactly one of",
        ),
        (
            "kind: command\nargv: [x]\nat: 25:00",
            ":4: `25:00` is not a time of day",
        ),
        (
            "kind: command\nargv: [x]\ncron: */5 * * * *",
            "put the cron line in quotes",
        ),
        (
            "kind: command\nargv: [x]\ncron: 0 0 0 * * *",
            "is not a cron line of five fields",
        ),
        (
            "kind: command\nargv: [x]\nat: 1:00\ntimezone: Mars",
            ":5: `Mars` is not a time zone",
        ),
        (
            "kind: command\nargv: [x]\nat: 1:00\nmodel: opus",
            ":5: `model` does nothing in a job of kind `command`",
        ),
        (
            "kind: command\nargv: [x]\nat: 1:00\ncwd: ..",
            ":5: `cwd` leads to",
        ),
        (
            "kind: claude\nat: 1:00",
            ":2: a job of kind `claude` needs `prompt`",
        ),
        (
            "kind: claude\nat: 1:00\nprompt: x\norg: nobody",
            "has no org `nobody`",
        ),
        (
            "kind: claude\nevery_minute: 1",
            ":3: unknown key `every_minute`; the nearest known key is `every_minutes`",
        ),
    ] {
        world.job("j", keys);
        assert_has(&world.run("job list").ok().stderr, complaint);
    }
}

#[test]
fn a_jobs_question_stays_until_it_has_been_seen() {
    let world = World::new();
    world.job("j", "kind: claude\nevery_minutes: 600\nprompt: x");
    let asks = |question: &str| {
        format!(r#"tool journal '{{"summary":"s","needs_human":"{question}"}}'; result"#)
    };
    for script in [
        asks("Which key?"),
        asks("Which key?"),
        asks("Which host?"),
        "journal; result".to_owned(),
    ] {
        world.claude(&script);
        world.run("once --job j");
    }
    let attention = || {
        world.json("status")["attention"]
            .as_array()
            .unwrap()
            .clone()
    };
    let items = attention();
    let questions: Vec<&str> = items.iter().map(|item| text(&item["detail"])).collect();
    assert_eq!(questions, ["Which host?", "Which key?"]);

    let next = text(&items[1]["next"])
        .strip_prefix("agent-worker ")
        .unwrap();
    assert_has(&world.run(next).ok().stdout, "Which key?");
    assert_eq!(only(attention())["detail"], "Which host?");
}
