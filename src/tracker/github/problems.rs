//! Checks that the repos and the token are fit for unattended runs, as far as reads can tell.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::issue::{Issue, login};
use super::{Github, about_repo};
use crate::api::http::HttpRequest;

#[derive(Serialize, Deserialize)]
pub struct Repo {
    pub full_name: String,
    pub private: bool,
    archived: bool,
    has_issues: bool,
    /// The account's permissions. A fine-grained token may have fewer.
    permissions: Option<HashMap<String, bool>>,
}

impl Github {
    pub(super) async fn repo(&self, repo: &str) -> Result<Repo> {
        let read = self.api.get(&format!("/repos/{repo}")).await;
        read.map_err(|error| about_repo(repo, error))
    }

    pub(super) async fn find_problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for name in &self.repos {
            problems.extend(
                self.examine(name)
                    .await
                    .err()
                    .map(|error| format!("{error:#}")),
            );
        }
        problems.dedup();
        problems.extend(self.api.http.forbidden().problems().await);
        problems
    }

    async fn examine(&self, name: &str) -> Result<()> {
        let repo = self.repo(name).await?;
        ensure!(!repo.archived, "{name} is archived; remove it from `repos`");
        ensure!(
            repo.has_issues,
            "{name} has its issues switched off; switch them on"
        );
        // An app's token has no role, so it shows no permission at all.
        let may = |what: &str| {
            repo.permissions
                .as_ref()
                .and_then(|may| may.get(what).copied())
        };
        ensure!(
            may("pull") != Some(true) || may("push") != Some(false),
            "the token's account cannot write to {name}; give it write access"
        );

        let path = format!("/repos/{name}/issues?state=all&direction=desc&per_page=1");
        let reply = self.api.send(&HttpRequest::get(path)).await?;
        // Only a classic token has scopes.
        if let Some(scopes) = reply.header("x-oauth-scopes") {
            let is_enough =
                |scope: &str| scope == "repo" || (scope == "public_repo" && !repo.private);
            ensure!(
                scopes.split(',').map(str::trim).any(is_enough),
                "the token lacks the scope `repo`, and so cannot write to {name}; add that"
            );
        }
        // The release check looks up the access of whoever releases a task, so test that the token can do that.
        for issue in Vec::<Issue>::deserialize(&reply.body)?.iter().take(1) {
            self.can_write(name, login(&issue.user)).await?;
        }
        ensure!(
            repo.full_name.eq_ignore_ascii_case(name),
            "{name} is {} by now, which is followed; correct `repos` once none of its tasks waits for review, since a change is kept under its task's id",
            repo.full_name
        );
        Ok(())
    }
}
