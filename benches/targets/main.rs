//! Measures the release binary against its targets. `scripts/bench.sh` runs this.

#![expect(
    clippy::disallowed_methods,
    reason = "benchmarks start programs as a user would"
)]

mod board;
mod changes;
mod daemon;
mod history;
#[path = "../../tests/e2e/support/http.rs"]
mod http;
mod memory;
#[path = "../../tests/e2e/support/messages.rs"]
mod messages;
mod relevance;
mod rig;
mod session;

use std::process::ExitCode;

use rig::Figure;

type Benchmark = fn() -> Vec<Figure>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("idle", daemon::idle),
    ("lateness", daemon::lateness),
    ("session", session::overhead),
    ("accept", changes::accept),
    ("board", board::task_page),
    ("history", history::reports),
    ("diff", changes::recording),
    ("review", changes::review),
    ("recall", memory::recall),
    ("relevance", relevance::measure),
    ("excerpts", relevance::excerpts),
    ("transcripts", memory::transcripts),
];

fn main() -> ExitCode {
    let names: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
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
