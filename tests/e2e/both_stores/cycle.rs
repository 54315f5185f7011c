//! A task's way from Ready to Review.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::*;

const COST_LINE: &str = "cost: $0.4213 turns=12 in=900 out=300 cache_read=41000\n";

#[test]
fn a_task_goes_from_ready_to_review_with_its_cost_and_entry() {
    let world = World::new();
    world.claude(r#"agent-worker task list --json >~/seen; tool journal '{"summary":"Fixed it.","verified":["make"],"not_covered":["docs"]}'; result"#);
    let id = world.ready("Fix the test");

    assert_eq!(world.run("once").ok().stdout, COST_LINE);

    assert_has(&world.read("seen"), "in_progress");
    assert_eq!(world.stage(&id), "review");
    let (run, call, entry) = (world.only_run(), only(world.calls()), only(world.entries()));
    assert_eq!(
        (&run["outcome"], &run["phase"], &run["flags"]),
        (&json!("succeeded"), &json!("closed"), &json!([]))
    );
    assert_eq!(
        (&run["org"], &run["kind"], &run["subject"]),
        (&json!("acme"), &json!("task"), &json!(id))
    );
    assert_eq!(
        (&run["cost"]["usd"], &run["cost"]["cache_read_tokens"]),
        (&json!(0.42131), &json!(41000))
    );
    assert_eq!(call.cwd, world.path("root/api"));
    assert_eq!(call.value_of("--session-id"), run["id"].as_str());
    assert_eq!(
        (
            &call.env["AGENT_WORKER_SESSION_ID"][..],
            &call.env["AGENT_WORKER_ORG"][..]
        ),
        (text(&run["id"]), "acme")
    );
    assert_eq!(
        (&entry["session"], &entry["draft"]),
        (&run["id"], &json!(false))
    );
    assert_eq!(
        entry["body"],
        "Fixed it.\n\nVerified:\n- make\n\nNot covered:\n- docs"
    );
    assert_has(
        &world.read(only(files_in(&world.state("logs")))),
        &format!("\n{COST_LINE}"),
    );

    world.run("once").ok();
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn a_silent_session_gets_a_draft_and_exit_3() {
    let world = World::new();
    world.claude("result 'I changed two files.'");
    let id = world.ready("t");
    world.run("once").exits(3);
    let entry = only(world.entries());
    assert_eq!(entry["draft"], true);
    assert_has(text(&entry["body"]), "I changed two files.");
    assert_eq!(world.only_run()["flags"], json!(["backfilled"]));
    assert_eq!(world.stage(&id), "review");
}

#[test]
fn a_failed_session_is_handed_back_with_its_reason_and_not_redone() {
    let world = World::new();
    world.claude("answer; echo 'out of cheese' >&2; exit 7");
    let id = world.ready("t");
    assert_eq!(world.run("once").exits(1).stdout, "");
    world.run("once").ok();
    assert_eq!(
        (world.stage(&id).as_str(), world.calls().len()),
        ("review", 1)
    );
    assert_eq!(world.only_run()["outcome"], "failed");
    assert_has(
        text(&only(world.entries())["body"]),
        "exited with code 7: out of cheese",
    );
}

#[test]
fn a_session_that_journals_both_ways_gets_one_entry() {
    let world = World::new();
    world.claude(
        "agent-worker journal add 'Written directly.'; journal 'Through the tool.'; result",
    );
    world.ready("t");
    world.run("once").ok();
    assert_eq!(only(world.entries())["body"], "Written directly.");
}

#[test]
fn the_journal_tool_refuses_an_empty_entry_and_keeps_the_last_good_one() {
    let world = World::new();
    world.claude(r#"journal first; tool journal '{"summary":"second","needs_human":"Which API?"}'; journal ' '; tool journal '{}'; result"#);
    world.ready("t");
    world.run("once").exits(3);
    assert_eq!(
        world
            .read("tool-answers")
            .matches(r#""isError":true"#)
            .count(),
        2
    );
    assert_eq!(
        only(world.entries())["body"],
        "second\n\nNeeds a person: Which API?"
    );
    assert_eq!(world.only_run()["flags"], json!(["needs_human"]));
}

#[test]
fn a_bad_workplace_is_skipped_and_blocks_nothing() {
    let world = World::new();
    world.configure("orgs: [acme, other]");
    world.folder("root/acme/api");
    symlink(
        world.folder("root/other/secret"),
        world.path("root/acme/link"),
    )
    .unwrap();
    let names = ["missing", "api/missing", "link", "other/secret"];
    for name in names.into_iter().chain(["acme/api"]) {
        world
            .run(&format!("task add t --org acme --ready --workplace {name}"))
            .ok();
    }
    // A name may become a checkout before its turn comes, but these paths never can.
    for path in ["root/acme/../other/secret", "/etc", "."].map(|path| world.path(path)) {
        let path = path.to_str().unwrap();
        run(&mut world.command(&["task", "add", "t", "--org", "acme", "--workplace", path]))
            .exits(2);
    }
    let said = world.run("once").ok().stderr;
    assert_has(
        &said,
        "task 1 of acme is skipped: the workplace `missing` does not exist",
    );
    assert_has(
        &said,
        "task 3 of acme is skipped: the workplace `link` leads to",
    );
    assert_eq!(only(world.calls()).cwd, world.path("root/acme/api"));
    assert_eq!(
        world.json("status")["attention"].as_array().unwrap().len(),
        names.len()
    );
    assert_eq!(world.stage("1"), "ready");
}

#[test]
fn each_org_gets_one_task_a_pass_and_its_own_journal() {
    let world = World::new();
    world.configure("orgs: [acme, other]");
    for org in ["acme", "acme", "other"] {
        world.folder(&format!("root/{org}/api"));
        world
            .run(&format!(
                "task add 'for {org}' --org {org} --ready --workplace api"
            ))
            .ok();
    }
    world.run("once").ok();
    assert_eq!(
        ["1", "2", "3"].map(|id| world.stage(id)),
        ["review", "ready", "review"]
    );
    assert_eq!(
        only(
            world
                .json("journal list --org other")
                .as_array()
                .unwrap()
                .clone()
        )["title"],
        "for other"
    );
}

#[test]
fn without_claude_nothing_is_claimed() {
    let world = World::new();
    world.configure("claude_bin: no-such-claude");
    let id = world.ready("t");
    assert_has(&world.run("once").exits(1).stderr, "set `claude_bin`");
    assert_has(
        &world.run("once --dry-run").exits(1).stderr,
        "set `claude_bin`",
    );
    assert_eq!(
        (world.stage(&id).as_str(), world.runs().len()),
        ("ready", 0)
    );
}

#[test]
fn a_claude_that_cannot_be_spawned_undoes_the_claim() {
    let world = World::new();
    world.program("bin/claude", "#!/no/such/interpreter");
    let id = world.ready("t");
    world.run("once").exits(1);
    assert_eq!(world.only_run()["outcome"], "not_started");
    assert_eq!(
        (world.stage(&id).as_str(), world.entries().len()),
        ("ready", 0)
    );
}

#[test]
fn a_second_worker_is_told_who_holds_the_state_folder() {
    let world = World::new();
    world.claude("journal; hold; result");
    world.ready("first");
    world.ready("second");
    let first = world.start_and_hold("once");
    assert_has(
        &world.run("once").exits(1).stderr,
        &format!("`agent-worker once` (pid {}", first.pid()),
    );
    world.let_go();
    first.finish().ok();
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn a_dry_run_says_what_would_happen_and_writes_nothing() {
    let world = World::new();
    world.run("once --dry-run").ok();
    assert!(!world.path(".local").exists());

    world.run("task add lost --workplace gone --ready").ok();
    world.ready("first");
    world.ready("second");
    world
        .run("task add later --workplace api --ready --after 2")
        .ok();
    let snapshot = || {
        (
            world.path(STATE).metadata().unwrap().modified().unwrap(),
            files_in(&world.path("")),
            world.all_state(),
        )
    };
    let before = snapshot();
    let said = world.run("once --dry-run").ok().stdout;
    assert!(snapshot() == before);
    assert_has(
        &said,
        "would skip task 1 of acme, \"lost\": the workplace `gone` does not exist",
    );
    assert_has(&said, "would claim task 2 of acme");
    assert_has(&said, "queued behind task 2");
    assert_has(&said, "after task 2, which is ready");
}

#[test]
fn state_is_private_and_the_workplace_is_not() {
    let world = World::new();
    world.claude("touch made; journal; result");
    std::fs::set_permissions(world.folder(STATE), std::fs::Permissions::from_mode(0o755)).unwrap();
    world.ready("t");
    run(world
        .other_command("sh")
        .args(["-c", "umask 022; agent-worker once"]))
    .ok();
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    for file in files_in(&world.path(STATE)) {
        assert_eq!(
            (mode(&file), mode(file.parent().unwrap())),
            (0o600, 0o700),
            "{}",
            file.display()
        );
    }
    assert_eq!(mode(&world.path("root/api/made")), 0o644);
}

#[test]
fn no_child_gets_a_key_a_provider_switch_or_systemds_variables() {
    let mut world = World::new();
    let withheld = [
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_SOMETHING_NEW",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR",
        "CREDENTIALS_DIRECTORY",
        "NOTIFY_SOCKET",
        "WATCHDOG_USEC",
    ];
    withheld.iter().for_each(|name| world.set(name, "1"));
    world.set("CLAUDE_CODE_OAUTH_TOKEN", "the-login-token");
    world.configure("orgs: [{ name: acme, recall_argv: [sh, -c, 'env >~/recall-env'] }]");
    world.ready("t");
    world.run("once").ok();
    for env in [
        only(world.calls()).env,
        variables(&world.read("recall-env")),
    ] {
        assert_eq!(withheld.iter().find(|name| env.contains_key(**name)), None);
        assert_eq!(env["CLAUDE_CODE_OAUTH_TOKEN"], "the-login-token");
    }
}

#[test]
fn a_secret_that_a_session_prints_is_not_stored() {
    let mut world = World::new();
    world.set("CLAUDE_CODE_OAUTH_TOKEN", "the-login-token");
    world.claude(r#"env; env >&2; journal "got $CLAUDE_CODE_OAUTH_TOKEN"; result "$CLAUDE_CODE_OAUTH_TOKEN""#);
    world.ready("t");
    world.run("once").ok();
    assert_eq!(only(world.entries())["body"], "got [redacted]");
    assert_lacks(&world.all_state(), "the-login-token");
}
