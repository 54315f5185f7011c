//! The only place where this program builds an HTTP client, and helpers for its errors and replies.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use reqwest::header::{HeaderMap, RETRY_AFTER};

use crate::config::service::is_loopback;
use crate::model::clock::time_until;

/// Caps `Retry-After`, so that a wrong header cannot block requests to a service forever.
pub const MAX_RETRY_AFTER: Duration = Duration::from_hours(24);

/// A client for `url`'s server. It does not follow redirects, which could send a secret to another host.
pub fn client(url: &url::Url, timeout: Duration) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("agent-worker/", env!("CARGO_PKG_VERSION")))
        .timeout(timeout)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never());
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    if is_loopback(url) && url.scheme() == "http" {
        // Loading the system's certificates takes time and memory, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    builder
        .build()
        .context("cannot set up HTTPS; install the system's CA certificates")
}

/// Why a request failed, without its URL, which may be a secret.
pub fn cause(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "no answer came in time".to_owned();
    }
    anyhow::Error::new(error.without_url())
        .root_cause()
        .to_string()
}

/// How long the `Retry-After` header asks us to wait. Its value is a number of seconds or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let wait = match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => time_until(
            jiff::fmt::rfc2822::parse(value).ok()?.timestamp(),
            Timestamp::now(),
        ),
    };
    Some(wait.min(MAX_RETRY_AFTER))
}
