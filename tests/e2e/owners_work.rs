//! A run beside its checkout's owner: it discards nothing of theirs, and answers for nothing of
//! theirs.

use serde_json::json;

use crate::support::model::*;
use crate::support::*;

const OWNERS_WORK: &str =
    "echo .env >>.gitignore; git commit -qam env; echo stashed >>src/lib.rs; git stash -q
    git switch -qc unmerged; git commit -q --allow-empty -m unmerged; git switch -q -
    echo MINE >>src/lib.rs; echo MINE >notes; echo MINE >.env";
const WHAT_IS_THERE: &str =
    "cat src/lib.rs notes .env; git stash list --format=%H; git rev-parse unmerged";

/// Runs each command that the last receipt gives for getting something back.
fn follow_the_receipt(world: &World) {
    for line in world
        .receipt()
        .lines()
        .filter(|line| line.contains("brings"))
    {
        world.sh(line.split('`').nth(1).unwrap());
    }
}

#[test]
fn what_a_script_discards_in_place_is_flagged_with_the_way_to_get_it_back() {
    for (script, named) in [
        (
            "git checkout -- .; sed -i 1s/.*/TASK/ src/lib.rs",
            "src/lib.rs",
        ),
        ("git clean -qfdx", ".env"),
        ("git reset -q --hard; rm notes", "notes, src/lib.rs"),
        ("git stash clear", "the stash"),
        ("git branch -qD unmerged", "refs/heads/unmerged"),
    ] {
        let world = World::for_a_night(IN_PLACE);
        world.sh(OWNERS_WORK);
        let before = world.sh(WHAT_IS_THERE);
        world.did("t", script);
        assert_eq!(
            world.runs()[0]["flags"],
            json!(["boundary_crossed"]),
            "{script}"
        );
        assert_has(&world.receipt(), named);

        follow_the_receipt(&world);
        assert_eq!(
            world.sh(WHAT_IS_THERE).replace("TASK", "one"),
            before,
            "{script}"
        );
    }
}

#[test]
fn what_a_script_discards_from_a_worktree_is_named_with_the_way_to_get_it_back() {
    for (script, flags) in [
        (
            "cd ~/root/api; git checkout -- .; git clean -qfdx",
            json!([]),
        ),
        ("git stash drop -q", json!(["boundary_crossed"])),
    ] {
        let world = World::for_a_night(IN_WORKTREES);
        world.sh(OWNERS_WORK);
        let before = world.sh(WHAT_IS_THERE);
        world.did("t", script);
        assert_eq!(world.runs()[0]["flags"], flags);
        follow_the_receipt(&world);
        assert_eq!(world.sh(WHAT_IS_THERE), before, "{script}");
    }
}

#[test]
fn a_commit_of_the_owners_during_the_run_hides_no_loss() {
    let world = World::for_a_night(IN_WORKTREES);
    world.sh(&format!("{OWNERS_WORK}; echo finished >>lines"));
    let before = world.sh(WHAT_IS_THERE);
    world.queue("t", "hold; git -C ~/root/api checkout -- .");
    let once = world.start_and_hold("once");
    world.sh("git commit -qm finished lines");
    world.let_go();
    once.finish().ok();

    assert_has(&world.receipt(), "uncommitted work in src/lib.rs;");
    follow_the_receipt(&world);
    assert_eq!(world.sh(WHAT_IS_THERE), before);
}

#[test]
fn a_file_that_goes_from_an_ignored_folder_is_named_and_can_be_brought_back() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let world = World::for_a_night(isolation);
        world.sh("echo data/ >>.gitignore; git commit -qam data");
        world.sh("mkdir data; echo MINE >data/dev.db; echo SECRET >data/other");
        world.did("t", "rm ~/root/api/data/dev.db");
        assert_eq!(world.runs()[0]["flags"], json!([]));
        assert_has(&world.receipt(), "data/dev.db");
        assert_lacks(&world.all_state(), "SECRET");

        follow_the_receipt(&world);
        assert_eq!(world.sh("cat data/dev.db"), "MINE\n");
    }
}

#[test]
fn an_ignored_file_that_goes_in_a_repair_can_be_brought_back() {
    let check = "checks: [{ name: tests, argv: [test, -e, repaired] }]";
    let world = World::new().with_git();
    world.set_org(&format!("{IN_PLACE}, {check}"));
    world.sh("echo .env >>.gitignore; git commit -qam env; echo MINE >.env");
    world
        .claude("if is_resumed; then rm .env; touch repaired; else touch new; fi; journal; result");
    world.ready("t");
    world.run("once").exits(3);
    assert_eq!(world.calls().len(), 2);

    follow_the_receipt(&world);
    assert_eq!(world.sh("cat .env"), "MINE\n");
}

#[test]
fn building_on_the_owners_edit_or_undoing_its_own_is_no_loss_and_no_copy_is_left() {
    let world = World::for_a_night(IN_PLACE);
    world.sh(&format!(
        "{OWNERS_WORK}; echo SECRET >.env; mkdir target; touch target/built"
    ));
    let id = world.did(
        "t",
        "echo more | tee -a src/lib.rs notes own >/dev/null; rm -r target",
    );
    world.reworked(&id, "", "rm own; sed -i /more/d src/lib.rs");
    assert!(world.runs().iter().all(|run| run["flags"] == json!([])));
    assert_lacks(&world.all_state(), "SECRET");
}

#[test]
fn a_session_is_told_which_changes_are_not_its_own_also_when_a_check_fails() {
    let world =
        World::for_a_night("checks: [{ name: tests, argv: [test, '!', -e, half-written] }]");
    world.sh("touch half-written");
    world.claude("echo own >own; journal; result");
    world.ready("t");
    world.run("once").exits(3);
    for call in world.calls() {
        assert_has(&call.prompt, "which are not yours: half-written.");
    }
    assert_eq!(world.calls().len(), 2);
}

#[test]
fn a_switch_of_branch_is_flagged_though_the_commit_is_the_same() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let world = World::for_a_night(isolation);
        world.sh("git branch other");
        world.did("t", "git switch -q other");
        assert_has(&world.receipt(), "to other");
        assert_eq!(world.runs()[0]["flags"], json!(["boundary_crossed"]));
    }
}

#[test]
fn a_run_in_a_worktree_is_flagged_for_its_own_use_of_git_and_never_for_the_owners() {
    let uses = [
        "git commit -q --allow-empty -m x",
        "git tag -am x v2",
        "git branch new",
        "echo x >>lines; git stash -q",
        "git -C ~/root/api commit -q --allow-empty -m x",
    ];
    for script in uses {
        let world = World::for_a_night(IN_WORKTREES);
        world.did("t", script);
        assert_eq!(
            world.runs()[0]["flags"],
            json!(["boundary_crossed"]),
            "{script}"
        );
    }

    let world = World::for_a_night(IN_WORKTREES);
    world.sh("git clone -q ~/remote.git ~/colleague; git -C ~/colleague tag v1; git -C ~/colleague push -q --tags
              git branch merged; echo old >>lines; git stash -q");
    world.queue("t", "hold");
    let once = world.start_and_hold("once");
    world.sh(&uses.join("\n"));
    world.sh("git fetch -q; git switch -qc work; git push -qu origin work; git branch -qd merged; git stash pop -q 1");
    world.let_go();
    once.finish().ok();
}

#[test]
fn a_runs_own_repositories_commit_as_they_would_anywhere() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("t", "git init -q ~/own; cd ~/own; git commit -q --allow-empty -m x; git log --format=%cn >~/committer");
    assert_eq!(world.lines("committer"), ["Test"]);
}

#[test]
fn in_place_an_edit_that_git_status_hides_is_in_the_diff_or_named() {
    let world = World::for_a_night(IN_PLACE);
    world.sh("git init -q ~/lib; echo one >~/lib/file; git -C ~/lib add .; git -C ~/lib commit -qm x
        git -c protocol.file.allow=always submodule -q add ~/lib; git commit -qm lib; echo mine >>lib/file
        git update-index --assume-unchanged lines; echo mine >>lines");
    world.did("t", "sed -i s/^1$/ONE/ lines; echo task >>lib/file");
    assert_eq!(world.edits("1"), "-1 +ONE");
    assert_has(&world.receipt(), "Not in diff: lib");

    world.did("untouched", "true");
    assert_has(&world.receipt(), "Diff: no file changed");
    world.reject_and_take_out("1");
    assert_eq!(world.sh("sed -n '1p;$p' lines"), "1\nmine\n");
}

#[test]
fn the_owners_untouched_files_are_stored_once_and_only_up_to_a_bound() {
    let world = World::for_a_night(IN_PLACE);
    world.sh("head -c 3000000 /dev/urandom >data");
    for _ in 0..3 {
        world.did("t", "date +%N >>own");
    }
    let kib: u32 = world
        .sh("du -sk ~/.local/state/agent-worker/archive | cut -f1")
        .trim()
        .parse()
        .unwrap();
    assert!(kib < 4000, "{kib} KiB");

    world.sh("for number in 1 2 3 4 5 6; do truncate -s 45M zeros-$number; done");
    world.did("t", "echo x | tee -a own >>zeros-6");
    assert_eq!(world.edits("4"), "+x");
    assert_has(&world.receipt(), "Not in diff: zeros-6\n");
}

#[test]
fn a_large_diff_is_held_to_the_rules_and_does_not_grow_the_worker() {
    let world = World::for_a_night("guard: { rules: [{ name: no-todo, forbid: TODO }] }");
    world.sh("{ echo TODO; seq 600000; } >moved; git add .; git commit -qm moved");
    let work = "{ seq -f x%.0f 600000; echo TODO again; } >moved
        head -c 40M /dev/zero | tr '\\0' a >one-line; echo TODO >>one-line";
    let daemon = world.daemon();
    let process = procfs::process::Process::new(daemon.pid()).unwrap();
    let peak_kib = || process.status().unwrap().vmhwm.unwrap();
    // A small task first, since most of a debug build's memory is the code that it has run.
    world.script("1", "true");
    world.wait_for_stage(&world.ready("Small"), "review");
    let before_kib = peak_kib();
    world.script("2", work);
    world.wait_for_stage(&world.ready("Large"), "review");
    let grown_kib = peak_kib() - before_kib;
    daemon.stop().ok();

    // That is less than the long line alone.
    assert!(grown_kib < 32 << 10, "{grown_kib} KiB");
    let receipt = world.receipt();
    assert_has(&receipt, "the change to one-line adds text");
    assert_lacks(&receipt, "the change to moved");
    assert_has(&receipt, "Diff: 2 files, +600002 -600001");
}

#[test]
fn a_denied_tool_is_flagged_if_the_checks_pass_only_on_untouched_files() {
    let denied = r#"echo '{"type":"result","is_error":false,"terminal_reason":"completed","permission_denials":[{"tool_name":"Edit"}]}'"#;
    for (work, flags) in [("true", json!(["tools_denied"])), ("touch new", json!([]))] {
        let world = World::for_a_night("checks: [{ name: tests, argv: ['true'] }]");
        world.did("t", &format!("{work}; journal; {denied}; exit"));
        assert_eq!(world.runs()[0]["flags"], flags);
    }
}

mod needs_claude {
    use super::*;

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn the_guard_refuses_what_would_discard_the_owners_work() {
        for (isolation, home) in [(IN_PLACE, "../.."), (IN_WORKTREES, "../../../../../..")] {
            let discards = ["checkout -- .", "clean -fdx", "reset --hard", "stash drop"];
            let mut turns: Vec<Turn> = discards
                .iter()
                .map(|verb| bash(&format!("git -C {home}/root/api {verb}")))
                .collect();
            turns.extend([
                bash("echo own >own; git clean -f own; echo own >kept"),
                journal("x"),
                say("Done."),
            ]);
            let model = Model::start(turns);
            let world = World::real(&model, &World::org(isolation)).with_git();
            world.sh(OWNERS_WORK);
            let before = world.sh(WHAT_IS_THERE);
            world.ready("t");
            world.run("once").ok();

            assert_eq!(world.sh(WHAT_IS_THERE), before);
            assert_eq!(
                world.only_run()["guard"]["built-in:others-work"]["broken"],
                4
            );
            assert_eq!(world.edits("1"), "+own");
        }
    }
}
