//! The config file as it is written, and its way to a [`Config`].

use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::de::{self, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use super::location::{Location, expand, expand_program};
use super::settings::{Settings, SettingsFile};
use super::state::StateDir;
use super::timing::Zone;
use super::variables::{self, EnvFile};
use super::yaml::{self, Amount, Argv, Filled, Name, Word, error_at};
use super::{Config, Org, TrackerKind, text_file};
use crate::model::error::bad_input;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    constellation_root: Spanned<Option<Filled>>,
    state_dir: Option<Filled>,
    jobs_dir: Option<Filled>,
    poll_seconds: Option<Amount>,
    keep_runs_days: Option<Amount>,
    timezone: Option<Zone>,
    claude_bin: Option<Filled>,
    claude_config_dir: Option<Filled>,
    agent_ctx_bin: Option<Filled>,
    recall_timeout_seconds: Option<Amount>,
    env: Option<EnvFile>,
    task: Option<SettingsFile>,
    orgs: Spanned<Vec<Spanned<OrgEntry>>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct OrgFile {
    name: Option<Name>,
    tracker: Option<Word<TrackerKind>>,
    recall_argv: Option<Argv>,
    task: Option<SettingsFile>,
}

/// An org's keys, or just its name. `#[serde(untagged)]` would lose the line and cause of errors.
struct OrgEntry(OrgFile);

impl<'de> Deserialize<'de> for OrgEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = OrgFile;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an org's name (in quotes, if it is a number), or its keys")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<OrgFile, E> {
                Ok(OrgFile { name: Some(Name::try_from(name.to_owned()).map_err(E::custom)?), ..OrgFile::default() })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<OrgFile, A::Error> {
                OrgFile::deserialize(MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(Either).map(Self)
    }
}

pub fn load(location: &Location) -> Result<Config> {
    let path = location.path.as_path();
    if !path.try_exists().unwrap_or(true) {
        return Err(bad_input!("there is no config at {}; write one with `agent-worker init`", path.display()));
    }
    let file: ConfigFile = yaml::parse(path, &text_file::read(path)?)?;
    let base = path.parent().unwrap_or(path);
    let folder = |written: Filled| expand(Path::new(&written.0), base);

    let Some(root) = file.constellation_root.value else {
        let cause = "`constellation_root` is empty; name a folder (YAML reads a bare ~ as empty, so write ~/)";
        return Err(error_at(path, file.constellation_root.referenced, cause));
    };
    let task = file.task.unwrap_or_default().over(Settings::default(), base)?;
    let recall_argv = match file.agent_ctx_bin {
        Some(bin) => Some(vec![expand_program(&bin.0, base)?.to_string_lossy().into_owned(), "recall".to_owned()]),
        None => None,
    };

    let mut orgs: Vec<Org> = Vec::new();
    for Spanned { value: OrgEntry(org), referenced, .. } in file.orgs.value {
        let Some(Name(name)) = org.name else {
            return Err(error_at(path, referenced, "this org has no `name`; add one"));
        };
        if orgs.iter().any(|other| other.name.eq_ignore_ascii_case(&name)) {
            return Err(error_at(path, referenced, format!("the org `{name}` is listed twice; remove one")));
        }
        let (tracker, tracker_reason) = match org.tracker {
            Some(Word(kind)) => (kind, "the config says so".to_owned()),
            None => (TrackerKind::Local, "the config names no other".to_owned()),
        };
        orgs.push(Org {
            name,
            tracker,
            tracker_reason,
            recall_argv: org.recall_argv.map(|argv| argv.resolve(base)).transpose()?.or_else(|| recall_argv.clone()),
            task: org.task.unwrap_or_default().over(task.clone(), base)?,
        });
    }
    if orgs.is_empty() {
        return Err(error_at(path, file.orgs.referenced, "`orgs` is empty; list at least one, as in `orgs: [acme]`"));
    }

    Ok(Config {
        path: path.to_owned(),
        identity: location.identity.clone(),
        root: folder(root)?,
        state: StateDir::new(file.state_dir.map_or_else(|| location.default_state_dir(), folder)?),
        jobs_dir: file.jobs_dir.map(folder).transpose()?,
        poll: file.poll_seconds.map_or(Duration::from_secs(60), Amount::seconds),
        keep_runs: file.keep_runs_days.unwrap_or(Amount(30.0)).minutes() * 24 * 60,
        timezone: file.timezone.map(|zone| zone.0),
        claude_bin: expand_program(file.claude_bin.as_ref().map_or("claude", |bin| &bin.0), base)?,
        claude_config_dir: file.claude_config_dir.map(folder).transpose()?,
        recall_timeout: file.recall_timeout_seconds.map_or(Duration::from_secs(15), Amount::seconds),
        env: variables::checked(path, file.env)?,
        orgs,
    })
}
