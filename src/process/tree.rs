//! Finding processes by descent or by mark. A pid from an earlier time is never trusted.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};
use procfs::process::{Process, all_processes};

use super::environment::{RUN_VAR, SESSION_VAR};
use crate::config::location::CONFIG_VAR;

/// The live descendants of this process.
pub fn descendants() -> BTreeSet<i32> {
    family(|process| process.pid == getpid().as_raw())
}

/// The live processes that carry a run's mark, and their descendants, which may have dropped it.
pub fn marked(run_id: &str) -> BTreeSet<i32> {
    family(|process| {
        process.environ().is_ok_and(|variables| variables.get(OsStr::new(RUN_VAR)).is_some_and(|id| id == run_id))
    })
}

/// Whether this process is a session's, or descends from a session of the worker with this config.
pub fn is_in_a_session(config: &Path) -> bool {
    let parent = |process: &Process| Process::new(process.stat().ok()?.ppid).ok();
    let is_session = |process: Process| {
        let Ok(variables) = process.environ() else { return false };
        variables.contains_key(OsStr::new(SESSION_VAR))
            && variables.get(OsStr::new(CONFIG_VAR)).is_some_and(|own| own == config)
    };
    std::env::var_os(SESSION_VAR).is_some() || std::iter::successors(Process::myself().ok(), parent).any(is_session)
}

pub fn signal(pids: &BTreeSet<i32>, signal: Signal) {
    for &pid in pids {
        // One that has ended since the scan is what we wanted.
        kill(Pid::from_raw(pid), signal).ok();
    }
}

fn family(is_root: impl Fn(&Process) -> bool) -> BTreeSet<i32> {
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    let mut unvisited = Vec::new();
    for process in all_processes().into_iter().flatten().flatten() {
        // A leader whose other threads still run shows as a zombie, yet lives.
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
