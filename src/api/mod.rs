//! Requests to a tracker's or a forge's API: their pace, their retries, and how they fail.

mod fault;
mod forbidden;
pub mod github;
pub mod http;
pub mod pace;

pub use self::fault::{Fault, FaultKind};
