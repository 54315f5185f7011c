//! The real binary, killed before and after every commit and effect in turn.

use serde_json::json;

use crate::support::*;

/// A session that fails once in passing and is resumed, and that notices any twin.
const SESSION: &str = r#"exec 9>~/session.lock; flock -n 9 || touch ~/twins
    is_resumed || { work; api_error server_error; }
    tool propose_task '{"title":"Idea","body":""}'; journal; echo >>~/finished; result"#;

/// `set_up` queues one task, and returns its id and a way to count the entries and tasks there are.
fn kill_at_every_point<Count: Fn(&World) -> [usize; 2]>(
    set_up: impl Fn(&mut World) -> (String, Count),
) {
    for point in 1.. {
        let mut world = World::new();
        world.claude(SESSION);
        let (id, count) = set_up(&mut world);
        if run(world
            .command(&["once"])
            .env("AGENT_WORKER_KILL_AT", point.to_string()))
        .code
        .is_some()
        {
            return assert!(
                point > 30,
                "a debug build has more than {point} kill points"
            );
        }
        world.run("once").ok();
        let run = world.only_run();
        assert!(!world.path("twins").exists(), "point {point}");
        assert_eq!(
            (
                world.calls().len(),
                world.lines("finished").len(),
                count(&world)
            ),
            (2, 1, [1, 2]),
            "point {point}"
        );
        assert_eq!(
            (&run["cost"]["usd"], text(&run["phase"])),
            (&json!(0.42131), "closed"),
            "point {point}"
        );
        let task = world.json(&format!("task show {id}"));
        assert_eq!(
            (
                text(&task["status"]),
                task["comments"].as_array().unwrap().len()
            ),
            ("review", 1),
            "point {point}"
        );
    }
}

#[test]
fn a_kill_at_any_point_is_settled_on_the_local_tracker() {
    kill_at_every_point(|world| {
        world.configure("poll_seconds: 0.01");
        (world.ready("t"), |world: &World| {
            [
                world.entries().len(),
                world.json("task list").as_array().unwrap().len(),
            ]
        })
    });
}

#[test]
fn a_kill_at_any_point_is_settled_on_notion() {
    kill_at_every_point(|world| {
        let notion = world.on_notion("poll_seconds: 0.01");
        (notion.ready("t", ""), move |_: &World| {
            ["Log", "Tasks"].map(|source| notion.rows(source).len())
        })
    });
}

#[test]
fn a_kill_at_any_point_is_settled_on_github() {
    kill_at_every_point(|world| {
        let github = world.on_github("");
        world.configure(&format!(
            "poll_seconds: 0.01\norgs: [{}]",
            github.org("acme", "")
        ));
        (github.ready("t"), move |_: &World| {
            let entries = github
                .comments()
                .iter()
                .filter(|comment| comment.starts_with("**Journal"))
                .count();
            [entries, github.server().service.issues.len()]
        })
    });
}

/// It prints as cargo does, one test for each file in `tests`. The first run on a change fails by chance.
const RUN_TESTS: &str = r#"exec 9>~/check.lock; flock -n 9 || touch ~/twins
    [[ ! -e new || -e ~/was-unlucky ]] || { touch ~/was-unlucky; exit 1; }
    echo 'running 2 tests'; code=0
    for test in tests/*; do sh $test && echo "test $test ... ok" || { echo "test $test ... FAILED"; code=1; }; done
    exit $code"#;

#[test]
fn a_kill_at_any_point_of_the_checks_the_trials_or_the_hooks_changes_no_verdict() {
    let keys = "setup: ['true'], checks: [{ name: tests, argv: [run-tests] }]";
    let world = World::for_a_night(&format!("{IN_WORKTREES}, {keys}"));
    world.program("bin/run-tests", RUN_TESTS);
    world.program(
        "root/api/.git/hooks/commit-msg",
        r#"echo 'Hooked: once' >>"$1""#,
    );
    world.sh("mkdir tests; echo true >tests/kept; echo 'test ! -e new' >tests/gone; git add .; git commit -qm tests");
    world.queue(
        "t",
        "touch new; rm tests/gone; echo 'test -e new' >tests/new",
    );
    let points = world.at_each_kill_point(|point| {
        let was_killed = world.is_killed_at(point, "once");
        world.run("once");
        let run = world.only_run();
        let tests = &run["checks"][0]["tests"];
        assert_eq!(
            json!([
                run["flags"],
                run["repairs"],
                tests["dropped"],
                tests["fixed"]
            ]),
            json!([["tests_dropped"], 0, ["tests/gone"], ["tests/new"]]),
            "point {point}"
        );
        assert!(!world.path("twins").exists(), "point {point}");
        was_killed
    });
    assert!(points > 25, "a run has more than {points} kill points");

    world.sh("touch later; git add later; git commit --no-verify -qm later");
    world.at_each_kill_point(|point| {
        let was_killed = world.is_killed_at(point, "task accept 1");
        world.run("task accept 1").ok();
        let log = world.sh("git log -2 --format=%B");
        assert!(
            log.ends_with("Task: 1\nHooked: once\n\nlater\n\n"),
            "point {point}: {log}"
        );
        was_killed
    });
}

/// Keeps each new run from being inserted until `racers` of them have come that far. By then every
/// worker has seen the task Ready and unclaimed, so only the unique index can turn one away.
fn line_up_reservations(world: &World, racers: usize) {
    world.sql(&format!(
        "CREATE SEQUENCE arrivals;
        CREATE FUNCTION wait_for_the_others() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            PERFORM nextval('arrivals');
            WHILE (SELECT last_value FROM arrivals) < {racers} LOOP
                PERFORM pg_sleep(0.01);
            END LOOP;
            RETURN NEW;
        END $$;
        CREATE TRIGGER starting_line BEFORE INSERT ON runs
            FOR EACH ROW EXECUTE FUNCTION wait_for_the_others();"
    ));
}

#[test]
fn of_workers_that_race_for_one_state_folder_exactly_one_wins() {
    let world = World::new();
    world.claude("hold; journal; result");
    world.ready("t");
    let workers: Vec<_> = (0..6).map(|_| world.start("once")).collect();
    world.wait_for_file("held");
    // Past the state folder's lock, the store itself admits no second open run.
    let store = rusqlite::Connection::open(world.state("store.db")).unwrap();
    let twin =
        "INSERT INTO runs (id, claim_key, worker, org, kind, subject, title, workplace, phase, started_at, plan)
        SELECT 'twin', claim_key, 'other', org, kind, subject, title, workplace, 'reserved', 0, '{}' FROM runs";
    assert_has(&store.execute(twin, []).unwrap_err().to_string(), "UNIQUE");
    world.let_go();
    workers.into_iter().for_each(|worker| _ = worker.finish());
    assert_eq!((world.calls().len(), world.runs().len()), (1, 1));
}

mod needs_postgres {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL: run scripts/test.sh"]
    fn of_workers_that_race_for_one_task_on_one_store_exactly_one_wins() {
        const RACERS: usize = 4;
        let world = World::on(shared_server(), "");
        let id = world.ready("t");
        line_up_reservations(&world, RACERS);

        // Each has a state folder and a checkout of its own, so neither of those locks decides.
        let homes: Vec<World> = (0..RACERS).map(|_| world.beside("")).collect();
        let workers: Vec<Running> = homes.iter().map(|home| home.start("once")).collect();
        for worker in workers {
            worker.finish().ok();
        }

        let arrivals = world.sql("SELECT last_value FROM arrivals");
        assert_eq!(arrivals, RACERS.to_string(), "each tried to reserve it");
        assert_eq!(world.runs().len(), 1, "one reservation");
        let sessions: usize = homes.iter().map(|home| home.calls().len()).sum();
        assert_eq!(sessions, 1);
        assert_eq!(world.stage(&id), "review");
    }
}
