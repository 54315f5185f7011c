//! Small notes by name. Most only spare a tracker a request, and can be found out again. For those,
//! a store that cannot be written, as in a dry run, is no failure.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, sql};

impl Store {
    /// The name for a memo that holds for this worker alone.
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

    pub async fn keep_memo(&self, name: &str, value: &impl Serialize) {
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

    /// Notes that a person has commented on a task through this program. Without that, its first
    /// run may not ask for comments.
    pub async fn note_comment(&self, claim_key: &str) -> Result<()> {
        self.write_memo(&format!("commented {claim_key}"), &true)
            .await
    }

    pub async fn was_commented_on(&self, claim_key: &str) -> bool {
        self.memo::<bool>(&format!("commented {claim_key}"))
            .await
            .is_some()
    }

    /// `None` leaves the job's precheck as the only reason.
    pub async fn note_reason_to_skip(&self, job: &str, reason: Option<&str>) {
        self.keep_memo(&format!("skipped {job}"), &reason).await;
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
