//! agent-worker runs Claude Code unattended. `docs/architecture.md` is the guided tour.
//!
//! Each module below may use only those listed after it, and a test holds them to that.
//!
//! The library serves the program and its tests. Any release may change its items.

mod cli;

mod board;

mod review;

mod daemon;

mod report;

mod run;

mod upgrade;

mod verify;

mod queue;

mod follow;

mod change;

mod jobs;

mod limits;

mod memory;

mod guard;

mod scrub;

mod claude;

mod forge;

mod git;

mod process;

mod resources;

mod tracker;

mod api;

pub mod store;

mod http;

pub mod config;

mod files;

mod kill_point;

pub mod model;

pub use cli::main;
