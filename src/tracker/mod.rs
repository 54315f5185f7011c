//! An org's tasks and journal, wherever they are kept.

mod github;
mod interface;
pub mod kept;
mod local;
pub mod notion;
pub mod ownership;

pub use self::interface::{
    Audience, NotReleased, Tracker, add_once, add_proposal, comment_once, open,
};
