//! Which of some tasks would land together. It asks the accept's own planner, so the command that it suggests is one
//! that the accept takes. It runs no check and no hook, and writes nothing.

use anyhow::{Result, anyhow, ensure};

use super::plan::{Conflict, LowerNotLanded, Planner};
use super::{AcceptRefusal, AcceptRequest, Candidate, advance, recorded_change};
use crate::model::control::{Control, Wording};
use crate::model::ids::TaskId;
use crate::model::text::shell_word;
use crate::review::ticket::Ticket;

#[derive(Default)]
pub struct Forecast {
    /// The tasks that land with one command, in that order.
    pub landing: Vec<TaskId>,
    /// The others, each with its reason.
    pub refused: Vec<(TaskId, anyhow::Error)>,
    /// Those of the others that a rebase would help: each that conflicts, and those above it in its stack.
    pub to_rebase: Vec<TaskId>,
}

/// `tickets` must be in landing order. Of two that conflict, the first one lands. If `request` leaves edits out, the
/// worktrees are not looked at.
pub async fn forecast(tickets: Vec<Ticket<'_>>, request: &AcceptRequest) -> Forecast {
    let mut forecast = Forecast::default();
    let mut candidates = Vec::new();
    for ticket in tickets {
        let id = ticket.task.id.clone();
        match read(ticket, request).await {
            Ok(candidate) => candidates.push(candidate),
            Err(error) => forecast.refused.push((id, error)),
        }
    }
    for (Candidate { ticket, change, .. }, result) in
        candidates.iter().zip(plan_each(&candidates, request).await)
    {
        let id = ticket.task.id.clone();
        let Err(error) = result else {
            forecast.landing.push(id);
            continue;
        };
        let is_above_a_conflict = change
            .stacked_on()
            .any(|lower| forecast.to_rebase.contains(&lower.task));
        if (error.is::<Conflict>() || is_above_a_conflict) && ticket.may_be_rebased(change) {
            forecast.to_rebase.push(id.clone());
        }
        forecast.refused.push((id, error));
    }
    forecast
}

async fn read<'a>(ticket: Ticket<'a>, request: &AcceptRequest) -> Result<Candidate<'a>> {
    ensure!(
        ticket.run_under_way().await?.is_none(),
        "it is being worked on."
    );
    let stored = recorded_change(&ticket).await?;
    let change = ticket.changes.without_undone_landings(&stored).await?;
    let candidate = Candidate::new(ticket, change, request).await?;
    if !request.skips_edits {
        candidate.edits_to_leave_out(request, &|_| ()).await?;
    }
    Ok(candidate)
}

/// Plans each candidate on top of those before it that can land.
async fn plan_each(candidates: &[Candidate<'_>], request: &AcceptRequest) -> Vec<Result<()>> {
    let fits_the_checkouts = async |planner: &Planner<'_>| {
        for target in &planner.targets {
            advance::plan(target, candidates).await?;
        }
        anyhow::Ok(())
    };
    let mut results = Vec::new();
    // Looking at the person's files is slow, so do it for each task only if they are in the way of all together.
    for looks_each_time in [false, true] {
        let mut planner = Planner::new(candidates, request);
        results.clear();
        for candidate in 0..candidates.len() {
            let before = planner.targets.clone();
            let mut result = planner.add(candidate).await;
            if looks_each_time && result.is_ok() {
                result = fits_the_checkouts(&planner).await;
            }
            if result.is_err() {
                planner.targets = before;
            }
            results.push(result);
        }
        if looks_each_time || fits_the_checkouts(&planner).await.is_ok() {
            break;
        }
    }
    results
}

impl Forecast {
    /// The tasks that would land before `task`, and with which it conflicts.
    pub fn rivals_of(&self, task: &TaskId) -> Vec<TaskId> {
        let refusal = self.refused.iter().find(|(id, _)| id == task);
        let conflict = refusal.and_then(|(_, error)| error.downcast_ref::<Conflict>());
        conflict
            .map(|conflict| conflict.with.clone())
            .unwrap_or_default()
    }

    /// A line for each task that cannot land, and then the commands to run. `lead` introduces that which lands the others.
    pub fn advice(&self, lead: &str, request: &AcceptRequest, wording: Wording) -> Vec<String> {
        let mut lines = Vec::new();
        for (id, error) in &self.refused {
            if !error.is::<LowerNotLanded>() {
                lines.push(format!("Task {id} cannot land: {error:#}"));
            }
        }
        if !self.landing.is_empty() {
            let accept = wording(Control::AcceptAll {
                tasks: &self.landing,
                flags: &flags(request),
            });
            lines.push(format!("{lead}: {accept}"));
        }
        if !self.to_rebase.is_empty() {
            let to = if self.landing.is_empty() {
                "To"
            } else {
                "Then, to"
            };
            let rebase = wording(Control::RebaseAll(&self.to_rebase));
            lines.push(format!("{to} have the conflicts resolved: {rebase}"));
        }
        lines
    }
}

/// Words a refused accept, with the commands that would do as much as can be done.
pub(super) async fn explain(
    refusal: AcceptRefusal,
    candidates: &[Candidate<'_>],
    request: &AcceptRequest,
) -> anyhow::Error {
    let Candidate { ticket, change, .. } = &candidates[refusal.candidate];
    let mut ids: Vec<TaskId> = candidates
        .iter()
        .map(|other| other.ticket.task.id.clone())
        .collect();
    let mut lead = "To land the others";
    if refusal.error.is::<LowerNotLanded>() {
        lead = "To land it from the bottom of its stack up";
        let below = ticket.changes.store().below_change(change).await;
        let waiting = below
            .iter()
            .flatten()
            .filter(|lower| lower.state().is_undecided());
        ids.extend(waiting.map(|lower| lower.task().clone()));
    } else if !refusal.error.is::<Conflict>() || ids.len() == 1 {
        ids.remove(refusal.candidate);
    }

    let mut lines = vec![
        format!("task {} cannot land: {:#}", ticket.task.id, refusal.error),
        "Nothing was changed.".to_owned(),
    ];
    // If the tracker fails now, the refusal just comes without advice.
    if let Ok(mut tickets) = Ticket::find_each(ticket.changes.resources, &ids, None).await
        && Ticket::sort_for_landing(&mut tickets).await.is_ok()
    {
        let request = AcceptRequest {
            revision: None,
            ..request.clone()
        };
        let mut forecast = forecast(tickets, &request).await;
        if refusal.error.is::<LowerNotLanded>() && !forecast.landing.contains(&ticket.task.id) {
            lead = "To land the others";
        } else {
            forecast.refused.retain(|(id, _)| *id != ticket.task.id);
        }
        let wording = ticket.changes.resources.wording;
        lines.extend(forecast.advice(lead, &request, wording));
    }
    anyhow!(lines.join("\n"))
}

/// The request's flags that apply to any number of tasks, each after a space.
fn flags(request: &AcceptRequest) -> String {
    let mut text = String::new();
    for (flag, value) in [("onto", &request.onto), ("branch", &request.branch)] {
        text.extend(
            value
                .iter()
                .map(|value| format!(" --{flag} {}", shell_word(value))),
        );
    }
    let switches = [
        (" --pr", request.opens_pull_request),
        (" --reply", request.posts_answers),
        (" --no-checks", request.skips_checks),
        (" --mixed", request.allows_mixed),
        (" --without-edits", request.skips_edits),
        (" --with-secrets", request.allows_secrets),
        (" --formatted", request.allows_formatting),
    ];
    text.extend(
        switches
            .iter()
            .filter(|(_, is_on)| *is_on)
            .map(|(flag, _)| *flag),
    );
    text
}
