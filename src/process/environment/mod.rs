//! The environment that every child gets.

mod confined;
mod service;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::confined::SANDBOX_VAR;
use super::redact::MIN_SECRET_BYTES;
use super::sandbox::mount_plan::WorkerPaths;
use crate::config::location::{CONFIG_VAR, IDENTITY_VAR};
use crate::config::variables::{LOGIN_TOKEN, affects_billing};
use crate::config::{Config, Org, secrets};

/// Marks every process of a run, so that they can be found when their keeper is gone.
pub const RUN_VAR: &str = "AGENT_WORKER_RUN_ID";
pub const SESSION_VAR: &str = "AGENT_WORKER_SESSION_ID";
pub const ORG_VAR: &str = "AGENT_WORKER_ORG";
/// The names of the variables whose values must not reach a file.
pub const SECRETS_VAR: &str = "AGENT_WORKER_SECRETS";
/// Prefixed to a proxy variable's name, this passes the operator's own proxy to a sandbox's keeper.
pub const UPSTREAM_PROXY_PREFIX: &str = "AGENT_WORKER_ONWARD_";

/// With these variables, a child could talk to systemd as the service, or find the service's credentials.
const SYSTEMD: [&str; 19] = [
    "CACHE_DIRECTORY",
    "CONFIGURATION_DIRECTORY",
    "CREDENTIALS_DIRECTORY",
    "FDSTORE",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "LISTEN_FDNAMES",
    "LISTEN_FDS",
    "LISTEN_PID",
    "LOGS_DIRECTORY",
    "MAINPID",
    "MANAGERPID",
    "MEMORY_PRESSURE_WATCH",
    "NOTIFY_SOCKET",
    "RUNTIME_DIRECTORY",
    "STATE_DIRECTORY",
    "SYSTEMD_EXEC_PID",
    "WATCHDOG_PID",
    "WATCHDOG_USEC",
];

#[derive(Clone)]
pub struct Environment {
    variables: BTreeMap<OsString, OsString>,
    /// The names of the variables that were inherited from this process, and not set explicitly.
    inherited: BTreeSet<OsString>,
    /// Set if the config uses the sandbox.
    pub worker_paths: Option<Arc<WorkerPaths>>,
}

impl Environment {
    /// The worker's own variables without keys, tokens and provider switches, plus the config's
    /// `env`.
    pub fn new(config: &Config) -> Self {
        let withheld = config.withheld_names();
        let tokens: Vec<String> = withheld
            .iter()
            .filter_map(|name| secrets::read(name))
            .collect();
        let inherits = |name: &str, value: &str| {
            let is_secret = withheld.contains(&name)
                || (value.len() >= MIN_SECRET_BYTES && tokens.iter().any(|token| token == value));
            !is_secret
                && !affects_billing(name)
                && !SYSTEMD.contains(&name)
                && !name.starts_with("AGENT_WORKER_")
        };
        let variables = std::env::vars_os()
            .filter(|(name, value)| inherits(&name.to_string_lossy(), &value.to_string_lossy()))
            .collect();
        let mut environment = Self::of(variables);
        environment.worker_paths = config
            .uses_the_sandbox()
            .then(|| WorkerPaths::of(config).into());
        environment.grant(LOGIN_TOKEN, LOGIN_TOKEN);
        environment.extend(&config.env);
        // So that `agent-worker` in a child means this identity.
        environment.set(CONFIG_VAR, &config.path);
        if let Some(identity) = &config.identity {
            environment.set(IDENTITY_VAR, identity);
        }
        if let Some(folder) = &config.claude_config_dir {
            environment.set("CLAUDE_CONFIG_DIR", folder);
        }
        environment
    }

    /// This process's environment, unfiltered. It is for a program that a person runs, and for a hook's child, where
    /// the session's environment has already been filtered.
    pub fn inherited() -> Self {
        Self::of(std::env::vars_os().collect())
    }

    pub(super) fn of(variables: BTreeMap<OsString, OsString>) -> Self {
        Self {
            inherited: variables.keys().cloned().collect(),
            variables,
            worker_paths: None,
        }
    }

    /// Only the variables that tell which worker, run and session a process belongs to.
    pub(super) fn identity(&self) -> Self {
        let mut variables = BTreeMap::new();
        for name in [CONFIG_VAR, RUN_VAR, SESSION_VAR] {
            let variable = self.variables.get_key_value(OsStr::new(name));
            variables.extend(variable.map(|(name, value)| (name.clone(), value.clone())));
        }
        Self::of(variables)
    }

    /// For a child that works for one org, and so may get that org's token.
    pub fn for_org(config: &Config, org: &Org) -> Self {
        let mut environment = Self::new(config);
        environment.set(ORG_VAR, &org.name);
        org.shared_token_names()
            .into_iter()
            .for_each(|name| environment.grant(&org.service.token_env, name));
        environment
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.inherited.remove(OsStr::new(name));
        self.variables
            .insert(name.into(), value.as_ref().to_owned());
    }

    pub fn remove(&mut self, name: &str) {
        self.variables.remove(OsStr::new(name));
    }

    /// Passes the secret called `name`, if it exists, as the variable `as_name`.
    pub fn grant(&mut self, name: &str, as_name: &str) {
        if let Some(value) = secrets::read(name) {
            self.set(as_name, value);
            self.set(
                SECRETS_VAR,
                format!("{} {as_name}", self.get(SECRETS_VAR).unwrap_or_default()).trim(),
            );
        }
    }

    /// Adds a git setting through `GIT_CONFIG_*` variables, which override every config file.
    pub fn add_git_config(&mut self, key: &str, value: &str) {
        let count = self.git_config_count();
        self.set(&format!("GIT_CONFIG_KEY_{count}"), key);
        self.set(&format!("GIT_CONFIG_VALUE_{count}"), value);
        self.set("GIT_CONFIG_COUNT", (count + 1).to_string());
    }

    fn git_config_count(&self) -> usize {
        let count = self
            .get("GIT_CONFIG_COUNT")
            .and_then(|count| count.parse().ok());
        count.unwrap_or(0)
    }

    pub fn extend(&mut self, variables: &BTreeMap<String, String>) {
        for (name, value) in variables {
            self.set(name, value);
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(OsStr::new(name))?.to_str()
    }

    /// Whether the variable comes from the worker's own environment, and not from a config or a job.
    pub fn is_inherited(&self, name: &str) -> bool {
        self.inherited.contains(OsStr::new(name))
    }

    pub fn variables(&self) -> &BTreeMap<OsString, OsString> {
        &self.variables
    }

    /// Finds a program on the child's PATH. It does not resolve links or cache the result, since an
    /// update may move the target at any time.
    pub fn find(&self, program: &Path, cwd: &Path) -> Option<PathBuf> {
        which::which_in(program, self.variables.get(OsStr::new("PATH")), cwd).ok()
    }
}
