//! The `pull_requests:` block of an org or a workplace.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::secrets::SecretName;
use super::service::ApiUrl;
use super::yaml::{AmountOrZero, Count, Filled, Placed, Switch, Word, bare, error_at, place};
use crate::model::pull_request::Policy;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum ForgeKind {
    Github,
    Gitea,
}

#[derive(Debug, Clone)]
pub struct PullRequests {
    pub forge: Option<ForgeKind>,
    pub api_url: Option<String>,
    pub token_env: Option<String>,
    pub policy: Policy,
    pub bots: Vec<String>,
    pub is_draft: bool,
}

impl Default for PullRequests {
    fn default() -> Self {
        Self {
            forge: None,
            api_url: None,
            token_env: None,
            policy: Policy {
                rounds: 3,
                quiet: Duration::from_mins(2),
            },
            bots: Vec::new(),
            is_draft: false,
        }
    }
}

/// How pull requests are opened and followed. No key is needed for github.com.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "pull_requests")]
pub(super) struct PullRequestsFile {
    /// Unset: `gitea` if `api_url` ends with `/api/v1`; `github` for any other `api_url`, or by the remote's host.
    forge: Placed<Word<ForgeKind>>,
    /// Such as `https://git.example.org/api/v1`. Unset: that of github.com.
    api_url: Option<ApiUrl>,
    /// The variable that holds the token. Unset: `GITEA_TOKEN`; on GitHub the org's token, `GITHUB_TOKEN`, `GH_TOKEN` or
    /// what `gh auth token` prints.
    token_env: Option<SecretName>,
    /// How many sessions one pull request may start by itself, in its whole life. With 0, it only reports.
    #[schemars(extend("default" = 3))]
    rounds: Option<Count<0>>,
    /// How long a review must have been quiet before it starts a session.
    #[schemars(extend("default" = 120))]
    quiet_seconds: Option<AmountOrZero>,
    /// The bots whose comments count.
    #[schemars(extend("default" = []))]
    bots: Option<Vec<Filled>>,
    /// Whether a pull request is opened as a draft.
    #[schemars(extend("default" = false))]
    draft: Option<Switch>,
}

impl PullRequestsFile {
    /// Overrides `below` with each key that is set. `path` is the config file's path.
    pub fn over(self, below: PullRequests, path: &Path) -> Result<PullRequests> {
        let forge_place = place(&self.forge);
        let named = bare(self.forge).map(|word| word.0);
        let api_url = self.api_url.map(|url| url.0);
        let by_url = api_url.as_ref().map(|url| match url.ends_with("/api/v1") {
            true => ForgeKind::Gitea,
            false => ForgeKind::Github,
        });
        let forge = named.or(by_url).or(below.forge);
        // The address and the token of one forge are not those of another.
        let (mut inherited_url, mut inherited_token) = (below.api_url, below.token_env);
        if below.forge.is_some() && forge != below.forge {
            (inherited_url, inherited_token) = (None, None);
        }
        let api_url = api_url.or(inherited_url);
        if let (Some(ForgeKind::Gitea), None, Some(place)) = (forge, &api_url, forge_place) {
            let cause = "Gitea needs `api_url`, such as `https://git.example.org/api/v1`";
            return Err(error_at(path, place, cause));
        }
        let bots = self
            .bots
            .map(|bots| bots.into_iter().map(|bot| bot.0).collect());
        Ok(PullRequests {
            forge,
            api_url,
            token_env: self.token_env.map(|name| name.0).or(inherited_token),
            policy: Policy {
                rounds: self.rounds.map_or(below.policy.rounds, |count| count.0),
                quiet: self
                    .quiet_seconds
                    .map_or(below.policy.quiet, |time| time.0.seconds()),
            },
            bots: bots.unwrap_or(below.bots),
            is_draft: self.draft.map_or(below.is_draft, |draft| draft.0),
        })
    }
}

impl PullRequests {
    /// The variable that must hold the token, unless there are several places to look.
    pub fn token_name(&self) -> Option<&str> {
        let default = (self.forge == Some(ForgeKind::Gitea)).then_some("GITEA_TOKEN");
        self.token_env.as_deref().or(default)
    }
}
