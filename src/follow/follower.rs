//! Finding the forge and the repository of a pull request.

use anyhow::{Context, Result, anyhow};

use crate::change::Changes;
use crate::forge::{Forge, Forges, JobLog};
use crate::git::Repository;
use crate::model::change::Origin;
use crate::model::pull_request::{PullRequest, Route};
use crate::process::parent::WaitContext;

/// Follows the pull requests of one org, for one command or one pass.
pub struct Follower<'a> {
    pub(super) changes: &'a Changes<'a>,
    forges: Forges<'a>,
}

impl<'a> Follower<'a> {
    pub fn new(changes: &'a Changes<'a>, parent: &WaitContext) -> Self {
        Self {
            changes,
            forges: Forges::new(changes.store(), parent),
        }
    }

    /// The forge on which a pull request with this route is opened, or why there is none.
    pub async fn forge(&self, origin: &Origin, route: &Route) -> Result<Box<dyn Forge>, String> {
        let settings = &self.changes.rules_of(origin).pull_requests;
        self.forges
            .open(self.changes.org, settings, &route.host, &route.base.repo)
            .await
    }

    /// The route of a new pull request from `branch` into `base`. That of a fork leads to the repository it was forked from.
    pub async fn route(
        &self,
        repository: &Repository,
        origin: &Origin,
        branch: &str,
        base: &str,
    ) -> Result<Route> {
        let config = repository.git().config().await?;
        let pushed_to = config.push_remote(base).with_context(|| {
            format!(
                "{} has no remote to push to; add one",
                repository.top().display()
            )
        })?;
        let mut route = Route {
            host: pushed_to.host.clone(),
            head: pushed_to.branch(branch),
            base: pushed_to.branch(base),
        };
        let mut remotes = config.remotes();
        remotes.retain(|remote| remote.host == route.host);
        let mut named = config
            .base_remote(base, &pushed_to)
            .filter(|remote| remote.host == route.host);
        if let Ok(forge) = self.forge(origin, &route).await {
            let Some(parent) = forge.repo().details().await?.parent else {
                return Ok(route);
            };
            named = named.or(remotes
                .into_iter()
                .find(|remote| remote.repo.eq_ignore_ascii_case(&parent.full_name)));
            route.base.repo = parent.full_name;
            route.base.is_in_parent = true;
        }
        if let Some(remote) = named {
            route.base = remote.branch(base);
        }
        Ok(route)
    }

    /// The logs of the jobs that have failed on the pull request's head.
    pub async fn failed_logs(&self, pull: &PullRequest) -> Result<Vec<JobLog>> {
        let Some(status) = pull.open_status().filter(|status| status.has_failed()) else {
            return Ok(Vec::new());
        };
        let forge = self
            .forge(&pull.origin, &pull.route)
            .await
            .map_err(|reason| anyhow!(reason))?;
        forge.repo().failed_logs(&status.head).await
    }

    /// Fails unless the repository and the checks of its default branch can be read. Returns the repository's name.
    pub async fn try_forge(&self, repository: &Repository, origin: &Origin) -> Result<String> {
        let base = repository.current_branch().await?.unwrap_or_default();
        let route = self.route(repository, origin, "", &base).await?;
        let forge = self
            .forge(origin, &route)
            .await
            .map_err(|reason| anyhow!(reason))?;
        let trunk = route
            .base
            .sibling(&forge.repo().details().await?.default_branch);
        let tip = repository.fetch_branch(&trunk).await?;
        if let Some(tip) = tip
            && let Some(reason) = forge.ci(&tip.id.to_string()).await?.unreadable
        {
            return Err(anyhow!(
                "the token cannot read {reason}. A failure among those starts no session"
            ));
        }
        Ok(route.base.repo)
    }
}
