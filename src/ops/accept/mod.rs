//! Landing changes on branches. Only this moves a branch or pushes, and only a person runs it.
//!
//! 1. [`plan`] merges every change, as trees.
//! 2. [`commits`] runs the checks and makes the commits, in scratch worktrees.
//! 3. The commits are noted in the store.
//! 4. [`advance`] moves each branch once, with the files and the index of its checkout.
//! 5. [`pull_request`] pushes, if that was asked for.
//! 6. Each task gets its resolution, and is closed on its tracker.
//!
//! Until step 4 nothing of the person's is touched, so a refusal changes nothing. After a kill, a
//! noted commit that is on its branch has landed, and any other is made anew.

mod advance;
mod checks;
mod commits;
mod plan;
mod pull_request;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;

use self::plan::{Entry, Line};
use super::Tell;
use super::decision::{Selection, ensure_no_run_in};
use super::ticket::Ticket;
use crate::change::TakeOut;
use crate::checkout::scratch::Scratch;
use crate::kill_point;
use crate::model::change::{Change, Resolution};
use crate::model::decision_comment::{self, whereabouts};
use crate::model::error::bad_input;
use crate::model::run::Run;
use crate::model::text::some_of;
use crate::process::environment::Environment;
use crate::process::parent::Parent;

#[derive(Default)]
pub struct Request {
    /// A branch that exists, in place of the one that each task started from.
    pub onto: Option<String>,
    /// A branch to make for all of them.
    pub branch: Option<String>,
    /// With no `branch`, each task gets one of its own.
    pub opens_pull_request: bool,
    /// In place of the title and the summary, and of a session's commits.
    pub message: Option<String>,
    pub skips_checks: bool,
    /// A change lands even if it holds others' edits.
    pub allows_mixed: bool,
}

/// One of the tasks that are to land.
struct Candidate<'a> {
    ticket: Ticket<'a>,
    change: Change,
    last_run: Option<Run>,
    /// The addresses of those that were opened for it.
    pull_requests: Vec<String>,
}

/// Why one of the tasks cannot land, which keeps all from landing.
struct Refusal {
    candidate: usize,
    error: anyhow::Error,
}

/// Each result is said as it comes.
pub async fn accept(
    selection: &Selection<'_>,
    request: &Request,
    say: Tell<'_>,
    tell: Tell<'_>,
) -> Result<()> {
    let (_lock, mut tickets) = selection.lock(tell).await?;
    if let Some(message) = &request.message
        && (tickets.len() > 1 || message.trim().is_empty())
    {
        return Err(bad_input!("--message takes some text, and one task"));
    }
    // A change in an older format has to be recorded before it can be sorted.
    for ticket in &tickets {
        ticket
            .changes
            .load(&ticket.task.id, &ticket.claim_key)
            .await?;
    }
    Ticket::sort_for_landing(&mut tickets).await?;
    let mut candidates = Vec::new();
    for ticket in tickets {
        candidates.push(Candidate::read(ticket, request, tell).await?);
    }

    let landed = land(&mut candidates, request, tell).await;
    let environment = Environment::new(selection.config);
    let state = &selection.config.state;
    if let Err(error) =
        Scratch::remove_all(&state.scratch(), state, &environment, &Parent::default()).await
    {
        tell(&format!("warning: a scratch worktree stays: {error:#}"));
    }
    let mut to_close = Vec::new();
    for mut candidate in candidates {
        if landed.is_ok() || candidate.has_landed_despite_a_failure(request).await? {
            to_close.push(candidate);
        }
    }
    // From the top of a stack down.
    for Candidate { ticket, change, .. } in to_close.iter_mut().rev() {
        if let Err(error) = take_out_of_checkouts(ticket, change).await {
            let id = &ticket.task.id;
            tell(&format!(
                "warning: the edits of task {id} stay in the working tree too: {error:#}"
            ));
        }
        ticket.changes.note_taken_out(change);
    }
    for candidate in &mut to_close {
        candidate.close(say).await?;
    }
    landed
}

async fn land(candidates: &mut [Candidate<'_>], request: &Request, tell: Tell<'_>) -> Result<()> {
    let mut lines = match plan::lines(candidates, request).await {
        Ok(lines) => lines,
        Err(refusal) => return Err(refusal.worded(candidates)),
    };
    // Checks may take long, so what is in the way is said before them, and looked for again after.
    let has_checks_due = |entry: &Entry| {
        let Candidate { ticket, change, .. } = &candidates[entry.candidate];
        let part = &change.parts[entry.part];
        part.origin.is_own && !part.has_passed(&entry.after, &ticket.changes.terms_of(part).checks)
    };
    let mut entries = lines.iter().flat_map(|line| &line.entries);
    if !request.skips_checks && entries.any(has_checks_due) {
        for line in &lines {
            advance::prepare(line, candidates).await?;
        }
    }
    if let Err(refusal) = commits::make(&mut lines, candidates, request, tell).await {
        return Err(refusal.worded(candidates));
    }
    let mut advances = Vec::new();
    for line in &lines {
        advances.push(advance::prepare(line, candidates).await?);
    }

    note_landings(&lines, candidates).await?;
    for advance in advances {
        advance.carry_out().await?;
        kill_point::pass();
    }
    if request.opens_pull_request {
        pull_request::open_all(&lines, candidates, tell).await?;
    }
    Ok(())
}

async fn note_landings(lines: &[Line], candidates: &mut [Candidate<'_>]) -> Result<()> {
    for line in lines {
        for entry in &line.entries {
            let Candidate { ticket, change, .. } = &mut candidates[entry.candidate];
            let part = &mut change.parts[entry.part];
            part.landing = entry.landing.clone();
            part.may_be_written |= !line.is_new;
            ticket.changes.save(change).await?;
        }
    }
    Ok(())
}

/// A change that ran in place, and has landed on a branch that is not checked out there, would
/// otherwise stay among the files as uncommitted edits.
async fn take_out_of_checkouts(ticket: &Ticket<'_>, change: &Change) -> Result<()> {
    let changes = &ticket.changes;
    let mut left_behind = Change {
        parts: Vec::new(),
        ..change.clone()
    };
    for part in change.work().filter(|part| !part.lies_in.is_empty()) {
        let top = changes.top_of(part)?;
        let checked_out = changes.open(&top).await?.current_branch().await?;
        let landed_on = part.landing.as_ref().map(|landing| &landing.branch);
        if changes.lies_in(part, &top) && checked_out.as_ref() != landed_on {
            left_behind.parts.push(part.clone());
        }
    }
    let mut take_out = TakeOut::default();
    take_out.add(changes, &left_behind).await?;
    for top in take_out.tops() {
        ensure_no_run_in(changes.config, changes.store, &top).await?;
    }
    take_out.carry_out().await
}

impl<'a> Candidate<'a> {
    async fn read(ticket: Ticket<'a>, request: &Request, tell: Tell<'_>) -> Result<Self> {
        let id = &ticket.task.id;
        let word = ticket.word();
        let change = ticket.changes.load(id, &ticket.claim_key).await?;
        let Some(mut change) = change.filter(|change| change.run.is_some() || !change.is_empty())
        else {
            bail!("task {id} has no work to accept; `agent-worker task done {word}` closes it");
        };
        ticket.verify_landings(&mut change).await?;
        ticket.take_in_worktree(&mut change, tell).await;

        let conflicts = change.conflicts();
        ensure!(
            conflicts.is_empty(),
            "task {id} has conflicts left in {}; resolve them in `agent-worker task path {word}`, \
             or send it back with `agent-worker task release {word}`",
            some_of(conflicts)
        );
        let mixed: Vec<&String> = change.parts.iter().flat_map(|part| &part.mixed).collect();
        ensure!(
            mixed.is_empty() || request.allows_mixed || change.is_accepted(),
            "the change of task {id} also holds others' edits to {}; read `agent-worker task diff {word}`, \
             and land all of that with --mixed",
            some_of(mixed)
        );
        let last_run = ticket.last_run().await?;
        if let Some(run) = &last_run
            && !is_recorded(run, &change, &ticket)
        {
            bail!(
                "the work of run {0} is not in the change of task {id}; `agent-worker runs {0}` says why",
                run.short_id()
            );
        }
        for warning in change.warnings() {
            tell(&format!("warning: {warning}"));
        }
        Ok(Self {
            ticket,
            change,
            last_run,
            pull_requests: Vec::new(),
        })
    }

    /// It also corrects what the store says of that.
    async fn has_landed_despite_a_failure(&mut self, request: &Request) -> Result<bool> {
        let noted = self.change.clone();
        self.ticket.verify_landings(&mut self.change).await?;
        if self.change != noted {
            self.ticket.changes.save(&mut self.change).await?;
        }
        let has_all =
            !self.change.is_empty() && self.change.work().all(|part| part.landing.is_some());
        Ok(has_all && !request.opens_pull_request)
    }

    async fn close(&mut self, say: Tell<'_>) -> Result<()> {
        let Self { ticket, change, .. } = self;
        let earlier = change.resolution;
        if !change.is_accepted() {
            change.resolution = Some(Resolution::Accepted);
            change.closed_at = Some(Timestamp::now());
        }
        change.rework = None;
        ticket.changes.save(change).await?;

        let id = &ticket.task.id;
        let mut comment = decision_comment::accepted(change);
        let mut said = format!(
            "Task {id} is accepted{}.",
            whereabouts(change, |commit| commit.short().to_owned())
        );
        for address in &self.pull_requests {
            comment += &format!("\n{address}");
            said += &format!("\n{address}");
        }
        say(&said);
        let closed = ticket
            .close_with(&comment, earlier == Some(Resolution::Accepted))
            .await;
        closed.with_context(|| {
            format!("task {id} has landed, but its tracker may not show that; run this again")
        })?;
        if earlier == Some(Resolution::Rejected) {
            ticket.note_blocked_tasks().await;
        }
        Ok(())
    }
}

/// Whether the change holds what the `last` run did. It does not if git failed then.
fn is_recorded(last: &Run, change: &Change, ticket: &Ticket<'_>) -> bool {
    let is_in_git = ticket
        .changes
        .config
        .repository_of(&last.workplace)
        .is_some();
    let is_added =
        change.run.as_ref() == Some(&last.id) && (last.record.diff.is_some() || !is_in_git);
    is_added || last.attempts.count == 0 || ticket.changes.worktree_of(change).is_some()
}

impl Refusal {
    fn worded(self, candidates: &[Candidate<'_>]) -> anyhow::Error {
        let refused = &candidates[self.candidate].ticket;
        let is_free = |other: &&Candidate| {
            let mut below = other
                .change
                .foundations
                .iter()
                .map(|lower| &lower.claim_key);
            other.ticket.claim_key != refused.claim_key
                && below.all(|key| *key != refused.claim_key)
        };
        let others: Vec<String> = candidates
            .iter()
            .filter(is_free)
            .map(|other| other.ticket.word())
            .collect();
        let mut text = format!(
            "task {} cannot land: {:#}\nNothing was changed.",
            refused.task.id, self.error
        );
        if !others.is_empty() {
            text += &format!(" To land the others, accept only {}.", others.join(" "));
        }
        anyhow!(text)
    }
}
