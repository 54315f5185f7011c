//! A run's terms: its isolation, checks, guard rules and sandbox. They are a part of its plan.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::check::Trial;
use super::network::HostRule;

pub const SETUP_LIMIT: Duration = Duration::from_mins(30);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub isolation: Isolation,
    /// Where a worktree starts. `None` means the checkout's HEAD.
    pub base: Option<String>,
    pub setup: Option<Vec<String>>,
    /// The cache folders, relative to the workplace.
    pub caches: Vec<PathBuf>,
    pub evidence: Vec<Evidence>,
    pub checks: Vec<Check>,
    pub repair_rounds: u32,
    pub guard: Guard,
    pub sandbox: Sandbox,
    pub second_opinion: Option<SecondOpinion>,
}

impl Terms {
    /// The programs that the checks, `setup` and covenants start, and that must be installed on the
    /// machine. A relative path is left out, since it names a file in the workplace.
    pub fn installed_programs(&self) -> impl Iterator<Item = &str> {
        let programs = self
            .commands()
            .filter_map(|argv| Some(argv.first()?.as_str()));
        programs.filter(|program| program.starts_with('/') || !program.contains('/'))
    }

    /// The `argv` of each check, of `setup` and of each covenant.
    pub fn commands(&self) -> impl Iterator<Item = &Vec<String>> {
        let covenants = self
            .guard
            .rules
            .iter()
            .filter_map(|rule| match &rule.predicate {
                Predicate::Covenant(argv) => Some(argv),
                _ => None,
            });
        let checks = self.checks.iter().map(|check| &check.argv);
        checks.chain(&self.setup).chain(covenants)
    }

    /// Whether there is a `setup` or a check for a rehearsal to run.
    pub fn runs_something(&self) -> bool {
        self.setup.is_some() || !self.checks.is_empty()
    }

    /// Every trial of every check, each with the index of its check.
    pub fn possible_trials(&self) -> impl Iterator<Item = (usize, Trial)> + use<> {
        (0..self.checks.len())
            .flat_map(|index| Trial::VARIANTS.iter().map(move |trial| (index, *trial)))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sandbox {
    pub enabled: bool,
    /// `None` allows any public host.
    pub hosts: Option<Vec<HostRule>>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// For a rehearsal: the local ports on which connection attempts are recorded.
    #[serde(skip)]
    pub watched_ports: Vec<u16>,
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Isolation {
    #[default]
    None,
    Worktree,
}

/// A field of the `journal` tool.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Evidence {
    Summary,
    Verified,
    NotCovered,
    NeedsHuman,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub argv: Vec<String>,
    pub timeout: Duration,
    /// Globs for its test files, within the workplace.
    #[serde(default)]
    pub tests: Vec<String>,
    /// A glob for the JUnit XML that it writes, within the workplace.
    #[serde(default)]
    pub report: Option<String>,
}

/// A fresh session that reads the work once the checks have passed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SecondOpinion {
    /// `None` means the task's own model.
    pub model: Option<String>,
    /// The budget for each review.
    pub max_budget_usd: Option<f64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Guard {
    pub allow_git: Vec<GitVerb>,
    pub rules: Vec<Rule>,
}

impl Guard {
    pub fn has_a_covenant(&self) -> bool {
        let mut predicates = self.rules.iter().map(|rule| &rule.predicate);
        predicates.any(|predicate| matches!(predicate, Predicate::Covenant(_)))
    }
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum GitVerb {
    Commit,
    Tag,
    Push,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub name: String,
    pub predicate: Predicate,
    /// If set, a violation is recorded but not blocked.
    pub warns: bool,
    /// The operator's own words, for the session.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Predicate {
    Immutable(String),
    Forbid {
        pattern: String,
        within: Option<String>,
    },
    ForbidCommand(String),
    RequirePrecedent {
        precedent: String,
        before: String,
    },
    Covenant(Vec<String>),
}

pub fn glob(pattern: &str) -> Result<globset::GlobMatcher, globset::Error> {
    let pattern = pattern.trim_start_matches("./");
    let whole = if pattern.ends_with('/') {
        format!("{pattern}**")
    } else {
        pattern.to_owned()
    };
    Ok(globset::Glob::new(&whole)?.compile_matcher())
}

/// Compiles a pattern in which `^` and `$` match at the start and end of each line.
pub fn regex(pattern: &str) -> Result<regex::Regex, regex::Error> {
    regex::RegexBuilder::new(pattern)
        .multi_line(true)
        .crlf(true)
        .build()
}

/// The agent-worker commands that only a person may run. They would let a session release its own tasks,
/// lift its own hold or limits, steer itself or stop the worker.
const OPERATOR_ONLY_COMMANDS: [&str; 29] = [
    "skill install",
    "task add --base",
    "task add --plan",
    "task add --pull-request",
    "task accept",
    "task amend",
    "task check",
    "task shell",
    "task reject",
    "task release",
    "task done",
    "task add --ready",
    "task add --model",
    "task add --max-turns",
    "task add --max-budget-usd",
    "task add --timeout-minutes",
    "task add --attach",
    "task edit",
    "task hold",
    "doctor --rehearse",
    "pause",
    "cancel",
    "resume",
    "abandon",
    "steer",
    "signal add",
    "signal rm",
    "store copy",
    "board",
];

/// The person-only command that `words` invokes, if any. `words` starts with the subcommand's name.
pub fn operator_only_command(words: &[&str]) -> Option<&'static str> {
    OPERATOR_ONLY_COMMANDS.into_iter().find(|verb| {
        let (flags, name): (Vec<_>, Vec<_>) =
            verb.split(' ').partition(|word| word.starts_with('-'));
        words.starts_with(&name) && flags.iter().all(|flag| words.contains(flag))
    })
}

/// A tool call that is about to be made, or a change in the final diff.
#[derive(Debug, Clone, Default, Serialize)]
pub struct ToolCall {
    pub tool: String,
    pub input: serde_json::Value,
    pub cwd: PathBuf,
    pub command: Option<String>,
    pub change: Option<FileEdit>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct FileEdit {
    pub path: PathBuf,
    pub removed: String,
    pub added: String,
    /// Set on the last piece of an edit that is too large to hold in memory. Maps the pattern of each
    /// `forbid` rule to how many more matches the whole edit adds than it removes.
    #[serde(skip)]
    pub surplus: Option<BTreeMap<String, i64>>,
}

/// The uncommitted work in a checkout when a run begins there, which that run must not discard. Paths
/// are relative to `top`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OthersWork {
    pub top: PathBuf,
    /// Tracked files with edits.
    pub edited: Vec<String>,
    pub untracked: Vec<String>,
    /// Ignored paths, except build output. A folder stands for everything in it.
    pub ignored: Vec<String>,
    /// A file in an ignored folder belongs to the session if it was created after this time.
    pub listed_at: Option<std::time::SystemTime>,
    /// The files of the tasks that this task builds on. The session may have reason to delete them.
    pub below: Vec<String>,
    /// The stash's reflog, which has one line per entry. `stashes` is how many entries it had.
    pub stash_log: PathBuf,
    pub stashes: usize,
}
