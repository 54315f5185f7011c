//! What a change holds: every edit, filtered as in its owner's commits, and nothing that the worker
//! copied in.

use crate::support::*;

const MAY_COMMIT: &str = "isolation: worktree, guard: { allow_git: [commit] }";

#[test]
fn no_git_setting_and_no_use_of_git_hides_an_edit() {
    let edit = "sed -i s/^40/04/ lines";
    let keeping_its_time = "sleep 1.1; git status; cp -p lines ~/old; sed s/^40/04/ ~/old >lines; touch -r ~/old lines";
    for (setting, session) in [
        ("core.ignoreStat true", edit),
        ("core.trustctime false", keeping_its_time),
        ("core.checkStat minimal", keeping_its_time),
        (
            "core.fsmonitor ~/bin/monitor",
            "git status; git status; sed -i s/^40/04/ lines",
        ),
        (
            "x.y z",
            &format!("git update-index --assume-unchanged lines; {edit}"),
        ),
        (
            "x.y z",
            &format!("{edit}; echo junk >\"$(git rev-parse --git-path index)\""),
        ),
        (
            "x.y z",
            &format!("{edit}; git add lines; git replace HEAD^{{tree}} $(git write-tree)"),
        ),
    ] {
        let world = World::for_a_night(IN_WORKTREES);
        world.program("bin/monitor", r"printf 'token\0'");
        let setting = setting.replace("~/bin/", "");
        world.sh(&format!("git config {setting}"));
        let id = world.did("t", session);
        assert_eq!(world.edits(&id), "-40 +04", "{setting}: {session}");
    }
}

#[test]
fn no_file_that_the_worker_copied_in_ever_lands() {
    for session in [
        "echo target >.gitignore",
        "git add -f .env; git commit -qm leak",
        "git add -f .env; git commit -qm leak; git rm -q .env; git commit -qm undo",
    ] {
        let world = World::for_a_night(MAY_COMMIT);
        world.sh(
            "echo .env >>.gitignore; echo .env >.worktreeinclude; git add .; git commit -qm env
            echo PASSWORD=made-up >.env",
        );
        let id = world.did("t", &format!("test -f .env && echo new >new; {session}"));
        assert_lacks(&world.patch(), "made-up");
        world.reworked(&id, "", "echo more >>new");
        world.sh_in_task(&id, "echo PASSWORD=made-up-too >.env; echo mine >>new");
        world.run("task amend 1").ok();

        world.run("task accept 1").ok();
        assert_eq!(world.sh("git show main:new"), "new\nmore\nmine\n");
        assert_lacks(&world.sh("git log -p main"), "made-up");
        assert_eq!(world.read("root/api/.env"), "PASSWORD=made-up\n");
    }
}

#[test]
fn an_edit_to_the_owners_uncommitted_instructions_is_saved_and_named_and_the_rest_lands() {
    let world = World::for_a_night(IN_WORKTREES);
    world.sh("echo mine >CLAUDE.md");
    world.did("t", "echo new >new; echo more >>CLAUDE.md");
    assert_has(&world.run("task accept 1").ok().stderr, "CLAUDE.md");
    assert_eq!(
        world.sh("git show --format= --name-only; cat CLAUDE.md"),
        "new\nmine\n"
    );

    world.run("once").ok();
    assert!(!world.state("worktrees/acme/1-api").exists());
    let saved = world.state("patches/acme/1-api.files/CLAUDE.md");
    assert_eq!(world.read(saved), "mine\nmore\n");
}

#[test]
fn a_file_that_the_task_made_stays_its_own_when_the_owner_makes_one_too() {
    let world = World::for_a_night(IN_WORKTREES);
    let id = world.did("t", "echo its >CLAUDE.md");
    world.sh("echo mine >CLAUDE.md");
    world.reworked(&id, "--rebase", ":");
    assert_eq!(world.edits(&id), "+its");
}

#[test]
fn a_file_that_was_copied_in_and_then_committed_by_its_owner_stays_on_the_branch() {
    let world = World::for_a_night(IN_WORKTREES);
    world.sh("echo mine >CLAUDE.md");
    let id = world.did("t", "echo new >new");
    world.sh("git add CLAUDE.md; git commit -qm instructions");
    world.sh_in_task(&id, "rm CLAUDE.md; git merge -q main");
    world.run("task amend 1").ok();
    assert_eq!(world.edits(&id), "+new");
    world.run("task accept 1").ok();
    assert_eq!(world.sh("git show main:CLAUDE.md"), "mine\n");
}

#[test]
fn what_was_left_out_and_is_then_amended_in_is_no_longer_said_to_be_missing() {
    let world = World::for_a_night(IN_WORKTREES);
    let id = world.did("t", "git init -q nested; echo x >nested/x");
    world.sh_in_task(&id, "rm -rf nested/.git");
    world.run("task amend 1").ok();
    assert_lacks(&world.run("task accept 1").ok().stderr, "does not hold");
    assert_eq!(world.sh("git show main:nested/x"), "x\n");
}

mod needs_bubblewrap {
    use super::*;

    /// The owner's `*.conf` files go through `~/scripts/redact`, which has these lines.
    fn with_a_filter(script: &str, org: &str) -> World {
        let world = World::with_sandbox(true, "", org);
        world.program("scripts/redact", script);
        world.sh("git config filter.redact.clean '~/scripts/redact'
            echo '*.conf filter=redact' >.gitattributes; git add .; git commit -qm filter");
        world
    }

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn a_filter_that_the_sandbox_hides_is_applied_as_in_the_owners_commits() {
        for commit in ["", "git add .; git commit -qm conf;"] {
            let world = with_a_filter("sed s/made-up/REDACTED/", MAY_COMMIT);
            world.claude(&format!("echo made-up >a.conf; {commit} journal; result"));
            world.ready("t");
            world.run("once").ok();
            world.run("task accept 1").ok();
            assert_eq!(world.sh("git show main:a.conf"), "REDACTED\n");
            assert_lacks(&world.sh("git log -p main"), "made-up");
        }
    }

    #[test]
    #[ignore = "needs bubblewrap: run scripts/test.sh"]
    fn work_that_could_not_be_recorded_cannot_be_accepted_until_it_is() {
        let mut world = with_a_filter("sed -f ~/rules/redact.sed", IN_WORKTREES);
        world.write("rules/redact.sed", "s/made-up/REDACTED/");
        world.claude("echo made-up >a.conf; journal; result");
        world.ready("t");
        world.run("once");
        assert_has(&world.run("task accept 1").exits(1).stderr, "task amend 1");
        assert_eq!(world.stage("1"), "review");

        world.sandbox = Some("enabled: true, read: [~/rules]".to_owned());
        world.configure_sandboxed(&World::org(IN_WORKTREES));
        world.run("task amend 1").ok();
        world.run("task accept 1").ok();
        assert_eq!(world.sh("git show main:a.conf"), "REDACTED\n");
    }
}
