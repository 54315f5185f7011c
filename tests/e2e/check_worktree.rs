//! The worktree in which checks and git hooks run, and which no session writes.

use serde_json::json;

use crate::support::*;

const CHECK: &str = "checks: [{ name: tests, argv: [check] }]";

fn world(keys: &str, check: &str) -> World {
    let world = World::for_a_night(&format!("{IN_WORKTREES}, {CHECK}, {keys}"));
    world.program("bin/check", check);
    world
}

fn verdict(world: &World) -> String {
    text(&world.json("review")[0]["verdict"]).to_owned()
}

#[test]
fn a_failed_check_is_summed_up_by_its_error_and_not_by_a_frame_of_its_stack() {
    let world = World::for_a_night("checks: [{ name: c, argv: [check] }], repair_rounds: 0");
    world.program(
        "bin/check",
        r"printf 'Error: no such name\n    at it.js:1\n'; false",
    );
    world.queue("t", "echo new >new");
    world.run("once").exits(3);
    assert_has(
        &world.run("status").ok().stdout,
        "code 1: Error: no such name",
    );
}

#[test]
fn a_check_finds_the_revision_as_a_commit_and_nothing_that_was_left_before() {
    let check = "{ pwd; git status --short --ignored; git describe --tags --abbrev=0; git log --format=%s -2 | tail -1; cat src/lib.rs; } >~/seen
        stat -c %y lines >>~/times; mkdir -p target locked/in; echo >>target/uses; touch locked/in/file litter src/.git
        echo spoilt >src/lib.rs; chmod a-w locked/in src; git tag left";
    let world = world("caches: [target]", check);
    world.sh("git tag v1; echo '*.log' >>.gitignore; git commit -qam ignore");
    world.did("one", "touch one session.log");
    let first = world.lines("seen");
    assert_eq!(first[1..], ["v1", "ignore", "one", "two"]);
    assert_eq!(world.json("review")[0]["edits"], json!(null));

    world.did("two", "touch two");
    assert_eq!(
        world.lines("seen"),
        [&first[0], "!! target/", "v1", "ignore", "one", "two"]
    );
    let times = world.lines("times");
    assert_eq!(
        times[0], times[1],
        "a file that both trees have is not written again"
    );
    assert_eq!(world.sh("git tag; git worktree list | wc -l"), "v1\n3\n");
}

#[test]
fn a_check_that_passes_when_it_is_run_again_is_flaky_and_costs_no_repair() {
    let world = world("", "[[ -e ~/failed ]] || { touch ~/failed; exit 1; }");
    world.did("t", "touch new");
    let run = world.only_run();
    assert_eq!(
        json!([run["flags"], run["repairs"], run["checks"][0]["flaky"]]),
        json!([[], 0, true])
    );
    assert_has(&verdict(&world), "tests passed; flaky: it failed at first");
}

/// A check with the tests `a` and `b`. Each line of `luck` names those that fail in one run, and in capitals those
/// that skip themselves.
const BY_LUCK: &str = r#"luck=$(sed -n 1p ~/luck); sed -i 1d ~/luck; echo 'running 2 tests'
    for test in a b; do
        case $luck in *$test*) result=FAILED ;; *${test^}*) result=ignored ;; *) result=ok ;; esac
        echo "test $test ... $result"
    done
    [[ $luck != *[ab]* ]]"#;

#[test]
fn a_check_is_run_again_for_as_long_as_no_test_has_failed_every_time() {
    for (luck, flags) in [
        ("a\nb\nab\n", json!([])),
        ("a\nab\n", json!(["check_failed"])),
        ("a\nb\na\nb\na\n", json!(["check_failed"])),
    ] {
        let world = world("repair_rounds: 0", BY_LUCK);
        world.write("luck", luck);
        world.did("t", "touch new");
        assert_eq!(world.only_run()["flags"], flags, "{luck}");
    }
}

#[test]
fn an_old_test_that_fails_by_chance_without_the_change_proves_nothing() {
    let only_code = "touch new";
    // This one is run on the revision, with the old tests, on the start, and with the new tests alone.
    let with_a_test = "touch new; mkdir tests; echo true >tests/b";
    for (work, luck, proof) in [
        (only_code, "\na\n", ""),
        (only_code, "\nab\nb\n", "b fails without the change"),
        (only_code, "\nb\nab\n", "b fails without the change"),
        (only_code, "a\n\nab\nab\n", "b fails without the change"),
        (with_a_test, "\n\n\na\n", ""),
        (with_a_test, "\n\n\nab\nb\n", "b fails without the change"),
    ] {
        let world = world("", BY_LUCK);
        world.write("luck", luck);
        world.did("t", work);
        let verdict = verdict(&world);
        let mut phrases = verdict.split("; ");
        let claim = phrases.find(|phrase| phrase.ends_with(" the change"));
        assert_eq!(claim.unwrap_or_default(), proof, "{luck:?}: {verdict}");
    }
}

#[test]
fn a_test_that_now_skips_itself_on_a_remembered_start_too_was_not_dropped() {
    let only_code = "touch new";
    let only_a_test = "mkdir tests; echo true >tests/c";
    let dropped = "tests passed, but 1 that ran before no longer does: b";
    for (work, luck, expected) in [
        (only_code, "B\n\n", dropped),
        (only_code, "B\nB\n", "1 test passed"),
        (only_code, "B\naB\nB\n", "1 test passed"),
        (only_a_test, "B\nB\n", "1 test passed"),
    ] {
        let world = world("", BY_LUCK);
        world.write("luck", "");
        world.did("first", "touch first");
        world.run("task reject 1").ok();
        world.write("luck", luck);
        world.did("second", work);
        assert_eq!(verdict(&world), expected, "{luck:?}");
    }
}

#[test]
fn a_check_that_needs_an_earlier_ones_build_has_it_in_its_trials() {
    let build = "{ name: build, argv: [touch, built] }";
    let tests = "{ name: tests, argv: [test, -e, built], tests: [tests/] }";
    let world = World::for_a_night(&format!("{IN_WORKTREES}, checks: [{build}, {tests}]"));
    world.did("t", "touch new; mkdir tests; echo true >tests/new");
    assert_has(
        &verdict(&world),
        "the new test passes without the change too",
    );
}

#[test]
fn a_check_that_needs_its_own_leftovers_to_pass_is_not_flaky() {
    let world = world(
        "repair_rounds: 0",
        "[[ ! -e new || -e made ]] || { touch made; exit 1; }",
    );
    world.did("t", "touch new");
    assert_eq!(world.only_run()["flags"], json!(["check_failed"]));
}

#[test]
fn a_failure_of_the_base_is_not_remembered_for_other_tasks() {
    let world = world("repair_rounds: 0", "[[ ! -e ~/outage && ! -e broken ]]");
    world.write("outage", "");
    world.did("innocent", "touch new");
    assert_eq!(world.runs()[0]["checks"][0]["failed_before"], true);
    world.sh("rm ~/outage");
    world.did("guilty", "touch broken");
    assert_eq!(world.runs()[0]["checks"][0]["failed_before"], false);
}

#[test]
fn setup_hooks_and_checks_are_told_that_nobody_is_watching() {
    let world = world("setup: [check]", "echo ${CI:-unset} >>~/told");
    world.program("root/api/.git/hooks/pre-commit", "check");
    world.did("t", "touch new");
    world.run("task accept 1").ok();
    assert_eq!(world.lines("told"), ["true"; 7]);
}

#[test]
fn a_missing_program_is_unjudged_in_a_run_and_in_an_accept() {
    let world = world("", "exit 127");
    world.did("t", "touch new");
    assert_eq!(world.only_run()["flags"], json!(["unjudged"]));
    let refusal = world.run("task accept 1").exits(1).stderr;
    assert_has(&refusal, "the check `tests` could not be judged");
    assert_lacks(&refusal, "task release");
}

#[test]
fn a_setup_that_the_change_broke_is_repaired_as_a_check_is() {
    let world = world("setup: [sh, -c, '! grep BAD lines']", "true");
    world.claude("if is_resumed; then sed -i /BAD/d lines; else echo BAD >>lines; fi; touch new; journal; result");
    world.did("t", "");
    let run = world.only_run();
    assert_eq!(json!([run["flags"], run["repairs"]]), json!([[], 1]));
    assert_has(&world.calls()[1].prompt, "`setup`");
}

#[test]
fn an_accept_builds_in_a_spare_worktree_while_the_night_has_the_other() {
    let check = "pwd >>~/places; mkdir -p target; touch target/built
        [[ ! -e slow ]] || { touch ~/held; until [[ -e ~/go ]]; do sleep 0.02; done; }";
    let world = world("caches: [target]", check);
    world.did("one", "mkdir target; touch one target/built");
    world.sh("touch later; git add later; git commit -qm later");
    world.queue("slow", "touch slow");
    let once = world.start_and_hold("once");
    world.run("task accept 1").ok();
    world.let_go();
    once.finish().ok();

    let places = world.lines("places");
    assert!(
        places[0] == places[1] && places[1] != places[2],
        "{places:?}"
    );
    let files = files_in(&world.state(""));
    assert_eq!(
        files
            .iter()
            .filter(|path| path.ends_with("target/built"))
            .count(),
        2
    );
}

#[test]
fn a_check_ends_with_the_accept_that_started_it() {
    let world = world(
        "",
        "[[ ! -e later ]] || { echo $$ >~/pid; exec sleep 600; }",
    );
    world.did("t", "touch new");
    world.sh("touch later; git add later; git commit -qm later");
    let accept = world.start("task accept 1");
    let pid = world.pid_in("pid");
    drop(accept);
    wait_until("the check has ended", || {
        !std::path::Path::new(&format!("/proc/{pid}")).exists()
    });
}

#[test]
fn task_check_gives_an_amended_revision_its_verdict() {
    let world = world("", "echo >>~/checked; ! grep BAD lines");
    world.did("t", "touch new");
    world.sh_in_task("1", "echo BAD >>lines");
    world.run("task amend 1").ok();
    let said = world.run("task check 1").exits(1);
    assert_has(&said.stdout, "tests failed, and passed before the change");
    assert_has(&said.stderr, "BAD");
    assert_eq!(
        world.json("review")[0]["flags"],
        json!(["amended", "check_failed"])
    );

    world.sh_in_task("1", "sed -i s/BAD/good/ lines");
    world.run("task amend 1").ok();
    assert_eq!(verdict(&world), "amended by hand; no check ran");
    world.program(
        "root/api/.git/hooks/commit-msg",
        "echo not like that; exit 1",
    );
    assert_has(&world.run("task check 1").exits(1).stderr, "not like that");
    world.sh("rm .git/hooks/commit-msg");
    world.run("task check 1").ok();
    assert_has(&verdict(&world), "amended by hand; tests passed");

    let runs = world.lines("checked").len();
    world.run("task accept 1").ok();
    assert_eq!(world.lines("checked").len(), runs);
}

#[test]
fn a_tool_that_keeps_an_environment_for_each_folder_keeps_it_in_that_folder() {
    let poetry = r#"if [[ ${POETRY_VIRTUALENVS_IN_PROJECT:-} == true ]]; then venv=.venv; else venv=~/venvs/$(pwd | md5sum); fi
        mkdir -p "$venv"; touch "$venv/pyvenv.cfg"; echo '*' >"$venv/.gitignore""#;
    let world = world("setup: [check]", poetry);
    for id in ["1", "2", "3"] {
        world.did("t", &format!("touch {id}"));
        world.run(&format!("task accept {id}")).ok();
    }
    world.run("once").ok();
    let files = files_in(&world.path(""));
    assert_eq!(
        files
            .iter()
            .filter(|path| path.ends_with("pyvenv.cfg"))
            .count(),
        1
    );
}

mod needs_bubblewrap {
    use super::*;

    fn sandboxed(keys: &str) -> World {
        World::with_sandbox(
            true,
            "",
            &format!("{IN_WORKTREES}, repair_rounds: 0, {keys}"),
        )
    }

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn what_a_session_installs_in_its_home_is_not_in_the_checks() {
        let world = sandboxed("checks: [{ name: tests, argv: [python3, app.py] }]");
        world.sh("touch app.py; git add .; git commit -qm app");
        world.claude(
            r#"site=$(python3 -m site --user-site); mkdir -p "$site"; touch "$site/extra.py"
               echo 'import extra' >app.py; python3 app.py && journal && result"#,
        );
        world.ready("t");
        world.run("once");
        assert_eq!(world.only_run()["flags"], json!(["check_failed"]));
    }

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn a_hook_runs_nothing_of_a_sessions_outside_and_the_commit_is_signed_outside() {
        let world = sandboxed("caches: [node_modules], setup: [mkdir, -p, node_modules]");
        // As husky has them, and with a stash as lint-staged makes one.
        world.program(
            "root/api/.husky/_/pre-commit",
            r#"sh -e "$(dirname "$0")/../pre-commit""#,
        );
        world.write(
            "root/api/.husky/pre-commit",
            "for tool in node_modules/tool tool; do sh $tool || true; done; git stash store $(git stash create)",
        );
        world.program(
            "root/api/.husky/_/commit-msg",
            r#"echo "Hooked-in: $HOME" >>"$1""#,
        );
        world.program("root/api/.husky/_/reference-transaction", "sh tool || true");
        world.program(
            "bin/gpg",
            r"cat >/dev/null; printf '\n[GNUPG:] SIG_CREATED \n' >&2
              printf -- '-----BEGIN PGP SIGNATURE-----\n\n%s\n-----END PGP SIGNATURE-----\n' $(cat ~/key)",
        );
        world.write("key", "OWNERSKEY");
        world.sh(
            "echo node_modules >>.gitignore; git add .; git commit -qm husky
            git config core.hooksPath .husky/_; git config commit.gpgSign true",
        );
        for tool in ["node_modules/tool", "tool"] {
            world.claude(&format!(
                r#"echo "touch \"$REAL/escaped\"" >{tool}; touch new; journal; result"#
            ));
            world.ready("t");
            world.run("once").ok();
        }
        world.run("task reject 1").ok();
        world.run("task accept 2").ok();

        assert!(!world.path("escaped").exists());
        let commit = world.sh("git cat-file commit HEAD; git stash list");
        assert_has(&commit, "OWNERSKEY");
        assert!(
            commit.ends_with("Agent-Worker-Task: 2\nHooked-in: /sandbox/home\n"),
            "{commit}"
        );
    }
}
