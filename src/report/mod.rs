//! What the operator is told about the worker.

mod broken_base;
pub mod cost;
mod digest;
pub mod doctor;
pub mod fleet;
mod inbox;
pub mod item;
pub mod log;
pub mod metrics;
mod next_task;
pub mod notify;
pub mod payoff;
pub mod signals;
pub mod situation;
pub mod status;
