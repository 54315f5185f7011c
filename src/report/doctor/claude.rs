//! Is there a `claude` that can run a session on the subscription?

use super::{Findings, Level};
use crate::config::Config;
use crate::config::variables::steers_billing;
use crate::process::environment::Environment;
use crate::session::invocation::find_claude;
use crate::session::probe::{Login, Probe};

const UPDATE: &str = "run `claude update`, or correct `claude_bin`";

pub async fn examine(config: &Config, environment: &Environment, findings: &mut Findings) {
    let claude = match find_claude(config, environment) {
        Ok(claude) => claude,
        Err(fix) => return findings.add(Level::Fail, "claude", fix),
    };
    let probe = Probe { claude: &claude, environment };
    match probe.version().await {
        Ok(version) => findings.add(Level::Ok, "claude", format!("{version} at {}", claude.display())),
        Err(error) => return findings.add(Level::Fail, "claude", format!("{error:#}; {UPDATE}")),
    }
    match probe.missing_flags().await {
        Ok(missing) if missing.is_empty() => findings.add(Level::Ok, "claude flags", "it has all that a session needs"),
        Ok(missing) => findings.add(Level::Fail, "claude flags", format!("it lacks {}; {UPDATE}", missing.join(", "))),
        Err(error) => findings.add(Level::Fail, "claude flags", format!("{error:#}; {UPDATE}")),
    }

    let folder = config.claude_config_dir.as_ref().map(|folder| format!("CLAUDE_CONFIG_DIR={} ", folder.display()));
    let log_in = format!("run `{}claude auth login` with a subscription", folder.unwrap_or_default());
    match probe.login().await {
        Ok(Login::Subscription(method)) => {
            findings.add(Level::Ok, "login", format!("a subscription login is stored ({method})"))
        }
        Ok(Login::Metered(method)) => {
            findings.add(Level::Fail, "login", format!("it is billed by use ({method}); {log_in}"))
        }
        Ok(Login::Missing) => findings.add(Level::Fail, "login", format!("not logged in; {log_in}")),
        Err(error) => findings.add(Level::Fail, "login", format!("{error:#}; {UPDATE}")),
    }

    let withheld = |name: &String| steers_billing(name) && !config.env.contains_key(name);
    let names: Vec<String> =
        std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned()).filter(withheld).collect();
    if !names.is_empty() {
        findings.add(Level::Ok, "billing", format!("set here, and withheld from sessions: {}", names.join(", ")));
    }
}
