//! agent-worker runs Claude Code unattended. `docs/architecture.md` is the guided tour.
//!
//! Each module below may use only those listed after it, and a test holds them to that.
//!
//! The library serves the program, its tests and its benchmarks. Any release may change its items.

mod cli;

mod board;

mod ops;

mod daemon;

mod worker;

mod run;

mod report;

mod upgrade;

mod verify;

mod change;

mod readiness;

mod contract;

mod memory;

mod scrub;
mod session;

mod checkout;

mod process;

mod tracker;

pub mod store;

mod http;

pub mod config;

mod files;

mod kill_point;

pub mod model;

pub use cli::main;
