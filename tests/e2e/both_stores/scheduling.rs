//! What starts next, and what may run beside a session.

use crate::support::*;

#[test]
fn a_run_keeps_the_settings_that_it_was_claimed_with() {
    for is_a_job in [false, true] {
        let world = World::new();
        world.claude("is_resumed || { work; limit 7200; }; journal; result");
        world.configure("task: { model: haiku }");
        if is_a_job {
            world.job("j", "at: 0:00\nkind: claude\nprompt: x\nmodel: haiku");
        } else {
            world.ready("t");
        }
        world.run("once").ok();
        world.configure("task: { model: opus }");
        std::fs::remove_dir_all(world.path("jobs")).ok();
        world.run("resume --force").ok();
        world.run("once").ok();
        assert_eq!(world.calls()[1].value_of("--model"), Some("haiku"));
    }
}

#[test]
fn a_job_that_falls_due_during_a_run_goes_before_the_next_orgs_task() {
    let world = World::new();
    world.configure("orgs: [a, b, c]");
    for org in ["a", "b", "c"] {
        world.folder(&format!("root/{org}/api"));
        let add = format!("task add t --org {org} --workplace api --ready");
        world.run(&add).ok();
    }
    world.claude("hold; echo task >>~/order; journal; result");
    let once = world.start_and_hold("once");
    world.shell_job("j", "every_minutes: 60", "echo job >>~/order");
    world.let_go();
    once.finish().ok();
    assert_eq!(world.lines("order"), ["task", "job", "task", "task"]);
}

#[test]
fn a_job_that_is_always_due_does_not_keep_a_task_from_its_turn() {
    let world = World::new();
    let line = "sleep 0.2; echo job >>~/order";
    world.shell_job("j", "every_minutes: 0.002", line);
    world.claude("echo task >>~/order; journal; result");
    world.ready("t");
    world.run("once").ok();
    assert_eq!(world.lines("order"), ["job", "task"]);
}

#[test]
fn a_command_job_runs_alongside_a_session_and_the_others_wait() {
    for command in ["run", "once"] {
        let world = World::new();
        world.folder("jobs");
        world.claude("hold; journal; result");
        let id = world.ready("t");
        let worker = world.start_and_hold(command);
        world.shell_job("behind", "every_minutes: 60", "touch ~/behind");
        let schedule = "every_minutes: 0.002\nalongside: true";
        world.shell_job("beside", schedule, "echo >>~/beside");
        wait_until("three slots", || world.lines("beside").len() >= 3);
        assert!(!world.path("behind").exists());
        assert_eq!(world.json("status")["current"]["subject"], id);

        world.let_go();
        world.wait_for_stage(&id, "review");
        if command == "run" {
            world.wait_for_file("behind");
            worker.stop().ok();
        } else {
            worker.finish().ok();
        }
        assert!(world.runs().iter().all(|run| run["phase"] == "closed"));
    }
}

#[test]
fn a_job_alongside_has_no_twin_holds_up_no_task_and_outlives_its_worker() {
    let world = World::new();
    let line = "echo >>~/began; until [ -e ~/end ]; do sleep 0.02; done";
    world.shell_job("slow", "every_minutes: 0.002\nalongside: true", line);
    let first = world.daemon();
    world.wait_for_file("began");
    drop(first);

    let second = world.daemon();
    world.claude("hold; journal; result");
    let id = world.ready("t");
    world.wait_for_file("held");
    let status = world.json("status");
    assert_eq!(status["current"]["subject"], id);
    assert_eq!(status["alongside"][0]["subject"], "slow");
    // These mean the session, though the job's run is the older one.
    world.run("steer Hello").ok();
    world.run("cancel").ok();
    world.wait_for_stage(&id, "review");
    assert_eq!(world.lines("began").len(), 1);

    std::fs::remove_file(world.path("jobs/slow.yaml")).unwrap();
    world.write("end", "");
    second.stop().ok();
    let outcomes: Vec<_> = world
        .runs()
        .iter()
        .map(|run| run["outcome"].clone())
        .collect();
    assert_eq!(outcomes, ["cancelled", "succeeded"]);
}

#[test]
fn a_job_alongside_waits_for_a_session_to_leave_its_checkout() {
    let world = World::new().with_git();
    world.folder("jobs");
    world.claude("echo task >by-task; hold; journal; result");
    world.ready("t");
    let daemon = world.start_and_hold("run");
    let keys = "every_minutes: 60\nalongside: true\ncwd: api";
    world.shell_job("j", keys, "echo job >by-job");
    daemon.wait_for("waits for another run to leave");
    world.let_go();
    world.wait_for_file("root/api/by-job");
    daemon.stop().ok();
    let of_task = world.runs().into_iter().find(|run| run["kind"] == "task");
    assert_eq!(of_task.unwrap()["diff"]["files"], 1);
}

#[test]
fn a_session_cannot_be_alongside() {
    let world = World::new();
    world.job("j", "at: 3:00\nkind: claude\nprompt: x\nalongside: true");
    let said = world.run("job list").ok().stderr;
    assert_has(&said, "`alongside` does nothing in a job of kind `claude`");
}
