//! Secrets, which the config names and never holds.

use std::collections::BTreeSet;
use std::env;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Deserializer};

use super::Config;
use super::notify::Channel;
use super::variables::LOGIN_TOKEN;
use super::yaml::scalar;

pub const NOTION_TOKEN: &str = "NOTION_TOKEN";
/// The default variable for the GitHub token, and then the others that `gh` reads.
pub const GITHUB_TOKENS: [&str; 4] = [
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
];

/// The variable called `name`, else the systemd credential of that name.
pub fn read(name: &str) -> Option<String> {
    let filled = |value: String| Some(value.trim().to_owned()).filter(|value| !value.is_empty());
    let credential =
        || fs::read_to_string(Path::new(&env::var_os("CREDENTIALS_DIRECTORY")?).join(name)).ok();
    env::var(name)
        .ok()
        .and_then(filled)
        .or_else(|| credential().and_then(filled))
}

/// Like [`read`], but a missing secret is an error that mentions `key`, the config key that names the secret.
pub fn require(name: &str, key: &str) -> anyhow::Result<String> {
    read(name).ok_or_else(|| {
        anyhow::anyhow!(
            "{name} is not set (`{key}`); set that variable, or a systemd credential of that name"
        )
    })
}

impl Config {
    /// Every secret that the worker may need.
    pub fn secret_names(&self) -> Vec<&str> {
        let tokens = self
            .orgs
            .iter()
            .filter(|org| !org.is_local())
            .map(|org| org.service.token_env.as_str());
        let all_rules = self.orgs.iter().flat_map(|org| org.all_rules());
        let forges = all_rules.filter_map(|rules| rules.pull_requests.token_name());
        let webhooks = self.notify.iter().filter_map(|channel| {
            if let Channel::Webhook(name) = channel {
                Some(name.as_str())
            } else {
                None
            }
        });
        BTreeSet::from_iter(
            tokens
                .chain(forges)
                .chain(webhooks)
                .chain(self.heartbeat_url_env.as_deref())
                .chain(self.store_url_env.as_deref())
                .chain([LOGIN_TOKEN]),
        )
        .into_iter()
        .collect()
    }

    /// The variables that no child inherits: the secrets, and other names that commonly hold a token.
    pub fn withheld_names(&self) -> Vec<&str> {
        let configured = self.orgs.iter().map(|org| org.service.token_env.as_str());
        // With a GitHub token, a session could release tasks itself.
        let github = GITHUB_TOKENS
            .into_iter()
            .filter(|_| self.orgs.iter().any(|org| !org.repos.is_empty()));
        self.secret_names()
            .into_iter()
            .chain(configured)
            .chain([NOTION_TOKEN])
            .chain(github)
            .collect()
    }
}

/// The value of a `*_env` key. Errors never quote it, in case it is the secret itself.
pub(super) struct SecretName(pub String);

impl<'de> Deserialize<'de> for SecretName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |name| {
            let is_token = ["ntn_", "secret_", "ghp_", "gho_", "ghs_", "github_pat_"]
                .iter()
                .any(|prefix| name.starts_with(prefix) && name.len() > 30);
            if is_token
                || name.is_empty()
                || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            {
                return Err(
                    "give the name of a variable here, with no `$`, and never the secret itself"
                        .to_owned(),
                );
            }
            Ok(Self(name.to_owned()))
        })
    }
}
