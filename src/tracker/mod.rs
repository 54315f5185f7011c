//! An org's tasks and journal, wherever they are kept.

mod fault;
mod forbidden;
mod github;
mod http;
mod interface;
pub mod kept;
mod local;
pub mod notion;
pub mod ownership;
mod pace;

pub use self::fault::{Fault, FaultKind};
pub use self::interface::{
    Audience, NotReleased, Tracker, add_once, add_with_workplace_fallback, open,
};
