//! Copying a SQLite store into an empty PostgreSQL one. It is one transaction, checked before it is
//! committed.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use tokio_postgres::Transaction;

use super::Postgres;
use super::link::fields;
use crate::config::Config;
use crate::model::error::bad_input;
use crate::store::sqlite::Sqlite;
use crate::store::{Access, Conversion, runs};

const BATCH: i32 = 200;
/// Tables that get rows merely from a worker or command using the target. They are cleared before the copy.
const TRACES: [&str; 4] = ["workers", "memos", "notices", "sightings"];

/// A checksum of a table's rows that does not depend on their order.
#[derive(Default, PartialEq)]
struct Checksum {
    rows: u64,
    sum: u64,
}

impl Checksum {
    fn add(&mut self, row: &Map<String, Value>) {
        let mut hasher = DefaultHasher::new();
        row.hash(&mut hasher);
        (self.rows, self.sum) = (self.rows + 1, self.sum.wrapping_add(hasher.finish()));
    }
}

/// Returns a description of the target, and each table's row count.
pub async fn copy(
    config: &Config,
    conversion: Conversion,
) -> Result<(String, BTreeMap<String, u64>)> {
    let Some(variable) = &config.store_url_env else {
        return Err(bad_input!(
            "{} has no `store_url_env`; add it, to name the store to copy to",
            config.path.display()
        ));
    };
    let path = config.state.store();
    if !path.exists() {
        return Err(bad_input!(
            "there is no store at {}, so there is nothing to copy",
            path.display()
        ));
    }
    let _lock = config.state.take_lock("store copy")?;
    let (source, worker) = (
        Sqlite::open(&path, Access::Read, conversion)?,
        config.ensure_worker_name()?,
    );
    let target = Postgres::new(variable, Access::Write, None, conversion)?;
    let mut link = target.connect().await?;
    let copy = async {
        let (transaction, tables) = (link.client.transaction().await?, source.tables()?);
        transaction
            .batch_execute(&format!(
                "LOCK TABLE {} IN EXCLUSIVE MODE; DELETE FROM {}",
                tables.join(", "),
                TRACES.join("; DELETE FROM ")
            ))
            .await?;
        for table in &tables {
            let is_empty = transaction
                .query_opt(&format!("SELECT 1 FROM {table} LIMIT 1"), &[])
                .await?
                .is_none();
            ensure!(
                is_empty,
                "it already holds {table}, and stores cannot be merged; nothing was copied: name an empty database"
            );
        }
        let mut counts = BTreeMap::new();
        for table in tables {
            let sent = send(&source, &table, &worker, &transaction)
                .await
                .with_context(|| format!("cannot copy its {table}"))?;
            ensure!(
                sent == read_back(&table, &transaction).await?,
                "its {table} differ from the source's, so nothing was copied"
            );
            counts.insert(table, sent.rows);
        }
        transaction.commit().await?;
        Ok(counts)
    };
    Ok((
        target.place().to_owned(),
        copy.await.map_err(|error| target.explain(error))?,
    ))
}

async fn send(
    source: &Sqlite,
    table: &str,
    worker: &str,
    transaction: &Transaction<'_>,
) -> Result<Checksum> {
    let insert = format!(
        "INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $1::text::json)"
    );
    let (mut checksum, mut cursor) = (Checksum::default(), 0);
    loop {
        let mut rows = source.page(table, &mut cursor, BATCH)?;
        if rows.is_empty() {
            return Ok(checksum);
        }
        for row in &mut rows {
            name_worker(row, worker);
            checksum.add(row);
        }
        transaction
            .execute(&insert, &[&serde_json::to_string(&rows)?])
            .await?;
    }
}

/// Puts the worker's name into a row, since in SQLite the only worker has no name.
fn name_worker(row: &mut Map<String, Value>, worker: &str) {
    if let Some(name) = row.get_mut("worker").filter(|name| *name == "") {
        *name = worker.into();
    }
    if let Some(Value::String(key)) = row.get_mut("claim_key")
        && let Some(job) = key.strip_prefix(&*runs::claim_key("", ""))
    {
        *key = runs::claim_key(worker, job).to_string();
    }
}

async fn read_back(table: &str, transaction: &Transaction<'_>) -> Result<Checksum> {
    let (portal, mut checksum) = (
        transaction
            .bind(&format!("SELECT * FROM {table}"), &[])
            .await?,
        Checksum::default(),
    );
    loop {
        let rows = transaction.query_portal(&portal, BATCH).await?;
        for row in &rows {
            checksum.add(&fields(row)?);
        }
        if rows.len() < BATCH as usize {
            return Ok(checksum);
        }
    }
}
