//! Measures the release binary against its targets. `scripts/bench.sh` runs this.

#![expect(
    clippy::disallowed_methods,
    reason = "benchmarks start programs as a user would"
)]

mod board;
mod caches;
mod changes;
mod daemon;
mod fleet;
mod history;
#[path = "../../tests/e2e/support/http.rs"]
mod http;
mod memory;
#[path = "../../tests/e2e/support/messages.rs"]
mod messages;
mod peers;
#[path = "../../tests/e2e/support/postgres.rs"]
mod postgres;
mod queue;
mod relevance;
mod rig;
mod sandbox;
mod session;
mod verify;

use std::process::ExitCode;

use agent_worker::config;

use rig::Figure;

type Benchmark = fn() -> Vec<Figure>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("idle", peers::idle),
    ("lateness", peers::lateness),
    ("alongside", daemon::alongside),
    ("start", daemon::start),
    ("release", daemon::release),
    ("session", session::overhead),
    ("sandbox", sandbox::overhead),
    ("history", history::growth),
    ("recall", memory::recall),
    ("relevance", relevance::measure),
    ("excerpts", relevance::excerpts),
    ("transcripts", memory::transcripts),
    ("hook", verify::hook),
    ("queue", queue::load),
    ("diff", changes::recording),
    ("accept", changes::accept),
    ("review", changes::review),
    ("caches", caches::rust_crate),
    ("reports", history::reports),
    ("board", board::task_page),
    ("claims", fleet::claims),
];

/// With this argument the benchmark is one worker, which claims tasks and starts no session.
const CLAIMER: &str = "claimer";

fn claim_all() -> ExitCode {
    let config = config::load(&config::location::Location::find(None, None).unwrap()).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    tokio::task::LocalSet::new()
        .block_on(&runtime, agent_worker::claim_all(config))
        .unwrap();
    ExitCode::SUCCESS
}

fn main() -> ExitCode {
    let names: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    if names == [CLAIMER] {
        return claim_all();
    }
    let chosen = BENCHMARKS
        .iter()
        .filter(|(name, _)| names.is_empty() || names.iter().any(|asked| asked == name));
    let figures: Vec<Figure> = chosen
        .flat_map(|(_, measure)| measure())
        .inspect(|figure| println!("{figure}"))
        .collect();
    if !figures.is_empty() && figures.iter().all(Figure::is_met) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
