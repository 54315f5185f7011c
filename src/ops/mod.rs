//! What a person asks for, from the command line or the board.

pub mod abandon;
pub mod operator;
pub mod preview;
pub mod why;
