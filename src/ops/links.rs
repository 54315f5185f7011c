//! The tasks that a person names for one to follow.

use anyhow::Result;

use crate::model::error::bad_input;
use crate::model::task::Links;
use crate::tracker::Tracker;

/// From ids as they were typed to whole ones, each once.
pub async fn resolve(tracker: &dyn Tracker, typed: &Links) -> Result<Links> {
    let mut links = Links::default();
    for id in &typed.after {
        let id = whole_id(tracker, "--after", id).await?;
        if !links.after.contains(&id) {
            links.after.push(id);
        }
    }
    if let Some(id) = &typed.on {
        links.on = Some(whole_id(tracker, "--on", id).await?);
    }
    Ok(links)
}

async fn whole_id(tracker: &dyn Tracker, flag: &str, id: &str) -> Result<String> {
    match tracker.task(id).await? {
        Some(task) => Ok(task.id),
        None => Err(bad_input!(
            "{flag}: the org has no task `{id}`; see `agent-worker task list`"
        )),
    }
}
