//! What the pages share. The templates escape every value, so nobody's text can become markup.

use axum::http::StatusCode;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::config::Config;
use crate::model::run::Run;
use crate::model::task::Stage;
use crate::model::text::one_line;

pub const STYLE: &str = include_str!("assets/board.css");

pub fn frame(config: &Config, title: &str, tools: Markup, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (one_line(title, 80)) " · agent-worker" }
                link rel="icon" href="/icon.svg";
                link rel="stylesheet" href="/board.css";
                script type="module" src="/board.js" {}
            }
            body {
                header {
                    a.brand href="/" {
                        img src="/icon.svg" alt="" width="22" height="22";
                        "agent-worker"
                        @if let Some(identity) = &config.identity { span.muted { (identity) } }
                    }
                    .tools { (tools) }
                }
                main { (content) }
            }
        }
    }
}

/// A page that needs neither the store nor a cookie.
fn bare(title: &str, head: Markup, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · agent-worker" }
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
                (head)
            }
            body { main.bare { section { h1 { (title) } (content) } } }
        }
    }
}

pub fn trouble(status: StatusCode, text: &str) -> Markup {
    let title = match status {
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::UNAUTHORIZED => "The board needs its link",
        _ => "That did not work",
    };
    let content = html! {
        p.lines { (with_code(text)) }
        p { a href="/" { "Go to the first page" } }
    };
    bare(title, html! {}, content)
}

/// It moves on to the first page by itself.
pub fn doorstep() -> Markup {
    let head = html! { meta http-equiv="refresh" content="0; url=/"; };
    let content = html! { p { a href="/" { "Go to the first page" } } };
    bare("Opening the board", head, content)
}

/// One of our own sentences, in which backticks mark code.
pub fn with_code(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub fn standing(run: &Run) -> Markup {
    let tone = match run.outcome {
        None => "busy",
        Some(_) if run.failed() => "bad",
        Some(_) => "good",
    };
    html! {
        span.pill.(tone) { (run.outcome.map_or_else(|| run.phase.to_string(), |outcome| outcome.to_string()).replace('_', " ")) }
        @for flag in &run.flags { " " span.pill.warn { (flag.to_string().replace('_', " ")) } }
    }
}

pub fn dollars(run: &Run) -> String {
    run.cost
        .and_then(|cost| cost.usd)
        .map(|usd| format!("${usd:.2}"))
        .unwrap_or_default()
}

pub fn cancel_button(run: &Run) -> Markup {
    html! {
        form method="post" action="/cancel" {
            input type="hidden" name="run" value=(run.id);
            button.danger { "Cancel run" }
        }
    }
}

/// The buttons for a task in `stage`.
pub fn task_actions(org: &str, id: &str, title: &str, stage: Stage) -> Markup {
    let task = html! {
        input type="hidden" name="org" value=(org);
        input type="hidden" name="task" value=(id);
    };
    let title = one_line(title, 80);
    html! {
        @if stage == Stage::Unreleased {
            .actions { form method="post" action="/release" { (task) button aria-label={ "Release " (title) } { "Release" } } }
        } @else if stage == Stage::Review {
            .actions {
                form method="post" action="/approve" { (task) button.primary aria-label={ "Approve " (title) } { "Approve" } }
                details {
                    summary { "Send back" }
                    form method="post" action="/send-back" {
                        (task)
                        label { "What should the next session do?" textarea name="comment" rows="3" maxlength="6000" required {} }
                        button aria-label={ "Send back " (title) } { "Send back with this comment" }
                    }
                }
            }
        }
    }
}
