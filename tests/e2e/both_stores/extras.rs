//! One task's own settings, and its attachments.

use serde_json::json;

use crate::support::model::*;
use crate::support::*;

#[test]
fn a_tasks_settings_reach_its_session_and_no_other() {
    let world = World::new();
    world.configure("task: { model: opus, max_turns: 50, allowed_tools: [Read] }");
    world
        .run("task add t --workplace api --ready --model haiku --max-turns 7 --max-budget-usd 0.5")
        .ok();
    world
        .run("task add t --workplace api --ready --body 'model: haiku\n--max-turns 7'")
        .ok();
    world.run("once").ok();
    world.run("once").ok();
    let calls = world.calls();
    let flags = |call: usize| {
        ["--model", "--max-turns", "--max-budget-usd"].map(|flag| calls[call].value_of(flag))
    };
    assert_eq!(flags(0), [Some("haiku"), Some("7"), Some("0.5")]);
    assert_eq!(flags(1), [Some("opus"), Some("50"), None]);
    assert_has(
        &world.run("task show 1").ok().stdout,
        "model haiku, 7 turns, $0.5",
    );

    world.claude("hold");
    world
        .run("task add t --workplace api --ready --timeout-minutes 0.002")
        .ok();
    world.run("once").exits(1);
    assert_eq!(world.runs()[0]["outcome"], "timed_out");
}

#[test]
fn a_tasks_budget_lifts_no_limit_of_the_identity() {
    let world = World::new();
    world.configure("limits: { daily_usd: 0.1 }");
    world.ready("spends it");
    world
        .run("task add t --workplace api --ready --max-budget-usd 100")
        .ok();
    world.run("once").ok();
    world.run("once").ok();
    assert_eq!(world.stage("2"), "ready");
}

#[test]
fn a_bad_setting_or_attachment_adds_nothing() {
    let world = World::new();
    world.write("big.png", vec![0; (10 << 20) + 1]);
    world.write("one/spec.md", "");
    world.write("two/spec.md", "");
    for (flags, complaint) in [
        ("--model=--dangerously-skip-permissions", "write one word"),
        ("--model 'haiku --allowedTools Bash'", "write one word"),
        ("--max-turns 0", "--max-turns"),
        ("--max-budget-usd NaN", "not a number above 0"),
        ("--timeout-minutes 1e99", "not a number above 0"),
        ("--attach big.png", "limit of 10 MiB"),
        ("--attach absent.png", "absent.png: cannot read it"),
        ("--attach one", "not a regular file"),
        (
            "--attach one/spec.md --attach two/spec.md",
            "two files are called `spec.md`",
        ),
    ] {
        assert_has(
            &world
                .run(&format!("task add t --workplace api {flags}"))
                .exits(2)
                .stderr,
            complaint,
        );
    }
    assert_eq!(world.json("task list"), json!([]));
}

#[test]
fn an_attachment_outlives_its_file_and_goes_once_its_task_is_done() {
    let world = World::new();
    world.configure("keep_runs_days: 0.000000001");
    let bytes: Vec<u8> = (0..=255).collect();
    world.write("it's a shot.png", &bytes);
    world
        .run(r#"task add t --workplace api --attach "it's a shot.png""#)
        .ok();
    std::fs::remove_file(world.path("it's a shot.png")).unwrap();
    world.run("once").ok();

    world.run("task release 1").ok();
    world.run("once").ok();
    let prompt = only(world.calls()).prompt;
    let path = prompt.lines().find_map(|line| {
        line.strip_prefix("- ")
            .filter(|path| path.ends_with("/it's a shot.png"))
    });
    assert_eq!(std::fs::read(path.unwrap()).unwrap(), bytes);
    assert_eq!(
        world.json("task show 1")["attachments"],
        json!(["it's a shot.png"])
    );

    world.run("task done 1").ok();
    world.run("once").ok();
    assert_eq!(world.json("task show 1")["attachments"], json!([]));
}

mod needs_claude {
    use super::*;

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn the_real_cli_reads_an_attachment_with_no_tool_allowed() {
        let model = Model::start([Turn::ReadsAttachment, journal("Read it."), say("Done.")]);
        let world = World::real(&model, "task: { model: opus }");
        world.write("spec.md", "The answer is plum.");
        world
            .run("task add t --workplace api --ready --attach spec.md")
            .ok();
        world.run("once").ok();
        assert_has(
            &model.turns()[1]["messages"].to_string(),
            "The answer is plum.",
        );
    }
}
