//! All tasks, to search and to page through.

use std::collections::HashMap;

use anyhow::Result;
use axum::extract::Query;
use maud::{Markup, html};
use serde::Deserialize;

use super::address;
use super::layout::{Tab, WebPage, name, problem, region};
use super::listings::Health;
use super::parts::{
    PAGE_ROWS, hidden, pager, stage_name, stage_pill, standing, task_link, task_name,
};
use super::visit::Visit;
use crate::config::Org;
use crate::model::ids::TaskId;
use crate::model::run::Kind;
use crate::model::task::Stage;
use crate::store::KnownTask;

/// The order of stages in the list, with those that most need a person first.
const ORDER: [Stage; 5] = [
    Stage::Review,
    Stage::InProgress,
    Stage::Ready,
    Stage::Unreleased,
    Stage::Done,
];

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Search {
    /// Words, each of which has to be in the title or the id.
    q: String,
    status: Option<Stage>,
    page: usize,
}

impl Search {
    fn address(&self, status: Option<Stage>) -> String {
        let status = status.map(|status| format!("&status={status}"));
        address("/tasks", &[("q", &self.q)]) + &status.unwrap_or_default()
    }
}

/// All of the org's tasks that the store or the tracker knows. Tracker errors are added to `problems`.
async fn of_org(visit: &Visit, org: &Org, problems: &mut Vec<Markup>) -> Result<Vec<KnownTask>> {
    let store = &visit.resources.store;
    let mut tasks = Vec::new();
    for stage in Stage::ALL {
        tasks.extend(store.known_tasks(&org.name, stage, u32::MAX).await?);
    }
    if !org.is_local() {
        let mut others: HashMap<TaskId, KnownTask> = HashMap::new();
        others.extend(
            store
                .tasks_that_ran(&org.name)
                .await?
                .into_iter()
                .map(|task| (task.id.clone(), task)),
        );
        let listed = visit.all_tasks(org).await;
        for task in listed.iter().flat_map(|tasks| tasks.iter()) {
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
            others.insert(task.id.to_string().into(), known);
        }
        for task in &tasks {
            others.remove(&task.id);
        }
        let mut others: Vec<KnownTask> = others.into_values().collect();
        others.sort_by(|one, other| (one.moved_at, &one.id).cmp(&(other.moved_at, &other.id)));
        tasks.extend(others);
        match (listed, visit.board.listings.health(org)) {
            (Err(error), _) => problems.push(problem(&error)),
            (_, Health::Failing(reason)) => problems.push(problem(&anyhow::Error::msg(reason))),
            _ => {}
        }
    }
    Ok(tasks)
}

pub async fn page(visit: Visit, Query(search): Query<Search>) -> Result<Markup> {
    let resources = &visit.resources;
    let (mut tasks, mut problems) = (Vec::new(), Vec::new());
    for org in &resources.config.orgs {
        tasks.extend(of_org(&visit, org, &mut problems).await?);
    }
    let words = search.q.to_lowercase();
    tasks.retain(|task| {
        let text = format!("{} {}", task.id, task.title).to_lowercase();
        words.split_whitespace().all(|word| text.contains(word))
    });
    tasks.sort_by_key(|task| {
        let newest_first = (task.status == Stage::Done).then_some(std::cmp::Reverse(task.moved_at));
        (
            ORDER.iter().position(|stage| *stage == task.status),
            newest_first,
        )
    });
    let with = |status: Option<Stage>| {
        tasks
            .iter()
            .filter(move |task| status.is_none_or(|status| task.status == status))
    };
    let page = search.page.max(1);
    let mut rest = with(search.status).skip((page - 1).saturating_mul(PAGE_ROWS));
    let mut rows = Vec::new();
    for task in rest.by_ref().take(PAGE_ROWS) {
        let last_run = resources
            .store
            .runs_of(Some(&task.org), Kind::Task, &task.id, 1)
            .await?
            .pop();
        rows.push(html! {
            li.row {
                div {
                    (task_link(&task.org, &task.id, &task.title))
                    p.small.muted { (task_name(&resources.config, &task.org, &task.id)) @if let Some(priority) = task.priority { " · priority " (priority) } }
                }
                .side { @if let Some(run) = last_run.filter(|_| task.status == Stage::Review) { (standing(&run)) } (stage_pill(task.status)) }
            }
        });
    }
    let list = html! {
        nav.tabs aria-label="Stages" {
            @for status in [None].into_iter().chain(ORDER.map(Some)) {
                a href=(search.address(status)) aria-current=[(status == search.status).then_some("true")] {
                    (status.map_or("All", stage_name)) " " span.muted { (with(status).count()) }
                }
            }
        }
        @for problem in problems { (problem) }
        @if rows.is_empty() { p.muted { "No task is here" @if !search.q.is_empty() { " with “" (name(&search.q)) "” in its title or id" } "." } }
        ul.list { @for row in rows { (row) } }
        (pager(&search.address(search.status), page, rest.next().is_some()))
    };
    let content = html! {
        .row.heading {
            h1 { "Tasks" }
            form.search role="search" action="/tasks" {
                input #search type="search" name="q" value=(search.q) aria-label="Words of a title, or an id" placeholder="Words of a title, or an id" data-key="/";
                @if let Some(status) = search.status { (hidden("status", &status.to_string())) }
                button { "Search" }
            }
        }
        section { (region("tasks", list)) }
    };
    visit
        .show(
            WebPage::new("Tasks", content)
                .under(Tab::Tasks)
                .live_if(true),
        )
        .await
}
