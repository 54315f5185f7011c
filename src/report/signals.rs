//! Lists signals with their strength and remaining life at a given time.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::config::Org;
use crate::model::signal::SignalKind;
use crate::store::Store;

#[derive(Debug, Serialize)]
pub struct ListedSignal {
    pub id: String,
    pub org: String,
    #[serde(rename = "type")]
    pub kind: SignalKind,
    pub text: String,
    pub strength: f64,
    pub days_left: Option<u32>,
    pub expired: bool,
    pub created_at: Timestamp,
}

pub async fn list(orgs: &[&Org], store: &Store, now: Timestamp) -> Result<Vec<ListedSignal>> {
    let mut listed = Vec::new();
    for org in orgs {
        listed.extend(
            store
                .signals(&org.name)
                .await?
                .into_iter()
                .map(|signal| ListedSignal {
                    id: signal.id.to_string(),
                    org: org.name.clone(),
                    kind: signal.kind,
                    strength: (signal.strength_at(now) * 1e3).round() / 1e3,
                    days_left: signal.days_left(now),
                    expired: !signal.is_live(now),
                    created_at: signal.created_at,
                    text: signal.text,
                }),
        );
    }
    listed.sort_by_key(|signal| signal.kind);
    Ok(listed)
}
