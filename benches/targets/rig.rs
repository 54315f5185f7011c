//! A throwaway home to measure in, and the figures that come out.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Instant;
use std::{fmt, fs};

use jiff::Timestamp;

pub struct Figure {
    what: String,
    value: f64,
    unit: &'static str,
    limit: f64,
}

impl Figure {
    pub fn at_most(what: impl Into<String>, value: f64, unit: &'static str, limit: f64) -> Self {
        Self {
            what: what.into(),
            value,
            unit,
            limit,
        }
    }

    /// One with no target.
    pub fn plain(what: impl Into<String>, value: f64, unit: &'static str) -> Self {
        Self::at_most(what, value, unit, f64::INFINITY)
    }

    pub fn is_met(&self) -> bool {
        self.value <= self.limit
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            what,
            value,
            unit,
            limit,
        } = self;
        write!(f, "{what:<64} {value:>9.3} {unit:<6}")?;
        if limit.is_infinite() {
            return Ok(());
        }
        let verdict = if self.is_met() { "met" } else { "MISSED" };
        write!(f, " at most {limit:<6} {verdict}")
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn milliseconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1e3
}

/// Exit 3 is a run with a flag.
pub fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(
        matches!(output.status.code(), Some(0 | 3)),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}

pub struct Rig(tempfile::TempDir);

impl Rig {
    pub fn new(keys: &str) -> Self {
        Self::with_orgs("[{ name: acme, isolation: none }]", keys)
    }

    /// Its `claude` changes a file and succeeds, unless `keys` name another.
    /// The one org has no sandbox, unless it says otherwise.
    pub fn with_orgs(orgs: &str, keys: &str) -> Self {
        let mut orgs = orgs.to_owned();
        if !orgs.contains("sandbox") {
            orgs = orgs.replacen("[{ ", "[{ sandbox: { enabled: false }, ", 1);
        }
        let (rig, claude) = (
            Self(tempfile::tempdir().unwrap()),
            if keys.contains("claude_bin") {
                ""
            } else {
                "claude_bin: ./claude\n"
            },
        );
        rig.write(
            "config.yaml",
            format!("constellation_root: .\nstate_dir: state\njobs_dir: jobs\norgs: {orgs}\n{claude}{keys}"),
        );
        rig.write("claude", "#!/bin/sh\ndate +%s%N >>changed\necho '{\"type\":\"result\",\"is_error\":false,\"terminal_reason\":\"completed\"}'");
        fs::set_permissions(rig.path("claude"), fs::Permissions::from_mode(0o755)).unwrap();
        rig
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    /// Where `scripts/bench.sh` has put a program.
    pub fn tool(variable: &str) -> PathBuf {
        let is_isolated = std::env::var_os("TEST_ISOLATED").is_some();
        std::env::var_os(variable)
            .filter(|_| is_isolated)
            .expect("run this through scripts/bench.sh")
            .into()
    }

    pub fn other_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", self.0.path())
            .env("PATH", "/usr/bin:/bin")
            .env("TZ", "Europe/Berlin");
        command
            .env("XDG_RUNTIME_DIR", self.0.path())
            .current_dir(self.0.path());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.other_command(env!("CARGO_BIN_EXE_agent-worker"));
        command
            .env("AGENT_WORKER_CONFIG", self.path("config.yaml"))
            .args(arguments);
        command
    }

    pub fn git(&self, folder: &str, line: &str) {
        succeed(
            self.other_command("git")
                .args(["-C", folder])
                .args(line.split(' ')),
        );
    }

    /// Makes `folder` a repository, with its files in one commit.
    pub fn checkout(&self, folder: &str) {
        self.write(&format!("{folder}/README"), folder);
        let commit = "-c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -qm files";
        ["init", "add .", commit]
            .iter()
            .for_each(|line| self.git(folder, line));
    }

    /// The times that `date +%s%N` has appended to a file.
    pub fn stamps(&self, path: &str) -> Vec<Timestamp> {
        let stamp = |line: &str| Timestamp::from_nanosecond(line.parse().unwrap()).unwrap();
        fs::read_to_string(self.path(path))
            .unwrap()
            .lines()
            .map(stamp)
            .collect()
    }

    /// The milliseconds that a command takes, from spawn to exit.
    pub fn time(&self, arguments: &[&str]) -> f64 {
        milliseconds(|| succeed(&mut self.command(arguments)))
    }

    /// Queues a task, and returns the milliseconds that `once` takes on it.
    pub fn run_task(&self, workplace: &str) -> f64 {
        fs::create_dir_all(self.path(workplace)).unwrap();
        self.time(&["task", "add", "Work", "--ready", "--workplace", workplace]);
        self.time(&["once"])
    }

    pub fn peak_mib(&self, arguments: &[&str]) -> f64 {
        let (mut child, mut peak) = (
            self.command(arguments)
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
            0,
        );
        let process = procfs::process::Process::new(child.id().cast_signed()).unwrap();
        while child.try_wait().unwrap().is_none() {
            peak = process
                .status()
                .ok()
                .and_then(|status| status.vmhwm)
                .unwrap_or(peak);
        }
        peak as f64 / 1024.0
    }

    /// Creates the store, and writes to it in one transaction.
    pub fn fill_store(&self, fill: impl FnOnce(&rusqlite::Connection)) {
        self.time(&["once"]);
        let mut store = rusqlite::Connection::open(self.path("state/store.db")).unwrap();
        let transaction = store.transaction().unwrap();
        fill(&transaction);
        transaction.commit().unwrap();
    }

    /// Returns once the daemon says that it is ready.
    pub fn daemon(&self) -> Daemon {
        let mut child = self
            .command(&["run"])
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        assert!(
            lines.any(|line| line.starts_with("ready, with")),
            "the daemon did not start"
        );
        std::thread::spawn(|| lines.count());
        Daemon(child)
    }
}

pub struct Daemon(pub Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}
