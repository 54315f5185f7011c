//! What the worker is doing and has done, and the embedded tracker's tasks and journal.
//!
//! Each statement is one string literal, and runs on both SQLite and PostgreSQL.

mod broken_workplaces;
mod database;
mod extras;
pub mod fleet;
mod journal;
mod memos;
mod migrations;
pub mod notices;
mod postgres;
pub mod reviews;
pub mod runs;
mod sightings;
mod sqlite;
pub mod tasks;
mod unreadable;

pub use self::database::{Access, Failure, Statement, Store, is_store_error};
use self::database::{Single, as_text, optional_json_text};
pub(crate) use self::database::{json_text, sql};
pub use self::migrations::{Conversion, Rows};
pub use self::postgres::Unreachable;
pub use self::postgres::copy::copy;
pub use self::runs::{Superseded, Transition};
pub use self::sightings::KnownTask;
