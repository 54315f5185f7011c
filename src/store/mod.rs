//! What the worker is doing and has done, and the embedded tracker's tasks and journal.
//!
//! Each statement is one string literal, which lets a test hand all of them to PostgreSQL.

mod jobs;
mod journal;
mod memos;
pub mod notices;
mod runs;
mod sqlite;
mod tasks;

use std::rc::Rc;

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::jobs::JobRecord;
pub use self::runs::Transition;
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
pub struct Store(Rc<Sqlite>);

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

/// These are async so that callers stay as they are with a store across the network.
impl Store {
    pub async fn open(config: &Config, access: Access) -> Result<Self> {
        if access == Access::Write {
            config.state.create()?;
        }
        Ok(Self(Rc::new(Sqlite::open(&config.state.store(), access)?)))
    }

    /// Reads every page, so it is for `doctor` and not for the loop.
    pub async fn check(&self) -> Result<()> {
        self.0.check()
    }

    async fn rows<T: DeserializeOwned>(&self, statement: Statement) -> Result<Vec<T>> {
        self.0.rows(&statement)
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
        self.0.change(statements.as_ref())
    }
}
