//! Decides whose text and actions are trusted: only those of people with write access.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Github;
use super::gate::{self, Act, IssueEdits};
use super::issue::{Issue, IssueId, READY, login};
use crate::api::github::encoded;
use crate::tracker::NotReleased;

/// How long a person's access is cached.
const ACCESS_AGE: Duration = Duration::from_mins(1);
/// How long a queue scan may reuse a release check, if the issue is unchanged. A claim always checks again.
const RELEASE_CHECK_TTL: Duration = Duration::from_mins(15);

/// REST does not tell who edited a body.
const EDITS: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    userContentEdits(first: 100) { pageInfo { hasNextPage } nodes { editedAt editor { __typename login } } }
  } }
}";

#[derive(Serialize, Deserialize)]
struct Access {
    /// A custom role appears here as its base role.
    permission: String,
    role_name: Option<String>,
}

pub struct Trust {
    reached_at: Instant,
    updated_at: Timestamp,
    objection: Option<String>,
}

impl Github {
    pub(super) async fn can_write(&self, repo: &str, login: &str) -> Result<bool> {
        let key = format!("{repo} {login}");
        self.access
            .borrow_mut()
            .retain(|_, (asked_at, _)| asked_at.elapsed() < ACCESS_AGE);
        if let Some((_, can)) = self.access.borrow().get(&key) {
            return Ok(*can);
        }
        let can = match login.strip_suffix("[bot]") {
            _ if login.is_empty() => false,
            // An app is not a collaborator. Only the app that owns our token is trusted.
            Some(app) => self
                .api
                .graphql("query { viewer { login } }", json!({}))
                .await?
                .is_some_and(|data| {
                    data["viewer"]["login"]
                        .as_str()
                        .and_then(|own| own.strip_suffix("[bot]"))
                        == Some(app)
                }),
            None => {
                let path = format!("/repos/{repo}/collaborators/{}/permission", encoded(login));
                let access = self.api.find::<Access>(&path).await;
                let access = access
                    .with_context(|| format!("cannot tell whether {login} may write to {repo}"))?;
                let roles = access
                    .into_iter()
                    .flat_map(|access| [Some(access.permission), access.role_name]);
                roles
                    .flatten()
                    .any(|role| matches!(role.as_str(), "admin" | "maintain" | "write"))
            }
        };
        self.access.borrow_mut().insert(key, (Instant::now(), can));
        Ok(can)
    }

    /// Fails with [`NotReleased`] if the release is invalid. The history is read after `issue`, so
    /// it covers all of its text.
    pub(super) async fn require_release(
        &self,
        id: &IssueId,
        issue: &Issue,
        may_reuse: bool,
    ) -> Result<()> {
        self.verdicts
            .borrow_mut()
            .retain(|_, verdict| verdict.reached_at.elapsed() < RELEASE_CHECK_TTL);
        let known = self.verdicts.borrow_mut().remove(&id.to_string());
        let verdict = match known
            .filter(|verdict| may_reuse && verdict.updated_at == issue.updated_at)
        {
            Some(verdict) => verdict,
            None => {
                let events = self
                    .api
                    .list(&format!("{}/events?per_page=100", id.path()))
                    .await?;
                // A missing event is not cached, since it may only be late.
                let acts = gate::acts(events, self.edits(id, issue).await?).ok_or_else(|| {
                    not_released(id, &format!("GitHub does not show who applied `{READY}`"))
                })?;
                let objection = self.objection(&id.repo, acts).await?;
                Trust {
                    reached_at: Instant::now(),
                    updated_at: issue.updated_at,
                    objection,
                }
            }
        };
        let objection = verdict.objection.clone();
        self.verdicts.borrow_mut().insert(id.to_string(), verdict);
        objection.map_or(Ok(()), |objection| Err(not_released(id, &objection).into()))
    }

    async fn objection(&self, repo: &str, acts: Vec<Act>) -> Result<Option<String>> {
        for Act { login, did } in acts {
            if !self.can_write(repo, &login).await? {
                let who = if login.is_empty() {
                    "a deleted account"
                } else {
                    &login
                };
                return Ok(Some(format!("{who}, who has no write access, {did}")));
            }
        }
        Ok(None)
    }

    async fn edits(&self, id: &IssueId, issue: &Issue) -> Result<IssueEdits> {
        let (owner, name) = id.repo.split_once('/').unwrap_or_default();
        let data = self
            .api
            .graphql(
                EDITS,
                json!({ "owner": owner, "name": name, "number": id.number }),
            )
            .await?;
        let edit = |node: &Value| {
            let suffix = if node["editor"]["__typename"] == "Bot" {
                "[bot]"
            } else {
                ""
            };
            let editor = node["editor"]["login"]
                .as_str()
                .unwrap_or_default()
                .trim_end_matches("[bot]");
            Some((
                format!("{editor}{suffix}"),
                node["editedAt"].as_str()?.parse().ok()?,
            ))
        };
        let history = data
            .as_ref()
            .map(|data| &data["repository"]["issue"]["userContentEdits"]);
        let whole = history.filter(|history| history["pageInfo"]["hasNextPage"] == false);
        Ok(
            match whole.and_then(|history| history["nodes"].as_array()?.iter().map(edit).collect())
            {
                Some(edits) => IssueEdits::Known(edits),
                None => IssueEdits::Unknown {
                    author: login(&issue.user).to_owned(),
                    updated_at: issue.updated_at,
                },
            },
        )
    }
}

fn not_released(id: &IssueId, why: &str) -> NotReleased {
    NotReleased(format!(
        "{why}; read it, and release it again with `agent-worker task release {id}`"
    ))
}
