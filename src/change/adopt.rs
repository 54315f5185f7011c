//! The change of a task whose runs were made in store format 1, which recorded none.
//!
//! Each of those runs left a snapshot of its start and a patch. They are added up in their order.

use anyhow::{Context, Result};

use super::Changes;
use crate::checkout::snapshot::Snapshot;
use crate::contract::inspection::Comparison;
use crate::model::change::{Change, Part};
use crate::model::run::Run;
use crate::session::folder::RunFolder;

impl Changes<'_> {
    /// `None` if no session of the task has ended.
    pub(super) async fn adopt(&self, task: &str, claim_key: &str) -> Result<Option<Change>> {
        let mut runs = self.store.sessions_of(task, claim_key, u32::MAX).await?;
        runs.retain(|run| run.attempts.count > 0 && run.attempts.inspected);
        runs.reverse();
        let Some(first) = runs.first() else {
            return Ok(None);
        };

        let mut change = Change {
            began_at: first.started_at,
            ..self.blank(task, claim_key)
        };
        // Those of a task that was once Done may have been pruned, along with its worktree.
        let is_gone = |run: &Run| {
            self.store.elsewhere(run).is_none()
                && !RunFolder::of(&self.config.state, &run.id).path().exists()
        };
        let earlier = &runs[..runs.len() - 1];
        let first_kept = earlier.iter().rposition(is_gone).map_or(0, |gone| gone + 1);
        for run in &runs[first_kept..] {
            let failure = || format!("cannot read what run {} did", run.short_id());
            self.replay(&mut change, run).await.with_context(failure)?;
        }
        if runs
            .last()
            .is_some_and(|last| !last.record.checks.is_empty())
        {
            // If the worktree cannot be read now, nothing is ever taken in from it either.
            self.pass_over_worktree(&mut change).await.ok();
        }
        self.save(&mut change).await?;
        Ok(Some(change))
    }

    async fn replay(&self, change: &mut Change, run: &Run) -> Result<()> {
        let folder = RunFolder::of(&self.config.state, &run.id);
        let Some(diff) = &run.record.diff else {
            return self.add_run(change, run, &run.record, &[]).await;
        };
        self.store.require_files(run)?;
        let top = self.config.repository_of(&run.workplace);
        let top = top.with_context(|| format!("{} is no git checkout", run.workplace.display()))?;
        let repository = self.open(&top).await?;

        let start = Snapshot::open(&repository, &folder.snapshot(0)).await?;
        let start = start.context("its files are no longer kept")?;
        let mut end = start.clone();
        end.tree = repository.patched(&start.tree, &folder.patch()).await?;
        let comparison = Comparison {
            repository,
            is_own: true,
            start,
            end,
            patch: folder.patch(),
        };
        self.add_run(change, run, &run.record, &[&comparison])
            .await?;
        if !diff.left_out.is_empty() {
            for part in change.parts.iter_mut().filter(|part| part.origin.is_own) {
                part.left_out.extend(diff.left_out.iter().cloned());
                // The checks may have passed because of what no tree holds.
                part.passes.clear();
            }
        }
        self.complete_old_part(change, &comparison.start).await
    }

    /// Adds to the task's own part what a snapshot in format 1 does not say.
    pub async fn complete_old_part(&self, change: &mut Change, start: &Snapshot) -> Result<()> {
        let Some(part) = change.parts.iter_mut().find(|part| part.origin.is_own) else {
            return Ok(());
        };
        let top = self.top_of(part)?;
        if part.branch.is_none() {
            let current = self.open(&top).await?.current_branch().await?;
            part.branch = branch_at_base(part, start, current);
        }
        if let Some(seen) = &mut part.worktree
            && let Some(worktree) = self.worktree(&change.task, &top)
        {
            seen.checkout = self.config.checkout_key(&worktree.path);
        }
        Ok(())
    }
}

/// The branch that was at the part's base: the `current` one if it was, or else the only one.
fn branch_at_base(part: &Part, start: &Snapshot, current: Option<String>) -> Option<String> {
    let base = part.base.as_ref().map(|base| base.id.to_string());
    let at_base = start
        .refs
        .iter()
        .filter(|(_, id)| Some(*id) == base.as_ref());
    let names: Vec<&str> = at_base
        .filter_map(|(name, _)| name.strip_prefix("refs/heads/"))
        .collect();
    match names[..] {
        [only] => Some(only.to_owned()),
        _ => current,
    }
}
