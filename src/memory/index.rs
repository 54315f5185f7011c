//! One org's mirror: a full-text index on disk. It can be rebuilt completely, so it is kept outside the store.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, TransactionBehavior, params};

use super::words::indexable;

/// The schema version. A mirror with any other version is rebuilt.
const VERSION: i64 = 2;
const SCHEMA: &str = "
    CREATE TABLE docs (id INTEGER PRIMARY KEY, origin TEXT NOT NULL, version TEXT NOT NULL, source INTEGER NOT NULL,
        draft INTEGER NOT NULL, session TEXT NOT NULL, task TEXT, workplace TEXT, at INTEGER NOT NULL,
        title TEXT NOT NULL, body TEXT NOT NULL, paths TEXT NOT NULL);
    CREATE INDEX docs_by_origin ON docs (source, origin, version);
    CREATE INDEX docs_by_task ON docs (task);
    CREATE INDEX docs_by_workplace ON docs (workplace, source, at);
    CREATE INDEX docs_by_time ON docs (source, at);
    CREATE VIRTUAL TABLE words USING fts5 (title, body, paths, content = '', contentless_delete = 1,
        tokenize = 'porter unicode61 remove_diacritics 2');
    CREATE TRIGGER forget AFTER DELETE ON docs BEGIN DELETE FROM words WHERE rowid = old.id; END;
    CREATE TABLE cursor (edited_at INTEGER NOT NULL);
    INSERT INTO cursor VALUES (0);";

#[derive(Debug, Clone, Copy, Default, PartialEq, strum::FromRepr)]
#[repr(u8)]
pub enum Source {
    /// A section of one of the layer's files.
    #[default]
    Layer,
    Journal,
    /// What a person wrote when they sent a task back or rejected it.
    Reviewer,
}

#[derive(Debug, Clone, Default)]
pub struct Doc {
    /// The entry's id, the file's path in the layer, or the id of the run that was reviewed.
    pub origin: String,
    pub version: String,
    pub source: Source,
    pub draft: bool,
    pub session: String,
    pub task: Option<String>,
    pub workplace: Option<String>,
    pub at: Timestamp,
    pub title: String,
    pub body: String,
    /// The files that the doc is about, one per line. They are searched but not shown.
    pub paths: String,
}

pub struct Index {
    connection: Connection,
    path: PathBuf,
}

impl Index {
    pub fn open(path: &Path) -> Result<Self> {
        let mut salvaged = Vec::new();
        let mut open = || {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            match connect(path) {
                Ok(Some(connection)) => return anyhow::Ok(connection),
                Ok(None) => salvaged = read_v1_entries(path).unwrap_or_default(),
                Err(error) if !is_damage(&error) => return Err(error.into()),
                Err(_) => {}
            }
            discard(path);
            connect(path)?.context("another release is writing it")
        };
        let index = Self {
            connection: open()
                .with_context(|| format!("cannot open the mirror {}", path.display()))?,
            path: path.to_owned(),
        };
        index.update(Source::Journal, &[], &salvaged)?;
        Ok(index)
    }

    /// Runs `work` on the database. If that reveals corruption, deletes the database so that the
    /// next `open` recreates it.
    fn attempt<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let done = work(&self.connection);
        if done.as_ref().is_err_and(is_damage) {
            discard(&self.path);
        }
        done.with_context(|| format!("cannot use the mirror {}", self.path.display()))
    }

    fn pairs<A: rusqlite::types::FromSql, B: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        values: impl Params,
    ) -> Result<Vec<(A, B)>> {
        self.attempt(|db| {
            db.prepare_cached(sql)?
                .query_map(values, |row| Ok((row.get(0)?, row.get(1)?)))?
                .collect()
        })
    }

    /// The version of each origin.
    pub fn versions(&self, source: Source) -> Result<HashMap<String, String>> {
        Ok(self
            .pairs(
                "SELECT origin, version FROM docs WHERE source = ?",
                [source as u8],
            )?
            .into_iter()
            .collect())
    }

    pub fn version(&self, source: Source, origin: &str) -> Result<Option<String>> {
        let select = "SELECT version FROM docs WHERE source = ? AND origin = ?";
        self.attempt(|db| {
            db.prepare_cached(select)?
                .query_row(params![source as u8, origin], |row| row.get(0))
                .optional()
        })
    }

    /// In one transaction, removes the origins in `gone`, and replaces those of `docs`.
    pub fn update(&self, source: Source, gone: &[String], docs: &[Doc]) -> Result<()> {
        if gone.is_empty() && docs.is_empty() {
            return Ok(());
        }
        self.attempt(|db| {
            let transaction =
                rusqlite::Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            // An entry that the worker wrote is indexed under its session id until the tracker's id
            // is known, so delete that copy too.
            let sessions = docs
                .iter()
                .map(|doc| &doc.session)
                .filter(|session| !session.is_empty());
            for origin in gone
                .iter()
                .chain(docs.iter().map(|doc| &doc.origin))
                .chain(sessions)
            {
                db.prepare_cached("DELETE FROM docs WHERE source = ? AND origin = ?")?
                    .execute(params![source as u8, origin])?;
            }
            for doc in docs {
                insert(db, doc)?;
            }
            transaction.commit()
        })
    }

    /// Every entry that was edited before this time is in the index.
    pub fn cursor(&self) -> Result<Timestamp> {
        Ok(Timestamp::from_millisecond(self.attempt(|db| {
            db.query_row("SELECT edited_at FROM cursor", [], |row| row.get(0))
        })?)?)
    }

    pub fn set_cursor(&self, time: Timestamp) -> Result<()> {
        self.attempt(|db| db.execute("UPDATE cursor SET edited_at = ?", [time.as_millisecond()]))
            .map(drop)
    }

    /// Merges the index's segments into one, which is the fastest to search.
    pub fn tidy(&self) -> Result<()> {
        self.attempt(|db| db.execute_batch("INSERT INTO words (words) VALUES ('optimize')"))
    }

    /// How many docs have the term, counting no further than `cap`.
    pub fn frequency(&self, term: &str, cap: u32) -> Result<u32> {
        let count = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)";
        self.attempt(|db| {
            db.prepare_cached(count)?
                .query_row(params![quoted(term), cap], |row| row.get(0))
        })
    }

    /// The BM25 score of each doc that has the term, among the `newest` such docs.
    pub fn scores(&self, term: &str, newest: u32) -> Result<Vec<(i64, f64)>> {
        let select = "SELECT rowid, -bm25(words, 2.0, 1.0, 4.0) FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT ?";
        self.pairs(select, params![quoted(term), newest])
    }

    pub fn of_task(&self, task: &str, limit: u32) -> Result<Vec<i64>> {
        let select = "SELECT id, at FROM docs WHERE task = ? AND +source = 1 ORDER BY at DESC, id DESC LIMIT ?";
        Ok(self
            .pairs::<i64, i64>(select, params![task, limit])?
            .into_iter()
            .map(|(id, _)| id)
            .collect())
    }

    pub fn of_workplace(&self, workplace: &str, source: Source, limit: u32) -> Result<Vec<i64>> {
        let select = "SELECT id, at FROM docs WHERE workplace = ? AND source = ? ORDER BY at DESC, id DESC LIMIT ?";
        Ok(self
            .pairs::<i64, i64>(select, params![workplace, source as u8, limit])?
            .into_iter()
            .map(|(id, _)| id)
            .collect())
    }

    pub fn newest(&self, source: Source) -> Result<Timestamp> {
        let select = "SELECT COALESCE(MAX(at), 0) FROM docs WHERE source = ?";
        Ok(Timestamp::from_millisecond(self.attempt(|db| {
            db.query_row(select, [source as u8], |row| row.get(0))
        })?)?)
    }

    pub fn count(&self) -> Result<u32> {
        self.attempt(|db| db.query_row("SELECT count(*) FROM docs", [], |row| row.get(0)))
    }

    pub fn docs(&self, ids: Vec<i64>) -> Result<Vec<Doc>> {
        ids.into_iter()
            .filter_map(|id| self.doc(id).transpose())
            .collect()
    }

    pub fn doc(&self, id: i64) -> Result<Option<Doc>> {
        self.attempt(|db| {
            db.prepare_cached("SELECT * FROM docs WHERE id = ?")?
                .query_row([id], doc)
                .optional()
        })
    }
}

fn doc(row: &rusqlite::Row<'_>) -> rusqlite::Result<Doc> {
    Ok(Doc {
        origin: row.get("origin")?,
        version: row.get("version")?,
        source: Source::from_repr(row.get("source")?).unwrap_or_default(),
        draft: row.get("draft")?,
        session: row.get("session")?,
        task: row.get("task")?,
        workplace: row.get("workplace")?,
        at: Timestamp::from_millisecond(row.get("at")?).unwrap_or_default(),
        title: row.get("title")?,
        body: row.get("body")?,
        paths: row.get("paths")?,
    })
}

fn insert(db: &Connection, doc: &Doc) -> rusqlite::Result<()> {
    let values = params![
        doc.origin,
        doc.version,
        doc.source as u8,
        doc.draft,
        doc.session,
        doc.task,
        doc.workplace,
        doc.at.as_millisecond(),
        doc.title,
        doc.body,
        doc.paths,
    ];
    let id = db
        .prepare_cached("INSERT INTO docs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
        .insert(values)?;
    let values = params![
        id,
        indexable(&doc.title),
        indexable(&doc.body),
        indexable(&doc.paths)
    ];
    db.prepare_cached("INSERT INTO words (rowid, title, body, paths) VALUES (?, ?, ?, ?)")?
        .execute(values)?;
    Ok(())
}

/// Reads the journal entries out of a version 1 mirror. Fetching them from the tracker again could
/// take an hour, during which sessions would recall none of them.
fn read_v1_entries(path: &Path) -> rusqlite::Result<Vec<Doc>> {
    let old = Connection::open(path)?;
    let select =
        "SELECT *, is_entry AS source, '' AS paths FROM docs WHERE is_entry = 1 ORDER BY id";
    old.prepare(select)?.query_map([], doc)?.collect()
}

fn quoted(term: &str) -> String {
    format!("\"{}\"", term.replace('"', ""))
}

/// Opens the database, creating the schema if it is new. `None` if it has another schema version.
fn connect(path: &Path) -> rusqlite::Result<Option<Connection>> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    let version =
        |db: &Connection| db.query_row("PRAGMA user_version", [], |row| row.get::<_, i64>(0));
    // A power cut may lose the last write, but the next refresh repeats it.
    connection.execute_batch("PRAGMA synchronous = NORMAL")?;
    if version(&connection)? == 0 {
        connection.pragma_update(None, "journal_mode", "WAL")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if version(&transaction)? == 0 {
            transaction.execute_batch(SCHEMA)?;
            transaction.pragma_update(None, "user_version", VERSION)?;
        }
        transaction.commit()?;
    }
    Ok((version(&connection)? == VERSION).then_some(connection))
}

fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    )
}

fn discard(path: &Path) {
    ["db", "db-wal", "db-shm"]
        .iter()
        .for_each(|extension| _ = fs::remove_file(path.with_extension(extension)));
}
