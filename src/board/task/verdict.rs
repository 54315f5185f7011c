//! The top of a task's page: its title, its fate and its verdict.

use anyhow::Result;
use maud::{Markup, html};

use super::Review;
use crate::board::fate::{Fate, fate_pill};
use crate::board::layout::{name, with_code};
use crate::board::parts::{dollars, outcome, pill, task_address, task_name};
use crate::board::wording::label_of;
use crate::model::assessment::{self, Care};
use crate::model::change::{Change, Outlook};
use crate::model::control::TaskAction;
use crate::model::task::Stage;
use crate::model::text::{printable, some_of};
use crate::review::ticket::Ticket;
use crate::review::waiting::{self, Mark};
use crate::verify::receipt;

impl Review<'_> {
    fn fate(&self) -> Option<Fate> {
        Fate::of(
            self.ticket.task.status,
            self.change.as_ref().map(Change::state),
        )
    }

    /// `None` while the task's last run still waits for a person.
    fn fate_sentence(&self) -> Option<Markup> {
        let landing = self.change.as_ref().and_then(Change::landing);
        let may_land = self.landable_change().is_some();
        if self.ticket.task.status == Stage::Ready {
            return Some(html! { "Sent back, and waiting for its next run." });
        }
        Some(match (self.fate()?, landing) {
            (Fate::Accepted, Some(landing)) => {
                html! { "Accepted: it is " code { (landing.commit.short()) } " on " code { (name(&landing.branch)) } "." }
            }
            (Fate::Rejected, _) if may_land => {
                html! { "Rejected. Its change can still be accepted." }
            }
            (Fate::Closed, _) if may_land => {
                html! { "Closed without landing. Its change can still be accepted." }
            }
            (fate, _) => html! { (fate.name()) "." },
        })
    }

    pub(super) async fn heading(&self) -> Result<Markup> {
        let resources = &self.visit.resources;
        let Ticket { org, task, .. } = &self.ticket;
        let queue = match task.status {
            Stage::Review => waiting::queue(resources).await?,
            _ => Vec::new(),
        };
        let position = queue
            .iter()
            .position(|other| other.task.org == org.name && other.task.id == task.id);
        let step = |to: Option<usize>, key: &str, label: &str| {
            let other = to.and_then(|to| queue.get(to)).map(|other| &other.task);
            html! { @if let Some(other) = other { a href=(task_address(&other.org, &other.id)) data-key=(key) { (label) } } }
        };
        Ok(html! {
            .row.heading {
                div {
                    h1 { (name(&task.title)) }
                    p.meta { (fate_pill(task.status, self.fate())) span.muted { (task_name(&resources.config, &org.name, &task.id)) } }
                }
                @if let Some(position) = position.filter(|_| queue.len() > 1) {
                    nav.pager aria-label="Tasks to review" {
                        (step(position.checked_sub(1), "p", "Previous"))
                        span.muted { (position + 1) " of " (queue.len()) }
                        (step(Some(position + 1), "n", "Next"))
                    }
                }
            }
        })
    }

    pub(super) fn verdict(&self) -> Markup {
        let Some(run) = self.last_run() else {
            return html! {};
        };
        let fate = self.fate();
        let tone = match assessment::care(run) {
            _ if run.failed() => "bad",
            Care::Usual
                if !self.is_behind() && self.marks.is_empty() && !run.record.checks.is_empty() =>
            {
                "good"
            }
            Care::Usual if !self.is_behind() && self.marks.is_empty() => "plain",
            _ => "warn",
        };
        let change = self.change.as_ref();
        html! {
            section.verdict.(fate.map_or(tone, Fate::tone)) #verdict aria-label="Verdict" {
                @let verdict = name(&waiting::verdict(run, &self.marks));
                @match self.fate_sentence() {
                    Some(sentence) => { p.sentence { (sentence) } p.muted { "Its last run: " (verdict) } }
                    None => p.sentence { (verdict) },
                }
                p.meta {
                    @if fate.is_none() { (outcome(run)) }
                    @for mark in &self.marks { (pill("warn", mark)) }
                    @if let Some(change) = change.filter(|change| !change.is_empty()) { a href="#change" { (change.stat()) } }
                    @if self.outlook == Some(Outlook::Merges) { span.muted { "merges" } }
                    span.muted { (dollars(run)) }
                    a href={ "/runs/" (run.id) } { "Log and receipt" }
                }
                ul.points {
                    @match &self.outlook {
                        Some(Outlook::Conflicts(paths)) => li { "It conflicts with its branch in " (name(&some_of(paths))) "." },
                        Some(Outlook::Unknown(reason)) => li { "Whether it merges cannot be told: " (with_code(reason)) },
                        _ => {}
                    }
                    @if self.marks.contains(&Mark::Stale) { li { "A task below it has been reworked since it ran." } }
                    @if self.marks.contains(&Mark::Blocked) { li { "A task below it has been rejected." } }
                    @for reason in receipt::reason_texts(run) { li { (with_code(&reason)) } }
                    @for warning in &self.warnings { li { (with_code(warning)) } }
                }
                @if let Some(patch) = &self.edits {
                    details #edits { summary { (label_of(TaskAction::ShowEdits)) } pre { (printable(patch)) } }
                    (self.form("/amend", html! { button { (label_of(TaskAction::Amend)) } }))
                }
            }
        }
    }
}
