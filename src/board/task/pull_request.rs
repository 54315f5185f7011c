//! A task's pull requests: their state, checks and comments, and the session's answers.

use maud::{Markup, html};

use crate::board::layout::{name, with_code};
use crate::board::markdown;
use crate::board::parts::pill;
use crate::model::change::Change;
use crate::model::pull_request::{CiResult, Comment, PullRequest};
use crate::model::text::printable;

pub fn sections(change: Option<&Change>) -> Markup {
    html! { @for pull in change.iter().flat_map(|change| change.pull_requests()) { (section(pull)) } }
}

fn section(pull: &PullRequest) -> Markup {
    let checks = pull
        .open_status()
        .into_iter()
        .flat_map(|status| &status.ci.checks);
    let is_answered = |comment: &Comment| {
        pull.exchanges
            .iter()
            .any(|exchange| exchange.comment.id == comment.id)
    };
    html! {
        section.pull-request {
            h2 { "Pull request" }
            p { (link(&pull.name(), &pull.name())) " into " code { (name(&pull.route.base.name)) } }
            p.muted { (name(&pull.summary())) }
            @if let Some(reason) = &pull.needs_a_person { p.callout.warn { (with_code(reason)) } }
            ul.list {
                @for check in checks {
                    li.row {
                        div { (link(&check.name, &check.url)) p.small.muted { (name(&check.detail)) } }
                        .side { (pill(tone(check.result), check.result)) }
                    }
                }
                @for exchange in &pull.exchanges {
                    li {
                        (comment(&exchange.comment))
                        @match &exchange.answer {
                            Some(answer) => { p.small.muted { "The session answers:" } (markdown::render(answer)) }
                            None => p.small.muted { "The session gave no answer." },
                        }
                    }
                }
                @for open in pull.open_comments().filter(|open| !is_answered(open)) { li { (comment(open)) } }
            }
        }
    }
}

fn comment(comment: &Comment) -> Markup {
    html! {
        p.small.muted { (name(&comment.heading())) }
        @if let Some(code) = &comment.code { pre { (printable(code)) } }
        blockquote { (markdown::render(&comment.text)) }
    }
}

/// A check's URL is whatever its CI has given, so only one of the web becomes a link.
fn link(text: &str, url: &str) -> Markup {
    let is_of_the_web = url.starts_with("https://") || url.starts_with("http://");
    html! { @if is_of_the_web { a href=(url) rel="noreferrer" { (name(text)) } } @else { (name(text)) } }
}

fn tone(result: CiResult) -> &'static str {
    match result {
        CiResult::Passed => "good",
        CiResult::Running => "busy",
        CiResult::Failed => "bad",
        CiResult::Stopped => "warn",
    }
}
