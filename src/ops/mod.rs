//! What a person asks for, from the command line or the board.

pub mod abandon;
pub mod accept;
pub mod add;
pub mod amend;
pub mod check;
pub mod decision;
pub mod edit;
pub mod links;
pub mod operator;
pub mod placement;
pub mod preview;
pub mod rehearsal;
pub mod reject;
pub mod review;
pub mod risks;
pub mod seen;
mod stages;
pub mod ticket;
pub mod why;

/// Takes a line for the person who waits: progress, or a warning.
pub type Tell<'a> = &'a dyn Fn(&str);
