//! What starts next, and what may run beside a session.

use crate::support::*;

#[test]
fn a_run_keeps_the_settings_and_the_prompt_that_it_was_claimed_with() {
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
