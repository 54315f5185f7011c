//! The tasks that a task depends on, and those that depend on it.

use std::collections::HashSet;

use anyhow::Result;
use maud::{Markup, html};

use super::Review;
use crate::board::layout::name;
use crate::board::parts::{stage_pill, task_link};
use crate::model::change::Stat;
use crate::model::ids::TaskId;
use crate::model::stack::StackHistory;
use crate::model::task::{Stage, Task};
use crate::review::seen::Seen;
use crate::review::ticket::Ticket;
use crate::review::waiting;

/// How many tasks of a stack are followed in each direction.
const MAX_TASKS: usize = 100;

/// The ids of the stack that `task` is in, from the bottom up, including its own. The walk stops at a cycle.
fn stack_of<'a>(task: &'a Task, open: &'a [Task]) -> Vec<&'a TaskId> {
    let mut ids = vec![&task.id];
    let mut seen: HashSet<&TaskId> = ids.iter().copied().collect();
    let mut lower = task.on.as_ref();
    while let Some(id) = lower.filter(|id| ids.len() <= MAX_TASKS && seen.insert(id)) {
        ids.insert(0, id);
        lower = open
            .iter()
            .find(|other| other.id == *id)
            .and_then(|other| other.on.as_ref());
    }
    let own_place = ids.len() - 1;
    let mut next = own_place;
    while let Some(&id) = ids.get(next).filter(|_| ids.len() <= own_place + MAX_TASKS) {
        let upper = open.iter().filter(|other| other.on.as_ref() == Some(id));
        ids.extend(upper.map(|other| &other.id).filter(|id| seen.insert(id)));
        next += 1;
    }
    ids
}

/// A task of the stack, as the form that accepts the whole stack shows it.
pub struct Member {
    pub seen: Seen,
    pub stat: Stat,
    pub verdict: String,
}

impl Review<'_> {
    /// The section on the task's stack, and the tasks that can be accepted with it.
    pub(super) async fn stack(&self) -> Result<(Markup, Vec<Member>)> {
        let open = self.visit.open_tasks(self.ticket.org).await?;
        let section = self.stack_section(&open).await?;
        Ok((section, self.read_stack_members(&open).await?))
    }

    /// The other tasks of the stack whose work waits in Review, from the bottom up.
    async fn read_stack_members(&self, open: &[Task]) -> Result<Vec<Member>> {
        let (resources, own) = (&self.visit.resources, &self.ticket);
        let mut history = StackHistory::default();
        let mut members = Vec::new();
        for id in stack_of(&own.task, open) {
            let is_other = |task: &&Task| task.id == *id && *id != own.task.id;
            let Some(task) = open.iter().find(is_other) else {
                continue;
            };
            let stage = resources.store.known_stage(&own.org.name, id).await?;
            let ticket = Ticket::new(resources, own.org, task.clone());
            let (Some(Stage::Review), Some(run), Some(change)) =
                (stage, ticket.last_run().await?, ticket.change().await?)
            else {
                continue;
            };
            if change.is_proposed() {
                continue;
            }
            let run = run.as_of(&change);
            let marks = waiting::marks(&resources.store, &change, Some(&run), &mut history).await?;
            members.push(Member {
                stat: change.stat(),
                verdict: waiting::verdict(&run, &marks),
                seen: Seen {
                    task: id.clone(),
                    stage: Stage::Review,
                    run: Some(run.id),
                    revision: Some(change.revision_id()),
                    title: task.title.clone(),
                },
            });
        }
        Ok(members)
    }

    async fn stack_section(&self, open: &[Task]) -> Result<Markup> {
        let task = &self.ticket.task;
        let stack = stack_of(task, open);
        let followers = open.iter().filter(|other| other.after.contains(&task.id));
        let groups = [
            (
                "Stack, in the order in which it lands",
                if stack.len() > 1 { stack } else { Vec::new() },
            ),
            ("It waits for", task.after.iter().collect()),
            ("Waiting for it", followers.map(|other| &other.id).collect()),
        ];
        let mut lists = Vec::new();
        for (heading, ids) in groups.iter().filter(|(_, ids)| !ids.is_empty()) {
            let mut items = Vec::new();
            for &id in ids.iter().take(2 * MAX_TASKS) {
                items.push(self.relative(id, open).await?);
            }
            lists
                .push(html! { h2 { (heading) } ol.stack { @for item in items { li { (item) } } } });
        }
        Ok(html! { @if !lists.is_empty() { section #stack { @for list in lists { (list) } } } })
    }

    async fn relative(&self, id: &TaskId, open: &[Task]) -> Result<Markup> {
        let (org, own) = (&self.ticket.org.name, &self.ticket.task);
        if *id == own.id {
            return Ok(html! { strong { (name(&own.title)) } " " span.muted { "(this one)" } });
        }
        let task = match open.iter().find(|task| task.id == *id) {
            Some(task) => Some(task.clone()),
            None => self.ticket.tracker.task(id).await?,
        };
        let Some(task) = task else {
            return Ok(html! { "task " (name(id)) ", which does not exist" });
        };
        // Prefer the stage in the store, since the cached listing may be a minute old.
        let stage = self
            .visit
            .resources
            .store
            .known_stage(org, id)
            .await?
            .unwrap_or(task.status);
        Ok(html! { (task_link(org, id, &task.title)) " " (stage_pill(stage)) })
    }
}
