//! Asking the CLI about itself. Only [`Probe::tiny_session`] reaches the model.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;
use siphasher::sip::SipHasher13;

use super::install::{claude_folder, find_claude};
use super::invocation::LISTED_FLAGS;
use super::pins::pins;
use super::recap::Recap;
use super::symptoms::Expectations;
use crate::config::variables::LOGIN_TOKEN;
use crate::config::{Config, secrets};
use crate::files::write_plain;
use crate::model::hold::ModelChoice;
use crate::model::text::one_line;
use crate::process::child::{Exit, Spec};
use crate::process::environment::Environment;
use crate::process::folder::ChildFolder;
use crate::process::helper::Helper;
use crate::process::parent::WaitContext;

/// It calls no model. It skips the settings files, since a real session blanks any API key that they set.
pub const AUTH_STATUS: [&str; 3] = ["--setting-sources=", "auth", "status"];
/// [`AUTH_STATUS`] refreshes a login that expires within this time.
const REFRESH_WINDOW: Duration = Duration::from_secs(280);

const TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: u64 = 1 << 20;
const TINY_SESSION: &str = "-p --output-format stream-json --verbose --max-turns 1 --tools= \
    --strict-mcp-config --no-session-persistence --settings";

/// The login that the CLI has stored. The CLI does not check that it is still valid.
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
    pub parent: &'a WaitContext,
}

impl Probe<'_> {
    pub async fn version(&self) -> Result<String> {
        Ok(one_line(&self.ask(&["--version"]).await?, 80))
    }

    pub async fn missing_flags(&self) -> Result<Vec<&'static str>> {
        let help = self.ask(&["--help"]).await?;
        let words: Vec<&str> = help.split([' ', ',', '\n', '=']).collect();
        Ok(LISTED_FLAGS
            .into_iter()
            .filter(|flag| !words.contains(flag))
            .collect())
    }

    pub async fn login(&self) -> Result<Login> {
        login(&self.ask(&AUTH_STATUS).await?)
    }

    /// One turn with no tools. Nothing less proves that a login is valid.
    pub async fn tiny_session(
        &self,
        model: &ModelChoice,
        allow_overage: bool,
    ) -> Result<(Exit, Recap)> {
        let folder = tempfile::Builder::new()
            .prefix("agent-worker-probe")
            .tempdir()
            .context("cannot create a temporary folder")?;
        let settings = folder.path().join("settings.json");
        let prompt = folder.path().join("prompt");
        let pins = pins(
            self.environment,
            claude_folder(self.environment).as_deref(),
            folder.path(),
        );
        let pinned = json!({ "apiKeyHelper": "", "disableAllHooks": true, "env": pins.env });
        write_plain(&settings, pinned.to_string())?;
        write_plain(&prompt, "Reply with the word ok.")?;
        let mut argv = vec![self.claude.to_string_lossy().into_owned()];
        argv.extend(
            TINY_SESSION
                .split(' ')
                .chain([settings.to_string_lossy().as_ref()])
                .map(str::to_owned),
        );
        let name = match model {
            ModelChoice::Smallest => Some("haiku"),
            ModelChoice::Configured(name) => name.as_deref(),
        };
        argv.extend(name.map(|name| format!("--model={name}")));
        let session = Some(json!(Expectations {
            allow_overage,
            ..Expectations::default()
        }));
        let spec = Spec {
            stdin: Some(prompt),
            session,
            ..Spec::new(argv, folder.path(), 3 * TIME_LIMIT)
        };
        let attempt = ChildFolder::new(folder.path().join("attempt"));
        let mut environment = self.environment.clone();
        environment.set("CLAUDE_CODE_MAX_RETRIES", "1");
        let exit = attempt
            .run(
                &uuid::Uuid::new_v4().to_string(),
                &spec,
                &environment,
                self.parent,
            )
            .await?;
        Ok((exit, Recap::of(&attempt)))
    }

    async fn ask(&self, arguments: &[&str]) -> Result<String> {
        let asked = format!("`{} {}`", self.claude.display(), arguments.join(" "));
        let mut argv = vec![self.claude.to_string_lossy().into_owned()];
        argv.extend(arguments.iter().map(ToString::to_string));
        let helper = Helper {
            spec: Spec::new(argv, Path::new("/"), TIME_LIMIT),
            environment: self.environment,
            input: &[],
            merges_streams: false,
            kept_output_bytes: MAX_ANSWER_BYTES,
        };
        let mut stdout = Vec::new();
        let answer = helper.run(self.parent, &mut stdout).await;
        let answer = answer.with_context(|| format!("cannot run {asked}"))?;
        // The exit code says nothing: `auth status` answers, and exits 1 when there is no login.
        let said = one_line(&answer.stderr, 200);
        anyhow::ensure!(
            !stdout.is_empty(),
            "{asked} printed no answer, and {}: {said}",
            answer.status
        );
        Ok(String::from_utf8_lossy(&stdout).into_owned())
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
    let status: Status =
        serde_json::from_str(answer).context("cannot read the answer to `claude auth status`")?;
    Ok(match (status.logged_in, status.auth_method.as_str()) {
        (false, _) => Login::Missing,
        (true, "claude.ai" | "oauth_token") => Login::Subscription(status.auth_method),
        (true, _) => Login::Metered(status.auth_method),
    })
}

/// How to log this identity in.
pub fn login_fix(config: &Config) -> String {
    let folder = config
        .claude_config_dir
        .as_ref()
        .map(|folder| format!("CLAUDE_CONFIG_DIR={} ", folder.display()));
    match secrets::read(LOGIN_TOKEN) {
        Some(_) => format!(
            "put a new token from `claude setup-token` in {LOGIN_TOKEN}, and restart the worker"
        ),
        None => format!(
            "run `{}claude auth login` with a subscription",
            folder.unwrap_or_default()
        ),
    }
}

/// A hash that changes with the login, the CLI's program, the config's `env` or the use of the
/// sandbox. It is too short to reveal anything about the token.
pub fn setup_fingerprint(config: &Config) -> u32 {
    let environment = Environment::new(config);
    let program = find_claude(config, &environment).ok();
    let login = claude_folder(&environment).map(|folder| folder.join(".credentials.json"));
    let changed_at = [program, login].map(|path| path?.metadata().ok()?.modified().ok());
    let mark = mark_of(changed_at, environment.get(LOGIN_TOKEN), &config.env);
    mark ^ u32::from(config.uses_the_sandbox())
}

/// The hash is stored, so it must be stable across compiler versions, which `DefaultHasher` does not promise.
fn mark_of(
    changed_at: [Option<SystemTime>; 2],
    token: Option<&str>,
    variables: &BTreeMap<String, String>,
) -> u32 {
    let mut hasher = SipHasher13::new();
    (changed_at, token, variables).hash(&mut hasher);
    hasher.finish() as u32
}

pub fn is_login_due_for_a_refresh(file: &Path) -> bool {
    let stored = crate::process::sandbox::login::read(file);
    let expires_at = stored.and_then(|login| login["claudeAiOauth"]["expiresAt"].as_i64());
    let soon = jiff::Timestamp::now() + REFRESH_WINDOW;
    expires_at.is_some_and(|time| time <= soon.as_millisecond())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_setup_mark_is_the_one_that_earlier_releases_stored() {
        let changed_at = SystemTime::UNIX_EPOCH + Duration::new(1_700_000_000, 5);
        let variables = BTreeMap::from([("NAME".to_owned(), "value".to_owned())]);
        let mark = mark_of([Some(changed_at), None], Some("made-up"), &variables);
        assert_eq!(mark, 0xaed0_c424);
    }
}
mod judge;
