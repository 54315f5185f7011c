//! The store's formats, which are the same in SQLite and PostgreSQL.

use anyhow::{Result, ensure};

/// Format N is what the first N of these make. A released one is never edited.
const ALL: [&str; 2] = [
    include_str!("migrations/0001.sql"),
    include_str!("migrations/0002.sql"),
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

/// Statements that let a store in format `version` be read without migrating it. They make each
/// table that it lacks as a temporary one, which is empty and leaves no trace.
pub fn stand_ins(version: usize) -> Result<String> {
    let mut statements = String::new();
    for (_, migration) in pending(version)? {
        for rest in migration.split("\nCREATE TABLE ").skip(1) {
            let definition = rest.split(";\n").next().unwrap_or(rest);
            statements += &format!("CREATE TEMPORARY TABLE {definition};");
        }
    }
    Ok(statements)
}
