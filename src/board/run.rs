//! A run's page: receipt, diff and log.

use std::fs::File;
use std::io::Read;

use anyhow::Result;
use axum::extract::Path;
use maud::{Markup, html};

use super::layout::{cancel_button, frame, standing, task_actions, with_code};
use super::visit::Visit;
use crate::config::Config;
use crate::contract::receipt;
use crate::model::run::{Kind, Run};
use crate::model::task::Stage;
use crate::model::text::printable;
use crate::process::lines::ending;
use crate::session::folder::RunFolder;
use crate::session::readable::describe;

const MAX_PATCH_BYTES: u64 = 512 << 10;
const MAX_LOG_BYTES: u64 = 1 << 20;
const LOG_LINES: usize = 1000;

pub async fn page(visit: Visit, Path(id): Path<String>) -> Result<Markup> {
    let Visit { config, store, .. } = &visit;
    let run = &store.find_run(&id).await?;
    let is_last = store
        .runs_of(Some(&run.org), run.kind, &run.subject, 1)
        .await?
        .iter()
        .any(|last| last.id == run.id);
    let in_review = store
        .known_tasks(&run.org, Stage::Review, u32::MAX)
        .await?
        .iter()
        .any(|task| task.id == run.subject);
    store.note_seen(run).await;
    let timeline = store.timeline(run).await?;
    let content = html! {
        section {
            h1 { bdi { (run.title) } }
            p { (standing(run)) " " span.muted { (run.kind) " " (run.subject) " of " (run.org) " · run " (run.short_id()) } }
            @if run.kind == Kind::Task && is_last && in_review { (task_actions(&run.org, &run.subject, &run.title, Stage::Review)) }
            @if run.is_under_way() { (cancel_button(run)) }
        }
        .pair {
            section #receipt {
                h2 { "Receipt" }
                dl { @for (label, value) in receipt::fields(run, config) { dt { (label) } dd { (with_code(&value)) } } }
            }
            section {
                h2 { "Timeline" }
                dl { @for step in &timeline { dt { (step.phase) } dd { (config.local_time(step.happened_at)) } } }
            }
        }
        @if let Some(worker) = store.elsewhere(run) {
            section { p.muted { "Its diff and log are with the worker " bdi { (worker) } "." } }
        } @else {
            @if run.record.diff.as_ref().is_some_and(|diff| diff.files > 0) { section #diff { h2 { "Diff" } (diff(config, run)) } }
            section #log { h2 { "Log" } pre tabindex="0" { (log(config, run, LOG_LINES)) } }
        }
    };
    Ok(frame(config, &run.title, html! {}, content))
}

fn diff(config: &Config, run: &Run) -> Markup {
    let mut bytes = Vec::new();
    let read = File::open(RunFolder::of(&config.state, &run.id).patch())
        .and_then(|file| file.take(MAX_PATCH_BYTES).read_to_end(&mut bytes));
    // Spelt out, since text that reorders itself can hide what a patch does.
    let patch = printable(&String::from_utf8_lossy(&bytes));
    let mut in_hunk = false;
    let mut tone = |line: &str| {
        in_hunk = line.starts_with("@@") || (in_hunk && !line.starts_with("diff "));
        match line.bytes().next() {
            Some(b'd') if line.starts_with("diff ") => "file",
            Some(b'+') if in_hunk => "added",
            Some(b'-') if in_hunk => "removed",
            Some(b' ') => "",
            _ => "muted",
        }
    };
    html! {
        @if read.is_err() { p.muted { "The patch has been pruned." } } @else {
            pre.patch tabindex="0" { @for line in patch.lines() { span.(tone(line)) { (line) "\n" } } }
        }
        @if bytes.len() as u64 == MAX_PATCH_BYTES { p.muted { "This is its start. All of it: " code { "agent-worker diff " (run.short_id()) } } }
    }
}

/// The last `count` lines of what the run has said and done.
pub fn log(config: &Config, run: &Run, count: usize) -> String {
    let (folder, mut lines) = (RunFolder::of(&config.state, &run.id), Vec::new());
    for attempt in (1..=run.attempts.count).map(|number| folder.attempt(number)) {
        let stdout = ending(&attempt.stdout(), MAX_LOG_BYTES);
        let is_cut = stdout.len() as u64 >= MAX_LOG_BYTES;
        let whole = stdout.lines().skip(is_cut.into());
        lines.extend(whole.flat_map(|line| {
            if run.is_command() {
                vec![line.to_owned()]
            } else {
                describe(line.as_bytes())
            }
        }));
        lines.extend(
            ending(&attempt.stderr(), 4 << 10)
                .lines()
                .map(|line| format!("stderr: {line}")),
        );
    }
    let shown = lines[lines.len().saturating_sub(count)..].join("\n");
    if shown.is_empty() {
        "No output.".to_owned()
    } else {
        printable(&shown)
    }
}
