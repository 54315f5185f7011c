//! Debian's PostgreSQL, on loopback. The benchmark uses this too.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

pub struct Postgres {
    folder: tempfile::TempDir,
    port: u16,
}

pub const PASSWORD: &str = "made-up-password";

impl Postgres {
    /// `settings` are lines of `postgresql.conf`. Its files go into a new folder in `parent`.
    pub fn new(parent: impl Into<PathBuf>, settings: &str) -> Self {
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let server = Self {
            folder: tempfile::tempdir_in(parent.into()).unwrap(),
            port,
        };
        fs::write(server.folder.path().join("password"), PASSWORD).unwrap();
        server.tool(
            "initdb",
            &[
                "--no-sync",
                "--username=worker",
                "--pwfile=password",
                "--auth=scram-sha-256",
                "--encoding=UTF8",
            ],
        );
        let settings = format!(
            "port = {port}\nunix_socket_directories = ''\nmax_connections = 200\n{settings}\n"
        );
        fs::write(
            server.folder.path().join("data/postgresql.auto.conf"),
            settings,
        )
        .unwrap();
        server.start();
        server
    }

    /// PostgreSQL refuses to run as root.
    fn tool(&self, name: &str, arguments: &[&str]) {
        let mut command = Command::new("unshare");
        command
            .args(["--map-user=65534", "--map-group=65534"])
            .arg(program(name))
            .args(arguments);
        let output = command
            .current_dir(&self.folder)
            .env("PGDATA", "data")
            .output()
            .unwrap();
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        assert!(
            output.status.success() || std::thread::panicking(),
            "{name}: {}{log}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    pub fn start(&self) {
        self.tool("pg_ctl", &["start", "--wait", "--log=log"]);
    }

    /// As in a crash.
    pub fn stop(&self) {
        self.tool("pg_ctl", &["stop", "--wait", "--mode=immediate"]);
    }

    /// Returns its URL.
    pub fn new_database(&self) -> String {
        let (server, name) = (
            format!("postgresql://worker:{PASSWORD}@127.0.0.1:{}", self.port),
            format!("db{}", fastrand::u64(..)),
        );
        psql(
            &format!("{server}/postgres"),
            &format!("CREATE DATABASE {name}"),
        );
        format!("{server}/{name}")
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Returns the rows, a line each.
#[track_caller]
pub fn psql(url: &str, statements: &str) -> String {
    let output = Command::new(program("psql"))
        .args(["-XqAt", "-c", statements, url])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

pub fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql")
        .expect("PostgreSQL is not installed; run scripts/test.sh");
    versions
        .map(|entry| entry.unwrap().path())
        .max()
        .unwrap()
        .join("bin")
        .join(name)
}
