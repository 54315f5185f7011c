//! The config file as it is written, and its conversion to a [`Config`].

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::limits::LimitsFile;
use super::location::{Location, expand, expand_program, with_line};
use super::notify::{self, ChannelFile};
use super::org::Memory;
use super::org_file::{OrgDefaults, OrgEntry};
use super::secrets::SecretName;
use super::settings::SettingsFile;
use super::state::StateDir;
use super::variables::{self, EnvFile};
use super::yaml::{self, Amount, Filled, Spanned, Zone, error_at};
use super::{Config, Org};
use crate::files::text_file;
use crate::model::error::bad_input;
use crate::model::settings::Settings;

/// The config of one identity.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "config")]
pub(super) struct ConfigFile {
    /// The folder that holds the checkouts: `<root>/<org>/<repo>`, or with one org `<root>/<repo>`.
    constellation_root: Spanned<Option<Filled>>,
    /// Store, logs and run folders. Unset: `~/.local/state/agent-worker`, with `-NAME` added for an
    /// identity.
    state_dir: Option<Filled>,
    /// The variable that holds a PostgreSQL URL, for a fleet. Unset: SQLite in `state_dir`.
    store_url_env: Option<SecretName>,
    /// The folder of job files.
    jobs_dir: Option<Filled>,
    /// How often an idle daemon looks at the trackers.
    #[schemars(extend("default" = 60))]
    poll_seconds: Option<Amount>,
    /// How long run folders, and accepted or rejected changes, are kept. A job keeps the folders of
    /// its newest 200 runs only. A run's record and cost are kept for good.
    #[schemars(extend("default" = 30))]
    keep_runs_days: Option<Amount>,
    /// For schedules, and for the times that are shown. Unset: the system's.
    timezone: Option<Zone>,
    /// The CLI. It is looked up at each spawn.
    #[schemars(extend("default" = "claude"))]
    claude_bin: Option<Filled>,
    /// The folder with the login to use. Unset: the CLI's own.
    claude_config_dir: Option<Filled>,
    /// Memory by `<bin> recall` and `<bin> mirror`. Unset: the built-in memory.
    agent_ctx_bin: Option<Filled>,
    /// How long a recall command may take.
    #[schemars(extend("default" = 15))]
    recall_timeout_seconds: Option<Amount>,
    /// Variables for every child. Of `ANTHROPIC_*`, only `ANTHROPIC_BASE_URL` and
    /// `ANTHROPIC_*_MODEL` are accepted.
    env: Option<EnvFile>,
    /// The settings of task sessions.
    task: Option<SettingsFile>,
    /// What keeps a session from starting.
    limits: Option<LimitsFile>,
    /// Where each new inbox item is sent.
    notify: Option<Vec<Spanned<ChannelFile>>>,
    /// The variable that holds a URL to GET each minute while all is well.
    heartbeat_url_env: Option<SecretName>,
    /// Each a name, or a block of keys.
    orgs: Spanned<Vec<Spanned<OrgEntry>>>,
}

pub fn load(location: &Location) -> Result<Config> {
    let path = location.path.as_path();
    if !path.try_exists().unwrap_or(true) {
        return Err(bad_input!(
            "there is no config at {}; write one with `agent-worker init`",
            path.display()
        ));
    }
    let text = text_file::read(path)?;
    resolve(yaml::parse(path, &text)?, location).map_err(|error| with_line(error, path, &text))
}

fn resolve(file: ConfigFile, location: &Location) -> Result<Config> {
    let path = location.path.as_path();
    let base = path.parent().unwrap_or(path);
    let folder = |written: Filled| expand(Path::new(&written.0), base);

    let Some(root) = file.constellation_root.value else {
        let cause = "`constellation_root` is empty; name a folder (YAML reads a bare ~ as empty, so write ~/)";
        return Err(error_at(path, file.constellation_root.referenced, cause));
    };
    let task = file
        .task
        .unwrap_or_default()
        .over(Settings::default(), base)?;
    let memory = match file.agent_ctx_bin {
        Some(bin) => Memory::AgentCtx(expand_program(&bin.0, base)?.to_string_lossy().into_owned()),
        None => Memory::BuiltIn,
    };
    let root = folder(root)?;
    let is_only_org = file.orgs.value.len() == 1;
    let around = OrgDefaults {
        path,
        root: &root,
        is_only_org,
        task: &task,
        memory: &memory,
    };
    let mut orgs: Vec<Org> = Vec::new();
    for Spanned {
        value: OrgEntry(org),
        referenced,
    } in file.orgs.value
    {
        let org = org.resolve(referenced, &around)?;
        if orgs
            .iter()
            .any(|other| other.name.eq_ignore_ascii_case(&org.name))
        {
            return Err(error_at(
                path,
                referenced,
                format!("the org `{}` is listed twice; remove one", org.name),
            ));
        }
        orgs.push(org);
    }
    if orgs.is_empty() {
        return Err(error_at(
            path,
            file.orgs.referenced,
            "`orgs` is empty; list at least one, as in `orgs: [acme]`",
        ));
    }

    let mut config = Config {
        path: path.to_owned(),
        identity: location.identity.clone(),
        root,
        state: StateDir::new(
            file.state_dir
                .map_or_else(|| location.default_state_dir(), folder)?,
        ),
        store_url_env: file.store_url_env.map(|name| name.0),
        jobs_dir: file.jobs_dir.map(folder).transpose()?,
        poll: file
            .poll_seconds
            .map_or(Duration::from_secs(60), Amount::seconds),
        keep_runs: file.keep_runs_days.unwrap_or(Amount(30.0)).minutes() * 24 * 60,
        timezone: file.timezone.map(|zone| zone.0),
        claude_bin: expand_program(
            file.claude_bin.as_ref().map_or("claude", |bin| &bin.0),
            base,
        )?,
        claude_config_dir: file.claude_config_dir.map(folder).transpose()?,
        recall_timeout: file
            .recall_timeout_seconds
            .map_or(Duration::from_secs(15), Amount::seconds),
        env: Default::default(),
        notify: notify::channels(file.notify.unwrap_or_default(), path)?,
        heartbeat_url_env: file.heartbeat_url_env.map(|name| name.0),
        limits: file.limits.unwrap_or_default().into(),
        orgs,
    };
    config.env = variables::checked(&config, path, file.env)?;
    Ok(config)
}
