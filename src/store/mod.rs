//! What the worker is doing and has done, and the embedded tracker's tasks and journal.
//!
//! Each statement is one string literal, which lets a test hand all of them to PostgreSQL.

pub mod history;
mod holds;
mod jobs;
mod journal;
mod memos;
pub mod notices;
mod runs;
mod sightings;
mod signals;
mod sqlite;
mod tasks;

use std::rc::Rc;

use anyhow::Result;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub use self::jobs::JobRecord;
pub use self::runs::Transition;
pub use self::sightings::KnownTask;
use self::sqlite::Sqlite;
use crate::config::Config;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Creates the store if there is none, and brings it up to date.
    Write,
    /// A store that does not exist reads as empty.
    Read,
    /// As `Read`, and leaves no trace on disk, not even SQLite's side files.
    Peek,
}

#[derive(Clone)]
pub struct Store {
    backend: Rc<Sqlite>,
    /// Whose runs, holds and job attempts these are.
    worker: Rc<str>,
}

/// SQL with `$1`-style parameters, and their values: null, number, boolean or text.
struct Statement(&'static str, Vec<Value>);

macro_rules! sql {
    ($text:literal $(, $parameter:expr)* $(,)?) => {
        $crate::store::Statement($text, vec![$(serde_json::json!($parameter)),*])
    };
}
use sql;

/// A row of one column, named `value`.
#[derive(Deserialize)]
struct Single<T> {
    value: T,
}

fn json_text<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    serde_json::from_str(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

/// These are async so that callers stay as they are with a store across the network.
impl Store {
    pub async fn open(config: &Config, access: Access) -> Result<Self> {
        if access == Access::Write {
            config.state.create()?;
        }
        Ok(Self { backend: Rc::new(Sqlite::open(&config.state.store(), access)?), worker: "".into() })
    }

    /// Reads every page, so it is for `doctor` and not for the loop.
    pub async fn check(&self) -> Result<()> {
        self.backend.check()
    }

    async fn rows<T: DeserializeOwned>(&self, statement: Statement) -> Result<Vec<T>> {
        self.backend.rows(&statement)
    }

    async fn row<T: DeserializeOwned>(&self, statement: Statement) -> Result<Option<T>> {
        Ok(self.rows(statement).await?.into_iter().next())
    }

    async fn value<T: DeserializeOwned>(&self, statement: Statement) -> Result<Option<T>> {
        Ok(self.row::<Single<T>>(statement).await?.map(|row| row.value))
    }

    /// One transaction. If the first statement changes no row, the rest are skipped and the
    /// answer is `false`. Nothing can be awaited in between, so none spans a process or a request.
    async fn change(&self, statements: impl AsRef<[Statement]>) -> Result<bool> {
        crate::kill_point::pass();
        let changed = self.backend.change(statements.as_ref());
        crate::kill_point::pass();
        changed
    }
}
