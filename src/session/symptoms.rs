//! What a session's events say about the login, the bill and the CLI. Only structured fields count:
//! a session that talks about a limit has not hit one.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::events::{Event, RateLimit};
use super::hooks::CANARY;
use super::invocation::MCP_SERVER;
use crate::model::hold::{Reading, Window};
use crate::model::setback::Setback;
use crate::model::text::one_line;

/// What must be true of a session, or its keeper stops it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Expectations {
    /// The id of the session that must prove its guard.
    pub guarded: Option<String>,
    pub allow_overage: bool,
    /// The MCP servers that `allowed_tools` names.
    pub servers: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Symptoms {
    #[serde(rename = "orders")]
    pub(super) expectations: Expectations,
    pub readings: Vec<Reading>,
    pub dead_server: Option<String>,
    /// Our SessionStart hook answered, so our settings, and with them the guard, were loaded.
    pub is_guarded: bool,
    /// The CLI began with our server and without our settings.
    pub is_unguarded: bool,
    /// The key source or provider that would bill by use.
    metered_by: Option<String>,
    overage: bool,
    rejected: bool,
    resets_at: Option<Timestamp>,
    /// The kind of API failure that ended the last turn, and its HTTP status.
    api_error: Option<String>,
    api_status: Option<u16>,
    not_logged_in: bool,
    no_conversation: bool,
}

impl Symptoms {
    pub(super) fn event(&mut self, event: &Event) {
        match (event.kind.text(), event.subtype.text()) {
            ("system", "hook_response") => self.is_guarded |= event.stderr.text().contains(CANARY),
            ("system", "init") => {
                self.is_unguarded = !self.is_guarded
                    && self.expectations.guarded.as_deref() == Some(event.session_id.text())
                    && event
                        .mcp_servers
                        .0
                        .iter()
                        .flatten()
                        .any(|server| server.name.text() == MCP_SERVER);
                let source = event
                    .api_key_source
                    .0
                    .as_deref()
                    .filter(|source| !["none", ""].contains(source));
                self.metered_by =
                    source.map(|source| format!("the key source {}", one_line(source, 80)));
                let dead = event
                    .mcp_servers
                    .0
                    .iter()
                    .flatten()
                    .filter(|server| ["failed", "needs-auth"].contains(&server.status.text()));
                // In a tool's name, the CLI writes any other character of a server's name as `_`.
                let in_tool_name = |name: &str| {
                    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
                };
                let mut names = dead.map(|server| server.name.text());
                self.dead_server = names
                    .find(|name| self.expectations.servers.contains(&in_tool_name(name)))
                    .map(str::to_owned);
            }
            ("rate_limit_event", _) => event
                .rate_limit_info
                .0
                .iter()
                .for_each(|limit| self.rate_limit(limit)),
            ("assistant", _) if event.parent_tool_use_id.0.is_none() => {
                self.api_error = event.error.0.as_deref().map(|error| one_line(error, 80));
            }
            ("result", _) => {
                let providers = event
                    .model_usage
                    .0
                    .iter()
                    .flatten()
                    .filter_map(|(_, usage)| usage.provider.0.as_deref());
                if let Some(provider) = providers
                    .into_iter()
                    .find(|provider| *provider != "firstParty")
                {
                    self.metered_by = Some(format!("the provider {}", one_line(provider, 80)));
                }
                let is_api_error = event.terminal_reason.text() == "api_error";
                self.api_status = event.api_error_status.0;
                self.not_logged_in =
                    is_api_error && event.result.text().starts_with("Not logged in");
                self.no_conversation = event
                    .errors
                    .0
                    .iter()
                    .flatten()
                    .any(|error| error.starts_with("No conversation found"));
            }
            _ => {}
        }
    }

    fn rate_limit(&mut self, limit: &RateLimit) {
        let time = |limit: &RateLimit| Timestamp::from_second(limit.resets_at.0?).ok();
        let is_overage = limit.is_using_overage.0 == Some(true);
        self.overage |= is_overage && !self.expectations.allow_overage;
        self.rejected = limit.status.text() == "rejected" && !is_overage;
        self.resets_at = time(limit);
        let windows = limit
            .unified_windows
            .0
            .iter()
            .flatten()
            .map(|(name, window)| (name.as_str(), window));
        for (name, report) in [(limit.rate_limit_type.text(), limit)]
            .into_iter()
            .chain(windows)
        {
            let (window, Some(share)) = (
                if name == "five_hour" {
                    Window::FiveHour
                } else {
                    Window::Weekly
                },
                report.utilization.0,
            ) else {
                continue;
            };
            if ["five_hour", "seven_day"].contains(&name) {
                let latest = Timestamp::now() + window.length();
                let resets_at = time(report).map_or(latest, |time| time.min(latest));
                self.readings.retain(|reading| reading.window != window);
                self.readings.push(Reading {
                    window,
                    percent: (share * 1e4).round() / 1e2,
                    resets_at,
                });
            }
        }
    }

    pub(super) fn is_alarming(&self) -> bool {
        self.billing().is_some() || self.dead_server.is_some() || self.is_unguarded
    }

    /// Holds whether or not the session finished.
    pub fn billing(&self) -> Option<(Setback, String)> {
        if let Some(source) = &self.metered_by {
            let fix = "remove it from Claude's settings, then run `agent-worker resume`";
            return Some((
                Setback::Billing,
                format!("the session reported {source}, which is billed by use; {fix}"),
            ));
        }
        let detail = "the session went into paid overage, which `allow_overage` does not allow";
        self.overage.then(|| {
            (
                Setback::Overage {
                    resets_at: self.resets_at,
                },
                detail.to_owned(),
            )
        })
    }

    /// Why a session that did not finish is not to blame, if it is not.
    pub fn setback(&self) -> Option<Setback> {
        match (self.api_error.as_deref(), self.api_status) {
            _ if self.no_conversation => Some(Setback::NoConversation),
            _ if self.not_logged_in => Some(Setback::Login),
            (Some("rate_limit"), _) | (None, Some(429)) => Some(Setback::UsageLimit {
                resets_at: self.resets_at.filter(|_| self.rejected),
            }),
            (Some("authentication_failed"), _) | (None, Some(401)) => Some(Setback::Login),
            (Some("billing_error"), _) => Some(Setback::Billing),
            (Some("server_error"), _) | (None, Some(500..)) => Some(Setback::ApiFailure),
            _ if self.rejected => Some(Setback::UsageLimit {
                resets_at: self.resets_at,
            }),
            _ => None,
        }
    }
}
