//! Whether changes merge onto the current tips of their branches.
//!
//! Each part is merged on top of the changes that must land before it. All trial merges advance
//! together, one step at a time, so that a long list needs few git calls.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Changes, unlanded};
use crate::git::merge::{Difference, Merge, Merged};
use crate::git::{Repository, lossy};
use crate::model::change::{Change, Commit, Outlook, Part};
use crate::model::ids::ObjectId;
use crate::model::stack::{StackHistory, Upper};

/// A trial merge of one part onto its branch.
struct TrialMerge {
    top: PathBuf,
    /// The branch's tree, with the diffs that have been applied so far.
    tree: ObjectId,
    /// The diffs still to apply, each as a pair of trees. The part's own diff is the last.
    differences: VecDeque<(ObjectId, ObjectId)>,
    conflicts: Vec<String>,
}

impl TrialMerge {
    fn next_merge(&self) -> Option<Merge<'_>> {
        let (from, to) = self
            .differences
            .front()
            .filter(|_| self.conflicts.is_empty())?;
        Some((Difference { from, to }, &self.tree))
    }
}

/// Data that is read once and shared by all trial merges.
#[derive(Default)]
struct OutlookCache {
    branches: HashMap<PathBuf, BTreeMap<String, Commit>>,
    history: StackHistory,
}

impl Changes<'_> {
    /// The outlook of each of `changes`, in the same order.
    pub async fn outlooks(&self, changes: &[&Change]) -> Vec<Outlook> {
        let mut known = OutlookCache::default();
        let mut outlooks = self.try_each(changes, &[], &mut known).await;

        // A task in place implicitly builds on the tasks that ran in that checkout before it.
        let is_in_place = |change: &Change| change.work().any(|part| part.is_in_place);
        let doubtful: Vec<usize> = (0..changes.len())
            .filter(|&at| is_in_place(changes[at]) && matches!(outlooks[at], Outlook::Conflicts(_)))
            .collect();
        if doubtful.is_empty() {
            return outlooks;
        }
        let waiting = self
            .store()
            .undecided_changes(&self.org.name, Timestamp::now())
            .await;
        let mut waiting = waiting.unwrap_or_default();
        waiting.retain(is_in_place);
        waiting.sort_by_key(|change| change.began_at());
        let again: Vec<&Change> = doubtful.iter().map(|&at| changes[at]).collect();
        for (at, outlook) in doubtful
            .into_iter()
            .zip(self.try_each(&again, &waiting, &mut known).await)
        {
            if outlook == Outlook::Merges {
                outlooks[at] = outlook;
            }
        }
        outlooks
    }

    /// Trial-merges each change, assuming that the `neighbours` which began before it also land before it.
    async fn try_each(
        &self,
        changes: &[&Change],
        neighbours: &[Change],
        known: &mut OutlookCache,
    ) -> Vec<Outlook> {
        let mut outlooks = vec![Outlook::Merges; changes.len()];
        let mut owners = Vec::new();
        let mut trials = Vec::new();
        for (at, change) in changes.iter().enumerate() {
            let conflicts_left = change.conflicts();
            if !conflicts_left.is_empty() {
                outlooks[at] = Outlook::Conflicts(conflicts_left);
                continue;
            }
            for part in change.work() {
                match self.trial(change, part, neighbours, known).await {
                    Ok(trial) => {
                        owners.push(at);
                        trials.push(trial);
                    }
                    Err(error) => outlooks[at] = Outlook::Unknown(format!("{error:#}")),
                }
            }
        }

        let mut failures = HashMap::new();
        for top in known.branches.keys() {
            let mut of_repository: Vec<&mut TrialMerge> = trials
                .iter_mut()
                .filter(|trial| trial.top == *top)
                .collect();
            let finished = async { finish(&self.open(top).await?, &mut of_repository).await };
            if let Err(error) = finished.await {
                failures.insert(top, format!("{error:#}"));
            }
        }
        for (at, trial) in owners.into_iter().zip(trials) {
            if !trial.conflicts.is_empty() {
                outlooks[at] = Outlook::Conflicts(trial.conflicts);
            } else if let Some(failure) = failures.get(&trial.top) {
                outlooks[at] = Outlook::Unknown(failure.clone());
            }
        }
        outlooks
    }

    async fn trial(
        &self,
        change: &Change,
        part: &Part,
        neighbours: &[Change],
        known: &mut OutlookCache,
    ) -> Result<TrialMerge> {
        let repository = self.repository_of(change, part).await?;
        let top = repository.top().to_owned();
        if !known.branches.contains_key(&top) {
            known
                .branches
                .insert(top.clone(), repository.branches().await?);
        }
        if let Some(pull) = change.open_pull_request_in(&part.origin) {
            let branches = self.branches_of(&repository, pull).await?;
            let Merged { tree, conflicts } = branches
                .update(&repository, part, &pull.sent, false)
                .await?
                .result;
            return Ok(TrialMerge {
                top,
                tree,
                differences: VecDeque::new(),
                conflicts: conflicts.iter().map(|path| lossy(path)).collect(),
            });
        }
        let branch = part.branch.as_ref().context("it started from no branch")?;
        let local = known.branches[&top].get(branch);
        let below = self
            .store()
            .below(Upper::Change(change), &mut known.history)
            .await?;
        let remote = self
            .remote_start(&repository, &below, local.map(|tip| &tip.id))
            .await?;
        let tip = remote.as_ref().map(|(_, tip)| tip).or(local);
        let tip = tip.with_context(|| format!("there is no branch {branch}"))?;
        let in_tip: Vec<&Change> = self
            .pull_requests_among(&repository, &below)
            .map(|(lower, _)| lower)
            .collect();

        let mut sequence: Vec<&Change> = neighbours
            .iter()
            .filter(|other| other.began_at() < change.began_at())
            .collect();
        for lower in below.iter().chain([change]) {
            if sequence.iter().all(|other| other.id() != lower.id()) {
                sequence.push(lower);
            }
        }

        let mut differences = VecDeque::new();
        for member in sequence {
            let Some(part) = self.work_in(member.parts(), &top) else {
                continue;
            };
            let is_on_the_branch = member
                .landing_of(part)
                .is_some_and(|landing| landing.branch == *branch);
            if member.is_pruned()
                || in_tip.contains(&member)
                || (member.is_accepted() && is_on_the_branch)
            {
                continue;
            }
            self.repository_of(member, part).await?;
            let Difference { from, to } = unlanded(&repository, part, &tip.id).await?.difference;
            differences.push_back((from.clone(), to.clone()));
        }
        Ok(TrialMerge {
            top,
            tree: tip.tree.clone(),
            differences,
            conflicts: Vec::new(),
        })
    }
}

/// Runs each trial merge to its end, or to its first conflict.
async fn finish(repository: &Repository, trials: &mut [&mut TrialMerge]) -> Result<()> {
    loop {
        // The trials of one stack begin with the same merges.
        let mut merges: Vec<Merge> = Vec::new();
        let mut wanted = Vec::new();
        for (at, trial) in trials.iter().enumerate() {
            let Some(merge) = trial.next_merge() else {
                continue;
            };
            let position = merges.iter().position(|other| *other == merge);
            wanted.push((at, position.unwrap_or(merges.len())));
            merges.extend(position.is_none().then_some(merge));
        }
        if merges.is_empty() {
            return Ok(());
        }

        let outcomes = repository
            .with_directory_rename_conflicts()
            .merge_each(&merges)
            .await?;
        for (at, position) in wanted {
            let trial = &mut trials[at];
            trial.differences.pop_front();
            trial.tree = outcomes[position].tree.clone();
            trial.conflicts = outcomes[position]
                .conflicts
                .iter()
                .map(|path| lossy(path))
                .collect();
        }
    }
}
