//! A diff per task, and worktrees.

use std::path::PathBuf;

use crate::support::model::*;
use crate::support::*;

const TREE: &str = "find . -name .git -prune -o -name target -prune -o -type l -printf '%p -> %l\\n' -o -type f -printf '%p %m ' -exec md5sum {} ';' | sort";

#[test]
fn the_patch_is_exactly_the_runs_changes_and_index_head_and_stash_are_untouched() {
    let work = r#"echo new >'new file'; printf '\0\1\2' >binary; echo x >$'odd\t"é\n'; echo more >>src/lib.rs; echo more >>earlier
        rm dropped; mv migrations/1.sql migrations/2.sql; chmod +x .gitignore; ln -s src link; rm becomes-folder; mkdir becomes-folder target
        echo x >becomes-folder/x; echo x >target/built"#;
    for (before, after) in [
        ("git stash -q", ""),
        ("true", "git add -A; git commit -qm x"),
        ("rm -rf .git; git init -q", ""),
    ] {
        let world = World::new().with_git();
        world.sh(&format!(
            "echo >becomes-folder; git add .; git commit -qm x; echo stashed >>src/lib.rs; {before}"
        ));
        world.sh("echo INHERITED >>.gitignore; git add .gitignore; echo first >earlier; echo x >dropped; echo x >bystander; cp -a . ~/copy");
        let state = "cat .git/index .git/HEAD | md5sum; git stash list; git count-objects";
        let untouched = world.sh(state);
        world.claude(&format!("{work}\n{after}\njournal; result"));
        world.ready("t");
        world.run("once");
        assert!(!after.is_empty() || world.sh(state) == untouched);

        let patch = world.patch();
        assert!(
            !patch.contains("+INHERITED")
                && !patch.contains("bystander")
                && !patch.contains("target/"),
            "{patch}"
        );
        world.write("patch", patch);
        assert_eq!(
            world.sh(&format!("cd ~/copy; git apply ~/patch; {TREE}")),
            world.sh(TREE),
            "{before}; {after}"
        );
        assert_has(
            &world.receipt(),
            "Inherited: uncommitted changes in .gitignore, ",
        );
    }
}

#[test]
fn a_run_that_changed_nothing_says_so_and_a_workplace_with_no_git_works() {
    let world = World::new();
    world.configure(&World::org("isolation: worktree"));
    world.ready("t");
    world.run("once").ok();
    assert_eq!(only(world.calls()).cwd, world.path("root/api"));
    assert_has(
        &world
            .run(&format!("diff {}", text(&world.only_run()["id"])))
            .exits(1)
            .stderr,
        "has no diff",
    );
    let world = world.with_git();
    world.ready("t");
    world.run("once").ok();
    assert_eq!(
        (
            world.patch(),
            world.receipt().contains("Diff: no file changed")
        ),
        (String::new(), true)
    );
}

#[test]
fn a_worktree_that_no_patch_can_hold_is_kept() {
    let world = World::new().with_git();
    world.configure(&World::org("isolation: worktree"));
    world.claude("git init -q nested; journal; result");
    let id = world.ready("t");
    world.run("once").ok();
    world.run(&format!("task done {id}")).ok();
    assert_has(&world.run("once").ok().stderr, "no patch can hold nested/");
    assert!(only(world.calls()).cwd.join("nested").exists());
}

#[test]
fn a_tasks_id_is_never_taken_for_the_start_of_a_runs() {
    let world = World::new().with_git();
    world.ready("first");
    world.ready("second");
    world.run("once").ok();
    let run = world.only_run();
    let renamed = format!("2{}", &text(&run["id"])[1..]);
    world.edit_store(&format!(
        "DELETE FROM run_events; UPDATE runs SET id = '{renamed}'"
    ));

    for command in ["diff", "logs", "runs", "cancel", "abandon"] {
        let refusal = world.run(&format!("{command} 2")).exits(2).stderr;
        assert_has(&refusal, "task diff 2");
    }
    world.run(&format!("runs {}", &renamed[..3])).ok();
}

mod needs_claude {
    use super::*;

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn a_worktree_is_the_tasks_own_through_rework_and_goes_only_once_its_patch_is_saved() {
        let round = |word: &str| {
            [
                bash(&format!("echo {word} >>src/lib.rs; git commit -am x")),
                bash(&format!("echo {word} >>src/lib.rs")),
                journal("x"),
                say("Done."),
            ]
        };
        let model = Model::start([round("first"), round("second")].concat());
        let keys =
            World::org("isolation: worktree, setup: [sh, -c, 'echo >>~/set-up; touch installed']");
        let world =
            World::real(&model, &format!("keep_runs_days: 0.00000000001\n{keys}")).with_git();
        world.write(
            "root/api/.claude/skills/execute-task/SKILL.md",
            "---\nname: execute-task\ndescription: UNTRACKED SKILL\n---\n",
        );
        world.sh("echo mine >>src/lib.rs; git worktree add -q --detach ~/mine");
        let id = world.ready("t");
        world.run("once").ok();
        world
            .run(&format!("task release {id} --comment Again"))
            .ok();
        world.run("once").ok();
        assert_has(&model.turns()[0].to_string(), "UNTRACKED SKILL");
        assert_has(
            &model.turns()[4].to_string(),
            "The reviewer's comments:\\n- Again",
        );
        let worktree = PathBuf::from(text(&world.runs()[0]["worktree"]));
        assert_eq!(
            (
                world.read(worktree.join("src/lib.rs")),
                world.read(world.in_childs_home("set-up")).len()
            ),
            ("one\ntwo\nfirst\nsecond\n".into(), 1)
        );
        assert!(world.patch().contains("+second") && !world.patch().contains("+first"));

        world.write(&format!("{STATE}/patches"), "in the way");
        world.run(&format!("task done {id}")).ok();
        assert_has(&world.run("once").ok().stderr, "is kept");
        assert!(worktree.exists());
        std::fs::remove_file(world.state("patches")).unwrap();
        world.run("once").ok();
        assert!(!worktree.exists());
        let whole = format!("~/{STATE}/patches/acme/1-api.patch");
        assert_eq!(world.sh(&format!("git worktree list | wc -l; cat src/lib.rs; cd ~/mine; git apply {whole}; git status --short; cat src/lib.rs")),
            "2\none\ntwo\nmine\n M src/lib.rs\none\ntwo\nfirst\nsecond\n");
    }
}
