//! The store's formats, which are the same in SQLite and PostgreSQL.

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

use super::Statement;

/// Applying the first N migrations gives format N. A released migration is never edited.
const ALL: [&str; 3] = [
    include_str!("migrations/0001.sql"),
    include_str!("migrations/0002.sql"),
    include_str!("migrations/0003.sql"),
];

pub const NEWEST: &str = "SELECT COALESCE(MAX(version), 0) FROM schema_versions";

/// The migrations that a store in format `version` still needs, each with the format that it leads to.
pub fn pending(version: usize) -> Result<Vec<(i64, &'static str)>> {
    ensure!(
        version <= ALL.len(),
        "a newer release wrote it (format {version}; this one knows {}); upgrade agent-worker",
        ALL.len()
    );
    Ok((1..).zip(ALL).skip(version).collect())
}

pub type Rows = Vec<Map<String, Value>>;

/// The part of a migration that SQL cannot do. It runs in the same transaction.
#[derive(Clone, Copy)]
pub struct Conversion {
    /// The format that the migration leads to.
    pub format: i64,
    /// Queries that run before the migration.
    pub selects: &'static [&'static str],
    /// Turns the rows from each of `selects` into the statements that run after the migration.
    pub convert: fn(Vec<Rows>) -> Result<Vec<Statement>>,
}

impl Conversion {
    /// The queries to run before the migration to `format`.
    pub(super) fn reads(&self, format: i64) -> impl Iterator<Item = Statement> {
        let selects = if format == self.format {
            self.selects
        } else {
            &[]
        };
        selects.iter().map(|text| Statement::new(text, Vec::new()))
    }

    pub(super) fn writes(&self, read: Vec<Rows>) -> Result<Vec<Statement>> {
        if read.is_empty() {
            return Ok(Vec::new());
        }
        (self.convert)(read)
    }
}
