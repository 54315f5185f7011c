//! The store's file and its SQL.

use std::fs;
use std::path::Path;

use crate::support::postgres::PASSWORD;
use crate::support::*;

#[test]
fn a_store_from_a_newer_release_is_refused_untouched() {
    let world = World::new();
    world.ready("t");
    let store = rusqlite::Connection::open(world.state("store.db")).unwrap();
    assert_eq!(
        store
            .query_row("PRAGMA journal_mode", [], |row| row.get::<_, String>(0))
            .unwrap(),
        "wal"
    );
    store
        .execute("INSERT INTO schema_versions VALUES (999)", [])
        .unwrap();
    drop(store);
    let before = fs::read(world.state("store.db")).unwrap();
    for line in [
        "once",
        "once --dry-run",
        "task list",
        "task add t --workplace api",
    ] {
        assert_has(&world.run(line).exits(1).stderr, "a newer release wrote it");
    }
    assert!(fs::read(world.state("store.db")).unwrap() == before);
}

#[test]
fn a_value_that_only_a_newer_release_knows_is_named_and_is_no_damage() {
    for (edit, line) in [
        (
            r#"UPDATE runs SET flags = '["backfilled", "novel"]'"#,
            "runs",
        ),
        ("UPDATE runs SET outcome = 'novel'", "runs"),
        (r#"UPDATE runs SET plan = '{"work": {"novel": 1}}'"#, "runs"),
        ("UPDATE tasks SET status = 'novel'", "task show 1"),
    ] {
        let world = World::new();
        world.ready("t");
        world.run("once").ok();
        world.edit_store(edit);
        let said = world.run(line).exits(1).stderr;
        assert_has(
            &said,
            "a newer release wrote `novel` into it; upgrade agent-worker",
        );
        assert_lacks(&said, "damaged");
    }
}

#[test]
fn a_row_that_no_release_could_have_written_is_damage() {
    let world = World::new();
    world.ready("t");
    world.run("once").ok();
    world.edit_store("UPDATE runs SET flags = '[torn'");
    assert_has(&world.run("runs").exits(1).stderr, "is damaged");
}

#[test]
fn a_damaged_store_is_named_and_never_replaced() {
    let world = World::new();
    world.ready("t");
    for content in [
        "",
        "this is not a database, and long enough to be taken for a header",
    ] {
        fs::write(world.state("store.db"), content).unwrap();
        assert_has(&world.run("once").exits(1).stderr, "store.db is damaged");
        assert_eq!(world.read(world.state("store.db")), content);
    }
}

#[test]
fn first_commands_that_race_all_get_their_own_id() {
    let world = World::new();
    let adding: Vec<_> = (0..8)
        .map(|_| world.start("task add t --workplace api"))
        .collect();
    let mut ids: Vec<_> = adding
        .into_iter()
        .map(|add| add.finish().ok().stdout)
        .collect();
    ids.sort();
    assert_eq!(ids.concat(), "1\n2\n3\n4\n5\n6\n7\n8\n");
}

mod needs_postgres {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL: run scripts/test.sh"]
    fn postgresql_accepts_every_statement() {
        let world = World::on(shared_server(), "");
        world.ready("t");
        let mut commands = Vec::new();
        for path in files_in(&Path::new(PROJECT).join("src/store")) {
            for call in fs::read_to_string(&path).unwrap().split("sql!(").skip(1) {
                commands.push(format!(
                    "PREPARE s{} AS {};",
                    commands.len(),
                    call.split('"').nth(1).unwrap()
                ));
            }
        }
        assert!(commands.len() > 50);
        world.sql(&commands.concat());
    }

    #[test]
    #[ignore = "needs PostgreSQL: run scripts/test.sh"]
    fn a_database_is_left_blank_by_a_dry_run_and_refused_if_it_is_newer() {
        let world = World::on(shared_server(), "");
        world.run("once --dry-run").ok();
        world.run("doctor");
        assert_eq!(
            world.sql("SELECT COUNT(*) FROM pg_tables WHERE schemaname = 'public'"),
            "0"
        );
        assert!(!world.state("").exists());
        world.ready("t");
        world.sql("INSERT INTO schema_versions VALUES (999)");
        for line in [
            "run",
            "once",
            "once --dry-run",
            "task list",
            "task add t --workplace api",
        ] {
            assert_has(&world.run(line).exits(1).stderr, "a newer release wrote it");
        }
        assert_eq!(
            world.sql("SELECT COUNT(*) FROM tasks UNION ALL SELECT COUNT(*) FROM workers"),
            "1\n0"
        );
    }

    #[test]
    #[ignore = "needs PostgreSQL: run scripts/test.sh"]
    fn a_bad_url_is_named_and_its_password_never_is() {
        let mut world = World::on(shared_server(), "");
        let good = world.env[STORE].clone();
        for (url, code, cause) in [
            (
                good.replace(PASSWORD, "wrong-made-up"),
                1,
                "password authentication failed",
            ),
            (format!("{good}x"), 1, "does not exist"),
            (format!("{good}?sslmode=require"), 1, "does not support TLS"),
            (format!("{good}?sslmode=sure"), 2, "`sslmode` must be"),
            (good.replace(PASSWORD, "x@made-up"), 2, "%40"),
            (good.replace("postgresql", "mysql"), 2, "must look like"),
            (String::new(), 1, "STORE_URL is not set"),
        ] {
            world.set(STORE, &url);
            let said = world.run("task list").exits(code).stderr;
            assert_has(&said, cause);
            assert_lacks(&said, "made-up");
        }
        world.set(STORE, &good);
        world.ready("t");
        world.run("once").ok();
        assert_lacks(
            &(world.all_state() + &format!("{:?}", only(world.calls()).env)),
            PASSWORD,
        );
    }

    #[test]
    #[ignore = "needs PostgreSQL: run scripts/test.sh"]
    fn a_copied_store_reads_the_same_and_its_work_goes_on() {
        let mut world = World::new();
        world.shell_job("nightly", "every_minutes: 600", "echo >>~/job");
        world.run("signal add focus 'Mind 日本語.'").ok();
        let first = world.ready("first");
        world
            .run(&format!("task add second --workplace api --after {first}"))
            .ok();
        world.run("once").ok();
        world.claude("is_resumed || { work; limit 9999; }; journal; result");
        let waiting = world.ready("waiting");
        world.run("once");
        world.edit_store(
            "WITH RECURSIVE numbers (n) AS (SELECT 10 UNION ALL SELECT n + 1 FROM numbers WHERE n < 509)
        INSERT INTO tasks SELECT n, 'acme', 'old', 'api', 'done', NULL, NULL, n, n, '' FROM numbers",
        );
        let reports = |world: &World| {
            let lines = [
                "task list",
                "task show 1",
                "runs",
                "journal list",
                "job list --next 0",
                "cost --since 2026-01-01",
            ];
            let reports = lines.map(|line| world.json(line).to_string()).concat();
            regex::Regex::new(r#""worker":[^,}]*"#)
                .unwrap()
                .replace_all(&reports, "")
                .into_owned()
        };
        let (before, source) = (reports(&world), fs::read(world.state("store.db")).unwrap());
        assert_has(
            &world.run("store copy").exits(2).stderr,
            "has no `store_url_env`",
        );

        world.set(STORE, &shared_server().new_database());
        world.configure("");
        assert_has(&world.run("doctor").stdout, "store copy");
        assert_eq!(world.json("store copy")["rows"]["tasks"], 503);
        assert_eq!(reports(&world), before);
        assert!(fs::read(world.state("store.db")).unwrap() == source);
        assert_has(&world.run("store copy").exits(1).stderr, "cannot be merged");

        assert_eq!(world.holds(), ["usage_limit"]);
        world.run("resume --force").ok();
        world.run("once").ok();
        assert_eq!(
            (
                &world.stage(&waiting)[..],
                world.lines("job").len(),
                &world.ready("next")[..]
            ),
            ("review", 1, "510")
        );
    }
}
