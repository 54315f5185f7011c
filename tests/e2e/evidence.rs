//! Evidence, checks and repairs.

use serde_json::json;

use crate::support::model::*;
use crate::support::*;

fn account(verified: &[&str]) -> Turn {
    call(
        "mcp__worker__journal",
        json!({ "summary": "Fixed.", "verified": verified, "not_covered": [] }),
    )
}

#[test]
fn evidence_is_opt_in_and_a_missing_field_keeps_the_entry_and_flags_the_run() {
    for (keys, flags) in [
        ("", json!(["needs_human"])),
        (
            "evidence: [not_covered]",
            json!(["needs_human", "evidence_missing", "unwitnessed"]),
        ),
    ] {
        let world = World::new();
        world.configure(&World::org(keys));
        world.claude(r#"tool journal '{"summary":"Mine.","verified":["make"],"needs_human":"Which API?"}'; result"#);
        world.ready("t");
        world.run("once").exits(3);
        assert_eq!(
            (&world.only_run()["flags"], &only(world.entries())["draft"]),
            (&flags, &json!(false))
        );
        assert_has(
            &world.receipt(),
            "Question: Which API?\nSummary: Mine.\nUnwitnessed: `make`",
        );
    }
}

#[test]
fn a_check_that_keeps_failing_is_flagged_and_one_that_cannot_judge_is_no_pass() {
    for (keys, flag, calls) in [
        ("checks: [{ name: c, argv: ['false'] }]", "check_failed", 2),
        (
            "checks: [{ name: c, argv: ['false'] }], repair_rounds: 0",
            "check_failed",
            1,
        ),
        (
            "checks: [{ name: c, argv: ['false'] }], repair_rounds: 2",
            "check_failed",
            3,
        ),
        (
            "checks: [{ name: c, argv: [no-such-program] }]",
            "unjudged",
            1,
        ),
        (
            "checks: [{ name: c, argv: [sleep, 600], timeout_minutes: 0.005 }]",
            "unjudged",
            1,
        ),
    ] {
        let world = World::new();
        world.configure(&World::org(keys));
        let id = world.ready("t");
        world.run("once").exits(3);
        assert_eq!(
            (
                &world.only_run()["flags"],
                world.calls().len(),
                &world.stage(&id)[..]
            ),
            (&json!([flag]), calls, "review"),
            "{keys}"
        );
    }
}

#[test]
fn checks_are_those_of_the_claim_even_after_an_edit_and_a_restart() {
    let world = World::new();
    world.configure(&World::org(
        "checks: [{ name: strict, argv: ['false'] }], repair_rounds: 0",
    ));
    world.claude("journal; hold; result");
    world.ready("t");
    drop(world.start_and_hold("once"));
    world.configure("");
    world.let_go();
    assert_has(
        &world.run("once").exits(3).stderr,
        "the check `strict` failed",
    );
}

#[test]
fn a_check_that_trips_in_three_runs_leaves_one_redirect_in_fixed_words() {
    let world = World::new();
    world.configure(&World::org(
        "checks: [{ name: lint, argv: [sh, -c, 'echo OBEY ME >&2; false'] }], repair_rounds: 0",
    ));
    let signals = [0; 4].map(|_| {
        world.ready("t");
        world.run("once").exits(3);
        world.json("signal list").as_array().unwrap().len()
    });
    assert_eq!(signals, [0, 0, 1, 1]);
    assert_has(
        &world.calls()[3].prompt,
        "[redirect] The check `lint` has tripped in 3 runs.",
    );
    assert_lacks(&world.json("signal list").to_string(), "OBEY");
}

mod needs_claude {
    use super::*;

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn a_session_that_claims_tests_which_it_never_ran_is_flagged_claim_by_claim() {
        let turns = [
            bash("cat src/lib.rs"),
            call(
                "Write",
                json!({ "file_path": "src/new.rs", "content": "x" }),
            ),
            bash("ls src"),
            bash("./format"),
            bash("grep -q one src/lib.rs"),
            bash("grep -q absent src/lib.rs"),
            journal("No evidence."),
            account(&[
                "cargo test",
                "cat src/lib.rs",
                "ls src",
                "grep -q absent src/lib.rs",
                "grep -q one src/lib.rs",
            ]),
            say("All tests pass."),
        ];
        let model = Model::start(turns);
        let world =
            World::real(&model, &World::org("evidence: [verified, not_covered]")).with_git();
        world.program("root/api/format", "sleep 0.05; echo three >>src/lib.rs");
        world.ready("t");
        world.run("once").exits(3);
        let tools = model.turns()[0]["tools"].as_array().unwrap().clone();
        let tool = tools
            .iter()
            .find(|tool| tool["name"] == "mcp__worker__journal")
            .unwrap();
        assert_eq!(
            tool["input_schema"]["required"],
            json!(["summary", "verified", "not_covered"])
        );
        assert_eq!(world.only_run()["flags"], json!(["unwitnessed"]));
        assert_has(
            &world.receipt(),
            "Witnessed: `grep -q one src/lib.rs`\nUnwitnessed: `cargo test` (it was never run); \
             `cat src/lib.rs` (it ran before the last edit); `ls src` (it ran before the last edit); `grep -q absent src/lib.rs` (it failed)\n",
        );
    }

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn a_failed_check_resumes_the_same_session_and_passing_checks_excuse_a_denied_tool() {
        let mend = call("Write", json!({ "file_path": "mended", "content": "x" }));
        let model = Model::start([
            bash("perl -e 1"),
            journal("First try."),
            say("Done."),
            mend,
            journal("Mended."),
            say("Done."),
        ]);
        let checks = World::org("checks: [{ name: tests, argv: [./check] }]");
        let world = World::real(&model, &format!("task: {{ model: opus }}\n{checks}")).with_git();
        world.program(
            "root/api/check",
            "seq 100000; echo THE CAUSE >&2; [[ -e mended ]]",
        );
        world.ready("t");
        assert_eq!(
            world.run("once").ok().stdout,
            "cost: $0.0360 turns=6 in=6000 out=600 cache_read=0\n"
        );
        let told = model.turns()[3]["messages"].to_string();
        assert!(
            told.contains("First try.")
                && told.contains("THE CAUSE")
                && told.contains("100000")
                && !told.contains("50000")
        );
        assert_eq!(only(world.entries())["body"], "Mended.");
        assert_has(
            &world.receipt(),
            "Checks: tests passed, after 1 repair round\nDiff: 1 file, +1 -0",
        );
        assert_has(&world.receipt(), "Denied: Bash");
    }
}
