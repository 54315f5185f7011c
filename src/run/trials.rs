//! Running a task's checks on other trees than its result, each in a scratch worktree of its own.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::context::{GIT_GRACE, RunContext};
use super::setup::Setup;
use super::{sandbox, workplace};
use crate::change::{Changes, Pool};
use crate::checkout::sandbox::Room;
use crate::checkout::scratch::Scratch;
use crate::checkout::{Repository, lossy};
use crate::contract::checks;
use crate::kill_point;
use crate::model::change::{Change, Part};
use crate::model::object_id::ObjectId;
use crate::model::record::{CheckResult, Judgement, Proof};
use crate::model::run::Run;
use crate::model::terms::Check;
use crate::model::text::{one_line, some_of};
use crate::model::trial::{KnownStarts, TestFiles, Touched, Trial, Tried};
use crate::process::environment::Environment;

/// Of the rewritten test files, so that a run's row stays small.
const MAX_NAMED_FILES: usize = 20;

/// Adds what the trials show to `results`, of which there is one for each of the run's checks.
/// A trial that cannot be made only says why.
pub async fn add_to(
    results: &mut [CheckResult],
    context: &RunContext<'_>,
    run: &Run,
    change: &Change,
) -> Result<()> {
    let Some(part) = change.own_part().filter(|part| !part.is_in_place) else {
        return Ok(());
    };
    let has_failed = |result: &CheckResult| result.result == Judgement::Failed;
    // The result is then not the last one, and so is not worth a proof.
    let is_to_be_repaired = run.may_be_repaired() && results.iter().any(has_failed);
    let trials = Trials {
        context,
        run,
        part,
        changes: context.changes()?,
    };
    for (index, (check, result)) in run.plan.terms.checks.iter().zip(results).enumerate() {
        match result.result {
            Judgement::Failed => trials.try_the_start(index, check, result).await,
            Judgement::Passed if !check.tests.is_empty() && !is_to_be_repaired => {
                if let Err(error) = trials.try_the_tests(index, check, result).await {
                    result.trials.push(one_line(
                        &format!("its tests could not be tried: {error:#}"),
                        400,
                    ));
                }
            }
            Judgement::Passed | Judgement::Unjudged => {}
        }
    }
    Ok(())
}

struct Trials<'a> {
    context: &'a RunContext<'a>,
    run: &'a Run,
    part: &'a Part,
    changes: Changes<'a>,
}

impl Trials<'_> {
    fn memo_of_starts(&self, check: &Check) -> String {
        let name = format!("starts {} {}", self.run.workplace.display(), check.name);
        self.context.store.own(&name)
    }

    async fn known_starts(&self, check: &Check) -> KnownStarts {
        let memo = self.memo_of_starts(check);
        let known: KnownStarts = self.context.store.memo(&memo).await.unwrap_or_default();
        known.under(check, &self.run.plan.terms)
    }

    async fn try_the_start(&self, index: usize, check: &Check, result: &mut CheckResult) {
        let start = &self.part.start;
        let mut known = self.known_starts(check).await;
        let tried = match known.get(start) {
            Some(tried) => tried.clone(),
            None => {
                let tried = self.run_on(start, index, Trial::Before).await;
                known.add(start, &tried);
                let memo = self.memo_of_starts(check);
                self.context.store.keep_memo(&memo, &known).await;
                tried
            }
        };
        result.failed_before = match tried.result {
            Judgement::Failed => Some(true),
            Judgement::Passed => Some(false),
            Judgement::Unjudged => None,
        };
        note(result, Trial::Before, &tried);
    }

    async fn try_the_tests(
        &self,
        index: usize,
        check: &Check,
        result: &mut CheckResult,
    ) -> Result<()> {
        let Part {
            start,
            result: end,
            left_out,
            ..
        } = self.part;
        let checkout = self.checkout().await?;
        let touched = touched(&checkout, start, end).await?;
        let Some(tests) = TestFiles::among(&touched, check, &self.subfolder(&checkout)?) else {
            return Ok(());
        };
        if !left_out.is_empty() {
            bail!(
                "no tree holds {}, which the change has too",
                some_of(left_out)
            );
        }

        if tests.has_a_written_one() {
            let tree = checkout.with_paths_from(start, end, &tests.all()).await?;
            let tried = self.run_on(&tree, index, Trial::Proof).await;
            result.proof = match tried.result {
                Judgement::Failed => Some(Proof::Proven),
                Judgement::Passed => Some(Proof::Vacuous),
                Judgement::Unjudged => None,
            };
            note(result, Trial::Proof, &tried);
            // Where the check fails anyway, its failing with the new tests says little.
            let known = self.known_starts(check).await;
            if let Some(before) = known
                .get(start)
                .filter(|before| before.result == Judgement::Failed)
            {
                result.failed_before = Some(true);
                note(result, Trial::Before, before);
            }
        }
        let old = tests.old();
        if !old.is_empty() {
            // The added ones go too, since they may rest on what the change adds to the old ones.
            let tree = checkout.with_paths_from(end, start, &tests.all()).await?;
            let tried = self.run_on(&tree, index, Trial::OldTests).await;
            if tried.result == Judgement::Failed {
                let names = old.iter().take(MAX_NAMED_FILES);
                result.rewritten = names.map(|path| one_line(&lossy(path), 200)).collect();
            }
            note(result, Trial::OldTests, &tried);
        }
        Ok(())
    }

    async fn checkout(&self) -> Result<Repository> {
        self.changes.open(&self.changes.top_of(self.part)?).await
    }

    /// The workplace, from its repository's top.
    fn subfolder(&self, checkout: &Repository) -> Result<PathBuf> {
        Ok(self.run.workplace.strip_prefix(checkout.top())?.to_owned())
    }

    async fn run_on(&self, tree: &ObjectId, index: usize, trial: Trial) -> Tried {
        let tried = self.run_and_clean_up(tree, index, trial).await;
        tried.unwrap_or_else(|error| Tried::unjudged(format!("{error:#}")))
    }

    /// Each tree gets a new worktree, so that nothing but the caches is left of the last one.
    async fn run_and_clean_up(&self, tree: &ObjectId, index: usize, trial: Trial) -> Result<Tried> {
        ensure!(!self.context.is_cancelled(), "it was cancelled");
        let tried = self.run_in_a_new_worktree(tree, index, trial).await;
        kill_point::pass();
        let config = self.context.config;
        let (state, environment) = (&config.state, Environment::new(config));
        let parent = self.context.parent.with_grace(GIT_GRACE);
        // What stays is pruned later.
        Scratch::remove_all(&state.trials(), state, &environment, &parent)
            .await
            .ok();
        ensure!(!self.context.is_cancelled(), "it was cancelled");
        tried
    }

    async fn run_in_a_new_worktree(
        &self,
        tree: &ObjectId,
        index: usize,
        trial: Trial,
    ) -> Result<Tried> {
        let Self {
            context, run, part, ..
        } = *self;
        let (state, terms) = (&context.config.state, &run.plan.terms);
        let checkout = self.checkout().await?;
        let parent = part
            .parent
            .as_ref()
            .or(part.base.as_ref())
            .context("the task has no base")?;
        checkout.restore_payloads(part.payloads.as_ref()).await?;
        let scratch = Scratch::create(&checkout, &parent.id, &state.trials(), state).await?;
        scratch.lay_out(tree, &checkout).await?;
        kill_point::pass();

        let cwd: PathBuf = scratch
            .path()
            .join(self.subfolder(&checkout)?)
            .components()
            .collect();
        let room = Room {
            folder: &cwd,
            ..sandbox::room(context, run)?
        };
        let environment = workplace::environment(context, run).await?;
        let confinement = room.confine(&environment, context.parent).await?;
        self.changes
            .pass_caches_to(
                &scratch.worktree,
                &run.workplace,
                &terms.caches,
                Pool::OfTrials,
            )
            .await?;
        if let Some(argv) = &terms.setup {
            let setup = Setup {
                argv,
                cwd: &cwd,
                confinement: &confinement,
                folder: context.folder.trial_setup(),
            };
            setup.run(context, run).await?;
        }
        let folder = context.folder.trial(index, trial);
        let (judged, _) = checks::run(
            &terms.checks[index],
            run,
            &cwd,
            &folder,
            &confinement,
            context.parent,
        )
        .await?;
        Ok(Tried {
            result: judged.result,
            detail: judged.detail,
        })
    }
}

async fn touched(checkout: &Repository, start: &ObjectId, end: &ObjectId) -> Result<Vec<Touched>> {
    let before = checkout.edits_between(end, start).await?;
    let after = checkout.edits_between(start, end).await?;
    let touched = after.into_iter().map(|(path, entry)| Touched {
        was_there: before.get(&path).is_some_and(Option::is_some),
        is_there: entry.is_some(),
        path,
    });
    Ok(touched.collect())
}

fn note(result: &mut CheckResult, trial: Trial, tried: &Tried) {
    result.trials.push(one_line(&tried.worded(trial), 400));
}
