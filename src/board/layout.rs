//! The layout that all pages share. The templates escape every value, so untrusted text cannot become markup.

use anyhow::Result;
use axum::http::StatusCode;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::parts::task_button;
use super::visit::Visit;
use super::{locked, stamp};
use crate::limits::admission;
use crate::model::hold::HoldReason;
use crate::model::ids::TaskId;
use crate::model::text::{one_line, printable};

pub const STYLE: &str = include_str!("assets/board.css");

/// The URL that an otherwise static page polls to keep its header current.
pub const HEADER: &str = "/header";

const SHORTCUTS: [(&str, &str); 15] = [
    ("j k", "Next and previous line, or row of a list"),
    ("J K", "Extend the chosen lines"),
    ("c", "Comment on the chosen lines"),
    ("] [", "Next and previous file"),
    ("f", "The list of files"),
    ("n p", "Next and previous task to review"),
    ("a", "Accept"),
    ("b", "Send back, or answer"),
    ("r", "Reject"),
    ("m", "Edit the commit message"),
    ("e", "Edit the task"),
    ("+", "Add a task"),
    ("h t", "The overview, and all tasks"),
    ("/", "Search the tasks"),
    ("?", "This list"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Overview,
    Tasks,
    Runs,
}

pub struct WebPage {
    title: String,
    tab: Option<Tab>,
    /// The URL that the script polls for up-to-date regions. Empty means the page's own URL.
    follows: String,
    content: Markup,
}

impl WebPage {
    pub fn new(title: &str, content: Markup) -> Self {
        Self {
            title: one_line(&printable(title), 80),
            tab: None,
            follows: HEADER.to_owned(),
            content,
        }
    }

    pub fn under(self, tab: Tab) -> Self {
        Self {
            tab: Some(tab),
            ..self
        }
    }

    pub fn following(self, address: &str) -> Self {
        Self {
            follows: address.to_owned(),
            ..self
        }
    }

    /// Makes the page poll its own URL if `is_live`, and otherwise only the header's.
    pub fn live_if(self, is_live: bool) -> Self {
        self.following(if is_live { "" } else { HEADER })
    }
}

/// The result of an action. It is shown once, on the next page.
#[derive(Clone, Default)]
pub struct Banner {
    pub text: String,
    pub is_failure: bool,
    /// An address and its label.
    pub link: Option<(String, &'static str)>,
    /// The key of the drafts that were submitted, which the browser may now delete.
    pub sent_drafts: Option<String>,
    /// The org and the id of the task whose move can be taken back.
    pub undo: Option<(String, TaskId)>,
}

impl Banner {
    fn markup(&self) -> Markup {
        html! {
            .notice.bad[self.is_failure] #notice role=(if self.is_failure { "alert" } else { "status" }) data-sent=[&self.sent_drafts] {
                p.lines tabindex="0" {
                    (with_code(&self.text))
                    @if let Some((address, label)) = &self.link { " " a href=(address) { (label) } }
                }
                .buttons {
                    @if let Some((org, task)) = &self.undo { (task_button("/take-back", org, task, "Undo")) }
                    button type="button" data-dismiss { "Dismiss" }
                }
            }
        }
    }
}

impl Visit {
    pub async fn show(&self, page: WebPage) -> Result<Markup> {
        self.refresh_stale_listings();
        let mut notice = None;
        if !self.is_from_script {
            notice = locked(&self.board.notices).remove(&self.browser);
        }
        let tabs = [
            (Tab::Overview, "/", "Overview", "h"),
            (Tab::Tasks, "/tasks", "Tasks", "t"),
            (Tab::Runs, "/runs", "Runs", ""),
        ];
        Ok(html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (page.title) " · agent-worker" }
                    link rel="icon" href="/icon.svg";
                    link rel="stylesheet" href="/board.css";
                    script type="module" src="/board.js" {}
                }
                body data-follows=(page.follows) {
                    header.top {
                        a.brand href="/" {
                            img src="/icon.svg" alt="" width="22" height="22";
                            "agent-worker"
                            @if let Some(identity) = &self.resources.config.identity { span.muted { (identity) } }
                        }
                        nav aria-label="Pages" {
                            @for (tab, address, label, key) in tabs {
                                a href=(address) data-key=(key) aria-current=[(page.tab == Some(tab)).then_some("true")] { (label) }
                            }
                            a href="/task/new" data-key="+" { "Add a task" }
                        }
                        (region("worker", self.worker().await?))
                        button.desk type="button" popovertarget="shortcuts" data-key="?" aria-label="Keyboard shortcuts" { "?" }
                    }
                    main {
                        .notices {
                            .notice.bad #lost role="alert" hidden {}
                            @if let Some(notice) = notice { (notice.markup()) }
                        }
                        (page.content)
                        (panel("shortcuts", "Keyboard shortcuts", shortcuts()))
                    }
                }
            }
        })
    }

    async fn worker(&self) -> Result<Markup> {
        let holds = admission::read(&self.resources).await?.holds;
        let has = |reason| holds.iter().any(|hold| hold.reason == reason);
        let (tone, state) = match self.resources.config.state.lock_holder() {
            _ if has(HoldReason::Stop) => ("warn", "paused"),
            None => ("plain", "no worker"),
            Some(_) if holds.is_empty() => ("good", "worker running"),
            Some(_) => ("warn", "worker held"),
        };
        Ok(html! {
            span.pill.(tone) { (state) }
            @if has(HoldReason::Stop) || has(HoldReason::Billing) { form method="post" action="/resume" { button.primary { "Resume" } } }
            @if !has(HoldReason::Stop) { form method="post" action="/pause" { button { "Pause" } } }
        })
    }
}

pub async fn header(visit: Visit, (): ()) -> Result<Markup> {
    Ok(region("worker", visit.worker().await?))
}

fn shortcuts() -> Markup {
    html! {
        dl {
            @for (keys, meaning) in SHORTCUTS {
                dt { @for key in keys.split(' ') { kbd { (key) } " " } } dd { (meaning) }
            }
            dt { kbd { "Ctrl" } " " kbd { "Enter" } } dd { "Send what you are writing" }
        }
    }
}

/// A part of a page that the script replaces when it has changed.
pub fn region(id: &str, content: Markup) -> Markup {
    html! { div id=(id) data-stamp=(stamp(&content.0)) { (content) } }
}

/// A [`region`] that is replaced only when `key` changes, so it can hold other regions or a form.
pub fn keyed_region(id: &str, key: &str, content: Markup) -> Markup {
    html! { div id=(id) data-stamp=(stamp(key)) { (content) } }
}

/// A popover, opened by a button whose `popovertarget` is `id`.
pub fn panel(id: &str, title: &str, content: Markup) -> Markup {
    html! {
        .panel id=(id) popover role="dialog" aria-labelledby={ (id) "-title" } {
            .row {
                h2 id={ (id) "-title" } { (name(title)) }
                button type="button" popovertarget=(id) popovertargetaction="hide" { "Close" }
            }
            (content)
        }
    }
}

/// Shows untrusted text inline, isolated so that it cannot reorder the text around it.
pub fn name(text: &str) -> Markup {
    html! { bdi { (printable(text).replace('\n', "\\n")) } }
}

/// Shown in place of a part of a page that could not be read.
pub fn problem(error: &anyhow::Error) -> Markup {
    html! { p.callout.warn.lines { "This cannot be shown: " (with_code(&format!("{error:#}"))) } }
}

/// A page that needs neither the store nor a cookie.
fn bare(title: &str, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · agent-worker" }
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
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
    bare(title, content)
}

pub fn login_page() -> Markup {
    let content = html! {
        p { "This browser then stays logged in for 30 days." }
        .actions { a.button.primary href="/" { "Open the board" } }
    };
    bare("Log in", content)
}

/// Renders one of our own messages, in which backticks mark code.
pub fn with_code(text: &str) -> Markup {
    html! { @for (index, part) in printable(text).split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}
