//! The keys that an org sets for all of its workplaces, and that each workplace may override.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::guard::{self, CheckFile, GuardFile};
use super::pull_requests::{PullRequests, PullRequestsFile};
use super::sandbox::SandboxFile;
use super::settings::{SecondOpinionFile, SettingsFile};
use super::yaml::{Argv, Count, Placed, Spanned, Word, bare, error_at, place, scalar};
use crate::model::settings::Settings;
use crate::model::terms::{Evidence, Isolation, Terms};

/// The settings and terms for the tasks of one workplace.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    pub task: Settings,
    pub terms: Terms,
    pub pull_requests: PullRequests,
}

/// Declares a struct with its own fields and then the keys that both an org and a workplace have. `#[serde(flatten)]`
/// would lose the line numbers of errors, and accept unknown keys.
macro_rules! with_rule_keys {
    ($(#[$attribute:meta])* struct $name:ident { $($own_fields:tt)* }) => {
        $(#[$attribute])*
        pub(super) struct $name {
            $($own_fields)*
            /// Overrides the top-level `task`, key by key. A list replaces the list above it.
            pub task: Option<SettingsFile>,
            /// Whether each task gets a git worktree of its own. With `none`, sessions edit your own files.
            #[schemars(extend("default" = "worktree"))]
            pub isolation: Option<Word<Isolation>>,
            /// Where worktrees start: a branch, a tag or a commit. A remote's branch is fetched first.
            /// Unset: the checkout's HEAD.
            pub base: Placed<BaseName>,
            /// A command that is run in a new worktree, and whenever one gets the caches back.
            pub setup: Placed<Argv>,
            /// Ignored folders, such as `target`, that pass from one task's worktree to the next.
            pub caches: Placed<Vec<CacheFolder>>,
            /// The fields that the `journal` tool requires.
            #[schemars(extend("default" = []))]
            pub evidence: Option<Vec<Word<Evidence>>>,
            /// Commands that are run in the workplace after the session.
            #[schemars(extend("default" = []))]
            pub checks: Option<Vec<Spanned<CheckFile>>>,
            /// How often the session is resumed to fix a failed check.
            #[schemars(extend("default" = 1))]
            pub repair_rounds: Option<Count<0>>,
            /// What a session may not do.
            pub guard: Option<GuardFile>,
            /// What sessions, `setup` and checks can reach.
            pub sandbox: Option<SandboxFile>,
            /// Unset: there is none.
            pub second_opinion: Option<SecondOpinionFile>,
            /// How pull requests are opened and followed.
            pub pull_requests: Option<PullRequestsFile>,
        }
    };
}
pub(super) use with_rule_keys;

with_rule_keys! {
    /// One workplace of an org. Each key takes the place of the org's, except that `task`, `guard`, `sandbox`,
    /// `second_opinion` and `pull_requests` are overridden key by key.
    #[derive(Deserialize, JsonSchema)]
    #[serde(deny_unknown_fields)]
    #[schemars(rename = "workplace", transform = describe_as_for_the_org)]
    struct RulesFile {}
}

/// A workplace's keys are described with the org's, and default to them.
fn describe_as_for_the_org(schema: &mut Schema) {
    let keys = schema.get_mut("properties").and_then(Value::as_object_mut);
    for key in keys
        .into_iter()
        .flat_map(|keys| keys.values_mut())
        .filter_map(Value::as_object_mut)
    {
        key.remove("default");
        key.insert("description".to_owned(), "As for the org.".into());
    }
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
        let pull_requests = self.pull_requests.unwrap_or_default();
        Ok(Rules {
            task,
            terms,
            pull_requests: pull_requests.over(below.pull_requests.clone(), path)?,
        })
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
