//! Gitea's own ways.

use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Forge;
use super::comments::Posted;
use super::repo::{Pull, Repo, User, unless_refused};
use crate::api::Fault;
use crate::model::pull_request::{Ci, Description, Route};

pub struct Gitea(pub Repo);

#[derive(Serialize, Deserialize)]
struct Team {
    id: u64,
    /// The team's access to each part of a repository.
    units_map: Value,
}

#[derive(Serialize, Deserialize)]
struct Review {
    user: Option<User>,
    /// Whether it is an approval or a request for changes by someone whose reviews count for merging.
    official: bool,
}

impl Team {
    fn may_write(&self) -> bool {
        matches!(
            self.units_map["repo.code"].as_str(),
            Some("owner" | "admin" | "write")
        )
    }
}

fn logins_of(users: impl IntoIterator<Item = User>) -> BTreeSet<String> {
    users.into_iter().map(|user| user.login).collect()
}

#[async_trait(?Send)]
impl Forge for Gitea {
    fn repo(&self) -> &Repo {
        &self.0
    }

    /// Gitea ignores `head` in the query.
    async fn candidates(&self, _: &Route) -> Result<Vec<Pull>> {
        self.0.list("/pulls?state=open").await
    }

    fn new_pull(&self, description: &Description, is_draft: bool) -> Value {
        let prefix = if is_draft { "WIP: " } else { "" };
        json!({ "title": format!("{prefix}{}", description.title), "body": description.body })
    }

    /// Gitea's own CI reports through statuses too.
    async fn ci(&self, commit: &str) -> Result<Ci> {
        let statuses = unless_refused(self.0.statuses(commit).await)?;
        Ok(Ci {
            unreadable: statuses
                .as_ref()
                .err()
                .map(|reason| format!("its statuses: {reason}")),
            checks: statuses.unwrap_or_default(),
        })
    }

    async fn line_comments(&self, number: u64, reviews: &[u64]) -> Result<Vec<Posted>> {
        let mut comments: Vec<Posted> = Vec::new();
        for id in reviews {
            comments.extend(
                self.0
                    .list(&format!("/pulls/{number}/reviews/{id}/comments"))
                    .await?,
            );
        }
        for comment in &mut comments {
            // A position is a line's number: in the new file or, if that is 0, in the old one.
            comment.line = comment
                .position
                .filter(|line| *line > 0)
                .or(comment.original_position);
            comment.thread = Some(
                json!([comment.path, comment.position, comment.original_position]).to_string(),
            );
        }
        Ok(comments)
    }

    /// Only an administrator may ask for another's permission, and the answer leaves out what a team grants. Anybody may
    /// list the assignees, who are the writers and the members of the teams that only read.
    async fn writers(&self, number: u64, logins: &BTreeSet<String>) -> Result<BTreeSet<String>> {
        let assignees = logins_of(self.0.list::<User>("/assignees").await?);
        let candidates: BTreeSet<String> = logins.intersection(&assignees).cloned().collect();
        // A repository that is not an organization's answers 405.
        let teams = match self.0.list::<Team>("/teams").await {
            Err(error) if Fault::has_status(&error, &[405]) => Vec::new(),
            teams => teams?,
        };
        if teams.iter().all(Team::may_write) {
            return Ok(candidates);
        }

        let reviews: Vec<Review> = self.0.list(&format!("/pulls/{number}/reviews")).await?;
        let official = reviews.into_iter().filter(|review| review.official);
        let mut writers = logins_of(official.filter_map(|review| review.user));
        for team in teams.iter().filter(|team| team.may_write()) {
            let members = self
                .0
                .api
                .list::<User>(&format!("/teams/{}/members", team.id))
                .await;
            writers.extend(logins_of(unless_refused(members)?.unwrap_or_default()));
        }
        for login in &candidates {
            if self.0.has_write_permission(login).await? == Some(true) {
                writers.insert(login.clone());
            }
        }
        Ok(writers.intersection(&candidates).cloned().collect())
    }

    fn marks_bots(&self) -> bool {
        false
    }
}
