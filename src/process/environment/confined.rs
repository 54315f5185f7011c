//! The variables of a sandboxed child.

use std::ffi::{OsStr, OsString};

use super::{Environment, ONWARD_PREFIX};
use crate::config::location::{CONFIG_VAR, IDENTITY_VAR};
use crate::config::variables::LOGIN_TOKEN;
use crate::process::sandbox::{CLAUDE_FOLDER, HOME, PROXY_PORT, toolchains};

/// Of the worker's own, a child gets these, the `LC_` ones, and those of [`toolchains`].
const PASSED: [&str; 18] = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
    "DO_NOT_TRACK",
    "GOROOT",
    "JAVA_HOME",
    "LANG",
    "LANGUAGE",
    "LOGNAME",
    "NO_COLOR",
    "PATH",
    "PYENV_VERSION",
    "RBENV_VERSION",
    "RUSTUP_TOOLCHAIN",
    "SHELL",
    "TERM",
    "TZ",
    "USER",
];
const PROXIES: [&str; 4] = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
/// The CLI prefers these to the usual ones.
const CLI_PROXIES: [&str; 2] = ["CLAUDE_CODE_HTTP_PROXY", "CLAUDE_CODE_HTTPS_PROXY"];
/// Set for every sandboxed child.
pub const SANDBOX_VAR: &str = "AGENT_WORKER_SANDBOX";

impl Environment {
    /// All that was set on purpose, and of the worker's own only a short list. It has no login.
    pub fn confined(&self) -> Self {
        let is_passed = |name: &OsString| {
            let text = name.to_string_lossy();
            !self.inherited.contains(name)
                || PASSED.contains(&&*text)
                || toolchains::CERTIFICATES.contains(&&*text)
                || text.starts_with("LC_")
        };
        let mut inside = self.clone();
        inside.variables.retain(|name, _| is_passed(name));
        for name in [LOGIN_TOKEN, CONFIG_VAR, IDENTITY_VAR]
            .iter()
            .chain(&CLI_PROXIES)
        {
            inside.remove(name);
        }
        for (name, folder) in toolchains::locators(self) {
            inside.set(name, folder);
        }
        inside.set("HOME", HOME);
        inside.set("CLAUDE_CONFIG_DIR", CLAUDE_FOLDER);
        inside.set(SANDBOX_VAR, "1");
        inside.take_proxies(self);
        inside.renumber_git_config();
        inside
    }

    /// The operator's proxy may have a password, and is for the keeper alone.
    fn take_proxies(&mut self, outside: &Self) {
        for name in PROXIES {
            let lower = name.to_lowercase();
            if let Some(value) = outside.get(&lower).or(outside.get(name)) {
                self.set(&format!("{ONWARD_PREFIX}{name}"), value);
            }
            let own = match name {
                "NO_PROXY" => "localhost,127.0.0.1,::1".to_owned(),
                _ => format!("http://127.0.0.1:{PROXY_PORT}"),
            };
            self.set(name, &own);
            self.set(&lower, &own);
        }
    }

    /// git refuses a gap, which the worker's own entries leave.
    fn renumber_git_config(&mut self) {
        let count = self.git_config_count();
        self.remove("GIT_CONFIG_COUNT");
        for number in 0..count {
            let mut take = |part: &str| {
                self.variables
                    .remove(OsStr::new(&format!("GIT_CONFIG_{part}_{number}")))
            };
            if let (Some(key), Some(value)) = (take("KEY"), take("VALUE")) {
                self.add_git_config(&key.to_string_lossy(), &value.to_string_lossy());
            }
        }
    }
}
