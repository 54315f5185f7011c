//! Time limits, leftover processes, and sessions that outlive their worker.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::*;

const MIB: u64 = 1 << 20;

/// A process in a session of its own that ignores SIGTERM, holds stdout and has no environment.
const STUBBORN: &str = r#"setsid env -i bash -c 'trap "" TERM INT HUP; echo $$ >"$0"; while :; do sleep 1; done' ~/stubborn &
    until [[ -s ~/stubborn ]]; do sleep 0.02; done"#;

#[test]
fn a_cli_that_stays_after_its_result_is_ended_and_still_succeeds() {
    let world = World::new();
    world.claude("echo $$ >~/cli; trap '' TERM INT; journal; result; hold");
    world.ready("t");
    assert_has(&world.run("once").ok().stdout, "cost: $0.4213");
    assert_eq!(world.only_run()["outcome"], "succeeded");
    assert!(!is_alive(world.pid_in("cli")));
}

#[test]
fn no_descendant_is_left_and_no_bystander_is_touched() {
    let world = World::new();
    let bystander = Running::start(world.other_command("sleep").arg("600"));
    world.claude(&format!("{STUBBORN}; journal; result"));
    world.ready("t");
    assert_has(&world.run("once").ok().stdout, "cost: $0.4213");
    assert!(!is_alive(world.pid_in("stubborn")));
    assert_ne!(
        procfs::process::Process::new(bystander.pid())
            .unwrap()
            .stat()
            .unwrap()
            .state,
        'Z'
    );
}

#[test]
fn a_session_that_ignores_its_time_limit_is_killed() {
    let world = World::new();
    world.configure("task: { timeout_minutes: 0.03 }");
    world.claude("trap '' TERM INT; echo $$ >~/cli; while :; do echo chatter; sleep 0.1; done");
    let id = world.ready("t");
    assert_has(&world.run("once").exits(1).stderr, "`timeout_minutes`");
    assert_eq!(
        (&world.only_run()["outcome"], &world.only_run()["cost"]),
        (&json!("timed_out"), &json!(null))
    );
    assert_eq!(world.stage(&id), "review");
    assert!(!is_alive(world.pid_in("cli")));
}

#[test]
fn the_next_once_adopts_a_session_whose_worker_died() {
    let world = World::new();
    world.claude("hold; journal; result");
    let id = world.ready("t");
    drop(world.start_and_hold("once"));
    assert_eq!(world.json("status")["current"]["subject"], json!(id));
    assert_has(
        &world.run("once --dry-run").ok().stdout,
        "would settle task 1",
    );

    let second = world.start("once");
    second.wait_for("taken up again");
    world.let_go();
    assert_has(&second.finish().ok().stdout, "cost: $0.4213");
    assert_eq!(
        (
            world.stage(&id).as_str(),
            world.calls().len(),
            world.entries().len()
        ),
        ("review", 1, 1)
    );
}

#[test]
fn the_next_once_collects_a_session_that_ended_meanwhile() {
    let world = World::new();
    world.claude("hold; journal; result");
    let id = world.ready("t");
    drop(world.start_and_hold("once"));
    world.let_go();
    wait_until("the session ends", || {
        world.json("status")["current"].is_null()
    });
    assert_eq!(
        world.json("status")["attention"][0]["kind"],
        "unsettled_run"
    );
    assert_has(&world.run("once").ok().stdout, "cost: $0.4213");
    assert_eq!(
        (world.stage(&id).as_str(), world.calls().len()),
        ("review", 1)
    );
}

#[test]
fn a_run_whose_keeper_is_killed_leaves_nothing_running() {
    let world = World::new();
    world.configure("limits: { max_resumes: 0 }");
    world.claude(&format!(
        "trap '' TERM; echo $PPID >~/keeper; {STUBBORN}; hold"
    ));
    let id = world.ready("t");
    let once = world.start_and_hold("once");
    signal(world.pid_in("keeper"), Signal::SIGKILL);
    once.finish().exits(1);
    wait_until("its orphan is reaped", || {
        !is_alive(world.pid_in("stubborn"))
    });
    assert_eq!(
        (world.stage(&id).as_str(), &world.only_run()["outcome"]),
        ("review", &json!("lost"))
    );
    assert_eq!(only(world.entries())["draft"], true);
}

#[test]
fn a_session_that_finishes_while_its_keeper_is_stopped_counts_and_is_not_repeated() {
    let world = World::new();
    world.configure("task: { timeout_minutes: 0.3 }");
    world.claude("journal; is_resumed || kill -STOP $PPID; result");
    world.ready("t");
    assert_has(&world.run("once").ok().stdout, "cost: $0.4213");
    assert_eq!(world.only_run()["outcome"], "succeeded");
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn a_command_that_ended_in_time_is_not_timed_out_by_a_keeper_that_was_stopped() {
    // The keeper wakes to an ended child and a passed limit at once, and may notice either first.
    let world = World::new();
    for name in ["a", "b", "c", "d"] {
        world.shell_job(name, "at: 0:00\ntimeout_minutes: 0.025", "kill -STOP $PPID");
    }
    world.run("once").ok();
    let outcomes = Vec::from_iter(world.runs().iter().map(|run| run["outcome"].clone()));
    assert_eq!(outcomes, ["succeeded"; 4]);
}

#[test]
fn a_result_that_was_saved_before_the_keeper_was_killed_counts() {
    let world = World::new();
    world.claude(
        r#"journal; result
        until grep -q total_cost_usd "$run_folder/1/stdout"; do sleep 0.02; done
        kill -KILL $PPID; hold"#,
    );
    world.ready("t");
    assert_has(&world.run("once").ok().stdout, "cost: $0.4213");
    assert_eq!(world.only_run()["outcome"], "succeeded");
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn a_gigabyte_of_output_grows_neither_worker_nor_keeper() {
    let world = World::new();
    world.claude(
        r#"echo $PPID >~/keeper
        yes "$(head -c 60000 /dev/zero | tr '\0' x)" | head -n 9000
        head -c 500000000 /dev/zero; echo
        for _ in 1 2 3; do
            printf '{"type":"assistant","message":{"content":[{"type":"text","text":"'
            head -c 4000000 /dev/zero | tr '\0' x; echo '"}]}}'
        done
        journal; hold; result"#,
    );
    world.ready("t");
    let once = world.start_and_hold("once");
    for pid in [once.pid(), world.pid_in("keeper")] {
        let status = procfs::process::Process::new(pid)
            .unwrap()
            .status()
            .unwrap();
        // Without the program's own pages: a debug build has many, and a release build under 10
        // MiB.
        let peak_kib = status.vmhwm.unwrap() - status.rssfile.unwrap();
        assert!(peak_kib < 22 << 10, "{peak_kib} KiB");
    }
    world.let_go();
    assert_has(&once.finish().ok().stdout, "cost: $0.4213");
    let saved = world.state(&format!("runs/{}/1/stdout", text(&world.only_run()["id"])));
    assert!(saved.metadata().unwrap().len() < 69 * MIB);
    let events = world.read(saved);
    let marker = events.lines().find(|line| line.starts_with('{')).unwrap();
    let marker: serde_json::Value = serde_json::from_str(marker).unwrap();
    assert!(marker["bytes"].as_u64().unwrap() > 900_000_000, "{marker}");
    assert_has(events.lines().last().unwrap(), r#""type":"result""#);
}
