//! Tests of the built binary. Those that need a real part are ignored by plain `cargo test`;
//! `scripts/test.sh` installs the parts and runs them all.

mod config;
mod crash_matrix;
mod cycle;
mod daemon;
mod doctor;
mod holds;
mod jobs;
mod keeper;
mod memory;
mod notion;
mod notion_faults;
mod notion_setup;
mod project;
mod prompt;
mod real_cli;
mod real_night;
mod recovery;
mod reports;
mod soak;
mod store;
mod support;
mod systemd;
mod tasks;
mod trackers;
mod transcripts;
mod verdicts;
