//! Resolving the base commit from which a new worktree starts.

use anyhow::{Context, Result};

use super::{Git, Repository};
use crate::model::change::Commit;
use crate::model::text::one_line;

pub struct Base {
    pub commit: Commit,
    /// The local branch on which the worktree's work is to land.
    pub branch: Option<String>,
    /// A message for the user, if the base could not be fetched.
    pub remark: Option<String>,
}

impl Git {
    /// Splits `name` into remote and branch, if it starts with the name of a remote.
    async fn remote_branch(&self, name: &str) -> Result<Option<(String, String)>> {
        let remotes = self.call("remote").text().await?;
        Ok(remotes.lines().find_map(|remote| {
            let branch = name.strip_prefix(remote)?.strip_prefix('/')?;
            Some((remote.to_owned(), branch.to_owned()))
        }))
    }

    /// Whether `name` is known here, or could be fetched.
    pub async fn may_have_base(&self, name: &str) -> Result<bool> {
        let known = self
            .call("rev-parse --quiet --verify")
            .arg(name)
            .found()
            .await?;
        Ok(known.is_some() || self.remote_branch(name).await?.is_some())
    }
}

impl Repository {
    /// `None` if there is no such local branch.
    pub async fn base_at_branch(&self, branch: &str) -> Result<Option<Base>> {
        let tip = self.branch_tip(branch).await?;
        Ok(tip.map(|commit| Base {
            commit,
            branch: Some(branch.to_owned()),
            remark: None,
        }))
    }

    /// Resolves `name` to a base. A remote branch is fetched first, which moves only its remote-tracking ref.
    pub async fn base_named(&self, name: &str) -> Result<Base> {
        if name != "HEAD" {
            if let Some(base) = self.base_at_branch(name).await? {
                return Ok(base);
            }
            if let Some((remote, branch)) = self.git.remote_branch(name).await? {
                return self.fetched_base(&remote, &branch).await;
            }
        }
        let (commit, branch) = tokio::try_join!(self.commit(name), self.current_branch())?;
        Ok(Base {
            commit: commit.with_context(|| {
                format!("{} has no `{name}`; correct `base`", self.top().display())
            })?,
            branch,
            remark: None,
        })
    }

    async fn fetched_base(&self, remote: &str, mut branch: &str) -> Result<Base> {
        let default = self
            .git
            .call("symbolic-ref --quiet")
            .arg(format!("refs/remotes/{remote}/{branch}"));
        let default = default.found().await?;
        // Resolve a symbolic ref such as `origin/HEAD`.
        if let Some(named) = default
            .as_ref()
            .and_then(|name| name.strip_prefix(&format!("refs/remotes/{remote}/")))
        {
            branch = named;
        }
        let copy = format!("refs/remotes/{remote}/{branch}");
        let failure = match self
            .git
            .fetch(remote, &format!("+refs/heads/{branch}:{copy}"))
            .await
        {
            Ok(true) => None,
            Ok(false) => Some(format!("{remote} has no such branch")),
            Err(error) => Some(one_line(&format!("{error:#}"), 300)),
        };

        let commit = self.commit(&copy).await?.with_context(|| {
            format!(
                "`base`: {remote}/{branch} cannot be had: {}",
                failure.as_deref().unwrap_or_default()
            )
        })?;
        let remark = failure.map(|failure| {
            format!(
                "{remote}/{branch} could not be fetched, so it started from the last known commit, {}: {failure}",
                commit.id.short()
            )
        });
        Ok(Base {
            commit,
            branch: Some(self.local_branch_of(&copy, branch).await?),
            remark,
        })
    }

    /// The local branch for the remote-tracking ref `copy`: the one called `name`, or else one that
    /// tracks `copy`. If neither exists, returns `name`.
    async fn local_branch_of(&self, copy: &str, name: &str) -> Result<String> {
        let words = "for-each-ref --format=%(refname:strip=2)%09%(upstream) refs/heads";
        let listing = self.git.call(words).text().await?;
        let branches = listing
            .lines()
            .map(|line| line.split_once('\t').unwrap_or((line, "")));
        let namesake = branches.clone().find(|(local, _)| *local == name);
        let found = namesake.or_else(|| branches.clone().find(|(_, upstream)| *upstream == copy));
        Ok(found.map_or(name, |(local, _)| local).to_owned())
    }
}
