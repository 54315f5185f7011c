//! The daemon beside cron, pueue and pm2, all at the same time, each with ten jobs and a home of
//! its own.

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;
use serde_json::json;

use crate::daemon::with_distant_jobs;
use crate::rig::{Daemon, Figure, Rig, median, succeed};

const JOBS: usize = 10;
/// Between the slots of the job that ticks. cron can only do a minute.
const PERIOD: i64 = 12;
const WATCHED: Duration = Duration::from_secs(185);

struct Scheduler {
    name: &'static str,
    process: Process,
    /// Its slots, in seconds: `offset` past each multiple of `period`. No two schedulers share one.
    period: i64,
    offset: i64,
    _child: Option<Daemon>,
    rig: Rig,
}

impl Scheduler {
    fn of(name: &'static str, child: Daemon, rig: Rig, offset: i64) -> Self {
        Self {
            name,
            process: Process::new(child.0.id().cast_signed()).unwrap(),
            period: PERIOD,
            offset,
            _child: Some(child),
            rig,
        }
    }

    fn switches(&self) -> f64 {
        let threads = self
            .process
            .tasks()
            .unwrap()
            .map(|thread| thread.unwrap().status().unwrap());
        threads
            .map(|status| {
                (status.voluntary_ctxt_switches.unwrap()
                    + status.nonvoluntary_ctxt_switches.unwrap()) as f64
            })
            .sum()
    }

    fn rss_mib(&self) -> f64 {
        self.process.status().unwrap().vmrss.unwrap() as f64 / 1024.0
    }

    fn lateness_ms(&self, since: Timestamp) -> f64 {
        let late = |stamp: Timestamp| {
            ((stamp.as_microsecond() - self.offset * 1_000_000) % (self.period * 1_000_000)) as f64
                / 1e3
        };
        median(
            self.rig
                .stamps("stamps")
                .into_iter()
                .filter(|stamp| *stamp > since)
                .map(late)
                .collect(),
        )
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.process.pid), Signal::SIGKILL).ok();
    }
}

/// Returns the script that each scheduler runs with `sh`.
fn stamper(rig: &Rig) -> String {
    rig.write(
        "stamp.sh",
        format!("date +%s%N >>{}", rig.path("stamps").display()),
    );
    rig.path("stamp.sh").display().to_string()
}

fn spawn(command: &mut Command) -> Daemon {
    Daemon(
        command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    )
}

fn ours(ticks: bool) -> Scheduler {
    let (rig, offset) = (with_distant_jobs(JOBS - usize::from(ticks)), 3);
    if ticks {
        let minutes = PERIOD as f64 / 60.0;
        rig.write(
            "jobs/tick.yaml",
            format!(
                "name: tick\nevery_minutes: {minutes}\nkind: command\nargv: [sh, {}]",
                stamper(&rig)
            ),
        );
        // An interval is counted from the last attempt.
        rig.write(
            "state/jobs.json",
            json!({ "tick": Timestamp::from_second(offset).unwrap() }).to_string(),
        );
    }
    Scheduler::of("agent-worker", rig.daemon(), rig, offset)
}

/// It sees our crontab, and none of this machine's.
fn cron(ticks: bool) -> Scheduler {
    let (rig, package) = (Rig::new(""), Rig::tool("TEST_CRON"));
    let when = |n| {
        if ticks && n == 0 {
            "* * * * *"
        } else {
            "0 0 29 2 *"
        }
    };
    rig.write(
        "etc/crontab",
        (0..JOBS)
            .map(|n| format!("{} root sh {}\n", when(n), stamper(&rig)))
            .collect::<String>(),
    );
    let start = r#"mount -t overlay -o "lowerdir=$PWD/etc:$0/etc:/etc" none /etc &&
        for folder in /etc/cron.d /var/spool /run; do mount -t tmpfs -o mode=755 none $folder || exit; done &&
        mkdir -p /var/spool/cron/crontabs && exec "$0/usr/sbin/cron" -f"#;
    let child = spawn(
        rig.other_command("unshare")
            .args(["--mount", "sh", "-c", start])
            .arg(package),
    );
    let mut cron = Scheduler::of("cron", child, rig, 0);
    cron.period = 60;
    cron
}

/// It has no schedules, so each slot is a delayed task.
fn pueue(ticks: bool) -> Scheduler {
    let (rig, tools, offset) = (Rig::new(""), Rig::tool("TEST_PUEUE").join("bin"), 9);
    let child = spawn(&mut rig.other_command(tools.join("pueued")));
    let client = || rig.other_command(tools.join("pueue"));
    let is_up = (0..100).any(|_| {
        sleep(Duration::from_millis(100));
        client().arg("status").output().unwrap().status.success()
    });
    assert!(is_up, "pueued did not start");
    let first = (Timestamp::now().as_second() / PERIOD + 1) * PERIOD + offset;
    let slots = (0..WATCHED.as_secs() as i64 / PERIOD)
        .map(|n| first + n * PERIOD)
        .filter(|_| ticks);
    for slot in slots.chain(std::iter::repeat_n(
        first + 1_000_000,
        JOBS - usize::from(ticks),
    )) {
        let time = Timestamp::from_second(slot).unwrap().to_string();
        succeed(client().args(["add", "--delay", &time, "--", "sh", &stamper(&rig)]));
    }
    Scheduler::of("pueue", child, rig, offset)
}

fn pm2(ticks: bool) -> Scheduler {
    let (rig, offset) = (Rig::new(""), 6);
    let app = |n| {
        let when = if ticks && n == 0 {
            format!("{offset}-59/{PERIOD} * * * * *")
        } else {
            "0 0 29 2 *".to_owned()
        };
        json!({ "name": format!("job-{n}"), "script": stamper(&rig), "interpreter": "sh", "autorestart": false, "cron_restart": when })
    };
    rig.write(
        "apps.json",
        json!({ "apps": (0..JOBS).map(app).collect::<Vec<_>>() }).to_string(),
    );
    let mut start = rig.other_command(Rig::tool("TEST_NODE"));
    start
        .arg(Rig::tool("TEST_PM2").join("node_modules/pm2/bin/pm2"))
        .args(["start", "apps.json"]);
    start.env(
        "PATH",
        format!(
            "{}:/usr/bin:/bin",
            Rig::tool("TEST_NODE").with_file_name("").display()
        ),
    );
    succeed(start.envs([
        ("PM2_PROGRAMMATIC", "1"),
        ("PM2_DISABLE_VERSION_CHECK", "1"),
    ]));
    let process = Process::new(
        std::fs::read_to_string(rig.path(".pm2/pm2.pid"))
            .unwrap()
            .trim()
            .parse()
            .unwrap(),
    )
    .unwrap();
    Scheduler {
        name: "pm2",
        process,
        period: PERIOD,
        offset,
        _child: None,
        rig,
    }
}

fn all(ticks: bool) -> [Scheduler; 4] {
    [ours, cron, pueue, pm2].map(|start| start(ticks))
}

/// Each scheduler's value, and ours as a share of each peer's. `shares` has the most that it may
/// be.
fn compared(
    what: &str,
    unit: &'static str,
    values: [(&str, f64); 4],
    limit: f64,
    shares: [Option<f64>; 3],
) -> Vec<Figure> {
    let [(_, ours), peers @ ..] = values;
    let of_peer = |((name, value), share): ((&str, f64), Option<f64>)| {
        [
            Figure::plain(format!("  {name}"), value, unit),
            Figure::at_most(
                format!("  ours against {name}"),
                ours / value,
                "times",
                share.unwrap_or(f64::INFINITY),
            ),
        ]
    };
    [Figure::at_most(what, ours, unit, limit)]
        .into_iter()
        .chain(peers.into_iter().zip(shares).flat_map(of_peer))
        .collect()
}

/// The minute holds one poll.
pub fn idle() -> Vec<Figure> {
    let all = all(false);
    sleep(Duration::from_secs(20));
    let before = all.each_ref().map(Scheduler::switches);
    sleep(Duration::from_secs(60));
    let switches = std::array::from_fn(|n| (all[n].name, all[n].switches() - before[n]));
    let mut figures = compared(
        "Idle RSS, 10 jobs",
        "MiB",
        all.each_ref().map(|one| (one.name, one.rss_mib())),
        16.0,
        [None; 3],
    );
    let anonymous = all[0].process.status().unwrap().rssanon.unwrap() as f64 / 1024.0;
    figures.insert(
        1,
        Figure::at_most("  of that, heap and stack", anonymous, "MiB", 2.0),
    );
    figures.extend(compared(
        "Idle context switches, all threads",
        "/min",
        switches,
        10.0,
        [None, Some(0.02), None],
    ));
    figures
}

/// The job itself stamps the time at which it began.
pub fn lateness() -> Vec<Figure> {
    let all = all(true);
    // Two of them run a new job at once.
    let since = Timestamp::now() + Duration::from_secs(2);
    sleep(WATCHED);
    compared(
        "Lateness of a due job",
        "ms",
        all.each_ref().map(|one| (one.name, one.lateness_ms(since))),
        25.0,
        [Some(1.0); 3],
    )
}
