//! What the session that gives a second opinion is given, and the findings that it leaves.
//!
//! Each reading has a folder within the run's, which is laid out as a run's own is.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::folder::RunFolder;
use crate::files::{read_json, untrusted, write_json};
use crate::model::finding::{Finding, MAX_FINDINGS, locate};
use crate::model::run::Run;

/// Of a quote, and of what is said about it.
const MAX_WORDS_BYTES: usize = 2000;
/// A quote is looked for in this much of a file, and of the patch.
const MAX_SEARCHED_BYTES: u64 = 64 << 20;

/// Where the files are that a finding may quote.
#[derive(Serialize, Deserialize)]
pub struct ReviewInput {
    pub cwd: PathBuf,
    /// The repositories of the change.
    pub roots: Vec<Root>,
}

#[derive(Serialize, Deserialize)]
pub struct Root {
    pub top: PathBuf,
    /// What the patch puts before each of its paths.
    pub prefix: PathBuf,
}

/// The arguments of the `finding` tool.
#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub(super) struct Reported {
    /// The file, as the change names it.
    path: String,
    /// The words that are at fault, exactly as the file or the change has them. A line is enough.
    quote: String,
    /// What is wrong there, and when that shows.
    text: String,
    /// True if the change should not land like this.
    blocking: bool,
}

impl RunFolder {
    /// For the reading that follows this many repairs.
    pub fn of_reading(&self, round: u32) -> Self {
        Self::at(self.path().join(format!("opinion-{}", round + 1)))
    }

    /// Where the session of the attempt with this number has its files.
    pub fn of_session(&self, run: &Run, attempt: u32) -> Self {
        match run.attempts.of_readers.get(&attempt) {
            Some(round) => self.of_reading(*round),
            None => self.clone(),
        }
    }

    /// Likewise, for the attempt that is to come.
    pub fn of_next_session(&self, run: &Run) -> Self {
        match run.attempts.consultation {
            Some(_) => self.of_reading(run.record.repairs),
            None => self.clone(),
        }
    }

    /// What people have asked of the task, as the author's session was told it.
    pub fn request(&self) -> PathBuf {
        self.path().join("request.json")
    }

    /// Of a reading: the task's whole change. It lies where the session may read.
    pub fn patch_to_read(&self) -> PathBuf {
        self.attachments().join("change.patch")
    }

    pub(super) fn reading_file(&self) -> PathBuf {
        self.path().join("reading.json")
    }

    pub fn keep_reading(&self, reading: &ReviewInput) -> Result<()> {
        write_json(&self.reading_file(), reading)
    }

    /// `None` in any folder but a reading's.
    pub(super) fn reading(&self) -> Result<Option<ReviewInput>> {
        read_json(&self.reading_file())
    }

    fn findings_file(&self) -> PathBuf {
        self.left_by_session("findings.json")
    }

    /// The blocking ones first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings: Vec<Finding> =
            untrusted::json(&self.findings_file(), 1 << 20).unwrap_or_default();
        findings.truncate(MAX_FINDINGS);
        findings.sort_by_key(|finding| !finding.blocking);
        findings
    }

    /// A second one with the same quote at the same place replaces the first.
    pub(super) fn add_finding(&self, reading: &ReviewInput, reported: Reported) -> Result<Finding> {
        let Reported {
            path,
            quote,
            text,
            blocking,
        } = reported;
        ensure!(
            !text.trim().is_empty(),
            "`text` is empty; say what is wrong"
        );
        ensure!(
            quote.len().max(text.len()) <= MAX_WORDS_BYTES,
            "`quote` and `text` may each have {MAX_WORDS_BYTES} bytes; shorten them"
        );
        let patch = untrusted::text(&self.patch_to_read(), MAX_SEARCHED_BYTES).unwrap_or_default();
        let Some((path, line)) = reading.place(Path::new(&path), &quote, &patch) else {
            bail!(
                "neither {path} nor its part of the change has that quote; copy the words exactly, without line numbers"
            );
        };
        let finding = Finding {
            path,
            line,
            quote,
            text,
            blocking,
            revision: None,
        };
        let mut findings = self.findings();
        findings.retain(|earlier| {
            (&earlier.path, earlier.line, &earlier.quote) != (&finding.path, line, &finding.quote)
        });
        ensure!(
            findings.len() < MAX_FINDINGS,
            "a reading may have {MAX_FINDINGS} findings"
        );
        findings.push(finding.clone());
        write_json(&self.findings_file(), &findings)?;
        Ok(finding)
    }
}

impl ReviewInput {
    /// The file's name in the patch, and the quote's line. `path` is that name already, or leads to
    /// the file from the session's folder.
    fn place(&self, path: &Path, quote: &str, patch: &str) -> Option<(String, usize)> {
        let from_cwd = self.cwd.join(path);
        let mut files = self.roots.iter().flat_map(|root| {
            let within = [
                path.strip_prefix(&root.prefix),
                from_cwd.strip_prefix(&root.top),
            ];
            within
                .into_iter()
                .flatten()
                .map(move |within| (root, within))
        });
        files.find_map(|(root, within)| {
            let is_plain = |step: Component<'_>| matches!(step, Component::Normal(_));
            if !within.components().all(is_plain) {
                return None;
            }
            let name: PathBuf = root.prefix.join(within).components().collect();
            let name = name.to_string_lossy().into_owned();
            // Through a link, a finding could carry any file of the machine into the receipt.
            let is_its_own = untrusted::is_free_of_links(&root.top, within);
            let file =
                is_its_own.then(|| untrusted::text(&root.top.join(within), MAX_SEARCHED_BYTES));
            let line = locate(quote, &name, file.flatten().as_deref(), patch)?;
            Some((name, line))
        })
    }
}
