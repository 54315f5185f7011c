//! The input of a second-opinion session, and the findings that it reports.
//!
//! Each second opinion has a subfolder of the run's folder, with the same layout as a run's folder.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::folder::RunFolder;
use crate::files::{read_json, untrusted, write_json};
use crate::model::finding::{Finding, MAX_FINDINGS, locate};
use crate::model::run::Run;

/// The size limit for a finding's quote, and for its text.
const MAX_FINDING_FIELD_BYTES: usize = 2000;
/// How much of a file, or of the patch, is searched for a quote.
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
    /// The prefix of this repository's paths in the patch.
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
    /// The folder of the second opinion that follows `round` repairs.
    pub fn of_second_opinion(&self, round: u32) -> Self {
        Self::at(self.path().join(format!("opinion-{}", round + 1)))
    }

    /// The folder of the session that ran as attempt number `attempt`.
    pub fn of_session(&self, run: &Run, attempt: u32) -> Self {
        match run.attempts.of_readers.get(&attempt) {
            Some(round) => self.of_second_opinion(*round),
            None => self.clone(),
        }
    }

    /// Like [`Self::of_session`], for the next attempt.
    pub fn of_next_session(&self, run: &Run) -> Self {
        match run.attempts.consultation {
            Some(_) => self.of_second_opinion(run.record.repairs),
            None => self.clone(),
        }
    }

    /// The task's text, comments and attachments, as they were given to the author's session.
    pub fn request(&self) -> PathBuf {
        self.path().join("request.json")
    }

    /// The task's whole change, for a second opinion. It is among the attachments, which the session may read.
    pub fn patch_to_read(&self) -> PathBuf {
        self.attachments().join("change.patch")
    }

    pub(super) fn review_input_file(&self) -> PathBuf {
        self.path().join("reading.json")
    }

    pub fn save_review_input(&self, reading: &ReviewInput) -> Result<()> {
        write_json(&self.review_input_file(), reading)
    }

    /// `None` unless this is the folder of a second opinion.
    pub(super) fn reading(&self) -> Result<Option<ReviewInput>> {
        read_json(&self.review_input_file())
    }

    fn findings_file(&self) -> PathBuf {
        self.session_output_file("findings.json")
    }

    /// The reported findings, blocking ones first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings: Vec<Finding> =
            untrusted::json(&self.findings_file(), 1 << 20).unwrap_or_default();
        findings.truncate(MAX_FINDINGS);
        findings.sort_by_key(|finding| !finding.blocking);
        findings
    }

    /// Records a finding. It replaces an earlier one with the same quote at the same place.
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
            quote.len().max(text.len()) <= MAX_FINDING_FIELD_BYTES,
            "`quote` and `text` may each have {MAX_FINDING_FIELD_BYTES} bytes; shorten them"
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
    /// Returns the file's name in the patch and the quote's line number. `path` is either that name
    /// or a path from the session's working folder.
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
            // Through a symlink, a finding could leak any file on the machine into the receipt.
            let is_its_own = untrusted::is_free_of_links(&root.top, within);
            let file =
                is_its_own.then(|| untrusted::text(&root.top.join(within), MAX_SEARCHED_BYTES));
            let line = locate(quote, &name, file.flatten().as_deref(), patch)?;
            Some((name, line))
        })
    }
}
