//! The trial commit of a run's work, so that the person's git hooks have passed before anyone looks.

use anyhow::{Result, ensure};

use super::context::RunContext;
use super::{checks, plan};
use crate::change::CommitWriter;
use crate::files::{read_json, untrusted, write_json};
use crate::git::check_worktree::WorktreeChoice;
use crate::git::config::GitConfig;
use crate::git::lossy;
use crate::git::merge::Difference;
use crate::git::worktree::Worktree;
use crate::model::change::{Change, Event, Part};
use crate::model::run::{Flag, Run};
use crate::model::terms::SETUP_LIMIT;
use crate::model::text::some_of;
use crate::model::traffic::Traffic;
use crate::scrub::Scrubber;
use crate::verify::inspection::Inspection;
use crate::verify::{CheckRunner, HookVerdict, Trees};

#[derive(Default)]
pub struct HookTrial {
    /// Whether the hooks' edits were written to the run's worktree, which must then be inspected again.
    pub has_formatted: bool,
    /// The checkout's config, if it was read only to find that there are no hooks. The checks need it too.
    pub git_config: Option<GitConfig>,
    /// The hosts that `setup` and the hooks asked for.
    traffic: Traffic,
    refusal: Option<String>,
    /// What to tell the session, if it can do something about the refusal.
    repair: Option<String>,
}

/// Makes the trial commit, if the run's own repository has hooks and the change has work there.
pub async fn run(context: &RunContext<'_>, run: &Run, change: &Change) -> HookTrial {
    // A formatter would rewrite the markers of a conflict, which then would pass for resolved.
    let own = change.own_part().filter(|_| change.conflicts().is_empty());
    let Some(part) = own.filter(|part| !part.is_empty() && part.base.is_some()) else {
        return HookTrial::default();
    };
    let trial = try_part(context, run, change, part).await;
    trial.unwrap_or_else(|error| HookTrial {
        refusal: Some(format!("the git hooks could not run: {error:#}")),
        ..HookTrial::default()
    })
}

impl HookTrial {
    /// Adds the result to the inspection, and stores it with the change.
    pub async fn record(
        self,
        context: &RunContext<'_>,
        change: &Change,
        found: &mut Inspection,
    ) -> Result<()> {
        if let Some(hosts) = &mut found.record.hosts {
            hosts.add(self.traffic);
        }
        found.flags.extend(
            self.refusal
                .clone()
                .map(|reason| (Flag::HookFailed, reason)),
        );
        found.repair = self.repair;
        let hooked = Event::Hooked {
            revision: change.revision_id(),
            refusal: self.refusal,
        };
        context.changes()?.apply_to_stored(change, [hooked]).await
    }
}

async fn try_part(
    context: &RunContext<'_>,
    run: &Run,
    change: &Change,
    part: &Part,
) -> Result<HookTrial> {
    let changes = context.changes()?;
    // In a fleet, a task that ran in place may go on in a folder that is no checkout.
    let Ok(top) = changes.top_of(part) else {
        return Ok(HookTrial::default());
    };
    let checkout = changes.open(&top).await?;
    let config = checkout.git().config().await?;
    let Some(hooks) = checkout.commit_hooks(&config) else {
        return Ok(HookTrial {
            git_config: Some(config),
            ..HookTrial::default()
        });
    };
    let mut check_context = checks::check_context(context, run).await?;
    // The account that runs the daemon may have no git identity, and the trial commit is thrown away.
    for (key, value) in [
        ("user.name", "agent-worker"),
        ("user.email", "agent-worker@localhost"),
    ] {
        if config.get(key).is_none() {
            check_context.environment.add_git_config(key, value);
        }
    }
    let writer = CommitWriter {
        change,
        title: &run.title,
        scrubber: Scrubber::for_the_public(context.config(), Some(run)),
    };
    let trees = Trees::of(&checkout, part).await?;
    let choice = WorktreeChoice::Warm(SETUP_LIMIT);
    let mut runner =
        CheckRunner::in_check_worktree(check_context, &checkout, &config, choice).await?;
    let verdict = runner
        .try_revision(&checkout, &writer, part, &trees, &hooks)
        .await;
    let mut trial = HookTrial {
        traffic: runner.finish().await,
        ..HookTrial::default()
    };

    let verdict = verdict?;
    trial.refusal = verdict.refusal();
    match verdict {
        HookVerdict::Refused(outcome) if outcome.has_failed() => {
            trial.repair = Some(format!(
                "A trial commit of your change, in a clean worktree, was refused. {}\n\nIts message was:\n{}\n\
                 If that is what the git hooks refuse, give the journal tool another `commit_message`.",
                outcome.explained(),
                writer.message()
            ));
        }
        HookVerdict::Formatted(tree) => {
            let formatting = Difference {
                from: &trees.result,
                to: &tree,
            };
            if let Some(worktree) = plan::own_worktree(context.config(), run) {
                write_formatting(context, &worktree, part, formatting).await?;
                trial.has_formatted = true;
                trial.refusal = None;
            } else {
                // In place, the worker never writes to the files.
                let patch = checkout.patch_text(formatting).await?;
                trial.repair = Some(format!(
                    "The git hooks would change your files. Make these edits:\n{patch}"
                ));
            }
        }
        HookVerdict::Passed | HookVerdict::Refused(_) => {}
    }
    Ok(trial)
}

async fn write_formatting(
    context: &RunContext<'_>,
    worktree: &Worktree,
    part: &Part,
    formatting: Difference<'_>,
) -> Result<()> {
    let repository = context.changes()?.open(&worktree.path).await?;
    let formatted = repository.merge(formatting, &part.result).await?;
    ensure!(
        formatted.is_clean(),
        "their edits conflict with those of `setup` in {}",
        formatted.named_conflicts()
    );
    let edits = repository
        .edits_between(&part.result, &formatted.tree)
        .await?;
    let names: Vec<String> = edits.keys().map(|path| lossy(path)).collect();

    let mut remarks: Vec<String> = read_json(&context.folder.remarks())?.unwrap_or_default();
    remarks.push(format!("the git hooks changed {}", some_of(&names)));
    write_json(&context.folder.remarks(), &remarks)?;

    // A file's time says when the session last edited it, which decides whether its later commands verified it.
    let mut times = Vec::new();
    for name in &names {
        let path = worktree.path.join(name);
        if let Ok(time) = path.symlink_metadata().and_then(|file| file.modified()) {
            times.push((path, time));
        }
    }
    repository
        .switch_files(&part.result, &formatted.tree)
        .await?;
    for (path, time) in times {
        if let Some(file) = untrusted::open(&path, 0) {
            file.get_ref().set_modified(time)?;
        }
    }
    Ok(())
}
