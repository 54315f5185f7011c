//! Workplaces that are broken, shared, or given to a run besides its own.

use crate::support::*;

/// Worktrees whose `setup` fails in `api` until `~/mended` exists, and a second checkout, `web`.
fn with_broken_setup(keys: &str) -> World {
    let world = World::new().with_git();
    world.sh("git clone -q . ../web");
    let setup = "[bash, -c, 'echo >>~/tries; [[ $PWD == *web || -e ~/mended ]] || { echo no network >&2; exit 1; }']";
    let org = World::org(&format!("isolation: worktree, setup: {setup}"));
    world.configure(&format!("{keys}\n{org}"));
    world
}

#[test]
fn a_setup_that_fails_keeps_its_tasks_ready_and_other_workplaces_are_served() {
    let world = with_broken_setup("");
    let waiting: Vec<String> = (0..3).map(|_| world.ready("t")).collect();
    world.run("task add other --workplace web --ready").ok();
    world.run("once").exits(1);
    world.run("once").ok();
    world.run("once").ok();
    assert!(waiting.iter().all(|id| world.stage(id) == "ready"));
    assert_eq!(world.stage("4"), "review");
    assert_eq!(world.lines("tries").len(), 2);
    assert_eq!(world.entries().len(), 1);

    let item = only(
        world.json("status")["attention"]
            .as_array()
            .unwrap()
            .clone(),
    );
    assert_eq!(item["kind"], "broken_workplace");
    assert_eq!(item["subject"], "api");
    assert_has(text(&item["detail"]), "no network");
    assert_has(&world.run("why 2").ok().stdout, "could not be set up");

    world.write("mended", "");
    world.run("resume").ok();
    world.run("once").ok();
    assert_eq!(world.stage("1"), "review");
    world.run("status --check").ok();
}

#[test]
fn a_broken_workplace_is_tried_again_by_itself_and_notified_once() {
    let world =
        with_broken_setup("poll_seconds: 0.1\nnotify: [{ argv: [sh, -c, 'cat >>~/told'] }]");
    let id = world.ready("t");
    let daemon = world.daemon();
    wait_until("the third try", || world.lines("tries").len() >= 3);
    world.write("mended", "");
    world.wait_for_stage(&id, "review");
    daemon.stop().ok();
    assert_has(&only(world.lines("told")), "broken_workplace");
}

#[test]
fn a_broken_workplace_is_forgotten_once_its_setup_is_changed_or_no_task_wants_it() {
    let world = with_broken_setup("");
    let id = world.ready("t");
    world.run("once").exits(1);
    world.run(&format!("task done {id}")).ok();
    world.run("once").ok();
    world.run("status --check").ok();

    let id = world.ready("t");
    world.run("once").exits(1);
    world.configure(&World::org("isolation: worktree, setup: ['true']"));
    world.run("once").ok();
    assert_eq!(world.stage(&id), "review");
}
