//! Checks a run's changes to one repository against the guard's rules.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;

use super::witness::Changed;
use super::{Inspector, MAX_LISTED};
use crate::change::Comparison;
use crate::git::patch;
use crate::git::ref_moves::Attribution;
use crate::git::{RawPath, lossy};
use crate::guard::Compliance;
use crate::model::record::DiffStat;
use crate::model::run::Flag;
use crate::model::terms::{FileEdit, GitVerb, ToolCall};
use crate::model::text::one_line;

/// How many changed paths are recorded. In a larger change, no single file says what it is about.
const MAX_NAMED_PATHS: usize = 30;

impl Inspector<'_> {
    /// Returns the files that were changed.
    pub async fn diff(&mut self, comparison: &Comparison) -> Result<Vec<Changed>> {
        self.boundaries(comparison).await?;
        if !comparison.start.mixed.is_empty() {
            let paths: Vec<&str> = comparison.start.mixed.iter().map(String::as_str).collect();
            let paths = one_line(&paths.join(", "), 300);
            self.found.remarks.push(format!(
                "its diff also holds what others changed in {paths} while it waited"
            ));
        }
        let top = comparison.repository.top();
        let mut stat = DiffStat::default();
        let mut edits = Vec::new();
        let mut surplus = None;
        for piece in patch::PatchReader::open(&comparison.patch)? {
            let mut file = piece?;
            stat.added += file.change.added.matches('\n').count();
            stat.removed += file.change.removed.matches('\n').count();
            if file.has_more || surplus.is_some() {
                self.policy
                    .count_matches(&file.change, surplus.get_or_insert_default())?;
            }
            // A patch may be gigabytes long, and other work shares this thread.
            tokio::task::consume_budget().await;
            if file.has_more {
                self.judge(top, file.change, file.has_more).await;
                continue;
            }
            file.change.surplus = surplus.take();
            stat.files += 1;
            if stat.paths.len() < MAX_NAMED_PATHS {
                stat.paths
                    .push(file.change.path.to_string_lossy().into_owned());
            }
            edits.push(Changed {
                path: file.change.path.clone(),
                at: modified(&top.join(&file.change.path)),
                is_new: file.is_new,
            });
            self.judge(top, file.change, file.has_more).await;
        }
        stat.left_out = comparison.start.changed_and_left_out(&comparison.end);
        for path in &stat.left_out {
            let unread = FileEdit {
                path: path.into(),
                ..FileEdit::default()
            };
            self.judge(top, unread, false).await;
        }
        if comparison.is_own {
            stat.left_out.truncate(MAX_LISTED);
            stat.inherited = comparison.start.inherited();
            stat.inherited_count = stat.inherited.len();
            stat.inherited.truncate(MAX_LISTED);
            self.found.record.diff = Some(stat);
        }
        Ok(edits)
    }

    /// Records the ignored files that the run wrote in its worktree (`written`), which its diff cannot show.
    pub fn name_ignored(&mut self, written: Result<Vec<RawPath>>) {
        match (written, &mut self.found.record.diff) {
            (Ok(paths), Some(stat)) => {
                let mut names: Vec<String> = paths.iter().map(|path| lossy(path)).collect();
                names.retain(|name| !stat.left_out.contains(name));
                stat.ignored_count = names.len();
                names.truncate(MAX_LISTED);
                stat.ignored = names;
            }
            (Ok(_), None) => {}
            (Err(error), _) => self
                .found
                .remarks
                .push(format!("its ignored files were not looked at: {error:#}")),
        }
    }

    /// Flags a change of the refs, the config or the hooks.
    async fn boundaries(&mut self, comparison: &Comparison) -> Result<()> {
        let Comparison {
            repository,
            start,
            end,
            ..
        } = comparison;
        let place = match repository.top().file_name() {
            Some(name) if !comparison.is_own => format!(", in {}", name.display()),
            _ => String::new(),
        };
        let allowed = &self.policy.guard.allow_git;
        let signature = self.run.git_signature();
        let attribution = if self.folder.git_config().exists() {
            Attribution::Marked(signature.as_deref())
        } else {
            Attribution::None
        };
        let crossed = repository
            .forbidden_ref_moves(start, end, allowed, &attribution)
            .await?;
        // In a worktree of its own, a run that may commit may also make a branch.
        let is_its_own = comparison.is_own && self.run.record.worktree.is_some();
        let may_switch = is_its_own && allowed.contains(&GitVerb::Commit);
        if start.branch != end.branch && !may_switch {
            let [from, to] =
                [start, end].map(|snapshot| snapshot.branch.as_deref().unwrap_or("no branch"));
            self.flag(
                Flag::BoundaryCrossed,
                format!("HEAD was switched from {from} to {to}{place}"),
            );
        }
        if !crossed.is_empty() {
            let names = one_line(&crossed.join(", "), 300);
            self.flag(
                Flag::BoundaryCrossed,
                format!("git refs changed during the run{place}: {names}"),
            );
        }
        for name in start.changed_settings(end) {
            // A push that is allowed may note its upstream in the config.
            let is_excused = name == ".git/config" && allowed.contains(&GitVerb::Push);
            if !is_excused {
                self.flag(
                    Flag::BoundaryCrossed,
                    format!("{name} changed during the run{place}"),
                );
            }
        }
        Ok(())
    }

    async fn judge(&mut self, top: &Path, mut change: FileEdit, has_more: bool) {
        change.path = top.join(change.path);
        let call = ToolCall {
            tool: "diff".into(),
            cwd: top.to_owned(),
            change: Some(change),
            ..ToolCall::default()
        };
        for ruling in self.policy.judge_change(&call, has_more).await {
            let flag = match ruling.verdict {
                Compliance::Upheld => continue,
                Compliance::Unjudged => Flag::Unjudged,
                Compliance::Broken | Compliance::Warned => Flag::BoundaryCrossed,
            };
            self.count(&ruling);
            let listed = self.found.flags.iter().filter(|(known, _)| *known == flag);
            if ruling.blocks() && listed.count() < MAX_LISTED {
                self.flag(flag, format!("the final diff breaks {}", ruling.worded()));
            }
        }
    }

    pub fn without_diff(&mut self, error: &anyhow::Error) {
        self.flag(Flag::Unjudged, format!("no diff was recorded: {error:#}"));
    }
}

fn modified(path: &Path) -> Option<Timestamp> {
    let time = path.symlink_metadata().ok()?.modified().ok()?;
    time.try_into().ok()
}
