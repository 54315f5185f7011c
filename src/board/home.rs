//! The home page.

use anyhow::Result;
use maud::{Markup, html};

use super::layout::{Tab, WebPage, keyed_region, name, region, with_code};
use super::listings::Health;
use super::parts::{
    outcome, pill, run_rows, stage_name, subject_link, task_address, task_link, task_name,
};
use super::visit::Visit;
use super::{charts, live};
use crate::limits::admission::explain;
use crate::limits::decision::Refusal;
use crate::model::hold::HoldReason;
use crate::model::task::Stage;
use crate::model::text::one_line;
use crate::report::fleet::Activity;
use crate::report::item::{Item, ItemKind};
use crate::report::risks::NO_WORKER;
use crate::report::situation::{Situation, is_a_worker_running};
use crate::report::status::Status;
use crate::review::waiting;
use crate::review::waiting::QueueEntry;

const MAX_TO_REVIEW: usize = 25;
const MAX_CARDS: u32 = 8;
const MAX_RUNS: u32 = 10;
const MAX_ITEMS: usize = 50;
const LIVE_LINES: usize = 12;

pub async fn page(visit: Visit, (): ()) -> Result<Markup> {
    let resources = &visit.resources;
    let situation = &Situation::read(resources).await?;
    let mut status = situation.status().await?;
    let unread = add_failing_trackers(&visit, &mut status.attention);
    let is_ready_for_nobody =
        status.count_in(Stage::Ready) > 0 && !is_a_worker_running(resources).await?;
    let headline = headline(&status, &unread, is_ready_for_nobody);
    let waiting = waiting::queue(resources).await?;
    let heading = html! {
        .row.heading {
            h1 { (headline) }
            @if let Some(first) = waiting.first() {
                a.button.primary href=(task_address(&first.task.org, &first.task.id)) data-key="n" { "Start reviewing" }
            }
        }
        @if is_ready_for_nobody { p.callout.warn { "Tasks are Ready, but " (with_code(NO_WORKER)) "." } }
    };
    let recent = html! {
        section aria-labelledby="recent" {
            .row { h2 #recent { "Recent runs" } a href="/runs" { "All runs" } }
            (run_rows(&resources.config, &resources.store.recent_runs(None, MAX_RUNS).await?))
        }
    };
    let content = html! {
        (region("headline", heading))
        (region("review", to_review(&visit, &waiting, status.count_in(Stage::Review))))
        (region("proposed", proposed(&status)))
        .pair {
            (region("inbox", inbox(&status.attention, &unread)))
            section #live aria-labelledby="now" { h2 #now { "Now" } (now(&visit, situation, &status).await) }
        }
        (region("fleet", fleet(situation, &status)))
        (region("queues", queue(&visit, &status).await?))
        .pair {
            (region("costs", charts::cost(situation, &status).await?))
            (region("quotas", charts::quota(situation, &status).await?))
        }
        (region("payoff", charts::payoff(situation).await?))
        (region("timetable", charts::jobs(situation).await?))
        (region("runs", recent))
    };
    visit
        .show(
            WebPage::new(&headline, content)
                .under(Tab::Overview)
                .following("/live"),
        )
        .await
}

/// The home page as polled by its script, which extracts the regions.
pub async fn live(visit: Visit, (): ()) -> Result<Markup> {
    page(
        Visit {
            is_from_script: true,
            ..visit
        },
        (),
    )
    .await
}

/// Adds an inbox item for each failing tracker, since with no daemon only the board knows of the failure. Returns the
/// orgs whose tracker has not answered yet.
fn add_failing_trackers(visit: &Visit, items: &mut Vec<Item>) -> Vec<String> {
    let mut unread = Vec::new();
    for org in &visit.resources.config.orgs {
        let is_listed = items
            .iter()
            .any(|item| item.kind == ItemKind::TrackerFailing && item.org == org.name);
        match visit.board.listings.health(org) {
            Health::Unread => unread.push(org.name.clone()),
            Health::Failing(reason) if !is_listed => {
                items.insert(
                    0,
                    Item::new(
                        ItemKind::TrackerFailing,
                        &org.name,
                        &org.name,
                        reason,
                        "doctor",
                    ),
                );
            }
            Health::Failing(_) | Health::Fine => {}
        }
    }
    unread
}

fn headline(status: &Status, unread: &[String], is_ready_for_nobody: bool) -> String {
    match (status.count_in(Stage::Review), status.attention.len()) {
        (0, 0) if is_ready_for_nobody => "Nothing will run".to_owned(),
        (0, 0) if unread.is_empty() => "All is well".to_owned(),
        (0, 0) => "Reading the tracker".to_owned(),
        (0, items) => format!("{items} to attend to"),
        (tasks, 0) => format!("{tasks} to review"),
        (tasks, items) => format!("{tasks} to review, {items} to attend to"),
    }
}

fn to_review(visit: &Visit, waiting: &[QueueEntry], count: u64) -> Markup {
    html! {
        @if !waiting.is_empty() {
            section aria-label="To review" {
                ul.list {
                    @for QueueEntry { task, last_run, marks, stat, .. } in waiting.iter().take(MAX_TO_REVIEW) {
                        li.row {
                            div {
                                (task_link(&task.org, &task.id, &task.title))
                                p.small.muted {
                                    (task_name(&visit.resources.config, &task.org, &task.id))
                                    @if stat.files > 0 { " · " (stat) }
                                    @if let Some(run) = last_run { " · " (name(&waiting::verdict(run, marks))) }
                                }
                            }
                            .side { @if let Some(run) = last_run { (outcome(run)) } @for mark in marks { (pill("warn", mark)) } }
                        }
                    }
                }
                @if count > MAX_TO_REVIEW as u64 { p { a href="/tasks?status=review" { "All " (count) " in Review" } } }
            }
        }
    }
}

fn proposed(status: &Status) -> Markup {
    html! {
        @if !status.proposed.is_empty() {
            section aria-labelledby="to-merge" {
                h2 #to-merge { "Waiting to be merged" }
                ul.list {
                    @for task in &status.proposed {
                        li {
                            (task_link(&task.org, &task.id, &task.title))
                            @for pull in &task.pull_requests { p.small.muted { (name(&pull.summary)) } }
                        }
                    }
                }
            }
        }
    }
}

fn inbox(items: &[Item], unread: &[String]) -> Markup {
    let (first, rest) = items.split_at(items.len().min(MAX_ITEMS));
    html! {
        section aria-labelledby="attention" {
            h2 #attention { "Needs attention " @if !items.is_empty() { span.count { (items.len()) } } }
            @for org in unread { p.muted { "The tracker of " (org) " has not answered yet." } }
            @if items.is_empty() && unread.is_empty() { p.muted { "Nothing." } }
            ul.list { @for item in first { (inbox_item(item)) } }
            @if !rest.is_empty() {
                details { summary { (rest.len()) " more" } ul.list { @for item in rest { (inbox_item(item)) } } }
            }
        }
    }
}

fn inbox_item(item: &Item) -> Markup {
    let is_about_a_task = !item.title.is_empty();
    html! {
        li {
            (pill("warn", item.kind))
            @if is_about_a_task { (task_link(&item.org, &item.subject.as_str().into(), &item.title)) }
            @else if let Some(run) = &item.run { a.entry href={ "/runs/" (run) } { (name(&item.subject)) } }
            @else { strong { (name(&item.subject)) } }
            p { (with_code(&one_line(&item.detail, 300))) }
            // An item about a task needs no command, since the task's page has buttons.
            @if !is_about_a_task { code { (name(&item.next)) } }
        }
    }
}

async fn now(visit: &Visit, situation: &Situation<'_>, status: &Status) -> Markup {
    let config = situation.config();
    let current = match &status.current {
        Some(run) => live::show(visit, situation, run, LIVE_LINES).await,
        None => keyed_region("live-run", "", html! { p.muted { "Nothing is running." } }),
    };
    let rest = html! {
        @for run in &status.alongside { .row { div { (subject_link(run)) " runs alongside." } (live::cancel(run)) } }
        @for run in &status.waiting { .row { div { (subject_link(run)) " waits to be resumed." } (live::cancel(run)) } }
        dl {
            @for hold in &status.holds {
                dt { "Hold" }
                @if hold.reason == HoldReason::Stop { dd { "Paused, until you press “Resume”." } }
                @else { dd { (with_code(&explain(config, &Refusal::Held(hold.clone())))) } }
            }
            @for waiting in status.first_waiting_tasks() {
                @let task = &waiting.task;
                dt { "Waiting" } dd { (task_link(&task.org, &task.id, &task.title)) ": " (with_code(&waiting.reason)) }
            }
            @for task in &status.next_tasks { dt { "Next task" } dd { (task_link(&task.org, &task.id, &task.title)) } }
            @if let Some(job) = &status.next_job { dt { "Next job" } dd { (name(&job.name)) " at " (config.local_time(job.at)) } }
            @for signal in &status.signals { dt { "Signal" } dd { (signal.kind) ": " (name(&signal.text)) } }
        }
    };
    html! { (current) (region("coming", rest)) }
}

fn fleet(situation: &Situation<'_>, status: &Status) -> Markup {
    html! {
        @if !status.workers.is_empty() {
            section aria-labelledby="workers" {
                h2 #workers { "Workers" }
                ul.list {
                    @for worker in &status.workers {
                        @let tone = match worker.state { Activity::Running | Activity::Idle => "good", Activity::Stopped => "plain", Activity::Held | Activity::Silent => "warn" };
                        @let detail = worker.detail(situation.config());
                        li.meta {
                            span { (name(&worker.name)) @if worker.is_this { span.muted { " (this one)" } } }
                            (pill(tone, worker.state))
                            @if let Some(run) = &worker.current { a href={ "/runs/" (run.id) } { (name(&detail)) } } @else { (name(&detail)) }
                        }
                    }
                }
            }
        }
    }
}

async fn queue(visit: &Visit, status: &Status) -> Result<Markup> {
    let resources = &visit.resources;
    let mut columns = Vec::new();
    for stage in [Stage::Unreleased, Stage::Ready, Stage::InProgress] {
        let mut tasks = Vec::new();
        for org in &resources.config.orgs {
            tasks.extend(
                resources
                    .store
                    .known_tasks(&org.name, stage, MAX_CARDS)
                    .await?,
            );
        }
        let count = status.count_in(stage);
        columns.push(html! {
            div id=(stage) {
                h3 { (stage_name(stage)) " " span.muted { (count) } }
                ul.cards {
                    @for task in &tasks {
                        li {
                            (task_link(&task.org, &task.id, &task.title))
                            p.small.muted { (task_name(&resources.config, &task.org, &task.id)) @if let Some(priority) = task.priority { " · priority " (priority) } }
                        }
                    }
                }
                @if count > tasks.len() as u64 { p { a href={ "/tasks?status=" (stage) } { "All " (count) } } }
            }
        });
    }
    Ok(html! {
        section aria-labelledby="queue" {
            .row { h2 #queue { "Queue" } a href="/tasks" { "All tasks" } }
            .stages { @for column in columns { (column) } }
        }
    })
}
