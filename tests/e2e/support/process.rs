//! Running commands, and waiting for what they do.

use std::fs;
use std::io::{Read, Seek};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

/// Only a hang ever reaches it.
const DEADLINE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !happened() {
        assert!(began.elapsed() < DEADLINE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn signal(pid: i32, signal: Signal) {
    kill(Pid::from_raw(pid), signal).unwrap();
}

/// A zombie counts as alive, since it too must not be left behind.
pub fn is_alive(pid: i32) -> bool {
    procfs::process::Process::new(pid).is_ok()
}

/// For a process in a sandbox, whose own pid means nothing outside.
pub fn is_running(argv: &[&str]) -> bool {
    let mut processes = procfs::process::all_processes().unwrap().flatten();
    processes.any(|process| process.cmdline().is_ok_and(|words| words == argv))
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "stdout:\n{}\nstderr:\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// A command that is under way. It is killed if the test ends first.
pub struct Running {
    child: Child,
    stdout: tempfile::NamedTempFile,
    stderr: tempfile::NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (
            tempfile::NamedTempFile::new().unwrap(),
            tempfile::NamedTempFile::new().unwrap(),
        );
        command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        Self {
            child: command.spawn().unwrap(),
            stdout,
            stderr,
        }
    }

    pub fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    /// Waits until `text` is on stdout or stderr.
    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        let said = |file: &tempfile::NamedTempFile| {
            String::from_utf8_lossy(&fs::read(file).unwrap()).contains(text)
        };
        wait_until(&format!("it says `{text}`"), || {
            said(&self.stdout) || said(&self.stderr)
        });
    }

    /// Waits for the first line on stdout.
    pub fn first_line(&self) -> String {
        self.line(0)
    }

    /// Waits for the line on stdout that comes after `index` others.
    pub fn line(&self, index: usize) -> String {
        let line = || {
            let stdout = fs::read_to_string(&self.stdout).unwrap();
            let line = stdout.split_inclusive('\n').nth(index)?;
            line.strip_suffix('\n').map(str::to_owned)
        };
        wait_until("it prints a line", || line().is_some());
        line().unwrap()
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn stop(self) -> Ran {
        signal(self.pid(), Signal::SIGTERM);
        self.finish()
    }

    #[track_caller]
    pub fn finish(mut self) -> Ran {
        wait_until("the command ends", || {
            self.child.try_wait().unwrap().is_some()
        });
        let text = |file: &mut tempfile::NamedTempFile| {
            let mut bytes = Vec::new();
            file.rewind()
                .and_then(|()| file.read_to_end(&mut bytes))
                .unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        };
        Ran {
            code: self.child.wait().unwrap().code(),
            stdout: text(&mut self.stdout),
            stderr: text(&mut self.stderr),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[track_caller]
pub fn run(command: &mut Command) -> Ran {
    Running::start(command).finish()
}
