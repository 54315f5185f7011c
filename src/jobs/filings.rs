//! The tasks that jobs have filed.

use anyhow::Result;

use crate::model::ids::TaskId;
use crate::model::run::Run;
use crate::store::{Store, sql};

impl Store {
    /// Records a filed task. Filings are numbered, not dated, so that a wrong clock cannot change their order.
    pub async fn note_filed(&self, run: &Run, task: &TaskId) -> Result<()> {
        let insert = sql!(
            "INSERT INTO filings (run_id, org, job, number, task)
             VALUES ($1, $2, $3, (SELECT COUNT(*) + 1 FROM filings WHERE org = $2 AND job = $3), $4)
             ON CONFLICT DO NOTHING",
            run.id,
            run.org,
            run.subject,
            task,
        );
        self.write([insert]).await.map(drop)
    }

    pub async fn has_filed(&self, run_id: &str) -> Result<bool> {
        let select = sql!(
            "SELECT task AS value FROM filings WHERE run_id = $1",
            run_id
        );
        Ok(self.value::<String>(select).await?.is_some())
    }

    /// The id of the task that the job filed last.
    pub async fn last_filed(&self, org: &str, job: &str) -> Result<Option<TaskId>> {
        self.value(sql!("SELECT task AS value FROM filings WHERE org = $1 AND job = $2 ORDER BY number DESC LIMIT 1", org, job)).await
    }
}
