//! Running a workplace's checks on a revision, and then the trials that [`CheckEvidence`] asks for.

use anyhow::{Context, Result};

use super::evidence::{CheckEvidence, CheckOutcome, looks_flaky};
use super::passes::CachedPass;
use super::runner::CheckRunner;
use super::test_files::{Classifier, Split};
use crate::change::difference;
use crate::git::{Repository, TreeEdits};
use crate::kill_point;
use crate::model::change::{Commit, Event, Part};
use crate::model::check::{CheckResult, Judgement, Trial};
use crate::model::ids::ObjectId;
use crate::model::terms::Check;

/// Text that is a syntax error in every language.
const NONSENSE: &str = "<?php )]} broken for a rehearsal\n";

/// A revision's tree as it would land, and the commit that it starts from.
pub struct Trees {
    pub start: Commit,
    pub result: ObjectId,
}

/// Each list has one item for each check.
pub struct Verified {
    /// The tree that was checked. `None` if the checks ran in place, or could not run at all.
    pub tree: Option<ObjectId>,
    pub results: Vec<CheckResult>,
    pub outcomes: Vec<CheckOutcome>,
}

impl Trees {
    /// Applies the part's diff to its parent commit, since the part's own trees also hold what
    /// `setup` wrote in its worktree, which does not land.
    pub async fn of(checkout: &Repository, part: &Part) -> Result<Self> {
        checkout.restore_payloads(part.payloads.as_ref()).await?;
        let start = part.parent.clone().or(part.base.clone());
        let start = start.context("the task has no base commit")?;
        let merged = checkout.merge(difference(part), &start.tree).await?;
        let result = if merged.is_clean() {
            merged.tree
        } else {
            part.result.clone()
        };
        Ok(Self { start, result })
    }
}

impl Verified {
    /// For checks that could not be run at all.
    pub fn unjudged(checks: &[Check], detail: &str) -> Self {
        let outcome = CheckOutcome::new(Judgement::Unjudged, detail);
        let evidence = checks.iter().map(|_| CheckEvidence::new(outcome.clone()));
        Self::of(None, checks, &evidence.collect::<Vec<_>>())
    }

    /// Sets `revision` on each result. Returns the event that records the passing checks on the change.
    pub fn name_revision(&mut self, revision: &str, checks: &[Check]) -> Option<Event> {
        let mut passed = Vec::new();
        for (check, result) in checks.iter().zip(&mut self.results) {
            result.revision = Some(revision.to_owned());
            passed.extend((result.result == Judgement::Passed).then(|| check.clone()));
        }
        let tree = self.tree.clone().filter(|_| !passed.is_empty())?;
        Some(Event::Passed {
            revision: revision.to_owned(),
            tree,
            checks: passed,
        })
    }

    fn of(tree: Option<&ObjectId>, checks: &[Check], evidence: &[CheckEvidence]) -> Self {
        let pairs = checks.iter().zip(evidence);
        Self {
            tree: tree.cloned(),
            results: pairs
                .map(|(check, evidence)| evidence.conclude(&check.name))
                .collect(),
            outcomes: evidence
                .iter()
                .map(|evidence| evidence.on_the_revision().clone())
                .collect(),
        }
    }
}

impl CheckRunner<'_> {
    /// Runs each check once, on the files as they are.
    pub async fn verify_in_place(&mut self) -> Result<Verified> {
        let evidence = self.run_each().await?;
        Ok(Verified::of(None, &self.context.terms.checks, &evidence))
    }

    /// Runs the checks on the result tree. The only trial is the retry of a failed check.
    pub async fn verify_tree(&mut self, trees: &Trees) -> Result<Verified> {
        let evidence = self.run_on_the_result(trees).await?;
        Ok(Verified::of(
            Some(&trees.result),
            &self.context.terms.checks,
            &evidence,
        ))
    }

    /// Like [`Self::verify_tree`], for a tree on which `setup` has already run.
    pub async fn verify_after_setup(&mut self, trees: &Trees) -> Result<Verified> {
        let first_runs = self.run_each().await?;
        let evidence = self.run_failures_again(first_runs, trees).await?;
        Ok(Verified::of(
            Some(&trees.result),
            &self.context.terms.checks,
            &evidence,
        ))
    }

    /// The names of the checks that still pass when each source file of `base` holds nonsense.
    pub async fn passes_when_broken(
        &mut self,
        checkout: &Repository,
        base: &Commit,
    ) -> Result<Vec<String>> {
        let checks = self.context.terms.checks.clone();
        let subfolder = self.subfolder()?.to_owned();
        let classifiers: Vec<Classifier> = checks
            .iter()
            .map(|check| Classifier::new(check, &subfolder))
            .collect();
        let mut edits = TreeEdits::new();
        let mut broken = None;
        for (path, entry) in checkout.listing(&base.tree).await?.iter() {
            if entry.is_a_plain_file()
                && classifiers
                    .iter()
                    .all(|classifier| classifier.is_a_source(path))
            {
                if broken.is_none() {
                    broken = Some(checkout.entry_with(entry, NONSENSE).await?);
                }
                edits.insert(path.to_vec(), broken.clone());
            }
        }
        let tree = checkout.edited_tree(&base.tree, &edits).await?;
        if edits.is_empty()
            || self
                .set_up(&tree, base, &self.context.logs.check(0))
                .await?
                .is_some()
        {
            return Ok(Vec::new());
        }
        let runs = self.run_each().await?;
        let passed = checks
            .iter()
            .zip(runs)
            .filter(|(_, run)| run.first.has_passed());
        Ok(passed.map(|(check, _)| check.name.clone()).collect())
    }

    /// Runs the checks and their trials. If a check fails and `may_be_repaired` is set, another
    /// revision will follow, so only the failed checks get trials.
    pub async fn verify_revision(
        &mut self,
        checkout: &Repository,
        trees: &Trees,
        may_be_repaired: bool,
    ) -> Result<Verified> {
        let checks = self.context.terms.checks.clone();
        let mut all = self.run_on_the_result(trees).await?;
        let has_failed = |evidence: &CheckEvidence| evidence.on_the_revision().has_failed();
        let is_the_last = !may_be_repaired || !all.iter().any(has_failed);
        for (index, evidence) in all.iter_mut().enumerate() {
            if is_the_last || has_failed(evidence) {
                let tried = self.run_trials(checkout, trees, index, evidence).await;
                if let Err(error) = tried {
                    let failure = CheckOutcome::new(Judgement::Unjudged, format!("{error:#}"));
                    evidence.abandon_trials(failure);
                }
            }
        }
        Ok(Verified::of(Some(&trees.result), &checks, &all))
    }

    /// A check may need what those before it have built, so nothing is cleaned between them.
    async fn run_each(&mut self) -> Result<Vec<CheckEvidence>> {
        let mut all = Vec::new();
        for (index, check) in self.context.terms.checks.clone().iter().enumerate() {
            (self.context.announce)(&format!("the check `{}`", check.name));
            let log = self.context.logs.check(index);
            all.push(CheckEvidence::new(self.check(check, &log).await?));
        }
        Ok(all)
    }

    async fn run_on_the_result(&mut self, trees: &Trees) -> Result<Vec<CheckEvidence>> {
        let checks = self.context.terms.checks.clone();
        let log = self.context.logs.check(0);
        let first_runs = match self.set_up(&trees.result, &trees.start, &log).await? {
            Some(failure) => checks
                .iter()
                .map(|_| CheckEvidence::new(failure.clone()))
                .collect(),
            None => self.run_each().await?,
        };
        kill_point::pass();
        self.run_failures_again(first_runs, trees).await
    }

    async fn run_failures_again(
        &mut self,
        mut all: Vec<CheckEvidence>,
        trees: &Trees,
    ) -> Result<Vec<CheckEvidence>> {
        let checks = self.context.terms.checks.clone();
        for (index, evidence) in all.iter_mut().enumerate() {
            if evidence.next_trial(&checks[index]) == Some(Trial::Again) {
                let again = self
                    .run_again(Trial::Again, &trees.result, trees, index, &evidence.first)
                    .await?;
                evidence.trials.insert(Trial::Again, again);
            }
            // Cache a pass: once this tree has landed, the next tasks start from it.
            self.pass(&trees.result, index)?
                .put(evidence.on_the_revision());
        }
        Ok(all)
    }

    async fn run_trials(
        &mut self,
        checkout: &Repository,
        trees: &Trees,
        index: usize,
        evidence: &mut CheckEvidence,
    ) -> Result<()> {
        let check = &self.context.terms.checks[index].clone();
        let (start, result) = (&trees.start.tree, &trees.result);
        let subfolder = self.subfolder()?.to_owned();
        let classifier = Classifier::new(check, &subfolder);
        let mut split = Split::default();
        if evidence.tests_the_change(check) {
            split = classifier.split(checkout, start, result).await?;
            evidence.changes = Some(std::mem::take(&mut split.changes));
        }
        if evidence.on_the_revision().has_passed() {
            let edits = checkout.edits_between(start, result).await?;
            evidence.touches_the_runner = classifier.may_touch_the_runner(&edits);
        }

        while let Some(trial) = evidence.next_trial(check) {
            let tree = match trial {
                Trial::Again => result.clone(),
                Trial::Before | Trial::BeforeAgain => start.clone(),
                Trial::Proof | Trial::ProofAgain => {
                    checkout.edited_tree(start, &split.new_tests).await?
                }
                Trial::OldTests | Trial::OldTestsAgain => {
                    checkout.edited_tree(result, &split.old_tests).await?
                }
            };
            if let Some(cached) = self.pass(&tree, index)?.get() {
                evidence.trials.insert(trial, cached);
                // Tests may skip themselves because the machine has lost a dependency since the cached
                // pass. So only a fresh run can show that the change has dropped them.
                if !evidence.has_dropped_tests() {
                    continue;
                }
            }
            let outcome = match trial.repeats() {
                Some(repeated) => {
                    let first = &evidence.trials[&repeated];
                    self.run_again(trial, &tree, trees, index, first).await?
                }
                None => self.run_trial(trial, &tree, trees, index).await?,
            };
            evidence.trials.insert(trial, outcome);
        }
        Ok(())
    }

    /// Retries a check whose `first` run on `tree` failed, for as long as it looks flaky. Returns the last run.
    async fn run_again(
        &mut self,
        trial: Trial,
        tree: &ObjectId,
        trees: &Trees,
        index: usize,
        first: &CheckOutcome,
    ) -> Result<CheckOutcome> {
        let mut runs = vec![first.clone()];
        loop {
            let outcome = self.run_trial(trial, tree, trees, index).await?;
            runs.push(outcome.clone());
            if !looks_flaky(&runs) {
                return Ok(outcome);
            }
        }
    }

    async fn run_trial(
        &mut self,
        trial: Trial,
        tree: &ObjectId,
        trees: &Trees,
        index: usize,
    ) -> Result<CheckOutcome> {
        let checks = self.context.terms.checks.clone();
        let log = self.context.logs.trial(index, trial);
        if let Some(failure) = self.set_up(tree, &trees.start, &log).await? {
            return Ok(failure);
        }
        kill_point::pass();
        // The check may need what the earlier checks build. These two trials save that time, since they are
        // repeated whenever they fail.
        if !matches!(trial, Trial::Before | Trial::OldTests) {
            for earlier in &checks[..index] {
                self.check(earlier, &log).await?;
            }
        }
        (self.context.announce)(&format!(
            "the check `{}`, {},",
            checks[index].name,
            trial.worded()
        ));
        let outcome = self.check(&checks[index], &log).await?;
        self.pass(tree, index)?.put(&outcome);
        kill_point::pass();
        Ok(outcome)
    }

    fn pass(&self, tree: &ObjectId, index: usize) -> Result<CachedPass> {
        let terms = &self.context.terms;
        Ok(CachedPass::of(
            &self.context.place()?,
            tree,
            &terms.checks[index],
            terms,
        ))
    }
}
