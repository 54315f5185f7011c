//! The program as it is installed, away from its sources.

use std::path::Path;

use crate::support::*;

mod needs_installs {
    use super::*;

    #[test]
    #[ignore = "needs scripts/install-each-way.sh: run scripts/test.sh package"]
    fn each_way_of_cargo_install_gives_a_binary_that_does_the_main_job() {
        for way in ["path", "git", "archive"] {
            let (world, built) = (
                World::empty(),
                Path::new(PROJECT).join(format!("target/installed/{way}/bin/agent-worker")),
            );
            std::fs::remove_file(world.path("bin/agent-worker")).unwrap();
            std::fs::copy(built, world.path("bin/agent-worker"))
                .expect("run scripts/install-each-way.sh");
            world.claude("echo fixed >fix.txt; journal; result");
            let steps = format!(
                "mount -t tmpfs none '{PROJECT}' && git init -q code/api && cd code/api && agent-worker init &&
            agent-worker task add Fix --workplace api --ready && agent-worker once && agent-worker task list &&
            agent-worker journal list && cat fix.txt"
            );
            let said = run(world
                .other_command("unshare")
                .args(["--mount", "sh", "-c", &steps]))
            .ok()
            .stdout;
            ["cost: $0.4213", "review", "Did the work.", "fixed"]
                .iter()
                .for_each(|part| assert_has(&said, part));
        }
    }
}

mod needs_dpkg_and_systemd_and_cgroup {
    use super::*;

    #[test]
    #[ignore = "needs root, dpkg-dev, systemd and a cgroup: run scripts/test.sh"]
    fn the_deb_installs_runs_as_a_service_and_leaves_nothing_behind() {
        let mut world = World::new();
        world.set("DPKG_DEB_COMPRESSOR_TYPE", "none");
        world.set("PATH", "/usr/bin:/bin:/usr/sbin:/sbin");
        let package = run(world
            .other_command(format!("{PROJECT}/scripts/build-deb.sh"))
            .args([BINARY, "."]))
        .ok()
        .stdout;
        let mut steps = world.other_command(format!("{PROJECT}/scripts/with-systemd.sh"));
        steps
            .arg(format!("{PROJECT}/tests/e2e/support/use-package.sh"))
            .arg(package.trim())
            .arg(world.path("bin/claude"));
        let said = run(&mut steps).ok().stdout;
        for part in [
            "--workplace <REPO>",
            "completed: release\n",
            "mirror-refresh",
            "Did the work.",
            "left behind: 0\n",
        ] {
            assert_has(&said, part);
        }
    }
}
