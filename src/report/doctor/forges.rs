//! Can pull requests be followed? A forge is asked only if the config names it, or a task has a pull request there.

use std::collections::BTreeMap;

use super::orgs::checkouts;
use super::{Diagnoses, Level};
use crate::change::Changes;
use crate::config::Org;
use crate::follow::Follower;
use crate::process::parent::WaitContext;
use crate::resources::Resources;
use crate::store::notices::NoticeKind;

const CHECK: &str = "pull requests";

pub async fn examine(resources: &Resources, org: &Org, diagnoses: &mut Diagnoses) {
    let Resources { config, store, .. } = resources;
    let changes = Changes::new(resources, org, WaitContext::default());
    let mut origins = BTreeMap::new();
    for folder in checkouts(config, org) {
        let folder = folder.canonicalize().unwrap_or(folder);
        if config.rules(org, &folder).pull_requests.forge.is_some()
            && config.repository_of(&folder).as_ref() == Some(&folder)
        {
            origins.insert(folder.clone(), changes.origin(&folder, &folder, true));
        }
    }
    for change in store.followed_changes(&org.name).await.unwrap_or_default() {
        for part in change.work() {
            let is_on_a_forge = change
                .pull_request_in(&part.origin)
                .is_some_and(|pull| pull.status.is_some());
            if is_on_a_forge && let Ok(top) = changes.top_of(part) {
                origins.insert(top, part.origin.clone());
            }
        }
    }

    let follower = Follower::new(&changes, &WaitContext::default());
    for (top, origin) in origins {
        let tried = async {
            follower
                .try_forge(&changes.open(&top).await?, &origin)
                .await
        };
        match Box::pin(tried).await {
            Ok(repo) => diagnoses.add(
                Level::Ok,
                CHECK,
                format!("those of {} go to {repo}", top.display()),
            ),
            Err(error) => {
                diagnoses.add(Level::Warn, CHECK, format!("{}: {error:#}", top.display()))
            }
        }
    }
    let failing = store.notices_of(NoticeKind::ForgeFailing, &org.name).await;
    for detail in failing.unwrap_or_default().into_values() {
        diagnoses.add(
            Level::Warn,
            CHECK,
            format!("at the worker's last look, {detail}"),
        );
    }
}
