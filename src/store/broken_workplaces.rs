//! The workplaces in which this worker failed to set up a worktree.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::{Store, json_text, sql};
use crate::model::broken_workplace::BrokenWorkplace;

#[derive(Deserialize)]
struct Row {
    #[serde(deserialize_with = "json_text")]
    state: BrokenWorkplace,
}

impl Store {
    pub async fn broken_workplaces(&self, org: &str) -> Result<Vec<BrokenWorkplace>> {
        let select = sql!(
            "SELECT state FROM broken_workplaces WHERE worker = $1 AND org = $2 ORDER BY path",
            *self.worker,
            org,
        );
        let rows: Vec<Row> = self.rows(select).await?;
        Ok(rows.into_iter().map(|row| row.state).collect())
    }

    pub async fn keep_broken_workplace(&self, org: &str, broken: &BrokenWorkplace) -> Result<()> {
        let upsert = sql!(
            "INSERT INTO broken_workplaces (worker, org, path, state) VALUES ($1, $2, $3, $4)
             ON CONFLICT (worker, org, path) DO UPDATE SET state = $4",
            *self.worker,
            org,
            broken.path.to_string_lossy(),
            serde_json::to_string(broken)?,
        );
        self.write([upsert]).await.map(drop)
    }

    pub async fn forget_broken_workplace(&self, org: &str, path: &Path) -> Result<()> {
        let delete = sql!(
            "DELETE FROM broken_workplaces WHERE worker = $1 AND org = $2 AND path = $3",
            *self.worker,
            org,
            path.to_string_lossy(),
        );
        self.write([delete]).await.map(drop)
    }
}
