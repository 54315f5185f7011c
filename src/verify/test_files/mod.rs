//! Splits a change into its edits to the tests and its edits to the code.
//!
//! "The tests" are all that decides what a check tests: test files, the runner's config and scripts,
//! and the tests inside source files.

mod regions;
mod sources;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use globset::{GlobBuilder, GlobMatcher};

use self::regions::{Language, Parsed};
pub use self::sources::Sources;
use crate::git::{RawPath, Repository, TreeEdits, TreeEntry, lossy};
use crate::model::ids::ObjectId;
use crate::model::terms::{Check, glob};

const USUAL_TEST_FILES: &str = "**/{test,tests,testdata,__tests__,__mocks__,__snapshots__}/** \
    **/{tests.rs,tests.py,test_*.py} **/*_{test.go,test.py,test.rs,tests.rs,test.rb,spec.rb} \
    **/*.{test,spec}.{js,jsx,mjs,cjs,ts,tsx,mts} **/*.snap";
const RUNNER_FILES: &str = "**/{conftest.py,pytest.ini,.pytest.ini,pytest.toml,.mocharc.*,.rspec,phpunit.xml*} \
    **/{jest,vitest,playwright}.{config,setup,workspace}.* **/.cargo/{config,config.toml} **/.config/nextest.toml";
const SOURCES: &str =
    "**/*.{c,cc,cjs,cpp,cs,ex,go,hs,java,js,jsx,kt,mjs,php,py,rb,rs,scala,swift,ts,tsx,zig}";
/// Build files, which `setup` or a test runner needs. They do not count as source files.
const BUILD_FILES: &str = "**/{setup.py,build.rs,noxfile.py,*.config.*,.*} **/.*/**";
/// A larger file is treated as code, unless its name marks it as a test or a runner's file.
const MAX_READ_BYTES: usize = 2 << 20;

/// What a change does to the tests of one check.
#[derive(Default)]
pub struct TestChanges {
    pub touches_code: bool,
    /// The change writes to a real test, and not only to the runner's config or an example in a comment.
    pub writes_a_test: bool,
    /// The files whose existing tests the change edits or removes.
    pub old_files: Vec<String>,
    pub new_files: Vec<String>,
    pub sources: Sources,
}

impl TestChanges {
    pub fn touches_tests(&self) -> bool {
        !self.old_files.is_empty() || !self.new_files.is_empty()
    }
}

/// A change, split into its tests and its code.
#[derive(Default)]
pub struct Split {
    pub changes: TestChanges,
    /// The edits that apply the change's tests to the start tree.
    pub new_tests: TreeEdits,
    /// The edits that restore the start's tests in the result tree.
    pub old_tests: TreeEdits,
}

#[derive(Clone, Copy, PartialEq)]
enum FileRole {
    Tests,
    Runner,
    /// A file of which only parts may be tests or the runner's config.
    Mixed(Language),
    Code,
}

pub struct Classifier<'a> {
    check: &'a Check,
    /// Relative to the repository's top folder.
    workplace: &'a Path,
    own_tests: Vec<GlobMatcher>,
    usual_tests: Vec<GlobMatcher>,
    runner_files: Vec<GlobMatcher>,
}

/// A path that the change touches.
struct Touched<'a> {
    path: &'a RawPath,
    kind: FileRole,
    old: Option<&'a TreeEntry>,
    new: Option<&'a TreeEntry>,
}

/// Unlike in a user's globs, `*` does not match `/` here.
fn matchers(patterns: &str) -> Vec<GlobMatcher> {
    let build = |pattern| GlobBuilder::new(pattern).literal_separator(true).build();
    let globs = patterns.split_whitespace().flat_map(build);
    globs.map(|glob| glob.compile_matcher()).collect()
}

impl<'a> Classifier<'a> {
    pub fn new(check: &'a Check, workplace: &'a Path) -> Self {
        Self {
            check,
            workplace,
            own_tests: check
                .tests
                .iter()
                .filter_map(|pattern| glob(pattern).ok())
                .collect(),
            usual_tests: matchers(USUAL_TEST_FILES),
            runner_files: matchers(RUNNER_FILES),
        }
    }

    fn kind_of(&self, path: &[u8]) -> FileRole {
        let path = Path::new(OsStr::from_bytes(path));
        let matches =
            |globs: &[GlobMatcher], path: &Path| globs.iter().any(|glob| glob.is_match(path));
        let within = path.strip_prefix(self.workplace).ok();
        if matches(&self.runner_files, path)
            || within.is_some_and(|path| self.is_check_script(path))
        {
            FileRole::Runner
        } else if within
            .is_some_and(|path| matches(&self.own_tests, path) || matches(&self.usual_tests, path))
        {
            FileRole::Tests
        } else {
            Language::of(path).map_or(FileRole::Code, FileRole::Mixed)
        }
    }

    /// Whether `path` is a script that the check runs. Not every path in the command is: it may
    /// also name the code to check.
    fn is_check_script(&self, path: &Path) -> bool {
        let words = self
            .check
            .argv
            .iter()
            .flat_map(|argument| argument.split_whitespace());
        words.enumerate().any(|(position, word)| {
            let is_a_script = position == 0 || word.ends_with(".sh") || word.contains("test");
            is_a_script && Path::new(word.trim_start_matches("./")) == path
        })
    }

    /// Whether `path` is the project's own source code, and not a test, runner or build file.
    pub fn is_a_source(&self, path: &[u8]) -> bool {
        static GLOBS: LazyLock<[Vec<GlobMatcher>; 2]> =
            LazyLock::new(|| [SOURCES, BUILD_FILES].map(matchers));
        let matches = |globs: &Vec<GlobMatcher>| {
            globs
                .iter()
                .any(|glob| glob.is_match(OsStr::from_bytes(path)))
        };
        let [is_code, is_of_the_build] = GLOBS.each_ref().map(matches);
        is_code
            && !is_of_the_build
            && !matches!(self.kind_of(path), FileRole::Tests | FileRole::Runner)
    }

    /// Whether one of these paths may decide if the check runs any tests at all.
    pub fn may_touch_the_runner(&self, edits: &TreeEdits) -> bool {
        edits.keys().any(|path| match self.kind_of(path) {
            FileRole::Runner => true,
            FileRole::Mixed(language) => language.is_config(),
            FileRole::Tests | FileRole::Code => false,
        })
    }

    pub async fn split(
        &self,
        repository: &Repository,
        start: &ObjectId,
        result: &ObjectId,
    ) -> Result<Split> {
        let new_entries = repository.edits_between(start, result).await?;
        let old_entries = repository.edits_between(result, start).await?;
        let mut touched = Vec::new();
        for (path, new) in &new_entries {
            touched.push(Touched {
                path,
                kind: self.kind_of(path),
                old: old_entries.get(path).and_then(Option::as_ref),
                new: new.as_ref(),
            });
        }
        let to_read = touched.iter().filter(|file| file.kind != FileRole::Code);
        let to_read: Vec<&TreeEntry> = to_read
            .flat_map(|file| [file.old, file.new])
            .flatten()
            .collect();
        let texts = repository.texts(&to_read, MAX_READ_BYTES).await?;
        // For a file that was not read, the object id takes the place of its text.
        let text_of = |entry: Option<&TreeEntry>| match entry {
            Some(entry) => texts.get(&entry.object).unwrap_or(&entry.object).clone(),
            None => String::new(),
        };
        let is_read =
            |entry: Option<&TreeEntry>| entry.is_none_or(|entry| texts.contains_key(&entry.object));

        let mut split = Split::default();
        for file in &touched {
            let (old, new) = (text_of(file.old), text_of(file.new));
            match file.kind {
                FileRole::Tests | FileRole::Runner => split.add_whole(file, &old, &new),
                FileRole::Mixed(language) if is_read(file.old) && is_read(file.new) => {
                    let (old, new) = (language.parse(&old), language.parse(&new));
                    split.add_mixed(file, &old, &new, repository).await?;
                }
                FileRole::Mixed(_) | FileRole::Code => split.changes.touches_code = true,
            }
        }
        Ok(split)
    }
}

impl Split {
    fn add_whole(&mut self, file: &Touched<'_>, old: &str, new: &str) {
        self.new_tests.insert(file.path.clone(), file.new.cloned());
        self.old_tests.insert(file.path.clone(), file.old.cloned());
        self.changes.writes_a_test |= file.kind == FileRole::Tests && file.new.is_some();
        self.note(file.path, old, new, file.old.is_some());
    }

    async fn add_mixed(
        &mut self,
        file: &Touched<'_>,
        old: &Parsed<'_>,
        new: &Parsed<'_>,
        repository: &Repository,
    ) -> Result<()> {
        let (old_tests, new_tests) = (old.tests(), new.tests());
        if old_tests == new_tests {
            self.changes.touches_code = true;
            return Ok(());
        }
        let is_on_one_side = file.old.is_none() || file.new.is_none();
        self.changes.touches_code |= is_on_one_side || old.code() != new.code();
        self.changes.writes_a_test |= new.has_more_than_examples();
        self.note(file.path, &old_tests, &new_tests, !old_tests.is_empty());
        if let Some(entry) = file.old {
            let entry = repository
                .entry_with(entry, &old.with_tests_of(new))
                .await?;
            self.new_tests.insert(file.path.clone(), Some(entry));
        }
        if let Some(entry) = file.new {
            let entry = repository
                .entry_with(entry, &new.with_tests_of(old))
                .await?;
            self.old_tests.insert(file.path.clone(), Some(entry));
        }
        Ok(())
    }

    fn note(&mut self, path: &[u8], old: &str, new: &str, had_tests: bool) {
        let changes = &mut self.changes;
        changes.sources.add(old, new);
        let files = if had_tests {
            &mut changes.old_files
        } else {
            &mut changes.new_files
        };
        files.push(lossy(path));
    }
}

#[cfg(test)]
mod tests;
