//! agent-worker runs Claude Code unattended. `docs/architecture.md` is the guided tour.
//!
//! Each module below may use only those listed after it, and a test holds them to that.

mod cli;

mod board;

mod ops;

mod daemon;

mod worker;

mod run;

mod change;
mod report;

mod readiness;

mod contract;

mod memory;

mod scrub;
mod session;

mod checkout;

mod process;

mod tracker;

mod store;

mod http;

mod config;

mod files;

mod kill_point;

mod model;

fn main() -> std::process::ExitCode {
    cli::main()
}
