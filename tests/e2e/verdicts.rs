//! Output captured from the real CLI, replayed through the worker.

use serde_json::json;

use crate::support::*;

/// Each file of `tests/fixtures/claude` that holds a session's output, by its right outcome and
/// hold.
const OUTCOMES: [(&str, &str); 11] = [
    (
        "succeeded",
        "api-529-fallback.jsonl background-two-results.jsonl hook-block.jsonl hook-crash-fail-closed.jsonl \
         hook-stop-block.jsonl hook-timeout-fail-open.jsonl limit-allowed.jsonl limit-warning.jsonl mcp-tool.jsonl \
         permission-denied.jsonl recommended-invocation.jsonl resume-after-sigkill.json resume-after-sigterm.json \
         schema-ignored.jsonl schema-ok.jsonl stream-dropped.jsonl subagent.jsonl success-verbose-array.json \
         success.json success.jsonl tool-success.jsonl",
    ),
    (
        "succeeded billing",
        "api-key-billing.jsonl limit-overage.jsonl",
    ),
    (
        "failed",
        "api-400-prompt-too-long.jsonl api-404-model.jsonl auto-mode-unavailable.jsonl hook-continue-false.jsonl \
         mcp-failed.jsonl refusal.jsonl resume-unknown-id.jsonl schema-retries.jsonl sigkill-mid-tool.jsonl \
         sigterm-mid-request.jsonl sigterm-mid-tool.json sigterm-mid-tool.jsonl stall-default-killed.jsonl",
    ),
    (
        "not_started claude_unavailable",
        "api-500.jsonl api-529.jsonl connection-refused.jsonl stall-timeout.jsonl",
    ),
    (
        "not_started usage_limit",
        "api-429-five-hour.json api-429-five-hour.jsonl api-429-opus.jsonl api-429-plain.jsonl api-429-retry-after.jsonl",
    ),
    ("waiting usage_limit", "api-429-weekly-mid-run.jsonl"),
    (
        "not_started login",
        "api-401.jsonl api-403-revoked.jsonl not-logged-in.json not-logged-in.jsonl",
    ),
    ("not_started billing", "api-400-credit.jsonl"),
    ("max_turns", "max-turns.jsonl"),
    ("max_budget", "max-budget.jsonl max-budget-final-turn.jsonl"),
    (
        "cancelled",
        "interrupt-control-request.jsonl sigint-mid-request.jsonl sigint-mid-tool.json sigint-mid-tool.jsonl",
    ),
];

fn replay(sample: &str, exit_code: u8) -> (Ran, String) {
    let world = World::new();
    world.configure("limits: { max_resumes: 0 }");
    // A probe meets the same failure, unless that is the task's own.
    let is_its_own = OUTCOMES
        .iter()
        .any(|(outcome, samples)| *outcome == "failed" && samples.contains(sample));
    world.claude(&format!(
        "is_probe && {is_its_own} && result && exit; trap '' INT; cat '{PROJECT}/tests/fixtures/claude/{sample}'; exit {exit_code}"
    ));
    world.ready("t");
    let (ran, run) = (world.run("once"), world.only_run());
    let outcome = run["outcome"].as_str().unwrap_or(text(&run["phase"]));
    (
        ran,
        [vec![outcome.to_owned()], world.holds()].concat().join(" "),
    )
}

#[test]
fn cost_covers_subagents_and_every_result() {
    assert_eq!(
        replay("subagent.jsonl", 0).0.stdout,
        "cost: $0.0240 turns=2 in=4000 out=400 cache_read=0\n"
    );
    assert_eq!(
        replay("background-two-results.jsonl", 0).0.stdout,
        "cost: $0.0180 turns=3 in=3000 out=300 cache_read=0\n"
    );
}

#[test]
fn unknown_events_and_odd_fields_are_tolerated() {
    let world = World::new();
    world.claude(
        r#"printf '%s\n' 'not json' '{"type":"novel","message":7}' '[1,{"type":[]}]' '{"type":"result"'; printf '\xff\n'
        journal
        printf '{"usage":"n/a","errors":{},"terminal_reason":"completed","is_error":false,"type":"result","total_cost_usd":1}'"#,
    );
    world.ready("t");
    assert_eq!(
        world.run("once").ok().stdout,
        "cost: $1.0000 turns=0 in=0 out=0 cache_read=0\n"
    );
}

#[test]
fn a_run_with_no_reported_cost_is_unpriced_and_no_failure() {
    let world = World::new();
    world.claude(
        r#"journal; echo '{"type":"result","is_error":false,"terminal_reason":"completed"}'"#,
    );
    world.ready("t");
    assert_eq!(world.run("once").ok().stdout, "");
    assert_eq!(
        (&world.only_run()["outcome"], &world.only_run()["cost"]),
        (&json!("succeeded"), &json!(null))
    );
}

#[test]
fn only_a_server_that_allowed_tools_names_in_full_must_be_configured() {
    let world = World::new();
    world.configure(
        "task: { allowed_tools: ['mcp__*', 'mcp__no*', 'Bash(grep mcp__other *)', mcp__worker__journal, \
         'mcp__my_wiki__*', mcp__a__b__search] }",
    );
    let init = json!({ "type": "system", "subtype": "init", "mcp_servers": [
        { "name": "my.wiki", "status": "pending" },
        { "name": "a__b", "status": "connected" },
    ] });
    world.claude(&format!("echo '{init}'; journal; result"));
    world.ready("t");
    world.run("once").ok();
    assert_eq!(world.only_run()["outcome"], "succeeded");
}

mod slow {
    use super::*;

    #[test]
    fn every_captured_outcome_gets_its_verdict_whatever_the_exit_code() {
        let mut judged = 0;
        for (outcome, samples) in OUTCOMES {
            for sample in samples.split_whitespace() {
                let misleading_code = u8::from(outcome.starts_with("succeeded"));
                assert_eq!(replay(sample, misleading_code).1, outcome, "{sample}");
                judged += 1;
            }
        }
        let samples = files_in(&std::path::Path::new(PROJECT).join("tests/fixtures/claude"));
        assert_eq!(
            judged,
            samples
                .iter()
                .filter(|path| !path.to_string_lossy().contains("auth-status"))
                .count()
        );
    }
}

#[test]
fn a_failed_check_is_reported_by_its_error_in_plain_text_and_under_its_tasks_id() {
    let check = "repair_rounds: 0, checks: [{ name: tests, argv: [failing] }]";
    let world = World::for_a_night(&format!("{IN_WORKTREES}, {check}"));
    world.program(
        "bin/failing",
        r"[[ ! -e new ]] || { printf '\e[31mTHE ERROR\e[0m\n' >&2; exit 1; }",
    );
    world.claude("is_resumed || { work; limit 1; }; touch new; journal; result");
    world.queue("t", "");
    let daemon = world.daemon();
    wait_until("the task is in review", || {
        world.run("resume --force").ok();
        world.stage("1") == "review"
    });
    daemon.stop();
    assert_has(&world.receipt(), "cut short");

    let item = &world.json("status")["attention"][0];
    assert_eq!(
        item["detail"],
        "the check `tests` failed: it exited with code 1: THE ERROR"
    );
    assert_eq!(item["next"], "agent-worker task show 1");
    assert_has(&world.run("task logs 1").ok().stdout, "stderr: THE ERROR\n");
    let shown = world.run("task show 1").ok().stdout;
    assert_has(&shown, "tests failed, and passed before the change");
    assert_lacks(&shown, "succeeded");
}
