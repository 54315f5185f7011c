//! A task's change: what it holds, and what it outlives.

use crate::support::*;

#[test]
fn a_change_holds_every_round_and_nothing_of_anybody_else() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let world = World::for_a_night(isolation);
        world.sh("sed -i s/^40$/OWNER/ lines; echo mine >notes");
        let id = world.did("first", "sed -i s/^1$/ONE/ lines");
        world.did("second", "sed -i s/^20$/OTHER/ lines; echo other >other");
        world.reworked(&id, "", "sed -i s/^10$/TEN/ lines; echo new >new");

        assert_eq!(world.edits(&id), "-1 +ONE -10 +TEN +new", "{isolation}");
        let stat = world.run(&format!("task diff {id} --stat")).ok().stdout;
        assert_has(&stat, "2 files changed, 3 insertions(+), 2 deletions(-)");
        assert_has(&world.receipt(), "Change: 2 files, +3 -2 in all");
        assert_has(&world.run(&format!("task logs {id}")).ok().stdout, "Done.");
    }
}

#[test]
fn in_place_a_round_stays_apart_from_an_edit_of_the_next_line() {
    let world = World::for_a_night(IN_PLACE);
    let id = world.did("first", "sed -i s/^1$/ONE/ lines");
    world.did("second", "sed -i s/^2$/OTHER/ lines");
    world.reworked(&id, "", "sed -i s/^30$/LATER/ lines");
    assert_eq!(world.edits(&id), "-1 +ONE -30 +LATER");

    world.reworked(&id, "", "sed -i s/^ONE$/AGAIN/ lines");
    let warning = world.run(&format!("task diff {id}")).ok().stderr;
    assert_has(&warning, "also holds others' edits to lines");
}

#[test]
fn what_a_check_leaves_in_the_worktree_is_no_part_of_the_change() {
    let check = "checks: [{ name: tests, argv: [sh, -c, 'date +%N >coverage'] }]";
    let world = World::for_a_night(&format!("{IN_WORKTREES}, {check}"));
    let id = world.did("t", "echo session >new");
    assert_eq!(world.edits(&id), "+session");
    world.run("task accept 1 --without-edits").ok();
    assert_eq!(world.sh("git show --format= --name-only"), "new\n");
}

#[test]
fn a_change_outlives_its_worktree_its_base_and_its_repository() {
    let world = World::for_a_night(IN_WORKTREES);
    world.sh("echo unpushed >>lines; git commit -qam unpushed");
    let id = world.did("t", "sed -i s/unpushed/TASK/ lines");
    world.run(&format!("task done {id}")).ok();
    let expiring = format!(
        "keep_runs_days: 0.00000000001\n{}",
        World::org(IN_WORKTREES)
    );
    world.configure(&expiring);
    world.run("once").ok();
    assert_has(
        &world.run(&format!("task path {id}")).exits(1).stderr,
        "is gone",
    );

    world.sh(
        "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now
              cd ~/.local/state/agent-worker/archive/*; git gc -q --prune=now",
    );
    assert_eq!(world.edits(&id), "-unpushed +TASK");
    std::fs::remove_dir_all(world.path("root/api")).unwrap();
    assert_eq!(world.edits(&id), "-unpushed +TASK");
}

#[test]
fn identical_content_is_stored_once() {
    let world = World::for_a_night(IN_WORKTREES);
    world.sh("head -c 2000000 /dev/urandom >~/large");
    for _ in 0..4 {
        world.did("t", "cp ~/large .; date +%N >small");
    }
    let archive = "cd ~/.local/state/agent-worker/archive/*";
    let kib = world.sh(&format!("{archive}; git gc -q; du -sk . | cut -f1"));
    assert!(kib.trim().parse::<u32>().unwrap() < 3000, "{kib} KiB");
}

#[test]
fn a_rebase_inside_the_worktree_brings_nobody_elses_commits_into_the_change() {
    let world = World::for_a_night(&format!("{IN_WORKTREES}, guard: {{ allow_git: [commit] }}"));
    let id = world.did("t", "sed -i s/^1$/ONE/ lines; git commit -qam one");
    world.sh("sed -i s/^30$/UPSTREAM/ lines; echo x >theirs; git add .; git commit -qm theirs");
    world.reworked(&id, "", "git rebase -q main; sed -i s/^10$/TEN/ lines");

    assert_eq!(world.edits(&id), "-1 +ONE -10 +TEN");
    let tip = world.sh("git rev-parse --short=7 main");
    assert_has(&world.receipt(), &format!("Base: main at {tip}"));
}

#[test]
fn the_receipt_names_the_base_and_says_whether_the_change_merges() {
    let world = World::for_a_night(IN_WORKTREES);
    let base = world.sh("git rev-parse --short=7 main");
    let id = world.did("t", "sed -i s/^1$/ONE/ lines");
    assert_has(
        &world.receipt(),
        &format!("Base: main at {base}Merges: yes"),
    );

    world.sh("sed -i s/^1$/MINE/ lines; git commit -qam mine");
    world.reworked(&id, "", "true");
    assert_has(&world.receipt(), "Merges: no, conflicts in lines");
}

#[test]
fn each_repository_that_a_task_is_given_has_a_part() {
    let world = World::for_a_night(&format!(
        "{IN_WORKTREES}, task: {{ add_dirs: [~/root/lib] }}"
    ));
    world.sh("git clone -q . ../lib");
    let id = world.did("t", "echo own >new; echo given >~/root/lib/new");
    let patch = world.run(&format!("task diff {id}")).ok().stdout;
    assert_has(&patch, "+++ b/api/new\n@@ -0,0 +1 @@\n+own");
    assert_has(&patch, "+++ b/lib/new\n@@ -0,0 +1 @@\n+given");
}

#[test]
fn a_file_that_a_task_stops_ignoring_is_not_its_own() {
    let world = World::for_a_night(IN_PLACE);
    world.sh(
        "echo .env >>.gitignore; git commit -qam env; echo SECRET >.env
              mkdir target; echo SECRET >target/old",
    );
    let id = world.did("t", ": >.gitignore; echo made >target/new");
    assert_eq!(world.edits(&id), "-target -.env +made");
    assert_has(&world.receipt(), "Not in diff: .env, target/old");
}

#[test]
fn on_a_terminal_a_diff_is_in_colour_and_goes_through_the_pager() {
    let mut world = World::for_a_night(IN_WORKTREES);
    let id = world.did("t", r"printf 'new\033[2J\n' >new");
    world.set("PAGER", "sed s/^/paged:/");
    let screen = world.in_terminal(&format!("task diff {id}")).exits(0);
    assert_has(&screen, "paged:\x1b[32m+new\\u{1b}[2J\x1b[0m");

    world.set("PAGER", "no-such-pager");
    assert_has(
        &world.in_terminal(&format!("task diff {id}")).exits(0),
        "+new",
    );
}
