//! The person's git hooks: the trial commit at night, and what is left for the accept.

use serde_json::json;

use crate::support::*;

const CONVENTIONAL: &str =
    r#"head -1 "$1" | grep -q '^feat: ' || { echo 'subject needs a type'; exit 1; }"#;
/// As lint-staged does, it stages what it has fixed.
const STAGES: &str = "git diff --cached --name-only | xargs sed -i 's/ *$//'; git add -u";
/// As pre-commit does, it fails once it has fixed a file.
const FAILS: &str = "git diff --cached --name-only | xargs sed -i 's/ *$//'; git diff --quiet";
/// It numbers the lines that start with `#`, and so has work again whenever two changes are merged.
const NUMBERS: &str = r##"awk '/^#/ { $0 = "#" ++n } 1' lines >new; mv new lines; git add lines"##;

fn with_hook(keys: &str, name: &str, lines: &str) -> World {
    let world = World::for_a_night(keys);
    world.program(&format!("root/api/.git/hooks/{name}"), lines);
    world
}

fn flags(world: &World) -> serde_json::Value {
    world.json("review")[0]["flags"].clone()
}

#[test]
fn a_refused_message_goes_back_to_the_session_and_has_passed_by_the_morning() {
    for isolation in [IN_WORKTREES, IN_PLACE] {
        let world = with_hook(isolation, "commit-msg", CONVENTIONAL);
        world.claude(
            r#"if is_resumed; then tool journal '{"summary":"s","commit_message":"feat: new"}'
            else echo new >new; journal; fi; result"#,
        );
        world.did("t", "");
        assert_has(&world.calls()[1].prompt, "subject needs a type");
        assert_eq!(flags(&world), json!([]));
        world.run("task accept 1").ok();
        assert_eq!(world.sh("git log -1 --format=%s"), "feat: new\n");
    }
}

#[test]
fn what_remains_is_flagged_until_a_message_passes() {
    let world = with_hook(
        &format!("{IN_WORKTREES}, repair_rounds: 0"),
        "commit-msg",
        CONVENTIONAL,
    );
    world.did("t", "echo new >new");
    assert_eq!(flags(&world), json!(["hook_failed"]));
    assert_lacks(&world.run("review").ok().stdout, "task accept");
    assert_has(&world.run("status").stdout, "subject needs a type");
    assert_has(
        &world.run("task logs 1").ok().stdout,
        "subject needs a type",
    );

    world.run("task amend 1 --message 'No type'").exits(1);
    assert_eq!(flags(&world), json!(["hook_failed"]));
    world.run("task amend 1 --message 'feat: new'").ok();
    assert_eq!(flags(&world), json!([]));
    assert_eq!(world.json("status")["attention"], json!([]));
    world.run("task accept 1").ok();
}

fn assert_formatting_is_reviewed(world: &World) {
    world.did("t", "echo 'new  ' >new");
    assert_eq!(world.edits("1"), "+new");
    assert_eq!(world.sh_in_task("1", "cat new"), "new\n");
    let listed = &world.json("review")[0];
    assert_eq!(
        (&listed["flags"], &listed["edits"]),
        (&json!([]), &json!(null))
    );
    assert_eq!(listed["checks"][0]["result"], "passed");
    assert_eq!(listed["checks"][0]["revision"], listed["revision"]);
    assert_eq!(world.only_run()["repairs"], 0);
    assert_has(&world.receipt(), "the git hooks changed new");
    world.run("task accept 1").ok();
    assert_eq!(world.sh("git show HEAD:new"), "new\n");
}

const FORMATTED: &str =
    "isolation: worktree, checks: [{ name: tests, argv: [grep, -x, new, new] }]";

#[test]
fn a_formatters_edits_are_in_the_revision_that_is_checked_and_cost_no_session() {
    for formatter in [STAGES, FAILS] {
        assert_formatting_is_reviewed(&with_hook(FORMATTED, "pre-commit", formatter));
    }
}

#[test]
fn no_formatter_gets_to_hide_the_markers_of_a_conflict() {
    let world = with_hook(
        IN_WORKTREES,
        "pre-commit",
        "sed -i 's/^[<=>]/ &/' lines; git add -u",
    );
    world.did("t", "echo task >>lines");
    world.sh("echo mine >>lines; git commit -qam mine");
    world.reworked("1", "--rebase", "");
    assert_eq!(flags(&world), json!(["conflicts_left"]));
}

#[test]
fn a_hooks_edits_are_judged_by_the_guard() {
    let rule = "guard: { rules: [{ name: frozen, immutable: 'migrations/**' }] }";
    let hook = "echo new >migrations/1.sql; git add -u";
    let world = with_hook(&format!("{IN_WORKTREES}, {rule}"), "pre-commit", hook);
    world.did("t", "echo new >new");
    assert_eq!(flags(&world), json!(["boundary_crossed"]));
}

#[test]
fn in_place_the_session_is_asked_for_a_formatters_edits_and_the_worker_writes_none() {
    let world = with_hook(IN_PLACE, "pre-commit", STAGES);
    world.claude("echo 'new  ' >new; journal; result");
    world.did("t", "");
    assert_has(&world.calls()[1].prompt, "-new  \n+new");
    assert_eq!(flags(&world), json!(["hook_failed"]));
    world.run("task accept 1 --formatted").exits(1);
    assert_eq!(world.read("root/api/new"), "new  \n");
}

#[test]
fn what_the_hooks_change_in_the_merged_files_is_shown_and_asked_about_and_checked() {
    let check = "checks: [{ name: tests, argv: [sh, -c, 'grep ^# lines | xargs >>~/checked'] }]";
    for is_on_a_terminal in [false, true] {
        let world = with_hook(&format!("{IN_WORKTREES}, {check}"), "pre-commit", NUMBERS);
        world.did("one", "sed -i '5i #' lines");
        world.did("two", "sed -i '30i #' lines");
        world.did("three", "echo three >>lines");
        let before = world.all_of_checkout();
        if is_on_a_terminal {
            for (key, code) in [("n", 1), ("y", 0)] {
                assert_eq!(world.all_of_checkout(), before);
                let mut terminal = world.in_terminal("task accept 1 2 3");
                assert_has(&terminal.expect("[n]o? "), "+#2");
                terminal.press(key);
                terminal.exits(code);
            }
        } else {
            assert_has(&world.run("task accept 1 2 3").exits(1).stderr, "-#1\n+#2");
            assert_eq!(world.all_of_checkout(), before);
            world.run("task accept 1 2 3 --formatted").ok();
        }
        assert_eq!(
            world.sh("grep '[#e]' lines; git status --short"),
            "#1\n#2\nthree\n"
        );
        assert!(
            world
                .lines("checked")
                .ends_with(&["#1 #2".to_owned(), "#1 #2".to_owned()])
        );
    }
}

#[test]
fn a_sessions_commits_stay_apart_unless_the_hooks_refuse_one() {
    for (subject, landed) in [
        ("feat: own", "feat: rest\nfeat: own\n"),
        ("wip", "feat: rest\n"),
    ] {
        let keys = format!("{IN_WORKTREES}, guard: {{ allow_git: [commit] }}");
        let world = with_hook(&keys, "commit-msg", CONVENTIONAL);
        world.did(
            "t",
            &format!("touch a b; git add a; git commit -qnm '{subject}'; message='feat: rest'"),
        );
        assert_eq!(flags(&world), json!([]));
        assert_has(
            &world.run("task show 1").ok().stdout,
            &format!("keep their messages: {subject}."),
        );
        world.run("task accept 1").ok();
        assert_eq!(world.sh("git log --format=%s origin/main.."), landed);
    }
}

#[test]
fn a_daemon_with_no_git_identity_still_runs_the_hooks() {
    let world = with_hook(IN_WORKTREES, "pre-commit", "touch ~/hooked");
    world.sh(
        "git config --global --remove-section user; git config --global user.useConfigOnly true",
    );
    world.did("t", "echo new >new");
    assert_eq!(flags(&world), json!([]));
    assert!(world.path("hooked").exists());
}

mod needs_bubblewrap {
    use super::*;

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn a_formatter_works_in_the_sandbox() {
        for formatter in [STAGES, FAILS] {
            let world = World::with_sandbox(true, "", FORMATTED);
            world.claude("echo 'new  ' >new; journal; result");
            world.program("root/api/.git/hooks/pre-commit", formatter);
            assert_formatting_is_reviewed(&world);
        }
    }
}

mod needs_newgit {
    use super::*;

    #[test]
    #[ignore = "needs a git that has hooks in its config: run scripts/test.sh"]
    fn a_hook_in_gits_config_runs_as_any_other() {
        let world = World::for_a_night(FORMATTED);
        let git = std::env::var("TEST_NEW_GIT").unwrap();
        std::os::unix::fs::symlink(git, world.path("bin/git")).unwrap();
        world.program("bin/format", FAILS);
        world.sh("git config hook.format.event pre-commit; git config hook.format.command format");
        assert_formatting_is_reviewed(&world);
    }
}
