//! The daemon at rest, and starting a job.

use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use procfs::process::Process;

use crate::rig::{Figure, Rig, median};

const SLOTS: usize = 15;
const PERIOD_MICROSECONDS: i64 = 1_200_000;

/// Jobs whose slots lie on the next 29 February.
fn with_distant_jobs(count: usize) -> Rig {
    let rig = Rig::new("");
    for n in 0..count {
        let job = format!("name: job-{n}\ncron: {n} 3 29 2 *\nkind: command\nargv: [echo]\n");
        rig.write(&format!("jobs/{n}.yaml"), job);
    }
    rig
}

fn context_switches(process: &Process) -> u64 {
    let mut switches = 0;
    for thread in process.tasks().unwrap() {
        let status = thread.unwrap().status().unwrap();
        switches += status.voluntary_ctxt_switches.unwrap();
        switches += status.nonvoluntary_ctxt_switches.unwrap();
    }
    switches
}

/// The minute holds one poll.
pub fn idle() -> Vec<Figure> {
    let rig = with_distant_jobs(10);
    let daemon = rig.daemon();
    let process = Process::new(daemon.0.id().cast_signed()).unwrap();
    sleep(Duration::from_secs(20));
    let before = context_switches(&process);
    sleep(Duration::from_mins(1));
    let switches = context_switches(&process) - before;

    let status = process.status().unwrap();
    let mib = |kib: Option<u64>| kib.unwrap() as f64 / 1024.0;
    vec![
        Figure::at_most("Idle RSS, 10 jobs", mib(status.vmrss), "MiB", 16.0),
        Figure::at_most("  of that, heap and stack", mib(status.rssanon), "MiB", 2.0),
        Figure::plain("Idle context switches", switches as f64, "/min"),
    ]
}

pub fn lateness() -> Vec<Figure> {
    let figure = |what, milliseconds| Figure::at_most(what, milliseconds, "ms", 25.0);
    vec![
        figure("Lateness of a due job", median_lateness(false)),
        figure("  alongside a session", median_lateness(true)),
    ]
}

/// The job itself stamps the time at which it began.
fn median_lateness(is_alongside: bool) -> f64 {
    let rig = with_distant_jobs(9);
    if is_alongside {
        rig.checkout("web");
        rig.write("claude", "#!/bin/sh\ntouch ../go; sleep 22; rm ../go");
        rig.time(&["task", "add", "Work", "--ready", "--workplace", "web"]);
    } else {
        rig.write("go", "");
    }
    let stamp = "[sh, -c, 'now=$(date +%s%N); test ! -e ~/go || echo $now >>~/stamps']";
    let job = "name: tick\nevery_minutes: 0.02\nkind: command";
    rig.write(
        "jobs/tick.yaml",
        format!("{job}\nalongside: {is_alongside}\nargv: {stamp}"),
    );
    // An interval is counted from the last attempt, so each slot is a multiple of the period.
    rig.write("state/jobs.json", r#"{ "tick": "1970-01-01T00:00:06Z" }"#);

    let _daemon = rig.daemon();
    sleep(Duration::from_secs(24));
    let late = |stamp: &Timestamp| (stamp.as_microsecond() % PERIOD_MICROSECONDS) as f64 / 1e3;
    median(rig.stamps("stamps")[1..=SLOTS].iter().map(late).collect())
}
