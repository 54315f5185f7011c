//! Jobs that file a task, where `trackers.rs` does not cover them.

use serde_json::json;

use crate::support::faults::Fault;
use crate::support::*;

const JOB: &str =
    "kind: task\nevery_minutes: 600\nworkplace: api\nprompt: Update them.\nmodel: haiku";

#[test]
fn a_job_that_is_killed_at_each_point_files_one_task() {
    let world = World::new();
    world.job("deps", JOB);
    let points = world.at_each_kill_point(|point| {
        let is_killed = world.is_killed_at(point, "once --job deps");
        world.run("once").ok();
        assert_eq!(
            world.json("task list").as_array().unwrap().len(),
            1,
            "at {point}"
        );
        assert_eq!(
            only(world.calls()).value_of("--model"),
            Some("haiku"),
            "at {point}"
        );
        is_killed
    });
    assert!(points > 10, "{points}");
}

#[test]
fn a_lost_reply_files_one_task_and_a_refusal_fails_the_job() {
    let mut world = World::new();
    let notion = world.on_notion("");
    world.job("deps", &format!("{JOB}\nready: no"));
    notion.fail("POST /v1/pages", Fault::AppliedWithNoReply);
    world.run("once --job deps").ok();
    assert_eq!(
        notion.status(text(&only(notion.rows("Tasks"))["id"])),
        "Not started"
    );

    world.folder("root/gone");
    world.job("lost", &JOB.replace("api", "gone"));
    world.run("once --job lost").exits(1);
    let item = &world.json("status")["attention"][0];
    assert_eq!(item["kind"], json!("failed_job"));
    assert_has(text(&item["detail"]), "the task was not filed");
}

#[test]
fn a_filing_job_takes_no_key_that_grants_a_tool() {
    let world = World::new();
    for (keys, complaint) in [
        (
            format!("{JOB}\nallowed_tools: [Bash]"),
            "`allowed_tools` does nothing in a job of kind `task`",
        ),
        (JOB.replace("workplace: api", ""), "needs `workplace`"),
        (
            JOB.replace("kind: task", "kind: claude"),
            "`workplace` does nothing",
        ),
    ] {
        world.job("deps", &keys);
        assert_has(&world.run("job list").ok().stderr, complaint);
    }
}

mod both_stores {
    use super::*;

    #[test]
    fn a_filed_task_gets_a_worktree_and_lands() {
        let world = World::for_a_night(IN_WORKTREES);
        world.job("deps", JOB);
        world.script("1", "echo newer >>lines");
        world.run("once").ok();
        assert_eq!(world.sh("git status --short"), "");
        world.run("task accept 1").ok();
        assert_eq!(
            world.sh("git log -1 --format=%s; tail -1 lines"),
            "deps\nnewer\n"
        );
    }

    #[test]
    fn the_digest_names_a_claude_job_that_changed_its_checkout() {
        let world = World::new().with_git();
        world.claude("seq 3 >made; result");
        world.job(
            "edits",
            "kind: claude\nevery_minutes: 600\ncwd: api\nprompt: x",
        );
        world.run("once").ok();
        assert_has(
            &world.run("digest").ok().stdout,
            "/root/api: 1 file, +3 -0 (`agent-worker diff ",
        );
    }

    #[test]
    fn a_job_files_no_task_that_could_never_run() {
        let world = World::new();
        world.job(
            "deps",
            "kind: task\nat: \"03:00\"\nworkplace: API\nprompt: p",
        );
        let once = world.run("once --job deps");
        if is_on_postgres() {
            // In a fleet, another worker may have that checkout.
            assert_has(&once.ok().stderr, "has filed task 1");
            return;
        }
        assert_has(&once.exits(1).stderr, "correct the job's `workplace`");
        assert_eq!(world.json("task list"), json!([]));
    }
}
