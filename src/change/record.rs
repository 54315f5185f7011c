//! Bringing a change up to date: with what a run has done, and with what a person has done in its
//! worktree.

use anyhow::{Context, Result};

use super::carry::judge_conflicts;
use super::rounds::{add_round, follow_head};
use super::{Changes, difference, holder};
use crate::checkout::Repository;
use crate::checkout::merge::Difference;
use crate::checkout::snapshot::Snapshot;
use crate::contract::inspection::Comparison;
use crate::model::change::{Change, InWorktree, Part, Pass};
use crate::model::record::{Judgement, Record};
use crate::model::run::Run;
use crate::model::terms::{GitVerb, Terms};
use crate::model::text::clip_marked;
use crate::session::folder::RunFolder;

const MAX_SUMMARY_BYTES: usize = 16 << 10;
/// So that a change's row stays small.
const MAX_LEFT_OUT: usize = 100;

fn may_commit(terms: &Terms) -> bool {
    terms.guard.allow_git.contains(&GitVerb::Commit)
}

impl Changes<'_> {
    /// Adds what `run` has done to the `change` that it began with. `record` has its checks.
    pub async fn add_run(
        &self,
        change: &mut Change,
        run: &Run,
        record: &Record,
        comparisons: &[&Comparison],
    ) -> Result<()> {
        for comparison in comparisons {
            let position = self.part_for(change, run, comparison)?;
            self.bring_here(&comparison.repository, change, &change.parts[position])
                .await?;
            let part = &mut change.parts[position];
            let Comparison {
                repository,
                start,
                end,
                ..
            } = comparison;
            let round = Difference {
                from: &start.tree,
                to: &end.tree,
            };
            add_round(repository, part, round).await?;
            follow_head(repository, part, end, may_commit(&run.plan.terms)).await?;
            part.mixed.extend(start.mixed.iter().cloned());
            note_left_out(part, start, end);
            if comparison.is_own {
                note_passes(part, run, record, end);
            }
            if !part.is_in_place {
                part.worktree = Some(self.seen(repository, end));
            }
            settle(repository, &change.id, part).await?;
        }

        let folder = RunFolder::of(&self.config.state, &run.id);
        let summary = folder.account().map(|account| account.summary);
        let summary = summary.or_else(|| folder.last_report(&run.attempts));
        if let Some(summary) = summary {
            change.summary = clip_marked(summary.trim(), MAX_SUMMARY_BYTES);
        }
        change.run = Some(run.id.clone());
        change.worker = self.store.worker().map(str::to_owned);
        Ok(())
    }

    /// The position of the part that `comparison` adds to. It is made if there is none.
    fn part_for(&self, change: &mut Change, run: &Run, comparison: &Comparison) -> Result<usize> {
        let is_in_place = !comparison.is_own || run.record.worktree.is_none();
        let folder = if comparison.is_own {
            &run.workplace
        } else {
            comparison.repository.top()
        };
        let top = self.config.repository_of(folder);
        let top =
            top.with_context(|| format!("{} is no longer a git checkout", folder.display()))?;

        let position = self.position_in(change, &top).unwrap_or(change.parts.len());
        let start = &comparison.start;
        let origin = self.origin(&top, folder, comparison.is_own);
        let blank = Part::new(
            origin,
            start.branch.clone(),
            start.commit(),
            start.tree.clone(),
        );
        match change.parts.get_mut(position) {
            None => change.parts.push(blank),
            // It has nothing to carry over, and may date from another branch.
            Some(part) if is_in_place && part.is_empty() => *part = blank,
            Some(_) => {}
        }
        let part = &mut change.parts[position];
        part.is_in_place = is_in_place;
        if is_in_place {
            part.worktree = None;
            part.lies_in.insert(self.config.checkout_key(&top));
        }
        Ok(position)
    }

    pub fn seen(&self, worktree: &Repository, now: &Snapshot) -> InWorktree {
        InWorktree {
            checkout: self.config.checkout_key(worktree.top()),
            tree: now.tree.clone(),
            head: now.head.clone(),
        }
    }

    /// Notes the change's worktree as it is now, so that what the checks have left there is never
    /// taken for a person's work.
    pub async fn pass_over_worktree(&self, change: &mut Change) -> Result<()> {
        let Some((repository, _, now)) = self.look_at_worktree(change).await? else {
            return Ok(());
        };
        for part in change.parts.iter_mut().filter(|part| part.origin.is_own) {
            part.worktree = Some(self.seen(&repository, &now));
            repository.keep(&holder(&change.id), &part.trees()).await?;
        }
        Ok(())
    }

    /// Adds what a person has done in its worktree since the worker left that, and stores it. No
    /// run may be under way there.
    pub async fn take_in_worktree(&self, change: &mut Change) -> Result<()> {
        if change.resolution.is_some() || change.work().any(|part| part.landing.is_some()) {
            return Ok(());
        }
        let Some((repository, start, now)) = self.look_at_worktree(change).await? else {
            return Ok(());
        };
        let mut next = change.clone();
        for part in next.parts.iter_mut().filter(|part| part.origin.is_own) {
            let seen = self.seen(&repository, &now);
            let Some(before) = part.worktree.replace(seen.clone()) else {
                continue;
            };
            if before.tree != seen.tree {
                let edits = Difference {
                    from: &before.tree,
                    to: &seen.tree,
                };
                add_round(&repository, part, edits).await?;
            }
            if before != seen {
                let terms = self.terms_of(part);
                follow_head(&repository, part, &now, may_commit(terms)).await?;
            }
            // A conflict may have been resolved by staging alone.
            if before != seen || part.unmerged.is_some() {
                settle(&repository, &next.id, part).await?;
            }
            note_left_out(part, &start, &now);
        }
        if next != *change {
            self.save(&mut next).await?;
            *change = next;
        }
        Ok(())
    }

    /// The worktree's repository, its start, and its files as they are.
    async fn look_at_worktree(
        &self,
        change: &Change,
    ) -> Result<Option<(Repository, Snapshot, Snapshot)>> {
        let Some(worktree) = self.worktree_of(change) else {
            return Ok(None);
        };
        let repository = self.open(&worktree.path).await?;
        let mut start = worktree.start(&repository).await?;
        if let Some(seen) = self.tree_of_worktree(change) {
            start.keep_reading(
                repository
                    .edits_between(&start.tree, seen)
                    .await?
                    .into_keys(),
            );
        }
        let now = Snapshot::take(&repository, Some(&start)).await?;
        Ok(Some((repository, start, now)))
    }
}

fn note_left_out(part: &mut Part, start: &Snapshot, end: &Snapshot) {
    let room = MAX_LEFT_OUT.saturating_sub(part.left_out.len());
    part.left_out
        .extend(start.changed_and_left_out(end).into_iter().take(room));
}

fn note_passes(part: &mut Part, run: &Run, record: &Record, end: &Snapshot) {
    let judged = run.plan.terms.checks.iter().zip(&record.checks);
    let passed = judged.filter(|(_, judged)| judged.result == Judgement::Passed);
    let checks = passed.map(|(check, _)| check.clone()).collect();
    part.passes = vec![Pass {
        tree: end.tree.clone(),
        checks,
    }];
    // The checks may have passed because of what no tree holds.
    if !part.left_out.is_empty() {
        part.passes.clear();
    }
}

/// Works out what follows from a part's new trees, and has the archive keep them.
pub(super) async fn settle(
    repository: &Repository,
    change_id: &str,
    part: &mut Part,
) -> Result<()> {
    part.sharing = None;
    judge_conflicts(repository, part).await?;
    let mut payloads = part.payloads.take();
    for tree in part
        .commits
        .iter()
        .map(|commit| &commit.tree)
        .chain([&part.result])
    {
        let edits = Difference {
            from: &part.start,
            to: tree,
        };
        payloads = repository.add_payloads(payloads, edits).await?;
    }
    part.payloads = payloads;
    let kept = async {
        // A later round makes such a part anew, so that none of its trees is ever read.
        if part.is_in_place && part.is_empty() {
            return Ok(());
        }
        repository.keep(&holder(change_id), &part.trees()).await
    };
    let (stat, ()) = tokio::try_join!(repository.stat(difference(part)), kept)?;
    part.stat = stat;
    Ok(())
}
