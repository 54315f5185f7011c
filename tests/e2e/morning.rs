//! The inbox, reasons, costs, the digest and metrics.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::notion::team;
use crate::support::*;

/// A night with one of most things in it.
pub fn night() -> World {
    let world = World::new().with_git();
    // Far from midnight, so that all of it is one day's.
    let offset = jiff::tz::TimeZone::UTC
        .to_datetime(jiff::Timestamp::now())
        .hour()
        - 12;
    world.configure(&format!(
        "timezone: Etc/GMT{offset:+}\nlimits: {{ five_hour_percent: 80 }}"
    ));
    world.shell_job(
        "backup",
        "every_minutes: 360",
        "echo 'no space left' >&2; exit 1",
    );
    world.shell_job("mirror-refresh", "every_minutes: 240", "true");
    let quota = r#"{"type":"rate_limit_event","rate_limit_info":{"unifiedWindows":{"five_hour":{"utilization":0.62},"seven_day":{"utilization":0.31}}}}"#;
    let start =
        format!(r#"echo '{{"type":"system","subtype":"init","model":"opus"}}'; echo '{quota}'"#);
    for (title, script) in [
        (
            "Fix the flaky date test",
            "sed -i s/two/three/ src/lib.rs; journal 'The test read the clock twice. It now reads it once.'; result",
        ),
        (
            "Drop the legacy endpoint",
            r#"tool journal '{"summary":"Found two callers.","needs_human":"May the mobile app break?"}'; result"#,
        ),
        (
            "Upgrade the parser",
            "answer; echo 'out of memory' >&2; exit 7",
        ),
    ] {
        world.claude(&format!("{start}; {script}"));
        world.ready(title);
        world.run("once");
    }
    world
        .run("task add 'Add an index on orders' --workplace api --ready --after 1")
        .ok();
    world.run("once").ok();
    world
        .run("task add 'Write the changelog' --workplace api")
        .ok();
    world
        .run("signal add focus 'The release is on Friday'")
        .ok();
    world
}

fn kinds(world: &World) -> Vec<String> {
    world.json("status")["attention"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| text(&item["kind"]).to_owned())
        .collect()
}

#[test]
fn each_reports_output_is_pinned() {
    let world = night();
    let first_task = format!("runs {}", &text(&world.runs()[2]["id"])[..8]);
    for (name, lines) in [
        ("status", &["status --check"][..]),
        (
            "why",
            &[
                "why 1",
                "why 3",
                "why 4",
                "why 5",
                "why backup",
                "why nothing",
            ],
        ),
        ("runs", &["runs", &first_task, "runs --events --limit 1"]),
        (
            "cost",
            &[
                "cost",
                "cost --by task",
                "cost --by model --since 1h",
                "cost --by job",
                "cost --by org --csv",
                "cost --by org --json",
                "cost --since soon",
            ],
        ),
        ("digest", &["digest", "digest --send"]),
        ("metrics", &["metrics"]),
        (
            "lists",
            &[
                "task list",
                "task show 2",
                "job list",
                "journal list",
                "signal list",
                "once --dry-run",
            ],
        ),
    ] {
        assert_file_is(
            &format!("tests/snapshots/{name}.txt"),
            &world.transcript(lines),
        );
    }
}

#[test]
fn a_daemon_that_crashed_is_an_item_and_one_that_was_stopped_is_not() {
    let world = World::new();
    let daemon = world.daemon();
    assert_eq!(kinds(&world), [""; 0]);
    signal(daemon.pid(), Signal::SIGKILL);
    daemon.finish();
    assert_eq!(kinds(&world), ["daemon_down"]);
    world.daemon().stop().ok();
    assert_eq!(kinds(&world), [""; 0]);
}

#[test]
fn status_needs_no_network_and_follows_what_people_do_in_notion() {
    let (world, notion) = team();
    world.claude("answer; exit 1");
    let id = notion.ready("t", "");
    world.run("once").exits(1);
    notion.server().take_requests();
    assert_eq!(
        (kinds(&world), notion.server().take_requests().len()),
        (vec!["failed_run".to_owned()], 0)
    );
    notion.set_status(&id, "Done");
    wait_until("a poll has seen it", || {
        world.run("once").ok().code.is_some() && kinds(&world).is_empty()
    });
}

mod needs_promtool {
    use super::*;

    #[test]
    #[ignore = "needs promtool: run scripts/test.sh"]
    fn names_stay_text_in_csv_markdown_and_metrics_that_promtool_accepts() {
        let world = night();
        world.write(
            "jobs/odd.yaml",
            "name: '=HYPERLINK(\"x\\\", @all) <b>[a](b)'\nat: 0:00\nkind: claude\nprompt: p",
        );
        world.claude("result");
        world.run("once");
        assert_has(
            &world.run("cost --by job --csv").ok().stdout,
            "\n\"'=HYPERLINK(\"\"x",
        );
        assert_has(
            &world.run("digest").ok().stdout,
            "@\u{200b}all) \\<b\\>\\[a\\](b)",
        );
        world.write("metrics", world.run("metrics").ok().stdout);
        assert_has(&world.read("metrics"), "HYPERLINK");
        run(world.other_command("sh").args([
            "-c",
            "$0 check metrics <metrics",
            &std::env::var("TEST_PROMTOOL").unwrap(),
        ]))
        .ok();
    }
}

mod both_stores {
    use super::*;

    #[test]
    fn items_clear_themselves() {
        let world = night();
        world.job("typo", "kind: comand");
        world.edit_store(
            "UPDATE tasks SET moved_at = moved_at - 4 * 3600000; UPDATE tasks SET status = 'in_progress' WHERE id = 5",
        );
        assert_eq!(
            kinds(&world),
            [
                "question",
                "failed_run",
                "stranded_task",
                "starved_task",
                "failed_job",
                "broken_job"
            ]
        );
        assert_has(
            &world.run("status").stdout,
            "it has been Ready for 4h 0m, as it comes after task 1, which is in review",
        );

        ["1", "2", "3", "4", "5"]
            .iter()
            .for_each(|id| _ = world.run(&format!("task done {id}")).ok());
        std::fs::remove_file(world.path("jobs/typo.yaml")).unwrap();
        world.shell_job("backup", "every_minutes: 360", "true");
        world.run("once --job backup").ok();
        assert!(
            world
                .run("status --check")
                .ok()
                .stdout
                .starts_with("All is well")
        );
    }

    #[test]
    fn events_are_streamed_once_each_as_they_happen() {
        let world = World::new();
        world.ready("before");
        world.run("once").ok();
        let follower = world.start("runs --events -f");
        follower.wait_for("closed");
        world.claude("answer; exit 1");
        world.ready("t");
        world.run("once").exits(1);
        follower.wait_for(r#""outcome":"failed""#);
        assert_eq!(follower.stop().stdout.lines().count(), 14);
    }

    #[test]
    fn a_day_is_the_local_one_across_a_clock_change() {
        let world = World::new();
        world.configure("timezone: Europe/Berlin");
        for time in [
            "2026-03-28T22:30:00Z",
            "2026-03-28T23:30:00Z",
            "2026-03-29T21:30:00Z",
            "2026-03-29T22:30:00Z",
        ] {
            let id = world.ready("t");
            world.run("once").ok();
            world.edit_store(&format!(
                "UPDATE runs SET spent_at = {} WHERE subject = '{id}'",
                time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
            ));
        }
        let days: Vec<_> = world.json("cost --since 2026-01-01")["rows"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| json!([row["key"], row["runs"]]))
            .collect();
        assert_eq!(
            json!(days),
            json!([["2026-03-28", 1], ["2026-03-29", 2], ["2026-03-30", 1]])
        );
        let on_a_terminal = run(world.other_command("script").args([
            "-qec",
            "agent-worker cost --since 2026-01-01",
            "/dev/null",
        ]))
        .ok()
        .stdout;
        assert_eq!(on_a_terminal.matches('█').count(), 48);
    }
}
