//! Stacking tasks that are rebased together and conflict with each other. Rebased apart, they would conflict again.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::Tell;
use super::edit::EditRequest;
use super::ticket::Ticket;
use crate::change::difference;
use crate::model::change::Change;
use crate::model::error::BadInput;
use crate::model::ids::TaskId;
use crate::model::task::{Links, TaskEdit};
use crate::queue::links::refuse_a_cycle;

/// Which task each task builds on, where that one has yet to land.
#[derive(Default)]
struct Stacks(HashMap<TaskId, TaskId>);

impl Stacks {
    /// The task and those below it, from the top down. It ends in a cycle too.
    fn down_from<'a>(&'a self, task: &'a TaskId) -> Vec<&'a TaskId> {
        let all = std::iter::successors(Some(task), |task| self.0.get(*task));
        all.take(self.0.len() + 1).collect()
    }

    /// The task that must be put on `lower` for `upper` to get above it: the lowest of those in the stack of `upper`
    /// that the two do not share. `None` if one is above the other already.
    fn task_to_move(&self, lower: &TaskId, upper: &TaskId) -> Option<TaskId> {
        let (lowers, uppers) = (self.down_from(lower), self.down_from(upper));
        if uppers.contains(&lower) {
            return None;
        }
        let own = uppers.into_iter().take_while(|task| !lowers.contains(task));
        own.last().cloned()
    }
}

/// Puts each of the tasks on the one before it with which it conflicts. `tickets` must be in landing order.
pub async fn stack_conflicting(tickets: &[Ticket<'_>], say: Tell<'_>) -> Result<()> {
    let mut members = Vec::new();
    let mut stacks = Stacks::default();
    for ticket in tickets {
        let change = ticket.change().await?.unwrap_or_default();
        let is_free = ticket.run_under_way().await?.is_none();
        if is_free && change.require_work_in_progress().is_ok() && ticket.may_be_rebased(&change) {
            members.push((ticket, change));
        }
        if let Some(lower) = &ticket.task.on {
            let of_lower = ticket
                .changes
                .store()
                .change(&ticket.tracker.claim_key(lower))
                .await?;
            if of_lower.is_none_or(|change| !change.is_accepted()) {
                stacks.0.insert(ticket.task.id.clone(), lower.clone());
            }
        }
    }

    for (position, (upper, change)) in members.iter().enumerate() {
        for (lower, lower_change) in members[..position].iter().rev() {
            let (lower_id, upper_id) = (&lower.task.id, &upper.task.id);
            let Some(id) = stacks.task_to_move(lower_id, upper_id) else {
                continue;
            };
            if lower.org.name != upper.org.name || !do_conflict(upper, lower_change, change).await?
            {
                continue;
            }
            let Some((moved, _)) = members.iter().find(|(ticket, _)| ticket.task.id == id) else {
                say(&format!(
                    "Task {upper_id} conflicts with task {lower_id}, but stays on task {id}, which is not released."
                ));
                continue;
            };
            let links = Links {
                on: Some(lower_id.clone()),
                ..moved.task.links()
            };
            // The lower task waits for this one already, by `--after`, and so will start with its work.
            match refuse_a_cycle(moved.tracker, &id, &links).await {
                Err(error) if error.is::<BadInput>() => continue,
                checked => checked?,
            }
            set_links(moved, links).await.with_context(|| {
                format!("cannot put task {id} on task {lower_id}, so none was released")
            })?;
            say(&format!(
                "Task {id} now builds on task {lower_id}, as task {upper_id} conflicts with that."
            ));
            stacks.0.insert(id, lower_id.clone());
        }
    }
    Ok(())
}

async fn set_links(ticket: &Ticket<'_>, links: Links) -> Result<()> {
    let edit = TaskEdit {
        links: Some(links),
        ..TaskEdit::default()
    };
    let request = EditRequest {
        edit,
        ..EditRequest::default()
    };
    ticket.edit(request).await.map(drop)
}

/// Whether the two changes conflict in a file that both change.
async fn do_conflict(ticket: &Ticket<'_>, lower: &Change, upper: &Change) -> Result<bool> {
    let changes = &ticket.changes;
    for part in upper.work() {
        let Some(other) = changes.work_in(lower.parts(), &changes.top_of(part)?) else {
            continue;
        };
        changes.repository_of(lower, other).await?;
        let repository = changes.repository_of(upper, part).await?;
        let merged = repository.merge(difference(part), &other.result).await?;
        let edits = repository
            .edits_between(&other.start, &other.result)
            .await?;
        if merged.conflicts.iter().any(|path| edits.contains_key(path)) {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_moves_whole_and_never_onto_itself() {
        let links = [("b", "a"), ("c", "b"), ("y", "x"), ("z", "a")];
        let stacks = Stacks(
            links
                .map(|(upper, lower)| (upper.into(), lower.into()))
                .into(),
        );
        let to_move = |lower: &str, upper: &str| stacks.task_to_move(&lower.into(), &upper.into());
        assert_eq!(to_move("c", "y"), Some("x".into()));
        assert_eq!(to_move("c", "z"), Some("z".into()));
        assert_eq!(to_move("a", "c"), None);
        assert_eq!(to_move("c", "a"), None);
    }
}
