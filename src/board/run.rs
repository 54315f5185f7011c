//! The list of runs, and a run's page: receipt, diff and log.

use anyhow::Result;
use axum::extract::{Path, Query};
use maud::{Markup, html};
use serde::Deserialize;

use super::diff::source::Diff;
use super::layout::{Tab, WebPage, keyed_region, name, problem, region, with_code};
use super::log::{self, PAGE_LINES, Wish};
use super::parts::{PAGE_ROWS, pager, run_rows, standing, task_address, task_name};
use super::task::evidence;
use super::visit::Visit;
use super::{address, live};
use crate::model::run::{Kind, Phase, Run};
use crate::report::situation::Situation;
use crate::verify::receipt;

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Filter {
    /// The job whose runs are listed. Empty means all runs.
    job: String,
    page: u32,
}

pub async fn list(visit: Visit, Query(filter): Query<Filter>) -> Result<Markup> {
    let page = filter.page.max(1);
    let job = Some(filter.job.as_str()).filter(|job| !job.is_empty());
    let skipped = (page - 1).saturating_mul(PAGE_ROWS as u32);
    let mut runs = visit
        .resources
        .store
        .runs_after(job, skipped, PAGE_ROWS as u32 + 1)
        .await?;
    let has_more = runs.len() > PAGE_ROWS;
    runs.truncate(PAGE_ROWS);
    let title = job.map_or_else(|| "Runs".to_owned(), |job| format!("Runs of the job {job}"));
    let here = address("/runs", &[("job", &filter.job)]);
    let rows = html! { (run_rows(&visit.resources.config, &runs)) (pager(&here, page as usize, has_more)) };
    let content = html! { h1 { (name(&title)) } section { (region("runs", rows)) } };
    // Only the first page refreshes itself. On a later one, each new run would push all rows down.
    visit
        .show(
            WebPage::new(&title, content)
                .under(Tab::Runs)
                .live_if(page == 1),
        )
        .await
}

pub async fn page(visit: Visit, Path(id): Path<String>) -> Result<Markup> {
    let resources = &visit.resources;
    let run = &resources.store.find_run(&id).await?;
    if !visit.is_from_script {
        resources.store.note_seen(run).await;
    }
    let heading = html! {
        h1 { (name(&run.title)) }
        p.meta {
            (standing(run))
            span.muted { "Run " (run.short_id()) " of " }
            @match run.kind {
                Kind::Task => a href=(task_address(&run.org, &run.task())) { (task_name(&resources.config, &run.org, &run.task())) },
                Kind::Job => a href=(address("/runs", &[("job", &run.subject)])) { "the job " (name(&run.subject)) },
            }
        }
    };
    let mut fields = receipt::fields(run, &resources.config);
    fields.retain(|(label, _)| !["Summary", "Question"].contains(label));
    let timeline = resources.store.timeline(run).await?;
    let facts = html! {
        (evidence::question(&visit, run, html! {}))
        (evidence::summary(&visit, run, None))
        .pair {
            section #receipt {
                h2 { "Receipt" }
                dl { @for (label, value) in fields { dt { (label) } dd { (with_code(&value)) } } }
            }
            section {
                h2 { "Timeline" }
                dl { @for step in &timeline { dt { (step.phase) } dd { (resources.config.local_time(step.happened_at)) } } }
            }
        }
    };
    let body = if run.is_under_way() {
        let situation = Situation::read(resources).await?;
        html! {
            section #log { h2 { "Log" } (live::show(&visit, &situation, run, PAGE_LINES).await) }
            (region("facts", facts))
        }
    } else {
        html! { (region("facts", facts)) (files(&visit, run).await) }
    };
    let content = html! {
        (region("heading", heading))
        (keyed_region("body", &run.is_under_way().to_string(), body))
    };
    let page = WebPage::new(&run.title, content).under(Tab::Runs);
    visit.show(page.live_if(run.phase != Phase::Closed)).await
}

/// The checks, diff and log of a finished run, from its folder.
async fn files(visit: &Visit, run: &Run) -> Markup {
    if let Some(worker) = visit.resources.store.elsewhere(run) {
        return html! { section { p.muted { "Its diff and log are with the worker " (name(worker)) "." } } };
    }
    let diff = async || Diff::of_run(visit, run).await?.markup(&run.record.findings);
    html! {
        (evidence::checks(visit, run).await)
        @if run.record.diff.as_ref().is_some_and(|diff| diff.files > 0) {
            section.change #diff { h2 { "Diff" } (diff().await.unwrap_or_else(|error| problem(&error))) }
        }
        section #log { h2 { "Log" } (log::show(visit, run, Wish::default(), PAGE_LINES).await) }
    }
}
