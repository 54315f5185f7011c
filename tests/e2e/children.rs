//! Every child is bounded and can be interrupted, and leaves nothing behind.

use crate::support::*;

/// A program that never ends, and has one descendant in its group and one that has left it.
const HANGS: &str = "setsid sleep 600 & echo $! >~/detached
    sleep 600 & echo $! >~/sleeper
    touch ~/held
    wait";

#[track_caller]
fn assert_nothing_is_left(world: &World) {
    for name in ["detached", "sleeper"] {
        assert!(!is_alive(world.pid_in(name)), "the {name} process is still there");
    }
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

#[test]
fn a_covenant_and_git_leave_no_descendant_when_they_end() {
    let leave = |name: &str| format!("setsid sleep 600 >/dev/null 2>&1 & echo $! >~/{name}");
    let world = World::new().with_git();
    world.program("bin/covenant", &leave("detached"));
    world.program("root/api/.git/hooks/post-checkout", &leave("sleeper"));
    world.configure(&World::org("isolation: worktree, guard: { rules: [{ name: own, covenant: [covenant] }] }"));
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
