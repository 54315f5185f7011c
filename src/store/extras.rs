//! One task's own settings, and its attachments.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;

use super::{Statement, Store, sql};
use crate::model::extras::{Attachment, Extras, Planning, TaskSettings};
use crate::model::ids::{ClaimKey, TaskId};

impl Store {
    /// Replaces the task's settings. Each attachment replaces any existing one of the same name.
    pub async fn keep_extras(
        &self,
        org: &str,
        task: &TaskId,
        claim_key: &ClaimKey,
        extras: &Extras,
    ) -> Result<()> {
        self.write(self.extras_statements(org, task, claim_key, extras))
            .await
            .map(drop)
    }

    pub(super) fn extras_statements(
        &self,
        org: &str,
        task: &TaskId,
        claim_key: &ClaimKey,
        extras: &Extras,
    ) -> Vec<Statement> {
        let mut statements = vec![sql!(
            "INSERT INTO task_settings (claim_key, settings) VALUES ($1, $2)
             ON CONFLICT (claim_key) DO UPDATE SET settings = $2",
            claim_key,
            extras.settings,
        )];
        if let Some(planning) = &extras.planning {
            let plan = match planning {
                Planning::Plan => None,
                Planning::StepOf(plan) => Some(plan),
            };
            statements.push(sql!(
                "INSERT INTO planning (claim_key, org, task, plan) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
                claim_key,
                org,
                task,
                plan,
            ));
        }
        for Attachment { name, content } in &extras.attachments {
            statements.push(sql!(
                "INSERT INTO attachments (claim_key, name, org, task, wanted_at, content)
                 VALUES ($1, $2, $3, $4, $5, $6)
                 ON CONFLICT (claim_key, name) DO UPDATE SET wanted_at = $5, content = $6",
                claim_key,
                name,
                org,
                task,
                self.now().as_millisecond(),
                BASE64_STANDARD.encode(content),
            ));
        }
        statements
    }

    pub async fn task_settings(&self, claim_key: &ClaimKey) -> Result<TaskSettings> {
        let select = sql!(
            "SELECT settings AS value FROM task_settings WHERE claim_key = $1",
            claim_key
        );
        let Some(text) = self.value::<String>(select).await? else {
            return Ok(TaskSettings::default());
        };
        serde_json::from_str(&text)
            .with_context(|| format!("the stored settings of {claim_key} are damaged"))
    }

    pub async fn planning_of(&self, claim_key: &ClaimKey) -> Result<Option<Planning>> {
        let select = sql!(
            "SELECT plan AS value FROM planning WHERE claim_key = $1",
            claim_key
        );
        let plan: Option<Option<TaskId>> = self.values(select).await?.pop();
        Ok(plan.map(|plan| plan.map_or(Planning::Plan, Planning::StepOf)))
    }

    pub async fn is_a_plan(&self, claim_key: &ClaimKey) -> Result<bool> {
        Ok(self.planning_of(claim_key).await? == Some(Planning::Plan))
    }

    /// The claim keys of all plans, of any org and in any stage.
    pub async fn plans(&self) -> Result<Vec<ClaimKey>> {
        self.values(sql!(
            "SELECT claim_key AS value FROM planning WHERE plan IS NULL"
        ))
        .await
    }

    /// Whether the embedded tracker has a plan that is Ready.
    pub async fn has_a_ready_plan(&self, org: &str) -> Result<bool> {
        let select = sql!(
            "SELECT task AS value FROM planning
             WHERE plan IS NULL AND org = $1 AND EXISTS (
                 SELECT 1 FROM tasks WHERE status = 'ready'
                     AND id = CASE WHEN claim_key LIKE 'local:%' THEN CAST(task AS BIGINT) END
             ) LIMIT 1",
            org
        );
        Ok(self.value::<TaskId>(select).await?.is_some())
    }

    pub async fn attachment_names(&self, claim_key: &ClaimKey) -> Result<Vec<String>> {
        let select = sql!(
            "SELECT name AS value FROM attachments WHERE claim_key = $1",
            claim_key
        );
        let mut names: Vec<String> = self.values(select).await?;
        names.sort();
        Ok(names)
    }

    pub async fn attachment(&self, claim_key: &ClaimKey, name: &str) -> Result<Option<Vec<u8>>> {
        let select = sql!(
            "SELECT content AS value FROM attachments WHERE claim_key = $1 AND name = $2",
            claim_key,
            name
        );
        let text: Option<String> = self.value(select).await?;
        Ok(text.map(|text| BASE64_STANDARD.decode(text)).transpose()?)
    }

    pub async fn drop_attachments(&self, claim_key: &ClaimKey) -> Result<()> {
        let delete = sql!("DELETE FROM attachments WHERE claim_key = $1", claim_key);
        self.write([delete]).await.map(drop)
    }

    /// The ids of the org's tasks whose attachments were last marked as needed before `time`.
    pub async fn tasks_with_attachments_from_before(
        &self,
        org: &str,
        time: Timestamp,
    ) -> Result<Vec<TaskId>> {
        let select = sql!(
            "SELECT task AS value FROM attachments WHERE org = $1 GROUP BY task HAVING MAX(wanted_at) < $2",
            org,
            time.as_millisecond(),
        );
        self.values(select).await
    }

    pub async fn note_attachments_wanted(&self, claim_key: &ClaimKey) -> Result<()> {
        let update = sql!(
            "UPDATE attachments SET wanted_at = $2 WHERE claim_key = $1",
            claim_key,
            self.now().as_millisecond()
        );
        self.write([update]).await.map(drop)
    }
}
