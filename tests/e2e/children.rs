//! Every child is bounded and can be interrupted, and leaves nothing behind.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::*;

/// A program that never ends, and has one descendant in its group and one that has left it.
const HANGS: &str = "setsid sleep 600 & echo $! >~/detached
    sleep 600 & echo $! >~/sleeper
    touch ~/held
    wait";

#[track_caller]
fn assert_nothing_is_left(world: &World) {
    for name in ["detached", "sleeper"] {
        assert!(
            !is_alive(world.pid_in(name)),
            "the {name} process is still there"
        );
    }
}

#[test]
fn a_covenant_and_git_leave_no_descendant_when_they_end() {
    let leave = |name: &str| format!("setsid sleep 600 >/dev/null 2>&1 & echo $! >~/{name}");
    let world = World::new().with_git();
    world.program("bin/covenant", &leave("detached"));
    world.program("bin/smudge", &format!("{}; cat", leave("sleeper")));
    world.sh("git config filter.own.smudge smudge; echo '* filter=own' >.git/info/attributes");
    world.configure(&World::org(
        "isolation: worktree, guard: { rules: [{ name: own, covenant: [covenant] }] }",
    ));
    world.claude("touch new; journal; result");
    world.ready("t");
    world.run("once").ok();
    assert_nothing_is_left(&world);
}

#[test]
fn a_helper_does_not_outlive_a_daemon_that_is_killed() {
    let world = World::new();
    world.program("bin/hang", HANGS);
    world.configure("notify: [{ argv: [hang] }]");
    world.run("pause").ok();
    drop(world.start_and_hold("run"));
    for name in ["detached", "sleeper"] {
        wait_until("it is ended", || !is_alive(world.pid_in(name)));
    }
}

/// The two ways in which a person ends the run of a daemon.
const WAYS_TO_END: [fn(&World, Running); 2] = [
    |world, daemon| {
        world.run("cancel").ok();
        wait_until("the run is closed", || {
            world.only_run()["phase"] == "closed"
        });
        daemon.stop().ok();
    },
    |_, daemon| {
        signal(daemon.pid(), Signal::SIGTERM);
        daemon.wait_for("stopping once");
        daemon.stop().ok();
    },
];

/// A session changes this many files, and a covenant of these lines is asked about each.
fn with_a_covenant(files: u32, lines: &str) -> World {
    let world = World::new().with_git();
    world.program("bin/covenant", &format!("echo >>~/asked; {lines}"));
    let org = World::org(
        "guard: { rules: [{ name: own, covenant: [covenant] }, { name: keep, immutable: z }] }",
    );
    world.configure(&format!(
        "poll_seconds: 3600\nenv: {{ LD_PRELOAD: '' }}\n{org}"
    ));
    world.claude(&format!("touch file-{{1..{files}}} z; journal; result"));
    world.ready("t");
    world
}

#[test]
fn the_judging_of_a_large_change_can_be_interrupted_and_then_counts_as_unjudged() {
    for end in WAYS_TO_END {
        let world = with_a_covenant(400, HANGS);
        end(&world, world.start_and_hold("run"));
        let run = world.only_run();
        assert_eq!(world.lines("asked").len(), 1);
        assert_eq!(run["diff"]["files"], 401);
        // A rule that needs no program is still judged.
        assert_eq!(run["flags"], json!(["unjudged", "boundary_crossed"]));
        assert_eq!(world.stage("1"), "review");
        assert_nothing_is_left(&world);
    }
}

#[test]
fn a_setup_a_precheck_or_a_recall_that_hangs_is_shown_and_can_be_cancelled() {
    let in_a_task = |world: &World, keys: &str| {
        world.configure(&format!(
            "poll_seconds: 3600\nrecall_timeout_seconds: 600\n{}",
            World::org(keys)
        ));
        world.ready("t");
    };
    let places: [&dyn Fn(&World); 3] = [
        &|world| in_a_task(world, "isolation: worktree, setup: [hang]"),
        &|world| in_a_task(world, "recall_argv: [hang]"),
        &|world| world.shell_job("1", "at: 0:00\nprecheck: [hang]", "touch ~/ran"),
    ];
    for put_it_in_place in places {
        for end in WAYS_TO_END {
            let world = World::new().with_git();
            world.program("bin/hang", HANGS);
            put_it_in_place(&world);
            let daemon = world.start_and_hold("run");
            assert_eq!(world.json("status")["current"]["subject"], "1");
            end(&world, daemon);
            assert_eq!(world.only_run()["outcome"], "cancelled");
            assert!(world.calls().is_empty() && !world.path("ran").exists());
            assert_nothing_is_left(&world);
        }
    }
}

#[test]
fn a_run_is_shown_while_its_worktree_is_being_made() {
    let world = World::for_a_night(IN_WORKTREES);
    world.queue("t", "true");
    world.program(
        "bin/git",
        r#"[[ $* != *"worktree add"* ]] || { touch ~/held; until [[ -e ~/go ]]; do sleep 0.02; done; }
        exec /usr/bin/git "$@""#,
    );
    let worker = world.start_and_hold("once");
    assert_eq!(world.json("status")["current"]["subject"], "1");
    world.let_go();
    worker.finish().ok();
}

#[test]
fn a_stop_during_a_precheck_starts_no_job_and_leaves_its_slot_open() {
    let world = World::new();
    world.program(
        "bin/ask",
        "touch ~/held; until [[ -e ~/go ]]; do sleep 0.02; done",
    );
    world.shell_job("j", "at: 0:00\nprecheck: [ask]", "echo >>~/ran");
    let daemon = world.start_and_hold("run");
    signal(daemon.pid(), Signal::SIGTERM);
    daemon.wait_for("stopping once");
    world.let_go();
    daemon.finish().ok();
    assert_eq!((world.runs().len(), world.lines("ran").len()), (0, 0));
    world.run("once").ok();
    assert_eq!((world.runs().len(), world.lines("ran").len()), (1, 1));
}

mod needs_faketime {
    use super::*;

    #[test]
    #[ignore = "needs libfaketime: run scripts/test.sh"]
    fn the_watchdog_is_fed_for_as_long_as_children_come_and_go() {
        const SPEED: u32 = 20;
        let mut world = with_a_covenant(1000, "sleep 0.05");
        let systemd = std::os::unix::net::UnixDatagram::bind(world.path("notify")).unwrap();
        systemd
            .set_read_timeout(Some(std::time::Duration::from_secs(30)))
            .unwrap();
        world.set("NOTIFY_SOCKET", &world.path("notify").to_string_lossy());
        world.set("WATCHDOG_USEC", "30000000");
        world.speed_up_clock(SPEED);
        let mut with_its_own_pid = world.other_command("sh");
        let _daemon =
            Running::start(with_its_own_pid.args(["-c", "WATCHDOG_PID=$$ exec agent-worker run"]));
        world.wait_for_file("asked");

        // A ping comes every ten seconds, so these outlast the five minutes that one step may take.
        let mut pings = 0;
        while pings < 36 {
            let mut notice = [0; 1000];
            let length = systemd.recv(&mut notice).expect("the pings have stopped");
            pings += u32::from(notice[..length].starts_with(b"WATCHDOG=1"));
        }
        assert_eq!(world.only_run()["phase"], "exited");
    }
}

mod slow {
    use super::*;

    #[test]
    fn a_git_that_hangs_can_be_interrupted() {
        let world = World::new().with_git();
        world.configure("poll_seconds: 3600");
        world.program(
            "bin/git",
            &format!("[[ $* != *status* || ! -e ~/slow ]] && exec /usr/bin/git \"$@\"\n{HANGS}"),
        );
        world.claude("touch new ~/slow; journal; result");
        world.ready("t");
        WAYS_TO_END[1](&world, world.start_and_hold("run"));
        assert_nothing_is_left(&world);

        // The diff was not given up for good.
        std::fs::remove_file(world.path("slow")).unwrap();
        world.run("once").ok();
        assert_has(&world.patch(), "b/new");
    }

    #[test]
    fn a_look_at_the_owners_checkout_that_is_interrupted_is_made_again() {
        let world = World::for_a_night(IN_WORKTREES);
        world.sh("echo MINE >notes");
        let is_quick = "$* != *status* || $PWD != */root/api || ! -e ~/slow";
        world.program(
            "bin/git",
            &format!("[[ {is_quick} ]] && exec /usr/bin/git \"$@\"\n{HANGS}"),
        );
        world.queue("t", "rm ~/root/api/notes; touch new ~/slow");
        WAYS_TO_END[1](&world, world.start_and_hold("run"));

        std::fs::remove_file(world.path("slow")).unwrap();
        world.run("once").ok();
        assert_has(&world.receipt(), "discarded uncommitted work in notes");
    }

    #[test]
    fn a_notifier_that_times_out_leaves_no_descendant() {
        let world = World::new();
        world.program("bin/hang", HANGS);
        world.configure("notify: [{ argv: [hang] }]");
        world.run("pause").ok();
        let daemon = world.daemon();
        daemon.wait_for("it gave no answer in 10s");
        assert_nothing_is_left(&world);
    }
}
