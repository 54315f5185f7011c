//! The first page.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use maud::{Markup, html};

use super::layout::{cancel_button, dollars, frame, standing, task_actions};
use super::visit::Visit;
use super::{Board, charts, locked, run};
use crate::model::admission::Refusal;
use crate::model::hold::HoldReason;
use crate::model::run::Kind;
use crate::model::task::Stage;
use crate::model::text::{duration, one_line};
use crate::readiness::admission::explain;
use crate::report::fleet::Activity;
use crate::report::item::Item;
use crate::report::situation::Situation;
use crate::report::status::Status;
use crate::tracker;

const MAX_CARDS: u32 = 25;
const MAX_ITEMS: usize = 50;
const LIVE_LINES: usize = 12;
const TRACKER_INTERVAL: Duration = Duration::from_mins(1);

pub async fn page(visit: Visit, (): ()) -> Result<Markup> {
    read_trackers_soon(&visit.board);
    let situation = &Situation::read(&visit.config, &visit.store).await?;
    let notice = locked(&visit.board.notice).take();
    let (config, status) = (situation.config, situation.status().await?);
    let has = |reason| status.holds.iter().any(|hold| hold.reason == reason);
    let tools = html! {
        span.pill.(if status.worker.is_some() { "good" } else { "plain" }) { @if status.worker.is_some() { "worker running" } @else { "no worker" } }
        @if has(HoldReason::Stop) || has(HoldReason::Billing) { form method="post" action="/resume" { button.primary { "Resume" } } }
        @if !has(HoldReason::Stop) { form method="post" action="/pause" { button { "Pause" } } }
    };
    let content = html! {
        @if let Some(notice) = notice { p.notice role="status" { (notice) } }
        p.notice #changed hidden { "Something has changed. " a href="/" { "Reload" } }
        .pair {
            (inbox(&status.attention))
            section aria-labelledby="now" { h2 #now { "Now" } (now(situation, &status).await?) }
        }
        (fleet(situation, &status))
        (queue(situation, &status).await?)
        .pair { (charts::cost(situation, &status).await?) (charts::quota(situation, &status).await?) }
        (charts::jobs(situation).await?)
        (recent(situation).await?)
    };
    let title = if status.attention.is_empty() {
        "All is well".to_owned()
    } else {
        format!("{} to attend to", status.attention.len())
    };
    Ok(frame(config, &title, tools, content))
}

/// The part that the page fetches again every few seconds.
pub async fn live(visit: Visit, (): ()) -> Result<Markup> {
    let situation = &Situation::read(&visit.config, &visit.store).await?;
    now(situation, &situation.status().await?).await
}

fn inbox(items: &[Item]) -> Markup {
    html! {
        section #inbox aria-labelledby="attention" {
            h1 #attention { "Needs attention " @if !items.is_empty() { span.count { (items.len()) } } }
            @if items.is_empty() { p.calm { "All is well." } }
            ul.items {
                @for item in items.iter().take(MAX_ITEMS) {
                    li {
                        span.pill.warn { (item.kind.to_string().replace('_', " ")) } " "
                        @let name = if item.title.is_empty() { &item.subject } else { &item.title };
                        @if let Some(run) = &item.run { a href={ "/runs/" (run) } { bdi { (name) } } } @else { strong { bdi { (name) } } }
                        p { (one_line(&item.detail, 300)) }
                        code { (item.next) }
                    }
                }
            }
            @if items.len() > MAX_ITEMS { p.muted { "And " (items.len() - MAX_ITEMS) " more." } }
        }
    }
}

/// Its stamp changes when the rest of the page is out of date.
async fn now(situation: &Situation<'_>, status: &Status) -> Result<Markup> {
    let (config, mut stamp) = (situation.config, DefaultHasher::new());
    let newest = situation
        .store
        .recent_runs(None, 1)
        .await?
        .pop()
        .map(|run| (run.id, run.phase.to_string()));
    let keys: Vec<String> = status.attention.iter().map(Item::key).collect();
    (
        newest,
        keys,
        format!("{:?}", status.queues),
        status.holds.len(),
        status.worker.is_some(),
    )
        .hash(&mut stamp);
    Ok(html! {
        #live data-stamp=(stamp.finish()) {
            @if let Some(run) = &status.current {
                .row {
                    p {
                        a href={ "/runs/" (run.id) } { bdi { (run.title) } } br;
                        span.muted { (run.kind) " of " (run.org) ", for " span #elapsed { (duration(situation.now.duration_since(run.started_at).unsigned_abs())) } }
                    }
                    (cancel_button(run))
                }
                pre #output tabindex="0" aria-label="Latest output" { (run::log(config, run, LIVE_LINES)) }
            } @else {
                p.muted { "Nothing is running." }
            }
            @for run in &status.waiting {
                .row { p { a href={ "/runs/" (run.id) } { bdi { (run.title) } } " waits to be resumed." } (cancel_button(run)) }
            }
            dl {
                @for hold in &status.holds { dt { "Hold" } dd { (explain(config, &Refusal::Held(hold.clone()))) } }
                @for waiting in status.first_waiting_tasks() {
                    dt { "Waiting" } dd { bdi { (waiting.task.title) } ": " (waiting.reason) }
                }
                @for task in &status.next_tasks { dt { "Next task" } dd { bdi { (task.title) } } }
                @if let Some(job) = &status.next_job { dt { "Next job" } dd { bdi { (job.name) } " at " (config.local_time(job.at)) } }
                @for signal in &status.signals { dt { "Signal" } dd { (signal.kind) ": " (signal.text) } }
            }
        }
    })
}

fn fleet(situation: &Situation<'_>, status: &Status) -> Markup {
    html! {
        @if !status.workers.is_empty() {
            section #fleet aria-labelledby="workers" {
                h2 #workers { "Workers" }
                table {
                    @for worker in &status.workers {
                        @let tone = match worker.state { Activity::Running | Activity::Idle => "good", Activity::Stopped => "plain", Activity::Held | Activity::Silent => "warn" };
                        @let detail = worker.detail(situation.config);
                        tr {
                            td { bdi { (worker.name) } @if worker.is_this { span.muted { " (this one)" } } }
                            td { span.pill.(tone) { (worker.state) } }
                            td { @if let Some(run) = &worker.current { a href={ "/runs/" (run.id) } { bdi { (detail) } } } @else { (detail) } }
                        }
                    }
                }
            }
        }
    }
}

async fn queue(situation: &Situation<'_>, status: &Status) -> Result<Markup> {
    let (config, store, mut columns) = (situation.config, situation.store, Vec::new());
    for (stage, name) in
        Stage::OPEN
            .into_iter()
            .zip(["Unreleased", "Ready", "In progress", "Review"])
    {
        let mut cards = Vec::new();
        for org in &config.orgs {
            for task in store.known_tasks(&org.name, stage, MAX_CARDS).await? {
                let last = store
                    .runs_of(Some(&org.name), Kind::Task, &task.id, 1)
                    .await?
                    .pop();
                cards.push(html! {
                    li {
                        @if let Some(run) = &last { a href={ "/runs/" (run.id) } { bdi { (task.title) } } } @else { bdi { (task.title) } }
                        p.muted { (task.org) " · " (one_line(&task.id, 24)) @if let Some(priority) = task.priority { " · priority " (priority) } }
                        @if let Some(run) = last.filter(|_| stage >= Stage::InProgress) { p { (standing(&run)) } }
                        (task_actions(&task.org, &task.id, &task.title, stage))
                    }
                });
            }
        }
        let count: u64 = status.queues.values().map(|queue| queue[&stage]).sum();
        columns.push(html! {
            div id=(stage) {
                h3 { (name) " " span.muted { (count) } }
                ul.cards { @for card in &cards { (card) } }
                @if count > cards.len() as u64 { p.muted { "And " (count - cards.len() as u64) " more." } }
            }
        });
    }
    Ok(
        html! { section aria-labelledby="queue" { h2 #queue { "Queue" } .stages { @for column in columns { (column) } } } },
    )
}

async fn recent(situation: &Situation<'_>) -> Result<Markup> {
    let runs = situation.store.recent_runs(None, 15).await?;
    Ok(html! {
        section aria-labelledby="recent" {
            h2 #recent { "Recent runs" }
            @if runs.is_empty() { p.muted { "None yet." } }
            table {
                @for run in &runs {
                    tr {
                        td.when.muted { (situation.config.local_time(run.started_at)) }
                        td { a href={ "/runs/" (run.id) } { bdi { (run.title) } } }
                        td { (standing(run)) }
                        td.number { (dollars(run)) }
                    }
                }
            }
        }
    })
}

/// In the background, since the page must not wait for a network. Its next refresh shows the
/// result.
fn read_trackers_soon(board: &Arc<Board>) {
    let mut read_at = locked(&board.trackers_read_at);
    if read_at.is_some_and(|time| time.elapsed() < TRACKER_INTERVAL) {
        return;
    }
    *read_at = Some(Instant::now());
    let board = board.clone();
    tokio::task::spawn_local(async move {
        let Visit { config, store, .. } = Visit::open(board).await?;
        for org in config.orgs.iter().filter(|org| !org.is_local()) {
            let tracker = tracker::open(org, &store);
            // A tracker that fails is in the inbox already.
            if let Ok(listed) = tracker.tasks_in(&Stage::OPEN).await {
                store
                    .note_listing(&org.name, &Stage::OPEN, &listed, tracker.lag())
                    .await?;
            }
        }
        anyhow::Ok(())
    });
}
