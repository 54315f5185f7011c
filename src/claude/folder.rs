//! A run's folder: the session's input files and the files that it writes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::recap::Recap;
use crate::config::state::StateDir;
use crate::files::{create_folder, untrusted, write_json, write_plain};
use crate::model::attempts::Attempts;
use crate::model::check::Trial;
use crate::model::journal::Account;
use crate::model::task::{MAX_PROPOSALS, MAX_TEXT_BYTES, Proposal, checked_title};
use crate::process::folder::ChildFolder;

/// The size limit for a file that a session writes. Escapes can make JSON several times longer than its text.
const MAX_SESSION_FILE_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone)]
pub struct RunFolder(PathBuf);

impl RunFolder {
    pub fn of(state: &StateDir, run_id: &str) -> Self {
        Self(state.runs().join(run_id))
    }

    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn create(&self) -> Result<()> {
        create_folder(&self.0)
    }

    pub fn attempt(&self, number: u32) -> ChildFolder {
        ChildFolder::new(self.0.join(number.to_string()))
    }

    pub fn recall(&self) -> ChildFolder {
        ChildFolder::new(self.0.join("recall"))
    }

    pub fn setup(&self) -> ChildFolder {
        ChildFolder::new(self.0.join("setup"))
    }

    pub fn check(&self, index: usize) -> ChildFolder {
        ChildFolder::new(self.0.join(format!("check-{}", index + 1)))
    }

    /// The output folder for one trial of the check at `index`.
    pub fn trial(&self, index: usize, trial: Trial) -> ChildFolder {
        ChildFolder::new(self.0.join(format!("check-{}-{trial}", index + 1)))
    }

    /// The output folder for the commit that is made to run the git hooks.
    pub fn hooks(&self) -> ChildFolder {
        ChildFolder::new(self.0.join("hooks"))
    }

    /// Remarks on what was missing when the run started.
    pub fn remarks(&self) -> PathBuf {
        self.0.join("remarks.json")
    }

    /// Copies of the files that a person has given the task. It exists only if there are some.
    pub fn attachments(&self) -> PathBuf {
        self.0.join("attachments")
    }

    /// The config that the run's git gets for its repositories.
    pub fn git_config(&self) -> PathBuf {
        self.0.join("git-config")
    }

    /// Backups of other people's work, in case the run discards it.
    pub fn backup_folder(&self) -> PathBuf {
        self.0.join("others")
    }

    /// The list of the run's repositories.
    pub fn places(&self) -> PathBuf {
        self.0.join("repositories.json")
    }

    /// A snapshot of a repository from before the first attempt. `position` 0 is the run's own repository.
    pub fn snapshot(&self, position: usize) -> PathBuf {
        match position {
            0 => self.0.join("snapshot"),
            _ => self.0.join(format!("snapshot-{}", position + 1)),
        }
    }

    pub fn patch(&self) -> PathBuf {
        self.patch_of(0)
    }

    pub fn patch_of(&self, position: usize) -> PathBuf {
        match position {
            0 => self.0.join("changes.patch"),
            _ => self.0.join(format!("changes-{}.patch", position + 1)),
        }
    }

    pub fn precheck(&self) -> ChildFolder {
        ChildFolder::new(self.0.join("precheck"))
    }

    pub(super) fn prompt(&self, attempt: u32) -> PathBuf {
        self.0.join(if attempt == 1 {
            "prompt.md".to_owned()
        } else {
            format!("prompt-{attempt}.md")
        })
    }

    pub(super) fn settings(&self) -> PathBuf {
        self.0.join("settings.json")
    }

    pub(super) fn mcp_config(&self) -> PathBuf {
        self.0.join("mcp.json")
    }

    pub fn guard_policy_file(&self) -> PathBuf {
        self.0.join("guard.json")
    }

    /// The subfolder to which a sandboxed session's hooks and tools write. Only a sandboxed run has it.
    pub(super) fn own_part(&self) -> PathBuf {
        self.0.join("session")
    }

    /// A file that the session's hooks and tools write. It is to be read as [`untrusted`].
    pub fn session_output_file(&self, name: &str) -> PathBuf {
        let own_part = self.own_part();
        if own_part.is_dir() {
            own_part.join(name)
        } else {
            self.0.join(name)
        }
    }

    fn account_file(&self) -> PathBuf {
        self.session_output_file("journal.json")
    }

    pub(super) fn proposals_file(&self) -> PathBuf {
        self.session_output_file("proposals.json")
    }

    /// Exists once the session has been reminded to journal, and holds what it had said by then.
    pub(super) fn reminded(&self) -> PathBuf {
        self.session_output_file("report-before-reminder.md")
    }

    /// What the session passed to the `journal` tool. A damaged file counts as missing, which leads to a Draft.
    pub fn account(&self) -> Option<Account> {
        let account: Account = untrusted::json(&self.account_file(), MAX_SESSION_FILE_BYTES)?;
        (account.body().len() <= MAX_TEXT_BYTES).then_some(account)
    }

    pub fn keep_account(&self, account: &Account) -> Result<()> {
        write_json(&self.account_file(), account)
    }

    /// Ends the run gracefully, whether its process is alive or is yet to start.
    pub fn cancel(&self) -> Result<()> {
        self.create()?;
        write_plain(&self.0.join("cancelled"), "")?;
        for child in self.live_children() {
            child.cancel();
        }
        Ok(())
    }

    /// The run's child processes whose keeper is still alive.
    pub fn live_children(&self) -> impl Iterator<Item = ChildFolder> + use<> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        entries
            .map(|entry| ChildFolder::new(entry.path()))
            .filter(ChildFolder::is_alive)
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.join("cancelled").exists()
    }

    pub fn proposals(&self) -> Vec<Proposal> {
        let left: Option<Vec<Proposal>> =
            untrusted::json(&self.proposals_file(), MAX_SESSION_FILE_BYTES);
        // The session may have written the file itself, and not through its tool.
        let checked = |Proposal { title, body, on }| {
            let title = checked_title(&title, &body).ok()?;
            Some(Proposal { title, body, on })
        };
        left.into_iter()
            .flatten()
            .filter_map(checked)
            .take(MAX_PROPOSALS)
            .collect()
    }

    /// The session's report to the reviewer. The message from before a reminder to journal takes
    /// precedence, since the reply to the reminder is not a report.
    pub fn last_report(&self, attempts: &Attempts) -> Option<String> {
        let before_reminder = untrusted::text(&self.reminded(), MAX_TEXT_BYTES as u64);
        let newest_first = attempts
            .of_author()
            .rev()
            .map(|number| Recap::of(&self.attempt(number)).report);
        before_reminder
            .into_iter()
            .chain(newest_first)
            .find(|report| !report.trim().is_empty())
    }
}
