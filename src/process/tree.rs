//! Finding processes by descent or by mark. A pid from an earlier time is never trusted.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};
use procfs::process::{Process, all_processes};

use super::environment::RUN_VAR;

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
