//! `task reject`: what is closed, and what the command that it prints takes out.

use serde_json::json;

use crate::support::*;

#[test]
fn in_place_its_command_takes_out_only_that_tasks_change_also_from_under_later_ones() {
    let world = World::for_a_night(IN_PLACE);
    world.sh("sed -i s/^40$/MINE/ lines; git add lines; echo mine >notes");
    world.did(
        "bad",
        "sed -i s/^1$/BAD/ lines; echo bad >bad; echo bad >>notes",
    );
    world.did("good", "sed -i s/^20$/GOOD/ lines; echo good >good");
    let said = world.run("task reject 1 --comment 'Not so.'").ok().stdout;

    world.apply_as_told(&said);
    assert_eq!(
        world.sh("grep '[A-Z]' lines; cat notes good"),
        "GOOD\nMINE\nmine\ngood\n"
    );
    assert_lacks(&world.sh("git diff --cached; ls").to_lowercase(), "bad");
    assert_has(&world.sh("git diff --cached"), "+MINE");
    let task = world.json("task show 1");
    let shown = json!([
        task["status"],
        task["resolution"],
        task["comments"][1]["text"]
    ]);
    assert_eq!(shown, json!(["done", "rejected", "Rejected: Not so."]));
}

#[test]
fn the_commands_for_changes_that_build_on_each_other_work() {
    let world = World::for_a_night(IN_PLACE);
    world.did("one", "echo one >>lines; echo one >one");
    world.did("two", "echo two >>lines");
    world.reject_and_take_out("1 2");
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
fn with_keep_files_no_patch_is_saved() {
    let world = World::for_a_night(IN_PLACE);
    world.did("t", "echo new >new");
    assert_lacks(
        &world.run("task reject 1 --keep-files").ok().stdout,
        "apply",
    );
    assert_eq!(world.sh("git status --short"), "?? new\n");
    assert!(!world.state("patches").exists());
}

#[test]
fn a_file_that_the_task_stopped_ignoring_is_not_deleted() {
    let world = World::for_a_night(IN_PLACE);
    world.sh("echo .env >>.gitignore; git commit -qam env; echo mine >.env; mkdir target; echo mine >target/old");
    world.did("t", ": >.gitignore");
    world.reject_and_take_out("1");
    assert_eq!(
        world.sh("cat .env target/old; git status --short"),
        "mine\nmine\n"
    );
}

#[test]
fn a_mistake_can_be_accepted_for_keep_runs_days() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let world = World::for_a_night(isolation);
        world.did("one", "sed -i s/^1$/ONE/ lines");
        world.did("two", "sed -i s/^10$/TWO/ lines");
        world.did("three", "echo THREE >>src/lib.rs");
        world.reject_and_take_out("1 2");
        world.run("once").ok();
        world.run("task accept 1").ok();
        assert_eq!(world.json("task show 1")["resolution"], "accepted");
        assert_has(
            &world.run("task reject 1").exits(1).stderr,
            "has landed on main",
        );

        world.configure(&format!(
            "keep_runs_days: 0.00000000001\n{}",
            World::org(isolation)
        ));
        world.run("once").ok();
        assert_has(
            &world.run("task accept 2").exits(1).stderr,
            "is no longer kept",
        );
        world.run("task accept 3").ok();
        assert_eq!(
            world.sh("git status --short; grep -h '[A-Z]' lines src/lib.rs"),
            "ONE\nTHREE\n"
        );
    }
}

#[test]
fn a_task_that_is_released_after_its_resolution_starts_from_nothing() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let world = World::for_a_night(isolation);
        let id = world.did("t", "echo rejected >one");
        world.reject_and_take_out("1");
        world.reworked(&id, "", "echo accepted >>one");
        assert_eq!(world.json("task show 1")["resolution"], json!(null));
        world.run("task accept 1").ok();
        world.reworked(&id, "", "echo again >>one");
        assert_eq!(world.edits(&id), "+again");
        world.run("task accept 1").ok();
        assert_eq!(world.sh("git status --short; cat one"), "accepted\nagain\n");
    }
}

#[test]
fn a_task_that_never_ran_is_closed_and_those_that_follow_it_are_blocked() {
    let world = World::for_a_night(IN_WORKTREES);
    world.queue("first", "true");
    world.queue("after --after 1", "true");
    world.queue("above --on 2", "true");
    assert_has(
        &world.run("task reject 1").ok().stdout,
        "Tasks 2, 3 cannot start",
    );
    let kinds = || {
        let status = world.json("status");
        let items = status["attention"].as_array().unwrap().iter();
        items
            .map(|item| format!("{} {}", text(&item["kind"]), text(&item["subject"])))
            .collect::<Vec<_>>()
    };
    assert_eq!(kinds(), ["blocked_task 2", "blocked_task 3"]);
    world.run("once").ok();
    assert_eq!((world.calls().len(), kinds().len()), (0, 2));

    world.run("task release 1").ok();
    assert!(kinds().is_empty());
}

#[test]
fn a_file_that_the_person_put_into_a_folder_which_the_task_moved_survives() {
    for decision in ["reject 1", "accept 1 --branch side", "release 1"] {
        let world = World::for_a_night(IN_PLACE);
        world.did("t", "mv src lib");
        world.sh("echo PRECIOUS >lib/mine");
        world.script("1", "true");
        world.run(&format!("task {decision}")).ok();
        world.run("once").ok();
        assert_eq!(world.sh("cat lib/mine"), "PRECIOUS\n", "{decision}");
        assert_lacks(&world.edits("1"), "PRECIOUS");
    }
}

#[test]
fn what_was_stashed_or_committed_is_not_said_to_be_among_the_files() {
    let world = World::for_a_night(IN_PLACE);
    world.did("stashed", "sed -i s/^1$/BAD/ lines");
    world.sh("git stash -q");
    assert_lacks(&world.run("task reject 1").ok().stdout, "among your files");
    world.sh("git stash pop -q");
    assert_has(&world.run("task reject 1").ok().stdout, "among your files");

    world.did("committed", "echo x >new");
    world.sh("git switch -qc side; git add .; git commit -qm mine");
    world.run("task reject 2").ok();
    world.run("task accept 2").ok();
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
fn blocked_tasks_are_named_once_however_the_orgs_are_mixed() {
    let world = World::new();
    world.configure("orgs: [a, b]");
    world.claude("journal; result");
    for org in ["a", "b", "a"] {
        world.folder(&format!("root/{org}/api"));
        world
            .run(&format!("task add t --org {org} --workplace api --ready"))
            .ok();
        world.run("once").ok();
    }
    world
        .run("task add t --org a --workplace api --after 1 --ready")
        .ok();
    let said = world.run("task reject 1 2 3").ok().stdout;
    assert_eq!(said.matches("Task 4 cannot start").count(), 1, "{said}");
}
