//! What each released format stored opens whole, on SQLite and on PostgreSQL, and its work goes on.
//!
//! `tests/fixtures/stores/N` was written by the release that brought format N, and is never
//! changed. `TEST_UPDATE=1 scripts/test.sh upgrades` adds the one for a new format.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::*;

/// A store holds paths, so every release's world lies at the same one, inside the tests' isolation.
const PLACE: &str = "/run/agent-worker";
/// The other files of a run are written afresh for each attempt.
const KEPT: [&str; 8] = [
    "store.db",
    "jobs.json",
    "worker",
    "stdout",
    "stderr",
    "exit.json",
    "journal.json",
    "changes.patch",
];

fn shell(world: &World, lines: &str) -> String {
    run(world
        .other_command("bash")
        .args(["-euc", lines])
        .current_dir(PLACE))
    .ok()
    .stdout
}

fn configure(world: &World) {
    let store = if world.env.contains_key(STORE) {
        format!("store_url_env: {STORE}")
    } else {
        String::new()
    };
    let org = "{ name: acme, evidence: [verified], checks: [{ name: tests, argv: ['true'] }],
        guard: { rules: [{ name: keep, immutable: 'migrations/**' }] } }";
    let places =
        format!("constellation_root: {PLACE}\nstate_dir: {PLACE}/state\njobs_dir: {PLACE}/jobs");
    world.write(CONFIG, format!("{places}\norgs: [{org}]\n{store}"));
}

fn empty_world() -> World {
    assert!(
        std::env::var_os("TEST_ISOLATED").is_some(),
        "run this through scripts/test.sh"
    );
    fs::remove_dir_all(PLACE).ok();
    fs::create_dir(PLACE).unwrap();
    let world = World::empty();
    configure(&world);
    shell(
        &world,
        "git init -q api; mkdir notes jobs; printf 'name: nightly\nkind: command\nevery_minutes: 999999\nargv: [echo, ran]' >jobs/a.yaml",
    );
    world
}

fn copy(from: &Path, to: &Path) {
    for file in files_in(from)
        .iter()
        .filter(|file| KEPT.iter().any(|name| file.ends_with(name)))
    {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap())
            .and_then(|()| fs::copy(file, copy))
            .unwrap();
    }
}

/// A row in each table that a lone worker fills, and a run that is still open.
fn write_fixture(fixture: &Path) {
    let mut world = empty_world();
    world.run("signal add decree 'Mind 日本語.'").ok();
    world.run("task add 'Fix the café test' --workplace api --body 'Line one.\nLine two.' --priority 2 --ready").ok();
    world.run("task add Later --workplace api --after 1").ok();
    world.claude(
        r#"echo fixed >>fix.txt; tool journal '{"summary":"Fixed.","verified":["make"],"needs_human":"Why?"}'; result"#,
    );
    world.run("once").exits(3);
    world.run("task release 1 --comment 'Once more.'").ok();
    world.claude("exit 9");
    world.run("once").exits(1);
    world.run("task done 1").ok();
    world.run("task add Waiting --workplace notes --ready").ok();
    world.claude(r#"work; api_error rate_limit '{"status":"rejected","rateLimitType":"five_hour","utilization":1}'"#);
    world.run("once");

    let lines = [
        "task list",
        "task show 1",
        "runs",
        "journal list",
        "signal list",
        "cost --by task --since 2026-01-01T00:00Z",
    ];
    let mut lines = lines.map(str::to_owned).to_vec();
    for run in world.runs() {
        lines.push(format!("runs {}", text(&run["id"])));
        lines.extend(
            run["diff"]
                .is_object()
                .then(|| format!("diff {}", text(&run["id"]))),
        );
    }
    let reports: BTreeMap<_, _> = lines.iter().map(|line| (line, world.json(line))).collect();
    world.set(STORE, &shared_server().new_database());
    configure(&world);
    world.run("store copy").ok();
    copy(&Path::new(PLACE).join("state"), &fixture.join("state"));
    let dump = shell(
        &world,
        &format!(r"pg_dump --no-owner --inserts ${STORE} | grep -Ev '^(--|\\)' | cat -s"),
    );
    fs::write(fixture.join("postgres.sql"), dump).unwrap();
    fs::write(
        fixture.join("reports.json"),
        serde_json::to_string_pretty(&reports).unwrap() + "\n",
    )
    .unwrap();
}

/// A later release may add fields, and word a receipt differently. A copied store names its worker.
fn assert_holds(now: &Value, then: &Value, at: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            let compared = fields
                .iter()
                .filter(|(key, _)| !["receipt", "note", "worker"].contains(&key.as_str()));
            compared
                .for_each(|(key, value)| assert_holds(&now[key], value, &format!("{at}.{key}")));
        }
        (Value::Array(items), Value::Array(saved)) if items.len() == saved.len() => {
            items
                .iter()
                .zip(saved)
                .for_each(|(item, saved)| assert_holds(item, saved, &format!("{at}[]")));
        }
        _ => assert_eq!(now, then, "{at}"),
    }
}

fn open(fixture: &Path, on_postgres: bool) {
    let (mut world, read) = (empty_world(), |name| {
        fs::read_to_string(fixture.join(name)).unwrap()
    });
    copy(&fixture.join("state"), &Path::new(PLACE).join("state"));
    if on_postgres {
        world.set(STORE, &shared_server().new_database());
        world.sql(&read("postgres.sql"));
        configure(&world);
    }
    // A command that writes nothing reads the store as it is.
    let saved_store = || fs::read(Path::new(PLACE).join("state/store.db")).unwrap();
    let before = saved_store();
    world.claude("journal; result");
    assert_has(
        &world.run("once --dry-run").ok().stdout,
        "would settle task 3",
    );
    assert!(saved_store() == before);

    let reports: BTreeMap<String, Value> = serde_json::from_str(&read("reports.json")).unwrap();
    assert!(reports.len() > 10);
    reports
        .iter()
        .for_each(|(line, saved)| assert_holds(&world.json(line), saved, line));
    let job_run = world.json("job list")[0]["last"]["run"]["id"].clone();
    assert_eq!(
        world.run(&format!("logs {}", text(&job_run))).ok().stdout,
        "ran\n"
    );
    assert_has(&world.run("recall café").ok().stdout, "Fixed.");

    world.run("resume --force").ok();
    world.run("once").exits(3);
    assert!(only(world.calls()).value_of("--resume").is_some());
    assert_eq!([world.stage("3"), world.ready("next")], ["review", "4"]);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn a_store_of_each_released_format_opens_whole_and_its_work_goes_on() {
    let newest = files_in(&Path::new(PROJECT).join("src/store/migrations")).len();
    for format in 1..=newest {
        let fixture = PathBuf::from(format!("{PROJECT}/tests/fixtures/stores/{format}"));
        if format == newest && !fixture.exists() && std::env::var_os("TEST_UPDATE").is_some() {
            write_fixture(&fixture);
        }
        assert!(
            fixture.exists(),
            "format {format} has no fixture; run TEST_UPDATE=1 scripts/test.sh upgrades"
        );
        [false, true]
            .into_iter()
            .for_each(|on_postgres| open(&fixture, on_postgres));
    }
}
