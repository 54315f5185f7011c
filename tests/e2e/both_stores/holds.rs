//! What keeps a session from starting, and what lets it start again.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn a_limit_before_any_tool_undoes_the_claim_and_holds_every_session_but_no_command() {
    let world = World::new();
    world.configure("orgs: [acme, other]");
    world.claude("limit 7200");
    for org in ["acme", "other"] {
        world.folder(&format!("root/{org}/api"));
        world
            .run(&format!("task add t --org {org} --workplace api --ready"))
            .ok();
    }
    assert_eq!(
        world
            .run("once")
            .exits(1)
            .stderr
            .matches("error: sessions are on hold (usage_limit)")
            .count(),
        1
    );
    assert_eq!(
        (text(&world.only_run()["outcome"]), world.entries().len()),
        ("not_started", 0)
    );

    world.job("session", "at: 0:00\nkind: claude\nprompt: p");
    world.shell_job("command", "at: 0:00", "touch ~/ran");
    assert_has(
        &world.run("resume").ok().stdout,
        "But sessions are on hold (usage_limit)",
    );
    assert_lacks(&world.run("once").ok().stderr, "error: ");
    assert!(world.path("ran").exists());
    assert_eq!(
        (["1", "2"].map(|id| world.stage(id)), world.calls().len()),
        (["ready", "ready"].map(String::from), 1)
    );
    assert_has(
        &world.run("once --dry-run").ok().stdout,
        "would not run job session: sessions are on hold (usage_limit)",
    );

    world.claude("journal; result");
    world.run("resume --force").ok();
    world.run("once").ok();
    assert_eq!(world.calls().len(), 4);
}

#[test]
fn a_job_that_a_limit_turned_away_keeps_its_slot() {
    let world = World::new();
    world.configure("poll_seconds: 3600");
    world.claude("[[ -e ~/limited ]] || { touch ~/limited; limit 3; }; journal; result");
    world.job("nightly", "at: 0:00\nkind: claude\nprompt: p");
    let daemon = world.daemon();
    daemon.wait_for("(job nightly) succeeded");
    daemon.stop().ok();
    world.run("once").ok();
    assert_eq!(
        world
            .runs()
            .iter()
            .map(|run| text(&run["outcome"]))
            .collect::<Vec<_>>(),
        ["succeeded", "not_started"]
    );
}

#[test]
fn waiting_for_a_reset_uses_up_no_resume_and_talk_of_a_limit_is_no_limit() {
    let world = World::new();
    world.configure("limits: { max_resumes: 0 }");
    world.claude(r#"is_resumed || { work; limit 7200; }; journal; result "You've hit your limit: 429 rate_limit""#);
    let (id, behind) = (world.ready("t"), world.ready("behind"));
    world.run("once").ok();
    world.run("once").ok();
    assert_eq!(
        (text(&world.only_run()["phase"]), &world.stage(&id)[..]),
        ("waiting", "in_progress")
    );
    world.run("resume --force").ok();
    world.run(&format!("task done {behind}")).ok();
    assert_has(&world.run("once").ok().stdout, "cost: $0.4213");
    assert_eq!(
        world.calls()[1].value_of("--resume"),
        world.only_run()["id"].as_str()
    );
    assert_eq!((&world.stage(&id)[..], world.holds().len()), ("review", 0));
}

#[test]
fn an_expired_login_costs_no_task_alerts_once_and_mends_itself() {
    let world = World::new();
    world.configure("poll_seconds: 0.05");
    world.claude(
        "[[ -e ~/mended ]] || api_error authentication_failed; is_probe || journal; result",
    );
    let ids: Vec<_> = (0..10).map(|_| world.ready("t")).collect();
    let daemon = world.daemon();
    wait_until("it has probed thrice", || world.probes() >= 3);
    assert!(ids.iter().all(|id| world.stage(id) == "ready"));
    assert_eq!(
        (world.runs().len(), world.holds()),
        (1, vec!["login".to_owned()])
    );
    assert_has(
        &world.json("status")["attention"][0].to_string(),
        "claude auth login",
    );
    world.write("mended", "");
    world.wait_for_stage(&ids[9], "review");
    assert_eq!(
        (
            daemon.stop().ok().stderr.matches("error: ").count(),
            world.holds().len()
        ),
        (1, 0)
    );
}

#[test]
fn probes_back_off_but_a_new_login_is_tried_at_once() {
    let world = World::new();
    world
        .claude("[[ -e ~/.claude/.credentials.json ]] || api_error authentication_failed; is_probe || journal; result");
    let id = world.ready("t");
    (0..3).for_each(|_| _ = world.run("once").exits(1));
    assert_eq!((world.calls().len(), world.probes()), (1, 0));
    world.write(".claude/.credentials.json", "{}");
    world.run("once").ok();
    assert_eq!(world.stage(&id), "review");
}

#[test]
fn a_cli_that_rejects_our_flags_drains_no_queue() {
    let world = World::new();
    world.claude("echo \"error: unknown option '--verbose'\" >&2; exit 1");
    let id = world.ready("t");
    world.run("once").exits(1);
    assert_eq!(
        (world.stage(&id), world.holds()),
        ("ready".into(), vec!["claude_unavailable".to_owned()])
    );
}

#[test]
fn a_key_source_stops_the_session_at_once_until_resume() {
    let world = World::new();
    world
        .claude(r#"echo '{"type":"system","subtype":"init","apiKeySource":"apiKeyHelper"}'; hold"#);
    let id = world.ready("t");
    assert_has(
        &world.run("once").exits(1).stderr,
        "the key source apiKeyHelper",
    );
    world.claude(
        r#"journal; result | sed 's/"usage"/"modelUsage":{"m":{"provider":"bedrock"}},&/'"#,
    );
    world.run("once").exits(1);
    assert_eq!(
        (
            world.calls().len(),
            &world.json("status")["holds"][0]["until"]
        ),
        (1, &json!(null))
    );
    world.run("resume").ok();
    assert_has(&world.run("once").stderr, "the provider bedrock");
    assert_eq!(
        (world.stage(&id), world.holds()),
        ("review".into(), vec!["billing".to_owned()])
    );
}

#[test]
fn each_limit_declines_the_task_that_would_pass_it() {
    let in_two_hours = jiff::tz::TimeZone::UTC
        .to_datetime(jiff::Timestamp::now())
        .hour()
        + 2;
    let hours = format!(
        "task_hours: {}:00-{}:30",
        in_two_hours % 24,
        in_two_hours % 24
    );
    let quota = r#"{"status":"allowed","unifiedWindows":{"five_hour":{"utilization":0.8},"seven_day":{"utilization":0.3}}}"#;
    for (limit, runs, why) in [
        ("", 4, "Nothing to run"),
        (
            "daily_usd: 0.8",
            2,
            "(budget): $0.84 is spent, and `daily_usd` is 0.8",
        ),
        ("weekly_usd: 1", 3, "`weekly_usd`"),
        (
            "five_hour_percent: 80%",
            1,
            "(quota_reserve): 80% of the quota is used",
        ),
        (
            "five_hour_percent: 81, weekly_percent: 31",
            4,
            "Nothing to run",
        ),
        ("weekly_percent: 30", 1, "`weekly_percent` is 30"),
        (&hours, 0, "outside `task_hours`"),
        ("max_in_review: 2", 2, "`max_in_review`"),
        ("min_free_gb: 999999", 0, "(disk)"),
    ] {
        let world = World::new();
        world.configure(&format!("limits: {{ {limit} }}"));
        world.claude(&format!(
            r#"echo '{{"type":"rate_limit_event","rate_limit_info":{quota}}}'; journal; result"#
        ));
        (0..4).for_each(|_| _ = world.ready("t"));
        (0..4).for_each(|_| _ = world.run("once"));
        assert_eq!(world.runs().len(), runs, "{limit}");
        assert_has(&world.run("once --dry-run").stdout, why);
    }
}

#[test]
fn a_cli_that_will_not_start_fails_no_task_whatever_its_words() {
    let world = World::new();
    world.claude("echo 'Your organization requires a later version.' >&2; exit 1");
    let id = world.ready("t");
    assert_has(
        &world.run("once").exits(1).stderr,
        "requires a later version",
    );
    assert_eq!(
        (world.stage(&id), world.holds()),
        ("ready".into(), vec!["claude_unavailable".into()])
    );
}

#[test]
fn a_job_or_a_task_that_alone_is_refused_holds_no_other() {
    let world = World::new();
    world.configure("poll_seconds: 0.01");
    world.claude(
        r#"[[ ! -v ANTHROPIC_DEFAULT_OPUS_MODEL ]] || api_error model_not_found
        is_probe || [[ $arguments != *long-context* ]] || api_error rate_limit; is_probe || journal; result"#,
    );
    world.job(
        "j",
        "at: 0:00\nkind: claude\nprompt: p\nenv: { ANTHROPIC_DEFAULT_OPUS_MODEL: typo }",
    );
    world
        .run("task add t --workplace api --ready --model long-context")
        .ok();
    world.ready("sound");
    (0..2).for_each(|_| _ = world.run("once"));
    let outcomes: Vec<_> = world
        .runs()
        .iter()
        .map(|run| text(&run["outcome"]).to_owned())
        .collect();
    assert_eq!(
        (outcomes, world.holds()),
        (
            ["succeeded", "failed", "failed"].map(String::from).into(),
            vec![]
        )
    );
}

#[test]
fn a_task_that_is_released_again_and_again_is_parked_and_others_run() {
    let world = World::new();
    world.configure("limits: { max_runs_per_task: 2 }");
    world.claude("answer; exit 1");
    let (id, other) = (world.ready("again"), world.ready("other"));
    for _ in 0..3 {
        world.run("once").exits(1);
        world.run(&format!("task release {id}")).ok();
    }
    assert_eq!([world.stage(&id), world.stage(&other)], ["ready", "review"]);
    assert_has(
        &world.run("status").ok().stdout,
        "it has run 2 times in 24 hours",
    );
}

#[test]
fn a_stop_file_holds_commands_too_and_resume_wakes_the_daemon() {
    let world = World::new();
    world.configure("poll_seconds: 3600");
    world.run("pause").ok();
    fs::remove_file(world.state("STOP")).unwrap();
    fs::write(world.state("STOP"), "").unwrap();
    world.shell_job("command", "at: 0:00", "touch ~/ran");
    let id = world.ready("t");
    world.run("once").ok();
    world.run("once --job command").exits(1);
    let daemon = world.daemon();
    daemon.wait_for("on hold (stop)");
    assert_eq!(
        (world.runs().len(), world.holds()),
        (0, vec!["stop".to_owned()])
    );
    world.run("resume").ok();
    world.wait_for_stage(&id, "review");
    assert!(world.path("ran").exists());
}
