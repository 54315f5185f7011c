//! Worlds in which the released binary is installed, until it is upgraded to the one under test.

use std::fs;
use std::os::unix::fs::symlink;

use super::{BINARY, CONFIG, Running, STORE, World, run, with_no_sandbox};

const INSTALLED: &str = "bin/agent-worker";

impl World {
    /// The release that writes this `format`. It installs a copy, so that the path which the release knows as its own is the one upgraded.
    pub fn install_release(&self, format: i64) {
        let release = std::env::var(format!("TEST_RELEASE_{format}"))
            .expect("run this through scripts/test.sh");
        // The first release has no such key.
        self.write(
            CONFIG,
            self.read(CONFIG)
                .replace("sandbox: { enabled: false }, ", ""),
        );
        fs::remove_file(self.path(INSTALLED)).unwrap();
        // A child that another test forks would inherit a file that this process had open for
        // writing, and the copy could then not be run. So `cp` writes it.
        run(self.other_command("cp").args([&release, INSTALLED])).ok();
    }

    /// As `start`, which always runs the binary under test.
    pub fn start_release(&self, line: &str) -> Running {
        let mut release = self.other_command(self.path(INSTALLED));
        Running::start(release.args(shlex::split(line).unwrap()))
    }

    /// Installs the binary under test over the release, whose processes go on.
    #[track_caller]
    pub fn upgrade_from(&self, format: i64) {
        assert_eq!(
            self.store_format(),
            format,
            "something other than the release has written the store"
        );
        fs::remove_file(self.path(INSTALLED)).unwrap();
        symlink(BINARY, self.path(INSTALLED)).unwrap();
        // The changelog's step for those who go on with no sandbox.
        if !self.read(CONFIG).contains("sandbox") {
            self.write(CONFIG, with_no_sandbox(&self.read(CONFIG)));
        }
    }

    fn store_format(&self) -> i64 {
        const NEWEST: &str = "SELECT MAX(version) FROM schema_versions";
        if self.env.contains_key(STORE) {
            return self.sql(NEWEST).parse().unwrap();
        }
        let store = rusqlite::Connection::open(self.state("store.db")).unwrap();
        store.query_row(NEWEST, [], |row| row.get(0)).unwrap()
    }
}
