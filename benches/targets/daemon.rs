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
