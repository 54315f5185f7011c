//! The guard: which tool calls a session may make. It stops mistakes, and is no sandbox.

mod built_in;
mod discards;
pub mod log;
mod rules;

use std::collections::BTreeMap;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use nix::libc::PATH_MAX;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::config::unit::Unit;
use crate::model::shell::{self, Command};
use crate::model::terms::{FileEdit, OthersWork, Predicate};
use crate::model::terms::{Guard, ToolCall};
use crate::process::environment::Environment;
use crate::process::parent::Parent;
use crate::process::sandbox::Confinement;

/// All that the hook needs, which is why it is a file in the run's folder.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub guard: Guard,
    /// Of the repository in which the session runs.
    pub top: PathBuf,
    /// The folders whose repositories are not to be committed in.
    checkouts: Vec<PathBuf>,
    /// The worker's config and jobs.
    own_files: Vec<PathBuf>,
    state: PathBuf,
    /// The checkout of which the session has a worktree.
    original: Option<PathBuf>,
    #[serde(default)]
    pub others_work: Vec<OthersWork>,
    /// For a covenant, or why none can run. In the hook, that is the session's.
    #[serde(skip, default = "as_this_process")]
    pub confinement: Result<Confinement, String>,
    #[serde(skip)]
    pub parent: Parent,
}

fn as_this_process() -> Result<Confinement, String> {
    Ok(Confinement::none(Environment::inherited()))
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    pub rule: String,
    pub verdict: Compliance,
    /// Empty for one that is upheld.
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
    fn new(rule: &str, breach: Option<String>) -> Self {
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

/// A shell command, and the folder that it would run in. That is `None` after a `cd` to a variable.
pub(super) struct Placed {
    pub command: Command,
    pub folder: Option<PathBuf>,
}

/// A call, worked out once for all rules.
struct Case<'a> {
    call: &'a ToolCall,
    commands: Vec<Placed>,
    /// The real paths that it writes, and whether it takes what is below them away too.
    written: Vec<(PathBuf, bool)>,
}

impl Orders {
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
            confinement: Ok(Confinement::none(Environment::new(config))),
            parent: Parent::default(),
        }
    }

    /// `path` from the top of its repository, if the session was given that. A rule's glob starts
    /// there.
    fn within_its_checkout<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let others = self
            .checkouts
            .iter()
            .filter(|top| top.join(".git").exists());
        let mut tops = [&self.top].into_iter().chain(others);
        tops.find_map(|top| path.strip_prefix(top).ok())
    }

    /// A ruling from each rule that the call concerns. `succeeded` gives the session's earlier
    /// commands.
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
        let by_shell = commands.iter().flat_map(|Placed { command, folder }| {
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

    /// Adds one piece of a large edit to what becomes its `surplus`.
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

    /// For a change in the final diff, which only the org's own rules are about. If the
    /// edit `has_more` pieces, only covenants judge this one. The other rules wait for the last.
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

/// Follows each `cd`, and each variable that is set to plain text or to a new temporary folder.
pub(super) fn placed(commands: Vec<Command>, cwd: &Path) -> Vec<Placed> {
    let (mut folders, mut variables) = (
        vec![(Vec::new(), Some(real(cwd)))],
        HashMap::<String, String>::new(),
    );
    let place = |mut command: Command| {
        folders.retain(|(scope, _)| command.scope.starts_with(scope));
        let folder = folders.last().and_then(|(_, folder)| folder.clone());
        for word in command
            .words
            .iter_mut()
            .chain(&mut command.outputs)
            .chain(&mut command.assignments)
        {
            *word = expand(word, &variables, folder.as_deref());
        }
        if command.words.is_empty() {
            variables.extend(
                command
                    .assignments
                    .iter()
                    .filter_map(|line| line.split_once('='))
                    .map(|(name, value)| (name.into(), value.into())),
            );
        } else if matches!(command.program(), "cd" | "pushd" | "popd") {
            let target = command
                .arguments()
                .iter()
                .find(|word| !word.starts_with('-'));
            folders.push((
                command.scope.clone(),
                target.and_then(|target| locate(target, folder.as_deref())),
            ));
        }
        Placed { command, folder }
    };
    commands.into_iter().map(place).collect()
}

fn expand(word: &str, variables: &HashMap<String, String>, folder: Option<&Path>) -> String {
    let word = match word
        .split_once("$(mktemp")
        .and_then(|(before, rest)| Some((before, rest.split_once(')')?.1)))
    {
        Some((before, after)) => format!(
            "{before}{}{after}",
            std::env::temp_dir().join("tmp.new").display()
        ),
        None => word.to_owned(),
    };
    let value = |name: &str| {
        let own = variables.get(name).cloned();
        let is_a_place =
            ["HOME", "TMPDIR", "AGENT_WORKER_CONFIG"].contains(&name) || name.starts_with("XDG_");
        own.or_else(|| {
            if name == "PWD" {
                Some(folder?.to_string_lossy().into())
            } else {
                std::env::var(name).ok().filter(|_| is_a_place)
            }
        })
    };
    let expanded = shellexpand::full_with_context_no_errors(&word, || value("HOME"), value);
    // Variables that are set from each other could double with each line.
    if expanded.len() > word.len() + 4096 {
        word.clone()
    } else {
        expanded.into_owned()
    }
}

/// `None` if only the shell can tell, or if no path can be that long.
fn locate(word: &str, folder: Option<&Path>) -> Option<PathBuf> {
    let folder = if word.starts_with('/') {
        Path::new("/")
    } else {
        folder?
    };
    let path = Some(folder.join(word)).filter(|path| path.as_os_str().len() < PATH_MAX as usize)?;
    (!word.contains(['$', '`'])).then(|| real(&path))
}

/// With links followed as far as the path exists.
pub(super) fn real(path: &Path) -> PathBuf {
    let ancestors: Vec<&Path> = path.ancestors().collect();
    let known = ancestors.get(ancestors.partition_point(|ancestor| !ancestor.exists()));
    let resolved =
        known.and_then(|known| Some((known.canonicalize().ok()?, path.strip_prefix(known).ok()?)));
    let (mut real, rest) = resolved.unwrap_or((PathBuf::new(), path));
    rest.components().for_each(|part| {
        if part == Component::ParentDir {
            _ = real.pop()
        } else {
            real.push(part)
        }
    });
    real
}
