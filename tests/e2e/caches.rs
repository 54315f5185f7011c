//! The folders that pass from one task's worktree to the next.

use serde_json::json;

use crate::support::*;

/// As a build tool, it makes `target/lines` only if that is older than `lines`, and counts that.
/// It notes in `~/built` the last line of its artefact.
const BUILD: &str = "mkdir -p target; echo >>target/builds
    [[ target/lines -nt lines ]] || cp lines target/lines
    wc -l <target/builds >>~/builds; tail -1 target/lines >>~/built";

fn world() -> World {
    let keys = "caches: [target/], setup: [sh, -c, 'echo >>~/set-up']";
    let world = World::for_a_night(&format!("{IN_WORKTREES}, {keys}"));
    world.program("bin/build", BUILD);
    world
}

fn copies(world: &World) -> usize {
    files_in(&world.state(""))
        .iter()
        .filter(|path| path.ends_with("target/builds"))
        .count()
}

#[test]
fn there_is_one_copy_however_many_tasks_wait_and_the_checkouts_own_is_not_touched() {
    let world = world();
    world.sh("mkdir target; echo mine >target/builds");
    for name in ["one", "two", "three"] {
        world.did(name, &format!("touch {name}; build"));
    }
    assert_eq!(copies(&world), 1);

    world.run("task accept 1 2").ok();
    world.run("task reject 3").ok();
    world.run("once").ok();
    world.did(
        "four",
        "build; rm -r target; ln -s ~/root/api/target .; build",
    );
    world.did("five", "build");
    assert_eq!(world.lines("builds")[..4], ["1", "2", "3", "4"]);
    // The fourth task built through its own link. The fifth was not given that link.
    assert_eq!(world.lines("root/api/target/builds"), ["mine", ""]);
}

#[test]
fn a_session_never_gets_another_tasks_artefacts_for_current() {
    let world = world();
    world.did("bad", "echo BAD >>lines; build");
    world.did("good", "echo good >>lines; build");
    world.reworked("1", "", "build");
    assert_eq!(world.lines("set-up").len(), 3);
    world.reworked("1", "", "build");
    assert_eq!(world.lines("set-up").len(), 3);
    world.reworked("2", "", "build");
    assert_eq!(world.lines("built"), ["BAD", "good", "BAD", "BAD", "good"]);
    assert_eq!(world.lines("builds"), ["1", "2", "3", "4", "5"]);
    assert_eq!(world.edits("1"), "+BAD");
}

#[test]
fn a_check_never_passes_on_another_tasks_artefacts() {
    let world = world();
    let check = "checks: [{ name: tests, argv: [sh, -c, 'build; ! grep BAD target/lines'] }]";
    world.set_org(&format!(
        "{IN_WORKTREES}, caches: [target], repair_rounds: 0, {check}"
    ));
    world.did("bad", "echo BAD >>lines");
    world.did("good", "echo good >>lines");
    assert_eq!(world.runs()[0]["flags"], json!([]));
    world.reworked("1", "", "true");
    assert_eq!(world.runs()[0]["flags"], json!(["check_failed"]));
    world.reworked("2", "", "true");
    assert_eq!(world.runs()[0]["flags"], json!([]));
    assert_has(
        &world.run("task accept 1").exits(1).stderr,
        "the check `tests`",
    );
    assert_eq!(world.lines("builds").last().unwrap(), "9");
}

#[test]
fn a_folder_that_git_does_not_ignore_is_not_passed_on() {
    let world = World::for_a_night(&format!("{IN_WORKTREES}, caches: [src, vendor]"));
    world.did("one", "mkdir vendor; echo x >vendor/x");
    assert_has(&world.receipt(), "git does not ignore src, vendor");
    assert_has(
        &world.run("doctor").stdout,
        "git does not ignore src, vendor",
    );
    world.did("two", "true");
    assert_eq!(world.sh_in_task("1", "ls src vendor | wc -l"), "5\n");

    for folder in ["..", "/tmp", "~/cache", ".", ".git", "*/target"] {
        world.set_org(&format!("{IN_WORKTREES}, caches: ['{folder}']"));
        assert_has(&world.run("status").exits(2).stderr, "within the workplace");
    }
}

#[test]
fn a_cache_that_a_task_has_made_part_of_its_change_stays_with_that_task() {
    for step in ["git add -f target/made", ": >.gitignore"] {
        let world = World::for_a_night(&format!("{IN_WORKTREES}, caches: [target]"));
        let work = format!("mkdir target; echo PRECIOUS >target/made; {step}");
        world.did("accepted", &work);
        world.did("closed", &work);
        world.run("task done 2").ok();
        world.did("later", "ls target >~/found; true");

        assert_eq!(world.lines("found").len(), 0, "{step}");
        assert_has(&world.sh("cat ~/.local/state/*/patches/*/2-*"), "+PRECIOUS");
        world.run("task accept 1").ok();
        assert_eq!(world.sh("git show HEAD:target/made"), "PRECIOUS\n");
    }
}

#[test]
fn a_shell_gives_an_older_task_its_caches_and_setup_and_no_run_takes_them_meanwhile() {
    let world = world();
    world.did("old", "echo old >>lines; build");
    world.did("new", "echo new >>lines; build");
    let listed = world.json("review");

    let said = world
        .run("task shell 1 -- sh -c 'build; exit 7'")
        .exits(7)
        .stderr;
    assert_has(&said, "outside the sandbox");
    assert_eq!(world.lines("builds"), ["1", "2", "3"]);
    assert_eq!(world.lines("built"), ["old", "new", "old"]);
    assert_eq!(world.lines("set-up").len(), 3);
    assert_eq!(world.json("review"), listed);

    let shell = world.start("task shell 1 -- sh -c 'touch ~/in; until [ -e ~/go ]; do sleep 0.02; done; ls target/builds'");
    world.wait_for_file("in");
    world.did("newer", "build");
    world.let_go();
    shell.finish().ok();
}

#[test]
fn the_setup_before_a_shell_neither_makes_edits_nor_overwrites_any() {
    let keys = "caches: [target], setup: [cp, lines, src/lib.rs]";
    let world = World::for_a_night(&format!("{IN_WORKTREES}, {keys}"));
    world.did("one", "echo one >>lines");
    world.did("two", "touch two");
    world.run("task shell 1 -- true").ok();
    assert_eq!(world.json("review")[0]["edits"], json!(null));

    world.sh_in_task("2", "echo mine >src/lib.rs");
    assert_eq!(
        world.run("task shell 2 -- cat src/lib.rs").ok().stdout,
        "mine\n"
    );
}
