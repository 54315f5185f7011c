//! The loop and the reports on a long history.

use std::thread::sleep;
use std::time::Duration;

use procfs::process::Process;

use crate::board::Board;
use crate::rig::{Figure, Rig, median, milliseconds};

/// Copies of one real run, each of its own task, spread over the last 29 days. All but 100 are
/// Done.
fn with_history(runs: u32) -> Rig {
    let rig = Rig::with_orgs("[{ name: benchmark, isolation: none }]", "");
    rig.run_task("api");
    rig.fill_store(|store| {
        let numbers = format!("WITH RECURSIVE numbers (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < {runs})");
        let time = format!("- ({runs} - n) * (29 * 86400000 / {runs})");
        let statements = format!(
            "{numbers} INSERT INTO tasks (id, org, title, workplace, status, created_at, moved_at, body)
                 SELECT n, org, title, workplace, IIF(n > {runs} - 100, 'review', 'done'), created_at {time}, moved_at, body FROM tasks, numbers;
             {numbers} INSERT INTO runs (id, claim_key, worker, org, kind, subject, title, workplace, phase, outcome, flags, model, usd,
                     input_tokens, output_tokens, started_at, spent_at, record, plan, attempts, outbox)
                 SELECT HEX(RANDOMBLOB(18)), 'local:' || n, worker, org, kind, n, title, workplace, phase, outcome, IIF(n % 10, '[]', flags), 'opus',
                     0.5, 900, 300, started_at {time}, spent_at {time}, record, plan, attempts, outbox FROM runs, numbers;
             INSERT OR IGNORE INTO run_events SELECT id, revision, 'closed', started_at FROM runs;
             INSERT OR IGNORE INTO journal SELECT org, id, subject, title, 0, started_at, started_at, 'Changed the file.' FROM runs"
        );
        store.execute_batch(&statements).unwrap();
    });
    rig
}

/// Microseconds of processor time, in a daemon that polls a hundred times a second.
fn idle_poll(rig: &Rig) -> f64 {
    let config = std::fs::read_to_string(rig.path("config.yaml")).unwrap();
    rig.write("config.yaml", format!("{config}\npoll_seconds: 0.01"));
    let daemon = rig.daemon();
    let process = Process::new(daemon.0.id().cast_signed()).unwrap();
    let after = |seconds| {
        sleep(Duration::from_secs(seconds));
        (
            process.schedstat().unwrap().sum_exec_runtime,
            process.status().unwrap().voluntary_ctxt_switches.unwrap(),
        )
    };
    let (from, to) = (after(1), after(2));
    rig.write("config.yaml", config);
    (to.0 - from.0) as f64 / 1e3 / (to.1 - from.1) as f64
}

pub fn reports() -> Vec<Figure> {
    let rig = with_history(100_000);
    let poll = idle_poll(&rig);
    let poll_growth = poll / idle_poll(&with_history(1000));
    let time = |command| median((0..11).map(|_| rig.time(&[command])).collect());
    let board = Board::start(&rig);
    let page = |_| milliseconds(|| assert!(board.get("/").contains("Recent runs")));
    vec![
        Figure::plain("An idle poll, 100,000 runs", poll, "µs"),
        Figure::plain("  against 1,000 runs", poll_growth, "times"),
        Figure::plain("status, 100,000 runs", time("status"), "ms"),
        Figure::plain("cost, 100,000 runs", time("cost"), "ms"),
        Figure::at_most(
            "The board's first page, 100,000 runs",
            median((0..11).map(page).collect()),
            "ms",
            200.0,
        ),
    ]
}
