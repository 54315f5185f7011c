//! The store in one SQLite file: opening, migrating, and running statements.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rusqlite::backup::Backup;
use rusqlite::types::{Value as Sql, ValueRef};
use rusqlite::{
    CachedStatement, Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::unreadable::{Unreadable, parse_row};
use super::{Access, Conversion, Statement, as_text, migrations};

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Sqlite {
    connection: Connection,
    path: PathBuf,
}

impl Sqlite {
    pub fn open(path: &Path, access: Access, conversion: Conversion) -> Result<Self> {
        let connection = connect(path, access, conversion).map_err(|error| explain(path, error))?;
        Ok(Self {
            connection,
            path: path.to_owned(),
        })
    }

    pub fn empty(conversion: Conversion) -> Result<Self> {
        Ok(Self {
            connection: in_memory(conversion)?,
            path: PathBuf::new(),
        })
    }

    pub fn check(&self) -> Result<()> {
        self.attempt(|| {
            match self
                .connection
                .query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))?
            {
                finding if finding == "ok" => Ok(()),
                finding => Err(Unreadable::Damaged(finding).into()),
            }
        })
    }

    pub fn rows<T: DeserializeOwned>(&self, statement: &Statement) -> Result<Vec<T>> {
        self.attempt(|| read(prepare(&self.connection, statement)?))
    }

    /// The table names, each after the tables that it refers to. Begins a transaction, so all later
    /// reads see one snapshot.
    pub fn tables(&self) -> Result<Vec<String>> {
        self.attempt(|| {
            self.connection.execute_batch("BEGIN")?;
            let select = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name <> 'schema_versions' ORDER BY rowid";
            Ok(self.connection.prepare(select)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }

    /// The next rows of a table, in the order in which they were added.
    pub fn page(
        &self,
        table: &str,
        cursor: &mut i64,
        size: i32,
    ) -> Result<Vec<Map<String, Value>>> {
        let select = format!(
            "SELECT rowid AS cursor, * FROM {table} WHERE rowid > {cursor} ORDER BY rowid LIMIT {size}"
        );
        let mut rows: Vec<Map<String, Value>> =
            self.attempt(|| read(self.connection.prepare_cached(&select)?))?;
        rows.iter_mut()
            .filter_map(|row| row.remove("cursor")?.as_i64())
            .for_each(|id| *cursor = id);
        Ok(rows)
    }

    pub fn write(&self, statements: &[Statement]) -> Result<bool> {
        self.attempt(|| {
            let transaction =
                Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
            for statement in statements {
                if prepare(&transaction, statement)?.raw_execute()? == 0
                    && (statement.is_required || statements.len() == 1)
                {
                    return Ok(false);
                }
            }
            transaction.commit()?;
            Ok(true)
        })
    }

    fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().map_err(|error| explain(&self.path, error))
    }
}

fn explain(path: &Path, error: anyhow::Error) -> anyhow::Error {
    let code = error
        .downcast_ref::<rusqlite::Error>()
        .and_then(rusqlite::Error::sqlite_error_code);
    let path = path.display();
    let is_damaged = matches!(error.downcast_ref(), Some(Unreadable::Damaged(_)))
        || matches!(
            code,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
        );
    if is_damaged {
        return anyhow!(
            "the store {path} is damaged ({error}); it was kept as it is: restore a backup, or move it away to start afresh"
        );
    }
    let fix = match code {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => "; check that its disk has room",
        Some(ErrorCode::DatabaseBusy) => "; close the other program that is writing to it",
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => "; check its owner and permissions",
        _ => "",
    };
    anyhow!("cannot use the store {path}: {error}{fix}")
}

fn connect(path: &Path, access: Access, conversion: Conversion) -> Result<Connection> {
    if !path.try_exists()? {
        if matches!(access, Access::Read | Access::Peek) {
            return in_memory(conversion);
        }
        create(path, conversion)?;
    }
    let mut connection = match access {
        Access::Peek => peek(path)?,
        _ => Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?,
    };
    connection.busy_timeout(BUSY_TIMEOUT)?;
    let version = version(&connection)?;
    if version == 0 {
        return Err(Unreadable::Damaged("it holds no schema".into()).into());
    }
    let pending = migrations::pending(version);
    if pending.is_err() {
        // Otherwise closing would checkpoint a newer release's WAL into the file.
        connection.set_db_config(
            rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE,
            has_log(path),
        )?;
    }
    let is_current = pending?.is_empty();
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA cache_size = -512",
    )?;
    connection.set_prepared_statement_cache_capacity(32);
    if access == Access::Peek && !is_current {
        let mut copy = Connection::open_in_memory()?;
        Backup::new(&connection, &mut copy)?.run_to_completion(i32::MAX, Duration::ZERO, None)?;
        connection = copy;
    }
    if !is_current {
        migrate(&mut connection, conversion)?;
    }
    Ok(connection)
}

fn in_memory(conversion: Conversion) -> Result<Connection> {
    let mut empty = Connection::open_in_memory()?;
    migrate(&mut empty, conversion)?;
    Ok(empty)
}

/// Builds the store in a temporary file and links it into place. So two commands that create it at
/// once cannot collide, and a file without a schema is known to be damaged rather than new.
fn create(path: &Path, conversion: Conversion) -> Result<()> {
    let folder = path.parent().context("it has no folder")?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    let mut connection = Connection::open(draft.path())?;
    migrate(&mut connection, conversion)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    drop(connection);
    match draft.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => {
            Err(failure.error.into())
        }
        _ => Ok(File::open(folder)?.sync_all()?),
    }
}

/// Opens the store without creating side files, which even a reader of a WAL database does. If
/// there is no WAL, the main file is complete and can be opened as immutable.
fn peek(path: &Path) -> Result<Connection> {
    let escaped = path
        .to_string_lossy()
        .replace('%', "%25")
        .replace('?', "%3f")
        .replace('#', "%23");
    let uri = format!(
        "file:{escaped}?{}",
        if has_log(path) {
            "mode=ro"
        } else {
            "immutable=1"
        }
    );
    Ok(Connection::open_with_flags(
        uri,
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
    )?)
}

fn has_log(path: &Path) -> bool {
    path.with_extension("db-wal")
        .metadata()
        .is_ok_and(|log| log.len() > 0)
}

fn version(connection: &Connection) -> Result<usize> {
    if !connection.table_exists(None, "schema_versions")? {
        return Ok(0);
    }
    Ok(connection.query_row(migrations::NEWEST, [], |row| row.get::<_, u32>(0))? as usize)
}

fn migrate(connection: &mut Connection, conversion: Conversion) -> Result<()> {
    // The version is read under the write lock, since another process may be migrating too.
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (number, migration) in migrations::pending(version(&transaction)?)? {
        let mut old_rows = Vec::new();
        for select in conversion.reads(number) {
            old_rows.push(read(prepare(&transaction, &select)?)?);
        }
        transaction.execute_batch(migration)?;
        for statement in conversion.writes(old_rows)? {
            prepare(&transaction, &statement)?.raw_execute()?;
        }
        transaction.execute(
            "INSERT INTO schema_versions (version) VALUES ($1)",
            [number],
        )?;
    }
    Ok(transaction.commit()?)
}

fn prepare<'c>(
    connection: &'c Connection,
    Statement {
        text, parameters, ..
    }: &Statement,
) -> Result<CachedStatement<'c>> {
    let mut prepared = connection.prepare_cached(text)?;
    for (number, value) in (1..).zip(parameters) {
        // Bind by name: SQLite treats `$2` as a name, and numbers parameters in order of first use.
        prepared.raw_bind_parameter(format!("${number}").as_str(), to_sql(value))?;
    }
    Ok(prepared)
}

fn read<T: DeserializeOwned>(mut prepared: CachedStatement<'_>) -> Result<Vec<T>> {
    let names: Vec<String> = prepared.column_names().map(str::to_owned).collect();
    let mut cursor = prepared.raw_query();
    let mut rows = Vec::new();
    while let Some(row) = cursor.next()? {
        let mut fields = Map::new();
        for (index, name) in names.iter().enumerate() {
            fields.insert(name.clone(), from_sql(row.get_ref(index)?));
        }
        rows.push(parse_row(fields)?);
    }
    Ok(rows)
}

fn to_sql(value: &Value) -> Sql {
    match value {
        Value::Null => Sql::Null,
        Value::Bool(flag) => Sql::Integer(i64::from(*flag)),
        Value::Number(number) => number
            .as_i64()
            .map(Sql::Integer)
            .or(number.as_f64().map(Sql::Real))
            .unwrap_or(Sql::Null),
        _ => as_text(value).into(),
    }
}

fn from_sql(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}
