//! All tasks, to search and to page through.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use axum::extract::Query;
use maud::{Markup, html};

use super::fate::{Fate, fate_pill};
use super::layout::{Tab, WebPage, name, problem, region};
use super::listings::Health;
use super::parts::{
    PAGE_ROWS, hidden, pager, stage_name, standing, task_button, task_link, task_name, when,
};
use super::search::{Listed, Search};
use super::visit::Visit;
use crate::config::Org;
use crate::model::ids::TaskId;
use crate::model::task::{Stage, Task};
use crate::model::text::printable;
use crate::store::KnownTask;

/// The order of stages in the list, with those that most need a person first.
const ORDER: [Stage; 5] = [
    Stage::Review,
    Stage::InProgress,
    Stage::Ready,
    Stage::Unreleased,
    Stage::Done,
];

/// The org's tasks that the store knows, then those that only the tracker has `listed` or that once ran.
async fn known_tasks(visit: &Visit, org: &Org, listed: &[Task]) -> Result<Vec<KnownTask>> {
    let store = &visit.resources.store;
    let mut tasks = Vec::new();
    for stage in Stage::ALL {
        tasks.extend(store.known_tasks(&org.name, stage, u32::MAX).await?);
    }
    if org.is_local() {
        return Ok(tasks);
    }
    let ran = store.tasks_that_ran(&org.name).await?.into_iter();
    let mut others: HashMap<TaskId, KnownTask> = ran.map(|task| (task.id.clone(), task)).collect();
    for task in listed {
        let known = KnownTask {
            org: org.name.clone(),
            id: task.id.clone(),
            title: task.title.clone(),
            status: task.status,
            priority: task.priority,
            moved_at: others
                .get(&task.id)
                .map_or(task.created_at, |ran| ran.moved_at),
        };
        others.insert(task.id.clone(), known);
    }
    for task in &tasks {
        others.remove(&task.id);
    }
    let mut others: Vec<KnownTask> = others.into_values().collect();
    others.sort_by(|one, other| (one.moved_at, &one.id).cmp(&(other.moved_at, &other.id)));
    tasks.extend(others);
    Ok(tasks)
}

/// All of the org's tasks. What the tracker cannot tell is added to `notes`.
async fn of_org(
    visit: &Visit,
    org: &Org,
    search: &Search,
    notes: &mut Vec<Markup>,
) -> Result<Vec<Listed>> {
    let tracker = visit.resources.tracker(org);
    let listed = visit.all_tasks(org).await;
    let mut texts = HashMap::new();
    match (&listed, visit.board.listings.health(org)) {
        (Err(error), _) => notes.push(problem(error)),
        (_, Health::Failing(reason)) => notes.push(problem(&anyhow::Error::msg(reason))),
        _ if search.has_words() => match tracker.texts().await {
            Ok(Some(all)) => texts = all,
            Ok(None) => notes.push(html! { p.small.muted { "In " (org.name) ", only titles and ids can be searched." } }),
            Err(error) => notes.push(problem(&error)),
        },
        _ => {}
    }
    let listed = listed.unwrap_or_default();
    let by_id: HashMap<&TaskId, &Task> = listed.iter().map(|task| (&task.id, task)).collect();
    let states = visit.resources.store.change_states(&org.name).await?;
    let tasks = known_tasks(visit, org, &listed).await?.into_iter();
    let rows = tasks.map(|task| Listed {
        workplace: by_id.get(&task.id).and_then(|task| task.workplace.clone()),
        fate: Fate::of(
            task.status,
            states.get(&tracker.claim_key(&task.id)).copied(),
        ),
        text: texts.remove(&task.id).unwrap_or_default(),
        task,
    });
    Ok(rows.collect())
}

async fn row(visit: &Visit, listed: &Listed) -> Result<Markup> {
    let (resources, task) = (&visit.resources, &listed.task);
    let mut last_run = None;
    if task.status == Stage::Review && listed.fate.is_none() {
        last_run = resources.store.newest_run(&task.org, &task.id).await?;
    }
    Ok(html! {
        li.row {
            div {
                (task_link(&task.org, &task.id, &task.title))
                p.small.muted {
                    (task_name(&resources.config, &task.org, &task.id))
                    @if let Some(workplace) = &listed.workplace { " · " (name(workplace)) }
                    " · " (when(&resources.config, task.moved_at))
                    @if let Some(priority) = task.priority { " · priority " (priority) }
                }
            }
            .side {
                @if let Some(run) = last_run { (standing(&run)) }
                @if task.status == Stage::Ready { (task_button("/to-front", &task.org, &task.id, "Move to the front")) }
                (fate_pill(task.status, listed.fate))
            }
        }
    })
}

fn search_form(search: &Search, tasks: &[Listed]) -> Markup {
    let workplaces: BTreeSet<&String> = tasks.iter().flat_map(|task| &task.workplace).collect();
    html! {
        form.search role="search" action="/tasks" {
            input #search type="search" name="q" value=(search.q) aria-label="Words, or an id" placeholder="Words, or an id" data-key="/";
            select name="workplace" aria-label="Workplace" {
                option value="" { "Any workplace" }
                @for workplace in workplaces { option value=(workplace) selected[*workplace == search.workplace] { (printable(workplace)) } }
            }
            select name="fate" aria-label="Fate" {
                option value="" { "Any fate" }
                @for fate in Fate::ALL { option value=(fate) selected[fate.to_string() == search.fate] { (fate.name()) } }
            }
            @if let Some(status) = search.status { (hidden("status", &status.to_string())) }
            button { "Search" }
        }
    }
}

pub async fn page(visit: Visit, Query(search): Query<Search>) -> Result<Markup> {
    let (mut tasks, mut notes) = (Vec::new(), Vec::new());
    for org in &visit.resources.config.orgs {
        tasks.extend(of_org(&visit, org, &search, &mut notes).await?);
    }
    let form = search_form(&search, &tasks);
    tasks.retain(|task| search.finds(task));
    tasks.sort_by_key(|Listed { task, .. }| {
        let newest_first = (task.status == Stage::Done).then_some(std::cmp::Reverse(task.moved_at));
        (
            ORDER.iter().position(|stage| *stage == task.status),
            newest_first,
        )
    });
    let with = |status: Option<Stage>| {
        tasks
            .iter()
            .filter(move |listed| status.is_none_or(|status| listed.task.status == status))
    };
    let page = search.page.max(1);
    let mut rest = with(search.status).skip((page - 1).saturating_mul(PAGE_ROWS));
    let mut rows = Vec::new();
    for listed in rest.by_ref().take(PAGE_ROWS) {
        rows.push(row(&visit, listed).await?);
    }
    let list = html! {
        nav.tabs aria-label="Stages" {
            @for status in [None].into_iter().chain(ORDER.map(Some)) {
                a href=(search.address(status)) aria-current=[(status == search.status).then_some("true")] {
                    (status.map_or("All", stage_name)) " " span.muted { (with(status).count()) }
                }
            }
        }
        @for note in notes { (note) }
        @if rows.is_empty() { p.muted { "No task is here" @if search.has_words() { " with “" (name(&search.q)) "”" } "." } }
        ul.list { @for row in rows { (row) } }
        (pager(&search.address(search.status), page, rest.next().is_some()))
    };
    let content = html! {
        .row.heading { h1 { "Tasks" } (form) }
        section { (region("tasks", list)) }
    };
    // A search for words reads every text, which is too much to repeat while the page is open.
    let page = WebPage::new("Tasks", content).live_if(!search.has_words());
    visit.show(page.under(Tab::Tasks)).await
}
