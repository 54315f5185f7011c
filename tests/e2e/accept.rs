//! `task accept`: what lands, and what stays as it was.

use serde_json::json;

use crate::support::*;

/// It notes where it ran, and fails while `lines` has both A and B.
const CHECK: &str = "checks: [{ name: tests, argv: [sh, -c, \
    'pwd >>~/checked; ! { grep -q A lines && grep -q B lines; } || { echo both; exit 1; }'] }]";

#[track_caller]
fn assert_refused(world: &World, arguments: &str, reason: &str) {
    let before = world.all_of_checkout();
    let tasks = world.json("task list");
    let refusal = world.run(&format!("task accept {arguments}")).exits(1);
    assert_has(&refusal.stderr, reason);
    assert_eq!(world.all_of_checkout(), before);
    assert_eq!(world.json("task list"), tasks);
}

#[test]
fn a_change_lands_as_one_commit_of_the_persons_on_the_branch_as_it_is_now() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let world = World::for_a_night(isolation);
        let work = r"sed -i s/^1$/ONE/ lines; git mv migrations/1.sql moved; ln -s lines link
                     printf '\0\1' >$'odd \t\xff'; chmod +x src/lib.rs; summary='One.\n\n# Two.'";
        let id = world.did("'Fix the date'", work);
        world.sh("echo later >later; git add later; git commit -qm later later");
        let said = world.run(&format!("task accept {id}")).ok().stdout;

        assert_eq!(
            world.sh("git log -1 --format='%an, %cn%n%B'"),
            "Test, Test\nFix the date\n\nOne.\n\n# Two.\n\nAgent-Worker-Task: 1\n\n"
        );
        assert_eq!(world.sh("git log --format=%s HEAD~ -2"), "later\nlines\n");
        assert_eq!(
            world.sh("git show --format= --name-status"),
            "M\tlines\nA\tlink\nR100\tmigrations/1.sql\tmoved\nA\t\"odd \\t\\377\"\nM\tsrc/lib.rs\n"
        );
        assert_eq!(
            world.sh("git status --short; git diff-files; git fsck --no-dangling"),
            ""
        );
        assert_eq!(world.sh("stat -c %a lines"), world.sh("stat -c %a later"));

        let commit = world.sh("git rev-parse HEAD").trim().to_owned();
        assert_eq!(
            said,
            format!("Task 1 is accepted as {} on main.\n", &commit[..7])
        );
        let task = world.json("task show 1");
        let shown = json!([task["status"], task["resolution"], task["commit"]]);
        assert_eq!(shown, json!(["done", "accepted", commit]));
        assert_eq!(
            task["comments"][1]["text"],
            format!("Accepted as {commit} on main.")
        );

        world.run("task accept 1").ok();
        assert_eq!(world.json("task show 1"), task);
        world.run("once").ok();
        assert_eq!(
            world.sh("git worktree list | wc -l; git rev-parse HEAD"),
            format!("1\n{commit}\n")
        );
        assert!(!world.state("patches").exists());
    }
}

#[test]
fn the_persons_staged_unstaged_and_ignored_files_survive() {
    for (isolation, own_file) in [(IN_PLACE, "lines"), (IN_WORKTREES, "src/lib.rs")] {
        let world = World::for_a_night(isolation);
        world.sh(&format!(
            "echo staged >>{own_file}; git add {own_file}; echo unstaged >>{own_file}
             echo new >untracked; mkdir target; echo built >target/built"
        ));
        let own_work = "git diff --cached -U0 | grep '^[+-]'; git diff -U0 | grep '^[+-]'
                        git status --short --ignored; cat untracked target/built";
        let before = world.sh(own_work);
        let id = world.did("t", "sed -i s/^1$/ONE/ lines; echo new >new");
        world.run(&format!("task accept {id}")).ok();

        assert_eq!(world.sh(own_work), before, "{isolation}");
        assert_eq!(
            world.sh("git show --format= --numstat"),
            "1\t1\tlines\n1\t0\tnew\n"
        );
        world.sh("git gc -q --prune=now; git fsck --no-dangling");
    }
}

#[test]
fn a_conflict_lands_none_of_the_tasks_and_says_what_to_do() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("good", "echo good >good");
    world.did("bad", "sed -i s/^1$/ONE/ lines");
    world.sh("sed -i s/^1$/MINE/ lines; git commit -qam mine");
    assert_refused(
        &world,
        "1 2",
        "conflicts with main in lines. `agent-worker task release 2 --rebase`",
    );
    assert_refused(
        &world,
        "1 2",
        "To land the others: agent-worker task accept 1\n",
    );
}

#[test]
fn the_checks_run_on_the_merged_tree_unless_exactly_that_has_passed() {
    let setup = "setup: [sh, -c, 'mkdir -p target; echo >>~/set-up']";
    let world = World::for_a_night(&format!("{IN_WORKTREES}, {CHECK}, {setup}"));
    world.did("a", "sed -i s/^1$/A/ lines");
    world.did("b", "sed -i s/^30$/B/ lines");
    world.did("c", "echo c >c");
    let counts = || [world.lines("checked").len(), world.lines("set-up").len()];

    world.run("task accept 1").ok();
    assert_eq!(counts(), [3, 6]);
    assert_refused(
        &world,
        "3 2",
        "the check `tests` failed: it exited with code 1:\nboth",
    );
    assert_eq!(counts(), [6, 9]);
    assert_eq!(world.lines("checked")[5], world.lines("checked")[0]);
    world.run("task accept 3").ok();
    assert_eq!(counts(), [6, 9]);

    let said = world.run("task accept 2 --no-checks").ok().stderr;
    assert_has(&said, "were not run again");
    assert_eq!(world.sh("git log --format=%s -3"), "b\nc\na\n");
}

#[test]
fn in_place_with_no_setup_it_says_that_the_checks_were_not_run_again() {
    let world = World::for_a_night(&format!("{IN_PLACE}, {CHECK}"));
    world.sh("echo mine >untracked");
    world.did("a", "sed -i s/^1$/A/ lines");
    assert_has(
        &world.run("task accept 1").ok().stderr,
        "were not run again",
    );
    assert_eq!(world.lines("checked").len(), 1);
}

#[test]
fn it_says_that_the_checks_of_a_further_repository_were_not_run() {
    let world = World::for_a_night(&format!(
        "{IN_WORKTREES}, task: {{ add_dirs: [~/root/lib] }}, {CHECK}"
    ));
    world.sh("git clone -q . ../lib");
    world.did("both", "echo own >new; echo given >~/root/lib/new");
    assert_has(
        &world.run("task accept 1").ok().stderr,
        "The checks of lib were not run",
    );
}

#[test]
fn a_task_that_changed_nothing_leaves_no_patch() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("t", "true");
    world.run("task done 1").ok();
    world.run("once").ok();
    assert!(!world.state("worktrees/acme/1-api").exists());
    assert!(!world.state("patches/acme/1-api.patch").exists());
}

#[test]
fn the_persons_hooks_run_and_one_that_refuses_or_rewrites_changes_nothing() {
    let world = World::for_a_night(&format!("{IN_WORKTREES}, setup: [mkdir, -p, target]"));
    world.did("t", "echo new >new");
    // As husky has them: ignored, and at a path that is relative to the checkout.
    world.sh("git config core.hooksPath .hooks; echo .hooks >>.git/info/exclude");
    world.program("root/api/.hooks/pre-commit", "echo not today; exit 1");
    assert_refused(&world, "1", "not today");
    world.program(
        "root/api/.hooks/pre-commit",
        "echo formatted >new; git add new",
    );
    assert_refused(&world, "1", "-new\n+formatted");

    world.program(
        "root/api/.hooks/pre-commit",
        "test -d target && git diff --cached --name-only >~/seen && cat new >>~/seen",
    );
    world.program(
        "root/api/.hooks/commit-msg",
        r#"echo 'Change-Id: 1' >>"$1""#,
    );
    world.run("task accept 1").ok();
    assert_eq!(world.lines("seen"), ["new", "new"]);
    assert_has(&world.sh("git log -1"), "Change-Id: 1");
}

#[test]
fn the_commit_has_the_identity_and_the_signature_of_the_persons_branch() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("t", "echo new >new");
    world.program(
        "bin/gpg",
        r"cat >/dev/null; printf '\n[GNUPG:] SIG_CREATED \n' >&2
          printf -- '-----BEGIN PGP SIGNATURE-----\n\n%s\n-----END PGP SIGNATURE-----\n' ${*: -1}",
    );
    world.write(
        "work.gitconfig",
        "[user]\nname = At Work\nsigningKey = WORKKEY\n[commit]\ngpgSign\n",
    );
    world.sh("git config --global includeIf.onbranch:main.path '~/work.gitconfig'");
    world.run("task accept 1").ok();

    let commit = world.sh("git cat-file commit HEAD");
    assert_has(&commit, "committer At Work");
    assert_has(&commit, "WORKKEY");
}

#[test]
fn the_commits_that_a_session_was_allowed_to_make_are_kept_and_land() {
    let keys = "guard: { allow_git: [commit] }, setup: [touch, installed]";
    let world = World::for_a_night(&format!("{IN_WORKTREES}, {keys}"));
    let work = "echo 1 >one; git add -A; git commit -qm one --author='Session <s@example.com>'
                echo 2 >>one; git commit -qam two; echo 3 >>one";
    world.did("rest", work);
    world.run("task done 1").ok();
    world.run("once").ok();
    world.sh("echo x >later; git add .; git commit -qm later; git reflog expire --expire=now --all; git gc -q --prune=now");

    world.run("task accept 1").ok();
    assert_eq!(
        world.sh("git log -3 --format='%s by %an for %(trailers:valueonly,separator=)' --numstat | grep ."),
        "rest by Test for 1\n1\t0\tone\ntwo by Test for 1\n1\t0\tone\none by Session for 1\n1\t0\tone\n"
    );
}

#[test]
fn in_place_only_what_the_session_did_not_commit_is_left_to_land() {
    let world = World::for_a_night("guard: { allow_git: [commit] }");
    world.did(
        "rest",
        "sed -i s/^1$/ONE/ lines; git commit -qam one; sed -i s/ONE/FIRST/ lines",
    );
    world.run("task accept 1").ok();
    world.did("all", "echo x >new; git add new; git commit -qm two");
    assert_has(
        &world.run("task accept 2").ok().stdout,
        "with no new commit",
    );
    assert_eq!(
        world.sh("git log -3 --format=%s; git status --short"),
        "two\nrest\none\n"
    );
}

#[test]
fn what_setup_wrote_stays_out_though_the_session_changed_the_same_file() {
    let world = World::for_a_night(&format!(
        "{IN_WORKTREES}, setup: [sed, -i, s/^40$/SETUP/, lines]"
    ));
    world.did("apart", "sed -i s/^1$/ONE/ lines");
    world.did("on-top", "sed -i s/SETUP/MORE/ lines");
    world.run("task accept 1").ok();
    assert_eq!(world.sh("sed -n '1p;$p' lines"), "ONE\n40\n");
    world.run("task accept 2").ok();
    assert_eq!(world.sh("sed -n '1p;$p' lines"), "ONE\nMORE\n");
}

#[test]
fn it_lands_on_the_branch_that_the_task_started_from_wherever_that_is_checked_out() {
    let world = World::for_a_night(IN_WORKTREES);
    for name in ["one", "two", "three", "four"] {
        world.did(name, &format!("echo x >{name}"));
    }
    world.sh("git switch -qc other");
    world.run("task accept 1").ok();
    world.sh("git worktree add -q ~/elsewhere main");
    world.run("task accept 2 --message 'My words'").ok();
    world.run("task accept 3 --onto other").ok();
    assert_eq!(
        world.sh("git log -2 --format=%s main; git log -1 --format=%s; git status -s; cd ~/elsewhere; git status -s; cat two"),
        "My words\none\nthree\nx\n"
    );

    assert_refused(&world, "4 --onto nowhere", "has no branch nowhere");
    assert_refused(&world, "4 --onto main~1", "cannot be a branch's name");
    world.sh("cd ~/elsewhere; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~");
    assert_refused(&world, "4", "nothing has landed on main");
}

#[test]
fn a_new_branch_gets_the_change_and_the_checkout_can_be_rid_of_it() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let world = World::for_a_night(isolation);
        world.sh("echo mine >>lines; git branch taken");
        world.did("one", "sed -i s/^1$/ONE/ lines");
        world.did("two", "echo x >two");
        assert_refused(&world, "1 --branch taken", "the branch taken exists");
        let said = world.run("task accept 1 2 --branch night").ok().stdout;
        if isolation == IN_PLACE {
            world.apply_as_told(&said);
        }

        assert_eq!(world.sh("git log --format=%s main..night"), "two\none\n");
        assert_eq!(
            world.sh("git status -sb; git diff --numstat"),
            "## main\n M lines\n1\t0\tlines\n"
        );
    }
}

#[test]
fn a_task_with_no_change_is_closed_and_one_with_no_run_or_a_live_one_is_refused() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("nothing", "true");
    assert_has(&world.run("task accept 1").ok().stdout, "changed no file");
    world.queue("live", "echo x >new; hold");
    assert_refused(&world, "2", "has no work to accept");

    let once = world.start_and_hold("once");
    assert_refused(&world, "2", "is being worked on");
    assert_has(
        &world.run("task reject 2").exits(1).stderr,
        "is being worked on",
    );
    world.let_go();
    once.finish().ok();
}

#[test]
fn an_accept_during_another_tasks_run_is_no_fault_of_that_run() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let world = World::for_a_night(isolation);
        world.did("one", "echo one >one");
        world.did("two", "echo two >two");
        world.queue("live", "echo live >live; hold");
        let once = world.start_and_hold("once");
        world.run("task accept 1").ok();
        world.run("task reject 2").ok();
        world.let_go();
        once.finish().ok();

        assert_eq!(world.edits("3"), "+live");
        world.run("task accept 3").ok();
    }
}

#[test]
fn a_change_lands_in_a_fresh_clone_that_never_had_its_base() {
    let world = World::for_a_night(IN_WORKTREES);
    world.sh("echo x >unpushed; git add .; git commit -qm unpushed");
    world.did("t", "sed -i s/^1$/ONE/ lines");
    world.sh("cd ..; rm -rf api; git clone -q ~/remote.git api");
    world.run("task accept 1").ok();
    assert_eq!(
        world.sh("git log -2 --format=%s; head -1 lines; git status -s; git fsck"),
        "t\nlines\nONE\n"
    );
}

#[test]
fn each_part_lands_in_its_own_repository() {
    let world = World::for_a_night(&format!(
        "{IN_WORKTREES}, task: {{ add_dirs: [~/root/lib] }}"
    ));
    world.sh("git clone -q . ../lib");
    world.did("both", "echo own >new; echo given >~/root/lib/new");
    assert_has(&world.run("task accept 1").ok().stdout, "on main of lib");
    assert_eq!(
        world.sh("git show HEAD:new; cd ../lib; git show HEAD:new; git status -s"),
        "own\ngiven\n"
    );
}

#[test]
fn an_accept_that_the_person_has_undone_can_be_made_again() {
    for (flags, undoing) in [
        ("", "git reset -q --hard HEAD~"),
        ("--branch typo", "git branch -qD typo"),
    ] {
        let world = World::for_a_night(IN_WORKTREES);
        world.did("t", "echo new >new");
        world.run(&format!("task accept 1 {flags}")).ok();
        world.sh(undoing);
        world.run("task accept 1").ok();
        assert_eq!(
            world.sh("git log -2 --format=%s; cat new"),
            "t\nlines\nnew\n"
        );
    }
}

#[test]
fn a_change_that_holds_others_edits_lands_only_if_the_person_says_so() {
    let world = World::for_a_night(IN_PLACE);
    let id = world.did("first", "sed -i s/^1$/ONE/ lines");
    world.did("second", "sed -i s/^2$/OTHER/ lines");
    world.reworked(&id, "", "sed -i s/^ONE$/AGAIN/ lines");
    assert_eq!(world.json("review")[0]["flags"], json!(["mixed"]));
    assert_refused(&world, "1", "also holds others' edits to lines");
    world.run("task accept 1 --mixed").ok();
}

#[test]
fn a_task_in_a_submodule_lands_on_the_submodules_branch() {
    let world = World::for_a_night(IN_PLACE);
    world.sh("git -c protocol.file.allow=always submodule add -q ~/remote.git inner; git commit -qm inner");
    world.script("1", "echo new >new");
    world.run("task add t --workplace api/inner --ready").ok();
    world.run("once").ok();
    world.run("task accept 1").ok();
    assert_eq!(
        world.sh("cd inner; git show main:new; git status --short"),
        "new\n"
    );
}

#[test]
fn a_check_that_fails_at_an_accept_shows_no_token() {
    let mut world = World::for_a_night(&format!(
        "{IN_WORKTREES}, checks: [{{ name: tests, argv: [leak] }}]"
    ));
    world.set("CLAUDE_CODE_OAUTH_TOKEN", "made-up-login-token");
    world.program(
        "bin/leak",
        r#"echo "has $CLAUDE_CODE_OAUTH_TOKEN"; test ! -e later"#,
    );
    world.did("t", "touch new");
    world.sh("touch later; git add later; git commit -qm later");
    assert_has(
        &world.run("task accept 1").exits(1).stderr,
        "has [redacted]",
    );
}

mod needs_lfs {
    use super::*;

    #[test]
    #[ignore = "needs Git LFS: run scripts/test.sh"]
    fn a_large_file_outlives_git_lfs_prune() {
        let world = World::for_a_night(IN_WORKTREES);
        world.sh("git lfs install; git lfs track '*.bin'; git add .; git commit -qm lfs");
        world.did("t", "echo payload >large.bin");
        world.run("task done 1").ok();
        world.run("once").ok();
        assert_eq!(
            world.sh("git lfs prune >/dev/null; find .git/lfs/objects -type f"),
            ""
        );

        world.run("task accept 1").ok();
        assert_eq!(world.sh("cat large.bin; git status -s"), "payload\n");
        assert_has(&world.sh("git show HEAD:large.bin"), "oid sha256:");
    }
}

mod slow {
    use super::*;

    #[test]
    fn a_file_of_the_persons_that_would_be_overwritten_changes_nothing() {
        for own_work in [
            "echo mine >>lines",
            "echo mine >>lines; git add lines; git restore -s HEAD lines",
            "rm lines",
            "git update-index --assume-unchanged lines; echo mine >>lines",
            "echo new >>.git/info/exclude; echo mine >new",
            "echo new >>.git/info/exclude; mkdir new; echo mine >new/file",
            "echo folder >>.git/info/exclude; echo mine >folder",
        ] {
            let world = World::for_a_night(IN_WORKTREES);
            world.did(
                "t",
                "sed -i s/^1$/ONE/ lines; mkdir folder; echo x | tee new folder/file",
            );
            world.sh(own_work);
            assert_refused(&world, "1", "nothing has landed on main");
        }
    }
}
