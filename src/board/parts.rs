//! Small components that several pages share.

use jiff::Timestamp;
use maud::{Markup, html};

use super::address;
use super::layout::name;
use crate::config::Config;
use crate::model::ids::TaskId;
use crate::model::run::{Kind, Run};
use crate::model::task::Stage;
use crate::model::text::one_line;

/// Rows on one page of a list.
pub const PAGE_ROWS: usize = 50;

pub fn task_address(org: &str, id: &TaskId) -> String {
    address("/task", &[("org", org), ("id", id)])
}

pub fn task_link(org: &str, id: &TaskId, title: &str) -> Markup {
    html! { a.entry href=(task_address(org, id)) { (name(title)) } }
}

/// Links to the page of the run's task or, for a job, to the run's own page.
pub fn subject_link(run: &Run) -> Markup {
    match run.kind {
        Kind::Task => task_link(&run.org, &run.task(), &run.title),
        Kind::Job => run_link(run),
    }
}

pub fn run_link(run: &Run) -> Markup {
    html! { a.entry href={ "/runs/" (run.id) } { (name(&run.title)) } }
}

/// Names a task by its id, and by its org if there are several orgs.
pub fn task_name(config: &Config, org: &str, id: &TaskId) -> Markup {
    html! { @if config.orgs.len() > 1 { (org) " · " } "task " (name(&one_line(id, 40))) }
}

pub fn stage_name(stage: Stage) -> &'static str {
    match stage {
        Stage::Unreleased => "Unreleased",
        Stage::Ready => "Ready",
        Stage::InProgress => "In progress",
        Stage::Review => "Review",
        Stage::Done => "Done",
    }
}

pub fn stage_pill(stage: Stage) -> Markup {
    let tone = match stage {
        Stage::Unreleased | Stage::Done => "plain",
        Stage::Ready => "good",
        Stage::InProgress => "busy",
        Stage::Review => "accent",
    };
    html! { span.pill.(tone) { (stage_name(stage)) } }
}

/// A badge for a snake_case name, with spaces in place of the underscores.
pub fn pill(tone: &str, word: impl ToString) -> Markup {
    html! { span.pill.(tone) { (word.to_string().replace('_', " ")) } " " }
}

pub fn outcome(run: &Run) -> Markup {
    match run.outcome {
        None => pill("busy", run.phase),
        Some(outcome) if run.failed() => pill("bad", outcome),
        // A flagged run is not green, which would suggest that all is well.
        Some(outcome) if !run.flags.is_empty() => pill("plain", outcome),
        Some(outcome) => pill("good", outcome),
    }
}

pub fn standing(run: &Run) -> Markup {
    html! { (outcome(run)) @for flag in &run.flags { (pill("warn", flag)) } }
}

pub fn dollars(run: &Run) -> String {
    run.dollars().unwrap_or_default()
}

pub fn when(config: &Config, time: Timestamp) -> Markup {
    let local = config.zone().to_datetime(time);
    html! { time datetime=(format!("{time:.0}")) { (local.strftime("%Y-%m-%d %H:%M")) } }
}

pub fn run_rows(config: &Config, runs: &[Run]) -> Markup {
    html! {
        @if runs.is_empty() { p.muted { "None yet." } }
        ul.list {
            @for run in runs {
                li.row {
                    div { (run_link(run)) p.small.muted { (when(config, run.started_at)) " · " (run.kind) " " (name(&one_line(&run.subject, 40))) } }
                    .side { (standing(run)) span.number { (dollars(run)) } }
                }
            }
        }
    }
}

/// Previous and next links. `here` is a URL that has a query but no `page` parameter. Pages count from 1.
pub fn pager(here: &str, page: usize, has_more: bool) -> Markup {
    html! {
        @if page > 1 || has_more {
            nav.pager aria-label="Pages of the list" {
                @if page > 1 { a href={ (here) "&page=" (page - 1) } data-key="p" { "Previous" } }
                span.muted { "Page " (page) }
                @if has_more { a href={ (here) "&page=" (page + 1) } data-key="n" { "Next" } }
            }
        }
    }
}

/// A button that acts on a task whose page is not open.
pub fn task_button(action: &str, org: &str, id: &TaskId, label: &str) -> Markup {
    html! { form method="post" action=(action) { (hidden("org", org)) (hidden("task", id)) button { (label) } } }
}

/// Makes a form's action take effect once, however often the form is sent.
pub fn once() -> Markup {
    hidden("once", &uuid::Uuid::new_v4().simple().to_string())
}

pub fn hidden(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}
