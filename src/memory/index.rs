//! One org's mirror on disk: a full-text index. All of it can be rebuilt, so it is not the store's.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, TransactionBehavior, params};

use super::words::indexable;

/// A mirror of any other version is thrown away.
const VERSION: i64 = 1;
const SCHEMA: &str = "
    CREATE TABLE docs (id INTEGER PRIMARY KEY, origin TEXT NOT NULL, version TEXT NOT NULL, is_entry INTEGER NOT NULL,
        draft INTEGER NOT NULL, session TEXT NOT NULL, task TEXT, workplace TEXT, at INTEGER NOT NULL,
        title TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX docs_by_origin ON docs (is_entry, origin, version);
    CREATE INDEX docs_by_task ON docs (task);
    CREATE INDEX docs_by_workplace ON docs (workplace, at);
    CREATE INDEX docs_by_time ON docs (is_entry, at);
    CREATE VIRTUAL TABLE words USING fts5 (title, body, content = '', contentless_delete = 1,
        tokenize = 'porter unicode61 remove_diacritics 2');
    CREATE TRIGGER forget AFTER DELETE ON docs BEGIN DELETE FROM words WHERE rowid = old.id; END;
    CREATE TABLE cursor (edited_at INTEGER NOT NULL);
    INSERT INTO cursor VALUES (0);";

/// A journal entry, or one section of a layer's file.
#[derive(Debug, Clone, Default)]
pub struct Doc {
    /// The entry's id, or the file's path in the layer.
    pub origin: String,
    pub version: String,
    pub is_entry: bool,
    pub draft: bool,
    pub session: String,
    pub task: Option<String>,
    pub workplace: Option<String>,
    pub at: Timestamp,
    pub title: String,
    pub body: String,
}

pub struct Index {
    connection: Connection,
    path: PathBuf,
}

impl Index {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            match connect(path) {
                Ok(Some(connection)) => return anyhow::Ok(connection),
                Err(error) if !is_damage(&error) => return Err(error.into()),
                _ => discard(path),
            }
            connect(path)?.context("another release is writing it")
        };
        Ok(Self {
            connection: open()
                .with_context(|| format!("cannot open the mirror {}", path.display()))?,
            path: path.to_owned(),
        })
    }

    /// Damage that shows only now is mended by the next opening.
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
    pub fn versions(&self, is_entry: bool) -> Result<HashMap<String, String>> {
        Ok(self
            .pairs(
                "SELECT origin, version FROM docs WHERE is_entry = ?",
                [is_entry],
            )?
            .into_iter()
            .collect())
    }

    pub fn entry_version(&self, origin: &str) -> Result<Option<String>> {
        let select = "SELECT version FROM docs WHERE is_entry = 1 AND origin = ?";
        self.attempt(|db| {
            db.prepare_cached(select)?
                .query_row([origin], |row| row.get(0))
                .optional()
        })
    }

    /// In one transaction, removes the origins in `gone`, and replaces those of `docs`.
    pub fn update(&self, is_entry: bool, gone: &[String], docs: &[Doc]) -> Result<()> {
        if gone.is_empty() && docs.is_empty() {
            return Ok(());
        }
        self.attempt(|db| {
            let transaction =
                rusqlite::Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            // The worker files its own entry under its session until it learns the tracker's id for
            // it.
            let sessions = docs
                .iter()
                .map(|doc| &doc.session)
                .filter(|session| !session.is_empty());
            for origin in gone
                .iter()
                .chain(docs.iter().map(|doc| &doc.origin))
                .chain(sessions)
            {
                db.prepare_cached("DELETE FROM docs WHERE is_entry = ? AND origin = ?")?
                    .execute(params![is_entry, origin])?;
            }
            for Doc {
                origin,
                version,
                is_entry,
                draft,
                session,
                task,
                workplace,
                at,
                title,
                body,
            } in docs
            {
                let values = params![
                    origin,
                    version,
                    is_entry,
                    draft,
                    session,
                    task,
                    workplace,
                    at.as_millisecond(),
                    title,
                    body
                ];
                let id = db
                    .prepare_cached("INSERT INTO docs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
                    .insert(values)?;
                let values = params![id, indexable(title), indexable(body)];
                db.prepare_cached("INSERT INTO words (rowid, title, body) VALUES (?, ?, ?)")?
                    .execute(values)?;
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

    /// Merges the index into one piece, which is the quickest to search.
    pub fn tidy(&self) -> Result<()> {
        self.attempt(|db| db.execute_batch("INSERT INTO words (words) VALUES ('optimize')"))
    }

    /// How many docs have the term, counting no further than `cap`.
    pub fn frequency(&self, term: &str, cap: u32) -> Result<u32> {
        let count = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)";
        self.attempt(|db| {
            db.prepare_cached(count)?
                .query_row(params![any_of(&[term]), cap], |row| row.get(0))
        })
    }

    /// The BM25 score of each doc that has any of the terms, among the `newest` such docs.
    pub fn scores(&self, terms: &[&str], newest: u32) -> Result<Vec<(i64, f64)>> {
        if terms.is_empty() {
            return Ok(Vec::new());
        }
        let select = "SELECT rowid, -bm25(words, 2.0, 1.0) FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT ?";
        self.pairs(select, params![any_of(terms), newest])
    }

    pub fn of_task(&self, task: &str, limit: u32) -> Result<Vec<i64>> {
        let select = "SELECT id, at FROM docs WHERE task = ? ORDER BY at DESC, id DESC LIMIT ?";
        Ok(self
            .pairs::<i64, i64>(select, params![task, limit])?
            .into_iter()
            .map(|(id, _)| id)
            .collect())
    }

    pub fn of_workplace(&self, workplace: &str, limit: u32) -> Result<Vec<i64>> {
        let select =
            "SELECT id, at FROM docs WHERE workplace = ? ORDER BY at DESC, id DESC LIMIT ?";
        Ok(self
            .pairs::<i64, i64>(select, params![workplace, limit])?
            .into_iter()
            .map(|(id, _)| id)
            .collect())
    }

    pub fn newest_entry(&self) -> Result<Timestamp> {
        let select = "SELECT COALESCE(MAX(at), 0) FROM docs WHERE is_entry = 1";
        Ok(Timestamp::from_millisecond(self.attempt(|db| {
            db.query_row(select, [], |row| row.get(0))
        })?)?)
    }

    pub fn doc(&self, id: i64) -> Result<Option<Doc>> {
        let doc = |row: &rusqlite::Row<'_>| {
            Ok(Doc {
                origin: row.get("origin")?,
                version: row.get("version")?,
                is_entry: row.get("is_entry")?,
                draft: row.get("draft")?,
                session: row.get("session")?,
                task: row.get("task")?,
                workplace: row.get("workplace")?,
                at: Timestamp::from_millisecond(row.get("at")?).unwrap_or_default(),
                title: row.get("title")?,
                body: row.get("body")?,
            })
        };
        self.attempt(|db| {
            db.prepare_cached("SELECT * FROM docs WHERE id = ?")?
                .query_row([id], doc)
                .optional()
        })
    }
}

fn any_of(terms: &[&str]) -> String {
    terms
        .iter()
        .map(|term| format!("\"{}\"", term.replace('"', "")))
        .collect::<Vec<_>>()
        .join(" OR ")
}

/// `None` if it is of another version.
fn connect(path: &Path) -> rusqlite::Result<Option<Connection>> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    let version =
        |db: &Connection| db.query_row("PRAGMA user_version", [], |row| row.get::<_, i64>(0));
    // A power cut may lose the last change, which the next refresh makes again.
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
