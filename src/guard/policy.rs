//! A run's guard policy, and its ruling on a tool call.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::places::locate;
use super::{LocatedCommand, built_in, placed, real, rules, shell};
use crate::config::Config;
use crate::config::unit::Unit;
use crate::model::terms::{FileEdit, Guard, OthersWork, Predicate, ToolCall};
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;
use crate::process::sandbox::ChildSetup;

/// Everything that the guard's hook needs. It reaches the hook as a file in the run's folder.
#[derive(Serialize, Deserialize)]
pub struct GuardPolicy {
    pub guard: Guard,
    /// The top folder of the repository in which the session runs.
    pub top: PathBuf,
    /// The folders in whose repositories the session must not commit.
    pub(super) checkouts: Vec<PathBuf>,
    /// The worker's config and jobs.
    pub(super) own_files: Vec<PathBuf>,
    pub(super) state: PathBuf,
    /// If the session runs in a worktree, the checkout that the worktree belongs to.
    pub(super) original: Option<PathBuf>,
    #[serde(default)]
    pub others_work: Vec<OthersWork>,
    /// How to start a covenant, or why none can run. In the hook, a covenant inherits the session's setup.
    #[serde(skip, default = "as_this_process")]
    pub child_setup: Result<ChildSetup, String>,
    #[serde(skip)]
    pub parent: WaitContext,
}

fn as_this_process() -> Result<ChildSetup, String> {
    Ok(ChildSetup::none(Environment::inherited()))
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    pub rule: String,
    pub verdict: Compliance,
    /// Empty if the rule is upheld.
    pub why: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Compliance {
    Upheld,
    Broken,
    Warned,
    Unjudged,
}

impl Ruling {
    pub(super) fn new(rule: &str, breach: Option<String>) -> Self {
        let verdict = if breach.is_some() {
            Compliance::Broken
        } else {
            Compliance::Upheld
        };
        Self {
            rule: rule.to_owned(),
            verdict,
            why: breach.unwrap_or_default(),
        }
    }

    pub fn blocks(&self) -> bool {
        matches!(self.verdict, Compliance::Broken | Compliance::Unjudged)
    }

    pub fn worded(&self) -> String {
        format!("rule `{}`: {}", self.rule, self.why)
    }
}

/// A tool call, parsed once for all rules.
pub(super) struct Case<'a> {
    pub(super) call: &'a ToolCall,
    pub(super) commands: Vec<LocatedCommand>,
    /// The real paths that the call writes, each with whether the call also removes everything below that path.
    pub(super) written: Vec<(PathBuf, bool)>,
}

impl GuardPolicy {
    /// `folder` is where the session runs: its `workplace`, or a worktree of that.
    pub fn new(
        config: &Config,
        guard: &Guard,
        folder: &Path,
        workplace: &Path,
        add_dirs: &[PathBuf],
    ) -> Self {
        let top_of = |folder: &Path| {
            real(
                &config
                    .repository_of(&real(folder))
                    .unwrap_or_else(|| folder.to_owned()),
            )
        };
        let unit = Unit::of(config)
            .ok()
            .into_iter()
            .flat_map(|unit| [unit.path, unit.env_file]);
        let own_files = [config.path.clone()]
            .into_iter()
            .chain(config.jobs_dir.clone())
            .chain(unit);
        Self {
            guard: guard.clone(),
            top: top_of(folder),
            checkouts: add_dirs
                .iter()
                .map(|other| top_of(other))
                .chain([top_of(folder), top_of(workplace)])
                .collect(),
            own_files: own_files.map(|path| real(&path)).collect(),
            state: real(config.state.path()),
            original: (folder != workplace).then(|| top_of(workplace)),
            others_work: Vec::new(),
            child_setup: Ok(ChildSetup::none(Environment::new(config))),
            parent: WaitContext::default(),
        }
    }

    /// `path` relative to the top of its repository, where a rule's glob starts. `None` if the
    /// session was not given that repository.
    pub(super) fn within_its_checkout<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let others = self
            .checkouts
            .iter()
            .filter(|top| top.join(".git").exists());
        let mut tops = [&self.top].into_iter().chain(others);
        tops.find_map(|top| path.strip_prefix(top).ok())
    }

    /// Returns a ruling from each rule that applies to `call`. `succeeded` gives the session's
    /// earlier successful commands.
    pub async fn judge(&self, call: &ToolCall, succeeded: impl Fn() -> Vec<String>) -> Vec<Ruling> {
        let commands = match call
            .command
            .as_deref()
            .map_or(Ok(Vec::new()), shell::commands)
        {
            Ok(commands) => placed(commands, &call.cwd),
            Err(error) => {
                let why = format!("{error}, so it cannot be judged. Write it more plainly.");
                return vec![Ruling {
                    rule: "built-in:shell".into(),
                    verdict: Compliance::Unjudged,
                    why,
                }];
            }
        };
        let by_shell = commands
            .iter()
            .flat_map(|LocatedCommand { command, folder }| {
                command.written().into_iter().filter_map(move |path| {
                    Some((locate(path, folder.as_deref())?, command.removes(path)))
                })
            });
        let written = by_shell
            .chain(call.change.iter().map(|change| (real(&change.path), false)))
            .collect();
        let case = Case {
            call,
            commands,
            written,
        };
        let mut rulings = built_in::judge(self, &case);
        for rule in &self.guard.rules {
            rulings.extend(rules::judge(rule, self, &case, &succeeded).await);
        }
        rulings
    }

    /// Adds to `surplus` the net matches of each `forbid` pattern in one piece of a large edit.
    pub fn count_matches(
        &self,
        piece: &FileEdit,
        surplus: &mut BTreeMap<String, i64>,
    ) -> anyhow::Result<()> {
        for rule in &self.guard.rules {
            if let Predicate::Forbid { pattern, .. } = &rule.predicate {
                *surplus.entry(pattern.clone()).or_default() += rules::surplus(pattern, piece)?;
            }
        }
        Ok(())
    }

    /// Judges an edit in the final diff, by the org's own rules only. If the edit `has_more` pieces, only covenants
    /// judge this piece. The other rules wait for the last piece.
    pub async fn judge_change(&self, call: &ToolCall, has_more: bool) -> Vec<Ruling> {
        let written = call
            .change
            .iter()
            .map(|change| (change.path.clone(), false))
            .collect();
        let (case, mut rulings) = (
            Case {
                call,
                commands: Vec::new(),
                written,
            },
            Vec::new(),
        );
        for rule in &self.guard.rules {
            if !has_more || matches!(rule.predicate, Predicate::Covenant(_)) {
                rulings.extend(rules::judge(rule, self, &case, &Vec::new).await);
            }
        }
        rulings
    }
}
