//! How many programs the worker starts, and what it does while it waits for one.

use crate::support::*;

/// It starts no program itself, so that each one counted is the worker's.
const CLAUDE: &str = r#"#!/bin/bash
while read -r _; do :; done
echo new >new.txt
echo three >>src/lib.rs
echo '{"type":"result","subtype":"success","is_error":false,"terminal_reason":"completed","total_cost_usd":0.1,"result":"Done."}'"#;

/// The successful calls of that kind that a command and its descendants make.
fn trace(world: &World, call: &str, arguments: &[&str]) -> Vec<String> {
    let mut strace = world.other_command("strace");
    strace.args([
        "-f",
        "-qq",
        "-z",
        "-e",
        "signal=none",
        "-s",
        "200",
        "-o",
        "trace",
    ]);
    strace.args(["-e", &format!("trace={call}"), BINARY]);
    run(strace.args(arguments));
    world.lines("trace")
}

#[test]
#[ignore = "needs strace: run scripts/test.sh"]
fn the_machines_processes_are_listed_once_however_long_a_child_runs() {
    let world = World::new();
    world.claude("journal; : >~/began; sleep 5; : >~/ended; result");
    world.ready("t");
    let opened = trace(&world, "openat", &["once"]);
    let position = |name: &str| opened.iter().position(|call| call.contains(name)).unwrap();
    let meanwhile = &opened[position("/began\"")..position("/ended\"")];
    // The worker looks for the keeper, to see from then on whether that has been suspended.
    assert_eq!(meanwhile.join("\n").matches("\"/proc\"").count(), 1);
}

mod needs_bubblewrap {
    use super::*;

    #[test]
    #[ignore = "needs strace and bubblewrap: run scripts/test.sh"]
    fn a_task_starts_at_most_80_programs_and_its_accept_60() {
        let world = World::empty();
        world.folder("root/api");
        let world = world.with_git();
        world.program("bin/claude", CLAUDE);
        world.sh("agent-worker init");
        let config = world.read(CONFIG);
        assert_has(&config, "enabled: true");
        let check = "    checks: [{ name: tests, argv: [/bin/true] }]\n    isolation:";
        world.write(CONFIG, config.replace("    isolation:", check));
        let id = world.ready("t");

        let of_the_task = trace(&world, "execve", &["once"]);
        assert_has(&world.receipt(), "tests passed");
        let of_the_accept = trace(&world, "execve", &["task", "accept", &id]);
        assert_eq!(world.sh("git show main:new.txt"), "new\n");

        for (programs, most) in [(of_the_task, 80), (of_the_accept, 60)] {
            println!("{} programs", programs.len());
            assert!(programs.len() <= most, "{}", programs.join("\n"));
        }
    }
}
