//! Asking the CLI about itself. None of this reaches the model or costs anything.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::invocation::LISTED_FLAGS;
use crate::model::text::one_line;
use crate::process::environment::Environment;

const TIME_LIMIT: Duration = Duration::from_secs(20);

/// What the CLI has stored. It does not check that the login is still valid.
#[derive(Debug, PartialEq)]
pub enum Login {
    Subscription(String),
    /// Logged in by a means that is billed by use.
    Metered(String),
    Missing,
}

pub struct Probe<'a> {
    pub claude: &'a Path,
    pub environment: &'a Environment,
}

impl Probe<'_> {
    pub async fn version(&self) -> Result<String> {
        Ok(one_line(&self.ask(&["--version"]).await?, 80))
    }

    pub async fn missing_flags(&self) -> Result<Vec<&'static str>> {
        let help = self.ask(&["--help"]).await?;
        let words: Vec<&str> = help.split([' ', ',', '\n', '=']).collect();
        Ok(LISTED_FLAGS.into_iter().filter(|flag| !words.contains(flag)).collect())
    }

    pub async fn login(&self) -> Result<Login> {
        // Without settings files, since a session has any key in them blanked.
        login(&self.ask(&["--setting-sources=", "auth", "status"]).await?)
    }

    async fn ask(&self, arguments: &[&str]) -> Result<String> {
        let asked = format!("`{} {}`", self.claude.display(), arguments.join(" "));
        let mut command = tokio::process::Command::new(self.claude);
        command.args(arguments).env_clear().envs(self.environment.variables()).current_dir("/");
        let output = tokio::time::timeout(TIME_LIMIT, command.stdin(Stdio::null()).kill_on_drop(true).output())
            .await
            .with_context(|| format!("{asked} gave no answer"))?
            .with_context(|| format!("cannot run {asked}"))?;
        // `auth status` answers on stdout and exits 1 when there is no login.
        let said = one_line(&String::from_utf8_lossy(&output.stderr), 200);
        anyhow::ensure!(!output.stdout.is_empty(), "{asked} printed no answer ({}): {said}", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

fn login(answer: &str) -> Result<Login> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        logged_in: bool,
        #[serde(default)]
        auth_method: String,
    }
    let status: Status = serde_json::from_str(answer).context("cannot read the answer to `claude auth status`")?;
    Ok(match (status.logged_in, status.auth_method.as_str()) {
        (false, _) => Login::Missing,
        (true, "claude.ai" | "oauth_token") => Login::Subscription(status.auth_method),
        (true, _) => Login::Metered(status.auth_method),
    })
}
