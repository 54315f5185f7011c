//! Decides what starts next. The [`Scheduler`] makes passes, and owns the live runs.

mod agenda;
mod checkouts;
mod jobs;
mod live;
mod pass;
mod problems;
mod prune;
mod pull_requests;
mod reserve;
mod runs;
mod stuck;

pub use self::pass::SchedulerPass;
pub use self::runs::{Ended, Scheduler};
