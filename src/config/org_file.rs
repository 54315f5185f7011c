//! An org's entry in the config file, and its conversion to an [`Org`].

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::de::{self, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Location;

use super::bindings::SCHEMA_FILE;
use super::guard::{CheckFile, GuardFile};
use super::location::expand;
use super::org::{Memory, Org, TrackerKind};
use super::pull_requests::PullRequestsFile;
use super::rules::{BaseName, CacheFolder, Rules, RulesFile, with_rule_keys};
use super::sandbox::SandboxFile;
use super::secrets::{GITHUB_TOKENS, NOTION_TOKEN, SecretName};
use super::service::{ApiUrl, RepoName, Service};
use super::settings::{SecondOpinionFile, SettingsFile};
use super::yaml::{
    Amount, AmountOrZero, Argv, Count, Filled, Name, Placed, Spanned, Switch, Word, error_at, place,
};
use crate::model::settings::Settings;
use crate::model::terms::{Evidence, Isolation, Sandbox, Terms};

const LAYER: &str = "agent-context";

with_rule_keys! {
    /// One tracker, one journal, one memory, and the workplaces that belong to them.
    #[derive(Default, Deserialize, JsonSchema)]
    #[serde(deny_unknown_fields)]
    #[schemars(rename = "org", extend("required" = ["name"]))]
    struct OrgFile {
        /// Letters, digits, `.`, `_` and `-`.
        name: Option<Name>,
        /// Unset: `github` if there is `repos`; `notion` if the layer has a `_schema.md` or there is
        /// `notion_token_env`; else `local`.
        tracker: Option<Word<TrackerKind>>,
        /// The org's bindings and knowledge, from the root. Unset: `<org>/agent-context`, or with one
        /// org `agent-context`.
        layer: Option<Filled>,
        /// The variable that holds the token. Unset: `NOTION_TOKEN`.
        notion_token_env: Placed<SecretName>,
        /// The variable that holds the token. Unset: `GITHUB_TOKEN`.
        github_token_env: Placed<SecretName>,
        /// On GitHub: each as `owner/name` or as its URL.
        repos: Placed<Vec<RepoName>>,
        /// Whether the org's sessions get the token. Unset: true on Notion, false on GitHub.
        share_token: Placed<Switch>,
        /// Plain `http` on loopback only. Unset: the service's own.
        api_url: Placed<ApiUrl>,
        /// How long one request to the tracker may take.
        #[schemars(extend("default" = 20))]
        api_timeout_seconds: Placed<Amount>,
        /// How long a write may take to show in a query. Unset: 5 on GitHub; 15 on Notion, and a minute
        /// more for a write that got no answer.
        api_lag_seconds: Placed<AmountOrZero>,
        /// Unset: 180 on Notion, whose Business and Enterprise plans allow 600; 600 on GitHub.
        api_requests_per_minute: Placed<Count<6>>,
        /// A recall command, in place of `agent_ctx_bin`.
        recall_argv: Option<Argv>,
        /// From a workplace's name to its own [keys](#workplace).
        workplaces: Option<BTreeMap<String, RulesFile>>,
    }
}

/// What an org takes from the rest of the config.
pub(super) struct OrgDefaults<'a> {
    pub path: &'a Path,
    pub root: &'a Path,
    pub is_only_org: bool,
    pub task: &'a Settings,
    pub memory: &'a Memory,
}

impl OrgFile {
    pub fn resolve(mut self, start: Location, around: &OrgDefaults<'_>) -> Result<Org> {
        let base = around.path.parent().unwrap_or(around.path);
        let Some(Name(name)) = self.name.take() else {
            return Err(error_at(
                around.path,
                start,
                "this org has no `name`; add one",
            ));
        };
        let own_layer = around.root.join(&name).join(LAYER);
        let layer = match self.layer.take() {
            Some(written) => expand(Path::new(&written.0), around.root)?,
            None if around.is_only_org && !own_layer.exists() => around.root.join(LAYER),
            None => own_layer,
        };
        let schema = layer.join(SCHEMA_FILE);
        let (tracker, tracker_reason) = match self.tracker {
            Some(Word(kind)) => (kind, "the config says so".to_owned()),
            None if self.repos.is_some() || self.github_token_env.is_some() => {
                (TrackerKind::Github, "it has GitHub's keys".to_owned())
            }
            None if self.notion_token_env.is_some() => {
                (TrackerKind::Notion, "`notion_token_env` is set".to_owned())
            }
            None if schema.exists() => (
                TrackerKind::Notion,
                format!("there is a {}", schema.display()),
            ),
            None => (
                TrackerKind::Local,
                format!("there is no {}", schema.display()),
            ),
        };
        if let Some((key, place)) = self.inapplicable_key(tracker) {
            return Err(error_at(
                around.path,
                place,
                format!("`{key}` does nothing on the {tracker} tracker; remove it"),
            ));
        }
        let repos = self
            .repos(tracker)
            .map_err(|cause| error_at(around.path, place(&self.repos).unwrap_or(start), cause))?;
        let service = self.service(tracker);
        let defaults = Rules {
            task: around.task.clone(),
            terms: Terms {
                isolation: Isolation::Worktree,
                repair_rounds: 1,
                sandbox: Sandbox {
                    enabled: true,
                    ..Sandbox::default()
                },
                ..Terms::default()
            },
            ..Rules::default()
        };
        let own_keys = RulesFile {
            task: self.task,
            isolation: self.isolation,
            base: self.base,
            setup: self.setup,
            caches: self.caches,
            evidence: self.evidence,
            checks: self.checks,
            repair_rounds: self.repair_rounds,
            guard: self.guard,
            sandbox: self.sandbox,
            second_opinion: self.second_opinion,
            pull_requests: self.pull_requests,
        };
        let rules = own_keys.over(&defaults, around.path)?;
        let mut workplaces = BTreeMap::new();
        for (name, keys) in self.workplaces.unwrap_or_default() {
            workplaces.insert(name, keys.over(&rules, around.path)?);
        }
        let recall_argv = self
            .recall_argv
            .map(|argv| argv.resolve(base))
            .transpose()?;
        Ok(Org {
            name,
            tracker,
            tracker_reason,
            tracker_is_named: self.tracker.is_some(),
            service,
            repos,
            layer,
            rules,
            workplaces,
            memory: recall_argv.map_or_else(|| around.memory.clone(), Memory::Command),
        })
    }

    fn repos(&self, tracker: TrackerKind) -> Result<Vec<String>, String> {
        let repos: Vec<String> = self
            .repos
            .iter()
            .flat_map(|repos| &repos.value)
            .map(|repo| repo.0.clone())
            .collect();
        if tracker == TrackerKind::Github && repos.is_empty() {
            return Err("a github org needs `repos`, as in `repos: [acme/api]`".to_owned());
        }
        let mut names = BTreeSet::new();
        match repos
            .iter()
            .find(|repo| !names.insert(repo.split('/').nth(1).map(str::to_lowercase)))
        {
            Some(twin) => Err(format!(
                "`{twin}` would share its checkout with a repo of the same name; give it an org of its own"
            )),
            None => Ok(repos),
        }
    }

    fn service(&mut self, tracker: TrackerKind) -> Service {
        let (token_env, url, lag_seconds, requests_per_minute) = match tracker {
            TrackerKind::Github => (GITHUB_TOKENS[0], "https://api.github.com", 5, 600),
            TrackerKind::Notion | TrackerKind::Local => {
                (NOTION_TOKEN, "https://api.notion.com", 15, 180)
            }
        };
        let named = self
            .notion_token_env
            .take()
            .or(self.github_token_env.take());
        Service {
            token_env: named.map_or_else(|| token_env.to_owned(), |name| name.value.0),
            share_token: self
                .share_token
                .take()
                .map_or(tracker != TrackerKind::Github, |share| share.value.0),
            url: self
                .api_url
                .take()
                .map_or_else(|| url.to_owned(), |url| url.value.0),
            timeout: self
                .api_timeout_seconds
                .take()
                .map_or(Duration::from_secs(20), |time| time.value.seconds()),
            // Notion may work on a request for a minute. An explicit `api_lag_seconds` is the whole wait.
            longest_write: match (tracker, &self.api_lag_seconds) {
                (TrackerKind::Notion, None) => Duration::from_mins(1),
                _ => Duration::ZERO,
            },
            lag: self
                .api_lag_seconds
                .take()
                .map_or(Duration::from_secs(lag_seconds), |time| {
                    time.value.0.seconds()
                }),
            requests_per_minute: self
                .api_requests_per_minute
                .take()
                .map_or(requests_per_minute, |count| count.value.0),
        }
    }

    /// The first key that does not apply to `tracker`, if any. An org that names no tracker may have Notion's keys,
    /// since `init --notion` will bind it.
    fn inapplicable_key(&self, tracker: TrackerKind) -> Option<(&'static str, Location)> {
        let (is_github, is_local) = (
            tracker == TrackerKind::Github,
            tracker == TrackerKind::Local && self.tracker.is_some(),
        );
        let keys = [
            (
                "notion_token_env",
                place(&self.notion_token_env),
                is_github || is_local,
            ),
            (
                "github_token_env",
                place(&self.github_token_env),
                !is_github,
            ),
            ("repos", place(&self.repos), !is_github),
            ("share_token", place(&self.share_token), is_local),
            ("api_url", place(&self.api_url), is_local),
            (
                "api_timeout_seconds",
                place(&self.api_timeout_seconds),
                is_local,
            ),
            ("api_lag_seconds", place(&self.api_lag_seconds), is_local),
            (
                "api_requests_per_minute",
                place(&self.api_requests_per_minute),
                is_local,
            ),
        ];
        keys.into_iter()
            .find_map(|(key, place, is_foreign)| Some((key, place.filter(|_| is_foreign)?)))
    }
}

/// An org's keys, or just its name. `#[serde(untagged)]` would lose the line and cause of errors.
pub(super) struct OrgEntry(pub OrgFile);

impl<'de> Deserialize<'de> for OrgEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = OrgFile;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an org's name (in quotes, if it is a number), or its keys")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<OrgFile, E> {
                Ok(OrgFile {
                    name: Some(Name::try_from(name.to_owned()).map_err(E::custom)?),
                    ..OrgFile::default()
                })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<OrgFile, A::Error> {
                OrgFile::deserialize(MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(Either).map(Self)
    }
}
