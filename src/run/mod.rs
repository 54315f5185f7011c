//! One run, from its row to its hand-back.
//!
//! [`lifecycle`] decides each step, [`driver`] is the loop around it, and a [`Runner`] carries
//! the steps out. A new run and one that is found after a crash take the same path.

mod blame;
mod checks;
mod child;
mod context;
mod cost;
mod describe;
mod driver;
pub mod entry;
mod filing;
mod hand_back;
mod hooks;
mod inspect;
pub mod lifecycle;
mod login;
mod opinion;
mod others;
pub mod plan;
mod planning;
mod precheck;
mod prepare;
mod proposals;
mod record;
mod rework;
mod runner;
mod sandbox;
mod shutdown;
#[cfg(test)]
mod simulation;
mod snapshots;
mod start;
mod workplace;

pub use self::hand_back::keep_entry;
pub use self::runner::{Driven, RunOrigin, Runner};
pub use self::shutdown::{Shutdown, Stopping};

/// The log target of the cost line, which gets no timestamp or level and may go to stdout.
pub const COST_LOG: &str = "cost";
