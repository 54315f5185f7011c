//! Where an org's tracker is, if it is not the embedded one.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::yaml::scalar;

/// How a tracker that is not the embedded one is reached.
#[derive(Debug, Clone, PartialEq)]
pub struct Service {
    pub token_env: String,
    /// Whether the org's sessions get the token too.
    pub share_token: bool,
    /// The API's base URL, with no trailing `/`.
    pub url: String,
    pub timeout: Duration,
    /// How long a write may take to show in a query.
    pub lag: Duration,
    /// How long the service may work on a write whose answer never came.
    pub longest_write: Duration,
    pub requests_per_minute: u32,
}

/// `owner/name`, which may be written as the repo's URL.
pub(super) struct RepoName(pub String);

impl<'de> Deserialize<'de> for RepoName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| {
            let url = url::Url::parse(text).ok().filter(|url| url.has_host());
            let path = url
                .as_ref()
                .map_or_else(|| text.rsplit(':').next().unwrap_or(text), |url| url.path());
            let repo =
                Some(path.trim_matches('/').trim_end_matches(".git")).filter(|repo| is_repo(repo));
            repo.map(|repo| Self(repo.to_owned()))
                .ok_or_else(|| "name a repo with its owner, as in acme/api".to_owned())
        })
    }
}

/// Whether `text` is an `owner/name`, and so is safe in a URL's path.
pub fn is_repo(text: &str) -> bool {
    let fits = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    text.split_once('/')
        .is_some_and(|(owner, name)| fits(owner) && fits(name))
}

/// An https or loopback URL, since the token that is sent to it must not travel in the clear.
pub(super) struct ApiUrl(pub String);

impl<'de> Deserialize<'de> for ApiUrl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| {
            let url =
                url::Url::parse(text).map_err(|error| format!("this is not a URL: {error}"))?;
            if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
                return Err("this URL holds a login or a query; remove it".to_owned());
            }
            if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(&url)) {
                return Err("this URL must be https; plain http is for loopback only".to_owned());
            }
            Ok(Self(url.as_str().trim_end_matches('/').to_owned()))
        })
    }
}

pub fn is_loopback(url: &url::Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
