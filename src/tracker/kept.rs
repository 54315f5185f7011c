//! An org's whole journal: its tracker's entries, and those that the tracker refused, which the
//! store keeps.

use anyhow::Result;

use super::Tracker;
use crate::config::Org;
use crate::model::journal::{Entry, JournalFilter};
use crate::store::Store;

pub async fn has_entry(
    org: &Org,
    tracker: &dyn Tracker,
    store: &Store,
    session: &str,
) -> Result<bool> {
    // The store comes first, since a tracker that refused the entry may refuse this question too.
    let kept = store
        .entry_heads(&org.name, JournalFilter::OfSession(session))
        .await?;
    Ok(!kept.is_empty() || tracker.has_entry(session).await?)
}

/// An entry from the store includes its body, and replaces the tracker's entry for the same session.
pub async fn entry_heads(
    org: &Org,
    tracker: &dyn Tracker,
    store: &Store,
    selection: JournalFilter<'_>,
) -> Result<Vec<Entry>> {
    let mut heads = tracker.entry_heads(selection).await?;
    if org.is_local() {
        return Ok(heads);
    }
    for head in store.entry_heads(&org.name, selection).await? {
        // The session may have written its own entry without the worker seeing it. That entry wins over a Draft.
        if head.draft
            && heads
                .iter()
                .any(|other| other.session == head.session && !other.draft)
        {
            continue;
        }
        let body = store
            .entry_body(&org.name, &head.session)
            .await?
            .unwrap_or_default();
        heads.retain(|other| other.session != head.session);
        heads.push(Entry { body, ..head });
    }
    Ok(heads)
}
