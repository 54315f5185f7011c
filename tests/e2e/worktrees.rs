//! What a worktree has of its checkout, and what is saved when it goes.

use serde_json::{Value, json};

use crate::support::model::*;
use crate::support::*;

/// With the submodule `lib`, which has one of its own, and an empty one, `unused`.
fn with_submodules(keys: &str) -> World {
    let world = World::for_a_night(keys);
    world.sh("git() { command git -c protocol.file.allow=always \"$@\"; }
        for name in inner lib unused; do
            git init -q ~/$name; echo $name >~/$name/file; echo ignored >~/$name/.gitignore
            [[ $name != lib ]] || git -C ~/lib submodule -q add ../inner
            git -C ~/$name add .; git -C ~/$name commit -qm first
        done
        git submodule -q add ~/lib; git submodule -q add ~/unused; git commit -qm submodules
        git submodule -q update --init --recursive lib; git submodule -q deinit unused
        mv ~/lib ~/offline");
    world
}

fn inbox(world: &World) -> Vec<Value> {
    world.json("status")["attention"]
        .as_array()
        .unwrap()
        .clone()
}

/// Closes the task, and has the worker look at its worktree.
fn close(world: &World, id: &str) -> Ran {
    world.run(&format!("task done {id}")).ok();
    world.run("once").ok()
}

#[test]
fn submodules_are_filled_as_in_the_checkout_for_a_session_and_for_accepts_checks() {
    let check = "checks: [{ name: tests, argv: [cat, lib/inner/file] }]";
    let world = with_submodules(&format!("{IN_WORKTREES}, {check}"));
    let config = world.sh("cat .git/config");
    world.did("t", "cat lib/file lib/inner/file >found; ls unused >>found");
    assert_eq!(world.edits("1"), "+lib +inner");
    assert_eq!(world.runs()[0]["flags"], json!([]));
    assert_eq!(world.sh("cat .git/config"), config);

    world.sh("echo x >later; git add later; git commit -qm later");
    assert_has(&world.run("task accept 1").ok().stderr, "the check `tests`");
    world.run("once").ok();
    assert_eq!(
        world.sh("git worktree list | wc -l; git status --short"),
        "1\n"
    );
}

#[test]
fn the_ignored_files_that_worktreeinclude_names_are_copied_and_stay_out_of_the_change() {
    let world = World::for_a_night(IN_WORKTREES);
    world.sh(
        r"printf '.env*\nkeys/\n' >>.gitignore; git commit -qam ignore
        printf '\xef\xbb\xbf.env\r\nkeys/\r\nuntracked\r\n' >.worktreeinclude
        mkdir keys; echo 1 | tee .env .env.other keys/a untracked",
    );
    world.did("t", "ls -A . keys >~/found");
    let found = world.lines("found");
    let has = |name: &str| found.iter().any(|line| line == name);
    assert_eq!(
        [".env", "a", ".env.other", "untracked"].map(has),
        [true, true, false, false]
    );
    assert_has(&world.receipt(), "Diff: no file changed");
}

#[test]
fn a_remote_base_is_fetched_and_else_the_last_known_commit_is_used() {
    let world = World::for_a_night(&format!("{IN_WORKTREES}, base: origin/main"));
    world.sh(
        "git switch -qc other; echo other >>lines; git commit -qam other
        git clone -q ~/remote.git ~/colleague; cd ~/colleague
        echo theirs >>lines; git commit -qam theirs; git tag v1; git push -q --tags origin main",
    );
    let branches = world.sh("git show-ref --heads --tags");
    world.did("one", "tail -1 lines >one");
    assert_eq!(world.edits("1"), "+theirs");
    assert_eq!(world.sh("git show-ref --heads --tags"), branches);
    assert_eq!(world.runs()[0]["flags"], json!([]));

    world.sh("mv ~/remote.git ~/offline.git");
    world.did("two", "tail -1 lines >two");
    assert_eq!(world.edits("2"), "+theirs");
    assert_has(
        &world.receipt(),
        "origin/main could not be fetched, so it started from the last known commit",
    );

    world.run("task accept 1 --branch side").ok();
    world.run("task accept 2").ok();
    assert_eq!(
        world.sh("git log -2 --format=%s side; git log -2 --format=%s main"),
        "one\ntheirs\ntwo\nlines\n"
    );
}

#[test]
fn a_base_that_does_not_exist_keeps_the_tasks_ready() {
    let world = World::for_a_night(&format!("{IN_WORKTREES}, base: trunk"));
    world.queue("t", "true");
    assert_has(&world.run("doctor").stdout, "has no `trunk`");
    world.run("once").exits(1);
    assert_eq!(only(inbox(&world))["kind"], "broken_workplace");
    assert_eq!(world.stage("1"), "ready");
}

#[test]
fn the_files_of_an_ignored_folder_that_was_moved_are_saved() {
    for (first, second) in [
        (
            "mkdir -p target/draft; echo PRECIOUS >target/draft/audit.md",
            "mv target/draft target/final",
        ),
        ("mkdir target", "mv ~/data target/final"),
    ] {
        let checks = "checks: [{ name: tests, argv: ['true'] }]";
        let world = World::for_a_night(&format!("{IN_WORKTREES}, {checks}"));
        world.sh("mkdir ~/data; echo PRECIOUS >~/data/audit.md");
        world.did("t", first);
        world.reworked("1", "", second);
        close(&world, "1");
        let saved = world.state("patches/acme/1-api.files/target/final/audit.md");
        assert_eq!(std::fs::read_to_string(saved).unwrap(), "PRECIOUS\n");
    }
}

#[test]
fn the_work_of_a_run_whose_diff_failed_is_saved_when_its_task_starts_afresh() {
    let checks = "checks: [{ name: tests, argv: ['true'] }]";
    let world = World::for_a_night(&format!("{IN_WORKTREES}, {checks}"));
    world.program(
        "bin/git",
        r#"[[ -e ~/broken && " $* " == *" status "* ]] && exit 128; exec /usr/bin/git "$@""#,
    );
    world.did("t", "echo PRECIOUS >new; touch ~/broken");
    assert_has(&world.receipt(), "no diff was recorded");
    assert_has(&world.receipt(), "tests unjudged");
    world.sh("rm ~/broken");
    world.reworked("1", "--fresh", "true");
    assert_has(&world.sh("cat ~/.local/state/*/patches/*/*"), "+PRECIOUS");
}

#[test]
fn a_file_is_saved_whole_if_a_filter_of_gits_leaves_part_of_it_out() {
    let world = World::for_a_night(IN_WORKTREES);
    world.sh("git config filter.strip.clean 'sed /OUTPUT/d'
        echo 'lines filter=strip' >.gitattributes; git add .; git commit -qm filter");
    world.did("t", "echo OUTPUT >>lines; touch new");
    world.run("task accept 1").ok();
    world.run("once").ok();
    let saved = world.state("patches/acme/1-api.files/lines");
    assert_has(&std::fs::read_to_string(saved).unwrap(), "OUTPUT");
}

#[test]
fn build_output_goes_with_the_worktree_and_is_neither_named_nor_saved() {
    let keys = "setup: [touch, installed], caches: [cache], checks: [{ name: tests, argv: [touch, coverage] }]";
    let world = World::for_a_night(&format!("{IN_WORKTREES}, {keys}"));
    world.sh(
        r"printf '%s\n' installed coverage cache __pycache__ >>.gitignore; git commit -qam ignore",
    );
    let work = "mkdir -p cache target src/__pycache__; touch cache/a target/{CACHEDIR.TAG,a} src/__pycache__/a new";
    world.did("t", work);
    assert_lacks(&world.receipt(), "Not in diff");
    world.run("task accept 1").ok();
    world.run("once").ok();
    assert!(!world.state("worktrees/acme/1-api").exists() && !world.state("patches").exists());
}

#[test]
fn a_worktree_that_is_kept_is_looked_at_once_and_is_in_the_inbox_until_its_cause_has_gone() {
    for file in ["large", "target/large"] {
        let world = World::for_a_night(IN_WORKTREES);
        world.did("t", &format!("mkdir target; truncate -s 51M {file}"));
        assert_has(&close(&world, "1").stderr, "is kept");
        world.program("bin/git", r#"echo >>~/git-calls; exec /usr/bin/git "$@""#);
        assert_eq!(world.run("once").ok().stderr.matches("is kept").count(), 0);
        assert_eq!(world.lines("git-calls").len(), 0);
        let item = only(inbox(&world));
        assert_eq!(item["kind"], "kept_worktree");
        assert_has(text(&item["detail"]), file);

        world.sh_in_task("1", &format!("rm {file}"));
        world.run("once").ok();
        assert!(inbox(&world).is_empty() && !world.state("worktrees/acme/1-api").exists());
    }
}

#[test]
fn after_a_fresh_clone_the_worktree_is_made_again_from_the_change() {
    let world = World::for_a_night(IN_WORKTREES);
    let id = world.did("t", "echo first >new");
    world.sh_in_task(&id, "echo PRECIOUS >by-hand");
    world.sh("cd ..; rm -rf api; git clone -q ~/remote.git api");
    world.reworked(&id, "", "echo second >>new; git status --short >~/status");

    assert_eq!(world.edits(&id), "+first +second");
    assert_eq!(world.lines("status"), ["?? new"]);
    assert_has(text(&only(inbox(&world))["detail"]), "1-api.kept-1");
    assert_eq!(
        world.read(world.state("worktrees/acme/1-api.kept-1/by-hand")),
        "PRECIOUS\n"
    );
}

#[test]
fn a_run_whose_workplace_was_moved_says_in_the_inbox_why_it_has_no_diff() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let world = World::for_a_night(isolation);
        world.did("t", "echo new >new; mv ~/root/api ~/root/moved");
        assert_has(text(&only(inbox(&world))["detail"]), "no diff was recorded");
    }
}

#[test]
fn a_task_of_a_new_store_gets_a_fresh_worktree_and_the_old_ones_work_is_saved() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("old", "echo OLD >old; mkdir target; echo OLD >target/old");
    world.edit_store("DELETE FROM changes; DELETE FROM comments; DELETE FROM run_events; DELETE FROM runs; DELETE FROM tasks");
    assert_eq!(world.did("new", "ls >~/found"), "1");
    assert_eq!(world.lines("found"), ["lines", "migrations", "src"]);
    assert_has(&world.read(world.state("patches/acme/1-api.patch")), "+OLD");
    assert_eq!(
        world.read(world.state("patches/acme/1-api.files/target/old")),
        "OLD\n"
    );
}

#[test]
fn a_new_worktree_is_read_once_before_its_session_and_once_after_it() {
    let world = World::for_a_night(IN_WORKTREES);
    let log = r#"[[ " $* " != *" status "* ]] || basename "$PWD" >>~/read; exec /usr/bin/git "$@""#;
    world.program("bin/git", log);
    world.did("t", "echo session >>~/read; echo new >new");
    let mut read = world.lines("read");
    read.retain(|folder| folder != "api");
    assert_eq!(read, ["1-api", "session", "1-api"]);
    assert_eq!(world.edits("1"), "+new");
}

#[test]
fn a_fresh_start_works_after_a_session_made_its_worktree_a_repository_of_its_own() {
    let world = World::for_a_night(IN_WORKTREES);
    let id = world.did(
        "t",
        "rm .git; git init -q; git add .; git commit -qm own; echo old >old",
    );
    world.sh("echo later >later; git add later; git commit -qm later");
    world.reworked(&id, "--fresh", "echo new >new");
    assert_eq!(world.edits(&id), "+new");
}

mod needs_claude {
    use super::*;

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn a_session_is_given_the_same_instructions_and_skills_as_in_place() {
        let files = [
            "CLAUDE.md",
            "CLAUDE.local.md",
            ".claude/CLAUDE.md",
            ".claude/rules/rule.md",
            ".claude/skills/outer/SKILL.md",
            "api/CLAUDE.md",
            "api/CLAUDE.local.md",
            "api/.claude/rules/rule.md",
            "api/.claude/skills/inner/SKILL.md",
            "api/src/CLAUDE.md",
        ];
        let marks_sent = |isolation: &str| {
            let read = call("Read", json!({ "file_path": "src/lib.rs" }));
            let model = Model::start([read, journal("x"), say("Done.")]);
            let world = World::real(&model, &World::org(isolation)).with_git();
            world.sh(r"printf 'CLAUDE*\n.claude\n' >.git/info/exclude");
            for (number, file) in files.iter().enumerate() {
                let mark = format!("MARK-{number}");
                let text = if file.ends_with("SKILL.md") {
                    format!("---\ndescription: {mark}\n---\n")
                } else {
                    mark
                };
                world.write(&format!("root/{file}"), text);
            }
            world.ready("t");
            world.run("once").ok();
            let sent = model.turns().last().unwrap().to_string();
            assert_lacks(&sent, r#""name":"EnterWorktree""#);
            let numbered = files.iter().enumerate();
            let given = numbered.filter(|(number, _)| sent.contains(&format!("MARK-{number}")));
            given.map(|(_, file)| *file).collect::<Vec<_>>()
        };
        let in_place = marks_sent(IN_PLACE);
        assert!(in_place.len() >= 8, "{in_place:?}");
        assert_eq!(marks_sent(IN_WORKTREES), in_place);
    }

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn a_session_cannot_leave_for_a_worktree_of_the_clis() {
        let enter = call("EnterWorktree", json!({ "name": "elsewhere" }));
        let model = Model::start([enter, bash("echo new >new"), journal("x"), say("Done.")]);
        let world =
            World::real(&model, "task: { allowed_tools: [Bash, EnterWorktree] }").with_git();
        world.ready("t");
        world.run("once");
        assert_has(&world.patch(), "+new");
        assert_eq!(world.sh("git worktree list | wc -l"), "1\n");
    }
}

mod needs_lfs {
    use super::*;

    #[test]
    #[ignore = "needs Git LFS: run scripts/test.sh"]
    fn large_files_have_their_contents_and_a_post_checkout_hook_stops_no_task() {
        let world = World::for_a_night(IN_WORKTREES);
        world.sh("git lfs install; git lfs track '*.bin'; echo payload >large.bin; git add .; git commit -qm lfs");
        world.program(
            "root/api/.git/hooks/post-checkout",
            "./node_modules/.bin/tool",
        );
        world.did("t", "cp large.bin found");
        assert_eq!(world.edits("1"), "+payload");
    }

    #[test]
    #[ignore = "needs Git LFS: run scripts/test.sh"]
    fn the_contents_of_large_files_are_saved_beside_a_patch() {
        for starts_afresh in [false, true] {
            let world = World::for_a_night(IN_WORKTREES);
            world.sh("git lfs install; git lfs track '*.bin'; git add .; git commit -qm lfs");
            world.did("t", "echo PRECIOUS >model.bin");
            if starts_afresh {
                world.reworked("1", "--fresh", "true");
            } else {
                close(&world, "1");
            }
            world.sh(
                "rm -r .git/lfs/objects/*; saved=~/.local/state/agent-worker/patches/acme/1-api
            cp -r \"$saved.lfs/.\" .git/lfs/objects; git apply --index \"$saved.patch\"",
            );
            assert_eq!(world.sh("cat model.bin"), "PRECIOUS\n");
        }
    }
}

mod slow {
    use super::*;

    #[test]
    fn nothing_that_a_session_wrote_is_deleted_unsaved_and_the_receipt_names_it() {
        for (work, name) in [
            (
                "mkdir target; echo PRECIOUS >target/audit.md; touch -d 2001-01-01 target/audit.md",
                "target/audit.md",
            ),
            ("echo PRECIOUS >unused/file", "unused"),
            ("echo PRECIOUS >>lib/file", "lib"),
            ("echo PRECIOUS >lib/ignored", "lib/ignored"),
            ("echo PRECIOUS >>lib/from-setup", "lib"),
            (
                "cd lib/inner; echo PRECIOUS >file; git commit -qam PRECIOUS; git checkout -q HEAD~; cd ../..",
                "lib/inner/file",
            ),
            (
                "git update-index --skip-worktree lines; echo PRECIOUS >>lines",
                "1 file",
            ),
            (
                "git update-index --assume-unchanged lines; echo PRECIOUS >>lines",
                "1 file",
            ),
            (
                "mkdir target; git init -q target/own; git -C target/own commit -q --allow-empty -m PRECIOUS",
                "target/own/",
            ),
        ] {
            let world = with_submodules(&format!("{IN_WORKTREES}, setup: [touch, lib/from-setup]"));
            world.sh(
                "git config diff.ignoreSubmodules all; git config status.showUntrackedFiles no",
            );
            world.did("t", work);
            assert_has(&world.receipt(), name);
            close(&world, "1");
            let places = "~/.local/state/agent-worker/patches ~/.local/state/agent-worker/worktrees .git/worktrees";
            let found = world.sh(&format!("grep -rls PRECIOUS {places} || true"));
            assert_ne!(found, "", "{work}");
            let is_kept = world.state("worktrees/acme/1-api").exists();
            let is_said = inbox(&world)
                .iter()
                .any(|item| item["kind"] == "kept_worktree");
            assert_eq!(is_kept, is_said, "{work}");
        }
    }
}
