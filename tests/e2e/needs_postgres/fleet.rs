//! Several workers on one PostgreSQL store.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// Nothing in a test with this waits for a poll.
const NO_POLL: &str = "poll_seconds: 3600";
const QUICK: &str = "poll_seconds: 0.2";

fn states(world: &World) -> Vec<String> {
    let mut states: Vec<_> = world.json("status")["workers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|worker| text(&worker["state"]).to_owned())
        .collect();
    states.sort();
    states
}

fn inbox(world: &World) -> Vec<String> {
    world.json("status")["attention"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| text(&item["kind"]).to_owned())
        .collect()
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn eight_workers_take_a_thousand_tasks_once_each_through_kills_and_restarts() {
    const TASKS: usize = 1000;
    let (server, mut random) = (own_server(""), fastrand::Rng::with_seed(9));
    let world = World::on(&server, "poll_seconds: 1");
    let session = r#"exec 9>lock; flock -n 9 || touch ~/twins
        [[ $(cat) =~ \#\ (t[0-9]+) ]] && echo "${BASH_REMATCH[1]}" >>~/ran
        echo '{"type":"result","is_error":false,"terminal_reason":"completed","total_cost_usd":0.5}'"#;
    world.program("bin/claude", session);
    // They start together on a blank database.
    let mut workers: Vec<_> = (0..8).map(|n| world.member(&format!("w{n}"))).collect();
    workers
        .iter()
        .for_each(|worker| worker.wait_for("ready, with"));
    (0..12).for_each(|n| _ = world.folder(&format!("root/repo{n}")));
    world.sql(&format!("INSERT INTO tasks SELECT n, 'acme', 't' || n, 'repo' || n % 12, 'ready', NULL, NULL, n, n, '' FROM generate_series(1, {TASKS}) n"));

    for step in 1..TASKS / 25 {
        wait_until("more tasks have run", || {
            world.lines("ran").len() >= step * 25
        });
        if step % 13 == 0 {
            server.stop();
            server.start();
        }
        let n = random.usize(..8);
        signal(workers[n].pid(), Signal::SIGKILL);
        drop(workers.remove(n));
        workers.insert(n, world.member(&format!("w{n}")));
    }
    wait_until("all are settled", || {
        world.sql("SELECT COUNT(*) FROM runs WHERE phase = 'closed' AND outcome = 'succeeded'")
            == TASKS.to_string()
    });

    let ran = world.lines("ran");
    assert_eq!(
        (
            ran.len(),
            BTreeSet::from_iter(&ran).len(),
            world.path("twins").exists()
        ),
        (TASKS, TASKS, false)
    );
    for table in [
        "runs",
        "journal",
        "comments",
        "tasks WHERE status = 'review'",
    ] {
        assert_eq!(
            world.sql(&format!("SELECT COUNT(*) FROM {table}")),
            TASKS.to_string(),
            "{table}"
        );
    }
    let cost = world.json("cost --by worker");
    assert_eq!(
        (
            cost["rows"].as_array().unwrap().len(),
            &cost["total"]["usd"]
        ),
        (8, &json!(500.0))
    );
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn first_commands_that_race_migrate_once_and_get_their_own_ids() {
    let world = World::on(shared_server(), "");
    let adding: Vec<_> = (0..9)
        .map(|_| world.start("task add t --workplace api"))
        .collect();
    let ids: BTreeSet<_> = adding
        .into_iter()
        .map(|add| add.finish().ok().stdout)
        .collect();
    assert_eq!(Vec::from_iter(ids).concat(), "1\n2\n3\n4\n5\n6\n7\n8\n9\n");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn a_release_on_one_host_wakes_another_which_can_be_watched_and_cancelled_from_there() {
    let here = World::on(shared_server(), NO_POLL);
    let there = here.beside(NO_POLL);
    there.claude("work; hold");
    let _daemon = there.daemon();
    let id = here.ready("Far away");
    there.wait_for_file("held");

    let (run, name) = (
        text(&here.only_run()["id"]).to_owned(),
        text(&here.only_run()["worker"]).to_owned(),
    );
    assert_has(
        &here.run("status --check").ok().stdout,
        &format!("{name} is running; task 1"),
    );
    assert_has(
        &here.run("why 1").ok().stdout,
        &format!("running at the worker {name}"),
    );
    assert_has(
        &here.run("logs").exits(1).stderr,
        &format!("with the worker {name}"),
    );
    assert_has(
        &here.run("task release 1").exits(2).stderr,
        "is being worked on",
    );
    assert_has(
        &here.run(&format!("abandon {run}")).exits(2).stderr,
        "is not silent",
    );
    assert_has(
        &there.run(&format!("abandon {run}")).exits(2).stderr,
        "this worker's own",
    );
    here.run("once").ok();
    assert_eq!(
        (here.calls().len(), states(&here)),
        (0, vec!["running".to_owned(), "stopped".to_owned()])
    );

    here.run(&format!("cancel {run}")).ok();
    here.wait_for_stage(&id, "review");
    assert_eq!(here.only_run()["outcome"], "cancelled");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn a_checkout_takes_one_task_at_a_time() {
    let world = World::on(shared_server(), QUICK);
    world.sh("git init -q; mkdir web ../other");
    world.claude("hold; journal; result");
    let _workers = ["a", "b", "c"].map(|name| world.member(name));
    for workplace in ["api", "api/web", "other"] {
        world
            .run(&format!("task add t --ready --workplace {workplace}"))
            .ok();
    }
    world.wait_for_stage("3", "in_progress");
    assert_has(
        &world.run("why 2").ok().stdout,
        "has unfinished work in its workplace",
    );
    assert_eq!(world.runs().len(), 2);
    world.let_go();
    world.wait_for_stage("2", "review");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn what_one_worker_cannot_do_is_left_to_the_others() {
    let held = World::on(shared_server(), QUICK);
    let free = held.beside(QUICK);
    held.claude("api_error authentication_failed");
    let first = held.ready("t");
    let _held = held.daemon();
    wait_until("the other worker sees the hold", || {
        inbox(&free) == ["hold"]
    });
    assert!(free.holds().is_empty());
    let second_daemon = free.daemon();
    free.wait_for_stage(&first, "review");

    held.folder("root/only-there");
    let second = free
        .run("task add t --ready --workplace only-there")
        .ok()
        .stdout;
    second_daemon.wait_for("is skipped");
    assert_eq!(
        (inbox(&free), states(&free)),
        (
            vec!["hold".to_owned()],
            vec!["held".to_owned(), "idle".to_owned()]
        )
    );
    held.claude("journal; result");
    held.run("resume").ok();
    free.wait_for_stage(second.trim(), "review");

    free.run("task add t --ready --workplace nowhere").ok();
    wait_until("it is known that nobody can take it", || {
        inbox(&free) == ["skipped_task"]
    });
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn a_task_that_is_sent_back_returns_to_its_uncommitted_work() {
    let first = World::on(shared_server(), QUICK).with_git();
    let second = first.beside(QUICK);
    first.claude("date +%N >>changed; journal; result");
    let (id, daemon) = (first.ready("t"), first.daemon());
    first.wait_for_stage(&id, "review");
    first.run("pause").ok();
    second.run(&format!("task release {id}")).ok();
    assert_has(
        &second.run("once --dry-run").ok().stdout,
        "its earlier changes are with the worker",
    );
    daemon.stop().ok();
    second.run("once").ok();
    assert_eq!(second.calls().len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn workers_on_one_tracker_exclude_each_other_whatever_they_call_the_org() {
    let mut world = World::on(shared_server(), "");
    let notion = world.on_notion(QUICK);
    world.claude("work; journal; result");
    let config = world.read(CONFIG);
    let _workers = ["a", "b", "c"].map(|name| {
        world.folder(&format!("root/{name}/api"));
        world.write(
            CONFIG,
            config.replace("name: acme", &format!("name: {name}")),
        );
        world.member(name)
    });
    let ids: Vec<_> = (0..9).map(|n| notion.ready(&format!("t{n}"), "")).collect();
    wait_until("all are in review", || {
        ids.iter().all(|id| notion.status(id) == "Review")
    });
    assert_eq!((world.calls().len(), notion.rows("Log").len()), (9, 9));
    assert!(BTreeSet::from_iter(world.runs().iter().map(|run| run["org"].to_string())).len() > 1);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn while_the_database_is_away_the_session_goes_on_and_nothing_starts() {
    let server = own_server("");
    let world = World::on(&server, QUICK);
    world.claude("hold; journal; touch ~/finished; result");
    let ids = ["first", "second"].map(|title| world.ready(title));
    let daemon = world.start_and_hold("run");
    server.stop();
    world.let_go();
    world.wait_for_file("finished");
    daemon.wait_for("cannot reach the store");
    drop(daemon);
    let daemon = world.daemon();
    daemon.wait_for("nothing can start");
    assert_has(
        &world.run("status").exits(1).stderr,
        "check that its server is up",
    );
    assert_eq!(world.calls().len(), 1);

    server.start();
    ids.iter().for_each(|id| world.wait_for_stage(id, "review"));
    let costs: Vec<Value> = world
        .runs()
        .iter()
        .map(|run| run["cost"]["usd"].clone())
        .collect();
    assert_eq!((world.calls().len(), costs), (2, vec![json!(0.42131); 2]));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn a_silent_workers_run_waits_for_abandon_and_the_worker_then_writes_nothing() {
    for is_killed in [false, true] {
        let here = World::on(shared_server(), QUICK);
        let there = here.beside(QUICK);
        there.claude("echo $$ >~/pid; work; journal 'Too late.'; hold; result");
        let id = here.ready("t");
        let mut silent = there.start_and_hold("run");
        signal(
            silent.pid(),
            if is_killed {
                Signal::SIGKILL
            } else {
                Signal::SIGSTOP
            },
        );
        let _daemon = here.daemon();
        wait_until("it is missed", || inbox(&here) == ["silent_worker"]);
        assert_eq!(
            (&here.stage(&id)[..], here.calls().len()),
            ("in_progress", 0)
        );

        let next = here.json("status")["attention"][0]["next"].clone();
        here.run(text(&next).strip_prefix("agent-worker ").unwrap())
            .ok();
        let written = || {
            (
                here.only_run(),
                here.entries(),
                here.json(&format!("task show {id}")),
            )
        };
        let (run, entries, task) = written();
        assert_eq!(
            (
                text(&run["outcome"]),
                text(&task["status"]),
                &only(entries.clone())["draft"]
            ),
            ("lost", "review", &json!(true))
        );
        assert_has(text(&task["comments"][0]["text"]), "abandoned");

        if is_killed {
            silent = there.daemon()
        } else {
            signal(silent.pid(), Signal::SIGCONT)
        }
        wait_until("its session is ended", || !is_alive(there.pid_in("pid")));
        silent.stop().ok();
        assert_eq!(written(), (run, entries, task));
    }
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn a_copy_of_a_state_folder_is_turned_away() {
    let world = World::on(shared_server(), QUICK);
    let (_daemon, copy) = (world.daemon(), world.beside(QUICK));
    copy.write(
        &format!("{STATE}/worker"),
        world.read(world.state("worker")),
    );
    assert_has(
        &copy.run("once").exits(1).stderr,
        "if this state folder is a copy",
    );
}

mod needs_faketime {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL and libfaketime: run scripts/test.sh"]
    fn a_job_runs_on_each_worker_or_once_per_slot_of_the_database_clock() {
        let first = World::on(shared_server(), QUICK);
        let mut worlds = [first.beside(QUICK), first.beside(QUICK), first];
        worlds[0].set_clock("+3h");
        worlds[1].set_clock("-3h");
        for world in &worlds {
            world.shell_job("each", "every_minutes: 60", "echo >>~/each");
            world.shell_job(
                "hourly",
                "every_minutes: 60\nscope: fleet",
                "echo >>~/hourly",
            );
            world.shell_job(
                "quick",
                "every_minutes: 0.005\nscope: fleet",
                "echo >>~/quick",
            );
        }
        let count = |name: &str| {
            worlds
                .iter()
                .map(|world| world.lines(name).len())
                .sum::<usize>()
        };
        let began = std::time::Instant::now();
        let daemons = worlds.each_ref().map(|world| world.start("run"));
        wait_until("all have had their turns", || {
            count("quick") >= 8 && count("each") == 3
        });
        assert!(!states(&worlds[0]).contains(&"silent".to_owned()));
        assert_has(&worlds[0].run("doctor").stdout, "synchronise them");
        daemons
            .into_iter()
            .for_each(|daemon| assert_lacks(&daemon.stop().ok().stderr, "in the future"));
        let slots = began.elapsed().as_millis() as usize / 300 + 1;
        assert_eq!(
            (count("each"), count("hourly"), count("quick") <= slots),
            (3, 1, true)
        );
    }
}
