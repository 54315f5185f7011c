//! Tasks that follow one another.

use serde_json::{Value, json};

use crate::support::*;

/// Three tasks, each on the one before, have each added a line to `notes`.
fn stack(isolation: &str) -> World {
    let world = World::for_a_night(isolation);
    world.queue("one", "echo one >>notes");
    world.queue(
        "two --on 1",
        "echo two >>notes; git status --short >~/status; git diff >~/diff",
    );
    world.queue("three --on 2", "echo three >>notes");
    let daemon = world.daemon();
    world.wait_for_stage("3", "review");
    daemon.stop().ok();
    world
}

fn column(world: &World, key: &str) -> Value {
    world
        .json("review")
        .as_array()
        .unwrap()
        .iter()
        .map(|task| task[key].clone())
        .collect()
}

#[test]
fn a_stack_grows_in_one_night_and_lands_in_its_order() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let world = stack(isolation);
        assert_eq!(
            ["1", "2", "3"].map(|id| world.edits(id)),
            ["+one", "+two", "+three"]
        );
        assert_has(&world.calls()[2].prompt, "the work of task 1, 2");
        assert_has(
            &world.receipt(),
            "with the change of task 1, 2\nMerges: yes",
        );
        assert_eq!(world.json("task show 3")["on"], "2");
        assert_eq!(column(&world, "mergeable"), json!([true, true, true]));

        let refusal = world.run("task accept 3 1").exits(1).stderr;
        assert_has(&refusal, "it builds on task 2, whose change has not landed");
        world.sh("echo x >later; git add later; git commit -qm later later");
        world.run("task accept 3 1 2").ok();
        assert_eq!(
            world.sh("git log -4 --format=%s; git status --short; cat notes"),
            "three\ntwo\none\nlater\none\ntwo\nthree\n"
        );
    }
}

#[test]
fn a_session_sees_only_its_own_work_and_no_ref_has_moved() {
    let world = stack(IN_WORKTREES);
    assert_eq!(world.lines("status"), [" M notes"]);
    assert_has(&world.read("diff"), " one\n+two\n");
    assert_eq!(
        world.sh("git log --branches --tags --remotes --format=%s"),
        "lines\nfirst\n"
    );
    world.sh("git gc -q --prune=now; git fsck --no-dangling");
}

#[test]
fn nothing_is_built_on_a_failure_a_failed_check_or_a_question() {
    for (work, reason) in [
        ("work; exit 9", "whose run ended as failed"),
        ("touch broken", "which has failed a check"),
        (
            r#"tool journal '{"summary":"x","needs_human":"Why?"}'; result; exit"#,
            "which has an open question",
        ),
    ] {
        let check = "repair_rounds: 0, checks: [{ name: tests, argv: [test, '!', -e, broken] }]";
        let world = World::for_a_night(&format!("{IN_WORKTREES}, {check}"));
        world.did("one", work);
        world.queue("two --on 1", "true");
        world.run("once").ok();
        assert_has(&world.run("why 2").ok().stdout, reason);

        world.reworked("1", "", "rm -f broken");
        world.run("once").ok();
        assert_eq!(world.stage("2"), "review");
    }
}

#[test]
fn rework_below_makes_those_above_stale_until_they_are_rebased() {
    let world = stack(IN_WORKTREES);
    world.reworked("1", "", "echo more >more");
    assert_eq!(column(&world, "flags"), json!([[], ["stale"], ["stale"]]));

    for id in ["2", "3"] {
        world.script(id, "cat more >>~/found");
    }
    world.run("task release 3 2 --rebase").ok();
    world.run("once").ok();
    world.run("once").ok();
    assert_eq!(world.lines("found"), ["more", "more"]);
    assert_eq!(column(&world, "flags"), json!([[], [], []]));
    assert_eq!(world.edits("3"), "+three");
    world.run("task accept 1 2 3").ok();
}

#[test]
fn the_commands_that_are_suggested_for_a_task_on_two_others_work() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("one", "echo one >one");
    world.did("two", "echo two >two");
    world.run("task done 2").ok();
    world.did("three --on 1 --after 2", "echo three >three");
    assert_has(&world.run("review").ok().stdout, "task accept 1\n");
    let refusal = world.run("task accept 1 3").exits(1).stderr;
    assert_eq!(world.follow_advice(&refusal), ["task accept 1 2 3"]);
}

#[test]
fn a_task_does_not_start_without_a_change_that_cannot_be_laid_below_it() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("one", "sed -i s/^1$/ONE/ lines");
    world.run("task done 1").ok();
    world.sh("sed -i s/^1$/MINE/ lines; git commit -qam mine");
    world.did("two --after 1", "true");
    assert_eq!(world.calls().len(), 1);
    assert_has(&world.receipt(), "task release 1 --rebase");
}

#[test]
fn a_change_that_was_landed_by_hand_and_touched_up_counts_as_landed() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("one", r"printf '%s\n' a b tpyo >>lines");
    world.sh(r"printf '%s\n' a b typo >>lines; git commit -qam 'by hand'");
    world.run("task done 1").ok();
    world.did("two --after 1", "tail -1 lines >two");
    assert_eq!(world.edits("2"), "+typo");
    assert_has(&world.receipt(), "task 1 is taken to have landed by hand");
    world.run("task accept 2").ok();
}

#[test]
fn a_stack_stays_on_its_branch_and_grows_though_that_has_moved_against_it() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("one", "sed -i s/^1$/ONE/ lines");
    world.sh("sed -i s/^1$/MINE/ lines; git commit -qam mine; git switch -qc other");
    world.did("two --on 1", "head -1 lines >two");
    assert_eq!(world.edits("2"), "+ONE");
    assert_has(&world.receipt(), "Base: main at");
    assert_eq!(column(&world, "mergeable"), json!([false, false]));
}

#[test]
fn nothing_lands_or_starts_above_a_rejected_task() {
    let world = stack(IN_WORKTREES);
    world.queue("four --on 3", "true");
    world.run("task reject 1").ok();
    assert_has(&world.run("task accept 2").exits(1).stderr, "was rejected");
    assert_eq!(column(&world, "flags"), json!([["blocked"], ["blocked"]]));
    assert_eq!(world.json("status")["attention"][0]["kind"], "blocked_task");

    assert_has(
        &world.run("task release 3 --rebase").ok().stdout,
        "cannot start",
    );

    world.run("task accept 1 2").ok();
    world.run("status --check").ok();
}

#[test]
fn a_stack_grows_from_its_own_start_if_the_branch_has_moved_a_folder_that_it_adds_to() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("lower", "echo new >src/new.rs");
    world.sh("git mv src lib; git commit -qm moved");
    world.did("upper --on 1", "echo */*.rs >~/seen");
    assert_eq!(world.lines("seen"), ["src/lib.rs src/new.rs"]);
}

mod needs_postgres {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL: run scripts/test.sh"]
    fn any_worker_of_a_fleet_shows_stacks_on_and_accepts_a_change_up_to_the_limit() {
        let first = World::on(shared_server(), "").with_scripts();
        first.set_org(IN_WORKTREES);
        let second = first.beside("").with_git();
        second.use_scripts();
        second.set_org(IN_WORKTREES);
        let remote = shlex::try_quote(first.path("remote.git").to_str().unwrap())
            .unwrap()
            .into_owned();
        second.sh(&format!(
            "git pull -q {remote} main --rebase --allow-unrelated-histories"
        ));

        first.sh("echo x >unpushed; git add .; git commit -qm unpushed");
        first.did("one", "echo one >>lines");
        assert_eq!(second.edits("1"), "+one");
        second.did("two --on 1", "echo two >>lines");
        assert_eq!(first.edits("2"), "+two");
        second.run("task accept 1 2").ok();
        assert_eq!(
            second.sh("git log -2 --format=%s; tail -2 lines; git status -s"),
            "two\none\none\ntwo\n"
        );

        first.did("large", "head -c 17000000 /dev/urandom >large");
        assert_has(&second.run("task accept 3").exits(1).stderr, "over 16 MiB");
        second.queue("above --on 3", "true");
        second.run("once").ok();
        assert_has(&second.run("why 4").ok().stdout, "is only with the worker");
        first.run("task accept 3").ok();
    }
}

mod slow {
    use super::*;

    #[test]
    fn a_task_that_comes_after_another_has_its_change_however_that_was_closed() {
        let squash = "git merge -q --squash side; git commit -q --no-edit; echo edited >>notes; git commit -qam edit";
        for (closing, then, found) in [
            ("done 1", "true", "one"),
            ("accept 1", "true", "one"),
            (
                "accept 1",
                "git revert --no-edit HEAD; touch notes; git add .; git commit -qm x",
                "",
            ),
            ("accept 1 --branch side", "true", "one"),
            ("accept 1 --branch side", squash, "one edited"),
        ] {
            let world = World::for_a_night(IN_WORKTREES);
            world.did("one", "echo one >notes");
            world.run(&format!("task {closing}")).ok();
            world.sh(then);
            world.did("two --after 1", "cp notes ~/found; echo two >two");
            assert_eq!(world.lines("found").join(" "), found, "{closing}; {then}");
            assert_eq!(world.edits("2"), "+two");
        }
    }

    #[test]
    fn in_place_the_tasks_above_stay_among_the_files_while_one_below_is_reworked() {
        let world = stack(IN_PLACE);
        world.reworked("1", "", "echo again >other");
        assert_eq!(world.sh("cat notes"), "one\ntwo\nthree\n");
        assert_eq!(world.edits("1"), "+one +again");
        assert_eq!(column(&world, "flags"), json!([[], ["stale"], ["stale"]]));

        world.reworked("2", "", "true");
        assert_eq!(world.edits("2"), "+two");
        world.reject_and_take_out("3");
        assert_eq!(column(&world, "flags"), json!([[], []]));
        world.run("task accept 1 2").ok();
        assert_eq!(world.sh("git status --short; tail -1 notes"), "two\n");
    }
}
