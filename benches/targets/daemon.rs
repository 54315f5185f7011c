//! The daemon starting, and taking up a task.

use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;

use crate::rig::{Figure, Rig, median, milliseconds};

/// Jobs whose slots lie on the next 29 February.
pub fn with_distant_jobs(count: usize) -> Rig {
    let rig = Rig::new("");
    for n in 0..count {
        let job = format!(
            "name: job-{n}\ncron: {} {} 29 2 *\nkind: command\nargv: [echo, '{n}']\n",
            n % 60,
            n % 24
        );
        rig.write(&format!("jobs/{n}.yaml"), job);
    }
    rig
}

pub fn start() -> Vec<Figure> {
    let figure = |(count, limit)| {
        let rig = with_distant_jobs(count);
        let time = |_| {
            let mut daemon = None;
            milliseconds(|| daemon = Some(rig.daemon()))
        };
        Figure::at_most(
            format!("Start to ready, {count} jobs"),
            median((0..11).map(time).collect()),
            "ms",
            limit,
        )
    };
    [(10, 30.0), (1000, 100.0)].map(figure).into()
}

pub fn release() -> Vec<Figure> {
    vec![Figure::at_most(
        "Local release to spawn",
        release_to_spawn(&with_distant_jobs(10)),
        "ms",
        100.0,
    )]
}

/// From the start of `task release` to the stamp that `claude` makes, in a git checkout.
pub fn release_to_spawn(rig: &Rig) -> f64 {
    rig.checkout("web");
    let _daemon = rig.daemon();
    let time = |round: usize| {
        let added = rig
            .command(&["task", "add", "Work", "--workplace", "web"])
            .output()
            .unwrap()
            .stdout;
        // Until the last run is closed, and the daemon sleeps.
        sleep(Duration::from_millis(500));
        let began = Timestamp::now();
        rig.time(&["task", "release", String::from_utf8_lossy(&added).trim()]);
        sleep(Duration::from_millis(500));
        rig.stamps("web/changed")[round]
            .duration_since(began)
            .as_millis_f64()
    };
    median((0..11).map(time).collect())
}

/// The job stamps the time at which it began, 15 times during one session.
pub fn alongside() -> Vec<Figure> {
    const PERIOD_MICROSECONDS: i64 = 1_200_000;
    let rig = with_distant_jobs(9);
    rig.checkout("web");
    rig.write(
        "claude",
        "#!/bin/sh\ntouch ../in-session; sleep 22; rm ../in-session",
    );
    let stamp = "[sh, -c, 'now=$(date +%s%N); test ! -e ~/in-session || echo $now >>~/stamps']";
    let job = "name: tick\nevery_minutes: 0.02\nkind: command\nalongside: true";
    rig.write("jobs/tick.yaml", format!("{job}\nargv: {stamp}"));
    // An interval is counted from the last attempt, so each slot is a multiple of the period.
    rig.write("state/jobs.json", r#"{ "tick": "1970-01-01T00:00:06Z" }"#);
    rig.time(&["task", "add", "Work", "--ready", "--workplace", "web"]);

    let _daemon = rig.daemon();
    sleep(Duration::from_secs(24));
    let stamps = rig.stamps("stamps");
    let late = |stamp: &Timestamp| (stamp.as_microsecond() % PERIOD_MICROSECONDS) as f64 / 1e3;
    let lateness = median(stamps[1..=15].iter().map(late).collect());
    vec![Figure::at_most(
        "Lateness of a job alongside a session",
        lateness,
        "ms",
        25.0,
    )]
}
