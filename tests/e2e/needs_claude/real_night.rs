//! Limits, logins, billing and resumes, on the real CLI.

use serde_json::json;

use crate::support::model::*;
use crate::support::*;

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_usage_limit_gets_one_request_and_then_the_same_session_goes_on() {
    let limit = metered(Turn::Fail(429), 1.0, 7200, "rejected");
    let model = Model::start([
        bash("echo FIRST HALF"),
        limit,
        journal("Finished."),
        say("Done."),
    ]);
    let world = World::real(&model, "");
    let id = world.ready("t");
    (0..2).for_each(|_| _ = world.run("once").ok());
    assert_eq!(
        (model.turns().len(), &world.stage(&id)[..]),
        (2, "in_progress")
    );
    let until: jiff::Timestamp = text(&world.json("status")["holds"][0]["until"])
        .parse()
        .unwrap();
    assert!(until.duration_since(jiff::Timestamp::now()).as_mins() > 100);

    world.run("resume --force").ok();
    assert_has(
        &world.run("once").ok().stdout,
        "cost: $0.0180 turns=4 in=3000 out=300",
    );
    assert_has(&model.turns()[2]["messages"].to_string(), "FIRST HALF");
    assert_eq!(
        (&world.stage(&id)[..], text(&only(world.entries())["body"])),
        ("review", "Finished.")
    );
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn paid_overage_stops_the_session_unless_it_is_allowed() {
    let overage = |turn| metered(turn, 1.0, 7200, "allowed");
    let model = Model::start([overage(bash("sleep 600; true"))]);
    let world = World::real(&model, "");
    world.ready("t");
    assert_has(&world.run("once").stderr, "paid overage");
    assert_eq!(
        (model.turns().len(), world.holds()),
        (1, vec!["billing".to_owned()])
    );
    assert!(world.json("status")["holds"][0]["until"].is_string());

    let model = Model::start([overage(journal("Paid for.")), overage(say("Done."))]);
    let world = World::real(&model, "limits: { allow_overage: true }");
    world.ready("t");
    world.run("once").ok();
    assert_eq!(world.holds().len(), 0);
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_key_that_reaches_the_cli_all_the_same_stops_the_session() {
    let model = Model::start([Turn::Silence]);
    let world = World::real(&model, "");
    world.wrap_claude(r#"exec real-claude "$@" --settings '{"apiKeyHelper":"echo made-up-key"}'"#);
    let id = world.ready("t");
    assert_has(
        &world.run("once").exits(1).stderr,
        "the key source apiKeyHelper",
    );
    assert_eq!(
        (world.stage(&id), world.holds()),
        ("ready".into(), vec!["billing".to_owned()])
    );
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn an_expired_login_is_held_and_probed_and_the_streamed_quota_is_kept_in_reserve() {
    let model = Model::start([
        metered(journal("Done."), 0.85, 7200, "rejected"),
        metered(say("Done."), 0.85, 7200, "rejected"),
    ]);
    let mut world = World::real(&model, "limits: { five_hour_percent: 80 }");
    world.set("CLAUDE_CODE_OAUTH_TOKEN", "made-up-expired-token");
    let id = world.ready("t");
    world.run("once").exits(1);
    assert_eq!(
        (world.stage(&id), world.holds()),
        ("ready".into(), vec!["login".to_owned()])
    );
    assert_has(
        &world.run("doctor --live").exits(1).stdout,
        "claude setup-token",
    );

    world.set("CLAUDE_CODE_OAUTH_TOKEN", LOGIN);
    assert_has(
        &world.run("doctor --live").ok().stdout,
        "ok    live: a session ran on the login: $0.00",
    );
    world.run("once").ok();
    assert_eq!(
        (world.stage(&id), world.holds()),
        ("review".into(), vec!["quota_reserve".to_owned()])
    );
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_stall_and_a_server_error_are_resumed_and_their_cost_counts_once() {
    let model = Model::start([
        bash("true"),
        Turn::Silence,
        Turn::Fail(500),
        journal("Finished."),
        say("Done."),
    ]);
    let world = World::real(
        &model,
        "poll_seconds: 0.05\ntask: { model: opus, allowed_tools: [Bash], stall_minutes: 0.12 }",
    );
    world.ready("t");
    assert_has(&world.run("once").ok().stdout, "cost: $0.0180");
    assert_has(&world.only_run()["reasons"].to_string(), "silent");
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_killed_sessions_tokens_come_from_its_transcript_and_count_in_the_budget() {
    for (resumes, usd, tokens) in [(1, json!(0.024), 4000), (0, json!(null), 2000)] {
        let model = Model::start([
            bash("true"),
            bash("touch ~/held; sleep 600; true"),
            journal("Finished."),
            say("Done."),
        ]);
        let world = World::real(
            &model,
            &format!("limits: {{ max_resumes: {resumes}, daily_usd: 0.0125 }}"),
        );
        world.ready("t");
        let once = world.start_and_hold("once");
        let is_saved = |path: &std::path::PathBuf| {
            world.read(path).matches(r#""type":"assistant""#).count() == 2
        };
        let run_folder = world.state("runs").join(text(&world.only_run()["id"]));
        let projects = if is_all_in_the_sandbox() {
            run_folder.join("transcripts")
        } else {
            world.path(".claude/projects")
        };
        wait_until("the transcript is saved", || {
            files_in(&projects).iter().any(is_saved)
        });
        world.kill_everything(once);
        world.run("once");
        let cost = &world.only_run()["cost"];
        assert_eq!(
            (&cost["usd"], &cost["input_tokens"]),
            (&usd, &json!(tokens))
        );
        world.configure(&with_cli_keys("limits: { daily_usd: 0.01 }"));
        assert_eq!(world.holds(), ["budget"]);
    }
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_session_that_was_killed_before_it_saved_anything_starts_afresh() {
    let model = Model::start([journal("Finished."), say("Done.")]);
    let world = World::real(&model, "");
    world.wrap_claude(r#"[[ -e ~/held ]] || { touch ~/held; sleep 600; }; exec real-claude "$@""#);
    world.ready("The task itself");
    world.kill_everything(world.start_and_hold("once"));
    world.run("once").ok();
    assert_has(&model.turns()[0]["messages"].to_string(), "The task itself");
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn a_dead_mcp_server_that_the_job_needs_stops_it_at_once() {
    for (tools, turn, exit) in [
        ("mcp__wiki__search", Turn::Silence, 1),
        ("Read", say("Done."), 0),
    ] {
        let model = Model::start([turn]);
        let world = World::real(&model, "");
        world.write(
            "root/api/.mcp.json",
            r#"{"mcpServers":{"wiki":{"command":"false"}}}"#,
        );
        world.job(
            "j",
            &format!("at: 0:00\nkind: claude\ncwd: api\nprompt: p\nallowed_tools: [{tools}]"),
        );
        assert_eq!(
            world
                .run("once")
                .exits(exit)
                .stderr
                .contains("the MCP server `wiki` did not start"),
            exit == 1
        );
    }
}

#[test]
#[ignore = "needs the real CLI: run scripts/test.sh"]
fn an_mcp_server_that_is_named_and_not_configured_fails_the_run() {
    let model = Model::start([bash("sleep 5; true"), journal("Did without."), say("Done.")]);
    let world = World::real(
        &model,
        "task: { allowed_tools: [Bash, mcp__notion__search] }",
    );
    world.ready("t");
    assert_has(
        &world.run("once").exits(1).stderr,
        "the MCP server `notion` is not configured",
    );
    assert_eq!(world.only_run()["outcome"], "failed");
}
