//! Many tasks, with random kills and tracker faults. `scripts/soak.sh` runs this at full length.

use procfs::process::Process;

use crate::support::*;

#[test]
fn a_long_night_loses_and_doubles_nothing_and_leaks_nothing() {
    let count: usize = std::env::var("TEST_SOAK_TASKS").map_or(20, |count| count.parse().unwrap());
    let (mut world, mut random) = (World::new(), fastrand::Rng::with_seed(5));
    let notion = world.on_notion("poll_seconds: 0.2");
    notion.server().service.short_page = 100;
    world.claude("work; journal; echo $AGENT_WORKER_SESSION_ID >>~/finished; result");
    let ids: Vec<_> = (0..count)
        .map(|n| notion.ready(&format!("task {n}"), ""))
        .collect();
    notion.server().chaos = Some((0.05, random.fork()));
    let finished = || world.lines("finished").len();

    let mut kills = 0;
    while finished() < count / 2 {
        let (_daemon, requests) = (
            world.daemon(),
            notion.server().requests.len() + random.usize(1..25),
        );
        wait_until("it has made some requests", || {
            notion.server().requests.len() >= requests
        });
        kills += 1;
    }
    // One process serves the second half, so that a leak would show.
    let daemon = world.daemon();
    let usage_at = |done: usize| {
        (finished()..=done)
            .for_each(|next| wait_until("another task is done", || finished() >= next));
        let process = Process::new(daemon.pid()).unwrap();
        (
            process.status().unwrap().rssanon.unwrap(),
            process.fd_count().unwrap(),
        )
    };
    let (before, after) = (usage_at(count * 7 / 10), usage_at(count));
    wait_until("all are in review", || {
        ids.iter().all(|id| notion.status(id) == "Review")
    });
    daemon.stop().ok();
    println!(
        "{count} tasks, {kills} kills; heap in KiB and descriptors: {before:?}, then {after:?}"
    );

    let mut linked: Vec<_> = notion
        .rows("Log")
        .iter()
        .map(|entry| entry["properties"]["Task"]["relation"][0]["id"].to_string())
        .collect();
    linked.sort();
    linked.dedup();
    assert_eq!(
        [
            finished(),
            world.calls().len(),
            notion.rows("Log").len(),
            linked.len()
        ],
        [count; 4]
    );
    assert!(after.0 < before.0 + 2048 && after.1 < before.1 + 10);
}
