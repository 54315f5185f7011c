//! The actions that a person takes from the command line or the board: accept, reject, amend,
//! check, edit and release tasks, and control the worker and its runs.

pub mod abandon;
pub mod accept;
pub mod amend;
pub mod check;
pub mod decision;
pub mod edit;
mod front;
pub mod operator;
pub mod reject;
pub mod restack;
pub mod seen;
pub mod shell;
mod stages;
pub mod ticket;
pub mod waiting;

/// A callback that shows a line, such as progress or a warning, to the person who ran the command.
pub type Tell<'a> = &'a dyn Fn(&str);
