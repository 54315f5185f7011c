//! Distinguishing the refs that a run has moved from those that the repository's owner has moved meanwhile.
//!
//! A run's git gets extra config, for the run's repositories only. That config turns on reflogs for
//! tags too, and puts the run's name in each reflog entry.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::snapshot::{Snapshot, differing};
use super::{Git, Repository};
use crate::files::untrusted;
use crate::model::terms::GitVerb;
use crate::model::text::shell_word;

const MAX_LOG_BYTES: u64 = 256 << 20;

/// The config for a run's git. `signature` is the name in reflog entries, and also the committer of any commit.
pub fn marking_config(signature: Option<&str>) -> String {
    let committer = signature.map(|name| format!("[committer]\nname = {name}\n"));
    format!(
        "[core]\nlogAllRefUpdates = always\n{}",
        committer.unwrap_or_default()
    )
}

/// How to tell whether the run moved a ref.
pub enum Attribution<'a> {
    /// There is no way to tell, so every move counts as the run's.
    None,
    /// By the reflog entries that [`marking_config`] causes, with this signature.
    Marked(Option<&'a str>),
}

/// A deleted tag or stash entry, or a deleted branch whose commits no other ref contains.
pub struct LostRef {
    pub name: String,
    /// The command that brings it back.
    pub remedy: String,
}

impl Git {
    /// The `includeIf` keys that match this repository and its worktrees, and no other.
    pub async fn include_keys(&self) -> Result<[String; 2]> {
        let mut folder = self.top.join(".git");
        if !folder.is_dir() {
            folder = self
                .call("rev-parse --path-format=absolute --git-common-dir")
                .text()
                .await?
                .into();
        }
        let mut pattern = String::new();
        for c in folder.to_string_lossy().chars() {
            if "*?[\\".contains(c) {
                pattern.push('\\');
            }
            pattern.push(c);
        }
        Ok(["", "/"].map(|ending| format!("includeIf.gitdir:{pattern}{ending}.path")))
    }
}

impl Repository {
    fn reflog_path(&self, name: &str) -> PathBuf {
        self.common_folder.join("logs").join(name)
    }

    pub fn stash_log(&self) -> PathBuf {
        self.reflog_path("refs/stash")
    }

    pub(super) fn stashes(&self) -> Vec<String> {
        // Each line is `OLD NEW WHO`.
        let entries = read_text(&self.stash_log());
        entries
            .lines()
            .filter_map(|line| Some(line.split(' ').nth(1)?.to_owned()))
            .collect()
    }

    /// The refs that the run has made or moved in a way that is not `allowed`.
    pub async fn forbidden_ref_moves(
        &self,
        start: &Snapshot,
        end: &Snapshot,
        allowed: &[GitVerb],
        attribution: &Attribution<'_>,
    ) -> Result<Vec<String>> {
        let mut crossed = Vec::new();
        for name in differing(&start.refs, &end.refs) {
            let Some(object) = end.refs.get(name) else {
                continue;
            };
            let verb = match name.split('/').nth(1) {
                Some("tags") => GitVerb::Tag,
                Some("remotes") if self.git.was_pushed_to(name).await? => GitVerb::Push,
                // A fetch moves these too, and fetching is always allowed.
                Some("remotes" | "prefetch") => continue,
                // The stash has only lost its newest entry.
                Some("stash") if start.stashes.contains(object) => continue,
                _ => GitVerb::Commit,
            };
            // A commit on the run's own branch shows up in its diff, no matter who made it.
            let is_checked_out = name == "HEAD"
                || end
                    .branch
                    .as_ref()
                    .is_some_and(|branch| *name == format!("refs/heads/{branch}"));
            if !allowed.contains(&verb)
                && (is_checked_out || self.is_by_the_run(name, object, verb, attribution))
            {
                crossed.push(name.clone());
            }
        }
        Ok(crossed)
    }

    fn is_by_the_run(
        &self,
        name: &str,
        object: &str,
        verb: GitVerb,
        attribution: &Attribution<'_>,
    ) -> bool {
        let has_no_log_files = self.common_folder.join("reftable").exists();
        match attribution {
            _ if has_no_log_files => true,
            Attribution::None => true,
            Attribution::Marked(_) if verb == GitVerb::Tag => {
                read_text(&self.reflog_path(name)).contains(object)
            }
            Attribution::Marked(None) => true,
            Attribution::Marked(Some(signature)) => {
                read_text(&self.reflog_path(name)).contains(signature)
            }
        }
    }

    /// The refs deleted between `start` and `end`. A reflog is deleted with its ref, so who did it is unknown.
    pub async fn lost_refs(&self, start: &Snapshot, end: &Snapshot) -> Result<Vec<LostRef>> {
        let mut lost = Vec::new();
        for id in start.stashes.iter().filter(|id| !end.stashes.contains(id)) {
            lost.push(LostRef {
                name: "an entry of the stash".to_owned(),
                remedy: format!("git stash store {id}"),
            });
        }
        for (name, id) in start
            .refs
            .iter()
            .filter(|(name, _)| !end.refs.contains_key(*name))
        {
            let is_a_tag = name.starts_with("refs/tags/");
            let is_a_last_branch = name.starts_with("refs/heads/") && {
                let holders = self
                    .git
                    .call(&format!("for-each-ref --count=1 --contains {id}"));
                holders.reply().await?.stdout.is_empty()
            };
            if is_a_tag || is_a_last_branch {
                let remedy = format!("git update-ref {} {id}", shell_word(name));
                lost.push(LostRef {
                    name: name.clone(),
                    remedy,
                });
            }
        }
        Ok(lost)
    }
}

/// Empty if there is no such file.
fn read_text(path: &Path) -> String {
    untrusted::text(path, MAX_LOG_BYTES).unwrap_or_default()
}
