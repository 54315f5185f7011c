//! Trials: a check is run on other trees than a run's result, to find out what its result is worth.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::object_id::ObjectId;
use super::record::Judgement;
use super::terms::{Check, Sandbox, Terms, glob};

/// Which tree a check is tried on.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Trial {
    /// The task's start.
    Before,
    /// The start, with only the change's test files.
    Proof,
    /// The result, with the test files that the start had.
    OldTests,
}

impl Trial {
    /// To follow a check's name.
    pub fn worded(self) -> &'static str {
        match self {
            Self::Before => "on the task's start",
            Self::Proof => "with only the change's test files",
            Self::OldTests => "with the test files as they were",
        }
    }
}

/// How a trial has ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tried {
    pub result: Judgement,
    pub detail: String,
}

impl Tried {
    pub fn unjudged(detail: String) -> Self {
        Self {
            result: Judgement::Unjudged,
            detail,
        }
    }

    pub fn worded(&self, trial: Trial) -> String {
        let ending = match self.result {
            Judgement::Passed => "it passes".to_owned(),
            Judgement::Failed => self.detail.clone(),
            Judgement::Unjudged => format!("it could not be judged: {}", self.detail),
        };
        format!("{}, {ending}", trial.worded())
    }
}

/// What one check has done on the starts of the last tasks, so that it runs once on each.
#[derive(Default, Serialize, Deserialize)]
pub struct KnownStarts {
    conditions: Option<Conditions>,
    /// The newest last.
    starts: Vec<(ObjectId, Tried)>,
}

/// All that decides a check's result, besides the tree.
#[derive(PartialEq, Serialize, Deserialize)]
struct Conditions {
    check: Check,
    setup: Option<Vec<String>>,
    sandbox: Sandbox,
}

impl KnownStarts {
    const MAX: usize = 50;

    /// Forgets them all if they were tried under other conditions.
    pub fn under(self, check: &Check, terms: &Terms) -> Self {
        let conditions = Some(Conditions {
            check: check.clone(),
            setup: terms.setup.clone(),
            sandbox: terms.sandbox.clone(),
        });
        let starts = if self.conditions == conditions {
            self.starts
        } else {
            Vec::new()
        };
        Self { conditions, starts }
    }

    pub fn get(&self, start: &ObjectId) -> Option<&Tried> {
        self.starts
            .iter()
            .find(|(known, _)| known == start)
            .map(|(_, tried)| tried)
    }

    pub fn add(&mut self, start: &ObjectId, tried: &Tried) {
        // The next task may have more luck: its caches are warm, for one.
        if tried.result == Judgement::Unjudged {
            return;
        }
        self.starts.push((start.clone(), tried.clone()));
        self.starts
            .drain(..self.starts.len().saturating_sub(Self::MAX));
    }
}

/// A path that a change touches, from the repository's top.
pub struct Touched {
    pub path: Vec<u8>,
    pub was_there: bool,
    pub is_there: bool,
}

/// Those of a change's paths that are a check's test files.
pub struct TestFiles<'a>(Vec<&'a Touched>);

impl<'a> TestFiles<'a> {
    /// `None` unless the change touches both test files and others. The check's globs start at
    /// `workplace`, which is a path from the repository's top.
    pub fn among(touched: &'a [Touched], check: &Check, workplace: &Path) -> Option<Self> {
        let globs: Vec<_> = check
            .tests
            .iter()
            .filter_map(|pattern| glob(pattern).ok())
            .collect();
        let is_a_test = |file: &&Touched| {
            let within = Path::new(OsStr::from_bytes(&file.path)).strip_prefix(workplace);
            within.is_ok_and(|path| globs.iter().any(|glob| glob.is_match(path)))
        };
        let tests: Vec<&Touched> = touched.iter().filter(is_a_test).collect();
        (!tests.is_empty() && tests.len() < touched.len()).then_some(Self(tests))
    }

    pub fn all(&self) -> Vec<Vec<u8>> {
        self.0.iter().map(|file| file.path.clone()).collect()
    }

    /// Those that the change edits or removes.
    pub fn old(&self) -> Vec<Vec<u8>> {
        self.0
            .iter()
            .filter(|file| file.was_there)
            .map(|file| file.path.clone())
            .collect()
    }

    /// A change that only removes test files has no test that could prove it.
    pub fn has_a_written_one(&self) -> bool {
        self.0.iter().any(|file| file.is_there)
    }
}
