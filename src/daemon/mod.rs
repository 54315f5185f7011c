//! The process around the scheduler: its main loop, signals, log, notifications and health reports.
//!
//! The loop never blocks on a run. It waits for the next event, and the end of a run is one such event.

mod event_loop;
mod heartbeat;
mod log;
mod notifier;
mod presence;
pub mod scheduler;
mod signals;
mod status_line;
mod wake_up;
mod watchdog;

pub use self::event_loop::{Daemon, Scope};
