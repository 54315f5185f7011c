//! `doctor --rehearse`

use serde_json::json;

use crate::support::*;

const CHECK: &str = "isolation: worktree, checks: [{ name: tests, argv: [check] }]";

/// Its check reads the sources, and then runs `lines`.
fn world(keys: &str, lines: &str) -> World {
    let world = World::with_sandbox(true, "", &format!("{CHECK}, {keys}"));
    world.program(
        "bin/check",
        &format!("head -n 1 src/lib.rs | grep -x one || exit\n{lines}"),
    );
    world
}

fn port_of_a_server() -> String {
    let url = http::serve(|_| Some(http::Response::json(200, &json!("served"))));
    url.rsplit(':').next().unwrap().to_owned()
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_rehearsal_runs_what_the_night_would_and_leaves_its_worktree_warm() {
    let build = "mkdir -p target; [[ target/built -nt src/lib.rs ]] || { touch target/built; echo built >>~/log; }";
    let world = world(
        "caches: [target], setup: [sh, -c, 'echo setup >>~/log']",
        build,
    );
    world.program("root/api/.git/hooks/commit-msg", r#"cat "$1" >>~/log"#);
    world.claude("echo note >notes.md; journal; result");
    world.ready("t");
    let hint = "agent-worker doctor --rehearse";
    assert_has(&world.run("once --dry-run").ok().stdout, hint);
    let checkout = world.all_of_checkout();

    let rehearsed = world.run("doctor --rehearse").ok();
    assert_has(
        &rehearsed.stdout,
        "ok    rehearsal: api: `setup`, the git hooks and the check `tests` pass",
    );
    assert_has(&rehearsed.stderr, "Running the check `tests`");
    let log = || world.read(world.in_home_of_checks("log"));
    assert_has(&log(), "setup\nbuilt\nfirst\n");
    assert_eq!((world.all_of_checkout(), world.runs()), (checkout, vec![]));
    assert_lacks(&world.run("once --dry-run").ok().stdout, hint);

    world.run("once").ok();
    assert_eq!(log().matches("built").count(), 1);
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn what_fails_only_in_the_sandbox_is_named_with_its_key() {
    let port = port_of_a_server();
    for (lines, cause) in [
        (
            &*format!("curl -fs http://localhost:{port}"),
            &*format!("localhost:{port} (to allow it, add it to `sandbox.hosts`)"),
        ),
        (
            "[[ -z ${HTTPS_PROXY:-} ]] || curl -f http://10.0.0.5",
            "add its private address 10.0.0.5 to `sandbox.hosts`",
        ),
        (
            "cat ~/fixtures/big.csv",
            "add `~/fixtures/big.csv` to `sandbox.read`",
        ),
        (
            r#"test -d "$PYTHONPATH""#,
            "add `~/fixtures` to `sandbox.read`",
        ),
        (": ${DATABASE:?}", "set `DATABASE` in the config's `env`"),
        (
            "[[ $(node --version) == v24 ]]",
            "`node` is v24 outside, and v20 inside",
        ),
        (
            "git ls-remote git@example.com:api.git",
            "ssh has no network and no keys",
        ),
    ] {
        let mut world = world("", lines);
        world.write("fixtures/big.csv", "");
        world.set("DATABASE", "test");
        if lines.contains("PYTHONPATH") {
            world.set("PYTHONPATH", &world.path("fixtures").display().to_string());
        }
        if lines.contains("node") {
            world.write("wanted", "v24");
            world.program("bin/node", "cat ~/wanted 2>/dev/null || echo v20");
        }
        let unreachable =
            "echo 'ssh: connect to host example.com port 22: Network is unreachable' >&2; exit 255";
        world.program(
            "bin/ssh",
            &format!(
                "[[ -e ~/remote.git ]] || {{ {unreachable}; }}; exec git upload-pack ~/remote.git"
            ),
        );
        let said = world.run("doctor --rehearse api").exits(1).stdout;
        assert_has(
            &said,
            "fail  rehearsal: api: the check `tests` fails only in the sandbox",
        );
        assert_has(&said, cause);
        assert_lacks(&said, "`HOME`");
    }
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_setup_or_a_hook_that_fails_only_in_the_sandbox_is_named() {
    let world_of_setup = world("setup: [sh, -c, 'cat ~/hidden']", "");
    let world_of_hook = world("", "");
    world_of_hook.program("root/api/.git/hooks/pre-commit", "cat ~/hidden");
    for (world, step) in [(world_of_setup, "`setup`"), (world_of_hook, "a git hook")] {
        world.write("hidden", "");
        let said = world.run("doctor --rehearse").exits(1).stdout;
        assert_has(&said, &format!("{step} fails only in the sandbox"));
        assert_has(&said, "add `~/hidden` to `sandbox.read`");
    }
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn the_hooks_are_not_given_a_message_that_a_forge_wrote() {
    let world = world("", "");
    world.sh(
        "git commit -q --allow-empty -m 'fix: by hand'
              GIT_COMMITTER_EMAIL=forge@example.com git commit -q --allow-empty -m 'Squashed (#1)'",
    );
    world.program("root/api/.git/hooks/commit-msg", r#"grep -q ^fix: "$1""#);
    assert_lacks(&world.run("doctor --rehearse").ok().stdout, "hook fails");
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_check_that_fails_anyway_or_that_tests_other_files_is_a_warning() {
    let world = world("", "echo it is red; false");
    world.ready("t");
    let said = world.run("doctor --rehearse").ok().stdout;
    assert_has(
        &said,
        "warn  rehearsal: api: the check `tests` fails with no sandbox too",
    );
    assert_has(&said, "it is red");

    world.program("bin/check", "true");
    let said = world.run("doctor --rehearse").ok().stdout;
    assert_has(
        &said,
        "the check `tests` still passes when the sources are broken",
    );
    assert_has(&world.run("once --dry-run").stdout, "doctor --rehearse");
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn nothing_that_a_session_has_left_in_a_cache_runs_outside() {
    let world = world(
        "caches: [target]",
        "[[ ! -e target/tool ]] || sh target/tool; [[ ! -e plant ]] || mv plant target/tool; cat ~/hidden",
    );
    world.write("hidden", "");
    world.claude(r#"echo 'touch "$REAL/escaped"' >plant; journal; result"#);
    world.program(
        "bin/check",
        &world
            .read("bin/check")
            .replace("\n[[ !", "\nmkdir -p target; [[ !"),
    );
    world.ready("t");
    world.run("once");
    assert_has(&world.all_state(), "escaped");
    world.run("doctor --rehearse").exits(1);
    assert!(!world.path("escaped").exists());
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn init_offers_it_on_a_terminal() {
    let world = World::new().with_git();
    world.sh(&format!(
        "printf 'test:\n\thead -n 1 src/lib.rs | grep -x one\n' >Makefile; git add .; git commit -qm make; rm ~/{CONFIG}"
    ));
    let mut terminal = world.in_terminal_at("root/api", "init");
    terminal.expect("Rehearse");
    terminal.press("y\n");
    assert_has(
        &terminal.exits(0),
        "rehearsal: api: the check `tests` passes",
    );
}
