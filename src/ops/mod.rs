//! What a person asks for, from the command line or the board.

pub mod abandon;
pub mod operator;
pub mod preview;
mod stages;
pub mod ticket;
pub mod why;

/// Takes a line for the person who waits: progress, or a warning.
pub type Tell<'a> = &'a dyn Fn(&str);
