//! The command line. Each command has a file that parses, calls and prints.

mod board;
mod control;
mod cost;
mod diff;
mod digest;
mod dispatch;
mod doctor;
mod guard;
mod help;
mod init;
mod internal;
mod job;
mod journal;
mod keys;
mod logs;
mod memory;
mod metrics;
mod once;
mod output;
mod patch;
mod reference;
mod review;
mod run;
mod runs;
mod sandbox;
mod service;
mod signal;
mod skill;
mod status;
mod store;
mod suggest;
mod task;
mod why;

pub use self::dispatch::main;
use self::dispatch::{Cli, Conclusion, Globals};
