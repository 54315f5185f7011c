//! In place, a session edits its owner's files, and the worker never does.

use crate::support::*;

/// Each file with its inode and the time of its last change, which any write alters.
fn files(world: &World) -> String {
    world.sh("find . -name .git -prune -o -type f -printf '%p %i %C@\n' | sort")
}

#[test]
fn a_config_with_no_isolation_means_worktrees() {
    let world = World::new().with_scripts();
    let org = World::org("sandbox: { enabled: false }");
    world.write(CONFIG, format!("constellation_root: ~/root\n{org}"));
    let id = world.did("t", "echo new >new");
    assert_eq!(world.sh("git status --short"), "");
    assert_eq!(world.edits(&id), "+new");
}

#[test]
fn reject_writes_no_file_and_prints_the_command_that_takes_the_change_out() {
    let world = World::for_a_night(IN_PLACE);
    world.sh("sed -i '1i before' lines");
    world.did(
        "t",
        r"sed -i s/^20$/its/ lines; printf '\0' >binary; rm migrations/1.sql",
    );
    world.sh("sed -i s/^22$/after/ lines");
    let before = files(&world);

    let said = world.run("task reject 1").ok().stdout;
    assert_eq!(files(&world), before);
    world.apply_as_told(&said);
    assert_eq!(
        world.sh("git status --short; git diff -U0 | grep '^[-+][a-z0-9]'"),
        " M lines\n+before\n-22\n+after\n"
    );
    assert_lacks(&world.run("task reject 1").ok().stdout, "apply");
}

#[test]
fn accept_commits_only_the_tasks_edits_and_writes_no_file_wherever_they_land() {
    let world = World::for_a_night(IN_PLACE);
    world.sh("sed -i '1i mine' lines");
    world.did("one", "echo one >>lines");
    world.did("two", "echo two >two");
    let before = files(&world);

    assert_lacks(&world.run("task accept 1").ok().stdout, "apply");
    let said = world.run("task accept 2 --branch other").ok().stdout;
    assert_eq!(files(&world), before);
    assert_lacks(&world.sh("git log -p other"), "mine");
    world.apply_as_told(&said);
    assert_eq!(world.sh("git status --short"), " M lines\n");
}

#[test]
fn rebase_and_fresh_are_refused_with_the_reason() {
    let world = World::for_a_night(IN_PLACE);
    world.did("t", "echo new >new");
    for flag in ["--rebase", "--fresh"] {
        let said = world.run(&format!("task release 1 {flag}")).exits(1).stderr;
        assert_has(&said, "never writes");
        assert_eq!(world.stage("1"), "review");
    }
}

#[test]
fn work_that_was_stashed_is_not_written_back_and_no_session_runs_without_it() {
    for (id, release) in [
        ("1", "task release 1"),
        ("2", "task add upper --on 1 --workplace api --ready"),
    ] {
        let world = World::for_a_night(IN_PLACE);
        world.did("t", "sed -i s/^1$/ONE/ lines; echo new >new");
        world.sh("git stash -q; sed -i s/^30$/MINE/ lines");
        let before = files(&world);
        assert_has(
            &world.run("task accept 1").exits(1).stderr,
            "your own version of lines",
        );
        world.run(release).ok();

        let said = world.run("once").exits(1).stderr;
        assert_has(&said, "the work of task 1 is not among the files at lines");
        assert_eq!((files(&world), world.calls().len()), (before, 1));
        world.apply_as_told(&said);
        world.reworked(id, "", "true");
        assert_eq!(world.sh("grep '[A-Z]' lines"), "ONE\nMINE\n");
        assert_eq!(world.edits("1"), "-1 +ONE +new");
    }
}

#[test]
fn a_task_builds_on_one_that_has_undone_the_work_below_it() {
    let world = World::for_a_night(IN_PLACE);
    world.did("one", "echo one >one");
    world.did("two --on 1", "mv one two");
    world.did("three --on 2", "cp two three");
    world.run("task accept 1 2 3").ok();
    assert_eq!(world.sh("git status --short; cat three"), "one\n");
}

#[test]
fn lines_that_a_later_edit_touches_are_named_and_the_rest_can_be_taken_out() {
    let world = World::for_a_night(IN_PLACE);
    world.did("t", "echo its >>lines; echo new >new");
    world.sh("echo mine >>lines");
    let said = world.run("task reject 1").ok().stdout;
    assert_has(&said, "In lines, later edits");
    world.apply_as_told(&said);
    assert_eq!(
        world.sh("git status --short; tail -2 lines"),
        " M lines\nits\nmine\n"
    );
}

#[test]
fn a_task_that_moves_into_a_worktree_says_how_to_take_its_first_edits_out() {
    let world = World::for_a_night(IN_PLACE);
    world.did("t", "echo one >>lines");
    world.set_org(IN_WORKTREES);
    world.script("1", "echo two >>lines");
    world.apply_as_told(&world.run("task release 1").ok().stdout);
    world.run("once").ok();
    world.run("task accept 1").ok();
    assert_eq!(world.sh("git status --short; tail -2 lines"), "one\ntwo\n");
}
