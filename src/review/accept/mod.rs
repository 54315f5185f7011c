//! Lands changes on branches. Only this module moves a branch or pushes, and only a person runs it.
//!
//! 1. [`plan`] merges every change, as trees.
//! 2. [`commits`] runs the checks and the hooks in the check worktree, and makes the commits.
//! 3. The commits are recorded in the store.
//! 4. [`advance`] moves each branch once, with the files and the index of its checkout.
//! 5. [`pull_request`] pushes, if that was asked for or the change has a pull request. Such a change is then proposed.
//! 6. Each other change is accepted, and its task is closed on its tracker.
//!
//! Until step 4 nothing of the person's is touched, so a refusal changes nothing. After a crash, a
//! commit recorded in step 3 has landed if it is on its branch; any other is created again.

mod advance;
mod commits;
mod description;
mod forecast;
mod plan;
mod pull_request;
mod target;
mod update;

use anyhow::{Context, Result, bail, ensure};

pub use self::forecast::{Forecast, forecast};
use self::plan::{BranchPlan, PlanEntry};
use super::Tell;
use super::decision::{Selection, cleanup_instructions};
use super::ticket::{self, Ticket};
use crate::change::decision_comment::landing_description;
use crate::change::{Edits, decision_comment};
use crate::kill_point;
use crate::model::change::{Change, Event, Part};
use crate::model::control::{Control, TaskAction};
use crate::model::error::bad_input;
use crate::model::pull_request::PullRequest;
use crate::model::run::Run;
use crate::model::text::some_of;
use crate::queue::plan::Planned;
use crate::report::risks::notes_on_release;

#[derive(Clone, Default)]
pub struct AcceptRequest {
    /// An existing branch to land on, instead of the one that each task started from.
    pub onto: Option<String>,
    /// A new branch to create for all the tasks.
    pub branch: Option<String>,
    /// Whether to open pull requests. Without `branch`, each task gets its own branch.
    pub opens_pull_request: bool,
    /// Post the sessions' answers to the comments on a pull request, without asking.
    pub posts_answers: bool,
    /// A commit message to use instead of the change's own. The session's commits are squashed into that commit.
    pub message: Option<String>,
    pub skips_checks: bool,
    /// Land a change even if it includes other people's edits.
    pub allows_mixed: bool,
    /// Land a change even if its worktree has edits. The edits are left out and saved as a patch.
    pub skips_edits: bool,
    /// Push a change even if it adds what looks like a key.
    pub allows_secrets: bool,
    /// Land what the git hooks change in the merged files, without asking.
    pub allows_formatting: bool,
    /// Asks the person a question, where there is a terminal.
    pub confirm: Option<fn(&str) -> Result<bool>>,
    /// The id of the only revision that may land.
    pub revision: Option<String>,
}

impl AcceptRequest {
    /// The pull request that the part is to be added to. With another branch named, the part lands there instead.
    fn pull_request_for<'c>(&self, change: &'c Change, part: &Part) -> Option<&'c PullRequest> {
        let pull = change.open_pull_request_in(&part.origin)?;
        let names_no_other = self
            .branch
            .as_ref()
            .is_none_or(|branch| *branch == pull.route.head.name);
        (self.onto.is_none() && names_no_other).then_some(pull)
    }

    fn pushes(&self, change: &Change) -> bool {
        let mut parts = change.parts().iter();
        self.opens_pull_request || parts.any(|part| self.pull_request_for(change, part).is_some())
    }
}

/// One of the tasks that are to land.
struct Candidate<'a> {
    ticket: Ticket<'a>,
    change: Change,
    /// The task's last run, without any results that apply only to an older revision.
    last_run: Option<Run>,
}

/// Why one of the tasks cannot land. It stops all the others from landing too.
struct AcceptRefusal {
    candidate: usize,
    error: anyhow::Error,
}

/// Lands the selected tasks and closes them. Each result goes to `say` as soon as it is known.
pub async fn accept(
    selection: &Selection<'_>,
    request: &AcceptRequest,
    say: Tell<'_>,
    tell: Tell<'_>,
) -> Result<()> {
    let (_lock, mut tickets) = selection.lock(tell).await?;
    if let Some(message) = &request.message
        && (tickets.len() > 1 || message.trim().is_empty())
    {
        return Err(bad_input!("--message takes some text, and one task"));
    }
    if request.revision.is_some() && tickets.len() > 1 {
        return Err(bad_input!("--revision takes one task"));
    }
    Ticket::sort_for_landing(&mut tickets).await?;
    let mut candidates = Vec::new();
    for ticket in tickets {
        let mut change = recorded_change(&ticket).await?;
        ticket.verify_landings(&mut change).await?;
        let was_accepted = change.is_accepted();
        Box::pin(update::catch_up(
            &ticket,
            &mut change,
            &candidates,
            request,
            tell,
        ))
        .await?;
        if change.is_accepted() && !was_accepted {
            say(&format!(
                "{} Its pull request had been merged.{}",
                acceptance(&change),
                decision_comment::unsent_work(&change, ticket.changes.resources.wording)
            ));
            continue;
        }
        let candidate = Candidate::new(ticket, change, request).await?;
        candidate.save_edits_and_warn(request, tell).await?;
        candidates.push(candidate);
    }

    let landed = land(&mut candidates, request, say, tell).await;
    let mut to_close = Vec::new();
    for mut candidate in candidates {
        let is_proposed = candidate.change.is_proposed() && !candidate.change.has_all_landings();
        if !is_proposed
            && (landed.is_ok() || candidate.has_landed_despite_a_failure(request).await?)
        {
            to_close.push(candidate);
        }
    }
    for candidate in &mut to_close {
        candidate.close(say, tell).await?;
    }
    let accepted: Vec<_> = to_close
        .iter()
        .map(|closed| (&closed.ticket, &closed.change))
        .collect();
    for sentence in cleanup_instructions(&accepted, |part| part.is_in_place).await {
        say(&sentence);
    }
    landed
}

async fn land<'a>(
    candidates: &mut [Candidate<'a>],
    request: &'a AcceptRequest,
    say: Tell<'_>,
    tell: Tell<'a>,
) -> Result<()> {
    let mut targets = match plan::targets(candidates, request).await {
        Ok(targets) => targets,
        Err(refusal) => return Err(forecast::explain(refusal, candidates, request).await),
    };
    // Checks can be slow, so report obstacles in the checkout before running them. They are checked again afterwards.
    let has_checks_due = |entry: &PlanEntry| candidates[entry.candidate].has_checks_due(entry);
    let mut entries = targets.iter().flat_map(|target| &target.entries);
    if !request.skips_checks && entries.any(has_checks_due) {
        for target in &targets {
            advance::prepare(target, candidates).await?;
        }
    }
    if let Err(refusal) = commits::make(&mut targets, candidates, request, tell).await {
        return Err(forecast::explain(refusal, candidates, request).await);
    }
    let mut advances = Vec::new();
    for target in &targets {
        advances.push(advance::prepare(target, candidates).await?);
    }

    note_landings(&targets, candidates).await?;
    for advance in advances {
        advance.carry_out().await?;
        kill_point::pass();
    }
    Box::pin(pull_request::send_all(
        &targets, candidates, request, say, tell,
    ))
    .await
}

async fn note_landings(targets: &[BranchPlan], candidates: &mut [Candidate<'_>]) -> Result<()> {
    for target in targets.iter().filter(|target| !target.is_remote) {
        for entry in &target.entries {
            let Candidate { ticket, change, .. } = &mut candidates[entry.candidate];
            let repository = &change.parts()[entry.part].origin.top;
            let landing = entry
                .landing
                .clone()
                .map(|landing| Event::Landing(repository.clone(), landing));
            ticket.changes.apply(change, landing).await?;
        }
    }
    Ok(())
}

impl<'a> Candidate<'a> {
    /// Fails if the change may not land as it is. It writes nothing.
    async fn new(ticket: Ticket<'a>, change: Change, request: &AcceptRequest) -> Result<Self> {
        let id = &ticket.task.id;
        let resources = ticket.changes.resources;
        if let Some(revision) = &request.revision {
            change.require_newest(revision.trim())?;
        }
        let conflicts = change.conflicts();
        ensure!(
            conflicts.is_empty(),
            "task {id} has conflicts left in {}; resolve them in {} and amend it, or send it back with {}",
            some_of(conflicts),
            ticket.control(TaskAction::ShowWorktree),
            ticket.control(TaskAction::SendBack)
        );
        let mixed: Vec<&String> = change.parts().iter().flat_map(|part| &part.mixed).collect();
        ensure!(
            mixed.is_empty() || request.allows_mixed || change.is_accepted(),
            "the change of task {id} also holds others' edits to {}; read {}, and land all of that with {}",
            some_of(mixed),
            ticket.control(TaskAction::ShowChange),
            resources.control(Control::AllowMixed)
        );
        // Refuse a flagged key now, before the slow checks. A squash may drop it, so then only the push can tell.
        let is_squashed = request.message.is_some() || change.is_squashed();
        let has_more_to_send = change.work().any(|part| !change.has_sent(part));
        let may_be_dropped = is_squashed && !change.has_an_open_pull_request();
        if let Some(warning) = change
            .secrets_warning()
            .filter(|_| has_more_to_send && !may_be_dropped)
        {
            ensure!(
                !request.pushes(&change) || request.allows_secrets,
                "task {id} is not pushed, as {warning}; if that is no secret, add {}",
                resources.control(Control::AllowSecrets)
            );
        }
        let last_run = ticket.last_run().await?.map(|run| run.as_of(&change));
        if last_run.as_ref().is_some_and(|run| run.plan.is_planning) {
            Planned::read(&ticket.changes, id)
                .await?
                .require_whole()
                .await?;
        }
        Ok(Self {
            ticket,
            change,
            last_run,
        })
    }

    /// The edits in the change's worktree. Fails if there are any, unless they are to be left out.
    async fn edits_to_leave_out(
        &self,
        request: &AcceptRequest,
        tell: Tell<'_>,
    ) -> Result<Option<Edits>> {
        // If the change has landed, only closing the task remains, so edits do not matter.
        if self.change.has_all_landings() {
            return Ok(None);
        }
        match ticket::edits(&self.ticket.changes, &self.change, tell).await {
            Some(edits) if !request.skips_edits => bail!(
                "{}; {} leaves them out",
                self.ticket.edits_warning(&edits),
                self.control(Control::SkipEdits)
            ),
            edits => Ok(edits),
        }
    }

    /// Saves the edits that are left out, and tells the person of those and of whatever else is odd about the change.
    async fn save_edits_and_warn(&self, request: &AcceptRequest, tell: Tell<'_>) -> Result<()> {
        let id = &self.ticket.task.id;
        if let Some(edits) = self.edits_to_leave_out(request, tell).await? {
            let patch = self.ticket.changes.save_edits(&self.change, &edits).await?;
            tell(&format!(
                "The edits in the worktree of task {id} are left out, and saved as {}.",
                patch.display()
            ));
        }
        for warning in self.change.warnings() {
            tell(&format!("warning: {warning}"));
        }
        if let Some(warning) = self.change.secrets_warning() {
            tell(&format!("warning: task {id}: {warning}"));
        }
        Ok(())
    }

    fn control(&self, control: Control<'_>) -> String {
        self.ticket.changes.resources.control(control)
    }

    fn part(&self, entry: &PlanEntry) -> &Part {
        &self.change.parts()[entry.part]
    }

    /// Whether the entry's repository has checks that are not known to pass on the entry's tree.
    fn has_checks_due(&self, entry: &PlanEntry) -> bool {
        let part = self.part(entry);
        let checks = &self.ticket.changes.terms_of(part).checks;
        let has_passed = self.change.has_passed(&entry.after, checks);
        !checks.is_empty() && !has_passed
    }

    /// Whether the change landed although the accept failed. Also drops recorded landings that did not happen.
    async fn has_landed_despite_a_failure(&mut self, request: &AcceptRequest) -> Result<bool> {
        self.ticket.verify_landings(&mut self.change).await?;
        Ok(self.change.has_all_landings() && !request.pushes(&self.change))
    }

    async fn close(&mut self, say: Tell<'_>, tell: Tell<'_>) -> Result<()> {
        let Self { ticket, change, .. } = self;
        let (was_accepted, was_rejected) = (change.is_accepted(), change.is_rejected());
        let mut steps = None;
        if self
            .last_run
            .as_ref()
            .is_some_and(|run| run.plan.is_planning)
        {
            let plan = Planned::read(&ticket.changes, &ticket.task.id).await?;
            let released = plan.release_steps().await;
            steps =
                Some(released.context("not all steps of the plan are released; run this again")?);
        }
        let accepted = Event::Accepted {
            revision: change.revision_id(),
        };
        ticket.changes.apply(change, [accepted]).await?;

        let id = &ticket.task.id;
        let comment = match &steps {
            Some(steps) => decision_comment::accepted_plan(steps),
            None => decision_comment::accepted(change),
        };
        say(&match steps {
            Some(_) => format!("Task {id}: {comment}"),
            None => acceptance(change),
        });
        let closed = ticket.close_with(&comment, was_accepted).await;
        closed.with_context(|| {
            format!("task {id} has landed, but its tracker may not show that; run this again")
        })?;
        if steps.is_some() {
            for note in notes_on_release(ticket.changes.resources).await? {
                tell(&note);
            }
        }
        if was_rejected {
            ticket.note_blocked_tasks().await;
        }
        Ok(())
    }
}

/// Returns the task's change. Fails if it lacks the last run's work, which happens when git failed during that run.
async fn recorded_change(ticket: &Ticket<'_>) -> Result<Change> {
    let (id, resources) = (&ticket.task.id, ticket.changes.resources);
    let stored = ticket.changes.store().change(&ticket.claim_key).await?;
    if let Some(change) = &stored
        && let Some(last) = ticket.last_run().await?
        && last.attempts.count > 0
        && last.ended_at >= Some(change.began_at())
        && change.run() != Some(&last.id)
    {
        let mut text = format!(
            "the work of run {} is not in the change of task {id}; {} says why",
            last.short_id(),
            resources.control(Control::ShowRun(last.short_id()))
        );
        if ticket.changes.worktree_of(change).is_some() {
            let amend = ticket.control(TaskAction::Amend);
            text += &format!(", and once that is fixed, {amend} records it");
        }
        bail!(text);
    }
    let change = ticket.change().await?;
    change.with_context(|| {
        let close = ticket.control(TaskAction::Close);
        format!("task {id} has no work to accept; {close} closes it")
    })
}

fn acceptance(change: &Change) -> String {
    let place = landing_description(change, |commit| commit.short().to_owned());
    format!("Task {} is accepted{place}.", change.task())
}
