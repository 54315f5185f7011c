//! Finding processes by ancestry or by a marker variable. A saved pid is never trusted.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};
use procfs::process::{Process, all_processes};
use tokio::time::{Instant, sleep};

use super::environment::{RUN_VAR, SESSION_VAR};
use crate::config::location::CONFIG_VAR;

/// The live descendants of this process.
pub fn descendants() -> BTreeSet<i32> {
    family(|process| process.pid == getpid().as_raw())
}

/// A variable that all of a keeper's descendants inherit, so that they can be found after the keeper is gone.
pub struct ProcessMarker {
    pub variable: &'static str,
    pub value: String,
}

impl ProcessMarker {
    pub fn of_run(run_id: &str) -> Self {
        Self {
            variable: RUN_VAR,
            value: run_id.to_owned(),
        }
    }

    pub fn of_new_helper() -> Self {
        Self {
            variable: "AGENT_WORKER_HELPER_ID",
            value: uuid::Uuid::new_v4().to_string(),
        }
    }

    fn is_on(&self, process: &Process) -> bool {
        let Ok(variables) = process.environ() else {
            return false;
        };
        variables
            .get(OsStr::new(self.variable))
            .is_some_and(|value| *value == *self.value)
    }
}

/// Ends the processes that carry `mark`, and their descendants, which may have unset it. SIGTERM comes first, since it
/// lets the CLI save its state.
pub async fn end_marked(mark: &ProcessMarker) -> Result<()> {
    let marked = || family(|process| mark.is_on(process));
    let began = Instant::now();
    let mut strays = marked();
    signal(&strays, Signal::SIGTERM);
    while !strays.is_empty() {
        sleep(Duration::from_millis(50)).await;
        strays = marked();
        match began.elapsed().as_secs() {
            ..2 => {}
            2..12 => signal(&strays, Signal::SIGKILL),
            _ => bail!(
                "processes outlast SIGKILL (pids {strays:?}); end them, and the worker goes on"
            ),
        }
    }
    Ok(())
}

/// The processes that carry `mark` and have one of `verbs` as their first argument.
pub fn find(mark: &ProcessMarker, verbs: &[&str]) -> Vec<Process> {
    let has_a_verb = |process: &Process| {
        let arguments = process.cmdline().unwrap_or_default();
        arguments
            .get(1)
            .is_some_and(|first| verbs.contains(&first.as_str()))
    };
    let all = all_processes().into_iter().flatten().flatten();
    all.filter(|process| has_a_verb(process) && mark.is_on(process))
        .collect()
}

/// A `Process` holds its /proc folder open, so it never refers to a later process that reuses the pid.
pub fn continue_if_stopped(process: &Process) {
    if process.stat().is_ok_and(|stat| stat.state == 'T') {
        kill(Pid::from_raw(process.pid), Signal::SIGCONT).ok();
    }
}

/// Whether this process is a session's, or descends from a session of the worker with this config.
pub fn is_in_a_session(config: &Path) -> bool {
    let parent = |process: &Process| Process::new(process.stat().ok()?.ppid).ok();
    let is_session = |process: Process| {
        let Ok(variables) = process.environ() else {
            return false;
        };
        variables.contains_key(OsStr::new(SESSION_VAR))
            && variables
                .get(OsStr::new(CONFIG_VAR))
                .is_some_and(|own| own == config)
    };
    std::env::var_os(SESSION_VAR).is_some()
        || std::iter::successors(Process::myself().ok(), parent).any(is_session)
}

pub fn signal(pids: &BTreeSet<i32>, signal: Signal) {
    for &pid in pids {
        // Ignore errors: the process may have exited since the scan.
        kill(Pid::from_raw(pid), signal).ok();
    }
}

fn family(is_root: impl Fn(&Process) -> bool) -> BTreeSet<i32> {
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    let mut unvisited = Vec::new();
    for process in all_processes().into_iter().flatten().flatten() {
        // A process whose main thread has exited shows as a zombie, but is alive while other threads run.
        if let Ok(stat) = process.stat()
            && (stat.state != 'Z' || stat.num_threads > 1)
        {
            children.entry(stat.ppid).or_default().push(stat.pid);
            unvisited.extend(is_root(&process).then_some(stat.pid));
        }
    }
    let mut found = BTreeSet::new();
    while let Some(pid) = unvisited.pop() {
        found.insert(pid);
        unvisited.extend(children.remove(&pid).unwrap_or_default());
    }
    found.remove(&getpid().as_raw());
    found
}
