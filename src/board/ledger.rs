//! Tracks running and recent actions, so that each takes effect only once and its progress can be shown.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use tokio::sync::watch;

use super::layout::{Banner, WebPage, name, region, with_code};
use super::locked;
use super::visit::Visit;
use crate::model::error::bad_input;
use crate::review::seen::Outdated;
use crate::store::Access;

const MAX_KEPT: usize = 200;

/// An action that takes longer than this gets a progress page.
const PROGRESS_PAGE_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Ledger(Mutex<VecDeque<Arc<PageAction>>>);

pub struct ActionPlan {
    /// The form's idempotency key, which a second click sends again. A script may omit it.
    pub once: Option<String>,
    /// What the action applies to. A subject has only one running action at a time.
    pub subject: String,
    /// As in "Accepting task 3".
    pub title: String,
    /// The URL to return to after a failure.
    pub way_back: String,
    /// Whether a page may show the action's progress. If not, the response waits until the action ends.
    pub may_be_watched: bool,
}

pub struct PageAction {
    id: String,
    plan: ActionPlan,
    progress: watch::Sender<Progress>,
}

#[derive(Default)]
struct Progress {
    lines: Vec<String>,
    ending: Option<ActionResult>,
}

#[derive(Clone)]
pub struct ActionResult {
    pub notice: Banner,
    /// The page that opens next.
    pub next: String,
}

impl ActionResult {
    pub fn new(text: String, next: String) -> Self {
        let notice = Banner {
            text,
            ..Banner::default()
        };
        Self { notice, next }
    }

    pub fn failure(error: &anyhow::Error, next: String) -> Self {
        let link = match error.downcast_ref() {
            Some(Outdated::RanAgain { run, .. }) => {
                Some((format!("/runs/{run}"), "See the newer run"))
            }
            _ => None,
        };
        let notice = Banner {
            text: format!("That did not work: {error:#}"),
            is_failure: true,
            link,
            ..Banner::default()
        };
        Self { notice, next }
    }

    pub fn with_sent_drafts(mut self, drafts: String) -> Self {
        self.notice.sent_drafts = Some(drafts);
        self
    }

    pub fn follow(self, visit: &Visit) -> Redirect {
        if !self.notice.text.is_empty() {
            locked(&visit.board.notices).insert(visit.browser.clone(), self.notice);
        }
        Redirect::to(&self.next)
    }
}

impl PageAction {
    pub fn tell(&self, line: &str) {
        self.progress
            .send_modify(|progress| progress.lines.push(line.to_owned()));
    }

    pub fn told(&self) -> Vec<String> {
        self.progress.borrow().lines.clone()
    }

    fn ending(&self) -> Option<ActionResult> {
        self.progress.borrow().ending.clone()
    }

    fn has_failed(&self) -> bool {
        self.ending().is_some_and(|ending| ending.notice.is_failure)
    }

    fn address(&self) -> String {
        format!("/actions/{}", self.id)
    }
}

enum Entry {
    New(Arc<PageAction>),
    /// The same form was sent before.
    Repeated(Arc<PageAction>),
    Busy(ActionPlan),
}

impl Ledger {
    fn enter(&self, plan: ActionPlan) -> Entry {
        let mut actions = locked(&self.0);
        for action in actions
            .iter()
            .filter(|action| action.plan.subject == plan.subject)
        {
            let is_the_same = plan.once.is_some() && action.plan.once == plan.once;
            // A failed action may be retried.
            if is_the_same && !action.has_failed() {
                return Entry::Repeated(action.clone());
            }
            if action.ending().is_none() {
                return Entry::Busy(plan);
            }
        }
        let action = Arc::new(PageAction {
            id: uuid::Uuid::new_v4().simple().to_string(),
            plan,
            progress: watch::Sender::default(),
        });
        actions.push_front(action.clone());
        actions.truncate(MAX_KEPT);
        Entry::New(action)
    }
}

/// Runs `work`, unless the same form has already started it. If it is slow and may be watched, the returned ending
/// leads to its progress page.
pub async fn carry_out(
    visit: &Visit,
    plan: ActionPlan,
    work: impl AsyncFnOnce(&Visit, &PageAction) -> Result<ActionResult> + 'static,
) -> Result<ActionResult> {
    let action = match visit.board.ledger.enter(plan) {
        Entry::Busy(plan) => {
            let error = anyhow!("another action on this is under way; wait for its end");
            return Ok(ActionResult::failure(&error, plan.way_back));
        }
        Entry::Repeated(action) => action,
        Entry::New(action) => {
            let (board, its) = (visit.board.clone(), action.clone());
            let worked = tokio::task::spawn_local(async move {
                work(&Visit::open(board, Access::Write).await?, &its).await
            });
            let (board, its) = (visit.board.clone(), action.clone());
            let browser = visit.browser.clone();
            tokio::task::spawn_local(async move {
                let ended = worked.await.unwrap_or_else(|panic| Err(panic.into()));
                let ending = ended.unwrap_or_else(|error| {
                    ActionResult::failure(&error, its.plan.way_back.clone())
                });
                if its.plan.may_be_watched {
                    // The user may have left the progress page.
                    locked(&board.notices).insert(browser, ending.notice.clone());
                }
                its.progress
                    .send_modify(|progress| progress.ending = Some(ending));
            });
            action
        }
    };
    let mut progress = action.progress.subscribe();
    let end = progress.wait_for(|progress| progress.ending.is_some());
    if action.plan.may_be_watched {
        tokio::time::timeout(PROGRESS_PAGE_DELAY, end).await.ok();
    } else {
        end.await?;
    }
    Ok(action
        .ending()
        .unwrap_or_else(|| ActionResult::new(String::new(), action.address())))
}

pub async fn page(visit: Visit, Path(id): Path<String>) -> Result<Response> {
    let action = locked(&visit.board.ledger.0)
        .iter()
        .find(|action| action.id == id)
        .cloned();
    let action = action.ok_or_else(|| {
        bad_input!("The board has no such action, as it was restarted. The task's page shows what became of it.")
    })?;
    let ending = action.ending();
    if let Some(ending) = ending.clone().filter(|_| !visit.is_from_script) {
        return Ok(ending.follow(&visit).into_response());
    }
    let lines = action.told();
    let content = html! {
        section.narrow {
            h1 { span.spinner {} (name(&action.plan.title)) }
            div role="status" {
                (region("progress", html! {
                    ul.progress { @for line in &lines { li.lines { (with_code(line)) } } }
                    p { a href=(action.address()) data-go[ending.is_some()] { "Look again" } }
                }))
            }
            p.muted { "It goes on if you leave this page, and the next page that you open after its end says what came of it." }
        }
    };
    let page = WebPage::new(&action.plan.title, content).live_if(true);
    Ok(visit.show(page).await?.into_response())
}
