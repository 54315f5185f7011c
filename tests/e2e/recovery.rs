//! Sessions that are cut short: by a person, a stall, the API, a power cut or a full disk.

use std::process::Command;

use serde_json::json;

use crate::support::*;

const POLITE: &str = "trap 'result | sed s/completed/aborted_tools/; exit' INT";

#[test]
fn cancel_ends_a_live_or_a_waiting_run_and_keeps_its_cost_and_files() {
    let world = World::new();
    assert_has(&world.run("cancel").exits(2).stderr, "nothing to cancel");
    world.claude(&format!("{POLITE}; touch half-done; hold"));
    let id = world.ready("live");
    let once = world.start_and_hold("once");
    world.run("cancel").ok();
    assert_has(&once.finish().exits(1).stdout, "cost: $0.4213");
    assert!(world.path("root/api/half-done").exists());

    world.claude("work; limit 7200");
    let other = world.ready("waiting");
    world.run("once").ok();
    world.run("cancel").ok();
    world.run("once").exits(1);
    assert!(world.runs().iter().all(|run| run["outcome"] == "cancelled"));
    assert_eq!(
        (
            [world.stage(&id), world.stage(&other)],
            world.entries().len()
        ),
        (["review", "review"].map(String::from), 2)
    );
}

#[test]
fn moving_the_ticket_ends_the_session_unless_it_goes_to_review() {
    for (status, outcome, flags) in [
        ("Cancelled", "cancelled", json!(["moved"])),
        ("Review", "succeeded", json!([])),
    ] {
        let mut world = World::new();
        let notion = world.on_notion("poll_seconds: 0.05");
        world.claude(&format!("{POLITE}; journal; hold; result"));
        let id = notion.ready("t", "");
        let once = world.start_and_hold("once");
        assert_has(
            &world.run(&format!("task release {id}")).exits(2).stderr,
            "being worked on",
        );
        notion.set_status(&id, status);
        notion.server().take_requests();
        if status == "Review" {
            wait_until("the worker has seen it", || {
                notion.server().requests.len() > 2
            });
            world.let_go();
        }
        once.finish();
        let run = world.only_run();
        assert_eq!(
            (
                &notion.status(&id)[..],
                text(&run["outcome"]),
                &run["flags"]
            ),
            (status, outcome, &flags)
        );
    }
}

#[test]
fn the_limits_are_the_runs_and_not_each_attempts() {
    let world = World::new();
    world.configure(
        "poll_seconds: 0.05\ntask: { stall_minutes: 0.02, timeout_minutes: 0.05, max_turns: 20, max_budget_usd: 1 }",
    );
    world.claude(&format!("{POLITE}; hold"));
    world.ready("t");
    world.run("once").exits(1);
    let second = &world.calls()[1];
    assert_eq!(
        (
            text(&world.only_run()["outcome"]),
            second.value_of("--max-turns")
        ),
        ("timed_out", Some("8"))
    );
    assert!(
        second
            .value_of("--max-budget-usd")
            .unwrap()
            .starts_with("0.578")
    );
    assert!(
        second.prompt.contains("it was silent for")
            && second.prompt.ends_with("</output-discipline>\n")
    );
}

#[test]
fn an_outage_fails_one_task_at_most() {
    for (start, stage) in [("true", "ready"), ("is_probe || work", "review")] {
        let world = World::new();
        world.configure("poll_seconds: 0.01\nlimits: { max_resumes: 1 }");
        world.claude(&format!("{start}; api_error server_error"));
        let ids = [world.ready("a"), world.ready("b")];
        (0..3).for_each(|_| _ = world.run("once").exits(1));
        assert_eq!(
            (ids.map(|id| world.stage(&id)), world.calls().len()),
            ([stage, "ready"].map(String::from), 2)
        );
    }
}

#[test]
fn after_a_power_cut_a_session_is_resumed_until_it_counts_as_lost() {
    let world = World::new();
    world.configure("limits: { max_resumes: 1 }");
    world.claude("work; hold");
    let id = world.ready("t");
    for _ in 0..2 {
        world.kill_everything(world.start_and_hold("once"));
        std::fs::remove_file(world.path("held")).unwrap();
    }
    world.run("once").exits(1);
    let run = world.only_run();
    assert_eq!(world.calls()[1].value_of("--resume"), run["id"].as_str());
    assert_has(&world.calls()[1].prompt, "may or may not have taken effect");
    assert_eq!(
        (text(&run["outcome"]), &run["cost"], &world.stage(&id)[..]),
        ("lost", &json!(null), "review")
    );
    assert_eq!(
        (&only(world.entries())["draft"], world.calls().len()),
        (&json!(true), 2)
    );
}

#[test]
fn after_a_power_cut_neither_a_command_nor_a_finished_session_is_repeated() {
    let world = World::new();
    world.shell_job("j", "at: 0:00", "echo >>~/ran; touch ~/held; sleep 600");
    world.kill_everything(world.start_and_hold("once"));
    world.run("once").exits(1);
    assert_eq!(
        (text(&world.only_run()["outcome"]), world.lines("ran").len()),
        ("lost", 1)
    );

    world.claude("journal; result; hold");
    world.ready("t");
    let once = world.start("once");
    wait_until("its result is saved", || {
        world.run("logs").stdout.contains("session ended")
    });
    world.kill_everything(once);
    assert_has(&world.run("once").ok().stdout, "cost: $0.4213");
    assert_eq!(world.calls().len(), 1);
}

mod needs_mounts {
    use super::*;

    #[test]
    #[ignore = "needs a mount namespace: run scripts/test.sh"]
    fn a_full_disk_starts_nothing_and_loses_nothing() {
        assert!(
            std::env::var_os("TEST_ISOLATED").is_some(),
            "run this test through scripts/test.sh"
        );
        let world = World::new();
        run(Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=4m", "none"])
            .arg(world.folder(STATE)))
        .ok();
        world.configure("limits: { min_free_gb: 0.001 }");
        world.claude(&format!(
            "journal; cat /dev/zero >~/{STATE}/filler 2>/dev/null; result"
        ));
        let ids = [world.ready("a"), world.ready("b")];
        assert_has(&world.run("once").exits(1).stderr, "disk");
        world.run("once").exits(1);
        assert_eq!(world.calls().len(), 1);

        std::fs::remove_file(world.state("filler")).unwrap();
        world.claude("journal; result");
        world.run("once").ok();
        assert_eq!(
            (ids.map(|id| world.stage(&id)), world.calls().len()),
            (["review", "review"].map(String::from), 2)
        );
        assert!(world.runs().iter().all(|run| run["cost"]["usd"] == 0.42131));
        run(Command::new("umount").arg(world.path(STATE))).ok();
    }
}

mod slow {
    use super::*;

    #[test]
    fn silence_is_a_stall_and_heartbeats_are_not() {
        let heartbeats = r#"for _ in {1..30}; do echo '{"type":"tool_progress"}'; sleep 0.1; done; journal; result"#;
        for (script, outcome, calls) in [
            ("is_resumed || hold; journal; result", "succeeded", 2),
            ("answer; hold", "stalled", 3),
            (heartbeats, "succeeded", 1),
        ] {
            let world = World::new();
            world.configure(
                "poll_seconds: 0.05\ntask: { stall_minutes: 0.03 }\nlimits: { max_resumes: 2 }",
            );
            world.claude(&format!("{POLITE}; {script}"));
            let id = world.ready("t");
            world.run("once");
            assert_eq!(
                (text(&world.only_run()["outcome"]), world.calls().len()),
                (outcome, calls),
                "{script}"
            );
            assert_eq!(
                (&world.stage(&id)[..], &world.only_run()["cost"]["usd"]),
                ("review", &json!(0.42131))
            );
        }
    }
}
