//! One interface to SQLite and PostgreSQL: opening, statements, transactions and the clock.

use std::rc::Rc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::postgres::Postgres;
use super::sqlite::Sqlite;
use super::{Conversion, Unreachable};
use crate::config::Config;
use crate::config::state::StateDir;

/// Clock skew smaller than this is ignored.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Like `Write`, for the worker itself, which holds the state folder's lock.
    Serve,
    /// Creates the store if there is none, and migrates it.
    Write,
    /// A missing store reads as empty, and writes to it are discarded. An existing store is migrated.
    Read,
    /// Like `Read`, but leaves no trace on disk, not even SQLite's side files. If the store has an
    /// older format, a temporary copy is migrated.
    Peek,
}

/// The store was reachable, but the operation failed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

/// Whether an error came from the store. Such an error never fails a task: the step is retried instead.
pub fn is_store_error(error: &anyhow::Error) -> bool {
    error.is::<Failure>() || error.is::<Unreachable>()
}

fn as_store_error(error: anyhow::Error) -> anyhow::Error {
    if is_store_error(&error) {
        return error;
    }
    Failure(format!("{error:#}")).into()
}

#[derive(Clone)]
pub struct Store {
    backend: Rc<Backend>,
    /// The worker that owns the runs, holds and job attempts. Empty in SQLite, where there is only one worker.
    pub(crate) worker: Rc<str>,
    pub(crate) state: StateDir,
}

enum Backend {
    Sqlite(Sqlite),
    Postgres(Box<Postgres>),
}

pub struct Statement {
    /// SQL with `$1`-style parameters.
    pub(super) text: &'static str,
    pub(super) parameters: Vec<Value>,
    /// If set, the whole transaction is rolled back when this statement changes no row.
    pub(super) is_required: bool,
}

impl Statement {
    pub fn new(text: &'static str, parameters: Vec<Value>) -> Self {
        Self {
            text,
            parameters,
            is_required: false,
        }
    }

    pub(crate) fn required(self) -> Self {
        Self {
            is_required: true,
            ..self
        }
    }
}

pub(super) fn as_text(parameter: &Value) -> Option<String> {
    match parameter {
        Value::Null => None,
        // PostgreSQL's text cannot hold a NUL, and a store must be able to move there.
        Value::String(text) => Some(text.replace('\0', "\u{fffd}")),
        other => Some(other.to_string()),
    }
}

macro_rules! sql {
    ($text:literal $(, $parameter:expr)* $(,)?) => {
        $crate::store::Statement::new($text, vec![$(serde_json::json!($parameter)),*])
    };
}
pub(crate) use sql;

/// A row of one column, named `value`.
#[derive(Deserialize)]
pub(super) struct Single<T> {
    pub(super) value: T,
}

pub(crate) fn json_text<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<T, D::Error> {
    serde_json::from_str(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

pub(super) fn optional_json_text<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.map(|text| serde_json::from_str(&text).map_err(D::Error::custom))
        .transpose()
}

impl Store {
    /// Called by `upgrade::open_store`.
    pub async fn open(config: &Config, access: Access, conversion: Conversion) -> Result<Self> {
        let writes = matches!(access, Access::Write | Access::Serve);
        if writes {
            config.state.create()?;
        }
        let alone = |sqlite| Self {
            backend: Rc::new(Backend::Sqlite(sqlite)),
            worker: "".into(),
            state: config.state.clone(),
        };
        let Some(variable) = &config.store_url_env else {
            return Ok(alone(Sqlite::open(
                &config.state.store(),
                access,
                conversion,
            )?));
        };
        let worker = if writes {
            config.ensure_worker_name()?
        } else {
            config.worker_name()?.unwrap_or_default()
        };
        let postgres = Postgres::new(
            variable,
            access,
            (access == Access::Serve).then(|| worker.clone()),
            conversion,
        )?;
        if access == Access::Peek && postgres.is_blank().await? {
            return Ok(alone(Sqlite::empty(conversion)?));
        }
        Ok(Self {
            backend: Rc::new(Backend::Postgres(Box::new(postgres))),
            worker: worker.into(),
            state: config.state.clone(),
        })
    }

    /// Checks the store's health. For SQLite this reads every page, so it is for `doctor` and not for the loop.
    pub async fn check(&self) -> Result<()> {
        match &*self.backend {
            Backend::Sqlite(sqlite) => sqlite.check(),
            Backend::Postgres(postgres) => postgres.read_clock().await,
        }
    }

    pub(super) fn postgres(&self) -> Option<&Postgres> {
        if let Backend::Postgres(postgres) = &*self.backend {
            Some(postgres)
        } else {
            None
        }
    }

    /// Whether other workers may be using this store too.
    pub fn is_shared(&self) -> bool {
        self.postgres().is_some()
    }

    /// How far the database's clock is ahead of this host's, freshly measured.
    pub async fn skew(&self) -> Result<SignedDuration> {
        let Some(postgres) = self.postgres() else {
            return Ok(SignedDuration::ZERO);
        };
        postgres.read_clock().await.map(|()| postgres.skew.get())
    }

    /// The last measured skew, or zero if it is within `CLOCK_TOLERANCE`.
    pub(crate) fn drift(&self) -> SignedDuration {
        self.postgres()
            .map(|postgres| postgres.skew.get())
            .filter(|skew| skew.abs() > CLOCK_TOLERANCE)
            .unwrap_or_default()
    }

    /// Converts `time` from this host's clock to the database's.
    pub fn stamp(&self, time: Timestamp) -> Timestamp {
        time.checked_add(self.drift()).unwrap_or(time)
    }

    /// The current time by the database's clock.
    pub fn now(&self) -> Timestamp {
        self.stamp(Timestamp::now())
    }

    pub(crate) async fn rows<T: DeserializeOwned>(&self, statement: Statement) -> Result<Vec<T>> {
        let rows = match &*self.backend {
            Backend::Sqlite(sqlite) => sqlite.rows(&statement),
            Backend::Postgres(postgres) => postgres.rows(&statement).await,
        };
        rows.map_err(as_store_error)
    }

    pub(crate) async fn row<T: DeserializeOwned>(&self, statement: Statement) -> Result<Option<T>> {
        Ok(self.rows(statement).await?.into_iter().next())
    }

    pub(crate) async fn value<T: DeserializeOwned>(
        &self,
        statement: Statement,
    ) -> Result<Option<T>> {
        Ok(self.row::<Single<T>>(statement).await?.map(|row| row.value))
    }

    pub(crate) async fn values<T: DeserializeOwned>(&self, statement: Statement) -> Result<Vec<T>> {
        let rows: Vec<Single<T>> = self.rows(statement).await?;
        Ok(rows.into_iter().map(|row| row.value).collect())
    }

    /// Skips an empty transaction, so that an idle poll does not write to disk.
    pub(crate) async fn write_if_any(&self, statements: Vec<Statement>) -> Result<()> {
        if !statements.is_empty() {
            self.write(statements).await?;
        }
        Ok(())
    }

    /// Runs the statements in one transaction. Returns `false` if a required statement, or the only
    /// one, changed no row. The caller cannot await anything in between, so no transaction stays
    /// open across a child process or a request.
    pub(crate) async fn write(&self, statements: impl AsRef<[Statement]>) -> Result<bool> {
        crate::kill_point::pass();
        let changed = match &*self.backend {
            Backend::Sqlite(sqlite) => sqlite.write(statements.as_ref()),
            Backend::Postgres(postgres) => postgres.write(statements.as_ref()).await,
        };
        crate::kill_point::pass();
        changed.map_err(as_store_error)
    }
}
