//! The variables of a sandboxed child.

use std::ffi::OsStr;

use super::{Environment, UPSTREAM_PROXY_PREFIX};
use crate::config::location::{CONFIG_VAR, IDENTITY_VAR};
use crate::config::variables::LOGIN_TOKEN;
use crate::process::sandbox::tools::{BuildTools, secrets};
use crate::process::sandbox::{CLAUDE_FOLDER, HOME, PROXY_PORT};

const PROXIES: [&str; 4] = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
/// The CLI prefers these to the standard proxy variables.
const CLI_PROXIES: [&str; 2] = ["CLAUDE_CODE_HTTP_PROXY", "CLAUDE_CODE_HTTPS_PROXY"];
/// Set for every sandboxed child.
pub const SANDBOX_VAR: &str = "AGENT_WORKER_SANDBOX";

impl Environment {
    /// The environment inside a sandbox: every variable that was set explicitly, and those inherited ones that belong
    /// to the [`BuildTools`]. The login token is removed.
    pub fn confined(&self) -> Self {
        let mut inside = self.clone();
        inside
            .variables
            .retain(|name, _| !self.inherited.contains(name));
        for (name, value) in BuildTools::of(self).variables_inside() {
            if self.is_inherited(name) {
                inside.set(name, value);
            }
        }
        for name in [LOGIN_TOKEN, CONFIG_VAR, IDENTITY_VAR]
            .iter()
            .chain(&CLI_PROXIES)
        {
            inside.remove(name);
        }
        inside.set("HOME", HOME);
        inside.set("CLAUDE_CONFIG_DIR", CLAUDE_FOLDER);
        inside.set(SANDBOX_VAR, "1");
        inside.set_proxy_variables(self);
        inside.set_java_options();
        inside.renumber_git_config();
        inside
    }

    /// Points the proxy variables at the sandbox's proxy. The operator's proxy may have a password,
    /// so only the keeper gets it.
    fn set_proxy_variables(&mut self, outside: &Self) {
        for name in PROXIES {
            let lower = name.to_lowercase();
            if let Some(value) = outside.get(&lower).or(outside.get(name)) {
                self.set(&format!("{UPSTREAM_PROXY_PREFIX}{name}"), value);
            }
            let own = match name {
                "NO_PROXY" => "localhost,127.0.0.1,::1".to_owned(),
                _ => format!("http://127.0.0.1:{PROXY_PORT}"),
            };
            self.set(name, &own);
            self.set(&lower, &own);
        }
        // Yarn 2 and later, and Node's own `fetch`, ignore the standard proxy variables by default.
        for name in ["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"] {
            self.set(name, format!("http://127.0.0.1:{PROXY_PORT}"));
        }
        self.set("NODE_USE_ENV_PROXY", "1");
    }

    /// Java reads neither `HOME` nor the proxy's variables. The last option is for Maven 3.9.
    fn set_java_options(&mut self) {
        let mut options = format!("-Duser.home={HOME}");
        for scheme in ["http", "https"] {
            options +=
                &format!(" -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PROXY_PORT}");
        }
        options += " -Daether.connector.http.useSystemProperties=true";
        let own = self.get("JAVA_TOOL_OPTIONS").unwrap_or_default();
        self.set("JAVA_TOOL_OPTIONS", format!("{own} {options}").trim_start());
    }

    /// Renumbers the `GIT_CONFIG_*` entries: dropping the inherited ones leaves gaps, which git rejects. Also strips
    /// logins from URLs, so that an entry which blocks a push matches the remote's URL as the sandbox has it.
    fn renumber_git_config(&mut self) {
        let count = self.git_config_count();
        self.remove("GIT_CONFIG_COUNT");
        for number in 0..count {
            let mut take = |part: &str| {
                self.variables
                    .remove(OsStr::new(&format!("GIT_CONFIG_{part}_{number}")))
            };
            if let (Some(key), Some(value)) = (take("KEY"), take("VALUE")) {
                let (key, mut value) = (key.to_string_lossy(), value.to_string_lossy());
                if value.contains('@') {
                    value = secrets::without_logins(&value).into();
                }
                self.add_git_config(&key, &value);
            }
        }
    }
}
