//! What each released format stored opens whole, on SQLite and on PostgreSQL, and its work goes on.
//!
//! `tests/fixtures/stores/N` was written by the release that brought format N, and is never
//! changed. `TEST_UPDATE=1 scripts/test.sh upgrades` adds the one for a new format.
//!
//! A fixture holds no live process and no worktree. For those, the released binary itself begins a
//! night, and the new one finishes it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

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
    let org = "{ name: acme, isolation: none, sandbox: { enabled: false }, evidence: [verified], checks: [{ name: tests, argv: ['true'] }],
        guard: { rules: [{ name: keep, immutable: 'migrations/**' }] } }";
    let places =
        format!("constellation_root: {PLACE}\nstate_dir: {PLACE}/state\njobs_dir: {PLACE}/jobs");
    world.write(
        CONFIG,
        format!("{places}\norgs: [{org}]\nlimits: {{ daily_usd: 1000 }}\n{store}"),
    );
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
    world.claude("answer; exit 9");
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

/// Runs `night` on SQLite and then on PostgreSQL, in a world where the release is installed.
fn on_each_store(keys: &str, night: impl Fn(&World)) {
    for world in [World::new(), World::on(shared_server(), "")] {
        let world = world.with_git();
        world.configure(keys);
        world.install_release(1);
        night(&world);
    }
}

/// Queues a task with the release, and returns its id.
fn add_with_release(world: &World, title: &str, workplace: &str) -> String {
    let line = format!("task add {title} --workplace {workplace} --ready");
    let added = world.start_release(&line).finish().ok();
    added.stdout.trim().to_owned()
}

/// The only run so far, as the release reports it.
fn run_of_release(world: &World) -> Value {
    let runs = world.start_release("runs --json").finish().ok().json();
    only(runs.as_array().unwrap().clone())
}

/// Checks that the run succeeded at its full cost, with one entry in the session's own words.
/// Returns the run as it now stands.
#[track_caller]
fn assert_finished(world: &World, id: &str, summary: &str) -> Value {
    let run = world.json(&format!("runs {id}"));
    assert_eq!(run["phase"], "closed", "{run}");
    assert_eq!(run["outcome"], "succeeded", "{run}");
    assert_eq!(run["flags"], json!([]), "{run}");
    assert_eq!(run["cost"]["usd"], 0.42131);

    let mut entries = world.entries();
    entries.retain(|entry| entry["session"] == id);
    let entry = only(entries);
    assert_eq!(entry["draft"], false);
    assert_has(text(&entry["body"]), summary);
    run
}

/// The release has run task 1 with these `lines`.
fn left_in_review(keys: &str, lines: &str) -> World {
    let world = World::for_a_night(keys);
    world.install_release(1);
    world.script(&add_with_release(&world, "old", "api"), lines);
    world.start_release("once").finish();
    world.upgrade_from(1);
    world
}

mod needs_postgres {
    use super::*;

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
}

mod needs_postgres_and_release {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL and the released binary: run scripts/test.sh"]
    fn a_night_that_the_released_binary_began_is_finished_by_the_new_one() {
        on_each_store("", |world| {
            world.claude(
                r#"[[ ! -e ~/held ]] || { journal; result; exit; }
            echo $$ >~/session; echo $PPID >~/keeper
            echo before >>src/lib.rs; work; journal 'Said before the upgrade.'
            hold
            echo after >>src/lib.rs; tool propose_task '{"title":"Idea","body":""}'; result"#,
            );
            let running = add_with_release(world, "running", "api");
            let ready = add_with_release(world, "ready", "api");
            let old_daemon = world.start_release("run");
            world.wait_for_file("held");
            let left = run_of_release(world);
            assert_eq!(left["phase"], "running");
            let id = text(&left["id"]);

            // Dropping it kills it.
            drop(old_daemon);
            world.upgrade_from(1);
            let daemon = world.daemon();
            daemon.wait_for("is taken up again");
            assert!(is_alive(world.pid_in("keeper")));
            assert!(is_alive(world.pid_in("session")));
            world.let_go();
            world.wait_for_stage(&ready, "review");
            daemon.stop().ok();

            assert_eq!(world.stage(&running), "review");
            assert_eq!(world.calls().len(), 2, "one session for each task");
            assert_eq!(world.runs().len(), 2);
            assert_finished(world, id, "Said before the upgrade.");
            let patch = world.run(&format!("diff {id}")).ok().stdout;
            assert_has(&patch, " two\n+before\n+after\n");
            assert_has(&world.run("task list").ok().stdout, "Idea");
        });
    }

    #[test]
    #[ignore = "needs PostgreSQL and the released binary: run scripts/test.sh"]
    fn a_task_that_the_released_binary_left_waiting_is_resumed_in_its_worktree() {
        let org = World::org("isolation: worktree, setup: [sh, -c, 'pwd >>~/set-up']");
        on_each_store(&org, |world| {
            world.claude("echo before >>src/lib.rs; work; limit 7200");
            let waiting = add_with_release(world, "waiting", "api");
            let ready = add_with_release(world, "ready", "api");
            world.start_release("once").finish().ok();
            let left = run_of_release(world);
            assert_eq!(left["phase"], "waiting");
            let id = text(&left["id"]);
            let worktree = Path::new(text(&left["worktree"]));

            world.upgrade_from(1);
            world.claude("echo after >>src/lib.rs; journal 'Said after the upgrade.'; result");
            world.run("once").ok();
            assert_eq!(world.holds(), ["usage_limit"]);
            assert_eq!(world.calls().len(), 1, "the release's hold still holds");

            world.run("resume --force").ok();
            let daemon = world.daemon();
            world.wait_for_stage(&ready, "review");
            daemon.stop().ok();
            assert_eq!(world.stage(&waiting), "review");
            let calls = world.calls();
            assert_eq!(calls.len(), 3);
            assert_eq!(calls[1].value_of("--resume"), Some(id));
            assert_eq!(calls[1].cwd, worktree);
            assert_eq!(world.lines("set-up").len(), 2, "once for each task");
            assert_finished(world, id, "Said after the upgrade.");
            assert!(world.state(&format!("runs/{id}/instructions.md")).exists());
            assert_eq!(world.json("review")[0]["mergeable"], true);
            let patch = world.run(&format!("diff {id}")).ok().stdout;
            assert_has(&patch, " two\n+before\n+after\n");

            // A worktree goes once its task is done and its runs are no longer kept.
            world.run(&format!("task done {waiting}")).ok();
            world.configure(&format!("keep_runs_days: 0.00000000001\n{org}"));
            world.run("once").ok();
            assert!(!worktree.exists());
            let saved = format!("~/{STATE}/patches/acme/{waiting}-api.patch");
            let applied = world.sh(&format!("git apply {saved}; cat src/lib.rs"));
            assert_eq!(applied, "one\ntwo\nbefore\nafter\n");
        });
    }

    #[test]
    #[ignore = "needs PostgreSQL and the released binary: run scripts/test.sh"]
    fn a_job_that_the_released_binary_left_waiting_is_resumed_with_its_settings() {
        on_each_store("", |world| {
            world.job(
                "nightly",
                "every_minutes: 999999\nkind: claude\ncwd: api\nprompt: Look around.\n\
                 model: haiku\nenv: { COLOUR: green }",
            );
            world.claude("work; limit 7200");
            world.start_release("once").finish().ok();
            let left = run_of_release(world);
            assert_eq!(left["phase"], "waiting");
            let id = text(&left["id"]);
            let ready = add_with_release(world, "ready", "api");

            world.upgrade_from(1);
            world.claude("journal 'Said after the upgrade.'; result");
            world.run("resume --force").ok();
            world.run("once").ok();

            let run = assert_finished(world, id, "Said after the upgrade.");
            assert_eq!(run["subject"], "nightly");
            assert_eq!(world.stage(&ready), "review");
            assert_eq!(world.runs().len(), 2, "the job's slot is not used again");
            let calls = world.calls();
            assert_eq!(calls.len(), 3);
            let resumed = &calls[1];
            assert_eq!(resumed.value_of("--resume"), Some(id));
            assert_eq!(resumed.value_of("--model"), Some("haiku"));
            assert_eq!(resumed.env["COLOUR"], "green");
            assert_eq!(resumed.cwd, world.path("root/api"));
        });
    }

    #[test]
    #[ignore = "needs PostgreSQL and the released binary: run scripts/test.sh"]
    fn the_tasks_that_the_released_binary_left_in_review_can_be_accepted_and_rejected() {
        let check = "checks: [{ name: tests, argv: [touch, coverage] }]";
        for isolation in [IN_PLACE.to_owned(), format!("{IN_WORKTREES}, {check}")] {
            on_each_store(&World::org(&isolation), |world| {
                world.use_scripts();
                let work_on = |id: &str, lines: &str| {
                    world.script(id, lines);
                    world.start_release("once").finish().ok();
                };
                world.sh("echo mine >mine");
                work_on(
                    &add_with_release(world, "good", "api"),
                    "echo first >>src/lib.rs",
                );
                work_on(&add_with_release(world, "bad", "api"), "echo bad >bad");
                world.start_release("task release 1").finish().ok();
                work_on("1", r"echo second >>src/lib.rs; printf '\0' >binary");

                world.upgrade_from(1);
                assert_eq!(world.json("review")[0]["mergeable"], true);
                world.did("above --on 1", "tail -1 src/lib.rs >above");
                world.run("task reject 2").ok();
                // What the check has left in the worktrees is no part of their changes.
                world.run("task accept 3 1 --without-edits").ok();
                let bad = if isolation == IN_PLACE {
                    "?? bad\n"
                } else {
                    ""
                };
                assert_eq!(
                    world.sh(
                        "git log -2 --format=%s --numstat | grep .; cat above; git status --short"
                    ),
                    format!(
                        "above\n1\t0\tabove\ngood\n-\t-\tbinary\n2\t0\tsrc/lib.rs\nsecond\n{bad}?? mine\n"
                    )
                );
            });
        }
    }

    #[test]
    #[ignore = "needs PostgreSQL and the released binary: run scripts/test.sh"]
    fn of_the_questions_that_a_job_asked_before_the_upgrade_only_its_last_runs_is_open() {
        on_each_store("", |world| {
            world.job("j", "kind: claude\nevery_minutes: 600\nprompt: x");
            for question in ["Which key?", "Which host?"] {
                world.claude(&format!(
                    r#"tool journal '{{"summary":"s","needs_human":"{question}"}}'; result"#
                ));
                world.start_release("once --job j").finish();
            }
            world.upgrade_from(1);
            let inbox = world.json("status")["attention"].to_string();
            assert_has(&inbox, "Which host?");
            assert_lacks(&inbox, "Which key?");
        });
    }
}

mod needs_release {
    use super::*;

    #[test]
    #[ignore = "needs the released binary: run scripts/test.sh"]
    fn a_persons_edit_in_a_worktree_of_the_released_binary_is_saved() {
        let keys = format!("{IN_WORKTREES}, checks: [{{ name: tests, argv: ['true'] }}]");
        let world = left_in_review(&keys, "echo new >new");
        world.sh(&format!(
            "echo PRECIOUS >>~/{STATE}/worktrees/acme/1-api/lines"
        ));
        world.run("task accept 1").exits(1);
        world.run("task accept 1 --without-edits").ok();
        world.run("once").ok();
        let saved = world.sh(&format!("cat ~/{STATE}/patches/acme/1-api.patch"));
        assert_has(&saved, "+PRECIOUS");
    }

    #[test]
    #[ignore = "needs the released binary: run scripts/test.sh"]
    fn what_the_released_binary_left_out_of_a_patch_is_named_when_its_task_is_accepted() {
        let world = left_in_review(IN_PLACE, "echo new >new; truncate -s 51M weights");
        assert_has(&world.run("task accept 1").ok().stderr, "weights");
    }

    #[test]
    #[ignore = "needs the released binary: run scripts/test.sh"]
    fn a_run_that_spans_the_upgrade_does_not_take_the_owners_hidden_edit_for_its_own() {
        let world = World::for_a_night(IN_PLACE);
        world.install_release(1);
        world.sh("git update-index --skip-worktree lines; echo MINE >>lines");
        let id = add_with_release(&world, "old", "api");
        world.claude("work; limit 7200");
        world.start_release("once").finish().ok();

        world.upgrade_from(1);
        world.claude("echo new >new; journal; result");
        world.run("resume --force").ok();
        world.run("once");
        assert_eq!(world.edits(&id), "+new");
    }
}
