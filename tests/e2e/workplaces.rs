//! Workplaces that are broken, shared, or given to a run besides its own.

use serde_json::{Value, json};

use crate::support::*;

/// Worktrees whose `setup` fails in `api` until `~/mended` exists, and a second checkout, `web`.
fn with_broken_setup(keys: &str) -> World {
    let world = World::new().with_git();
    world.sh("git clone -q . ../web");
    let setup = "[bash, -c, 'echo >>~/tries; [[ $PWD == *web || -e ~/mended ]] || { echo no network >&2; exit 1; }']";
    let org = World::org(&format!("isolation: worktree, setup: {setup}"));
    world.configure(&format!("{keys}\n{org}"));
    world
}

#[test]
fn a_setup_that_fails_keeps_its_tasks_ready_and_other_workplaces_are_served() {
    let world = with_broken_setup("");
    let waiting: Vec<String> = (0..3).map(|_| world.ready("t")).collect();
    world.run("task add other --workplace web --ready").ok();
    world.run("once").exits(1);
    world.run("once").ok();
    world.run("once").ok();
    assert!(waiting.iter().all(|id| world.stage(id) == "ready"));
    assert_eq!(world.stage("4"), "review");
    assert_eq!(world.lines("tries").len(), 2);
    assert_eq!(world.entries().len(), 1);

    let item = only(
        world.json("status")["attention"]
            .as_array()
            .unwrap()
            .clone(),
    );
    assert_eq!(item["kind"], "broken_workplace");
    assert_eq!(item["subject"], "api");
    assert_has(text(&item["detail"]), "no network");
    assert_has(&world.run("why 2").ok().stdout, "could not be set up");

    world.write("mended", "");
    world.run("resume").ok();
    world.run("once").ok();
    assert_eq!(world.stage("1"), "review");
    world.run("status --check").ok();
}

#[test]
fn a_broken_workplace_is_tried_again_by_itself_and_notified_once() {
    let world =
        with_broken_setup("poll_seconds: 0.1\nnotify: [{ argv: [sh, -c, 'cat >>~/told'] }]");
    let id = world.ready("t");
    let daemon = world.daemon();
    wait_until("the third try", || world.lines("tries").len() >= 3);
    world.write("mended", "");
    world.wait_for_stage(&id, "review");
    daemon.stop().ok();
    assert_has(&only(world.lines("told")), "broken_workplace");
}

#[test]
fn a_broken_workplace_is_forgotten_once_its_setup_is_changed_or_no_task_wants_it() {
    let world = with_broken_setup("");
    let id = world.ready("t");
    world.run("once").exits(1);
    world.run(&format!("task done {id}")).ok();
    world.run("once").ok();
    world.run("status --check").ok();

    let id = world.ready("t");
    world.run("once").exits(1);
    world.configure(&World::org("isolation: worktree, setup: ['true']"));
    world.run("once").ok();
    assert_eq!(world.stage(&id), "review");
}

/// A task that has edited the top of `src/lib.rs` and waits at a usage limit, and a job that runs
/// `edit` in its checkout meanwhile. Returns the task's run once it has been resumed and has ended.
fn run_around_a_job(edit: &str) -> (World, Value) {
    let world = World::new().with_git();
    world.sh("seq 20 >src/lib.rs; git commit -qam lines");
    let rules = "guard: { rules: [{ name: keep, immutable: 'migrations/**' }] }";
    world.configure(&World::org(rules));
    world.claude(
        "is_resumed || { sed -i 1s/.*/TASK/ src/lib.rs; work; limit 3600; }
        echo LATER >later; journal; result",
    );
    let id = world.ready("t");
    world.run("once");
    assert_eq!(world.only_run()["phase"], "waiting");

    world.shell_job(
        "edit",
        "every_minutes: 60",
        &format!("cd ~/root/api; {edit}"),
    );
    world.run("once");
    world.run("resume --force").ok();
    world.run("once");
    assert_eq!(world.stage(&id), "review");
    let run = world.json(&format!("task show {id}"))["runs"][0].clone();
    (world, run)
}

#[test]
fn what_a_job_does_to_a_checkout_while_a_run_waits_is_not_that_runs() {
    let (world, run) = run_around_a_job(
        "echo JOB >>migrations/1.sql; echo JOB >>src/lib.rs; echo JOB >new
        git commit -qm job migrations; git tag nightly; git config job.ran true",
    );

    assert_eq!(run["flags"], json!([]), "{run}");
    let patch = world.run(&format!("diff {}", text(&run["id"]))).ok().stdout;
    assert_has(&patch, "+TASK");
    assert_has(&patch, "+LATER");
    assert_lacks(&patch, "JOB");
}

#[test]
fn a_file_in_which_a_jobs_edit_cannot_be_told_from_the_runs_is_named() {
    let (world, run) = run_around_a_job("sed -i 1s/$/JOB/ src/lib.rs; echo OTHER >new");

    assert_has(
        &run["reasons"].to_string(),
        "what others changed in src/lib.rs",
    );
    let patch = world.run(&format!("diff {}", text(&run["id"]))).ok().stdout;
    assert_has(&patch, "+TASKJOB");
    assert_lacks(&patch, "OTHER");
}

/// `lib` is a second checkout with a remote of its own, which every task is given.
fn with_an_added_repository() -> World {
    let world = World::new().with_git();
    world.sh("git clone -q --bare . ~/lib.git; git clone -q ~/lib.git ../lib");
    let rules = "guard: { rules: [{ name: keep, immutable: 'migrations/**' }] }";
    world.configure(&World::org(&format!(
        "task: {{ add_dirs: [~/root/lib] }}, {rules}"
    )));
    world
}

#[test]
fn a_repository_in_add_dirs_is_guarded_as_the_workplace_is() {
    let world = with_an_added_repository();
    let pushed = world.sh("git -C ~/lib.git rev-parse main");
    world.claude(
        "cd ../lib; echo x >>migrations/1.sql; git commit -qam x; git push -q
        git config a.b c; journal; result",
    );
    world.ready("t");
    world.run("once").exits(3);

    assert_eq!(world.sh("git -C ~/lib.git rev-parse main"), pushed);
    let receipt = world.receipt();
    assert_has(&receipt, "git refs changed during the run, in lib: HEAD");
    assert_has(&receipt, ".git/config changed during the run, in lib");
    assert_has(&receipt, "the final diff breaks rule `keep`");
}

#[test]
fn the_hook_knows_the_repositories_in_add_dirs() {
    let world = with_an_added_repository();
    for sample in [
        "'git -C ../lib push'",
        "--file ../lib/migrations/1.sql",
        "--file ../lib/.git/hooks/pre-commit",
    ] {
        world
            .run(&format!("guard test --workplace api {sample}"))
            .exits(1);
    }
    world
        .run("guard test --workplace api --file ../lib/src/lib.rs")
        .ok();
}

#[test]
fn a_workplace_has_its_own_keys_over_the_orgs() {
    let keys = "isolation: worktree, setup: [sh, -c, 'echo org >>~/set-up'], task: { model: opus, max_turns: 7 },
        checks: [{ name: tests, argv: ['false'] }], guard: { rules: [{ name: keep, immutable: lines }] },
        workplaces: {
            api: { checks: [{ name: own, argv: ['true'] }], task: { model: sonnet }, guard: { allow_git: [commit] } },
            web: { isolation: none, checks: [] }, typo: {} }";
    let world = World::for_a_night(keys);
    world.sh("git clone -q . ../web");
    world.did("t", "echo new >new");
    world.run("task add other --workplace web --ready").ok();
    world.script("2", "true");
    world.run("once").ok();

    let calls = world.calls();
    assert_eq!(
        [calls[0].value_of("--model"), calls[1].value_of("--model")],
        [Some("sonnet"), Some("opus")]
    );
    assert_eq!(calls[0].value_of("--max-turns"), Some("7"));
    assert_eq!(calls[1].cwd, world.path("root/web"));
    // Once for the session, and once for the check.
    assert_eq!(world.lines("set-up"), ["org", "org"]);
    world.run("guard test --workplace api 'git commit'").ok();
    world
        .run("guard test --workplace web 'git commit'")
        .exits(1);
    world
        .run("guard test --workplace api --file lines")
        .exits(1);
    assert_has(
        &world.run("doctor").stdout,
        "the workplace `typo` does not exist",
    );

    world.sh("echo x >later; git add .; git commit -qm later");
    assert_has(&world.run("task accept 1").ok().stderr, "the check `own`");
}
