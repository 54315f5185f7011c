//! The cap on a child's saved output, and those who read it.

use std::path::PathBuf;

use crate::support::*;

const MIB: u64 = 1 << 20;
/// Prints the numbers from its first argument to its second, as lines of 1,000 bytes.
const COUNT: &str = "seq -f %0999.0f $1 $2";
const MARKER_END: &str = " bytes of output are left out here";

fn saved(world: &World, stream: &str) -> PathBuf {
    let run = world.only_run();
    world.state(&format!("runs/{}/1/{stream}", text(&run["id"])))
}

fn numbers(lines: &str) -> Vec<u64> {
    lines.lines().filter_map(|line| line.parse().ok()).collect()
}

#[test]
fn a_command_keeps_the_head_and_the_tail_of_each_stream() {
    let world = World::new();
    world.program("bin/count", COUNT);
    world.shell_job("j", "at: 0:00", "count 1 21000; count 1 21000 >&2");
    world.run("once").ok();
    for stream in ["stdout", "stderr"] {
        let kept = world.read(saved(&world, stream));
        assert!((kept.len() as u64) < 4 * MIB + 100, "{}", kept.len());
        let (head, rest) = kept.split_once("-- ").unwrap();
        let (left_out, tail) = rest.split_once(MARKER_END).unwrap();
        assert_eq!(numbers(head), Vec::from_iter(1..=2097));
        assert_eq!(numbers(tail), Vec::from_iter(18_904..=21_000));
        assert_eq!(left_out, "16806000");
    }
    assert_has(&world.run("logs").ok().stdout, "16806000 bytes of output");
}

#[test]
fn output_with_no_line_end_is_capped_while_it_is_printed() {
    let world = World::new();
    world.shell_job(
        "j",
        "at: 0:00",
        "printf first; head -c 50000000 /dev/zero; touch ~/held; until [ -e ~/go ]; do sleep 0.02; done; printf last",
    );
    let once = world.start_and_hold("once");
    let path = saved(&world, "stdout");
    assert!(path.metadata().unwrap().len() < 7 * MIB);
    world.let_go();
    once.finish().ok();
    let kept = world.read(path);
    assert!(kept.starts_with("first") && kept.ends_with("last"));
    assert_eq!(kept.matches(MARKER_END).count(), 1);
}

#[test]
fn logs_follows_a_file_that_shrinks_and_repeats_no_line() {
    let world = World::new();
    world.program("bin/count", COUNT);
    world.shell_job(
        "j",
        "at: 0:00",
        "count 1 6000; touch ~/held; until [ -e ~/go ]; do sleep 0.02; done; count 6001 7000",
    );
    let once = world.start_and_hold("once");
    let logs = world.start("logs --follow");
    logs.wait_for("0006000\n");
    world.let_go();
    once.finish().ok();
    assert!(saved(&world, "stdout").metadata().unwrap().len() < 5 * MIB);
    let printed = logs.finish().ok().stdout;
    assert_eq!(numbers(&printed), Vec::from_iter(1..=7000));
    assert_lacks(&printed, MARKER_END);
}
