//! A throwaway home to measure in, and the figures that come out.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Instant;
use std::{fmt, fs};

pub struct Figure {
    what: String,
    value: f64,
    unit: &'static str,
    limit: f64,
}

impl Figure {
    pub fn at_most(what: impl Into<String>, value: f64, unit: &'static str, limit: f64) -> Self {
        Self { what: what.into(), value, unit, limit }
    }

    pub fn is_met(&self) -> bool {
        self.value <= self.limit
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { what, value, unit, limit } = self;
        let verdict = if self.is_met() { "met" } else { "MISSED" };
        write!(f, "{what:<56} {value:>9.2} {unit:<6} at most {limit:<6} {verdict}")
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

pub struct Rig(tempfile::TempDir);

impl Rig {
    pub fn new(keys: &str) -> Self {
        let rig = Self(tempfile::tempdir().unwrap());
        rig.write(
            "config.yaml",
            format!("constellation_root: .\nstate_dir: state\njobs_dir: jobs\norgs: [acme]\n{keys}"),
        );
        rig
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_agent-worker"));
        command.env_clear().env("HOME", self.0.path()).env("PATH", "/usr/bin:/bin").env("TZ", "Europe/Berlin");
        command.env("AGENT_WORKER_CONFIG", self.path("config.yaml")).args(arguments);
        command
    }

    /// Returns once the daemon says that it is ready.
    pub fn daemon(&self) -> Daemon {
        let mut child = self.command(&["run"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        assert!(lines.any(|line| line.starts_with("ready, with")), "the daemon did not start");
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
