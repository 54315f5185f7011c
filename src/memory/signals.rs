//! Store queries that add, list and remove an org's signals.

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use serde::Deserialize;

use crate::model::signal::{Signal, SignalKind};
use crate::store::{Store, sql};

#[derive(Deserialize)]
struct Row {
    id: i64,
    kind: SignalKind,
    body: String,
    strength: f64,
    #[serde(with = "millisecond::required")]
    created_at: Timestamp,
}

impl Store {
    pub async fn add_signal(
        &self,
        org: &str,
        kind: SignalKind,
        text: &str,
        strength: f64,
    ) -> Result<Signal> {
        let created_at = self.now();
        let insert = sql!(
            "INSERT INTO signals (id, org, kind, body, strength, created_at)
             VALUES ((SELECT COALESCE(MAX(id), 0) + 1 FROM signals), $1, $2, $3, $4, $5) RETURNING id AS value",
            org,
            kind,
            text,
            strength,
            created_at.as_millisecond(),
        );
        let id = self
            .value(insert)
            .await?
            .context("the store gave the new signal no id")?;
        Ok(Signal {
            id,
            kind,
            text: text.to_owned(),
            strength,
            created_at,
        })
    }

    /// The org's signals, oldest first, including expired ones.
    pub async fn signals(&self, org: &str) -> Result<Vec<Signal>> {
        let rows = self
            .rows(sql!(
                "SELECT * FROM signals WHERE org = $1 AND removed = 0 ORDER BY id",
                org
            ))
            .await?;
        let signal = |Row {
                          id,
                          kind,
                          body,
                          strength,
                          created_at,
                      }| Signal {
            id,
            kind,
            text: body,
            strength,
            created_at,
        };
        Ok(rows.into_iter().map(signal).collect())
    }

    pub async fn remove_signal(&self, org: &str, id: i64) -> Result<bool> {
        self.write([sql!(
            "UPDATE signals SET removed = 1, body = '' WHERE org = $1 AND id = $2 AND removed = 0",
            org,
            id
        )])
        .await
    }
}
