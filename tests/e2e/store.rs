//! The store's file and its SQL.

use std::fs;
use std::path::Path;

use crate::support::*;

#[test]
fn a_store_from_a_newer_release_is_refused_untouched() {
    let world = World::new();
    world.ready("t");
    let store = rusqlite::Connection::open(world.state("store.db")).unwrap();
    assert_eq!(store.query_row("PRAGMA journal_mode", [], |row| row.get::<_, String>(0)).unwrap(), "wal");
    store.execute("INSERT INTO schema_versions VALUES (999)", []).unwrap();
    drop(store);
    let before = fs::read(world.state("store.db")).unwrap();
    for line in ["once", "once --dry-run", "task list", "task add t --workplace api"] {
        assert_has(&world.run(line).exits(1).stderr, "a newer release wrote it");
    }
    assert!(fs::read(world.state("store.db")).unwrap() == before);
}

#[test]
fn a_damaged_store_is_named_and_never_replaced() {
    let world = World::new();
    world.ready("t");
    for content in ["", "this is not a database, and long enough to be taken for a header"] {
        fs::write(world.state("store.db"), content).unwrap();
        assert_has(&world.run("once").exits(1).stderr, "store.db is damaged");
        assert_eq!(world.read(world.state("store.db")), content);
    }
}

#[test]
fn first_commands_that_race_all_get_their_own_id() {
    let world = World::new();
    let adding: Vec<_> = (0..8).map(|_| world.start("task add t --workplace api")).collect();
    let mut ids: Vec<_> = adding.into_iter().map(|add| add.finish().ok().stdout).collect();
    ids.sort();
    assert_eq!(ids.concat(), "1\n2\n3\n4\n5\n6\n7\n8\n");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn postgresql_accepts_every_migration_and_statement() {
    let mut commands = Vec::new();
    let mut sources = files_in(&Path::new(PROJECT).join("src/store"));
    sources.sort_by_key(|path| path.extension().unwrap() != "sql");
    for path in sources {
        let source = fs::read_to_string(&path).unwrap();
        if path.extension().unwrap() == "sql" {
            commands.push(source.lines().filter(|line| !line.trim().starts_with("--")).collect::<Vec<_>>().join(" "));
        }
        for call in source.split("sql!(").skip(1) {
            let statement = call.split('"').nth(1).unwrap().replace('\n', " ");
            commands.push(format!("PREPARE s{} AS {statement}", commands.len()));
        }
    }
    assert!(commands.len() > 15);

    let world = World::empty();
    world.write("all.sql", commands.join("\n") + "\n");
    let script = "bin=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1); $bin/initdb -N -D db >/dev/null &&
        $bin/postgres --single -D db -c exit_on_error=on postgres <all.sql";
    // PostgreSQL refuses to run as root.
    run(world.other_command("unshare").args(["--map-user=65534", "--map-group=65534", "sh", "-c", script])).ok();
}
