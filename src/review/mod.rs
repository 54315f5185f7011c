//! What a person asks for, from the command line or the board.

pub mod abandon;
pub mod accept;
pub mod amend;
pub mod check;
mod commit_message;
pub mod decision;
pub mod edit;
pub mod operator;
pub mod reject;
pub mod seen;
mod stages;
pub mod ticket;
pub mod waiting;

/// Takes a line for the person who waits: progress, or a warning.
pub type Tell<'a> = &'a dyn Fn(&str);
