//! Runs the checks on the changes to land, and creates their commits. No branch points to these commits yet.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

use super::plan::{BranchPlan, PlanEntry};
use super::{AcceptRefusal, AcceptRequest, Candidate};
use crate::claude::folder::RunFolder;
use crate::git::Repository;
use crate::git::check_worktree::WorktreeChoice;
use crate::git::config::GitConfig;
use crate::git::merge::Difference;
use crate::kill_point;
use crate::model::change::{Commit, Landing, Part};
use crate::model::check::Judgement;
use crate::model::control::{Control, TaskAction};
use crate::review::{Tell, check};
use crate::verify::{CheckRunner, Trees};

/// Creates the commits of every entry, and sets the entry's `landing`.
pub async fn make<'a>(
    targets: &mut [BranchPlan],
    candidates: &mut [Candidate<'a>],
    request: &'a AcceptRequest,
    tell: Tell<'a>,
) -> Result<(), AcceptRefusal> {
    let mut committer = Committer {
        runner: None,
        request,
        tell,
    };
    let made = committer.make_all(targets, candidates).await;
    committer.finish_runner().await;
    made
}

struct Committer<'a> {
    /// The check runner and its log folder, reused for consecutive entries of one workplace.
    /// Otherwise a spare worktree would build from scratch for each entry.
    runner: Option<(CheckRunner<'a>, tempfile::TempDir)>,
    request: &'a AcceptRequest,
    tell: Tell<'a>,
}

impl<'a> Committer<'a> {
    async fn make_all(
        &mut self,
        targets: &mut [BranchPlan],
        candidates: &mut [Candidate<'a>],
    ) -> Result<(), AcceptRefusal> {
        for at in 0..targets.len() {
            let mut head = match targets[at].below {
                Some(below) => Commit {
                    id: targets[below].head().clone(),
                    tree: targets[below].tree.clone(),
                },
                None => targets[at].tip.clone(),
            };
            for position in 0..targets[at].entries.len() {
                let target = &mut targets[at];
                let entry = &mut target.entries[position];
                let candidate = entry.candidate;
                let made = self
                    .make_entry(&target.repository, entry, &mut candidates[candidate], &head)
                    .await;
                let commit = made.map_err(|error| AcceptRefusal { candidate, error })?;
                kill_point::pass();

                let config = &candidates[candidate].ticket.changes.config();
                let landing = Landing {
                    checkout: config.checkout_key(target.repository.top()),
                    branch: target.branch.clone(),
                    forked_from: target.forked_from.clone(),
                    parent: head.id,
                    commit: commit.id.clone(),
                };
                target.entries[position].landing = Some(landing);
                target.tree = commit.tree.clone();
                head = commit;
            }
        }
        Ok(())
    }

    /// Creates the entry's commits and returns the last one, or `parent` if the entry needs none.
    async fn make_entry(
        &mut self,
        repository: &Repository,
        entry: &mut PlanEntry,
        candidate: &mut Candidate<'a>,
        parent: &Commit,
    ) -> Result<Commit> {
        entry.rebase(repository, &parent.tree).await?;
        if entry.before == entry.after && entry.commits.squashed.merges.is_none() {
            return Ok(parent.clone());
        }
        let part = candidate.part(entry).clone();
        repository.restore_payloads(part.payloads.as_ref()).await?;
        let config = repository.git().config().await?;
        // The checks come first, since the hooks can then use what their `setup` has installed.
        self.check(repository, &config, entry, candidate, parent)
            .await?;

        let mut drafts = entry.commits.drafts();
        // As with git, a merge that needed nobody runs no commit hook.
        if let Some(hooks) = repository
            .commit_hooks(&config)
            .filter(|_| !entry.is_only_a_merge)
        {
            let runner = self.runner(repository, &config, entry, candidate).await?;
            let hooked = runner
                .try_commits(repository, &entry.commits, parent, &hooks)
                .await?;
            drafts = hooked.map_err(|outcome| {
                anyhow!(
                    "a hook has refused the commit. {}\n{}",
                    outcome.explained(),
                    advice_on_hooks(entry, candidate)
                )
            })?;
        }
        if drafts.len() < entry.commits.separate.len() {
            let id = &candidate.ticket.task.id;
            (self.tell)(&format!(
                "The commits of task {id} are squashed, as the hooks refuse or change one of them."
            ));
        }
        if let Some(formatted) = drafts.last().filter(|last| last.tree != entry.after) {
            let formatting = Difference {
                from: &entry.after,
                to: &formatted.tree,
            };
            self.ask_about(&repository.patch_text(formatting).await?, &part, candidate)?;
            entry.after = formatted.tree.clone();
            self.check(repository, &config, entry, candidate, parent)
                .await?;
        }
        let mut head = parent.clone();
        for draft in &drafts {
            head = repository
                .commit_as_the_person(&head, draft, &config)
                .await?;
        }
        Ok(head)
    }

    async fn check(
        &mut self,
        repository: &Repository,
        config: &GitConfig,
        entry: &PlanEntry,
        candidate: &mut Candidate<'a>,
        parent: &Commit,
    ) -> Result<()> {
        if !self.wants_checks(entry, candidate) {
            return Ok(());
        }
        let runner = self.runner(repository, config, entry, candidate).await?;
        run_checks(runner, entry, candidate, parent).await
    }

    /// Shows what the hooks have changed in the merged files. Fails unless the person agrees to land that.
    fn ask_about(&self, patch: &str, part: &Part, candidate: &Candidate<'_>) -> Result<()> {
        ensure!(
            !part.is_in_place,
            "a hook changed its files, and it ran in place, where the worker writes none:\n{patch}\n\
             Commit the change yourself, and an accept then closes the task."
        );
        let id = &candidate.ticket.task.id;
        let shown = format!("The git hooks change the merged files of task {id}:\n{patch}");
        match self.request.confirm {
            _ if self.request.allows_formatting => (self.tell)(&shown),
            Some(confirm) => {
                (self.tell)(&shown);
                ensure!(
                    confirm("Land it with those edits")?,
                    "the hooks' edits were not wanted."
                );
            }
            None => bail!(
                "a hook changed the merged files:\n{patch}\nTo land it with those edits, accept it with {}.",
                candidate.control(Control::AllowFormatting)
            ),
        }
        Ok(())
    }

    async fn runner(
        &mut self,
        repository: &Repository,
        config: &GitConfig,
        entry: &PlanEntry,
        candidate: &Candidate<'a>,
    ) -> Result<&mut CheckRunner<'a>> {
        let logs = tempfile::tempdir()?;
        let folder = RunFolder::at(logs.path().to_owned());
        let context =
            check::check_context(&candidate.ticket, candidate.part(entry), folder, self.tell)
                .await?;
        let kept = self.runner.take_if(|(runner, _)| {
            runner.context.workplace == context.workplace
                && runner.context.terms.setup == context.terms.setup
        });
        if let Some((mut runner, logs)) = kept {
            runner.context.announce = context.announce;
            return Ok(&mut self.runner.insert((runner, logs)).0);
        }
        self.finish_runner().await;
        let runner = CheckRunner::in_check_worktree(
            context,
            repository,
            config,
            WorktreeChoice::Warm(Duration::ZERO),
        )
        .await?;
        Ok(&mut self.runner.insert((runner, logs)).0)
    }

    async fn finish_runner(&mut self) {
        if let Some((runner, _)) = self.runner.take() {
            runner.finish().await;
        }
    }

    /// Whether to run the entry's checks. If they are due but will be skipped, tells the person why.
    fn wants_checks(&self, entry: &PlanEntry, candidate: &Candidate<'_>) -> bool {
        let part = candidate.part(entry);
        let terms = candidate.ticket.changes.terms_of(part);
        if !candidate.has_checks_due(entry) {
            return false;
        }
        let id = &candidate.ticket.task.id;
        if !part.origin.is_own {
            (self.tell)(&format!(
                "The checks of {} were not run, as it is not the workplace of task {id}.",
                part.name()
            ));
            return false;
        }
        let reason = if self.request.skips_checks {
            "--no-checks says"
        } else if part.is_in_place && terms.setup.is_none() {
            "it ran in place, and with no `setup` they may not work anywhere else"
        } else {
            return true;
        };
        (self.tell)(&format!(
            "The checks of task {id} were not run again, as {reason}."
        ));
        false
    }
}

async fn run_checks(
    runner: &mut CheckRunner<'_>,
    entry: &PlanEntry,
    candidate: &mut Candidate<'_>,
    parent: &Commit,
) -> Result<()> {
    let trees = Trees {
        start: parent.clone(),
        result: entry.after.clone(),
    };
    let mut verified = runner.verify_tree(&trees).await?;
    let skip_checks = candidate.control(Control::SkipChecks);
    let Candidate { ticket, change, .. } = candidate;
    for (result, outcome) in verified.results.iter().zip(&verified.outcomes) {
        let (name, said) = (&result.name, outcome.explained());
        match result.result {
            Judgement::Passed => {}
            Judgement::Failed => bail!(
                "on the merged tree, the check `{name}` failed: {said}\n{} has a session fix that, \
                 and {skip_checks} lands it as it is.",
                ticket.rebase_control(change)
            ),
            Judgement::Unjudged => bail!(
                "on the merged tree, the check `{name}` could not be judged: {said}\n\
                 Fix that and accept it again, or land it as it is with {skip_checks}."
            ),
        }
    }
    // Record that the checks passed, so that they need not run again if another task makes this accept fail.
    let passed = verified.name_revision(&change.revision_id(), &runner.context.terms.checks);
    ticket.changes.apply(change, passed).await
}

fn advice_on_hooks(entry: &PlanEntry, candidate: &Candidate<'_>) -> String {
    let terms = candidate.ticket.changes.terms_of(candidate.part(entry));
    let mut advice = format!(
        "Fix that and accept it again, or send it back with {}.",
        candidate.ticket.control(TaskAction::SendBackWithComment)
    );
    if terms.sandbox.enabled {
        advice +=
            " Hooks run in the sandbox; if one needs a file of yours, add that to `sandbox.read`.";
    }
    if terms.setup.is_none() {
        advice += " Hooks run in the check worktree, which has no ignored files. If they need those, \
                   commit the change yourself, and an accept then closes the task.";
    }
    advice
}
