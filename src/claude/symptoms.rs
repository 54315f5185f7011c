//! What a session's events say about the login, the bill and the CLI. Only structured fields count:
//! a session that talks about a limit has not hit one.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::events::{CliEvent, McpServer, RateLimit};
use super::hooks::CANARY;
use super::invocation::MCP_SERVER;
use super::servers;
use crate::model::external_failure::ExternalFailure;
use crate::model::hold::{QuotaUsage, Window};
use crate::model::text::one_line;

/// What must be true of a session, or its keeper stops it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Expectations {
    /// The id of the session that must prove that the guard was loaded.
    pub guarded: Option<String>,
    pub allow_overage: bool,
    /// The MCP servers that the session needs: the worker's own, and those that `allowed_tools` names.
    pub servers: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Symptoms {
    #[serde(rename = "orders")]
    pub(super) expectations: Expectations,
    pub readings: Vec<QuotaUsage>,
    /// An MCP server that the session needs and does not have.
    pub dead_server: Option<String>,
    /// Whether `dead_server` is not configured at all, as opposed to having failed to start.
    pub dead_server_is_missing: bool,
    /// Our SessionStart hook answered, so our settings, and with them the guard, were loaded.
    pub is_guarded: bool,
    /// The CLI started with our MCP server but without our settings.
    pub is_unguarded: bool,
    /// The model itself has replied. An API error that the CLI reports as a reply does not count.
    pub has_answered: bool,
    /// The key source or provider that would bill by use.
    metered_by: Option<String>,
    overage: bool,
    rejected: bool,
    resets_at: Option<Timestamp>,
    /// The kind of API failure that ended the last turn, and its HTTP status.
    api_error: Option<String>,
    api_status: Option<u16>,
    pub not_logged_in: bool,
    no_conversation: bool,
}

impl Symptoms {
    pub(super) fn event(&mut self, event: &CliEvent) {
        match (event.kind.text(), event.subtype.text()) {
            ("system", "hook_response") => self.is_guarded |= event.stderr.text().contains(CANARY),
            ("system", "init") => self.init(event),
            ("rate_limit_event", _) => {
                if let Some(limit) = &event.rate_limit_info.0 {
                    self.rate_limit(limit);
                }
            }
            ("assistant", _) if event.parent_tool_use_id.0.is_none() => {
                self.api_error = event.error.0.as_deref().map(|error| one_line(error, 80));
                self.has_answered |= self.api_error.is_none();
            }
            ("result", _) => self.result(event),
            _ => {}
        }
    }

    fn init(&mut self, event: &CliEvent) {
        let servers = event.mcp_servers.0.as_deref().unwrap_or_default();
        let is_our_session = self.expectations.guarded.as_deref() == Some(event.session_id.text());
        let has_our_server = servers
            .iter()
            .any(|server| server.name.text() == MCP_SERVER);
        self.is_unguarded = is_our_session && has_our_server && !self.is_guarded;

        self.metered_by = match event.api_key_source.text() {
            "" | "none" => None,
            source => Some(format!("the key source {}", one_line(source, 80))),
        };

        // An event with no list says nothing about any server.
        if event.mcp_servers.0.is_some() {
            self.check_servers(servers);
        }
    }

    fn check_servers(&mut self, listed: &[McpServer]) {
        let needed = &self.expectations.servers;
        let is_needed = |name: &str| needed.iter().any(|named| servers::is_same(name, named));
        let failed = listed
            .iter()
            .filter(|server| ["failed", "needs-auth"].contains(&server.status.text()))
            .map(|server| server.name.text())
            .find(|name| is_needed(name));

        let configured: Vec<String> = listed
            .iter()
            .map(|server| server.name.text().to_owned())
            .collect();
        let missing = needed
            .iter()
            .find(|named| servers::is_missing(named, &configured));

        self.dead_server_is_missing = missing.is_some();
        self.dead_server = missing.map(String::as_str).or(failed).map(str::to_owned);
    }

    fn result(&mut self, event: &CliEvent) {
        let usages = event.model_usage.0.iter().flat_map(BTreeMap::values);
        let mut providers = usages.filter_map(|usage| usage.provider.0.as_deref());
        if let Some(provider) = providers.find(|provider| *provider != "firstParty") {
            self.metered_by = Some(format!("the provider {}", one_line(provider, 80)));
        }
        self.api_status = event.api_error_status.0;
        let is_api_error = event.terminal_reason.text() == "api_error";
        self.not_logged_in = is_api_error && event.result.text().starts_with("Not logged in");
        let errors = event.errors.0.as_deref().unwrap_or_default();
        self.no_conversation = errors
            .iter()
            .any(|error| error.starts_with("No conversation found"));
    }

    fn rate_limit(&mut self, limit: &RateLimit) {
        let is_overage = limit.is_using_overage.0 == Some(true);
        self.overage |= is_overage && !self.expectations.allow_overage;
        self.rejected = limit.status.text() == "rejected" && !is_overage;
        self.resets_at = reset_time(limit);
        self.record_quota_usage(limit.rate_limit_type.text(), limit);
        for (name, report) in limit.unified_windows.0.iter().flatten() {
            self.record_quota_usage(name, report);
        }
    }

    /// Keeps the latest quota usage for each window that can have a quota reserve.
    fn record_quota_usage(&mut self, window_name: &str, report: &RateLimit) {
        let window = match window_name {
            "five_hour" => Window::FiveHour,
            "seven_day" => Window::Weekly,
            _ => return,
        };
        let Some(share) = report.utilization.0 else {
            return;
        };
        // No window resets later than its own length from now, whatever the report says.
        let latest = Timestamp::now() + window.length();
        let resets_at = reset_time(report).map_or(latest, |time| time.min(latest));
        self.readings.retain(|reading| reading.window != window);
        self.readings.push(QuotaUsage {
            window,
            percent: (share * 1e4).round() / 1e2,
            resets_at,
        });
    }

    pub fn ended_in_api_error(&self) -> bool {
        self.api_error.is_some() || self.api_status.is_some()
    }

    pub(super) fn is_alarming(&self) -> bool {
        self.billing().is_some() || self.dead_server.is_some() || self.is_unguarded
    }

    /// The external failure for metered billing or forbidden overage. It applies whether or not the session finished.
    pub fn billing(&self) -> Option<(ExternalFailure, String)> {
        if let Some(source) = &self.metered_by {
            let fix = "remove it from Claude's settings, then run `agent-worker resume`";
            return Some((
                ExternalFailure::Billing,
                format!("the session reported {source}, which is billed by use; {fix}"),
            ));
        }
        let detail = "the session went into paid overage, which `allow_overage` does not allow";
        self.overage.then(|| {
            (
                ExternalFailure::Overage {
                    resets_at: self.resets_at,
                },
                detail.to_owned(),
            )
        })
    }

    /// The external cause, if any, that kept the session from finishing.
    pub fn external_failure(&self) -> Option<ExternalFailure> {
        match (self.api_error.as_deref(), self.api_status) {
            _ if self.no_conversation => Some(ExternalFailure::NoConversation),
            _ if self.not_logged_in => Some(ExternalFailure::Login),
            (Some("rate_limit"), _) | (None, Some(429)) => Some(ExternalFailure::UsageLimit {
                resets_at: self.resets_at.filter(|_| self.rejected),
            }),
            (Some("authentication_failed"), _) | (None, Some(401)) => Some(ExternalFailure::Login),
            (Some("billing_error"), _) => Some(ExternalFailure::Billing),
            (Some("server_error"), _) | (None, Some(500..)) => Some(ExternalFailure::ApiFailure),
            _ if self.rejected => Some(ExternalFailure::UsageLimit {
                resets_at: self.resets_at,
            }),
            _ => None,
        }
    }
}

fn reset_time(limit: &RateLimit) -> Option<Timestamp> {
    Timestamp::from_second(limit.resets_at.0?).ok()
}
