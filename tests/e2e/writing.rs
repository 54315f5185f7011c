//! Writing an accepted change to the checkout's files can be cut short at any file.

use crate::support::*;

#[test]
fn an_accept_that_is_killed_while_git_writes_a_file_leaves_none_half_written() {
    let world = World::for_a_night(IN_WORKTREES);
    world.sh("echo '* filter=slow' >.git/info/attributes");
    world.did(
        "t",
        "echo 41 >>lines; mkdir new; echo a >new/a; echo z >>src/lib.rs; rm -r migrations",
    );
    let smudge = "[[ $1 != src/lib.rs || -e ~/held ]] || { touch ~/held; sleep 600; }; cat";
    world.program("bin/smudge", smudge);
    world.sh("git config filter.slow.smudge 'smudge %f'");

    drop(world.start_and_hold("task accept 1"));
    assert_eq!(world.sh("git status --short"), "");
    world.run("task accept 1").ok();
    assert_eq!(
        world.sh("git status --short --ignored; cat src/lib.rs"),
        "one\ntwo\nz\n"
    );
    assert!(!world.path("root/api/migrations").exists());
}

#[test]
fn new_files_and_folders_get_the_owners_permissions() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did(
        "t",
        "mkdir -p a/b; echo c >a/b/c; rm lines; mkdir lines; echo x >lines/x; chmod +x lines/x",
    );
    let modes = world
        .sh("umask 027; agent-worker task accept 1 >/dev/null; stat -c %a a a/b a/b/c lines/x");
    assert_eq!(modes, "750\n750\n640\n750\n");
}

mod needs_mounts {
    use super::*;

    #[test]
    #[ignore = "needs a mount namespace: run scripts/test.sh"]
    fn an_accept_that_meets_a_full_disk_says_so_and_is_finished_by_running_it_again() {
        assert!(std::env::var_os("TEST_ISOLATED").is_some());
        let world = World::new();
        world.sh("mount -t tmpfs -o size=4m none .");
        let world = world.with_scripts();
        world.set_org(IN_WORKTREES);
        world.did("t", "for n in $(seq 400); do seq 1000 >$n.txt; done");
        world.sh("head -c 3000000 /dev/zero >filler");

        let said = world.run("task accept 1").exits(1).stderr;
        assert_has(&said, "disk");
        assert_lacks(&said, "has changed");
        assert_eq!(world.sh("git status --short; rm filler"), "?? filler\n");
        world.run("task accept 1").ok();
        assert_eq!(world.sh("git status --short; ls *.txt | wc -l"), "400\n");
        world.sh("umount --lazy .");
    }
}
