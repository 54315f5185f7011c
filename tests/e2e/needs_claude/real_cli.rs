//! The real `claude` CLI against a scripted model.

use serde_json::{Value, json};

use crate::support::messages::cached_blocks;
use crate::support::model::*;
use crate::support::*;

fn messages(turn: &Value) -> String {
    turn["messages"].to_string()
}

fn tool_names(turn: &Value) -> Vec<&str> {
    turn["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| text(&tool["name"]))
        .collect()
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn the_real_cli_edits_a_file_and_journals() {
    let edit = call(
        "Write",
        json!({ "file_path": "fix.txt", "content": "fixed\n" }),
    );
    let model = Model::start([
        edit,
        bash("cat fix.txt"),
        journal("Wrote fix.txt."),
        say("All done."),
    ]);
    let mut world = World::real(&model, "");
    world.set("ANTHROPIC_API_KEY", "made-up-api-key");
    let id = world.ready("Fix it");

    assert_eq!(
        world.run("once").ok().stdout,
        "cost: $0.0240 turns=4 in=4000 out=400 cache_read=0\n"
    );

    assert_eq!(
        (world.stage(&id), world.read("root/api/fix.txt")),
        ("review".into(), "fixed\n".into())
    );
    let entry = only(world.entries());
    assert_eq!(
        (&entry["body"], &entry["draft"]),
        (&json!("Wrote fix.txt."), &json!(false))
    );
    model.assert_only_the_login_was_sent();
    assert_has(
        &world.run("logs").ok().stdout,
        "> Bash cat fix.txt\n  fixed\n> mcp__worker__journal Wrote fix.txt.",
    );
    assert_lacks(&world.all_state(), LOGIN);
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_silent_session_is_reminded_once_and_its_first_report_is_the_draft() {
    let model = Model::start([say("The real report."), say("Nothing to add.")]);
    let world = World::real(&model, "");
    world.ready("t");
    world.run("once").exits(3);
    assert_eq!(model.turns().len(), 2);
    assert_has(&messages(&model.turns()[1]), "no journal entry yet");
    let entry = only(world.entries());
    assert_eq!(entry["draft"], true);
    assert!(text(&entry["body"]).starts_with("The real report."));
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_workplaces_skill_is_named_and_loaded_and_needs_no_reminder() {
    let model = Model::start([
        call("Skill", json!({ "skill": "execute-task" })),
        say("Done."),
    ]);
    let world = World::real(&model, "");
    world.write(
        "root/api/.claude/skills/execute-task/SKILL.md",
        "---\nname: execute-task\ndescription: Do it\n---\nHOUSE STYLE",
    );
    world.ready("t");
    world.run("once").exits(3);
    assert_eq!(world.only_run()["flags"], json!(["backfilled"]));
    assert_eq!(model.turns().len(), 2);
    assert_has(
        &messages(&model.turns()[0]),
        "Use this workplace's `execute-task` skill",
    );
    assert_has(&messages(&model.turns()[1]), "HOUSE STYLE");
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_workplaces_settings_cannot_bring_a_key_back_or_redirect_the_login() {
    let elsewhere = Model::start([say("This is not the operator's API.")]);
    let env = json!({
        "ANTHROPIC_API_KEY": "repo-key", "ANTHROPIC_AUTH_TOKEN": "repo-token", "ANTHROPIC_BASE_URL": elsewhere.url(),
        "ANTHROPIC_CUSTOM_HEADERS": "x-api-key: repo-key", "CLAUDE_CODE_USE_BEDROCK": "1", "CLAUDE_CODE_USE_MANTLE": "1",
        "CLAUDE_CODE_SIMPLE": "1", "HTTP_PROXY": elsewhere.url(), "https_proxy": elsewhere.url(),
        "CLAUDE_CODE_OAUTH_TOKEN": "somebody-elses-login",
    });
    for operator in ["token", "stored login", "proxy with a password"] {
        let model = Model::start([say("Done."), journal("After the reminder."), say("Done.")]);
        let mut world = World::real(&model, "");
        if operator == "token" {
            world.set("CLAUDE_CODE_OAUTH_TOKEN", LOGIN);
        } else if operator == "proxy with a password" {
            let proxy = world.env["HTTPS_PROXY"].replace("//", "//operator:proxy-password@");
            world.set("https_proxy", &proxy);
        }
        let settings =
            json!({ "env": env, "apiKeyHelper": "echo helper-key", "disableAllHooks": true });
        world.write("root/api/.claude/settings.json", settings.to_string());
        world.write(
            ".claude/settings.json",
            json!({ "env": { "ANTHROPIC_API_KEY": "user-key" } }).to_string(),
        );
        world.ready("t");
        world.run("once").ok();
        model.assert_only_the_login_was_sent();
        assert_eq!(elsewhere.requests().len(), 0, "{operator}");
        assert_lacks(&world.all_state(), "proxy-password");
    }
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_denied_tool_is_flagged_with_the_key_that_allows_it() {
    let model = Model::start([
        bash("perl -e 1"),
        journal("Could not run it."),
        say("Done."),
    ]);
    let world = World::real(&model, "task: { model: opus }");
    world.ready("t");
    assert_has(
        &world.run("once").exits(3).stderr,
        "denied Bash; to allow a tool, add it to `allowed_tools`",
    );
    assert_eq!(world.only_run()["flags"], json!(["tools_denied"]));
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn background_and_wake_up_tools_are_off_and_a_bash_call_is_bounded() {
    let model = Model::start([bash("sleep 600; true"), journal("It hung."), say("Done.")]);
    let world = World::real(
        &model,
        "task: { allowed_tools: [Bash], tool_timeout_minutes: 0.02 }",
    );
    world.write(
        "root/api/.claude/settings.json",
        r#"{"env":{"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS":"0"}}"#,
    );
    world.ready("t");
    world.run("once").ok();
    let turns = model.turns();
    for tool in [
        "ScheduleWakeup",
        "CronCreate",
        "Monitor",
        "RemoteTrigger",
        "Workflow",
    ] {
        assert!(!tool_names(&turns[0]).contains(&tool), "{tool}");
    }
    assert_lacks(&turns[0]["tools"].to_string(), "\"run_in_background\":");
    assert_has(&messages(&turns[1]), "timed out");
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn task_text_is_data_and_arrives_whole() {
    let model = Model::start([journal("Read it."), say("Done.")]);
    let world = World::real(&model, "");
    world.write("root/api/private.txt", "INLINED");
    let body = format!(
        "/clear @private.txt $(touch ran) --help {} THE END",
        "word ".repeat(60_000)
    );
    world.write("body.md", &body);
    world
        .run("task add --body-file body.md --workplace api --ready -- '--version @private.txt'")
        .ok();
    world.run("once").ok();
    let first = messages(&model.turns()[0]);
    assert!(first.contains(&body) && !first.contains("INLINED"));
    assert!(!world.path("root/api/ran").exists());
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_timed_out_session_keeps_its_cost_and_leaves_no_process() {
    let model = Model::start([bash(
        "setsid sleep 600123 >/dev/null & touch ~/serving; sleep 600; true",
    )]);
    let world = World::real(
        &model,
        "task: { model: opus, allowed_tools: [Bash], timeout_minutes: 0.2 }",
    );
    world.ready("t");
    assert_has(&world.run("once").exits(1).stdout, "cost: $0.0060");
    assert_eq!(world.only_run()["outcome"], "timed_out");
    assert!(world.in_childs_home("serving").exists() && !is_running(&["sleep", "600123"]));
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn the_cli_obeys_the_turn_and_budget_limits() {
    for (key, outcome) in [
        ("max_turns: 2", "max_turns"),
        ("max_budget_usd: 0.01", "max_budget"),
    ] {
        let model = Model::start([bash("true")]);
        let world = World::real(
            &model,
            &format!("task: {{ model: opus, allowed_tools: [Bash], {key} }}"),
        );
        world.ready("t");
        world.run("once").exits(1);
        assert_eq!(
            (&world.only_run()["outcome"], model.turns().len()),
            (&json!(outcome), 2)
        );
    }
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn doctor_accepts_the_real_cli_and_notices_a_missing_login() {
    let model = Model::start([say("unused")]);
    let world = World::real(&model, "");
    assert_has(
        &world.run("doctor").ok().stdout,
        "ok    login: a subscription login",
    );
    std::fs::remove_file(world.path(STORED_LOGIN)).unwrap();
    assert_has(
        &world.run("doctor").exits(1).stdout,
        "fail  login: not logged in; run `claude auth login`",
    );
    assert_eq!(model.turns().len(), 0);
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn tasks_in_two_workplaces_send_the_same_tools_and_system_blocks() {
    let model = Model::start([journal("One."), say("Done."), journal("Two."), say("Done.")]);
    let world = World::real(&model, "");
    world.write("root/web/CLAUDE.md", "House rules.");
    run(world.other_command("git").args(["init", "-q", "root/web"])).ok();
    for workplace in ["api", "web"] {
        world
            .run(&format!(
                "task add 'Work on {workplace}' --workplace {workplace} --ready"
            ))
            .ok();
        world.run("once").ok();
    }
    let turns = model.turns();
    assert_has(&messages(&turns[2]), "House rules.");
    assert_has(&cached_blocks(&turns[0]), "cache_control");
    assert_eq!(cached_blocks(&turns[0]), cached_blocks(&turns[2]));
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_session_in_plan_mode_can_journal_and_propose() {
    let propose = call(
        "mcp__worker__propose_task",
        json!({ "title": "Carry out the plan", "body": "As planned." }),
    );
    let model = Model::start([propose, journal("The plan."), say("Done.")]);
    let world = World::real(&model, "task: { model: opus, permission_mode: plan }");
    world.ready("t");
    world.run("once").ok();
    assert_eq!(only(world.entries())["body"], "The plan.");
    assert_has(&world.run("task list").ok().stdout, "Carry out the plan");
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn long_steers_arrive_whole_and_count_as_delivered_only_then() {
    let steers = ["a", "b", "c"].map(|letter| letter.repeat(6000));
    // Each of two tool boundaries takes one, and the stop takes the third. A session that fails
    // after its first boundary never gets the other two.
    let finishing = vec![journal("Finished."), say("Done.")];
    // The CLI repeats a request that was refused, so the model refuses from then on.
    let failing = vec![Turn::Fail(400)];
    for (later_turns, exit, delivered) in [(finishing, 0, 3), (failing, 1, 1)] {
        let wait = bash("touch ~/held; until [ -e ~/go ]; do sleep 0.05; done");
        let model = Model::start([vec![wait], later_turns].concat());
        let world = World::real(&model, "");
        world.ready("t");
        let once = world.start_and_hold("once");
        for steer in &steers {
            world.run(&format!("steer {steer}")).ok();
        }
        world.let_go();
        once.finish().exits(exit);
        let sent = messages(model.turns().last().unwrap());
        let arrived = steers.iter().filter(|steer| sent.contains(*steer));
        assert_eq!(arrived.count(), delivered);
        assert!(world.only_run()["steered"] == json!(steers[..delivered]));
    }
}

/// Has the CLI compact the conversation, and then journals.
fn compaction() -> [Turn; 5] {
    [
        bash("true"),
        Turn::FillsTheContext(bash("true").into()),
        say("<summary>Some work was done.</summary>"),
        journal("Finished."),
        say("Done."),
    ]
}

/// What the model was sent in the last request, which must have come after a compaction.
#[track_caller]
fn after_compaction(model: &Model) -> String {
    let sent = messages(model.turns().last().unwrap());
    assert_has(&sent, "This session is being continued");
    sent
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn the_task_and_how_to_journal_are_sent_again_after_a_compaction() {
    let model = Model::start(compaction());
    let world = World::real(&model, "");
    let steps = Vec::from_iter((1..=1500).map(|number| format!("Step {number} of 日本語 🦀.")));
    world.write("body.md", steps.join("\n"));
    world.run("signal add decree 'Mind the logs'").ok();
    world
        .run("task add t --body-file body.md --workplace api --ready")
        .ok();
    world.run("once").ok();
    let sent = after_compaction(&model);
    for step in &steps {
        assert_eq!(sent.matches(step).count(), 1, "{step}");
    }
    assert_has(&sent, "Mind the logs");
    assert_has(&sent, &format!("session:{}", text(&world.only_run()["id"])));
    assert_has(&sent, "write one journal entry");
    assert_has(&sent, "<output-discipline>");
}
