//! The keys that an org sets for all of its workplaces, and that each workplace may override.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::guard::{self, CheckFile, GuardFile};
use super::sandbox::SandboxFile;
use super::second_opinion::SecondOpinionFile;
use super::settings::SettingsFile;
use super::yaml::{Argv, Count, Placed, Spanned, Word, bare, error_at, place, scalar};
use crate::model::settings::Settings;
use crate::model::terms::{Evidence, Isolation, Terms};

/// The settings and terms for the tasks of one workplace.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    pub task: Settings,
    pub terms: Terms,
}

/// One workplace of an org. Each key takes the place of the org's.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "workplace")]
pub(super) struct RulesFile {
    /// Laid over the org's `task`, key by key.
    pub task: Option<SettingsFile>,
    /// As for the org.
    pub isolation: Option<Word<Isolation>>,
    /// As for the org.
    pub base: Placed<BaseName>,
    /// As for the org.
    pub setup: Placed<Argv>,
    /// As for the org.
    pub caches: Placed<Vec<CacheFolder>>,
    /// As for the org.
    pub evidence: Option<Vec<Word<Evidence>>>,
    /// As for the org.
    pub checks: Option<Vec<Spanned<CheckFile>>>,
    /// As for the org.
    pub repair_rounds: Option<Count<0>>,
    /// Laid over the org's `guard`, key by key.
    pub guard: Option<GuardFile>,
    /// Laid over the org's `sandbox`, key by key.
    pub sandbox: Option<SandboxFile>,
    /// Laid over the org's `second_opinion`, key by key.
    pub second_opinion: Option<SecondOpinionFile>,
}

impl RulesFile {
    /// Overrides `below` with each key that is set. `path` is the config file's path.
    pub fn over(self, below: &Rules, path: &Path) -> Result<Rules> {
        let mut terms = below.terms.clone();
        if let Some(Word(isolation)) = self.isolation {
            terms.isolation = isolation;
        }
        if terms.isolation == Isolation::None {
            let for_worktrees = [
                (place(&self.base), "`base` is where a worktree starts"),
                (place(&self.setup), "`setup` runs in a new worktree"),
                (
                    place(&self.caches),
                    "`caches` pass from one worktree to the next",
                ),
            ];
            if let Some((Some(place), what)) =
                for_worktrees.into_iter().find(|(place, _)| place.is_some())
            {
                return Err(error_at(
                    path,
                    place,
                    format!("{what}; set `isolation: worktree`, or remove it"),
                ));
            }
            terms.base = None;
            terms.setup = None;
            terms.caches.clear();
        }

        if let Some(BaseName(base)) = bare(self.base) {
            terms.base = Some(base);
        }
        if let Some(argv) = bare(self.setup) {
            terms.setup = Some(argv.in_workplace()?);
        }
        if let Some(folders) = bare(self.caches) {
            terms.caches = folders.into_iter().map(|folder| folder.0).collect();
        }
        if let Some(fields) = self.evidence {
            terms.evidence = fields.into_iter().map(|field| field.0).collect();
        }
        if let Some(checks) = self.checks {
            terms.checks = guard::checks(checks, path)?;
        }
        if let Some(Count(rounds)) = self.repair_rounds {
            terms.repair_rounds = rounds;
        }
        terms.guard = self.guard.unwrap_or_default().over(terms.guard, path)?;
        terms.sandbox = self.sandbox.unwrap_or_default().over(terms.sandbox, path)?;
        if let Some(keys) = self.second_opinion {
            terms.second_opinion = keys.over(terms.second_opinion);
        }
        let folder = path.parent().unwrap_or(path);
        let task = self
            .task
            .unwrap_or_default()
            .over(below.task.clone(), folder)?;
        Ok(Rules { task, terms })
    }
}

/// A branch, a tag or a commit.
pub(super) struct BaseName(String);

impl<'de> Deserialize<'de> for BaseName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| {
            let is_odd = |c: char| c.is_whitespace() || c.is_control() || "~^:?*[\\".contains(c);
            if text.is_empty() || text.starts_with('-') || text.contains(is_odd) {
                return Err(
                    "this names no branch; write one such as `main` or `origin/main`".to_owned(),
                );
            }
            Ok(Self(text.to_owned()))
        })
    }
}

/// A folder within a workplace.
pub(super) struct CacheFolder(PathBuf);

impl<'de> Deserialize<'de> for CacheFolder {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| {
            let parts = Path::new(text)
                .components()
                .filter(|part| *part != Component::CurDir);
            let folder: PathBuf = parts.collect();
            let is_plain =
                |part: Component| matches!(part, Component::Normal(name) if name != ".git");
            let is_within = !folder.as_os_str().is_empty() && folder.components().all(is_plain);
            if !is_within || text.starts_with(['~', '$']) || text.contains(['*', '?', '\0']) {
                return Err("a cache is one folder within the workplace, such as `target` or `web/node_modules`".to_owned());
            }
            Ok(Self(folder))
        })
    }
}
