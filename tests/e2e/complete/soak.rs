//! Many tasks, with random kills and tracker faults. `scripts/soak.sh` runs this at full length.

use std::collections::BTreeSet;

use procfs::process::Process;

use crate::support::notion::Notion;
use crate::support::*;

const SHARE_OF_FAULTS: f64 = 0.05;
const MAX_HEAP_GROWTH_KIB: u64 = 2048;
/// A connection may be kept open for the next request, or not.
const MAX_DESCRIPTOR_GROWTH: usize = 1;

#[derive(Debug)]
struct Usage {
    heap_kib: u64,
    descriptors: usize,
}

/// What a daemon with nothing to do holds on to. A poll opens descriptors for a moment, so this
/// takes the fewest that it sees over several polls.
fn usage_at_rest(daemon: &Running, notion: &Notion) -> Usage {
    let process = Process::new(daemon.pid()).unwrap();
    let enough_requests = notion.server().requests.len() + 8;
    let mut descriptors = usize::MAX;
    wait_until("it has polled several times", || {
        descriptors = descriptors.min(process.fd_count().unwrap());
        notion.server().requests.len() >= enough_requests
    });
    Usage {
        heap_kib: process.status().unwrap().rssanon.unwrap(),
        descriptors,
    }
}

fn add_tasks(notion: &Notion, count: usize) -> Vec<String> {
    (0..count).map(|_| notion.ready("t", "")).collect()
}

fn wait_for_review(notion: &Notion, ids: &[String]) {
    for id in ids {
        wait_until("another task is in review", || {
            notion.status(id) == "Review"
        });
    }
}

#[test]
fn a_long_night_loses_and_doubles_nothing_and_leaks_nothing() {
    let count: usize = std::env::var("TEST_SOAK_TASKS").map_or(20, |count| count.parse().unwrap());
    let among_kills = count / 2;
    let to_warm_up = count / 5;
    let measured = count - among_kills - to_warm_up;
    assert!(
        measured > 2 * MAX_DESCRIPTOR_GROWTH && to_warm_up > 0,
        "{count} tasks are too few to show a leak"
    );

    let mut world = World::new();
    let mut random = fastrand::Rng::with_seed(5);
    let notion = world.on_notion("poll_seconds: 0.2");
    notion.server().service.short_page = 100;
    world.claude("work; journal; echo $AGENT_WORKER_SESSION_ID >>~/finished; result");
    let first_tasks = add_tasks(&notion, among_kills);
    notion.server().chaos = Some((SHARE_OF_FAULTS, random.fork()));

    let mut kills = 0;
    while world.lines("finished").len() < among_kills {
        let daemon = world.daemon();
        let requests = notion.server().requests.len() + random.usize(1..25);
        wait_until("it has made some requests", || {
            notion.server().requests.len() >= requests
        });
        // Dropping it kills it.
        drop(daemon);
        kills += 1;
    }

    // One process serves the second half, so that a leak would show. Its first tasks open whatever
    // it opens only once.
    let daemon = world.daemon();
    wait_for_review(&notion, &first_tasks);
    wait_for_review(&notion, &add_tasks(&notion, to_warm_up));
    let before = usage_at_rest(&daemon, &notion);
    wait_for_review(&notion, &add_tasks(&notion, measured));
    let after = usage_at_rest(&daemon, &notion);
    daemon.stop().ok();
    println!("{count} tasks, {kills} kills; {before:?}, and {measured} tasks later {after:?}");

    let entries = notion.rows("Log");
    let journaled_tasks: BTreeSet<String> = entries
        .iter()
        .map(|entry| entry["properties"]["Task"]["relation"][0]["id"].to_string())
        .collect();
    assert_eq!(world.calls().len(), count, "sessions begun");
    assert_eq!(world.lines("finished").len(), count, "sessions finished");
    assert_eq!(entries.len(), count, "entries");
    assert_eq!(journaled_tasks.len(), count, "tasks with an entry");
    assert!(
        after.descriptors <= before.descriptors + MAX_DESCRIPTOR_GROWTH,
        "descriptors leak: {before:?}, then {after:?}"
    );
    assert!(
        after.heap_kib < before.heap_kib + MAX_HEAP_GROWTH_KIB,
        "memory leaks: {before:?}, then {after:?}"
    );
}
