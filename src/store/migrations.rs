//! The store's formats, which are the same in SQLite and PostgreSQL.

use anyhow::{Result, ensure};

use super::Access;

/// Format N is what the first N of these make. A released one is never edited.
const ALL: [&str; 1] = [include_str!("migrations/0001.sql")];

pub const NEWEST: &str = "SELECT COALESCE(MAX(version), 0) FROM schema_versions";

/// What a store in format `version` lacks, each with the format that it leads to.
pub fn pending(version: usize, access: Access) -> Result<Vec<(i64, &'static str)>> {
    ensure!(
        version <= ALL.len(),
        "a newer release wrote it (format {version}; this one knows {}); upgrade agent-worker",
        ALL.len()
    );
    ensure!(
        version == ALL.len() || access != Access::Peek,
        "it needs an upgrade, and this command writes nothing; run `agent-worker status` first"
    );
    Ok((1..).zip(ALL).skip(version).collect())
}
