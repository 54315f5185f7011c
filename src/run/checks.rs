//! A run's checks, and what its session is told if one fails.

use anyhow::Result;

use super::context::RunContext;
use super::{plan, workplace};
use crate::git::check_worktree::WorktreeChoice;
use crate::git::config::GitConfig;
use crate::git::{RawPath, lossy};
use crate::model::change::{Change, Part};
use crate::model::ids::ObjectId;
use crate::model::run::Run;
use crate::model::terms::SETUP_LIMIT;
use crate::model::traffic::Traffic;
use crate::verify::inspection::Inspection;
use crate::verify::{self, CheckContext, CheckRunner, Trees, Verified};

/// The finished work that the checks run on.
pub struct FinishedWork {
    pub inspection: Inspection,
    /// `None` if no revision was recorded.
    pub change: Option<Change>,
    /// The tree of the checkout, if the run worked in place.
    pub in_place: Option<ObjectId>,
    /// The files written in the run's worktree that its snapshot does not include.
    pub written_outside_tree: Vec<RawPath>,
}

/// Runs the checks, and adds their results and the hosts that they requested to the inspection.
pub async fn run(
    context: &RunContext<'_>,
    run: &Run,
    work: &mut FinishedWork,
    git_config: Option<GitConfig>,
) -> Result<()> {
    let found = &mut work.inspection;
    let checks = &run.plan.terms.checks;
    let check_context = check_context(context, run).await?;
    let worktree = plan::own_worktree(context.config(), run);
    let (mut verified, traffic) = match (&worktree, work.change.as_ref().and_then(Change::own_part))
    {
        (None, _) => {
            let mut runner = CheckRunner::in_place(check_context, run.folder());
            let verified = runner.verify_in_place().await;
            let traffic = runner.finish().await;
            (verified?, traffic)
        }
        (Some(_), Some(part)) => {
            in_check_worktree(context, run, part, check_context, git_config).await?
        }
        (Some(_), None) => (
            Verified::unjudged(checks, "no revision was recorded"),
            Traffic::default(),
        ),
    };
    if let Some(hosts) = &mut found.record.hosts {
        hosts.add(traffic);
    }

    let mut outside: Vec<String> = work
        .written_outside_tree
        .iter()
        .map(|path| lossy(path))
        .collect();
    if let Some(worktree) =
        worktree.filter(|_| verified.outcomes.iter().any(|outcome| outcome.has_failed()))
    {
        // If this fails, the repair prompt only has less detail.
        let packages = worktree.written_among_packages().await.unwrap_or_default();
        outside.extend(packages.iter().map(|path| path.display().to_string()));
    }
    if let Some(of_checks) = verify::repair_instructions(checks, &verified, &outside) {
        let of_hooks = found.repair.take().map(|text| text + "\n\n");
        found.repair = Some(of_hooks.unwrap_or_default() + &of_checks);
    }
    if let Some(change) = &work.change {
        // Checks that ran in place may have passed thanks to files that the snapshot leaves out.
        let is_whole = change
            .own_part()
            .is_some_and(|part| part.left_out.is_empty());
        verified.tree = verified.tree.or(work.in_place.clone().filter(|_| is_whole));
        let passed = verified.name_revision(&change.revision_id(), checks);
        context.changes()?.apply_to_stored(change, passed).await?;
    }
    found.record.checks = verified.results;
    Ok(())
}

async fn in_check_worktree(
    context: &RunContext<'_>,
    run: &Run,
    part: &Part,
    check_context: CheckContext<'_>,
    git_config: Option<GitConfig>,
) -> Result<(Verified, Traffic)> {
    let changes = context.changes()?;
    let opened = async {
        let checkout = changes.checkout_of(part).await?;
        let trees = Trees::of(&checkout, part).await?;
        let config = match git_config {
            Some(config) => config,
            None => checkout.git().config().await?,
        };
        // Wait for the warm worktree: an accept holds it for minutes at most, and a spare would build from scratch.
        let runner = CheckRunner::in_check_worktree(
            check_context,
            &checkout,
            &config,
            WorktreeChoice::Warm(SETUP_LIMIT),
        )
        .await?;
        anyhow::Ok((checkout, trees, runner))
    };
    let (checkout, trees, mut runner) = match opened.await {
        Ok(opened) => opened,
        Err(error) => {
            let unjudged = Verified::unjudged(&run.plan.terms.checks, &format!("{error:#}"));
            return Ok((unjudged, Traffic::default()));
        }
    };
    let verified = runner
        .verify_revision(&checkout, &trees, run.may_be_repaired())
        .await;
    let traffic = runner.finish().await;
    Ok((verified?, traffic))
}

pub async fn check_context<'a>(context: &'a RunContext<'_>, run: &Run) -> Result<CheckContext<'a>> {
    Ok(CheckContext {
        config: context.config(),
        org: context.org()?,
        terms: run.plan.terms.clone(),
        workplace: run.workplace.clone(),
        given: run.given_folders().cloned().collect(),
        environment: workplace::environment(context, run).await?,
        parent: context.parent.clone(),
        id: run.id.clone(),
        logs: context.folder.clone(),
        announce: Box::new(|_| {}),
    })
}
