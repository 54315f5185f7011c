//! Validates the dependencies that a user gives a task with `--after` and `--on`.

use std::collections::HashMap;

use anyhow::Result;

use crate::model::error::bad_input;
use crate::model::ids::TaskId;
use crate::model::task::Links;
use crate::store::Store;
use crate::tracker::Tracker;

/// Resolves ids as the user typed them to full ids, and drops duplicates.
pub async fn resolve(store: &Store, tracker: &dyn Tracker, typed: &Links) -> Result<Links> {
    let mut links = Links::default();
    for id in &typed.after {
        let id = whole_id(tracker, id).await?;
        if !links.after.contains(&id) {
            links.after.push(id);
        }
    }
    if let Some(id) = &typed.on {
        links.on = Some(whole_id(tracker, id).await?);
    }
    if let Some(reason) = reason_not_to_follow(store, tracker, &links).await? {
        return Err(bad_input!("{reason}"));
    }
    Ok(links)
}

/// A plan is Done before its steps have run, so a task that followed it would start without their work.
pub async fn reason_not_to_follow(
    store: &Store,
    tracker: &dyn Tracker,
    links: &Links,
) -> Result<Option<String>> {
    for id in links.ids() {
        if store.is_a_plan(&tracker.claim_key(id)).await? {
            return Ok(Some(format!(
                "task {id} is a plan, which changes nothing; follow its last step instead"
            )));
        }
    }
    Ok(None)
}

async fn whole_id(tracker: &dyn Tracker, id: &TaskId) -> Result<TaskId> {
    match tracker.task(id).await? {
        Some(task) => Ok(task.id),
        None => Err(bad_input!(
            "the org has no task `{id}` to follow; look its id up in the list of tasks"
        )),
    }
}

/// Fails if the task `id` would, by following `links`, wait for itself.
pub async fn refuse_a_cycle(tracker: &dyn Tracker, id: &TaskId, links: &Links) -> Result<()> {
    // Maps each visited task to the task that depends on it.
    let mut followers: HashMap<TaskId, TaskId> = HashMap::new();
    let mut to_visit = vec![(id.to_owned(), links.clone())];
    while let Some((follower, links)) = to_visit.pop() {
        for next in links.ids() {
            if followers.contains_key(next) {
                continue;
            }
            followers.insert(next.clone(), follower.clone());
            if next == id {
                let way = cycle_path(id, &followers).join(" follows ");
                return Err(bad_input!(
                    "that would make a cycle, in which no task could start: {way}"
                ));
            }
            if let Some(task) = tracker.task(next).await? {
                to_visit.push((next.clone(), task.links()));
            }
        }
    }
    Ok(())
}

fn cycle_path<'a>(id: &'a TaskId, followers: &'a HashMap<TaskId, TaskId>) -> Vec<&'a str> {
    let mut way = vec![id];
    let mut current = &followers[id];
    while current != id {
        way.push(current);
        current = &followers[current];
    }
    way.push(id);
    way.reverse();
    way.into_iter().map(AsRef::as_ref).collect()
}
