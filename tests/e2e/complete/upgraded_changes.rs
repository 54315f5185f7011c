//! The changes that the release of format 2 has left can be accepted, and its open work goes on.

use serde_json::json;

use crate::support::*;

const CHECKED: &str = "isolation: worktree, checks: [{ name: tests, argv: ['true'] }]";

/// Runs `morning` on SQLite and then on PostgreSQL, with that release installed.
fn on_each_store(keys: &str, morning: impl Fn(&World)) {
    for world in [World::new(), World::on(shared_server(), "")] {
        let world = world.with_scripts();
        world.set_org(keys);
        world.install_release(2);
        morning(&world);
    }
}

#[track_caller]
fn old(world: &World, line: &str) -> String {
    world
        .start_release(line)
        .finish()
        .ok()
        .stdout
        .trim()
        .to_owned()
}

#[track_caller]
fn old_did(world: &World, arguments: &str, lines: &str) {
    let id = old(
        world,
        &format!("task add {arguments} --workplace api --ready"),
    );
    world.script(&id, lines);
    old(world, "once");
}

mod needs_postgres_and_release {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL and the released binary: run scripts/test.sh"]
    fn the_copied_files_that_its_changes_hold_do_not_land() {
        on_each_store(IN_WORKTREES, |world| {
            world.sh(
                "echo .env >>.gitignore; echo .env >.worktreeinclude; git add .; git commit -qm env
                echo made-up >.env; echo mine >CLAUDE.md",
            );
            old_did(world, "t", "echo target >.gitignore; echo more >>CLAUDE.md");
            assert_has(&old(world, "task diff 1"), "+made-up");

            world.upgrade_from(2);
            assert_has(&world.run("task accept 1").ok().stderr, ".env, CLAUDE.md");
            assert_eq!(world.sh("git show --format= --name-only"), ".gitignore\n");
        });
    }

    #[test]
    #[ignore = "needs PostgreSQL and the released binary: run scripts/test.sh"]
    fn its_waiting_stacked_closed_and_rejected_changes_can_be_accepted() {
        on_each_store(CHECKED, |world| {
            old_did(world, "landed", "echo 1 >one");
            old(world, "task accept 1");
            old_did(world, "lower --after 1", "echo 2 >two");
            old_did(world, "upper --on 2", "cat two >three");
            old_did(world, "rejected", "echo 4 >four");
            old(world, "task reject 4");
            old_did(world, "closed", "echo 5 >five");
            old(world, "task done 5");
            old_did(world, "edited", "echo 6 >six");
            world.sh(&format!("echo seen >>~/{STATE}/worktrees/acme/6-api/six"));
            old(world, "task diff 6");
            world.sh(&format!("echo unseen >>~/{STATE}/worktrees/acme/6-api/six"));

            // Neither of these upgrades anything.
            assert_lacks(&world.run("doctor").stdout, "fail  store");
            world.run("once --dry-run").ok();
            world.upgrade_from(2);

            let flags = |id: &str| {
                let listed = world.json("review");
                let mut tasks = listed.as_array().unwrap().iter();
                let task = tasks.find(|task| task["id"] == id).unwrap();
                json!([
                    task["flags"],
                    text(&task["verdict"]).starts_with("tests passed")
                ])
            };
            assert_eq!(flags("3"), json!([[], true]));
            assert_eq!(flags("6"), json!([["amended", "edited"], false]));
            assert_eq!(
                world.json("task show 1")["change"]["is_on_its_branch"],
                true
            );
            assert_has(
                &world.run("task accept 3").exits(1).stderr,
                "task accept 2 3\n",
            );
            world.run("task accept 6").exits(1);
            world.run("task amend 6").ok();
            world.run("task accept 2 3 4 5 6").ok();
            assert_eq!(
                world.sh("git status --short; cat one two three four five six"),
                "1\n2\n2\n4\n5\n6\nseen\nunseen\n"
            );
            world.run("once").ok();
            assert_eq!(world.sh("git worktree list | wc -l"), "1\n");
        });
    }

    #[test]
    #[ignore = "needs PostgreSQL and the released binary: run scripts/test.sh"]
    fn a_rework_that_it_left_running_or_waiting_is_finished() {
        for isolation in [IN_PLACE, CHECKED] {
            for pause in ["hold", "work; limit 7200"] {
                on_each_store(isolation, |world| {
                    old_did(world, "t", "echo one >new");
                    world.claude(&format!("is_resumed || {{ echo two >>new; {pause}; }}; echo three >>new; journal; result"));
                    old(world, "task release 1");
                    let once = world.start_release("once");
                    if pause == "hold" {
                        world.wait_for_file("held");
                        drop(once);
                    } else {
                        once.finish().ok();
                    }

                    world.upgrade_from(2);
                    world.let_go();
                    world.run("resume --force").ok();
                    world.run("once").ok();
                    assert_eq!(world.edits("1"), "+one +two +three");
                    world.run("task accept 1").ok();
                    assert_eq!(
                        world.sh("git status --short; git show main:new"),
                        "one\ntwo\nthree\n"
                    );
                });
            }
        }
    }
}
