//! The branch that one task starts from, in place of its workplace's `base`.

use anyhow::Result;

use crate::change::Changes;
use crate::model::error::{BadInput, bad_input};
use crate::model::task::NewTask;

/// The branch that a person has `named`, or else that of the task that this one builds on.
pub async fn of_new_task(
    changes: &Changes<'_>,
    task: &NewTask,
    named: Option<&str>,
) -> Result<Option<String>> {
    if let Some(name) = named {
        return resolve(changes, &task.workplace, name).await.map(Some);
    }
    let Some(lower) = &task.links.on else {
        return Ok(None);
    };
    let claim_key = changes.tracker().claim_key(lower);
    Ok(changes.store().task_settings(&claim_key).await?.base)
}

/// The name as the key `base` would have it. A branch that only a remote has gets that remote's name in front.
pub async fn resolve(changes: &Changes<'_>, workplace: &str, name: &str) -> Result<String> {
    let config = changes.config();
    let folder = config.workplace(changes.org, workplace).map_err(BadInput)?;
    let top = config.repository_of(&folder);
    let top = top.ok_or_else(|| bad_input!("--base: {} is no git checkout", folder.display()))?;
    let repository = changes.open(&top).await?;
    if !repository.is_a_branch_name(name).await? {
        return Err(bad_input!("--base: `{name}` cannot be a branch's name"));
    }
    if repository.base_at_branch(name).await?.is_some() {
        return Ok(name.to_owned());
    }
    let remotes = repository.git().config().await?.remotes();
    let in_front = remotes.iter().find_map(|remote| {
        Some(remote.branch(name.strip_prefix(&remote.name)?.strip_prefix('/')?))
    });
    let candidates = in_front.map_or_else(
        || remotes.iter().map(|remote| remote.branch(name)).collect(),
        |branch| vec![branch],
    );
    for branch in candidates {
        if repository.known_tip(&branch).await?.is_some()
            || repository.fetch_branch(&branch).await?.is_some()
        {
            return Ok(branch.to_string());
        }
    }
    Err(bad_input!(
        "--base: neither {} nor its remotes have a branch `{name}`",
        top.display()
    ))
}
