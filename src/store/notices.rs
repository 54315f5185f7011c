//! Standing problems that the worker found on its last look.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Store, sql};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NoticeKind {
    SkippedTask,
}

#[derive(Debug, Deserialize)]
pub struct Notice {
    pub kind: NoticeKind,
    pub org: String,
    pub subject: String,
    pub detail: String,
}

impl Store {
    pub async fn notices(&self) -> Result<Vec<Notice>> {
        self.rows(sql!("SELECT kind, org, subject, detail FROM notices ORDER BY since, subject")).await
    }

    /// Makes `found` (subject to detail) the org's notices of one kind. Nothing is written if
    /// nothing changed, which keeps an idle poll off the disk.
    pub async fn replace_notices(
        &self,
        kind: NoticeKind,
        org: &str,
        mut found: BTreeMap<String, String>,
    ) -> Result<()> {
        let known: Vec<Notice> = self
            .rows(sql!("SELECT kind, org, subject, detail FROM notices WHERE kind = $1 AND org = $2", kind, org))
            .await?;
        let mut statements = Vec::new();
        for Notice { subject, detail, .. } in known {
            if found.get(&subject) == Some(&detail) {
                found.remove(&subject);
            } else {
                statements.push(sql!(
                    "DELETE FROM notices WHERE kind = $1 AND org = $2 AND subject = $3",
                    kind,
                    org,
                    subject
                ));
            }
        }
        statements.extend(found.iter().map(|(subject, detail)| {
            sql!(
                "INSERT INTO notices (kind, org, subject, detail, since) VALUES ($1, $2, $3, $4, $5)",
                kind,
                org,
                subject,
                detail,
                Timestamp::now().as_millisecond(),
            )
        }));
        if !statements.is_empty() {
            self.change(statements).await?;
        }
        Ok(())
    }
}
