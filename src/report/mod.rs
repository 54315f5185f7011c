//! Reports for the operator: status, inbox, costs, logs, previews, notifications and `doctor`.

mod broken_base;
pub mod cost;
mod digest;
pub mod doctor;
pub mod fleet;
mod history;
mod inbox;
pub mod item;
pub mod log;
mod metrics;
mod next_task;
pub mod notify;
pub mod payoff;
pub mod preview;
pub mod proposed;
mod questions;
pub mod risks;
pub mod signals;
pub mod situation;
pub mod status;
pub mod why;
