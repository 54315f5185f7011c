//! The turn in which the worker looks at its pull requests.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::pass::PassContext;
use crate::config::Org;
use crate::follow::Follower;
use crate::run::Stopping;
use crate::store::notices::NoticeKind;

/// How long one pull request may take between two calls of git, each of which has a deadline of its own.
const LONGEST_READ: Duration = Duration::from_mins(10);

/// An error means that the store has failed. A forge that fails holds up nothing else.
pub async fn follow_all(pass_context: &PassContext) -> Result<()> {
    for org in &pass_context.resources.config.orgs {
        let failures = follow_in(pass_context, org).await?;
        let store = &pass_context.resources.store;
        store
            .set_notice(
                NoticeKind::ForgeFailing,
                &org.name,
                &org.name,
                failures.first().cloned(),
            )
            .await?;
        pass_context
            .problems
            .warn(&format!("pull requests of {}", org.name), failures);
    }
    Ok(())
}

async fn follow_in(pass_context: &PassContext, org: &Org) -> Result<BTreeSet<String>> {
    let store = &pass_context.resources.store;
    let mut failures = BTreeSet::new();
    let followed = store.followed_changes(&org.name).await?;
    if followed.is_empty() {
        return Ok(failures);
    }
    let changes = pass_context.changes(org);
    let follower = Follower::new(&changes, &pass_context.parent);
    for change in followed {
        let open_runs = store.all_open_runs().await?;
        let is_at_work = open_runs
            .iter()
            .any(|run| run.claim_key == *change.claim_key());
        // In a fleet, a worker with the checkout follows it.
        let is_elsewhere =
            store.is_shared() && change.work().any(|part| changes.top_of(part).is_err());
        if is_at_work || is_elsewhere {
            continue;
        }
        pass_context.parent.expect(LONGEST_READ);
        let task = change.task().clone();
        match pass_context
            .shutdown
            .unless_stopping(Box::pin(follower.follow(change)))
            .await
        {
            Err(error) if error.is::<Stopping>() => break,
            Err(error) => {
                _ = failures.insert(format!(
                    "the pull request of task {task} is not followed: {error:#}"
                ))
            }
            Ok(()) => {}
        }
    }
    Ok(failures)
}
