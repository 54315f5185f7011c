//! A checkout's remotes, and fetching from them. A fetch moves no branch, only the checkout's copy of a remote's.

use anyhow::{Context, Result};

use super::command::FETCH_LIMIT;
use super::config::GitConfig;
use super::{Git, Repository};
use crate::model::change::Commit;
use crate::model::pull_request::RemoteBranch;

const FETCH: &str = "fetch --quiet --no-tags --no-prune --no-write-fetch-head --no-recurse-submodules \
                     --no-auto-maintenance --refmap= --";
/// The name under which the repository that a remote was forked from is fetched.
const PARENT: &str = "agent-worker-parent";
/// Where the checkout keeps what is fetched and belongs to none of its remotes' branches.
const OWN_REFS: &str = "refs/agent-worker";

pub struct Remote {
    pub name: String,
    /// Empty for a folder.
    pub host: String,
    /// The last two parts of its path, which on a forge are `owner/name`.
    pub repo: String,
}

impl Remote {
    fn new(name: &str, url: &str) -> Self {
        let parsed = url::Url::parse(url).ok().filter(url::Url::has_host);
        let (host, path) = match (&parsed, url.split_once(':')) {
            (Some(url), _) => (url.host_str().unwrap_or_default(), url.path()),
            // As in `git@example.org:acme/api.git`.
            (None, Some((login, path))) if !login.contains('/') => {
                (login.rsplit('@').next().unwrap_or(login), path)
            }
            (None, _) => ("", url),
        };
        let path = path.trim_end_matches('/').trim_end_matches(".git");
        let parts: Vec<&str> = path.split('/').collect();
        Self {
            name: name.to_owned(),
            host: host.to_lowercase(),
            repo: parts[parts.len().saturating_sub(2)..].join("/"),
        }
    }

    pub fn branch(&self, name: &str) -> RemoteBranch {
        RemoteBranch {
            remote: self.name.clone(),
            repo: self.repo.clone(),
            is_in_parent: false,
            name: name.to_owned(),
        }
    }
}

impl GitConfig {
    pub fn remotes(&self) -> Vec<Remote> {
        let mut remotes: Vec<Remote> = Vec::new();
        for setting in self.settings() {
            let name = setting
                .key
                .strip_prefix("remote.")
                .and_then(|key| key.strip_suffix(".url"));
            if let Some(name) = name.filter(|name| remotes.iter().all(|known| known.name != *name))
            {
                remotes.push(Remote::new(name, &setting.value));
            }
        }
        remotes
    }

    /// The first of `names` that is a remote.
    fn first_remote(&self, names: &[Option<&str>]) -> Option<Remote> {
        let mut remotes = self.remotes();
        let position_of = |name: &&str| remotes.iter().position(|remote| remote.name == *name);
        let position = names.iter().flatten().find_map(position_of)?;
        Some(remotes.swap_remove(position))
    }

    /// Where a branch that starts from `base` is pushed, by git's own order of preference.
    pub fn push_remote(&self, base: &str) -> Option<Remote> {
        let remotes = self.remotes();
        let only = remotes.first().filter(|_| remotes.len() == 1);
        // The branch of a fork's checkout often tracks `upstream`, to which its owner cannot push.
        let tracked = self.get(&format!("branch.{base}.remote"));
        self.first_remote(&[
            self.get(&format!("branch.{base}.pushremote")),
            self.get("remote.pushdefault"),
            tracked.filter(|name| *name != "upstream"),
            only.map(|remote| remote.name.as_str()),
            Some("origin"),
            tracked,
        ])
    }

    /// The remote that pull requests are opened in, if the config names one: by `gh repo set-default`, by the name
    /// `upstream`, or as the one that `base` tracks while branches are pushed to another.
    pub fn base_remote(&self, base: &str, pushed_to: &Remote) -> Option<Remote> {
        let remotes = self.remotes();
        let is_chosen = |remote: &&Remote| {
            self.get(&format!("remote.{}.gh-resolved", remote.name)) == Some("base")
        };
        let tracked = self.get(&format!("branch.{base}.remote"));
        self.first_remote(&[
            remotes
                .iter()
                .find(is_chosen)
                .map(|remote| remote.name.as_str()),
            Some("upstream"),
            tracked.filter(|name| *name != pushed_to.name),
        ])
    }
}

/// The ref that holds the checkout's copy of the branch.
fn copy_of(branch: &RemoteBranch) -> String {
    if branch.is_in_parent {
        return format!("{OWN_REFS}/parent/{}", branch.name);
    }
    format!("refs/remotes/{}/{}", branch.remote, branch.name)
}

impl Git {
    /// Returns `false` if the remote has no such ref.
    pub(super) async fn fetch(&self, remote: &str, refspec: &str) -> Result<bool> {
        let git = self.unattended();
        match git
            .call(FETCH)
            .arg(remote)
            .arg(refspec)
            .within(FETCH_LIMIT)
            .run()
            .await
        {
            Err(error) if error.to_string().contains("couldn't find remote ref") => Ok(false),
            fetched => fetched.map(|_| true),
        }
    }
}

impl Repository {
    /// The branch's tip when it was last fetched or pushed.
    pub async fn known_tip(&self, branch: &RemoteBranch) -> Result<Option<Commit>> {
        self.commit(&copy_of(branch)).await
    }

    /// Fetches the branch and returns its tip. `None` if the remote has no such branch.
    pub async fn fetch_branch(&self, branch: &RemoteBranch) -> Result<Option<Commit>> {
        let refspec = format!("+refs/heads/{}:{}", branch.name, copy_of(branch));
        let fetched = self.fetch_beside(branch, &refspec).await;
        if !fetched.with_context(|| format!("cannot fetch {branch}"))? {
            return Ok(None);
        }
        self.known_tip(branch).await
    }

    /// What [`Self::fetch_pull_request`] last returned.
    pub async fn known_pull_request(&self, number: u64) -> Result<Option<Commit>> {
        self.commit(&format!("{OWN_REFS}/pulls/{number}")).await
    }

    /// Fetches the last head of a pull request into `base`, which the forge keeps when its branch moves on or is deleted.
    pub async fn fetch_pull_request(&self, base: &RemoteBranch, number: u64) -> Result<Commit> {
        let copy = format!("{OWN_REFS}/pulls/{number}");
        self.fetch_beside(base, &format!("+refs/pull/{number}/head:{copy}"))
            .await?;
        let head = self.commit(&copy).await?;
        head.with_context(|| format!("{} has no pull request {number}", base.repo))
    }

    /// Fetches from the repository that `branch` is in.
    async fn fetch_beside(&self, branch: &RemoteBranch, refspec: &str) -> Result<bool> {
        if !branch.is_in_parent {
            return self.git.fetch(&branch.remote, refspec).await;
        }
        // The parent is reached as the fork is. The URL may hold a password, so it goes through the environment.
        let config = self.git.config().await?;
        let url = config
            .get(&format!("remote.{}.url", branch.remote))
            .unwrap_or_default();
        let (before, after) = url
            .rsplit_once(&Remote::new("", url).repo)
            .unwrap_or_default();
        let url = format!("{before}{}{after}", branch.repo);
        let git = self.git.with_config(&format!("remote.{PARENT}.url"), &url);
        git.fetch(PARENT, refspec).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remotes_host_and_repo_are_read_from_each_kind_of_url() {
        for (url, host) in [
            ("https://me:secret@GitHub.com/acme/api.git/", "github.com"),
            ("git@github.com:acme/api.git", "github.com"),
            ("work:acme/api", "work"),
            ("ssh://git@example.org:2222/forge/acme/api", "example.org"),
            ("/srv/a:b/acme/api.git", ""),
        ] {
            let remote = Remote::new("origin", url);
            assert_eq!((&*remote.host, &*remote.repo), (host, "acme/api"), "{url}");
        }
    }
}
