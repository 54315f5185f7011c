//! A run's log, a page at a time. It has the same lines as `logs`.

use std::collections::VecDeque;

use anyhow::Result;
use axum::extract::{Path, Query};
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::{Tab, WebPage, name, problem, region};
use super::visit::Visit;
use crate::claude::folder::RunFolder;
use crate::model::run::Run;
use crate::model::text::printable;
use crate::process::lines::Tail;
use crate::report::log::{self, LogPart, LogRole};

pub const PAGE_LINES: usize = 500;

/// Selects the log lines to show.
#[derive(Deserialize, Default, Clone, Copy)]
#[serde(default)]
pub struct Wish {
    /// The number of the first line, from 1. `None` selects the last lines.
    pub from: Option<usize>,
    /// Selects only the output of the run's check with this index.
    pub check: Option<usize>,
}

struct Excerpt {
    wish: Wish,
    max_lines: usize,
    lines: VecDeque<String>,
    /// The number of lines in the whole log, including those outside the excerpt.
    total: usize,
}

impl Excerpt {
    fn add(&mut self, text: &str) {
        for line in text.split('\n') {
            self.total += 1;
            let is_full = self.lines.len() == self.max_lines;
            match self.wish.from {
                Some(from) if self.total < from || is_full => continue,
                None if is_full => _ = self.lines.pop_front(),
                _ => {}
            }
            self.lines.push_back(line.to_owned());
        }
    }

    fn add_part(&mut self, part: &LogPart) -> Result<()> {
        if let Some(heading) = part.heading_line().filter(|_| self.wish.check.is_none()) {
            self.add(&heading);
        }
        let has_ended = !part.child.is_alive();
        Tail::new(part.child.stdout()).read(has_ended, |piece| {
            for line in part.stdout_lines(&piece) {
                self.add(&line);
            }
        })?;
        Tail::new(part.child.stderr())
            .read(has_ended, |piece| self.add(&log::stderr_line(&piece)))?;
        Ok(())
    }

    async fn read(visit: &Visit, run: &Run, wish: Wish, max_lines: usize) -> Result<Self> {
        visit.resources.store.require_files(run)?;
        let folder = RunFolder::of(&visit.resources.config.state, &run.id);
        log::require_folder(run, &folder)?;
        let mut parts = log::of_work(run, &folder);
        parts.extend(log::of_checks(run, &folder));
        if let Some(index) = wish.check {
            parts.retain(|part| part.role == LogRole::Check(index));
        }
        let mut excerpt = Self {
            wish,
            max_lines,
            lines: VecDeque::new(),
            total: 0,
        };
        // Read on another thread, since a long log would block every other page.
        let read = move || {
            for part in &parts {
                excerpt.add_part(part)?;
            }
            Ok(excerpt)
        };
        tokio::task::spawn_blocking(read).await?
    }

    fn markup(&self, run: &Run) -> Markup {
        let after_the_end = self.total + 1;
        let first = self.wish.from.unwrap_or(after_the_end - self.lines.len());
        let first = first.clamp(1, after_the_end);
        let next = first + self.lines.len();
        let check = self.wish.check.map(|index| format!("&check={index}"));
        let link = |from: &str, label: &str| {
            html! { a href={ "/runs/" (run.id) "/log?" (from) (check.as_deref().unwrap_or_default()) } { (label) } }
        };
        let earlier = first.saturating_sub(PAGE_LINES).max(1);
        html! {
            @if self.total == 0 { p.muted { "No output." } } @else {
                pre.log.at-end[self.wish.from.is_none()] tabindex="0" {
                    @for line in &self.lines {
                        span.stderr[line.starts_with("stderr: ")].step[line.starts_with("-- ")] { (printable(line)) "\n" }
                    }
                }
            }
            @if self.lines.len() < self.total {
                p.pager {
                    span.muted { "Lines " (first.min(self.total)) " to " (next - 1) " of " (self.total) }
                    @if first > 1 { (link("from=1", "First")) (link(&format!("from={earlier}"), "Earlier")) }
                    @if next <= self.total { (link(&format!("from={next}"), "Later")) (link("", "Last")) }
                }
            }
        }
    }
}

/// Renders the selected lines with links to the rest, or the error that kept them from being read.
pub async fn show(visit: &Visit, run: &Run, wish: Wish, max_lines: usize) -> Markup {
    match Excerpt::read(visit, run, wish, max_lines).await {
        Ok(excerpt) => excerpt.markup(run),
        Err(error) => problem(&error),
    }
}

pub async fn page(
    visit: Visit,
    (Path(id), Query(wish)): (Path<String>, Query<Wish>),
) -> Result<Markup> {
    let run = visit.resources.store.find_run(&id).await?;
    let check = wish
        .check
        .and_then(|index| run.plan.terms.checks.get(index));
    let title = check.map_or_else(|| "Log".to_owned(), |check| format!("Check {}", check.name));
    let content = html! {
        h1 { (name(&title)) " of " a href={ "/runs/" (run.id) } { (name(&run.title)) } }
        section.whole-log { (region("output", show(&visit, &run, wish, PAGE_LINES).await)) }
    };
    let page = WebPage::new(&title, content).under(Tab::Runs);
    visit.show(page.live_if(run.is_under_way())).await
}
