//! Workers on one PostgreSQL store, with its default durability.

use std::process::Stdio;

use crate::postgres::{Postgres, psql};
use crate::rig::{Figure, Rig, milliseconds};

const TASKS: u32 = 4000;

/// From the start of the first worker to the end of the last, on a queue that they all race for.
pub fn claims() -> Vec<Figure> {
    let server = Postgres::new(std::env::temp_dir(), "");
    let figure = |workers: u32| {
        let (url, rig) = (
            server.new_database(),
            Rig::with_orgs(
                "[{ name: benchmark, isolation: none }]",
                "store_url_env: STORE",
            ),
        );
        let config = std::fs::read_to_string(rig.path("config.yaml")).unwrap();
        (0..64).for_each(|n| rig.write(&format!("repo{n}/README"), ""));
        let start = |n: u32| {
            rig.write(
                &format!("{n}.yaml"),
                config.replace("state_dir: state", &format!("state_dir: state{n}")),
            );
            let mut command = rig.claim_all();
            command
                .env("STORE", &url)
                .env("AGENT_WORKER_CONFIG", rig.path(&format!("{n}.yaml")));
            command.stderr(Stdio::null()).spawn().unwrap()
        };
        assert!(start(0).wait().unwrap().success());
        psql(
            &url,
            &format!(
                "INSERT INTO tasks SELECT n, 'benchmark', 't', 'repo' || n % 64, 'ready', NULL, NULL, n, n, '' FROM generate_series(1, {TASKS}) n; ANALYZE tasks"
            ),
        );
        let time = milliseconds(|| {
            let children: Vec<_> = (0..workers).map(start).collect();
            children
                .into_iter()
                .for_each(|mut child| assert!(child.wait().unwrap().success()));
        });
        // A worker that loses a race may leave a run that never claimed.
        let claimed = "SELECT COUNT(*), COUNT(DISTINCT subject) FROM runs JOIN run_events ON run_id = id WHERE run_events.phase = 'claimed'";
        assert_eq!(psql(&url, claimed), format!("{TASKS}|{TASKS}"));
        let (what, rate) = (
            format!("Claims, {workers} at work"),
            f64::from(TASKS) / time * 1e3,
        );
        if workers == 8 {
            Figure::at_least(what, rate, "/s", 200.0)
        } else {
            Figure::plain(what, rate, "/s")
        }
    };
    [1, 8, 32].map(figure).into()
}
