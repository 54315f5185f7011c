//! The daemon at rest, on time, and starting.

use std::thread::sleep;
use std::time::Duration;

use procfs::process::Process;

use crate::rig::{Figure, Rig, median, milliseconds};

/// Jobs whose slots lie on the next 29 February.
fn with_distant_jobs(count: usize) -> Rig {
    let rig = Rig::new("");
    for n in 0..count {
        let job = format!("name: job-{n}\ncron: {} {} 29 2 *\nkind: command\nargv: [echo, '{n}']\n", n % 60, n % 24);
        rig.write(&format!("jobs/{n}.yaml"), job);
    }
    rig
}

pub fn idle() -> Vec<Figure> {
    let rig = with_distant_jobs(10);
    let daemon = rig.daemon();
    let process = Process::new(daemon.0.id().cast_signed()).unwrap();
    let switches = || -> u64 {
        let threads = process.tasks().unwrap().map(|thread| thread.unwrap().status().unwrap());
        threads.map(|status| status.voluntary_ctxt_switches.unwrap() + status.nonvoluntary_ctxt_switches.unwrap()).sum()
    };
    sleep(Duration::from_secs(5));
    let before = switches();
    sleep(Duration::from_secs(60));
    vec![
        Figure::at_most("Idle RSS, 10 jobs", process.status().unwrap().vmrss.unwrap() as f64 / 1024.0, "MiB", 12.0),
        Figure::at_most("Idle context switches, all threads", (switches() - before) as f64, "/min", 10.0),
    ]
}

/// The job itself stamps the time at which it began.
pub fn lateness() -> Vec<Figure> {
    let rig = with_distant_jobs(9);
    rig.write("jobs/tick.yaml", "name: tick\nevery_minutes: 0.05\nkind: command\nargv: [date, +%s%N]\n");
    // An attempt at the epoch puts the slots on whole multiples of the interval.
    rig.write("state/jobs.json", r#"{"tick":"1970-01-01T00:00:03Z"}"#);
    let daemon = rig.daemon();
    sleep(Duration::from_secs(34));
    drop(daemon);
    let folders = std::fs::read_dir(rig.path("state/runs")).unwrap().flatten();
    let stamp = |run: std::fs::DirEntry| std::fs::read_to_string(run.path().join("1/stdout")).ok()?.trim().parse().ok();
    let mut stamps: Vec<u64> = folders.filter_map(stamp).collect();
    stamps.sort();
    let late = stamps[1..].iter().map(|nanoseconds| (nanoseconds % 3_000_000_000) as f64 / 1e6).collect();
    vec![Figure::at_most("Lateness of a due job", median(late), "ms", 25.0)]
}

pub fn start() -> Vec<Figure> {
    let figure = |(count, limit)| {
        let rig = with_distant_jobs(count);
        let time = |_| {
            let mut daemon = None;
            milliseconds(|| daemon = Some(rig.daemon()))
        };
        Figure::at_most(format!("Start to ready, {count} jobs"), median((0..11).map(time).collect()), "ms", limit)
    };
    [(10, 30.0), (1000, 100.0)].map(figure).into()
}
