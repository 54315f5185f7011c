//! `run`, its signals, and the scripts for hosts with no systemd.

use std::fs;

use nix::sys::signal::Signal;

use crate::support::*;

/// With polls an hour apart, whatever happens in a test was woken for.
fn sleepy() -> World {
    let world = World::new();
    world.configure("poll_seconds: 3600");
    world.folder("jobs");
    world
}

#[test]
fn the_daemon_works_off_its_queue_and_wakes_when_a_task_is_released() {
    let world = sleepy();
    let queued = [world.ready("a"), world.ready("b")];
    let daemon = world.daemon();
    world.wait_for_stage(&queued[1], "review");
    world.run("task add c --workplace api").ok();
    world.run("task release 3").ok();
    world.wait_for_stage("3", "review");
    for second in ["run", "once"] {
        assert_has(
            &world.run(second).exits(1).stderr,
            &format!("`agent-worker run` (pid {}", daemon.pid()),
        );
    }
    assert_eq!(daemon.stop().ok().stdout.lines().count(), 3);
}

#[test]
fn a_poll_finds_what_nothing_announced() {
    let world = World::new();
    world.configure("poll_seconds: 0.1");
    world.run("task add t --workplace later --ready").ok();
    let daemon = world.daemon();
    daemon.wait_for("is skipped");
    world.folder("root/later");
    world.wait_for_stage("1", "review");
}

#[test]
fn edits_need_no_restart_and_a_broken_or_duplicate_file_is_reported_once() {
    let world = sleepy();
    world.job("broken", "kind: nonsense");
    let daemon = world.daemon();
    world.shell_job("tick", "every_minutes: 0.002", "echo old >>~/ticks");
    world.write(
        "jobs/twin.yaml",
        "name: tick\nat: 0:00\nkind: command\nargv: [sh, -c, echo twin >>~/ticks]",
    );
    wait_until("it keeps its pace", || world.lines("ticks").len() >= 3);
    world.shell_job("tick", "every_minutes: 0.002", "echo new >>~/ticks");
    wait_until("the edit runs", || {
        world.lines("ticks").contains(&"new".to_owned())
    });
    let said = daemon.stop().ok().stderr;
    assert_eq!(
        (
            said.matches("broken.yaml:2").count(),
            said.matches("duplicate job name").count()
        ),
        (1, 1)
    );
    assert_lacks(&world.read("ticks"), "twin");
}

#[test]
fn the_first_signal_finishes_the_run_and_starts_no_other() {
    let world = sleepy();
    world.claude("journal; hold; result");
    let ids = [world.ready("a"), world.ready("b")];
    let daemon = world.start_and_hold("run");
    signal(daemon.pid(), Signal::SIGINT);
    daemon.wait_for("stopping once");
    world.let_go();
    daemon.finish().ok();
    assert_eq!(ids.map(|id| world.stage(&id)), ["review", "ready"]);
    assert_eq!(world.only_run()["outcome"], "succeeded");
}

#[test]
fn a_second_signal_interrupts_the_session_and_keeps_its_cost() {
    let world = sleepy();
    world.claude(r#"trap 'result | sed s/completed/aborted_tools/; exit' INT; hold"#);
    let id = world.ready("t");
    let daemon = world.start_and_hold("run");
    signal(daemon.pid(), Signal::SIGTERM);
    daemon.wait_for("stopping once");
    assert_has(&daemon.stop().ok().stdout, "cost: $0.4213");
    assert_eq!(
        (text(&world.only_run()["outcome"]), &world.stage(&id)[..]),
        ("cancelled", "review")
    );
    assert_eq!(world.entries().len(), 1);
}

#[test]
fn sighup_reloads_and_a_bad_config_leaves_the_last_good_one() {
    let world = sleepy();
    world.run("task add t --workplace api").ok();
    let daemon = world.daemon();
    world.configure("task: { model: haiku }");
    signal(daemon.pid(), Signal::SIGHUP);
    daemon.wait_for("reloaded");
    world.configure("nonsense: 1");
    signal(daemon.pid(), Signal::SIGHUP);
    daemon.wait_for("the last good config stays in use");
    world.edit_store("UPDATE tasks SET status = 'ready'");
    std::fs::write(world.state("wake"), "").unwrap();
    daemon.wait_for("succeeded");
    assert_eq!(only(world.calls()).value_of("--model"), Some("haiku"));
}

#[test]
fn claude_is_looked_up_at_each_spawn() {
    let world = sleepy();
    let install = |version: &str| {
        world.claude(&format!("echo {version} >>~/versions; journal; result"));
        fs::rename(world.path("bin/claude"), world.path(version)).unwrap();
        std::os::unix::fs::symlink(world.path(version), world.path("bin/claude")).unwrap();
    };
    install("v1");
    let _daemon = world.daemon();
    world.wait_for_stage(&world.ready("a"), "review");
    install("v2");
    fs::remove_file(world.path("v1")).unwrap();
    world.wait_for_stage(&world.ready("b"), "review");
    assert_eq!(world.lines("versions"), ["v1", "v2"]);
}

#[test]
fn old_run_folders_and_logs_go_and_the_cost_history_stays() {
    let world = World::new();
    (10..30).for_each(|day| world.write(&format!("{STATE}/logs/worker.2020-01-{day}.log"), ""));
    world.ready("t");
    world.run("once").ok();
    assert!(!files_in(&world.state("runs")).is_empty());
    assert!(files_in(&world.state("logs")).len() <= 14);
    world.configure("keep_runs_days: 0.00000000001");
    world.run("once").ok();
    assert!(
        !files_in(&world.state("runs")).is_empty(),
        "a task that is not Done keeps its files"
    );
    world.run("task done 1").ok();
    world.run("once").ok();
    assert_eq!(files_in(&world.state("runs")).len(), 0);
    assert_eq!(world.only_run()["cost"]["usd"], 0.42131);
    assert_has(&world.run("logs").exits(1).stderr, "are gone");
}

#[test]
fn start_and_stop_scripts_are_safe_to_repeat_and_spare_a_reused_pid() {
    let world = sleepy();
    let script = |name: &str| run(&mut world.other_command(format!("{PROJECT}/scripts/{name}.sh")));
    let pidfile = format!("{STATE}/agent-worker.pid");
    script("start").ok();
    let pid = world.pid_in(&pidfile);
    assert_has(
        &script("start").ok().stdout,
        &format!("already running (pid {pid})"),
    );
    world.wait_for_stage(&world.ready("t"), "review");
    script("stop").ok();
    wait_until("the daemon is gone", || !is_alive(pid));

    let mut bystander = world.other_command("sleep").arg("600").spawn().unwrap();
    world.write(&pidfile, bystander.id().to_string());
    assert_has(&script("stop").ok().stdout, "not running");
    assert!(bystander.try_wait().unwrap().is_none());
    bystander.kill().and_then(|()| bystander.wait()).unwrap();

    world.configure("nonsense: 1");
    assert_has(&script("start").exits(2).stderr, "unknown key");
}
