//! Sending a task back: onto a newer base, or to start again.

use serde_json::json;

use crate::support::*;

/// Task 1 has changed the first and the last line, and a commit has since changed the first.
fn in_conflict() -> World {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("t", "sed -i 's/^1$/TASK/; s/^40$/END/' lines");
    world.sh("sed -i s/^1$/MINE/ lines; git commit -qam mine");
    world
}

#[test]
fn the_digest_has_only_the_newest_run_of_a_task() {
    let world = World::for_a_night(IN_WORKTREES);
    let id = world.did("t", "summary=First; echo one >>lines");
    world.script(&id, "summary=Second; echo two >>lines");
    world.run("task release 1").ok();
    world.run("once").ok();
    let digest = world.run("digest").ok().stdout;
    assert_has(&digest, "Second");
    assert_lacks(&digest, "First");
}

#[test]
fn a_rebase_leaves_the_conflicts_to_the_next_session_which_need_not_stage() {
    let world = in_conflict();
    let resolve = "head -6 lines >~/found; sed -i '1,5c BOTH' lines";
    world.reworked("1", "--rebase", resolve);

    let found = world.lines("found");
    assert_eq!([&found[1], &found[3]], ["MINE", "TASK"]);
    assert_has(
        &world.calls()[1].prompt,
        "conflicts in these files:\n- lines",
    );
    assert_eq!(world.edits("1"), "-MINE +BOTH -40 +END");
    assert_eq!(world.runs()[0]["flags"], json!([]));
    assert_has(&world.receipt(), "Merges: yes");
}

#[test]
fn conflicts_that_are_left_are_flagged_until_a_session_or_a_person_resolves_them() {
    let world = in_conflict();
    world.reworked("1", "--rebase", "git add -A");
    assert_eq!(world.runs()[0]["flags"], json!(["conflicts_left"]));
    assert_has(
        &world.run("task accept 1").exits(1).stderr,
        "conflicts left in lines",
    );

    world.sh_in_task("1", "sed -i '1,5c BOTH' lines");
    world.run("task amend 1").ok();
    world.run("task accept 1").ok();
    assert_eq!(world.sh("sed -n '1p;$p' lines"), "BOTH\nEND\n");
}

#[test]
fn a_conflict_with_no_markers_is_resolved_by_changing_or_staging_the_file() {
    let world = World::for_a_night(IN_WORKTREES);
    world.sh(r"printf 'a\0' >image; git add .; git commit -qm image");
    let id = world.did(
        "t",
        r"printf 'task\0' >image; echo more >>src/lib.rs; rm migrations/1.sql",
    );
    world.sh(r"printf 'mine\0' >image; git rm -q src/lib.rs; echo new >migrations/1.sql; git commit -qam mine");

    world.reworked(&id, "--rebase", "true");
    assert_has(
        &world.receipt(),
        "conflicts in image, migrations/1.sql, src/lib.rs are not",
    );
    world.reworked(&id, "", "rm src/lib.rs; git checkout -q migrations");
    assert_has(&world.receipt(), "conflicts in image are not");
    world.reworked(&id, "", "git add image");
    assert_eq!(world.runs()[0]["flags"], json!([]));
}

#[test]
fn a_rebase_runs_setup_again_and_saves_ignored_files() {
    let world = World::for_a_night(&format!(
        "{IN_WORKTREES}, setup: [sh, -c, 'tail -1 lines >>~/set-up']"
    ));
    let id = world.did("t", "echo new >new; mkdir target; echo built >target/built");
    world.sh("echo 41 >>lines; git commit -qam more");
    world.reworked(&id, "--rebase", "git status --short >~/status");

    assert_eq!(world.lines("set-up"), ["40", "41"]);
    assert_eq!(world.lines("status"), ["?? new"]);
    assert_eq!(
        world.read(world.state("patches/acme/1-api.files/target/built")),
        "built\n"
    );
}

#[test]
fn a_fresh_start_finds_nothing_of_the_earlier_work_which_is_saved() {
    let world = World::for_a_night(IN_WORKTREES);
    let id = world.did("t", "sed -i s/^1$/FIRST/ lines; echo first >first");
    world.sh("sed -i s/^40$/MINE/ lines");
    world.reworked(
        &id,
        "--fresh",
        "cat lines first >~/found; echo second >second",
    );

    assert_lacks(&world.read("found").to_lowercase(), "first");
    assert_has(&world.calls()[1].prompt, "Start again from nothing");
    assert_eq!(world.edits(&id), "+second");
    assert_has(&world.read("root/api/lines"), "MINE");
    assert_has(
        &world.read(world.state("patches/acme/1-api.patch")),
        "+FIRST",
    );
}

#[test]
fn a_task_that_was_done_goes_on_from_its_change_though_its_worktree_has_gone() {
    let world = World::for_a_night(IN_WORKTREES);
    let id = world.did("t", "echo first >new");
    assert_has(
        &world.run(&format!("task done {id}")).ok().stdout,
        "task accept 1",
    );
    world.run("once").ok();
    world.run(&format!("task path {id}")).exits(1);

    world.reworked(&id, "", "echo second >>new");
    assert_eq!(world.edits(&id), "+first +second");
}

mod slow {
    use super::*;

    #[test]
    fn a_rebase_that_is_killed_at_each_point_loses_nothing() {
        let world = in_conflict();
        world.script("1", "sed -i '1,5c BOTH' lines");
        world.run("task release 1 --rebase").ok();
        world.at_each_kill_point(|point| {
            assert!(world.is_killed_at(point, "once"));
            let has_begun = world.runs()[0]["phase"] == "running";
            world.run("once").ok();
            assert_eq!(world.edits("1"), "-MINE +BOTH -40 +END", "point {point}");
            !has_begun
        });
    }
}
