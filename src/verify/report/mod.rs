//! The tests that one run of a check reported. All of the text is untrusted, since a session can control it.

mod console;
mod junit;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::console::{from_console, with_test_name_flags};
pub use self::junit::from_files;
use crate::model::text::{one_line, printable};

const MAX_TESTS: usize = 200_000;
const MAX_NAME_CHARS: usize = 200;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TestReport {
    pub tests: Vec<Test>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Test {
    /// Its file, class or package, where the runner gives one.
    pub group: String,
    pub name: String,
    pub status: TestStatus,
    /// Why it failed.
    #[serde(skip)]
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum TestStatus {
    Passed,
    Failed,
    Skipped,
}

impl Test {
    pub fn new(group: &str, name: &str, status: TestStatus) -> Self {
        Self {
            group: one_line(group, MAX_NAME_CHARS),
            name: printable(&one_line(name, MAX_NAME_CHARS)),
            status,
            message: String::new(),
        }
    }

    /// The id is not unique: tests in two crates, for example, may share one.
    pub fn id(&self) -> (&str, &str) {
        (&self.group, &self.name)
    }

    /// The name without module, suite or parameters, which stays the same when the test moves.
    pub fn short_name(&self) -> &str {
        let mut name = self.name.as_str();
        if let Some((plain, _)) = name.split_once('[').filter(|(plain, _)| !plain.is_empty()) {
            name = plain;
        }
        for separator in ["::", " > ", ".rs - "] {
            name = name.rsplit(separator).next().unwrap_or(name);
        }
        name
    }

    pub fn has_run(&self) -> bool {
        self.status != TestStatus::Skipped
    }
}

impl TestReport {
    pub fn with_status(&self, status: TestStatus) -> impl Iterator<Item = &Test> {
        self.tests.iter().filter(move |test| test.status == status)
    }

    pub fn that_ran(&self) -> impl Iterator<Item = &Test> {
        self.tests.iter().filter(|test| test.has_run())
    }

    /// The number of failed tests, not counting those that passed when the runner retried them.
    pub fn lasting_failures(&self) -> usize {
        let passed = Multiset::of(self.with_status(TestStatus::Passed).map(Test::id));
        let failed = self.with_status(TestStatus::Failed);
        failed.filter(|test| !passed.has(&test.id())).count()
    }
}

/// How often each of some keys occurs.
pub struct Multiset<Key>(BTreeMap<Key, usize>);

impl<Key: Ord> Multiset<Key> {
    pub fn of(keys: impl Iterator<Item = Key>) -> Self {
        let mut counts = BTreeMap::new();
        for key in keys {
            *counts.entry(key).or_default() += 1;
        }
        Self(counts)
    }

    pub fn has(&self, key: &Key) -> bool {
        self.0.get(key).is_some_and(|count| *count > 0)
    }

    /// Removes one occurrence of `key`. Returns `false` if none is left.
    pub fn take(&mut self, key: &Key) -> bool {
        let count = self.0.get_mut(key).filter(|count| **count > 0);
        count.map(|count| *count -= 1).is_some()
    }
}

#[cfg(test)]
mod tests;
