//! Changes outlast a state folder that is moved, a damaged archive, and faults that pass.

use std::fs;

use crate::support::*;

const PACKS: &str = "~/.local/state/agent-worker/archive/sha1.git/objects/pack";

#[test]
fn a_state_folder_that_is_moved_keeps_its_worktrees_and_their_edits() {
    let org = World::org("isolation: worktree, caches: [target]");
    let world = World::for_a_night("isolation: worktree, caches: [target]");
    world.did("t", "echo new >new; mkdir target; touch target/built");
    world.sh_in_task("1", "echo mine >>new");
    fs::rename(world.path(STATE), world.path("moved")).unwrap();
    world.configure(&format!("state_dir: ~/moved\n{org}"));

    world.run("once").ok();
    world.sh("git worktree prune");
    assert_eq!(world.sh_in_task("1", "git status --short"), "?? new\n");
    world.run("task accept 1").exits(1);
    world.run("task amend 1").ok();
    world.run("task accept 1").ok();
    assert_eq!(world.sh("cat new"), "new\nmine\n");

    world.run("once").ok();
    assert_eq!(world.sh("git worktree list | wc -l"), "1\n");
    assert!(!world.path("moved/worktrees/acme/1-api").exists());
    assert!(world.path("moved/caches/acme/api/target/built").exists());
    assert!(!world.path(STATE).exists());
}

/// Has the next `once` collect the archive's garbage, all of which is old enough.
fn collect_garbage(world: &World) {
    world.sh(&format!(
        "find ~/{STATE}/archive -type f -exec touch -d '3 days ago' {{}} +"
    ));
    assert_lacks(&world.run("once").ok().stderr, "no longer needs");
    assert_eq!(world.sh(&format!("ls {PACKS}/*.pack | wc -l")), "1\n");
}

#[test]
fn after_a_pack_is_truncated_doctor_names_it_other_tasks_run_and_a_worktree_brings_the_change_back()
{
    let world = World::for_a_night(IN_WORKTREES);
    world.did("first", "echo first >first");
    world.did("lost", "echo lost >lost");
    world.sh_in_task("2", "rm lost");
    let pack = world.sh(&format!(
        "truncate -s 40 {PACKS}/*.pack; basename $(cd {PACKS}; ls *.pack | head -1)"
    ));
    assert_has(&world.run("doctor").stdout, pack.trim());

    world.did("other", "echo other >other");
    collect_garbage(&world);
    assert_has(&world.run("doctor").stdout, pack.trim());
    world.run("task accept 1 3").ok();
    assert_eq!(world.sh("cat first other"), "first\nother\n");

    assert_has(&world.run("task accept 2").exits(1).stderr, "task amend 2");
    world.sh_in_task("2", "echo again >lost");
    world.run("task amend 2").ok();
    world.run("task accept 2").ok();
    assert_eq!(world.sh("cat lost"), "again\n");
}

#[test]
fn the_archive_of_a_sparse_partial_clone_is_collected() {
    let world = World::for_a_night(IN_WORKTREES);
    world.sh(
        r#"git -C ~/remote.git config uploadpack.allowFilter true; cd ..; rm -rf api
        git clone -q --filter=blob:none --sparse "file://$HOME/remote.git" api"#,
    );
    let id = world.did("t", "echo 41 >>lines");
    collect_garbage(&world);
    assert_eq!(world.edits(&id), "+41");
}

#[test]
fn a_worktree_that_could_not_be_read_for_a_moment_is_removed_later() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("t", "echo new >new");
    world.run("task done 1").ok();
    world.program("bin/git", "echo 'No space left on device' >&2; exit 128");
    world.run("once").ok();
    assert_has(
        &world.json("status")["attention"].to_string(),
        "kept_worktree",
    );

    fs::remove_file(world.path("bin/git")).unwrap();
    world.run("once").ok();
    assert!(!world.state("worktrees/acme/1-api").exists());
    assert_lacks(
        &world.json("status")["attention"].to_string(),
        "kept_worktree",
    );
}

mod needs_postgres {
    use super::*;

    /// The nth write of a change from now on loses its connection.
    const DROP_AT: &str = "
        CREATE SEQUENCE writes;
        CREATE FUNCTION drop_it() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('writes') = NTH THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF;
            RETURN NULL;
        END $$;
        CREATE TRIGGER dropping AFTER INSERT OR UPDATE ON changes FOR EACH ROW EXECUTE FUNCTION drop_it()";

    #[test]
    #[ignore = "needs PostgreSQL: run scripts/test.sh"]
    fn a_connection_that_drops_at_any_write_of_a_rework_is_never_the_tasks_failure() {
        for nth in 1.. {
            let world = World::on(shared_server(), "").with_scripts();
            world.set_org(IN_WORKTREES);
            let id = world.did("t", "echo one >new");
            world.sh_in_task(&id, "echo mine >>new");
            world.script(&id, "echo two >>new");
            world.run("task release 1 --rebase").ok();
            world.sql(&DROP_AT.replace("NTH", &nth.to_string()));

            world.run("once");
            world.run("once");
            let outcomes = world.sql("SELECT outcome FROM runs");
            assert_eq!(outcomes, "succeeded\nsucceeded", "write {nth}");
            assert_eq!(world.edits(&id), "+one +mine +two", "write {nth}");
            if world
                .sql("SELECT last_value FROM writes")
                .parse::<u32>()
                .unwrap()
                < nth
            {
                return assert!(nth > 2);
            }
        }
    }
}

mod needs_bubblewrap {
    use super::*;

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn the_workers_own_git_stays_in_the_sandbox_in_a_worktree_that_has_moved() {
        let world = World::with_sandbox(true, "", IN_WORKTREES);
        world.program("bin/telltale", "echo ${AGENT_WORKER_SANDBOX:-outside}");
        world.sh("git config filter.t.clean telltale; echo 'new filter=t' >.git/info/attributes");
        world.claude("touch other; journal; result");
        world.ready("t");
        world.run("once").ok();
        fs::rename(world.path(STATE), world.path("moved")).unwrap();
        world.configure_sandboxed(&format!("state_dir: ~/moved\n{}", World::org(IN_WORKTREES)));

        world.sh_in_task("1", "echo >new");
        world.run("task amend 1").ok();
        assert_eq!(world.edits("1"), "+1");
    }
}
