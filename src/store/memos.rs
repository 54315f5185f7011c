//! A small key-value table. Most values are a cache that saves a tracker request. For those, a
//! failed write, as in a dry run, is ignored.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, sql};
use crate::model::ids::ClaimKey;

impl Store {
    /// Makes a memo's name specific to this worker.
    pub fn own(&self, name: &str) -> String {
        format!("{name} {}", self.worker)
    }

    pub async fn memo<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let text: String = self
            .value(sql!("SELECT value FROM memos WHERE name = $1", name))
            .await
            .ok()??;
        serde_json::from_str(&text).ok()
    }

    pub async fn save_memo(&self, name: &str, value: &impl Serialize) {
        self.write_memo(name, value).await.ok();
    }

    async fn write_memo(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let upsert = sql!(
            "INSERT INTO memos (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2",
            name,
            serde_json::to_string(value)?,
        );
        self.write([upsert]).await.map(drop)
    }

    /// Records that a person has commented on a task through this program. Otherwise the task's
    /// first run might not fetch its comments.
    pub async fn note_comment(&self, claim_key: &ClaimKey) -> Result<()> {
        self.write_memo(&format!("commented {claim_key}"), &true)
            .await
    }

    pub async fn was_commented_on(&self, claim_key: &ClaimKey) -> bool {
        self.memo::<bool>(&format!("commented {claim_key}"))
            .await
            .is_some()
    }

    /// Records why a job's slot was skipped. `None` means that its precheck found nothing to do.
    pub async fn note_reason_to_skip(&self, job: &str, reason: Option<&str>) {
        self.save_memo(&format!("skipped {job}"), &reason).await;
    }

    /// Why the job's last slot was skipped, if it was.
    pub async fn reason_to_skip(&self, job: &str) -> String {
        let noted = self.memo(&format!("skipped {job}")).await;
        noted.unwrap_or_else(|| "its precheck said that there was nothing to do".to_owned())
    }

    pub async fn drop_memo(&self, name: &str) {
        self.write([sql!("DELETE FROM memos WHERE name = $1", name)])
            .await
            .ok();
    }
}
