//! The store's formats, which are the same in SQLite and PostgreSQL.

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

use super::Statement;

/// Format N is what the first N of these make. A released one is never edited.
const ALL: [&str; 3] = [
    include_str!("migrations/0001.sql"),
    include_str!("migrations/0002.sql"),
    include_str!("migrations/0003.sql"),
];

pub const NEWEST: &str = "SELECT COALESCE(MAX(version), 0) FROM schema_versions";

/// What a store in format `version` lacks, each with the format that it leads to.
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
    /// They run before the migration.
    pub selects: &'static [&'static str],
    /// From the rows of each of those to the statements that run after it.
    pub convert: fn(Vec<Rows>) -> Result<Vec<Statement>>,
}

impl Conversion {
    /// The statements that read for the migration to this `format`.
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
