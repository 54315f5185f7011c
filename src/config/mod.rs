//! The operator's files, parsed into typed values, and the places that they name.

pub mod bindings;
mod cron_line;
pub mod edit;
mod file;
mod guard;
pub mod job;
mod job_file;
pub mod limits;
pub mod location;
mod lock;
pub mod member;
pub mod notify;
pub mod org;
mod org_file;
pub mod pull_requests;
mod rules;
mod sandbox;
pub mod schema;
pub mod secrets;
pub mod service;
mod settings;
pub mod state;
pub mod unit;
mod unknown_key;
pub mod variables;
mod workplace;
mod yaml;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;

pub use self::cron_line::overlong_step;
pub use self::file::load;
pub use self::lock::Turn;
use self::notify::Channel;
pub use self::org::{Org, TrackerKind};
pub use self::rules::Rules;
use self::state::StateDir;
pub use self::yaml::{Amount, Name, empty_keys};
use crate::config::limits::Limits;
use crate::model::error::bad_input;

/// The config file with its defaults applied and its paths made absolute.
#[derive(Debug, Clone)]
pub struct Config {
    pub path: PathBuf,
    pub identity: Option<String>,
    pub root: PathBuf,
    pub state: StateDir,
    pub store_url_env: Option<String>,
    pub jobs_dir: Option<PathBuf>,
    pub poll: Duration,
    /// How long a run's folder is kept.
    pub keep_runs: Duration,
    timezone: Option<TimeZone>,
    /// A bare name is looked up on `PATH` at each spawn.
    pub claude_bin: PathBuf,
    pub claude_config_dir: Option<PathBuf>,
    pub recall_timeout: Duration,
    pub env: BTreeMap<String, String>,
    pub limits: Limits,
    pub notify: Vec<Channel>,
    pub heartbeat_url_env: Option<String>,
    /// Never empty.
    pub orgs: Vec<Org>,
}

impl Config {
    /// The config file's folder, against which relative paths are resolved.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The configured time zone, or else the system's, which is looked up each time because a laptop travels.
    pub fn zone(&self) -> TimeZone {
        self.timezone.clone().unwrap_or_else(TimeZone::system)
    }

    pub fn local_time(&self, time: Timestamp) -> String {
        self.zone()
            .to_datetime(time)
            .strftime("%Y-%m-%d %H:%M:%S")
            .to_string()
    }

    /// A time as people type it: RFC 3339, a local date and time, or a span that ends now, such as
    /// `12h`.
    pub fn parse_time(&self, text: &str, now: Timestamp) -> Option<Timestamp> {
        let local = now.to_zoned_datetime(self.zone());
        let named = match text.trim().to_lowercase().as_str() {
            "today" => local.start_of_day().ok(),
            "yesterday" => local.yesterday().and_then(|day| day.start_of_day()).ok(),
            span => span
                .parse::<jiff::Span>()
                .and_then(|span| local.checked_sub(span.abs()))
                .ok(),
        };
        let dated = || {
            self.zone()
                .to_timestamp(text.trim().parse::<jiff::civil::DateTime>().ok()?)
                .ok()
        };
        text.trim()
            .parse()
            .ok()
            .or_else(dated)
            .or(named.map(|time| time.timestamp()))
    }

    pub fn find_org(&self, name: &str) -> Option<&Org> {
        self.orgs
            .iter()
            .find(|org| org.name.eq_ignore_ascii_case(name))
    }

    /// The org that `--org` names, or the only one.
    pub fn org(&self, name: Option<&str>) -> Result<&Org> {
        let names = || {
            self.orgs
                .iter()
                .map(|org| org.name.as_str())
                .collect::<Vec<_>>()
                .join(", ")
        };
        match (name, self.orgs.as_slice()) {
            (None, [only]) => Ok(only),
            (None, _) => Err(bad_input!(
                "there are several orgs; pick one with --org: {}",
                names()
            )),
            (Some(name), _) => self.find_org(name).ok_or_else(|| {
                bad_input!(
                    "{} has no org `{name}`; it has: {}",
                    self.path.display(),
                    names()
                )
            }),
        }
    }

    /// The org that `--org` names, or all of them.
    pub fn orgs(&self, name: Option<&str>) -> Result<Vec<&Org>> {
        match name {
            Some(_) => Ok(vec![self.org(name)?]),
            None => Ok(self.orgs.iter().collect()),
        }
    }
}
